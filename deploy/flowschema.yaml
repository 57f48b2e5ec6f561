# A busy API server sheds calls by priority level. Without this, Joiner's share one with every user's kubectl.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: joiner
spec:
  # After Kubernetes' own controllers, and before service accounts and users.
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: workload-high
  # So that one function's long list does not hold up another's spot warning.
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - {kind: Group, group: {name: "joiner:watcher"}}
        - {kind: Group, group: {name: "joiner:provisioner"}}
        - {kind: Group, group: {name: "joiner:lifecycle"}}
        - {kind: Group, group: {name: "joiner:housekeeping"}}
        - {kind: Group, group: {name: "joiner:interruption"}}
        - {kind: Group, group: {name: "joiner:termination"}}
        - {kind: Group, group: {name: "joiner:disruption"}}
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
