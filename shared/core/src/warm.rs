//! Warm nodes: stopped instances that have booted once and pulled their images, and that a NodeClaim can start.
//!
//! A warm instance has no claim. Its tags say what it is, and a record on its pool tells the planner which are ready.

use serde::{Deserialize, Serialize};

use crate::api::{NodeClaim, NodePool};
use crate::catalog::CapacityType;
use crate::launch::{Instance, Prepared, digest};
use crate::records::Record;
use crate::requirements::{Operator, RequirementSpec};
use crate::{keys, labels, text};

const MAX_NODES: usize = 50;
/// A Node's status lists no more, and they all go into one pod.
const MAX_IMAGES: usize = 50;
const DEFAULT_PREMIUM: f64 = 0.1;

/// What a pool's annotations ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WarmSettings {
    pub nodes: usize,
    /// Empty leaves the choice to Joiner.
    pub instance_types: Vec<String>,
    pub images: Vec<String>,
    /// How much more a warm node may cost than what would be launched in its place, as a share of that.
    pub premium: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WarmInstances {
    pub instances: Vec<WarmInstance>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WarmInstance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    /// Stopped, up to date and without a Node.
    pub ready: bool,
    /// Dollars an hour for its volumes, which is all that it costs while it is stopped.
    pub price_per_hour: f64,
}

impl Record for WarmInstances {
    const KEY: &str = keys::WARM_INSTANCES;
}

impl WarmSettings {
    pub fn of(pool: &NodePool) -> Result<Self, String> {
        let invalid =
            |key, wanted: &str| format!("{key} must be {wanted}, not {:?}", pool.annotation(key).unwrap_or_default());
        let list = |key| {
            let items =
                pool.annotation(key).unwrap_or_default().split(|it: char| ",;".contains(it) || it.is_whitespace());
            Vec::from_iter(items.filter(|it| !it.is_empty()).map(str::to_owned))
        };
        let nodes = pool.annotation(keys::WARM_NODES).map_or(Some(0), |it| it.trim().parse().ok());
        let nodes = nodes.filter(|it| *it <= MAX_NODES);
        let nodes = nodes.ok_or_else(|| invalid(keys::WARM_NODES, &format!("a whole number up to {MAX_NODES}")))?;
        let premium = pool.annotation(keys::WARM_PREMIUM).map_or(Some(DEFAULT_PREMIUM), text::percentage);
        let premium = premium.ok_or_else(|| invalid(keys::WARM_PREMIUM, "a percentage such as 10%"))?;
        let images = list(keys::WARM_IMAGES);
        let is_image = |it: &String| it.chars().all(|it| it.is_ascii_alphanumeric() || "./:@_-".contains(it));
        if images.len() > MAX_IMAGES || !images.iter().all(is_image) {
            return Err(invalid(keys::WARM_IMAGES, &format!("up to {MAX_IMAGES} images, separated by commas")));
        }
        if nodes > 0 && pool.spec.replicas.is_some() {
            return Err("a pool with replicas has no warm nodes".into());
        }
        let instance_types = list(keys::WARM_INSTANCE_TYPES).iter().map(|it| it.to_lowercase()).collect();
        Ok(Self { nodes, instance_types, images, premium })
    }

    /// The value of [`keys::WARM_IMAGES_TAG`].
    pub fn images_digest(&self) -> String {
        digest(&std::collections::BTreeSet::from_iter(&self.images)).to_string()
    }
}

impl Instance {
    /// Whether it was launched as a warm instance, and no claim has started it yet.
    pub fn is_warm(&self) -> bool {
        self.tags.contains_key(keys::WARM_TAG) && !self.tags.contains_key(keys::CLAIM_UID_TAG)
    }

    /// Whether it has the image, user data, volumes, profile and security groups that this launch would give.
    pub fn was_warmed_as(&self, launch: &Prepared) -> bool {
        self.tags.get(keys::WARM_TAG) == Some(&launch.template_digest())
    }
}

impl Prepared {
    /// The value of [`keys::WARM_TAG`]. A template's name is a hash of its content.
    pub fn template_digest(&self) -> String {
        digest(&Vec::from_iter(self.order.request.template_names())).to_string()
    }
}

/// The claim, allowed only what a warm instance is. EC2 cannot stop the spot instances of a fleet.
pub fn narrowed(claim: &NodeClaim, instance_type: &str, zone: &str) -> NodeClaim {
    let mut claim = claim.clone();
    claim.spec.requirements.iter_mut().for_each(|it| it.min_values = None);
    let only = [
        (labels::INSTANCE_TYPE, instance_type),
        (labels::ZONE, zone),
        (labels::CAPACITY_TYPE, CapacityType::OnDemand.as_str()),
    ];
    claim.spec.requirements.extend(only.map(|(key, value)| RequirementSpec {
        key: key.into(),
        operator: Operator::In,
        values: vec![value.into()],
        min_values: None,
    }));
    claim
}
