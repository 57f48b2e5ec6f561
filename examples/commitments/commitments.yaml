# What is paid for already is used first, and the rest of the pods get spot nodes. See docs/reference/commitments.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: joiner-commitments
  namespace: joiner
data:
  commitments.yaml: |
    # Other clusters use the other half.
    share: 50%
    savingsPlans:
      - {id: general-purpose, type: EC2Instance, family: m6a, commitment: 0.90, discount: 38%}
      - {id: anything, type: Compute, commitment: 0.60, discount: 27%}
    reservedInstances:
      - {id: compute-optimized, instanceType: c6a.xlarge, count: 2}
