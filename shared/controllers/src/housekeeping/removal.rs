//! Removes launch templates and instance profiles: a deleted class's at once, and unused ones each hour.

use std::time::Duration;

use jiff::Timestamp;
use std::collections::BTreeSet;

use joiner_core::api::EC2NodeClass;
use joiner_core::nodeclass::{Ledger, Needs, StoredProfile, StoredTemplate, finalizer};
use kube_core::Resource;
use serde_json::{Value, json};

use crate::effect::{Decision, Effect, Job, LedgerUpdate, Store, Write};

pub const TERMINATION_FAILED: &str = "TerminationFailed";

/// A managed profile that no class or claim names, and the instances that still have it.
pub type SpareProfile = (StoredProfile, Vec<String>);

pub fn is_due(class: &EC2NodeClass) -> bool {
    class.is_deleting() && finalizer::is_present(class)
}

/// For a deleted class whose claims are gone. `needs` is what the other classes need.
pub fn finalize(class: &EC2NodeClass, needs: &Needs, templates: &[StoredTemplate], profiles: &[SpareProfile]) -> Job {
    let effect = |action, write| {
        Effect::new(action, "its class is deleted", write).or_warn([class.object_ref(&())], TERMINATION_FAILED, "")
    };
    let own = templates.iter().filter(|it| needs.spares_template(it) == Some(class.name()));
    let deletions = own.map(|it| effect("delete a launch template", Write::DeleteTemplate(it.clone())));
    let mut job = Job::new(json!({"node_class": class.name()}), deletions);
    for (profile, instances) in profiles.iter().filter(|(it, _)| needs.spares_profile(it) == Some(class.name())) {
        if let Some(waiting) = finalizer::awaits_instances(class, &profile.name, instances) {
            return job.then(|reports| reports.events.push(waiting));
        }
        job.effects.push(effect("delete an instance profile", Write::DeleteProfile(profile.clone())));
    }
    job.effects.extend(release(class).effects);
    job
}

pub fn release(class: &EC2NodeClass) -> Job {
    let release =
        Effect::new("remove the class's finalizer", "it is deleted", Write::update(class, &finalizer::released(class)))
            .or_warn([class.object_ref(&())], TERMINATION_FAILED, "");
    Job::new(json!({"node_class": class.name()}), [release.then(|it| it.info("finalized a node class", Value::Null))])
}

/// Removes what was unused an hour ago and still is. The second job records what is unused now, and runs after the
/// first.
pub fn tidy(
    classes: &[EC2NodeClass],
    needs: &Needs,
    templates: &[StoredTemplate],
    profiles: &[SpareProfile],
    ledger: &Ledger,
) -> (Decision, Job) {
    let templates = templates.iter().filter(|it| needs.spares_template(it).is_some());
    let templates =
        templates.map(|it| (&it.id, &it.name, "delete a launch template", Write::DeleteTemplate(it.clone())));
    let profiles = profiles.iter().filter(|(_, instances)| instances.is_empty());
    let profiles =
        profiles.map(|(it, _)| (&it.id, &it.name, "delete an instance profile", Write::DeleteProfile(it.clone())));
    let (mut decision, mut spare) = (Decision::default(), BTreeSet::new());
    for (id, name, action, write) in templates.chain(profiles) {
        spare.insert(id.clone());
        let delete =
            || Job::new(json!({"name": name}), [Effect::new(action, "nothing has needed it for an hour", write)]);
        decision.jobs.extend(ledger.was_spare(id).then(delete));
    }
    let note = Store::Ledger(LedgerUpdate::Tidying(spare, classes.to_vec()).into());
    (decision, Job::store("note what is spare", Some(note)))
}

/// When to look at a deleted class again. Nothing reports that its last instance has ended, and a user may be waiting.
pub fn next_look(class: &EC2NodeClass, now: Timestamp) -> Option<Duration> {
    let waited = now.duration_since(class.metadata.deletion_timestamp.as_ref()?.0).unsigned_abs();
    Some((waited / 4).max(Duration::from_secs(3))).filter(|wait| *wait < Duration::from_secs(30))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_whose_finalizer_cannot_be_removed_gets_a_warning() {
        let class = finalizer::added(&joiner_core::testing::class());
        let warning = release(&class).effects.remove(0).warning.unwrap();
        let expected = joiner_core::api::Event::warning(&class, "TerminationFailed", "denied");
        assert_eq!(Vec::from_iter(warning.events("denied")), [expected]);
    }
}
