//! Fields that no type knows. One may be a typo that kubectl would refuse, or come from a newer cluster, so it gets a
//! note and stops nothing.

use indexmap::IndexMap;
use serde_ignored::Path;

use super::objects::{Entry, Object};
use crate::api::{EC2NodeClassSpec, NodeClaimSpec, NodePoolSpec, UnknownFields};

const MAX_NAMED: usize = 10;

/// The path as error messages write it: `spec.containers[0].name`.
pub(super) fn spelled(path: &Path) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", spelled(parent)),
        Path::Map { parent: Path::Root, key } => key.escape_debug().to_string(),
        Path::Map { parent, key } => format!("{}.{}", spelled(parent), key.escape_debug()),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => spelled(parent),
    }
}

/// Karpenter's kinds keep what they do not know, so serde reports no ignored field in their specs.
pub(super) fn kept_in(object: &Object) -> Vec<String> {
    let mut kept = Kept::default();
    match object {
        Object::NodePool(pool) => kept.pool(&pool.spec),
        Object::NodeClaim(claim) => kept.claim(&claim.spec),
        Object::NodeOverlay(overlay) => kept.part("spec", &overlay.spec.unknown),
        Object::EC2NodeClass(class) => kept.class(&class.spec),
        Object::CapacityBuffer(buffer) => kept.part("spec", &buffer.spec.unknown),
        _ => {}
    }
    kept.0
}

/// The paths of the fields in the pool's spec that Joiner ignores.
pub fn unknown_pool_fields(spec: &NodePoolSpec) -> Vec<String> {
    let mut kept = Kept::default();
    kept.pool(spec);
    kept.0
}

/// The same for a node class.
pub fn unknown_class_fields(spec: &EC2NodeClassSpec) -> Vec<String> {
    let mut kept = Kept::default();
    kept.class(spec);
    kept.0
}

#[derive(Default)]
struct Kept(Vec<String>);

impl Kept {
    fn part<'a>(&mut self, path: &str, fields: impl Into<Option<&'a UnknownFields>>) {
        let keys = fields.into().into_iter().flat_map(UnknownFields::keys);
        self.0.extend(keys.map(|key| format!("{path}.{}", key.escape_debug())));
    }

    fn list<T>(&mut self, path: &str, items: &[T], fields: fn(&T) -> &UnknownFields) {
        items.iter().enumerate().for_each(|(index, item)| self.part(&format!("{path}[{index}]"), fields(item)));
    }

    fn pool(&mut self, spec: &NodePoolSpec) {
        self.part("spec", &spec.unknown);
        self.part("spec.template", &spec.template.unknown);
        self.part("spec.template.metadata", &spec.template.metadata.unknown);
        self.part("spec.template.spec", &spec.template.spec.unknown);
        self.part("spec.template.spec.nodeClassRef", &spec.template.spec.node_class_ref.unknown);
        self.part("spec.disruption", &spec.disruption.unknown);
        self.list("spec.disruption.budgets", spec.disruption.budgets.as_deref().unwrap_or_default(), |it| &it.unknown);
    }

    fn claim(&mut self, spec: &NodeClaimSpec) {
        self.part("spec", &spec.unknown);
        self.part("spec.nodeClassRef", &spec.node_class_ref.unknown);
        self.part("spec.resources", &spec.resources.unknown);
    }

    fn class(&mut self, spec: &EC2NodeClassSpec) {
        self.part("spec", &spec.unknown);
        self.list("spec.subnetSelectorTerms", &spec.subnet_selector_terms, |it| &it.unknown);
        self.list("spec.securityGroupSelectorTerms", &spec.security_group_selector_terms, |it| &it.unknown);
        self.list("spec.amiSelectorTerms", &spec.ami_selector_terms, |it| &it.unknown);
        self.list("spec.capacityReservationSelectorTerms", &spec.capacity_reservation_selector_terms, |it| &it.unknown);
        self.list("spec.networkInterfaces", &spec.network_interfaces, |it| &it.unknown);
        self.list("spec.blockDeviceMappings", &spec.block_device_mappings, |it| &it.unknown);
        for (index, mapping) in spec.block_device_mappings.iter().enumerate() {
            self.part(&format!("spec.blockDeviceMappings[{index}].ebs"), mapping.ebs.as_ref().map(|it| &it.unknown));
        }
        self.part("spec.metadataOptions", &spec.metadata_options.unknown);
        self.part("spec.placementGroupSelector", spec.placement_group_selector.as_ref().map(|it| &it.unknown));
        self.part("spec.connectionTracking", spec.connection_tracking.as_ref().map(|it| &it.unknown));
        self.part("spec.cpuOptions", spec.cpu_options.as_ref().map(|it| &it.unknown));
        self.part("spec.enclaveOptions", spec.enclave_options.as_ref().map(|it| &it.unknown));
    }
}

/// A note for each field of each kind, at the first place that has it. The rarest come first, since a newer cluster
/// repeats its fields and a typo is seldom repeated.
pub(super) fn notes(entries: &[Entry]) -> Vec<String> {
    let mut found = IndexMap::new();
    for entry in entries {
        for field in &entry.unknown_fields {
            let without_indexes: String = field.split(['[', ']']).step_by(2).collect();
            found.entry((entry.identity.kind, without_indexes)).or_insert((entry, field, 0_usize)).2 += 1;
        }
    }
    found.sort_by_key(|_, (entry, _, count)| (entry.was_stored, *count));
    let named = found.values().take(MAX_NAMED).map(|(entry, field, count)| {
        let others = if *count > 1 { format!(", here and in {} more place(s)", count - 1) } else { String::new() };
        format!("{}: {field}: this field is unknown and is ignored{others}", entry.place)
    });
    let rest =
        (found.len() > MAX_NAMED).then(|| format!("{} more unknown field(s) are ignored", found.len() - MAX_NAMED));
    named.chain(rest).collect()
}
