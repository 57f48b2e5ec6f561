//! Whether a NodePool can launch nodes, and if not, why.

use jiff::Timestamp;
use joiner_core::api::ConditionStatus::{self, False, Unknown};
use joiner_core::api::condition::{
    AWAITING_RECONCILIATION, LAUNCHES_FAILING, NODE_CLASS_READY, NODE_REGISTRATION_HEALTHY, READY, UNMATCHED_VALUES,
    VALIDATION_SUCCEEDED,
};
use joiner_core::api::{ClassKind, EC2NodeClass, Event, NodePool};
use joiner_core::catalog::{Failures, InstanceType, KnownValues};
use joiner_core::requirements::Requirements;
use joiner_core::text::first_few;

struct Obstacle {
    status: ConditionStatus,
    reason: &'static str,
    message: String,
}

/// Judges a pool by its spec, its node class (`None` if there is no such class) and the instance types that the
/// class can launch (empty if they are not known). Another provider's pool is left as it is.
/// Returns a warning for each condition that is false.
pub(crate) fn assess_pool(
    pool: &mut NodePool,
    class: Option<&EC2NodeClass>,
    instance_types: &[InstanceType],
    now: Timestamp,
) -> Vec<Event> {
    let mut events = Vec::new();
    // A group with a version after it is a mistake to report, not another provider.
    if pool.spec.template.spec.node_class_ref.group.split('/').next() != Some(ClassKind::served().group) {
        return events;
    }
    let class_check = check_class(pool, class);
    // An unready class may lack its subnets or images, which would be blamed on the pool's requirements.
    let spec_check = check_spec(pool, if class_check.is_ok() { instance_types } else { &[] });
    for (condition, check) in [(VALIDATION_SUCCEEDED, spec_check), (NODE_CLASS_READY, class_check)] {
        let Err(Obstacle { status, reason, message }) = check else {
            pool.set_true(condition, now);
            continue;
        };
        pool.set_condition(condition, status, reason, &message, now);
        if status == False {
            events.push(Event::warning(pool, reason, message));
        }
    }
    match first_few(KnownValues::among(instance_types).check_pool(pool)) {
        Some(message) => {
            pool.set_condition(UNMATCHED_VALUES, ConditionStatus::True, UNMATCHED_VALUES, &message, now);
            events.push(Event::warning(pool, UNMATCHED_VALUES, message));
        }
        None => pool.remove_condition(UNMATCHED_VALUES),
    }
    if let Some(class) = class {
        forget_stale_health(pool, class, now);
    }
    events
}

fn check_class(pool: &NodePool, class: Option<&EC2NodeClass>) -> Result<(), Obstacle> {
    let name = &pool.spec.template.spec.node_class_ref.name;
    let obstacle = |status, reason, state: &str| {
        Err(Obstacle { status, reason, message: format!("{} {name:?} {state}", ClassKind::served().kind) })
    };
    let Some(class) = class else { return obstacle(False, "NodeClassNotFound", "does not exist") };
    match class.condition(READY).filter(|ready| ready.is_current(class.metadata.generation)) {
        _ if class.is_deleting() => obstacle(False, "NodeClassTerminating", "is being deleted"),
        Some(ready) if ready.is_true() => Ok(()),
        Some(ready) if ready.is_false() => {
            obstacle(False, "NodeClassNotReady", &format!("is not ready: {}", ready.message))
        }
        _ => obstacle(Unknown, "NodeClassReadinessUnknown", "has not been resolved yet"),
    }
}

fn check_spec(pool: &NodePool, instance_types: &[InstanceType]) -> Result<(), Obstacle> {
    let obstacle = |reason, message| Obstacle { status: False, reason, message };
    pool.validate().map_err(|error| obstacle("NodePoolValidationFailed", error.to_string()))?;

    // Availability is ignored: a shortage passes, and is no fault of the pool.
    let is_met = |wanted: &Requirements| {
        instance_types.iter().any(|instance_type| {
            instance_type.is_compatible(wanted) && instance_type.offerings.iter().any(|it| it.is_compatible(wanted))
        })
    };
    let wanted = pool.template_requirements();
    if !is_met(&Requirements::new()) || is_met(&wanted) {
        return Ok(());
    }
    let mut alone = wanted.iter().map(|(key, requirement)| Requirements::from_iter([(key, requirement.clone())]));
    let culprit = alone.find(|one| !is_met(one));
    let message = match culprit {
        Some(one) => format!("no instance type that the node class can launch meets {one}"),
        None => format!("no instance type that the node class can launch meets all of {wanted}"),
    };
    Err(obstacle("NoCompatibleInstanceTypes", message))
}

/// Past registrations say nothing about a pool or class that has since been edited.
fn forget_stale_health(pool: &mut NodePool, class: &EC2NodeClass, now: Timestamp) {
    let health = pool.condition(NODE_REGISTRATION_HEALTHY);
    if !health.is_some_and(|health| health.is_current(pool.metadata.generation))
        || pool.status.node_class_observed_generation != class.metadata.generation
    {
        pool.set_condition(NODE_REGISTRATION_HEALTHY, Unknown, AWAITING_RECONCILIATION, "", now);
        pool.status.node_class_observed_generation = class.metadata.generation;
    }
}
/// Brings `LaunchesFailing` up to date. The pool stays ready, since other launches may work.
pub(crate) fn show_failures(pool: &mut NodePool, failures: &Failures, now: Timestamp) -> Option<Event> {
    let own = failures.of(pool.name(), now);
    let Some(gravest) = own.first().map(|failure| &failure.diagnosis) else {
        pool.remove_condition(LAUNCHES_FAILING);
        return None;
    };
    let message = Vec::from_iter(own.iter().map(|failure| failure.diagnosis.message.as_str())).join("; ");
    pool.set_condition(LAUNCHES_FAILING, ConditionStatus::True, gravest.kind.as_str(), &message, now);
    Some(Event::warning(pool, gravest.kind.as_str(), message))
}

#[cfg(test)]
mod tests;
