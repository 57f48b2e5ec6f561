# Runs on every node, so Joiner leaves room for it on each.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-agent
spec:
  selector:
    matchLabels:
      app: log-agent
  template:
    metadata:
      labels:
        app: log-agent
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: log-agent
          image: example/log-agent:1
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
