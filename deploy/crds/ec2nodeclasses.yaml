# Generated from the types in shared/core/src/api. To update: UPDATE_CRDS=1 cargo test -p joiner-core crd
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    categories:
    - karpenter
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    plural: ec2nodeclasses
    shortNames:
    - ec2nc
    - ec2ncs
    singular: ec2nodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.role
      name: Role
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: "How instances are launched: their image, network, role, disks and kubelet settings."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              The settings for each instance. A selector matches what any of its terms
              matches, and a term needs all of its fields to match.
            properties:
              amiFamily:
                description: Decides the format of user data and the default disks. An alias implies it.
                enum:
                - AL2
                - AL2023
                - Bottlerocket
                - Windows2019
                - Windows2022
                - Windows2025
                - Custom
                type: string
              amiSelectorTerms:
                description: The images to choose from.
                items:
                  properties:
                    alias:
                      description: >-
                        An EKS-optimized image as `family@version`, such as `al2023@latest`. It must be
                        the only term.
                      maxLength: 30
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          an alias is family@version, with a family among al2, al2023, bottlerocket,
                          windows2019, windows2022, windows2025
                        rule: >-
                          self.matches('^(al2|al2023|bottlerocket|windows2019|windows2022|windows2025)@.+$')
                      - message: Windows has only the version latest
                        rule: "!self.startsWith('windows') || self.endsWith('@latest')"
                    id:
                      description: One image. Excludes the other fields.
                      pattern: ^ami-[0-9a-z]+$
                      type: string
                    name:
                      description: The image's name, which may hold wildcards.
                      type: string
                    owner:
                      description: "The image's owner: an account ID, `self`, `amazon` or `aws-marketplace`."
                      type: string
                    ssmParameter:
                      description: An SSM parameter that holds the image's ID.
                      type: string
                    tags:
                      additionalProperties:
                        minLength: 1
                        type: string
                      description: Tags that the image must have. The value `*` matches any.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag needs a key
                        rule: "!('' in self)"
                  type: object
                  x-kubernetes-validations:
                  - message: one of alias, id, name, ssmParameter, tags is needed
                    rule: >-
                      has(self.alias) || has(self.id) || has(self.name) || has(self.ssmParameter) ||
                      has(self.tags)
                  - message: id cannot be combined with alias, name, owner, tags
                    rule: "!has(self.id) || !(has(self.alias) || has(self.name) || has(self.owner) || has(self.tags))"
                  - message: alias cannot be combined with name, owner, tags
                    rule: "!has(self.alias) || !(has(self.name) || has(self.owner) || has(self.tags))"
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: an alias must be the only term
                  rule: size(self) == 1 || self.all(term, !has(term.alias))
              associatePublicIPAddress:
                description: Whether instances get a public address. Unset leaves it to the subnet.
                type: boolean
              blockDeviceMappings:
                description: The disks. Unset means those of the AMI family.
                items:
                  properties:
                    deviceName:
                      description: The device, such as `/dev/xvda`.
                      type: string
                    ebs:
                      description: The EBS volume.
                      properties:
                        deleteOnTermination:
                          description: Whether the volume ends with its instance.
                          type: boolean
                        encrypted:
                          description: Whether the volume is encrypted.
                          type: boolean
                        iops:
                          description: Provisioned operations per second.
                          format: int64
                          type: integer
                        kmsKeyID:
                          description: The KMS key that encrypts it.
                          type: string
                        snapshotID:
                          description: The snapshot that the volume starts from.
                          type: string
                        throughput:
                          description: Provisioned MiB per second.
                          format: int64
                          type: integer
                        volumeInitializationRate:
                          description: The MiB per second at which the snapshot is loaded.
                          format: int32
                          maximum: 300
                          minimum: 100
                          type: integer
                        volumeSize:
                          description: The size in `Gi`, `G`, `Ti` or `T`. Unset means the snapshot's.
                          maxLength: 7
                          pattern: ^[1-9][0-9]*[GT]i?$
                          type: string
                          x-kubernetes-validations:
                          - message: the largest volume is 59000Gi, 64000G, 58Ti or 64T
                            rule: "!isQuantity(self) || !quantity(self).isGreaterThan(quantity(self.endsWith('Gi') ? '59000Gi' : '64T'))"
                        volumeType:
                          description: The EBS volume type.
                          enum:
                          - standard
                          - gp2
                          - gp3
                          - io1
                          - io2
                          - sc1
                          - st1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: one of snapshotID, volumeSize is needed
                        rule: has(self.snapshotID) || has(self.volumeSize)
                      - message: volumeInitializationRate needs a snapshotID
                        rule: "!has(self.volumeInitializationRate) || (has(self.snapshotID) && size(self.snapshotID) > 0)"
                    rootVolume:
                      description: >-
                        Whether the kubelet keeps its data here, which makes this disk the node's
                        ephemeral storage.
                      type: boolean
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-validations:
                - message: only one disk can be the rootVolume
                  rule: size(self.filter(disk, has(disk.rootVolume) && disk.rootVolume)) <= 1
              capacityReservationSelectorTerms:
                description: The capacity reservations to launch into.
                items:
                  properties:
                    id:
                      description: One reservation. Excludes the other fields.
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      description: How the reservation accepts instances.
                      enum:
                      - open
                      - targeted
                      type: string
                    ownerID:
                      description: The account that owns the reservation.
                      pattern: ^[0-9]{12}$
                      type: string
                    tags:
                      additionalProperties:
                        minLength: 1
                        type: string
                      description: Tags that the reservation must have. The value `*` matches any.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag needs a key
                        rule: "!('' in self)"
                  type: object
                  x-kubernetes-validations:
                  - message: one of id, instanceMatchCriteria, tags is needed
                    rule: has(self.id) || has(self.instanceMatchCriteria) || has(self.tags)
                  - message: id cannot be combined with instanceMatchCriteria, ownerID, tags
                    rule: "!has(self.id) || !(has(self.instanceMatchCriteria) || has(self.ownerID) || has(self.tags))"
                maxItems: 30
                minItems: 0
                type: array
              connectionTracking:
                description: Idle timeouts of tracked connections. Unset means EC2's.
                properties:
                  tcpEstablishedTimeout:
                    description: Seconds, for an established TCP connection.
                    format: int32
                    maximum: 432000
                    minimum: 60
                    type: integer
                  udpStreamTimeout:
                    description: Seconds, for a UDP flow with more than one exchange.
                    format: int32
                    maximum: 180
                    minimum: 60
                    type: integer
                  udpTimeout:
                    description: Seconds, for any other UDP flow.
                    format: int32
                    maximum: 60
                    minimum: 30
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: one of tcpEstablishedTimeout, udpStreamTimeout, udpTimeout is needed
                  rule: >-
                    has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) ||
                    has(self.udpTimeout)
              context:
                description: Passed to the `Context` field of `CreateFleet`, which AWS reserves.
                type: string
              cpuOptions:
                description: Processor features.
                properties:
                  nestedVirtualization:
                    description: "`enabled` lets a node run virtual machines, and keeps to instance types that can."
                    enum:
                    - enabled
                    - disabled
                    type: string
                type: object
              detailedMonitoring:
                description: Whether EC2 reports metrics every minute.
                type: boolean
              enclaveOptions:
                description: Nitro Enclaves.
                properties:
                  enabled:
                    description: Whether every node can run enclaves. It keeps to instance types that can.
                    type: boolean
                type: object
              instanceProfile:
                description: An existing instance profile. Excludes `role`.
                minLength: 1
                type: string
              instanceStorePolicy:
                description: "`RAID0` makes local NVMe disks the node's ephemeral storage."
                enum:
                - RAID0
                type: string
              ipPrefixCount:
                description: The number of IPv4 prefixes on the network interface.
                format: int32
                minimum: 0
                type: integer
              kubelet:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  Fields of the kubelet's configuration, such as `maxPods`, `kubeReserved` and
                  `evictionHard`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              metadataOptions:
                default:
                  httpEndpoint: enabled
                  httpProtocolIPv6: disabled
                  httpPutResponseHopLimit: 1
                  httpTokens: required
                description: Access to the instance metadata service.
                properties:
                  httpEndpoint:
                    default: enabled
                    description: Whether the service answers at all.
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpProtocolIPv6:
                    default: disabled
                    description: Whether it answers over IPv6.
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpPutResponseHopLimit:
                    default: 1
                    description: >-
                      How many hops a token may travel. At 1, only pods on the host's network can get
                      one.
                    format: int64
                    maximum: 64
                    minimum: 1
                    type: integer
                  httpTokens:
                    default: required
                    description: Whether a request needs a token (IMDSv2).
                    enum:
                    - required
                    - optional
                    type: string
                type: object
              networkInterfaces:
                description: The network interfaces, where one is not enough.
                items:
                  properties:
                    deviceIndex:
                      description: The interface's position on that card.
                      format: int32
                      minimum: 0
                      type: integer
                    interfaceType:
                      description: "`interface` has IP addresses; `efa-only` carries only Elastic Fabric Adapter traffic."
                      enum:
                      - interface
                      - efa-only
                      type: string
                    networkCardIndex:
                      description: The network card that the interface is on.
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - networkCardIndex
                  - deviceIndex
                  - interfaceType
                  type: object
                maxItems: 150
                type: array
                x-kubernetes-validations:
                - message: device 0 of network card 0 must be listed, with the type interface
                  rule: >-
                    size(self) == 0 || self.exists(nic, nic.interfaceType == 'interface' &&
                    nic.networkCardIndex == 0 && nic.deviceIndex == 0)
                - message: two interfaces have the same networkCardIndex and deviceIndex
                  rule: >-
                    self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex &&
                    a.deviceIndex == b.deviceIndex))
                - message: a network card can have only one efa-only interface
                  rule: >-
                    self.all(a, a.interfaceType != 'efa-only' || self.exists_one(b, b.interfaceType
                    == 'efa-only' && a.networkCardIndex == b.networkCardIndex))
              placementGroupSelector:
                description: The placement group to launch into.
                properties:
                  id:
                    description: The group's ID. Excludes `name`.
                    pattern: ^pg-[0-9a-z]+$
                    type: string
                  name:
                    description: The group's name. Excludes `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set either name or id
                  rule: has(self.name) != has(self.id)
              role:
                description: >-
                  The nodes' IAM role, for which an instance profile is made. Excludes
                  `instanceProfile`.
                minLength: 1
                type: string
              securityGroupSelectorTerms:
                description: The security groups to attach.
                items:
                  properties:
                    id:
                      description: One group. Excludes the other fields.
                      pattern: ^sg-[0-9a-z]+$
                      type: string
                    name:
                      description: The group's name. Excludes the other fields.
                      type: string
                    tags:
                      additionalProperties:
                        minLength: 1
                        type: string
                      description: Tags that the group must have. The value `*` matches any.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag needs a key
                        rule: "!('' in self)"
                  type: object
                  x-kubernetes-validations:
                  - message: one of id, name, tags is needed
                    rule: has(self.id) || has(self.name) || has(self.tags)
                  - message: id cannot be combined with name, tags
                    rule: "!has(self.id) || !(has(self.name) || has(self.tags))"
                  - message: name cannot be combined with tags
                    rule: "!has(self.name) || !(has(self.tags))"
                maxItems: 30
                minItems: 1
                type: array
              subnetSelectorTerms:
                description: The subnets to launch in.
                items:
                  properties:
                    id:
                      description: One subnet. Excludes the other fields.
                      pattern: ^subnet-[0-9a-z]+$
                      type: string
                    tags:
                      additionalProperties:
                        minLength: 1
                        type: string
                      description: Tags that the subnet must have. The value `*` matches any.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag needs a key
                        rule: "!('' in self)"
                  type: object
                  x-kubernetes-validations:
                  - message: one of id, tags is needed
                    rule: has(self.id) || has(self.tags)
                  - message: id cannot be combined with tags
                    rule: "!has(self.id) || !(has(self.tags))"
                maxItems: 30
                minItems: 1
                type: array
              tags:
                additionalProperties:
                  type: string
                description: Further tags for instances and what is made with them.
                type: object
                x-kubernetes-validations:
                - message: a tag needs a key
                  rule: "!('' in self)"
                - message: tags that begin with kubernetes.io/cluster are restricted
                  rule: "!self.exists(key, key.startsWith('kubernetes.io/cluster'))"
                - message: the tag eks:eks-cluster-name is restricted
                  rule: "!('eks:eks-cluster-name' in self)"
                - message: the tag karpenter.sh/nodepool is restricted
                  rule: "!('karpenter.sh/nodepool' in self)"
                - message: the tag karpenter.sh/nodeclaim is restricted
                  rule: "!('karpenter.sh/nodeclaim' in self)"
                - message: the tag karpenter.k8s.aws/ec2nodeclass is restricted
                  rule: "!('karpenter.k8s.aws/ec2nodeclass' in self)"
              userData:
                description: Merged with the user data that joins the node to the cluster.
                type: string
            required:
            - subnetSelectorTerms
            - securityGroupSelectorTerms
            - amiSelectorTerms
            type: object
            x-kubernetes-validations:
            - message: amiFamily is needed unless the image is chosen by an alias
              rule: has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))
            - message: amiFamily must be the alias's family or Custom
              rule: "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(term, !has(term.alias) || term.alias.startsWith(self.amiFamily.lowerAscii() + '@'))"
            - message: set either role or instanceProfile
              rule: has(self.role) != has(self.instanceProfile)
          status:
            description: What the selectors last found.
            properties:
              amis:
                description: The selected images.
                items:
                  properties:
                    deprecated:
                      description: Whether its owner has deprecated it.
                      type: boolean
                    id:
                      description: The image's ID.
                      type: string
                    name:
                      description: The image's name.
                      type: string
                    requirements:
                      description: The instance types that the image suits.
                      items:
                        description: A rule on one node label.
                        properties:
                          key:
                            description: The label's key.
                            type: string
                          minValues:
                            description: How many distinct values a node's instance types must offer between them.
                            format: int32
                            maximum: 50
                            minimum: 1
                            type: integer
                          operator:
                            description: How the label relates to the values.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            - Gte
                            - Lte
                            type: string
                          values:
                            description: The values for `In` and `NotIn`, or the one integer of a comparison.
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              capacityReservations:
                description: The selected capacity reservations.
                items:
                  properties:
                    availabilityZone:
                      description: The zone that it is in.
                      type: string
                    endTime:
                      description: When it ends, if it does.
                      format: date-time
                      type: string
                    id:
                      description: The reservation's ID.
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      description: How it accepts instances.
                      enum:
                      - open
                      - targeted
                      type: string
                    instanceType:
                      description: The instance type that it holds.
                      type: string
                    interruptible:
                      description: Whether its owner may take the capacity back.
                      type: boolean
                    ownerID:
                      description: The account that owns it.
                      pattern: ^[0-9]{12}$
                      type: string
                    reservationType:
                      default: default
                      description: Whether it is an ordinary reservation (`default`) or a `capacity-block`.
                      enum:
                      - default
                      - capacity-block
                      type: string
                    state:
                      default: active
                      description: "`active`, or `expiring` in the last 40 minutes of a capacity block."
                      enum:
                      - active
                      - expiring
                      type: string
                  required:
                  - id
                  - availabilityZone
                  - instanceType
                  - ownerID
                  - instanceMatchCriteria
                  type: object
                type: array
              conditions:
                description: "`Ready` sums up the others. A launch needs it true at the present generation."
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
              instanceProfile:
                description: The instance profile that nodes get.
                type: string
              securityGroups:
                description: The selected security groups.
                items:
                  properties:
                    id:
                      description: The group's ID.
                      type: string
                    name:
                      description: The group's name.
                      type: string
                  required:
                  - id
                  type: object
                type: array
              subnets:
                description: The selected subnets.
                items:
                  properties:
                    id:
                      description: The subnet's ID.
                      type: string
                    zone:
                      description: The name of its zone.
                      type: string
                    zoneID:
                      description: The ID of its zone, which is the same in every account.
                      type: string
                  required:
                  - id
                  - zone
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
