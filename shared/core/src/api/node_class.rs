use std::collections::BTreeMap;

use super::{EC2NodeClassStatus, condition};

/// Each alias family with the `amiFamily` that it implies.
pub(super) const ALIAS_FAMILIES: [(&str, &str); 6] = [
    ("al2", "AL2"),
    ("al2023", "AL2023"),
    ("bottlerocket", "Bottlerocket"),
    ("windows2019", "Windows2019"),
    ("windows2022", "Windows2022"),
    ("windows2025", "Windows2025"),
];

kind! {
    /// How instances are launched: their image, network, role, disks and kubelet settings.
    EC2NodeClass {
        group: "karpenter.k8s.aws",
        plural: "ec2nodeclasses",
        spec: EC2NodeClassSpec,
        status: EC2NodeClassStatus,
        ready: &[
            condition::AMIS_READY,
            condition::SUBNETS_READY,
            condition::SECURITY_GROUPS_READY,
            condition::INSTANCE_PROFILE_READY,
            condition::PLACEMENT_GROUP_READY,
            condition::CAPACITY_RESERVATIONS_READY,
            condition::VALIDATION_SUCCEEDED,
        ],
    }
}

part! {
    /// The settings for each instance. A selector matches what any of its terms matches, and a term needs all of
    /// its fields to match.
    EC2NodeClassSpec {
        required {
            /// The subnets to launch in.
            subnet_selector_terms: Vec<SubnetSelectorTerm>,
            /// The security groups to attach.
            security_group_selector_terms: Vec<SecurityGroupSelectorTerm>,
            /// The images to choose from.
            ami_selector_terms: Vec<AmiSelectorTerm>,
        }
        optional {
            /// Decides the format of user data and the default disks. An alias implies it.
            ami_family: Option<String>,
            /// The capacity reservations to launch into.
            capacity_reservation_selector_terms: Vec<CapacityReservationSelectorTerm>,
            /// The placement group to launch into.
            placement_group_selector: Option<PlacementGroupSelector>,
            /// The nodes' IAM role, for which an instance profile is made. Excludes `instanceProfile`.
            role: Option<String>,
            /// An existing instance profile. Excludes `role`.
            instance_profile: Option<String>,
            /// Merged with the user data that joins the node to the cluster.
            user_data: Option<String>,
            /// Further tags for instances and what is made with them.
            tags: BTreeMap<String, String>,
            /// Fields of the kubelet's configuration, such as `maxPods`, `kubeReserved` and `evictionHard`.
            kubelet: serde_json::Map<String, serde_json::Value>,
            /// The disks. Unset means those of the AMI family.
            block_device_mappings: Vec<BlockDeviceMapping>,
            /// `RAID0` makes local NVMe disks the node's ephemeral storage.
            instance_store_policy: Option<String>,
            /// Access to the instance metadata service.
            metadata_options: MetadataOptions,
            /// The network interfaces, where one is not enough.
            network_interfaces: Vec<NetworkInterface>,
            /// Whether instances get a public address. Unset leaves it to the subnet.
            #[serde(rename = "associatePublicIPAddress")]
            associate_public_ip_address: Option<bool>,
            /// The number of IPv4 prefixes on the network interface.
            ip_prefix_count: Option<i32>,
            /// Idle timeouts of tracked connections. Unset means EC2's.
            connection_tracking: Option<ConnectionTracking>,
            /// Processor features.
            cpu_options: Option<CpuOptions>,
            /// Whether EC2 reports metrics every minute.
            detailed_monitoring: Option<bool>,
            /// Passed to the `Context` field of `CreateFleet`, which AWS reserves.
            context: Option<String>,
        }
    }
}

impl EC2NodeClassSpec {
    /// The family and version of the AMI alias, such as `("al2023", "latest")`.
    pub fn alias(&self) -> Option<(&str, &str)> {
        self.ami_selector_terms.iter().find_map(|term| term.alias.as_deref()?.split_once('@'))
    }

    /// `amiFamily`, or the one that the alias implies.
    pub fn resolved_ami_family(&self) -> Option<&str> {
        self.ami_family.as_deref().or_else(|| {
            let (alias, _) = self.alias()?;
            ALIAS_FAMILIES.iter().find(|(name, _)| *name == alias).map(|(_, family)| *family)
        })
    }
}

part! {
    SubnetSelectorTerm {
        optional {
            /// Tags that the subnet must have. The value `*` matches any.
            tags: BTreeMap<String, String>,
            /// One subnet. Excludes the other fields.
            id: Option<String>,
        }
    }
}

