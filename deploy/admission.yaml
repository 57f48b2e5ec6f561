# What RBAC cannot say: which fields Joiner's functions may change. The installer applies this before any role.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: joiner-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status]
  matchConditions:
    - name: by-joiner
      expression: >-
        has(request.userInfo.groups) && request.userInfo.groups.exists(group, group in [
          'joiner:watcher', 'joiner:provisioner', 'joiner:lifecycle', 'joiner:housekeeping',
          'joiner:interruption', 'joiner:termination', 'joiner:disruption'])
  variables:
    - name: old
      expression: dyn(oldObject.metadata)
    - name: new
      expression: dyn(object.metadata)
    - name: changedMetadata
      expression: >-
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].filter(field,
          variables.old[?field] != variables.new[?field])
    - name: oldTolerations
      expression: dyn(oldObject.spec).?tolerations.orValue([])
    - name: newTolerations
      expression: dyn(object.spec).?tolerations.orValue([])
    - name: steers
      expression: >-
        'joiner:lifecycle' in request.userInfo.groups
        && !has(oldObject.spec.nodeName)
        && [dyn(oldObject.spec), dyn(object.spec)].all(spec, spec.all(field,
          field == 'tolerations' || dyn(oldObject.spec)[?field] == dyn(object.spec)[?field]))
        && size(variables.newTolerations) == size(variables.oldTolerations) + 1
        && variables.oldTolerations.all(each, each in variables.newTolerations)
        && variables.newTolerations.all(each, each in variables.oldTolerations
          || (each.?key.orValue('') == 'joiner/reserved-for' && each.?operator.orValue('') == 'Equal'
            && each.?effect.orValue('') == 'NoSchedule'))
    # Only a ReplicaSet's pod is surged, and only once.
    - name: surges
      expression: >-
        'joiner:termination' in request.userInfo.groups
        && variables.old.?ownerReferences.orValue([]).exists(owner, owner.kind == 'ReplicaSet')
        && variables.old.?labels[?'pod-template-hash'].hasValue()
        && !variables.new.?labels[?'pod-template-hash'].hasValue()
    - name: setsCosts
      expression: >-
        'joiner:disruption' in request.userInfo.groups
    - name: ownAnnotations
      expression: >-
        variables.setsCosts ? ['controller.kubernetes.io/pod-deletion-cost', 'joiner/deletion-cost'] : ['joiner/succeeded']
  validations:
    - message: Joiner may change a pod's spec only to add one toleration for joiner/reserved-for, while it is unbound
      expression: object.spec == oldObject.spec || variables.steers
    - message: Joiner may not change a pod's status
      expression: object.status == oldObject.status
    - message: Joiner may change a pod's metadata only to start its successor, or to set its deletion cost
      expression: >-
        variables.changedMetadata.all(field,
          (variables.surges && field != 'finalizers') || (variables.setsCosts && field == 'annotations'))
    - message: Joiner may not change a deletion cost that somebody else has set
      expression: >-
        !variables.setsCosts || !variables.old.?annotations[?variables.ownAnnotations[0]].hasValue()
        || variables.old.?annotations[?variables.ownAnnotations[0]] == variables.old.?annotations[?variables.ownAnnotations[1]]
    - message: Joiner may remove the label pod-template-hash, and change no other
      expression: >-
        [variables.old, variables.new].all(metadata, metadata.?labels.orValue({}).all(key,
          key == 'pod-template-hash' || variables.old.?labels[?key] == variables.new.?labels[?key]))
    - message: Joiner may set the annotation joiner/succeeded or a deletion cost, and change no other
      expression: >-
        [variables.old, variables.new].all(metadata, metadata.?annotations.orValue({}).all(key,
          key in variables.ownAnnotations || variables.old.?annotations[?key] == variables.new.?annotations[?key]))
    - message: Joiner may add a Deployment to a pod's owners, and change no other
      expression: >-
        variables.old.?ownerReferences.orValue([]).all(owner, owner in variables.new.?ownerReferences.orValue([]))
        && variables.new.?ownerReferences.orValue([]).all(owner, owner in variables.old.?ownerReferences.orValue([])
          || (owner.kind == 'Deployment' && !owner.?controller.orValue(false)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: joiner-pods
spec:
  policyName: joiner-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: joiner-surge-binding
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [clusterrolebindings]
  matchConditions:
    - name: by-lifecycle
      expression: has(request.userInfo.groups) && 'joiner:lifecycle' in request.userInfo.groups
  validations:
    - message: Joiner may bind this role to its termination function alone
      expression: >-
        !has(object.subjects)
        || object.subjects.all(subject, subject.kind == 'Group' && subject.name == 'joiner:termination')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: joiner-surge-binding
spec:
  policyName: joiner-surge-binding
  validationActions: [Deny]
