//! The last spec of a class that resolved, so that a bad edit neither stops launches nor drifts nodes.
//!
//! The whole spec is kept, since its parts must agree: the old image would not boot from another family's user data.

use super::dry_run::DEPENDENCIES;
use crate::api::condition::{AMIS_READY, READY};
use crate::api::{Condition, EC2NodeClass, EC2NodeClassStatus, Event};
use crate::keys;
use crate::records::Record;
use crate::records::placement_group::PlacementGroup;
use crate::records::revision::Revision;

impl Revision {
    /// The revision to use in place of a spec that has been found not to work.
    fn standing_in_for(class: &EC2NodeClass) -> Option<Self> {
        failure(class)?;
        let stored = Self::read(class)?;
        // A pinned alias may have no image for the version that the cluster was just upgraded to. Whatever else an
        // unchanged spec no longer finds has been taken away in AWS, and must not be used.
        let unmet = DEPENDENCIES.into_iter().filter(|it| class.condition(it).is_some_and(Condition::is_false));
        let lacks_release = class.spec.alias().is_some() && unmet.eq([AMIS_READY]);
        let applies = stored.generation < class.metadata.generation || lacks_release;
        (applies && stored.uid == class.metadata.uid).then_some(stored)
    }
}

fn failure(class: &EC2NodeClass) -> Option<&Condition> {
    class.condition(READY).filter(|ready| ready.is_false() && ready.is_current(class.metadata.generation))
}

/// The class that nodes are launched from and compared with. Never write its spec or status back.
pub fn in_effect(mut class: EC2NodeClass) -> EC2NodeClass {
    let Some(revision) = Revision::standing_in_for(&class) else { return class };
    let since = failure(&class).and_then(Condition::since).unwrap_or_default();
    (class.metadata.generation, class.spec, class.status) = (revision.generation, revision.spec, revision.status);
    PlacementGroup::record(revision.placement_group.as_ref(), &mut class);
    class.set_true(READY, since);
    class
}

/// Whether [`in_effect`] gives an earlier revision.
pub fn uses_last_resolved(class: &EC2NodeClass) -> bool {
    !class.is_deleting() && Revision::standing_in_for(class).is_some()
}

/// Keeps a ready class's revision, and forgets one that has stopped working.
pub(super) fn record(class: &mut EC2NodeClass) -> Option<Event> {
    if class.is_ready() {
        let revision = Revision {
            uid: class.metadata.uid.clone(),
            generation: class.metadata.generation,
            spec: class.spec.clone(),
            status: EC2NodeClassStatus { conditions: Vec::new(), ..class.status.clone() },
            placement_group: PlacementGroup::of(class),
        };
        revision.write_to(class);
    } else if let Some(Revision { generation, .. }) = Revision::standing_in_for(class) {
        let generation = generation.unwrap_or_default();
        let message =
            format!("The spec does not resolve, so nodes launch as they last did, from generation {generation}");
        return Some(Event::warning(class, "UsingLastResolved", message));
    } else if failure(class).is_some() {
        class.remove_annotation(keys::LAST_RESOLVED);
    }
    None
}
