//! Launch templates. Each is named after its content, so it never changes and equal launches share it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::user_data::{self, Bootstrap};
use super::{ClusterDetails, Failure, Market, digest};
use crate::api::{
    ClassKind, ConnectionTracking, EC2NodeClass, EC2NodeClassSpec, Ebs, KubeletValues, MetadataOptions, NodeClaim,
    tags, taints,
};
use crate::catalog::{InstanceType, VolumeRange};
use crate::quantity::Quantity;
use crate::records::placement_group::PlacementGroup;
use crate::requirements::Requirements;
use crate::resources::{EFA, PODS};
use crate::{devices, labels};

const ENCLAVE_RESOURCE: &str = "eks.amazonaws.com/nitro-sandbox";
const GIB: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Template {
    pub image: String,
    pub instance_profile: Option<String>,
    /// Not yet in base64.
    pub user_data: String,
    pub volumes: Vec<Volume>,
    pub metadata_options: MetadataOptions,
    pub detailed_monitoring: bool,
    pub nested_virtualization: Option<String>,
    pub enclaves: bool,
    pub placement: Placement,
    pub interfaces: Vec<Interface>,
    pub security_groups: Vec<String>,
    pub market: Market,
    pub reservation: Option<String>,
    /// Leaves it to EC2 to put an instance into any open reservation that matches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fills_open_reservations: bool,
    /// For the template, and the network interfaces and spot requests made from it.
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Volume {
    pub device: Option<String>,
    pub size_gib: Option<i32>,
    pub ebs: Option<Ebs>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Placement {
    pub tenancy: &'static str,
    pub group_id: Option<String>,
    pub partition: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Interface {
    pub card: i32,
    pub device: i32,
    pub kind: Option<String>,
    pub public_address: Option<bool>,
    pub ipv4_prefixes: Option<i32>,
    pub ipv6_prefixes: Option<i32>,
    pub ipv6: bool,
    pub connection_tracking: Option<ConnectionTracking>,
}

impl Template {
    pub(crate) const NAME_PREFIX: &str = "karpenter.k8s.aws/";

    pub fn name(&self) -> String {
        format!("{}{}", Self::NAME_PREFIX, digest(self))
    }
}

/// What all of one launch's templates have in common.
pub struct Blueprint<'a> {
    pub cluster: &'a ClusterDetails,
    pub class: &'a EC2NodeClass,
    pub claim: &'a NodeClaim,
    pub requirements: &'a Requirements,
    pub market: Market,
}

/// What keeps two offerings from sharing a template.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variant<'a> {
    pub image: &'a str,
    pub reservation: Option<&'a str>,
    max_pods: i64,
    kubelet: Option<&'a KubeletValues>,
    efa_interfaces: i64,
    /// Set if the data volume's size follows the pods.
    volume_gib: Option<u32>,
    region: Option<&'a str>,
}

impl Blueprint<'_> {
    pub(crate) fn variant<'a>(
        &self,
        of: &'a InstanceType,
        image: &'a str,
        reservation: Option<&'a str>,
        volume_gib: Option<u32>,
    ) -> Variant<'a> {
        Variant {
            volume_gib: volume_gib.filter(|_| of.extras.volume.is_some()),
            image,
            reservation,
            max_pods: of.capacity.get(PODS).units(),
            kubelet: Some(&of.kubelet),
            efa_interfaces: if self.requests_efa() { of.capacity.get(EFA).units() } else { 0 },
            region: of.requirements.single_value(labels::REGION),
        }
    }

    pub fn template(&self, variant: &Variant) -> Result<Template, Failure> {
        let (spec, status) = (&self.class.spec, &self.class.status);
        let mut metadata_options = spec.metadata_options.defaulted();
        if variant.region.is_some_and(|region| region.starts_with("us-iso")) {
            // These regions refuse the field.
            metadata_options.http_protocol_ipv6 = None;
        }
        let mut security_groups: Vec<_> = status.security_groups.iter().map(|group| group.id.clone()).collect();
        security_groups.sort_unstable();
        let smallest = || Some(VolumeRange::of(self.class).ok()??.min_gib);
        let sized = variant.volume_gib.or_else(smallest).map(|gib| spec.with_data_volume(gib));
        Ok(Template {
            image: variant.image.to_owned(),
            instance_profile: status.instance_profile.clone(),
            user_data: self.user_data(variant)?,
            volumes: volumes(sized.as_ref().unwrap_or(spec))?,
            metadata_options,
            detailed_monitoring: spec.detailed_monitoring.unwrap_or_default(),
            nested_virtualization: spec.cpu_options.as_ref().and_then(|cpu| cpu.nested_virtualization.clone()),
            enclaves: spec.has_enclaves() || self.requests(ENCLAVE_RESOURCE),
            placement: self.placement(),
            interfaces: self.interfaces(variant.efa_interfaces),
            security_groups,
            market: self.market,
            reservation: variant.reservation.map(str::to_owned),
            fills_open_reservations: false,
            tags: self.tags(),
        })
    }

    pub fn tags(&self) -> BTreeMap<String, String> {
        let mut all = self.class.spec.tags.clone();
        all.extend([
            (tags::cluster(&self.cluster.name), tags::OWNED.into()),
            (tags::EKS_CLUSTER_NAME.into(), self.cluster.name.clone()),
            (tags::NODE_POOL.into(), self.claim.pool_name().unwrap_or_default().into()),
            (ClassKind::served().key.into(), self.class.name().into()),
        ]);
        all
    }

    /// The claim's labels, and those that its requirements settle but no instance type supplies.
    pub(crate) fn claim_labels(&self) -> BTreeMap<String, String> {
        let mut all = self.requirements.labels();
        all.retain(|key, _| !labels::is_well_known(key));
        all.insert(ClassKind::served().key.into(), self.class.name().into());
        all.extend(self.claim.metadata.labels.clone().unwrap_or_default());
        all
    }

    pub fn tenancy(&self) -> &'static str {
        let allows = |tenancy| self.requirements.allows(labels::INSTANCE_TENANCY, tenancy);
        if allows("dedicated") && !allows("default") { "dedicated" } else { "default" }
    }

    pub(crate) fn attaches_efa(&self) -> bool {
        self.requests_efa() || !self.class.spec.network_interfaces.is_empty()
    }

    fn requests_efa(&self) -> bool {
        self.requests(EFA) || devices::requested_drivers(self.claim).any(|driver| driver == devices::EFA_DRIVER)
    }

    fn requests(&self, resource: &str) -> bool {
        !self.claim.spec.resources.requests.get(resource).is_zero()
    }

    fn user_data(&self, variant: &Variant) -> Result<String, Failure> {
        let mut labels = self.claim_labels();
        // A kubelet may not give itself these. Registration adds them.
        labels.retain(|key, _| !labels::is_under(key, "kubernetes.io") && !labels::is_under(key, "k8s.io"));
        labels.insert(labels::CAPACITY_TYPE.into(), self.market.capacity_type().to_string());
        labels.insert(labels::DO_NOT_SYNC_TAINTS.into(), "true".into());

        let mut taints =
            [&self.claim.spec.taints[..], &self.claim.spec.startup_taints, &[taints::unregistered()]].concat();
        taints.sort_by(|a, b| (&a.key, &a.effect).cmp(&(&b.key, &b.effect)));
        taints.dedup_by(|a, b| taints::same(a, b));

        let class = &self.class.spec.with_values(variant.kubelet.unwrap_or(&KubeletValues::new()));
        let (cluster, max_pods) = (self.cluster, variant.max_pods);
        Ok(user_data::render(&Bootstrap { cluster, class, labels: &labels, taints: &taints, max_pods })?)
    }

    fn placement(&self) -> Placement {
        let group = PlacementGroup::of(self.class);
        let partition = group.as_ref().and_then(|group| self.partition(group)?.parse().ok());
        Placement { tenancy: self.tenancy(), group_id: group.map(|group| group.id), partition }
    }

    /// `None` leaves the choice to EC2, which evens the partitions out. Otherwise claims scatter over those allowed.
    pub fn partition(&self, group: &PlacementGroup) -> Option<String> {
        let wanted = self.requirements.get(labels::PLACEMENT_GROUP_PARTITION)?;
        let allowed = group.partition_labels().filter(|partition| wanted.allows(partition));
        allowed.min_by_key(|partition| digest(&(&self.claim.metadata.uid, partition)))
    }

    fn interfaces(&self, efa_interfaces: i64) -> Vec<Interface> {
        let (spec, ipv6) = (&self.class.spec, self.cluster.ipv6);
        let mut slots: Vec<_> = (spec.network_interfaces.iter())
            .map(|it| (it.network_card_index, it.device_index, Some(it.interface_type.as_str())))
            .collect();
        if slots.is_empty() {
            slots.extend((0..efa_interfaces as i32).map(|card| (card, card.min(1), Some("efa"))));
        }
        if slots.is_empty() {
            slots.push((0, 0, None));
        }
        slots.sort_unstable();
        // With several interfaces EC2 assigns no public address, and it may refuse the very field.
        let public_address = spec.associate_public_ip_address.filter(|wanted| *wanted || slots.len() == 1);
        let prefixes = spec.ip_prefix_count.filter(|count| *count > 0);
        let interface = |(card, device, kind): (i32, i32, Option<&str>)| {
            let bare = Interface { card, device, kind: kind.map(str::to_owned), ..Interface::default() };
            if kind == Some("efa-only") {
                return bare;
            }
            Interface {
                public_address,
                ipv4_prefixes: prefixes.filter(|_| !ipv6),
                ipv6_prefixes: prefixes.filter(|_| ipv6),
                ipv6,
                connection_tracking: spec.connection_tracking.clone(),
                ..bare
            }
        };
        slots.into_iter().map(interface).collect()
    }
}

