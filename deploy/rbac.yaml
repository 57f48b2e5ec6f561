# What each function may do under any settings. The installer applies it, with LeaderElectionName as the lease's name.
# The template's access entries put each function's role in its group.
apiVersion: v1
kind: Namespace
metadata:
  name: joiner
  # With WarmNodes=on the provisioner may create pods here. This keeps them from reaching into their node.
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:watcher
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: [list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:provisioner
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  # To note on a pool that its nodes go unused.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [patch]
  # To tell whether more pods are coming.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # An owner reference with blockOwnerDeletion needs this where the API server enforces owners' permissions.
  - apiGroups: [karpenter.sh]
    resources: [nodepools/finalizers]
    verbs: [update]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status]
    verbs: [patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:lifecycle
rules:
  # Changing a node's owners needs delete where the API server enforces owners' permissions.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [list]
  # To bind this one role while a NodePool needs it. admission.yaml says to whom.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: ["joiner:surge"]
    verbs: [get, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["joiner:surge"]
    verbs: [bind]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, list, patch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodepools/status]
    verbs: [patch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/finalizers]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:housekeeping
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, patch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools/status]
    verbs: [patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:interruption
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:termination
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:disruption
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools/finalizers]
    verbs: [update]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status]
    verbs: [patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  # For their hash annotations.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [patch]
---
# For every function that acts: to say what it did, to stand back while Karpenter leads, and to notice that a CRD is
# being deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:actor
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [list]
  # They show whether such a lease is in Karpenter's namespace.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [ec2nodeclasses.karpenter.k8s.aws, nodeclaims.karpenter.sh, nodepools.karpenter.sh]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:watcher"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:watcher"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:provisioner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:provisioner"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:lifecycle
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:lifecycle"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:lifecycle"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:housekeeping
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:housekeeping"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:housekeeping"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:interruption
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:interruption"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:interruption"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:termination
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:termination"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:termination"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:disruption
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:disruption"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:actor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:actor"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:lifecycle"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:housekeeping"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:interruption"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:termination"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:provisioner
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-node-classes, joiner-shortages]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:provisioner
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:provisioner"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:lifecycle
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-observed]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:lifecycle
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:lifecycle"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:lifecycle"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:housekeeping
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-account, joiner-catalog, joiner-node-classes, joiner-rehearsal, joiner-settings]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:housekeeping
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:housekeeping"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:housekeeping"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:interruption
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-shortages]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:interruption
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:interruption"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:interruption"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:termination
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:termination
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:termination"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:termination"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:disruption
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-disruption, joiner-journal, joiner-rehearsal]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:disruption
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:disruption"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
# Server-side apply names the object that it creates, so even `create` is held to this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner:heartbeat
  namespace: joiner
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-heartbeats]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [joiner-metrics]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: joiner:heartbeat
  namespace: joiner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "joiner:heartbeat"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:watcher"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:provisioner"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:lifecycle"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:housekeeping"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:interruption"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:termination"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:disruption"}
---
# What the installer reads. To apply these manifests it makes itself an administrator for some seconds, through EKS.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:installer
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner:installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "joiner:installer"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "joiner:installer"}
---
# What the `joiner` command reads. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner:viewer
rules:
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeoverlays, nodepools]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - joiner-account
      - joiner-catalog
      - joiner-commitments
      - joiner-disruption
      - joiner-heartbeats
      - joiner-journal
      - joiner-limits
      - joiner-observed
      - joiner-pause
      - joiner-rehearsal
      - joiner-settings
      - joiner-shortages
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [list]
  # For the optional features.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list]
  - apiGroups: [""]
    resources: [podtemplates, replicationcontrollers]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [list]
  # For `joiner dump`.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  # For `joiner doctor`.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [list]
