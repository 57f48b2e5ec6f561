//! What has been done for node classes and when, so that it is not done each minute. Losing it only repeats work.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Findings;
use super::dry_run::{self, DryRun};
use crate::api::EC2NodeClass;
use crate::api::condition::{
    AMIS_READY, CAPACITY_RESERVATIONS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY, SECURITY_GROUPS_READY,
    SUBNETS_READY,
};
use crate::records::placement_group::PlacementGroup;

const SWEEP: SignedDuration = SignedDuration::from_mins(1);
/// Sweeps do not come exactly a minute apart.
const SLACK: SignedDuration = SignedDuration::from_secs(30);
const TIDY_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassSettings {
    pub dry_runs: bool,
    pub image_refresh: SignedDuration,
    pub subnet_refresh: SignedDuration,
}

impl ClassSettings {
    pub const SHORTEST_REFRESH: SignedDuration = SWEEP;
}

impl Default for ClassSettings {
    fn default() -> Self {
        Self { dry_runs: true, image_refresh: SWEEP, subnet_refresh: SWEEP }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// By the class's UID.
    classes: BTreeMap<String, Entry>,
    tidied: Option<Timestamp>,
    /// The IDs of the launch templates and instance profiles that nothing needed at the last tidying.
    spare: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    subnets_read: Option<Timestamp>,
    images_read: Option<Timestamp>,
    /// The Kubernetes version that the images were read for.
    kubernetes: String,
    dry_run: Option<Trial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Trial {
    subject: String,
    outcome: DryRun,
    at: Timestamp,
    /// How many dry runs this subject has had, including this one.
    tries: u32,
}

/// Which of a class's selectors to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reads {
    pub subnets: bool,
    pub images: bool,
    pub others: bool,
}

/// When the classes are reconciled, and under which settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Occasion {
    pub settings: ClassSettings,
    pub kubernetes: String,
    pub is_sweep: bool,
    pub now: Timestamp,
}

impl Ledger {
    /// What is missing or out of date is read at once. What was found is read again only by a sweep.
    pub fn reads_due(&self, class: &EC2NodeClass, occasion: &Occasion) -> Reads {
        let Occasion { settings, ref kubernetes, is_sweep, now } = *occasion;
        let is_found = |condition| super::is_true_now(class, condition);
        let is_old = |read: Option<Timestamp>, interval| {
            is_sweep && (interval <= SWEEP || read.is_none_or(|read| now.duration_since(read) + SLACK >= interval))
        };
        let entry = self.entry(class);
        let images_read = entry.filter(|entry| entry.kubernetes == *kubernetes).and_then(|entry| entry.images_read);
        let others =
            [SECURITY_GROUPS_READY, CAPACITY_RESERVATIONS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY];
        let lacks_group = class.spec.placement_group_selector.is_some() && PlacementGroup::of(class).is_none();
        Reads {
            subnets: !is_found(SUBNETS_READY) || is_old(entry.and_then(|it| it.subnets_read), settings.subnet_refresh),
            images: !is_found(AMIS_READY) || is_old(images_read, settings.image_refresh),
            others: is_sweep || lacks_group || !others.into_iter().all(is_found),
        }
    }

    /// What each sweep reads anyway is left out, so that by default no sweep writes the ledger.
    pub fn note_reads(&mut self, class: &EC2NodeClass, reads: Reads, occasion: &Occasion) {
        if reads.subnets && occasion.settings.subnet_refresh > SWEEP {
            self.entry_mut(class).subnets_read = Some(occasion.now);
        }
        if reads.images && occasion.settings.image_refresh > SWEEP {
            let entry = self.entry_mut(class);
            (entry.images_read, entry.kubernetes) = (Some(occasion.now), occasion.kubernetes.clone());
        }
    }

    /// When the class's next dry run is due. A class that has passed is not tried again until it changes.
    pub fn next_dry_run(&self, class: &EC2NodeClass) -> Option<Timestamp> {
        if !dry_run::is_possible(class) {
            return None;
        }
        let Some(trial) = self.trial(class) else { return Some(Timestamp::UNIX_EPOCH) };
        trial.at.checked_add(trial.outcome.pause(trial.tries)?).ok()
    }

    pub fn note_dry_run(&mut self, class: &EC2NodeClass, outcome: DryRun, now: Timestamp) {
        let tries = self.trial(class).map_or(1, |earlier| earlier.tries.saturating_add(1));
        self.entry_mut(class).dry_run = Some(Trial { subject: dry_run::subject(class), outcome, at: now, tries });
    }

    /// The outcome for the class as it now is.
    pub(super) fn dry_run(&self, class: &EC2NodeClass) -> Option<&DryRun> {
        self.trial(class).map(|trial| &trial.outcome)
    }

    pub fn is_tidying_due(&self, now: Timestamp) -> bool {
        self.tidied.is_none_or(|last| now.duration_since(last) >= TIDY_INTERVAL)
    }

    /// Whether the last tidying also found it unused. Once is not enough, since a launch may be about to name it.
    pub fn was_spare(&self, id: &str) -> bool {
        self.spare.contains(id)
    }

    /// Also forgets the classes that are gone.
    pub fn note_tidying(&mut self, spare: BTreeSet<String>, classes: &[EC2NodeClass], now: Timestamp) {
        (self.tidied, self.spare) = (Some(now), spare);
        self.classes.retain(|known, _| classes.iter().any(|class| uid(class) == known));
    }

    fn trial(&self, class: &EC2NodeClass) -> Option<&Trial> {
        self.entry(class)?.dry_run.as_ref().filter(|trial| trial.subject == dry_run::subject(class))
    }

    fn entry(&self, class: &EC2NodeClass) -> Option<&Entry> {
        self.classes.get(uid(class))
    }

    fn entry_mut(&mut self, class: &EC2NodeClass) -> &mut Entry {
        self.classes.entry(uid(class).into()).or_default()
    }
}

impl Reads {
    pub const ALL: Self = Self { subnets: true, images: true, others: true };

    /// Those that AWS answered.
    pub fn answered_in(findings: &Findings) -> Self {
        Self {
            subnets: matches!(findings.subnets, Some(Ok(_))),
            images: matches!(findings.images, Some(Ok(_))),
            others: matches!(findings.security_groups, Some(Ok(_))),
        }
    }
}

fn uid(class: &EC2NodeClass) -> &str {
    class.metadata.uid.as_deref().unwrap_or_default()
}
