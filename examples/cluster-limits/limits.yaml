# The two pools together get 16 CPUs, so some reports wait. See docs/reference/cluster-limits.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: joiner-limits
  namespace: joiner
data:
  cpu: "16"
  memory: 64Gi
  gpus: "0"
  nodes: "6"
  pricePerHour: "1.00"
