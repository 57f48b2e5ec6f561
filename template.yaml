AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Joiner, a node autoscaler for one EKS cluster, run as Lambda functions

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster. Its authentication mode must be API or API_AND_CONFIG_MAP.
    AllowedPattern: "[0-9A-Za-z][A-Za-z0-9_-]{0,99}"
  NodeRoleArns:
    Type: CommaDelimitedList
    Description: The IAM roles that Linux nodes may run as. Empty means that the stack makes one.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/[^*?]+)?"
    Default: ""
  WindowsNodeRoleArns:
    Type: CommaDelimitedList
    Description: The IAM roles that Windows nodes may run as. A role serves one operating system.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/[^*?]+)?"
    Default: ""
  ImageParameterArns:
    Type: CommaDelimitedList
    Description: The SSM parameters, besides AWS's public ones, that a node class may take its image from. * is a wildcard.
    AllowedPattern: "(arn:[a-z-]+:ssm:.+:parameter/.+)?"
    Default: ""
  SubnetIds:
    Type: CommaDelimitedList
    Description: Private subnets for the functions, where the cluster's endpoint is not open to the internet.
    AllowedPattern: "(subnet-[0-9a-f]+)?"
    Default: ""
  SecurityGroupIds:
    Type: CommaDelimitedList
    Description: The functions' security groups in those subnets. The cluster's own group reaches its endpoint.
    AllowedPattern: "(sg-[0-9a-f]+)?"
    Default: ""
  Mode:
    Type: String
    Description: In observe mode Joiner logs what it would do, and launches and deletes nothing. It is the emergency stop.
    AllowedValues: [observe, active]
    Default: observe
  NodeClassKind:
    Type: String
    Description: With JoinerNodeClass, Joiner serves only the pools that name one, beside Karpenter or Cluster Autoscaler.
    AllowedValues: [EC2NodeClass, JoinerNodeClass]
    Default: EC2NodeClass
  ClusterManifests:
    Type: String
    Description: Who applies the CRDs and RBAC. With external you do, as from Git, and the installer only reads the cluster.
    AllowedValues: [installer, external]
    Default: installer
  PermissionsBoundaryArn:
    Type: String
    Description: A permissions boundary for every role that the stack makes. Empty means none.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9a-z]+:policy/.+)?"
    Default: ""
  RolePath:
    Type: String
    Description: The IAM path of the stack's roles and policies. A change replaces them, the nodes' role too.
    AllowedPattern: "/([A-Za-z0-9.,+@=_-]+/)*"
    Default: /
  KmsKeyArn:
    Type: String
    Description: A KMS key for the queues, the logs and the functions' variables. Empty means AWS's own keys.
    AllowedPattern: "(arn:[a-z-]+:kms:.+:key/.+)?"
    Default: ""
  HttpsProxy:
    Type: String
    Description: A proxy through which the functions reach AWS and the cluster, such as http://proxy.internal:3128.
    AllowedPattern: '(https?://[A-Za-z0-9._:/\[\]-]+)?'
    MaxLength: 80
    Default: ""
  NoProxy:
    Type: String
    Description: The hosts and domains that the functions reach without the proxy, separated by commas.
    AllowedPattern: "[A-Za-z0-9._:/,-]*"
    MaxLength: 120
    Default: ""
  Watcher:
    Type: String
    Description: With the watcher off, Joiner looks once a minute and not at each change.
    AllowedValues: ["on", "off"]
    Default: "on"
  Steering:
    Type: String
    Description: Whether a new node is kept closed to other pods until those that it was planned for are bound.
    AllowedValues: ["on", "off"]
    Default: "on"
  NodeRepair:
    Type: String
    Description: Whether nodes that stay unhealthy are replaced.
    AllowedValues: ["on", "off"]
    Default: "off"
  SpotToSpotConsolidation:
    Type: String
    Description: Whether spot nodes may be replaced by cheaper spot nodes.
    AllowedValues: ["on", "off"]
    Default: "on"
  StaticCapacity:
    Type: String
    Description: Whether a NodePool with replicas is kept at that many nodes.
    AllowedValues: ["on", "off"]
    Default: "off"
  ReservedCapacity:
    Type: String
    Description: Whether the capacity reservations that a node class selects are used first.
    AllowedValues: ["on", "off"]
    Default: "on"
  NodeOverlay:
    Type: String
    Description: Whether NodeOverlays change the prices and resources of instance types.
    AllowedValues: ["on", "off"]
    Default: "off"
  EnableZonalShift:
    Type: String
    Description: Whether Joiner keeps out of a zone that is under a zonal shift. Enable it on the cluster too.
    AllowedValues: ["on", "off"]
    Default: "off"
  WarmNodes:
    Type: String
    Description: Whether NodePools with joiner/warm-nodes keep stopped instances ready.
    AllowedValues: ["on", "off"]
    Default: "off"
  ServiceQuotas:
    Type: String
    Description: Whether plans keep within the account's vCPU quotas, and Joiner warns when one is nearly reached.
    AllowedValues: ["on", "off"]
    Default: "on"
  IsolatedVpc:
    Type: String
    Description: Whether the functions cannot reach IAM and the Pricing API. On-demand prices are then estimates.
    AllowedValues: ["on", "off"]
    Default: "off"
  PreferencePolicy:
    Type: String
    Description: Whether pods' preferred affinities and ScheduleAnyway spreads shape a plan.
    AllowedValues: [Respect, Ignore]
    Default: Respect
  MinValuesPolicy:
    Type: String
    Description: Under BestEffort a node may launch with fewer choices than its pool's minValues.
    AllowedValues: [Strict, BestEffort]
    Default: Strict
  BatchIdleSeconds:
    Type: Number
    Description: The pause that ends a batch of pods. Above 1, even a lone pod waits for it.
    MinValue: 0
    MaxValue: 600
    Default: 1
  BatchMaxSeconds:
    Type: Number
    Description: The longest wait for more pods. The plans of a large burst may be up to six times as far apart.
    MinValue: 0
    MaxValue: 600
    Default: 10
  VmMemoryOverheadPercent:
    Type: Number
    Description: The fraction of an instance's memory that the kubelet is expected not to see. 0.075 is 7.5%.
    MinValue: 0
    MaxValue: 0.99
    Default: 0.075
  ReservedEnis:
    Type: String
    Description: How many of a node's network interfaces carry no pods, as under the VPC CNI's custom networking.
    AllowedPattern: "[0-9]{1,3}"
    Default: "0"
  ClusterEndpoint:
    Type: String
    Description: The API server's URL in nodes' user data. Empty means the one that EKS gives.
    AllowedPattern: '(https://[A-Za-z0-9._:/\[\]-]+)?'
    MaxLength: 200
    Default: ""
  ClusterCaBundle:
    Type: String
    Description: The CA bundle in nodes' user data, as PEM in base64. Empty means the one that EKS gives.
    AllowedPattern: "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?"
    # A function's variables may take 4 KB in all.
    MaxLength: 1600
    Default: ""
  IgnoreDraRequests:
    Type: String
    Description: Whether a pod with resource claims gets no new node. Off plans for dynamic resource allocation.
    AllowedValues: ["on", "off"]
    Default: "on"
  CapacityBuffer:
    Type: String
    Description: Whether room is kept free for CapacityBuffers.
    AllowedValues: ["on", "off"]
    Default: "off"
  NodeClassCEL:
    Type: String
    Description: Whether a node class's maxPods and reservations may be CEL expressions.
    AllowedValues: ["on", "off"]
    Default: "off"
  RebootForRepair:
    Type: String
    Description: Whether NodeRepair first reboots a node whose GPU fault a reboot may clear.
    AllowedValues: ["on", "off"]
    Default: "off"
  PodDeletionCostManagement:
    Type: String
    Description: Whether pods get deletion costs, so that a scale-down empties nodes.
    AllowedValues: ["on", "off"]
    Default: "off"
  SchedulerConfig:
    Type: String
    Description: kube-scheduler's default spread constraints, as YAML or JSON. Empty means none.
    # A function's variables may take 4 KB in all, so only the functions that need it get it.
    MaxLength: 350
    Default: ""
  Architecture:
    Type: String
    Description: The processor that the functions were built for.
    AllowedValues: [x86_64, arm64]
    Default: x86_64
  LaunchTimeoutSeconds:
    Type: String
    Description: A NodeClaim that has no instance after this long is deleted.
    AllowedPattern: "[1-9][0-9]{0,6}"
    ConstraintDescription: must be a whole number of seconds above zero
    Default: "300"
  RegistrationTimeoutSeconds:
    Type: String
    Description: A NodeClaim whose node has not registered after this long is deleted, and its instance ended.
    AllowedPattern: "[1-9][0-9]{0,6}"
    ConstraintDescription: must be a whole number of seconds above zero
    Default: "900"
  InitializationTimeoutSeconds:
    Type: String
    Description: A node that has not initialised after this long no longer counts as capacity on its way.
    AllowedPattern: "[1-9][0-9]{0,6}"
    ConstraintDescription: must be a whole number of seconds above zero
    Default: "900"
  AlarmTopicArn:
    Type: String
    Description: An SNS topic to tell when one of Joiner's alarms is raised, and when it clears. Empty means none.
    AllowedPattern: "(arn:[a-z-]+:sns:.+)?"
    Default: ""
  DisableDryRun:
    Type: String
    Description: Whether a node class turns ready without a dry run of its launch.
    AllowedValues: ["on", "off"]
    Default: "off"
  AmiRefreshIntervalSeconds:
    Type: String
    Description: How often a node class's images are looked up again.
    AllowedPattern: "[6-9][0-9]|[1-9][0-9]{2,6}"
    ConstraintDescription: must be a whole number of seconds, 60 or more
    Default: "60"
  SubnetRefreshIntervalSeconds:
    Type: String
    Description: How often a node class's subnets are looked up again.
    AllowedPattern: "[6-9][0-9]|[1-9][0-9]{2,6}"
    ConstraintDescription: must be a whole number of seconds, 60 or more
    Default: "60"
  LeakAllowanceSeconds:
    Type: String
    Description: Garbage collection leaves an instance alone until it is this old. Allow EC2 minutes to list it.
    AllowedPattern: "[1-9][0-9]{0,6}"
    ConstraintDescription: must be a whole number of seconds above zero
    Default: "300"
  LogLevel:
    Type: String
    AllowedValues: [error, warn, info, debug]
    Default: info
  LeaderElectionName:
    Type: String
    Description: The name of Karpenter's leader lease. Joiner stands back while it is held in Karpenter's namespace.
    AllowedPattern: "[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?"
    Default: karpenter-leader-election
  LogRetentionDays:
    Type: Number
    Description: How long the functions' logs are kept.
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 30
  Journal:
    Type: String
    Description: Whether what happens to nodes and pods is recorded, for joiner why, history and report.
    AllowedValues: ["on", "off"]
    Default: "on"
  JournalRetentionDays:
    Type: Number
    Description: How long the journal's entries are kept.
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 30
  PrometheusWorkspaceArn:
    Type: String
    Description: A workspace of Amazon Managed Service for Prometheus that gets Karpenter's metrics. Empty means none.
    AllowedPattern: "(arn:[a-z-]+:aps:[a-z0-9-]+:[0-9]{12}:workspace/ws-[0-9a-f-]+)?"
    MaxLength: 110
    Default: ""
  PrometheusUrl:
    Type: String
    Description: A remote write URL for those metrics. Requests are signed only if a workspace is given too.
    AllowedPattern: '(https?://[A-Za-z0-9._:/\[\]-]+)?'
    MaxLength: 200
    Default: ""
  PendingAlarmSeconds:
    Type: Number
    Description: An alarm is raised when a pod has been unschedulable for this long.
    MinValue: 60
    Default: 900
  Dashboard:
    Type: String
    Description: Whether the stack has a CloudWatch dashboard.
    AllowedValues: ["on", "off"]
    Default: "on"

