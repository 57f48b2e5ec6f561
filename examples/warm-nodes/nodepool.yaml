# For a stack with WarmNodes=on. Once two instances are ready, scale the Deployment up and one of them starts.
# See docs/reference/warm-nodes.md.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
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
  name: general
  annotations:
    joiner/warm-nodes: "2"
    joiner/warm-instance-types: m6a.large
    joiner/warm-images: example.com/web:1
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, m6a, r6a]}
