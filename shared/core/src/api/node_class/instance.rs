//! An EC2NodeClass's settings for disks, networking, metadata and processors.

use macro_rules_attribute::apply;

use crate::api::object::{UnknownFields, api_struct, is_default, null_as_default};
use crate::api::schema::needs_any;

#[apply(api_struct!)]
pub struct BlockDeviceMapping {
    /// The device, such as `/dev/xvda`.
    pub device_name: Option<String>,
    /// Whether the kubelet keeps its data here, which makes this disk the node's ephemeral storage.
    pub root_volume: bool,
    /// The EBS volume.
    pub ebs: Option<Ebs>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
#[x_kube(validation = needs_any(&["snapshotID", "volumeSize"]))]
#[x_kube(validation = (
    "!has(self.volumeInitializationRate) || (has(self.snapshotID) && size(self.snapshotID) > 0)",
    "volumeInitializationRate needs a snapshotID",
))]
pub struct Ebs {
    /// The size in `Gi`, `G`, `Ti` or `T`. Unset means the snapshot's.
    #[schemars(length(max = 7), pattern("^[1-9][0-9]*[GT]i?$"))]
    #[x_kube(validation = (
        "!isQuantity(self) || !quantity(self).isGreaterThan(quantity(self.endsWith('Gi') ? '59000Gi' : '64T'))",
        "the largest volume is 59000Gi, 64000G, 58Ti or 64T",
    ))]
    pub volume_size: Option<String>,
    /// The snapshot that the volume starts from.
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
    /// The EBS volume type.
    #[schemars(extend("enum" = ["standard", "gp2", "gp3", "io1", "io2", "sc1", "st1"]))]
    pub volume_type: Option<String>,
    /// Provisioned operations per second.
    pub iops: Option<i64>,
    /// Provisioned MiB per second.
    pub throughput: Option<i64>,
    /// Whether the volume is encrypted.
    pub encrypted: Option<bool>,
    /// The KMS key that encrypts it.
    #[serde(rename = "kmsKeyID")]
    pub kms_key_id: Option<String>,
    /// Whether the volume ends with its instance.
    pub delete_on_termination: Option<bool>,
    /// The MiB per second at which the snapshot is loaded.
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct MetadataOptions {
    /// Whether the service answers at all.
    #[schemars(extend("default" = "enabled", "enum" = ["enabled", "disabled"]))]
    pub http_endpoint: Option<String>,
    /// Whether it answers over IPv6.
    #[serde(rename = "httpProtocolIPv6")]
    #[schemars(extend("default" = "disabled", "enum" = ["enabled", "disabled"]))]
    pub http_protocol_ipv6: Option<String>,
    /// How many hops a token may travel. At 1, only pods on the host's network can get one.
    #[schemars(range(min = 1, max = 64), extend("default" = 1))]
    pub http_put_response_hop_limit: Option<i64>,
    /// Whether a request needs a token (IMDSv2).
    #[schemars(extend("default" = "required", "enum" = ["required", "optional"]))]
    pub http_tokens: Option<String>,
    pub unknown: UnknownFields,
}

impl MetadataOptions {
    /// The options with every unset field at its default, as the API server stores them.
    pub(crate) fn defaulted(&self) -> Self {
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

#[apply(api_struct!)]
pub struct NetworkInterface {
    /// The network card that the interface is on.
    #[schemars(range(min = 0))]
    pub network_card_index: i32,
    /// The interface's position on that card.
    #[schemars(range(min = 0))]
    pub device_index: i32,
    /// `interface` has IP addresses; `efa-only` carries only Elastic Fabric Adapter traffic.
    #[schemars(extend("enum" = ["interface", "efa-only"]))]
    pub interface_type: String,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
#[x_kube(validation = needs_any(&["tcpEstablishedTimeout", "udpStreamTimeout", "udpTimeout"]))]
pub struct ConnectionTracking {
    /// Seconds, for an established TCP connection.
    #[schemars(range(min = 60, max = 432_000))]
    pub tcp_established_timeout: Option<i32>,
    /// Seconds, for a UDP flow with more than one exchange.
    #[schemars(range(min = 60, max = 180))]
    pub udp_stream_timeout: Option<i32>,
    /// Seconds, for any other UDP flow.
    #[schemars(range(min = 30, max = 60))]
    pub udp_timeout: Option<i32>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct CpuOptions {
    /// `enabled` lets a node run virtual machines, and keeps to instance types that can.
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub nested_virtualization: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct EnclaveOptions {
    /// Whether every node can run enclaves. It keeps to instance types that can.
    pub enabled: Option<bool>,
    pub unknown: UnknownFields,
}
