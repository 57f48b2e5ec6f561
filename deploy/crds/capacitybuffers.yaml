# Generated from the types in shared/core/src/api. To update: UPDATE_CRDS=1 cargo test -p joiner-core crd
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    categories:
    - autoscaling
    kind: CapacityBuffer
    listKind: CapacityBufferList
    plural: capacitybuffers
    shortNames:
    - cb
    singular: capacitybuffer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Provisioning")].status
      name: Provisioned
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Room that is kept free for pods that do not exist yet.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods to keep room for, and how many.
            properties:
              limits:
                additionalProperties:
                  pattern: ^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: >-
                  The most that the pods may request together. Alone, it asks for as many as fit
                  in it.
                type: object
              percentage:
                description: How many pods, as a share of the replicas of `scalableRef`, rounded up.
                format: int32
                minimum: 0
                type: integer
              podTemplateRef:
                description: A PodTemplate in this namespace that describes the pods.
                properties:
                  name:
                    description: The PodTemplate's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                default: buffer.x-k8s.io/active-capacity
                description: >-
                  How the room is kept. Joiner leaves a buffer with another strategy than the
                  default alone.
                type: string
              replicas:
                description: How many pods. With `percentage` too, the greater applies.
                format: int32
                minimum: 0
                type: integer
              scalableRef:
                description: >-
                  A Deployment, StatefulSet or ReplicaSet in this namespace whose template
                  describes the pods.
                properties:
                  apiGroup:
                    description: Unset means `apps`.
                    type: string
                  kind:
                    description: The workload's kind.
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: podTemplateRef cannot be combined with scalableRef
              rule: "!has(self.podTemplateRef) || !(has(self.scalableRef))"
            - message: podTemplateRef needs replicas or limits
              rule: "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)"
          status:
            description: What was last observed of the buffer.
            properties:
              conditions:
                description: "`ReadyForProvisioning` says whether the pods are known, and `Provisioning` whether they all have room."
                items:
                  description: One observation about an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was observed.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, as one word in camel case.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is observed.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              podTemplateGeneration:
                description: Its generation.
                format: int64
                type: integer
              podTemplateRef:
                description: The PodTemplate in use.
                properties:
                  name:
                    description: The PodTemplate's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                description: The strategy in use.
                type: string
              replicas:
                description: How many pods room is kept for.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
