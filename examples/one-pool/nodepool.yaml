# For a stack with NodeClassKind=JoinerNodeClass. Joiner launches for the pods that select team=batch.
apiVersion: joiner.internal/v1
kind: JoinerNodeClass
metadata:
  name: default
spec:
  role: sandbox-node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: sandbox}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: batch
spec:
  limits:
    cpu: 100
  template:
    metadata:
      labels: {team: batch}
    spec:
      nodeClassRef: {group: joiner.internal, kind: JoinerNodeClass, name: default}
      taints:
        - {key: team, value: batch, effect: NoSchedule}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
