apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example.com/web:1
          resources:
            requests: {cpu: 1500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 1
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: cache
          image: example.com/cache:1
          resources:
            requests: {cpu: 1500m, memory: 1Gi, ephemeral-storage: 60Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: build
spec:
  replicas: 1
  selector:
    matchLabels: {app: build}
  template:
    metadata:
      labels: {app: build}
    spec:
      containers:
        - name: build
          image: example.com/build:1
          resources:
            requests: {cpu: 1500m, memory: 1Gi, ephemeral-storage: 300Gi}
