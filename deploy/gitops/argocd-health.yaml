# Health checks for Argo CD. To add them:
#   kubectl patch configmap argocd-cm -n argocd --patch-file argocd-health.yaml
data:
  resource.customizations.health.karpenter.sh_NodePool: &ready |
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        if condition.status == "True" then
          return {status = "Healthy"}
        elseif condition.status == "False" then
          return {status = "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Joiner has not judged this spec yet"}
  resource.customizations.health.karpenter.k8s.aws_EC2NodeClass: *ready
  resource.customizations.health.joiner.internal_JoinerNodeClass: *ready