fn volumes(spec: &EC2NodeClassSpec) -> Result<Vec<Volume>, Failure> {
    let (listed, mut volumes) = (&spec.block_device_mappings, Vec::new());
    for mapping in if listed.is_empty() { spec.default_mappings() } else { listed.clone() } {
        let mut ebs = mapping.ebs;
        let size_gib = ebs.as_mut().and_then(|ebs| ebs.volume_size.take()).as_deref().map(gibibytes).transpose()?;
        volumes.push(Volume { device: mapping.device_name, size_gib, ebs });
    }
    volumes.sort_by(|a, b| a.device.cmp(&b.device));
    Ok(volumes)
}

fn gibibytes(size: &str) -> Result<i32, Failure> {
    let bytes = size.parse::<Quantity>().ok().and_then(|size| u64::try_from(size.units()).ok());
    (bytes.and_then(|bytes| i32::try_from(bytes.div_ceil(GIB)).ok()))
        .ok_or_else(|| Failure::new("InvalidBlockDeviceMapping", &format!("{size:?} is not a volume size")))
}

/// Whether templates can be made from the class's spec. A claim's labels and taints can still overfill the user data.
pub fn check_class(class: &EC2NodeClass, cluster: &ClusterDetails) -> Result<(), Failure> {
    let (claim, requirements) = (&NodeClaim::default(), &Requirements::new());
    let blueprint = Blueprint { cluster, class, claim, requirements, market: Market::OnDemand };
    blueprint.template(&Variant::default()).map(drop)
}