part! {
    SecurityGroupSelectorTerm {
        optional {
            /// Tags that the group must have. The value `*` matches any.
            tags: BTreeMap<String, String>,
            /// One group. Excludes the other fields.
            id: Option<String>,
            /// The group's name. Excludes the other fields.
            name: Option<String>,
        }
    }
}

part! {
    AmiSelectorTerm {
        optional {
            /// An EKS-optimized image as `family@version`, such as `al2023@latest`. It must be the only term.
            alias: Option<String>,
            /// One image. Excludes the other fields.
            id: Option<String>,
            /// The image's name, which may hold wildcards.
            name: Option<String>,
            /// The image's owner: an account ID, `self`, `amazon` or `aws-marketplace`.
            owner: Option<String>,
            /// Tags that the image must have. The value `*` matches any.
            tags: BTreeMap<String, String>,
            /// An SSM parameter that holds the image's ID.
            ssm_parameter: Option<String>,
        }
    }
}

part! {
    CapacityReservationSelectorTerm {
        optional {
            /// Tags that the reservation must have. The value `*` matches any.
            tags: BTreeMap<String, String>,
            /// One reservation. Excludes the other fields.
            id: Option<String>,
            /// The account that owns the reservation.
            #[serde(rename = "ownerID")]
            owner_id: Option<String>,
            /// How the reservation accepts instances.
            instance_match_criteria: Option<String>,
        }
    }
}

part! {
    PlacementGroupSelector {
        optional {
            /// The group's name. Excludes `id`.
            name: Option<String>,
            /// The group's ID. Excludes `name`.
            id: Option<String>,
        }
    }
}

part! {
    BlockDeviceMapping {
        optional {
            /// The device, such as `/dev/xvda`.
            device_name: Option<String>,
            /// Whether the kubelet keeps its data here, which makes this disk the node's ephemeral storage.
            root_volume: bool,
            /// The EBS volume.
            ebs: Option<Ebs>,
        }
    }
}

part! {
    Ebs {
        optional {
            /// The size in `Gi`, `G`, `Ti` or `T`. Unset means the snapshot's.
            volume_size: Option<String>,
            /// The snapshot that the volume starts from.
            #[serde(rename = "snapshotID")]
            snapshot_id: Option<String>,
            /// The EBS volume type.
            volume_type: Option<String>,
            /// Provisioned operations per second.
            iops: Option<i64>,
            /// Provisioned MiB per second.
            throughput: Option<i64>,
            /// Whether the volume is encrypted.
            encrypted: Option<bool>,
            /// The KMS key that encrypts it.
            #[serde(rename = "kmsKeyID")]
            kms_key_id: Option<String>,
            /// Whether the volume ends with its instance.
            delete_on_termination: Option<bool>,
            /// The MiB per second at which the snapshot is loaded.
            volume_initialization_rate: Option<i32>,
        }
    }
}

part! {
    MetadataOptions {
        optional {
            /// Whether the service answers at all.
            http_endpoint: Option<String>,
            /// Whether it answers over IPv6.
            #[serde(rename = "httpProtocolIPv6")]
            http_protocol_ipv6: Option<String>,
            /// How many hops a token may travel. At 1, only pods on the host's network can get one.
            http_put_response_hop_limit: Option<i64>,
            /// Whether a request needs a token (IMDSv2).
            http_tokens: Option<String>,
        }
    }
}

impl MetadataOptions {
    /// The options with every unset field at its default, as the API server stores them.
    pub fn defaulted(&self) -> Self {
        let or = |value: &Option<String>, default: &str| value.clone().or_else(|| Some(default.to_owned()));
        Self {
            http_endpoint: or(&self.http_endpoint, "enabled"),
            http_protocol_ipv6: or(&self.http_protocol_ipv6, "disabled"),
            http_put_response_hop_limit: self.http_put_response_hop_limit.or(Some(1)),
            http_tokens: or(&self.http_tokens, "required"),
            unknown: self.unknown.clone(),
        }
    }
}

part! {
    NetworkInterface {
        required {
            /// The network card that the interface is on.
            network_card_index: i32,
            /// The interface's position on that card.
            device_index: i32,
            /// `interface` has IP addresses; `efa-only` carries only Elastic Fabric Adapter traffic.
            interface_type: String,
        }
    }
}

part! {
    ConnectionTracking {
        optional {
            /// Seconds, for an established TCP connection.
            tcp_established_timeout: Option<i32>,
            /// Seconds, for a UDP flow with more than one exchange.
            udp_stream_timeout: Option<i32>,
            /// Seconds, for any other UDP flow.
            udp_timeout: Option<i32>,
        }
    }
}

part! {
    CpuOptions {
        optional {
            /// `enabled` lets a node run virtual machines, and keeps to instance types that can.
            nested_virtualization: Option<String>,
        }
    }
}
