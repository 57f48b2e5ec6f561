# Rights that only some settings need. The installer applies a binding without its subjects where they are not needed.
# With Steering=on, to add a toleration. admission.yaml allows no other change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:steering
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:steering
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:steering"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:lifecycle"}
---
# With NodeOverlay=on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:overlay-reader
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:overlay-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:overlay-reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:housekeeping"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:overlay-status
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:overlay-status
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:overlay-status"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:housekeeping"}
---
# While a NodePool has joiner/surge-single-replicas. That needs no deployment, so lifecycle keeps the binding in step.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:surge
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:surge
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:surge"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:termination"}
