apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 8
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      nodeSelector: {karpenter.sh/capacity-type: on-demand}
      containers:
        - name: checkout
          image: example.com/checkout:1
          resources:
            requests: {cpu: 900m, memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 60
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: example.com/worker:1
          resources:
            requests: {cpu: 600m, memory: 1536Mi}
