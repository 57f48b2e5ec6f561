//! Adopts pool by pool, since each has its own overlays. An instance's tags name one pool.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use joiner_core::api::{self, Event, NodeClaim};
use joiner_core::launch::{ClusterDetails, Instance};
use joiner_core::listed::Listed;
use serde_json::json;

use super::{Adoption, adopt, awaits_adoption};
use crate::effect::{Effect, Job, Write};
use crate::supply::Supply;

/// A claim whose class cannot be read has to wait, or its instance would not be recognised.
pub fn needs_adoption(claim: &NodeClaim, supply: &Supply) -> bool {
    awaits_adoption(claim) && !supply.is_in_doubt(&claim.spec.node_class_ref.name)
}

/// Read the instances before the claims, so that no instance is newer than the claims that might own it.
pub fn adoption_jobs(
    instances: &[Instance],
    claims: &Listed<NodeClaim>,
    supply: &Supply,
    cluster: &ClusterDetails,
    now: Timestamp,
) -> Vec<Job> {
    let damaged = claims.unreadable.iter().filter_map(|it| api::instance_id(it.provider_id()?));
    let recorded: HashSet<_> = claims.items.iter().filter_map(NodeClaim::instance_id).chain(damaged).collect();
    let waiting: Vec<_> = claims.items.iter().filter(|claim| needs_adoption(claim, supply)).collect();
    let overlays = supply.overlays(now);
    let adopt_pool = |pool: Option<&str>| {
        let own: Vec<_> = waiting.iter().copied().filter(|claim| claim.pool_name() == pool).collect();
        let is_wanted = |name: &str| own.iter().any(|claim| claim.spec.node_class_ref.name == name);
        let classes = supply.classes().iter().filter(|class| is_wanted(class.name())).map(|class| {
            let mut types = supply.types().of(class, supply.shortages(), now);
            overlays.apply(pool.unwrap_or_default(), &mut types);
            (class, types)
        });
        adopt(&own, instances, &recorded, &Vec::from_iter(classes), cluster, now)
    };
    let pools: BTreeSet<_> = waiting.iter().map(|claim| claim.pool_name()).collect();
    pools.into_iter().flat_map(adopt_pool).map(job).collect()
}

fn job(Adoption { before, after, obsolete }: Adoption) -> Job {
    let subject = json!({"nodeclaim": before.name(), "instance": after.instance_id()});
    if let Some(permit) = obsolete {
        let message = "The claim was made for an instance that is gone or has another claim, so it is not launched";
        let delete = Effect::new("delete the claim", "its instance is gone", Write::delete(before, permit));
        return Job::new(subject, [delete]).then(|it| it.events.push(Event::warning(before, "InstanceGone", message)));
    }
    let mut effects = Effect::update_claim(before, &after, "Joiner did not launch it");
    // With an instance, the provider ID comes last. Without one, the claim is launched once its metadata says so.
    if after.instance_id().is_some() {
        effects.reverse();
    }
    Job::new(subject, effects).then(|it| it.info("adopted nodeclaim", json!({})))
}
