# Health checks for Flux 2.5 or later: merge this into the Kustomization that applies your pools and classes.
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      current: &current >-
        status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation)
      failed: &failed >-
        status.conditions.exists(c, c.type == 'Ready' && c.status == 'False' && c.observedGeneration == metadata.generation)
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      current: *current
      failed: *failed
    - apiVersion: joiner.internal/v1
      kind: JoinerNodeClass
      current: *current
      failed: *failed
