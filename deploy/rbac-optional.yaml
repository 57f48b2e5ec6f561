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
# With CapacityBuffer=on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:buffer-reader
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:buffer-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:buffer-reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:buffer-status
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:buffer-status
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:buffer-status"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:buffer-watcher
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:buffer-watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:buffer-watcher"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:watcher"}
---
# With IgnoreDraRequests=off.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:device-reader
rules:
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:device-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:device-reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
# With a SchedulerConfig.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:selector-reader
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:selector-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:selector-reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
# With RebootForRepair=on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:reboot
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:reboot
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:reboot"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
# With WarmNodes=on. The Node of a stopped instance must go, so that it registers afresh.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:warm-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:warm-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:warm-nodes"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:image-puller
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:image-puller
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:image-puller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
---
# With PodDeletionCostManagement=on. admission.yaml allows no other change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:deletion-costs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:deletion-costs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:deletion-costs"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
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
