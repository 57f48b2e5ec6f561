# A cluster in the middle of everything, on 2027-01-15 at 08:00.
pools:
  - metadata:
      name: general
      uid: general
      generation: 1
      annotations:
        joiner/node-overhead-price: "0.01"
        joiner/min-saving: 5%
        joiner/min-saving-per-pod: "0.0002"
        joiner/nodes-not-joining: '{"version":1,"generations":[1,null],"streaks":{"-":{"rounds":2,"noted":"2027-01-15T07:00:00Z","until":"2027-01-15T07:01:00Z"}}}'
    spec:
      weight: 10
      limits: {cpu: "1000", memory: 4Ti, nodes: "100"}
      disruption:
        consolidateAfter: 30s
        budgets: [{nodes: 100%}, {nodes: "2", schedule: 0 8 * * *, duration: 1h, reasons: [Drifted]}]
      template:
        metadata: {labels: {team: shop}}
        spec:
          nodeClassRef: &class {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
          expireAfter: 720h
          terminationGracePeriod: 1h
          startupTaints: [{key: starting, effect: NoSchedule}]
          requirements:
            - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["33"]}
            - {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}
classes:
  - metadata: {name: default, generation: 1}
    spec:
      role: node
      amiSelectorTerms: [{alias: al2023@latest}]
      subnetSelectorTerms: [{id: subnet-1}]
      securityGroupSelectorTerms: [{id: sg-1}]
      ipPrefixCount: 1
      blockDeviceMappings: [{deviceName: /dev/xvda, rootVolume: true, ebs: {volumeSize: 50Gi, volumeType: gp3, iops: 3000}}]
      kubelet:
        maxPods: 110
        podsPerCore: 20
        kubeReserved: {cpu: 100m, memory: 500Mi}
        systemReserved: {memory: 100Mi}
        evictionHard: {memory.available: 5%, nodefs.available: 1Gi}
    status:
      instanceProfile: node
      subnets: [{id: subnet-1, zone: us-east-1a}, {id: subnet-2, zone: us-east-1b}]
      securityGroups: [{id: sg-1}]
      amis: [{id: ami-1, requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}]
      capacityReservations:
        - {id: cr-1, instanceType: c6a.large, availabilityZone: us-east-1a, reservationType: capacity-block, state: active, endTime: "2027-01-16T08:00:00Z"}
      conditions: [{type: Ready, status: "True", observedGeneration: 1}]
claims:
  - metadata:
      name: working
      creationTimestamp: &early "2027-01-15T07:00:00Z"
      labels: &labels
        karpenter.sh/nodepool: general
        karpenter.k8s.aws/ec2nodeclass: default
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        node.kubernetes.io/instance-type: c6a.2xlarge
        topology.kubernetes.io/zone: us-east-1a
      annotations:
        joiner/price-per-hour: "0.306"
        joiner/move-failed: '{"failures":2,"until":"2027-01-15T07:30:00Z","generations":[1,1]}'
    spec: &claim {nodeClassRef: *class, expireAfter: 720h, terminationGracePeriod: 1h, resources: {requests: {cpu: "1"}}}
    status:
      providerID: aws:///us-east-1a/i-1
      nodeName: working
      lastPodEventTime: *early
      conditions: &arrived
        - {type: Launched, status: "True", lastTransitionTime: *early}
        - {type: Registered, status: "True", lastTransitionTime: *early}
        - {type: Initialized, status: "True", lastTransitionTime: *early}
  - metadata:
      name: leaving
      creationTimestamp: *early
      deletionTimestamp: &late "2027-01-15T07:59:50Z"
      finalizers: [karpenter.sh/termination]
      labels: *labels
      annotations:
        karpenter.sh/nodeclaim-termination-timestamp: "2027-01-15T08:01:00Z"
        joiner/move: '{"version":1,"id":"m","began":"2027-01-15T07:58:00Z","deadline":"2027-01-15T08:08:00Z","claims":2,"replacements":["starting"],"seats":{"starting":{"a":2}},"needsRoom":true}'
    spec: *claim
    status: {providerID: aws:///us-east-1a/i-2, nodeName: leaving, conditions: *arrived}
  - metadata:
      name: starting
      creationTimestamp: *late
      labels: *labels
      annotations: {joiner/planned-shapes: "1=2", joiner/create-by: *late}
    spec: *claim
    status:
      providerID: aws:///us-east-1a/i-3
      capacity: &size {cpu: "8", memory: 16Gi, pods: "58"}
      allocatable: *size
      conditions: [{type: Launched, status: "True", lastTransitionTime: *late}]
  - metadata:
      name: unlaunched
      uid: u
      creationTimestamp: *late
      labels: {karpenter.sh/nodepool: general}
      annotations: {joiner/launch: '{"version":1,"uid":"u","attempt":2,"at":"2027-01-15T07:59:55Z"}'}
    spec: *claim
nodes:
  - metadata: {name: working, creationTimestamp: *early, labels: *labels, annotations: {joiner/opened-at: *early}}
    spec: {providerID: aws:///us-east-1a/i-1}
    status: &node
      capacity: *size
      allocatable: *size
      conditions: [{type: Ready, status: "True", lastTransitionTime: *early}]
  - metadata: {name: leaving, labels: *labels, deletionTimestamp: *late, finalizers: [karpenter.sh/termination]}
    spec: {providerID: aws:///us-east-1a/i-2, taints: [{key: karpenter.sh/disrupted, effect: NoSchedule, timeAdded: *late}]}
    status: *node
  - metadata: {name: starting, annotations: {joiner/held-until: *late}}
    spec: {providerID: aws:///us-east-1a/i-3, unschedulable: true}
    status: {allocatable: *size, conditions: [{type: Ready, status: "False", lastTransitionTime: *late}]}
pods:
  - metadata:
      name: pending
      creationTimestamp: *late
      labels: {app: web}
      ownerReferences: &owners [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec:
      priority: 5
      overhead: {cpu: 10m}
      containers: [{name: a, ports: [{containerPort: 80, hostPort: 80}], resources: {requests: {cpu: "9", memory: 1Gi}}}]
      initContainers: [{name: b, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
      topologySpreadConstraints:
        - {maxSkew: 1, minDomains: 2, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: &web {matchLabels: {app: web}}}
        - {maxSkew: 2, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: *web}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["2"]}]}}
    status: &pending {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: *late}]}
  - metadata: {name: small, ownerReferences: *owners}
    spec: {containers: &small [{name: a, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
    status: *pending
  - metadata:
      name: running
      labels: {app: web}
      ownerReferences: *owners
      annotations: {karpenter.sh/do-not-disrupt: 10m, controller.kubernetes.io/pod-deletion-cost: "5"}
    spec: {nodeName: working, priority: 5, containers: *small}
    status: {phase: Running, startTime: *early}
  - metadata: {name: moving, labels: {app: web}, ownerReferences: *owners}
    spec: {nodeName: leaving, terminationGracePeriodSeconds: 30, containers: *small}
  - metadata: {name: stopping, deletionTimestamp: *late, deletionGracePeriodSeconds: 30}
    spec: {nodeName: leaving, terminationGracePeriodSeconds: 30, containers: *small}
daemonSets:
  - metadata: {name: agent}
    spec: {selector: {}, template: {spec: {tolerations: [{operator: Exists}], containers: *small}}}
budgets:
  - metadata: {name: web}
    spec: {selector: *web, maxUnavailable: 50%}
    status: {disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1, expectedPods: 2}
overlays:
  - metadata: {name: discount}
    spec: {weight: 1, priceAdjustment: -10%, capacity: {example.com/seat: "4"}, requirements: []}
