apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: customer-facing
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 4
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      priorityClassName: customer-facing
      nodeSelector: {karpenter.sh/nodepool: services}
      containers:
        - name: api
          image: example.com/api:1
          resources:
            requests: {cpu: 1500m, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  replicas: 12
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      nodeSelector: {karpenter.sh/nodepool: batch}
      containers:
        - name: reports
          image: example.com/reports:1
          resources:
            requests: {cpu: 1500m, memory: 2Gi}