Rules:
  SubnetsComeWithSecurityGroups:
    RuleCondition: !Not [{"Fn::EachMemberEquals": [!Ref SubnetIds, ""]}]
    Assertions:
      - Assert: !Not [{"Fn::EachMemberEquals": [!Ref SecurityGroupIds, ""]}]
        AssertDescription: SubnetIds needs SecurityGroupIds.
  SharedObjectsHaveOneWriter:
    RuleCondition: !Equals [!Ref NodeClassKind, JoinerNodeClass]
    Assertions:
      - Assert: !And [!Equals [!Ref NodeOverlay, "off"], !Equals [!Ref CapacityBuffer, "off"]]
        AssertDescription: The other autoscaler writes the status of NodeOverlays and CapacityBuffers, so both must be off.

Conditions:
  WatcherOn: !Equals [!Ref Watcher, "on"]
  FollowsZonalShifts: !Equals [!Ref EnableZonalShift, "on"]
  KeepsWarmNodes: !Equals [!Ref WarmNodes, "on"]
  ReadsQuotas: !And [!Equals [!Ref ServiceQuotas, "on"], !Equals [!Ref IsolatedVpc, "off"]]
  Reboots: !Equals [!Ref RebootForRepair, "on"]
  SharesCluster: !Equals [!Ref NodeClassKind, JoinerNodeClass]
  AppliesManifests: !Equals [!Ref ClusterManifests, installer]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasProxy: !Not [!Equals [!Ref HttpsProxy, ""]]
  NotIsolated: !Equals [!Ref IsolatedVpc, "off"]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasDashboard: !Equals [!Ref Dashboard, "on"]
  JournalOff: !Equals [!Ref Journal, "off"]
  HasWorkspace: !Not [!Equals [!Ref PrometheusWorkspaceArn, ""]]
  HasPrometheus: !Or [!Condition HasWorkspace, !Not [!Equals [!Ref PrometheusUrl, ""]]]
  MakesNodeRole: !Equals [!Join ["", !Ref NodeRoleArns], ""]
  HasWindowsRoles: !Not [!Equals [!Join ["", !Ref WindowsNodeRoleArns], ""]]
  HasImageParameters: !Not [!Equals [!Join ["", !Ref ImageParameterArns], ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    KmsKeyArn: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
    VpcConfig: !If
      - InVpc
      - SubnetIds: !Ref SubnetIds
        SecurityGroupIds: !Ref SecurityGroupIds
      - !Ref AWS::NoValue
    # A failed sweep is not repeated, since the next is a minute away.
    EventInvokeConfig:
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 60
    Environment:
      Variables:
        CLUSTER_NAME: !Ref ClusterName
        MODE: !Ref Mode
        STEERING: !Ref Steering
        NODE_REPAIR: !Ref NodeRepair
        SPOT_TO_SPOT_CONSOLIDATION: !Ref SpotToSpotConsolidation
        STATIC_CAPACITY: !Ref StaticCapacity
        LEADER_ELECTION_NAME: !Ref LeaderElectionName
        RESERVED_CAPACITY: !Ref ReservedCapacity
        NODE_OVERLAY: !Ref NodeOverlay
        REBOOT_FOR_REPAIR: !Ref RebootForRepair
        POD_DELETION_COST_MANAGEMENT: !Ref PodDeletionCostManagement
        CAPACITY_BUFFER: !Ref CapacityBuffer
        NODE_CLASS_CEL: !Ref NodeClassCEL
        IGNORE_DRA_REQUESTS: !Ref IgnoreDraRequests
        ENABLE_ZONAL_SHIFT: !Ref EnableZonalShift
        WARM_NODES: !Ref WarmNodes
        SERVICE_QUOTAS: !Ref ServiceQuotas
        ISOLATED_VPC: !Ref IsolatedVpc
        PREFERENCE_POLICY: !Ref PreferencePolicy
        MIN_VALUES_POLICY: !Ref MinValuesPolicy
        BATCH_IDLE_SECONDS: !Ref BatchIdleSeconds
        BATCH_MAX_SECONDS: !Ref BatchMaxSeconds
        VM_MEMORY_OVERHEAD_PERCENT: !Ref VmMemoryOverheadPercent
        RESERVED_ENIS: !Ref ReservedEnis
        CLUSTER_ENDPOINT: !Ref ClusterEndpoint
        CLUSTER_CA_BUNDLE: !Ref ClusterCaBundle
        NODE_CLASS_KIND: !If [SharesCluster, !Ref NodeClassKind, !Ref AWS::NoValue]
        HTTPS_PROXY: !If [HasProxy, !Ref HttpsProxy, !Ref AWS::NoValue]
        NO_PROXY: !If [HasProxy, !Ref NoProxy, !Ref AWS::NoValue]
        JOURNAL: !If [JournalOff, "off", !Ref AWS::NoValue]
        PROMETHEUS: !If [HasPrometheus, "on", !Ref AWS::NoValue]
        LOG_LEVEL: !Ref LogLevel
        LAUNCH_TIMEOUT_SECONDS: !Ref LaunchTimeoutSeconds
        REGISTRATION_TIMEOUT_SECONDS: !Ref RegistrationTimeoutSeconds
        INITIALIZATION_TIMEOUT_SECONDS: !Ref InitializationTimeoutSeconds
        DISABLE_DRY_RUN: !Ref DisableDryRun
        AMI_REFRESH_INTERVAL_SECONDS: !Ref AmiRefreshIntervalSeconds
        SUBNET_REFRESH_INTERVAL_SECONDS: !Ref SubnetRefreshIntervalSeconds
        LEAK_ALLOWANCE_SECONDS: !Ref LeakAllowanceSeconds
        PROVISIONER_QUEUE_URL: !Ref ProvisionerQueue
        LIFECYCLE_QUEUE_URL: !Ref LifecycleQueue
        HOUSEKEEPING_QUEUE_URL: !Ref HousekeepingQueue
        TERMINATION_QUEUE_URL: !Ref TerminationQueue
        DISRUPTION_QUEUE_URL: !Ref DisruptionQueue

# Each function's CodeUri is the whole workspace. Built from its own folder, each would compile the EC2 SDK again.
# `make dist` puts one archive in its place, whose program goes by the Handler.
Resources:
  # Every function signs in to the cluster, which starts with its endpoint and CA.
  ReachClusterPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Ref RolePath
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          # For Lambda, which keeps a function's interfaces under its role. It removes them after the function has left
          # the VPC, so that right does not depend on being in one.
          - Effect: Allow
            Action:
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
            Resource: "*"
          - !If
            - InVpc
            - Effect: Allow
              Action:
                - ec2:AssignPrivateIpAddresses
                - ec2:CreateNetworkInterface
                - ec2:DescribeSubnets
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
            - !Ref AWS::NoValue
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService: !Sub sqs.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue
          # Karpenter's instances have the cluster's and a pool's tag too.
          - !If
            - SharesCluster
            - Effect: Deny
              Action: [ec2:CreateTags, ec2:RebootInstances, ec2:TerminateInstances]
              Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
              Condition:
                StringLike:
                  aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass: "*"
            - !Ref AWS::NoValue
          # The function's own calls carry this key, and Lambda's do not.
          - Effect: Deny
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
            Condition:
              ArnLike:
                lambda:SourceFunctionArn: !Sub arn:${AWS::Partition}:lambda:*:*:function:*

  # It outlives the stack, like the access entry that the installer gives it, so that nodes keep working without Joiner.
  NodeRole:
    Type: AWS::IAM::Role
    Condition: MakesNodeRole
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Description: !Sub Nodes of the EKS cluster ${ClusterName}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: !Sub ec2.${AWS::URLSuffix}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonSSMManagedInstanceCore
      Policies:
        # AWS's policy for the VPC CNI covers IPv4 alone.
        - PolicyName: ipv6
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ec2:AssignIpv6Addresses
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*

  PassNodeRolesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Ref RolePath
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: iam:PassRole
            Resource: !If [MakesNodeRole, !GetAtt NodeRole.Arn, !Ref NodeRoleArns]
            Condition:
              StringEquals:
                iam:PassedToService: [ec2.amazonaws.com, !Sub "ec2.${AWS::URLSuffix}"]
          - !If
            - HasWindowsRoles
            - Effect: Allow
              Action: iam:PassRole
              Resource: !Ref WindowsNodeRoleArns
              Condition:
                StringEquals:
                  iam:PassedToService: [ec2.amazonaws.com, !Sub "ec2.${AWS::URLSuffix}"]
            - !Ref AWS::NoValue

  # CloudFormation calls the installer when one of these properties changes. The version does with the manifests.
  Installation:
    Type: Custom::JoinerInstallation
    DependsOn: InstallerAdminPolicy
    # The installer has nothing to undo. Left uncalled, it cannot hold up a deletion where its subnets reach nothing.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      ServiceToken: !GetAtt InstallerFunction.Arn
      ServiceTimeout: 900
      InstallerVersion: !Ref InstallerFunction.Version
      ClusterName: !Ref ClusterName
      LeaderElectionName: !Ref LeaderElectionName
      NodeClassKind: !Ref NodeClassKind
      ClusterManifests: !Ref ClusterManifests
      Steering: !Ref Steering
      NodeOverlay: !Ref NodeOverlay
      CapacityBuffer: !Ref CapacityBuffer
      IgnoreDraRequests: !Ref IgnoreDraRequests
      SchedulerConfig: !Ref SchedulerConfig
      RebootForRepair: !Ref RebootForRepair
      WarmNodes: !Ref WarmNodes
      PodDeletionCostManagement: !Ref PodDeletionCostManagement
      # Unread. With them here, subnets that cannot reach the cluster fail the update.
      Network: !Join [",", [!Join [",", !Ref SubnetIds], !Join [",", !Ref SecurityGroupIds], !Ref HttpsProxy, !Ref NoProxy]]
      LinuxNodeRoles: !If [MakesNodeRole, [!GetAtt NodeRole.Arn], !Ref NodeRoleArns]
      WindowsNodeRoles: !If [HasWindowsRoles, !Ref WindowsNodeRoleArns, []]

  # The installer function applies the manifests of deploy/, and lets the node roles into the cluster. It deletes nothing.
  InstallerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-installer
    Properties:
      CodeUri: .
      Handler: installer
      MemorySize: 512
      Timeout: 240
      Role: !GetAtt InstallerRole.Arn
      AutoPublishAlias: current
      Environment:
        Variables:
          # Fixed, so that the emergency stop changes nothing here and does not wait for the cluster.
          MODE: observe
          INSTALLER_ROLE_ARN: !If [AppliesManifests, !GetAtt InstallerRole.Arn, !Ref AWS::NoValue]
          SCHEDULER_CONFIG: !Ref SchedulerConfig
      LoggingConfig:
        LogGroup: !Ref InstallerLogs

  InstallerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/installer
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  InstallerAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt InstallerRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:installer"]

  # Before any RBAC exists, only an access policy can grant rights, and only this one covers CRDs and cluster roles. The
  # installer takes it for as long as it applies them.
  InstallerAdminPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Ref RolePath
      Roles: [!Ref InstallerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: !If [AppliesManifests, Allow, Deny]
            Action: [eks:AssociateAccessPolicy, eks:DisassociateAccessPolicy]
            Resource: !GetAtt InstallerAccessEntry.AccessEntryArn

  InstallerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy]
      Policies:
        - PolicyName: installer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt InstallerLogs.Arn
              - Sid: ReadEntries
                Effect: Allow
                Action: eks:DescribeAccessEntry
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/${ClusterName}/*
              - Sid: AdmitLinuxNodes
                Effect: Allow
                Action: eks:CreateAccessEntry
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
                Condition:
                  StringEquals:
                    eks:accessEntryType: EC2_LINUX
                    eks:principalArn: !If [MakesNodeRole, !GetAtt NodeRole.Arn, !Ref NodeRoleArns]
              # EKS may check these before it makes an entry for nodes.
              - Sid: NameLinuxRoles
                Effect: Allow
                Action: [iam:GetRole, iam:PassRole]
                Resource: !If [MakesNodeRole, !GetAtt NodeRole.Arn, !Ref NodeRoleArns]
              - !If
                - HasWindowsRoles
                - Sid: AdmitWindowsNodes
                  Effect: Allow
                  Action: eks:CreateAccessEntry
                  Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
                  Condition:
                    StringEquals:
                      eks:accessEntryType: EC2_WINDOWS
                      eks:principalArn: !Ref WindowsNodeRoleArns
                - !Ref AWS::NoValue
              - !If
                - HasWindowsRoles
                - Sid: NameWindowsRoles
                  Effect: Allow
                  Action: [iam:GetRole, iam:PassRole]
                  Resource: !Ref WindowsNodeRoleArns
                - !Ref AWS::NoValue

  # The functions and the CLI find it by the cluster's name. It stays while Journal is off, so that no entry is lost.
  JournalLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /joiner/${ClusterName}/journal
      RetentionInDays: !Ref JournalRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  JournalStream:
    Type: AWS::Logs::LogStream
    Properties:
      LogGroupName: !Ref JournalLogs
      LogStreamName: v1

  WriteJournalPolicy:
    Type: AWS::IAM::ManagedPolicy
    DependsOn: JournalStream
    Properties:
      Path: !Ref RolePath
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: logs:PutLogEvents
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/joiner/${ClusterName}/journal:log-stream:v1

  QueueTransportPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
        - !Ref ProvisionerQueue
        - !Ref ProvisionerDeadLetters
        - !Ref LifecycleQueue
        - !Ref LifecycleDeadLetters
        - !Ref HousekeepingQueue
        - !Ref HousekeepingDeadLetters
        - !Ref TerminationQueue
        - !Ref TerminationDeadLetters
        - !Ref DisruptionQueue
        - !Ref DisruptionDeadLetters
        - !Ref InterruptionDeadLetters
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: DenyPlainHttp
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: "*"
            Condition:
              Bool:
                aws:SecureTransport: false

  # The watcher function turns changes in the cluster into wake-ups.
  WatcherFunction:
    Type: AWS::Serverless::Function
    Condition: WatcherOn
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-watcher
    Properties:
      CodeUri: .
      Handler: watcher
      MemorySize: 128
      Timeout: 90
      Role: !GetAtt WatcherRole.Arn
      LoggingConfig:
        LogGroup: !Ref WatcherLogs
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  WatcherLogs:
    Type: AWS::Logs::LogGroup
    Condition: WatcherOn
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/watcher
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  WatcherAccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: WatcherOn
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt WatcherRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:watcher"]

  WatcherRole:
    Type: AWS::IAM::Role
    Condition: WatcherOn
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy]
      Policies:
        - PolicyName: watcher
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt WatcherLogs.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt LifecycleQueue.Arn
                  - !GetAtt HousekeepingQueue.Arn
                  - !GetAtt DisruptionQueue.Arn
                  - !GetAtt TerminationQueue.Arn

  # The provisioner function plans nodes for pending pods and launches them.
  ProvisionerFunction:
    Type: AWS::Serverless::Function
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-provisioner
    Properties:
      CodeUri: .
      Handler: provisioner
      MemorySize: 1769
      Timeout: 120
      Role: !GetAtt ProvisionerRole.Arn
      Environment:
        Variables:
          SCHEDULER_CONFIG: !Ref SchedulerConfig
          # It never wakes that function, and its variables may take 4 KB in all.
          DISRUPTION_QUEUE_URL: unused
      LoggingConfig:
        LogGroup: !Ref ProvisionerLogs
      # It wakes itself and the others, in chains longer than Lambda's limit of 16.
      RecursiveLoop: Allow
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
        WakeUp:
          Type: SQS
          Properties:
            Queue: !GetAtt ProvisionerQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: 2

  ProvisionerQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 720
      MessageRetentionPeriod: 14400
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt ProvisionerDeadLetters.Arn
        maxReceiveCount: 5

  ProvisionerDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  ProvisionerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/provisioner
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ProvisionerAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt ProvisionerRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:provisioner"]

  ProvisionerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy, !Ref WriteJournalPolicy, !Ref PassNodeRolesPolicy]
      Policies:
        - PolicyName: provisioner
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt ProvisionerLogs.Arn
              - Sid: Consume
                Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: !GetAtt ProvisionerQueue.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt LifecycleQueue.Arn
                  - !GetAtt HousekeepingQueue.Arn
                  - !GetAtt TerminationQueue.Arn
              - Sid: Describe
                Effect: Allow
                Action:
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribeSubnets
                Resource: "*"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
              # For an instance whose claim went during its launch.
              - Sid: TerminateOwnInstances
                Effect: Allow
                Action: ec2:TerminateInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike:
                    aws:ResourceTag/karpenter.sh/nodepool: "*"
              # The claim's tag ends an instance's time as a warm one, so no node that runs pods can be stopped.
              - !If
                - KeepsWarmNodes
                - Sid: StopWarmInstances
                  Effect: Allow
                  Action: ec2:StopInstances
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  Condition:
                    StringEquals:
                      aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                    "Null":
                      aws:ResourceTag/joiner/warm: "false"
                      aws:ResourceTag/joiner/nodeclaim-uid: "true"
                - !Ref AWS::NoValue
              - !If
                - KeepsWarmNodes
                - Sid: StartWarmInstances
                  Effect: Allow
                  Action: ec2:StartInstances
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  Condition:
                    StringEquals:
                      aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                    "Null":
                      aws:ResourceTag/joiner/warm: "false"
                - !Ref AWS::NoValue
              - !If
                - KeepsWarmNodes
                - Sid: TagWarmInstances
                  Effect: Allow
                  Action: ec2:CreateTags
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  Condition:
                    StringEquals:
                      aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                    "Null":
                      aws:ResourceTag/joiner/warm: "false"
                    ForAllValues:StringEquals:
                      aws:TagKeys: [karpenter.sh/nodeclaim, joiner/nodeclaim-uid, joiner/warm-failed]
                - !Ref AWS::NoValue
              - Sid: CreateTemplates
                Effect: Allow
                Action: ec2:CreateLaunchTemplate
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
                Condition:
                  StringEquals:
                    aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
              - Sid: TagNewTemplates
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
                Condition:
                  StringEquals:
                    aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
                    ec2:CreateAction: CreateLaunchTemplate
              - Sid: LaunchFromOwnTemplates
                Effect: Allow
                Action:
                  - ec2:CreateFleet
                  - ec2:RunInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              - Sid: LaunchWith
                Effect: Allow
                Action:
                  - ec2:CreateFleet
                  - ec2:RunInstances
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*
              - Sid: LaunchTagged
                Effect: Allow
                Action:
                  - ec2:CreateFleet
                  - ec2:RunInstances
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
                Condition:
                  StringEquals:
                    aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike:
                    aws:RequestTag/karpenter.sh/nodepool: "*"
              - Sid: TagAtLaunch
                Effect: Allow
                Action: ec2:CreateTags
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
                Condition:
                  StringEquals:
                    aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
                    ec2:CreateAction: [CreateFleet, RunInstances]
                  StringLike:
                    aws:RequestTag/karpenter.sh/nodepool: "*"

  # The lifecycle function registers and initialises nodes, and gives up on those that never come.
  LifecycleFunction:
    Type: AWS::Serverless::Function
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-lifecycle
    Properties:
      CodeUri: .
      Handler: lifecycle
      MemorySize: 1024
      Timeout: 60
      Role: !GetAtt LifecycleRole.Arn
      LoggingConfig:
        LogGroup: !Ref LifecycleLogs
      RecursiveLoop: Allow
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
        WakeUp:
          Type: SQS
          Properties:
            Queue: !GetAtt LifecycleQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: 2

  LifecycleQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 360
      MessageRetentionPeriod: 14400
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt LifecycleDeadLetters.Arn
        maxReceiveCount: 5

  LifecycleDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  LifecycleLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/lifecycle
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  LifecycleAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt LifecycleRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:lifecycle"]

  LifecycleRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy, !Ref WriteJournalPolicy]
      Policies:
        - PolicyName: lifecycle
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt LifecycleLogs.Arn
              - Sid: Consume
                Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: !GetAtt LifecycleQueue.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt LifecycleQueue.Arn
                  - !GetAtt DisruptionQueue.Arn
                  - !GetAtt TerminationQueue.Arn
              - Sid: Describe
                Effect: Allow
                Action: ec2:DescribeInstances
                Resource: "*"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
              - Sid: NameOwnInstances
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike:
                    aws:ResourceTag/karpenter.sh/nodepool: "*"
                  StringEqualsIfExists:
                    aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
                  ForAllValues:StringEquals:
                    aws:TagKeys: [Name, karpenter.sh/nodeclaim, eks:eks-cluster-name]
              - Sid: TerminateOwnInstances
                Effect: Allow
                Action: ec2:TerminateInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike:
                    aws:ResourceTag/karpenter.sh/nodepool: "*"

  # The interruption function acts on what EC2 is about to do to a node.
  InterruptionFunction:
    Type: AWS::Serverless::Function
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-interruption
    Properties:
      CodeUri: .
      Handler: interruption
      MemorySize: 1024
      Timeout: 20
      Role: !GetAtt InterruptionRole.Arn
      LoggingConfig:
        LogGroup: !Ref InterruptionLogs
      Environment:
        Variables:
          INTERRUPTION_QUEUE_URL: !Ref InterruptionQueue
          INTERRUPTION_DEAD_LETTERS_URL: !Ref InterruptionDeadLetters
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
        # No batching window: on a quiet queue, any window can hold a warning back for 20 s.
        Warnings:
          Type: SQS
          Properties:
            Queue: !GetAtt InterruptionQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: 10

  InterruptionQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      # The least that Lambda allows. The function brings a message that it keeps back sooner still.
      VisibilityTimeout: 20
      MessageRetentionPeriod: 345600
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt InterruptionDeadLetters.Arn
        # Over half an hour of tries. A malformed message does not wait for them: the function moves it.
        maxReceiveCount: 200

  InterruptionDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  InterruptionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/interruption
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  InterruptionAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt InterruptionRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:interruption"]

  InterruptionRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy, !Ref WriteJournalPolicy]
      Policies:
        - PolicyName: interruption
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt InterruptionLogs.Arn
              - Sid: Consume
                Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: !GetAtt InterruptionQueue.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt TerminationQueue.Arn
                  - !GetAtt DisruptionQueue.Arn
              - Sid: SetAside
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt InterruptionDeadLetters.Arn
              - Sid: Describe
                Effect: Allow
                Action:
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceStatus
                Resource: "*"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region

  # Events do not say whose instance it is, so these rules match every instance in the account and Region.
  InstanceWarningRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        # Only AWS can send as aws.ec2. The function heeds the other source only for the nodes of `joiner verify`.
        source: [aws.ec2, joiner.verify]
        detail-type:
          - EC2 Spot Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Capacity Reservation Instance Interruption Warning
      Targets:
        - Id: interruption
          Arn: !GetAtt InterruptionQueue.Arn

  InstanceStateRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets:
        - Id: interruption
          Arn: !GetAtt InterruptionQueue.Arn

  ScheduledChangeRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets:
        - Id: interruption
          Arn: !GetAtt InterruptionQueue.Arn

  # A queue has one policy, so this one repeats the rule of QueueTransportPolicy.
  InterruptionQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref InterruptionQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: AcceptOwnRules
            Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt InterruptionQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt InstanceWarningRule.Arn
                  - !GetAtt InstanceStateRule.Arn
                  - !GetAtt ScheduledChangeRule.Arn
          - Sid: DenyPlainHttp
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt InterruptionQueue.Arn
            Condition:
              Bool:
                aws:SecureTransport: false

  # The termination function drains the nodes that are being deleted, and ends their instances.
  TerminationFunction:
    Type: AWS::Serverless::Function
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-termination
    Properties:
      CodeUri: .
      Handler: termination
      # Draining many nodes at once reads every pod, which needs a whole core in a large cluster.
      MemorySize: 1769
      Timeout: 60
      Role: !GetAtt TerminationRole.Arn
      LoggingConfig:
        LogGroup: !Ref TerminationLogs
      RecursiveLoop: Allow
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
        WakeUp:
          Type: SQS
          Properties:
            Queue: !GetAtt TerminationQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: 2

  TerminationQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 360
      MessageRetentionPeriod: 14400
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt TerminationDeadLetters.Arn
        maxReceiveCount: 5

  TerminationDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  TerminationLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/termination
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  TerminationAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt TerminationRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:termination"]

  TerminationRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy, !Ref WriteJournalPolicy]
      Policies:
        - PolicyName: termination
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt TerminationLogs.Arn
              - Sid: Consume
                Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: !GetAtt TerminationQueue.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt TerminationQueue.Arn
              - Sid: Describe
                Effect: Allow
                Action: ec2:DescribeInstances
                Resource: "*"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
              - Sid: TerminateOwnInstances
                Effect: Allow
                Action: ec2:TerminateInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike:
                    aws:ResourceTag/karpenter.sh/nodepool: "*"

  # The disruption function consolidates nodes, and replaces those that have drifted, expired or broken.
  DisruptionFunction:
    Type: AWS::Serverless::Function
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-disruption
    Properties:
      CodeUri: .
      Handler: disruption
      MemorySize: 1769
      Timeout: 120
      Role: !GetAtt DisruptionRole.Arn
      Environment:
        Variables:
          SCHEDULER_CONFIG: !Ref SchedulerConfig
          PROMETHEUS_ENDPOINT: !Ref PrometheusUrl
          PROMETHEUS_WORKSPACE: !Ref PrometheusWorkspaceArn
          # It writes no user data, and its variables may take 4 KB in all.
          CLUSTER_CA_BUNDLE: ""
      LoggingConfig:
        LogGroup: !Ref DisruptionLogs
      RecursiveLoop: Allow
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
        WakeUp:
          Type: SQS
          Properties:
            Queue: !GetAtt DisruptionQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: 2

  DisruptionQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 720
      MessageRetentionPeriod: 14400
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DisruptionDeadLetters.Arn
        maxReceiveCount: 5

  DisruptionDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  DisruptionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/disruption
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DisruptionAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt DisruptionRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:disruption"]

  DisruptionRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy, !Ref WriteJournalPolicy]
      Policies:
        - PolicyName: disruption
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt DisruptionLogs.Arn
              - Sid: Consume
                Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: !GetAtt DisruptionQueue.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt LifecycleQueue.Arn
                  - !GetAtt TerminationQueue.Arn
                  - !GetAtt DisruptionQueue.Arn
              - Sid: Describe
                Effect: Allow
                Action:
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeInstances
                Resource: "*"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
              - !If
                - HasWorkspace
                - Sid: SendMetrics
                  Effect: Allow
                  Action: aps:RemoteWrite
                  Resource: !Ref PrometheusWorkspaceArn
                - !Ref AWS::NoValue
              - !If
                - Reboots
                - Sid: RebootOwnInstances
                  Effect: Allow
                  Action: ec2:RebootInstances
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  Condition:
                    StringEquals:
                      aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                    StringLike:
                      aws:ResourceTag/karpenter.sh/nodepool: "*"
                - !Ref AWS::NoValue

  # The housekeeping function keeps the catalog, the prices and each node class's status, and collects garbage.
  HousekeepingFunction:
    Type: AWS::Serverless::Function
    DependsOn: Installation
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: joiner-housekeeping
    Properties:
      CodeUri: .
      Handler: housekeeping
      MemorySize: 1024
      Timeout: 180
      Role: !GetAtt HousekeepingRole.Arn
      LoggingConfig:
        LogGroup: !Ref HousekeepingLogs
      Environment:
        Variables:
          SCHEDULER_CONFIG: !Ref SchedulerConfig
          WATCHER: !Ref Watcher
          # It never wakes that function, and its variables may take 4 KB in all.
          DISRUPTION_QUEUE_URL: unused
      RecursiveLoop: Allow
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
        WakeUp:
          Type: SQS
          Properties:
            Queue: !GetAtt HousekeepingQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: 2

  HousekeepingQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 1080
      MessageRetentionPeriod: 14400
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt HousekeepingDeadLetters.Arn
        maxReceiveCount: 5

  HousekeepingDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  HousekeepingLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/housekeeping
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  HousekeepingAccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt HousekeepingRole.Arn
      Type: STANDARD
      KubernetesGroups: ["joiner:housekeeping"]

  HousekeepingRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Ref RolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref ReachClusterPolicy, !Ref WriteJournalPolicy, !Ref PassNodeRolesPolicy]
      Policies:
        - PolicyName: housekeeping
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource: !GetAtt HousekeepingLogs.Arn
              - Sid: Consume
                Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: !GetAtt HousekeepingQueue.Arn
              - Sid: Wake
                Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt ProvisionerQueue.Arn
                  - !GetAtt HousekeepingQueue.Arn
                  - !GetAtt TerminationQueue.Arn
              - Sid: Describe
                Effect: Allow
                Action:
                  - ec2:DescribeAvailabilityZones
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeImages
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribePlacementGroups
                  - ec2:DescribeReservedInstances
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSpotPriceHistory
                  - ec2:DescribeSubnets
                Resource: "*"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
              - Sid: TerminateOwnInstances
                Effect: Allow
                Action: ec2:TerminateInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike:
                    aws:ResourceTag/karpenter.sh/nodepool: "*"
              - Sid: DeleteOwnTemplates
                Effect: Allow
                Action: ec2:DeleteLaunchTemplate
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike: !If
                    - SharesCluster
                    - aws:ResourceTag/joiner.internal/joinernodeclass: "*"
                    - aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass: "*"
              - Sid: ReadImageParameters
                Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
              - !If
                - HasImageParameters
                - Sid: ReadOwnImageParameters
                  Effect: Allow
                  Action: ssm:GetParameter
                  Resource: !Ref ImageParameterArns
                - !Ref AWS::NoValue
              - !If
                - NotIsolated
                - Sid: ReadPrices
                  Effect: Allow
                  Action: pricing:GetProducts
                  Resource: "*"
                - !Ref AWS::NoValue
              - Sid: ReadSavingsPlans
                Effect: Allow
                Action:
                  - savingsplans:DescribeSavingsPlanRates
                  - savingsplans:DescribeSavingsPlans
                Resource: "*"
              - !If
                - ReadsQuotas
                - Sid: ReadQuotas
                  Effect: Allow
                  Action: servicequotas:ListServiceQuotas
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - FollowsZonalShifts
                - Sid: ReadZonalShifts
                  Effect: Allow
                  Action: arc-zonal-shift:GetManagedResource
                  Resource: "*"
                  Condition:
                    StringEquals:
                      arc-zonal-shift:ResourceIdentifier: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
                - !Ref AWS::NoValue
              - !If
                - NotIsolated
                - Sid: ListProfiles
                  Effect: Allow
                  Action: iam:ListInstanceProfiles
                  Resource: "*"
                - !Ref AWS::NoValue
              - Sid: ReadProfiles
                Effect: Allow
                Action: iam:GetInstanceProfile
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
              # A profile's path is fixed, whereas whoever may tag a profile can make any condition on tags hold.
              - Sid: CreateProfiles
                Effect: Allow
                Action:
                  - iam:CreateInstanceProfile
                  - iam:TagInstanceProfile
                Resource: !Sub
                  - arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/${Owner}/${AWS::Region}/${ClusterName}/*
                  - Owner: !If [SharesCluster, joiner, karpenter]
                Condition:
                  StringEquals:
                    aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike: !If
                    - SharesCluster
                    - aws:RequestTag/joiner.internal/joinernodeclass: "*"
                    - aws:RequestTag/karpenter.k8s.aws/ec2nodeclass: "*"
                  StringEqualsIfExists:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              - Sid: FillOwnProfiles
                Effect: Allow
                Action: iam:AddRoleToInstanceProfile
                Resource: !Sub
                  - arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/${Owner}/${AWS::Region}/${ClusterName}/*
                  - Owner: !If [SharesCluster, joiner, karpenter]
                Condition:
                  StringEquals:
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              - Sid: RemoveOwnProfiles
                Effect: Allow
                Action:
                  - iam:DeleteInstanceProfile
                  - iam:RemoveRoleFromInstanceProfile
                Resource:
                  - !Sub
                    - arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/${Owner}/${AWS::Region}/${ClusterName}/*
                    - Owner: !If [SharesCluster, joiner, karpenter]
                  # Older releases of Karpenter gave this cluster's profiles no path. Joiner cannot tag these.
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/${ClusterName}_*
                Condition:
                  StringEquals:
                    aws:ResourceTag/topology.kubernetes.io/region: !Ref AWS::Region
                    aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                  StringLike: !If
                    - SharesCluster
                    - aws:ResourceTag/joiner.internal/joinernodeclass: "*"
                    - aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass: "*"

  GarbageCollectionAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Joiner collects no garbage. Were NodeClaims or their CRD lost?
      Namespace: Joiner
      MetricName: joiner_garbage_collection_halted
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  InterruptionDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An interruption message was malformed or could not be recorded. The function's log says why.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: !GetAtt InterruptionDeadLetters.QueueName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  WakeUpDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A wake-up failed five times. The sweeps still do its work; the function's log says why it failed.
      Metrics:
        - {Id: total, Expression: "SUM(METRICS())"}
        - Id: provisioner
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt ProvisionerDeadLetters.QueueName}]
            Stat: Maximum
            Period: 300
        - Id: lifecycle
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt LifecycleDeadLetters.QueueName}]
            Stat: Maximum
            Period: 300
        - Id: termination
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt TerminationDeadLetters.QueueName}]
            Stat: Maximum
            Period: 300
        - Id: disruption
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt DisruptionDeadLetters.QueueName}]
            Stat: Maximum
            Period: 300
        - Id: housekeeping
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt HousekeepingDeadLetters.QueueName}]
            Stat: Maximum
            Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Joiner has logged errors for 15 minutes on end. `joiner doctor` shows the latest.
      Metrics:
        - {Id: total, Expression: "SUM(METRICS())"}
        - Id: provisioner
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: provisioner}]
            Stat: Sum
            Period: 300
        - Id: lifecycle
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: lifecycle}]
            Stat: Sum
            Period: 300
        - Id: termination
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: termination}]
            Stat: Sum
            Period: 300
        - Id: disruption
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: disruption}]
            Stat: Sum
            Period: 300
        - Id: housekeeping
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: housekeeping}]
            Stat: Sum
            Period: 300
        - Id: interruption
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: interruption}]
            Stat: Sum
            Period: 300
        - Id: watcher
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: Joiner
              MetricName: joiner_errors_total
              Dimensions: [{Name: cluster, Value: !Ref ClusterName}, {Name: function, Value: watcher}]
            Stat: Sum
            Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  # A function that dies logs no error of its own.
  CrashesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Functions have failed, timed out or run out of memory for 10 minutes on end.
      Metrics:
        - {Id: total, Expression: "SUM(METRICS())"}
        - Id: provisioner
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref ProvisionerFunction}]
            Stat: Sum
            Period: 300
        - Id: lifecycle
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref LifecycleFunction}]
            Stat: Sum
            Period: 300
        - Id: termination
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref TerminationFunction}]
            Stat: Sum
            Period: 300
        - Id: disruption
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref DisruptionFunction}]
            Stat: Sum
            Period: 300
        - Id: housekeeping
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref HousekeepingFunction}]
            Stat: Sum
            Period: 300
        - Id: interruption
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Errors
              Dimensions: [{Name: FunctionName, Value: !Ref InterruptionFunction}]
            Stat: Sum
            Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  ThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is refusing invocations, so pods and spot warnings wait. Raise the account's concurrency quota.
      Metrics:
        - {Id: total, Expression: "SUM(METRICS())"}
        - Id: provisioner
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref ProvisionerFunction}]
            Stat: Sum
            Period: 300
        - Id: interruption
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref InterruptionFunction}]
            Stat: Sum
            Period: 300
        - Id: termination
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/Lambda
              MetricName: Throttles
              Dimensions: [{Name: FunctionName, Value: !Ref TerminationFunction}]
            Stat: Sum
            Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  PodsPendingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A pod has waited too long for a node. `joiner explain` and its events say why.
      Namespace: Joiner
      MetricName: joiner_pods_longest_wait_seconds
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref PendingAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  NodesNotJoiningAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A pool's nodes keep failing to join, so its launches back off. `joiner doctor` names the pool and the cause.
      Namespace: Joiner
      MetricName: joiner_nodepools_backing_off
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
        - Name: reason
          Value: NodesNotJoining
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  PodsNotLandingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Pods keep failing to land on the nodes made for them, so their launches back off. `joiner doctor` names the pool and the cause.
      Namespace: Joiner
      MetricName: joiner_nodepools_backing_off
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
        - Name: reason
          Value: PodsNotLanding
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  StandingBackAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Joiner is active but does nothing, since Karpenter holds its leader lease. Stop one of the two.
      Namespace: Joiner
      MetricName: joiner_standing_back
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  RemovalsBlockedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nodes that must go have been blocked for too long. `joiner status` and `joiner explain` say by what.
      Namespace: Joiner
      MetricName: joiner_nodes_blocked_too_long
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  QuotaExceededAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: EC2 has refused a launch for a quota. `joiner doctor` names the pool and the quota.
      Namespace: Joiner
      MetricName: joiner_nodepools_launches_failing
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
        - Name: reason
          Value: QuotaExceeded
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  LaunchRefusedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: EC2 refuses a pool's launch requests. `joiner doctor` gives its reason.
      Namespace: Joiner
      MetricName: joiner_nodepools_launches_failing
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
        - Name: reason
          Value: LaunchRefused
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  NodeClassUnresolvedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A node class's present spec does not resolve, and its last working one is in use. `joiner doctor` names it.
      Namespace: Joiner
      MetricName: joiner_nodeclasses_unresolved
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  # Housekeeping counts the silent functions, so no data means that it is silent itself.
  SilentSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: HousekeepingFunction
    Properties:
      AlarmDescription: A function has stopped sweeping, or cannot reach the cluster. `joiner doctor` says which.
      Namespace: Joiner
      MetricName: joiner_functions_silent
      Dimensions:
        - Name: cluster
          Value: !Ref ClusterName
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  ClusterDashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      # Dashboards are named across all regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${PodsPendingAlarm.Arn}", "${SilentSweepAlarm.Arn}", "${ErrorsAlarm.Arn}", "${CrashesAlarm.Arn}", "${ThrottlesAlarm.Arn}",
            "${NodesNotJoiningAlarm.Arn}", "${PodsNotLandingAlarm.Arn}", "${StandingBackAlarm.Arn}", "${RemovalsBlockedAlarm.Arn}",
            "${QuotaExceededAlarm.Arn}", "${LaunchRefusedAlarm.Arn}", "${NodeClassUnresolvedAlarm.Arn}",
            "${WakeUpDeadLettersAlarm.Arn}", "${InterruptionDeadLettersAlarm.Arn}", "${GarbageCollectionAlarm.Arn}"]}},
          {"type": "metric", "properties": {"title": "Nodes by pool", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,nodepool} cluster=\"${ClusterName}\" MetricName=\"joiner_nodepools_nodes\"', 'Maximum')"}]]}},
          {"type": "metric", "properties": {"title": "Dollars an hour by pool", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,nodepool} cluster=\"${ClusterName}\" MetricName=\"joiner_nodepools_price_per_hour\"', 'Maximum')"}]]}},
          {"type": "metric", "properties": {"title": "Pending pods", "region": "${AWS::Region}", "metrics": [
            ["Joiner", "joiner_pods_pending", "cluster", "${ClusterName}", {"stat": "Maximum"}]]}},
          {"type": "metric", "properties": {"title": "Longest wait of a pod, seconds", "region": "${AWS::Region}", "metrics": [
            ["Joiner", "joiner_pods_longest_wait_seconds", "cluster", "${ClusterName}", {"stat": "Maximum"}]]}},
          {"type": "metric", "properties": {"title": "Instances launched", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,nodepool} cluster=\"${ClusterName}\" MetricName=\"joiner_instances_launched_total\"', 'Sum')"}]]}},
          {"type": "metric", "properties": {"title": "Seconds from claim to ready node, p90", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,nodepool} cluster=\"${ClusterName}\" MetricName=\"joiner_nodes_startup_duration_seconds\"', 'p90')"}]]}},
          {"type": "metric", "properties": {"title": "Failed launches and shortages", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,nodepool} cluster=\"${ClusterName}\" MetricName=\"joiner_launch_failures_total\"', 'Sum')"}],
            ["Joiner", "joiner_capacity_shortages_total", "cluster", "${ClusterName}", {"stat": "Sum"}]]}},
          {"type": "metric", "properties": {"title": "Disruptions by reason", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,reason} cluster=\"${ClusterName}\" MetricName=\"karpenter_voluntary_disruption_decisions_total\"', 'Sum')"}]]}},
          {"type": "metric", "properties": {"title": "Blocked nodes and undone moves", "region": "${AWS::Region}", "metrics": [
            ["Joiner", "joiner_nodes_blocked", "cluster", "${ClusterName}", {"stat": "Maximum"}],
            ["Joiner", "joiner_nodes_blocked_too_long", "cluster", "${ClusterName}", {"stat": "Maximum"}],
            [{"expression": "SEARCH('{Joiner,cluster,reason} cluster=\"${ClusterName}\" MetricName=\"joiner_moves_rolled_back_total\"', 'Sum')"}]]}},
          {"type": "metric", "properties": {"title": "Interruptions", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,message_type} cluster=\"${ClusterName}\" MetricName=\"karpenter_interruption_received_messages_total\"', 'Sum')"}]]}},
          {"type": "metric", "properties": {"title": "Errors by function", "region": "${AWS::Region}", "metrics": [
            [{"expression": "SEARCH('{Joiner,cluster,function} cluster=\"${ClusterName}\" MetricName=\"joiner_errors_total\"', 'Sum')"}]]}},
          {"type": "metric", "properties": {"title": "Silent functions and leaked instances", "region": "${AWS::Region}", "metrics": [
            ["Joiner", "joiner_functions_silent", "cluster", "${ClusterName}", {"stat": "Maximum"}],
            ["Joiner", "joiner_instances_leaked", "cluster", "${ClusterName}", {"stat": "Maximum"}]]}}
        ]}

Outputs:
  NodeRoleArn:
    Description: A role for an EC2NodeClass, whose `role` is the last part of this.
    Value: !If [MakesNodeRole, !GetAtt NodeRole.Arn, !Select [0, !Ref NodeRoleArns]]
  KarpenterFound:
    Description: Whether the installer, when it last ran, found Karpenter or its CRDs in the cluster.
    Value: !GetAtt Installation.KarpenterFound
  ClusterAutoscalerFound:
    Description: Whether the installer, when it last ran, found a Cluster Autoscaler that would act on the same pods.
    Value: !GetAtt Installation.ClusterAutoscalerFound
  ProvisionerRoleArn:
    Description: The role that launches instances. A KMS key for their volumes must let it use the key through EC2.
    Value: !GetAtt ProvisionerRole.Arn
  InterruptionQueueArn:
    Description: The queue of EC2's warnings.
    Value: !GetAtt InterruptionQueue.Arn
  Warnings:
    Description: What the installer, when it last ran, found that will keep nodes from launching or joining.
    Value: !GetAtt Installation.Warnings
