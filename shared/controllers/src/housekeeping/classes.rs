//! Keeps each node class's finalizer and status up to date.

use jiff::Timestamp;
use joiner_core::api::EC2NodeClass;
use joiner_core::api::condition::READY;
use joiner_core::function::Function;
use joiner_core::nodeclass::{
    self, Assessment, Findings, InvalidNodeClass, Ledger, Occasion, ProfileSource, Read, Reads, finalizer,
};
use joiner_core::records::preview::Preview;
use serde_json::json;

use crate::effect::{Effect, Job, LedgerUpdate, Outcome, Output, PreviewUpdate, Store, Write};

/// The finalizer must be stored before anything is created in AWS for the class.
pub fn add_finalizer(class: &EC2NodeClass) -> Job {
    let write = || Write::update(class, &finalizer::added(class));
    let add = || Effect::new("add the class's finalizer", "it may get an instance profile", write());
    Job::new(json!({"node_class": class.name()}), (!finalizer::is_present(class)).then(add)).routine()
}

/// How a class's instance profile is found.
pub enum ProfileStep {
    Known(Option<String>),
    Ensure(Box<Effect>),
}

/// Observe mode creates no profile, and IAM cannot be reached from an isolated VPC. In both cases the profile is
/// assumed to exist.
pub fn profile_step(source: Option<ProfileSource>, is_isolated: bool, is_observing: bool) -> ProfileStep {
    match source {
        None => ProfileStep::Known(None),
        Some(ProfileSource::Existing(name)) if is_isolated || is_observing => ProfileStep::Known(Some(name)),
        Some(ProfileSource::Managed(profile)) if is_observing => ProfileStep::Known(Some(profile.name)),
        Some(source) => ProfileStep::Ensure(
            Effect::new("ensure the instance profile", "its nodes need one", Write::EnsureProfile(source)).into(),
        ),
    }
}

pub fn profile_found(outcome: Outcome) -> Read<Option<String>> {
    outcome.map(|it| if let Output::Profile(name) = it { name } else { None }).map_err(|error| error.to_read_failure())
}

/// Also returns the class as the job leaves it. An observer has no ledger, since it makes no dry runs.
pub fn update_status(
    class: &EC2NodeClass,
    findings: Result<Findings, InvalidNodeClass>,
    ledger: Option<&Ledger>,
    occasion: &Occasion,
    now: Timestamp,
) -> (Job, EC2NodeClass) {
    let answered = findings.as_ref().ok().map(Reads::answered_in);
    let dry_runs = ledger.filter(|_| occasion.settings.dry_runs);
    let Assessment { class: next, events } = nodeclass::assess(class, findings, dry_runs, now);

    let cause = next.condition(READY).map(|it| it.message.as_str()).filter(|it| !it.is_empty());
    let images = Vec::from_iter(next.status.amis.iter().map(|image| image.id.as_str())).join(",");
    let mut job =
        Job::new(json!({"node_class": next.name(), "ready": next.is_ready(), "cause": cause, "images": images}), []);
    const REASON: &str = "what it selects has changed";
    if next.metadata != class.metadata {
        job.effects.push(Effect::new("annotate the class", REASON, Write::update(class, &next)));
    }
    if next.status != class.status {
        job.effects.push(Effect::new("set the class's status", REASON, Write::update_status(class, &next)));
        if next.is_ready() || nodeclass::uses_last_resolved(&next) {
            job.on_success.wake(Function::Provisioner);
        }
    }
    job.summary = (!job.effects.is_empty()).then_some("write the node class's status".into());
    if dry_runs.and_then(|ledger| ledger.next_dry_run(&next)).is_some_and(|due| due <= occasion.now) {
        job.on_success.wake(Function::Provisioner);
    }
    events.iter().for_each(|it| {
        job.on_success.warn("a node class has a fault", json!({"reason": it.reason, "cause": it.message}))
    });
    job.on_success.events = events;

    if let Some((ledger, reads)) = ledger.zip(answered) {
        let (update, mut noted) = (LedgerUpdate::Reads(class.clone(), reads, occasion.clone()), ledger.clone());
        update.apply(&mut noted, now);
        job.effects
            .extend((noted != *ledger).then(|| Effect::store("note what was read", Store::Ledger(update.into()))));
    }
    (job, next)
}

/// Whether an observer's preview covers the class's present spec.
pub fn is_resolved(class: &EC2NodeClass) -> bool {
    class.is_deleting() || class.condition(READY).is_some_and(|it| it.is_current(class.metadata.generation))
}

/// In observe mode, stores the status that the classes would have.
pub fn update_preview(stored: Option<&Preview>, classes: &[EC2NodeClass]) -> Job {
    let (update, mut next) = (PreviewUpdate::Classes(classes.to_vec()), stored.cloned().unwrap_or_default());
    update.apply(&mut next);
    Job::store("store the preview", (Some(&next) != stored).then_some(Store::Preview(update)))
}
