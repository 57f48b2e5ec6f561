# One node at night, and three from 07:30 on working days in Berlin. See docs/reference/schedules.md.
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
    joiner/time-zone: Europe/Berlin
    joiner/min-nodes: "1"
    joiner/schedule: |
      - {schedule: "30 7 * * mon-fri", duration: 11h, nodes: 3}
spec:
  disruption:
    consolidateAfter: 1m
    budgets:
      - nodes: 50%
      # No node is replaced for drift in Berlin's office hours.
      - {nodes: "0", reasons: [Drifted], schedule: "0 9 * * mon-fri", duration: 8h}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, m6a, r6a]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["2"]}
