# Small pods that can run anywhere.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 12
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: example/web:1
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
---
# Heavy on CPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 4
  selector:
    matchLabels:
      app: worker
  template:
    metadata:
      labels:
        app: worker
    spec:
      containers:
        - name: worker
          image: example/worker:1
          resources:
            requests:
              cpu: 2
              memory: 3Gi
---
# Heavy on memory, and never on spot.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
    spec:
      nodeSelector:
        karpenter.sh/capacity-type: on-demand
      containers:
        - name: cache
          image: example/cache:1
          resources:
            requests:
              cpu: 500m
              memory: 6Gi
