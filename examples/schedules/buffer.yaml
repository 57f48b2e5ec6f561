# Room for 30 more pods before the morning's rush, and for one otherwise. It needs a stack with CapacityBuffer=on.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: morning-rush
  annotations:
    joiner/time-zone: Europe/Berlin
    joiner/schedule: |
      - {schedule: "45 7 * * mon-fri", duration: 2h, replicas: 30}
spec:
  scalableRef: {kind: Deployment, name: web}
  replicas: 1
