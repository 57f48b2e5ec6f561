//! The maintenance that a claim remembers, from the day that it is announced until it comes due.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::{duration, keys};
use serde::{Deserialize, Serialize};

use super::{Kind, ScheduledEvent};

const VERSION: u32 = 1;
const MAX_EVENTS: usize = 16;
/// From the start of its window, unless EC2 says sooner that it is over.
const LONGEST_REBOOT: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Maintenance {
    version: u32,
    /// The earliest stop or retirement that EC2 last listed,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<Timestamp>,
    /// and the earliest reboot.
    #[serde(skip_serializing_if = "Option::is_none")]
    reboot: Option<Timestamp>,
    /// By event ARN. One that is over stays, so that a late copy of its announcement does not bring it back.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    health: BTreeMap<String, Report>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Report {
    starts_at: Option<Timestamp>,
    reported_at: Timestamp,
    is_reboot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scheduled {
    pub start: Timestamp,
    pub kind: Kind,
    /// The instance comes back with its disks, so nothing forces its pods out.
    pub is_reboot: bool,
}

impl Maintenance {
    /// A damaged record counts as none. The sweep finds the date again.
    pub(crate) fn of(claim: &NodeClaim) -> Self {
        claim
            .annotation(keys::SCHEDULED_MAINTENANCE)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub(super) fn write(&self, claim: &mut NodeClaim) {
        let annotations = claim.metadata.annotations.get_or_insert_default();
        if self.not_before.is_none() && self.reboot.is_none() && self.health.is_empty() {
            annotations.remove(keys::SCHEDULED_MAINTENANCE);
        } else {
            let record = serde_json::json!(Self { version: VERSION, ..self.clone() });
            annotations.insert(keys::SCHEDULED_MAINTENANCE.into(), record.to_string());
        }
    }

    /// Messages come in any order, so the latest report wins, and at a tie the one that keeps the node longer.
    pub(super) fn hear(&mut self, event: &str, starts_at: Option<Timestamp>, reported_at: Timestamp, is_reboot: bool) {
        let rank = |report: &Report| (report.reported_at, report.starts_at.unwrap_or(Timestamp::MAX));
        let report = Report { starts_at, reported_at, is_reboot };
        if self.health.get(event).is_none_or(|known| rank(known) < rank(&report)) {
            self.health.insert(event.into(), report);
        }
        if self.health.len() > MAX_EVENTS {
            let stalest = self.health.iter().min_by_key(|(_, it)| (it.starts_at.is_some(), it.reported_at));
            let stalest = stalest.map(|(event, _)| event.clone()).unwrap_or_default();
            self.health.remove(&stalest);
        }
    }

    /// EC2's silence does not call off a health event, since it lists only some kinds. Its word that one is over does.
    pub(super) fn see(&mut self, events: &[ScheduledEvent]) {
        let starts = |wanted: fn(&ScheduledEvent) -> bool| {
            events.iter().filter(move |it| wanted(it)).filter_map(|it| it.not_before)
        };
        self.not_before = starts(|it| !it.is_over() && !it.is_reboot()).min();
        self.reboot = starts(|it| !it.is_over() && it.is_reboot()).min();
        for report in self.health.values_mut() {
            report.starts_at.take_if(|start| starts(ScheduledEvent::is_over).any(|over| over == *start));
            report.is_reboot |=
                report.starts_at.is_some() && report.starts_at == self.reboot && self.reboot != self.not_before;
        }
    }

    /// The earliest first. It is too late to move ahead of a reboot whose time has come.
    pub(crate) fn upcoming(&self, now: Timestamp) -> Vec<Scheduled> {
        let mut all: Vec<_> = self.all().filter(|it| !it.is_reboot || now < it.start).collect();
        all.sort_by_key(|it| it.start);
        all
    }

    /// Until when a reboot that has begun may keep the node down.
    pub(crate) fn rebooting_until(&self, now: Timestamp) -> Option<Timestamp> {
        let begun = self.all().filter(|it| it.is_reboot && it.start <= now);
        begun.map(|it| duration::after(it.start, LONGEST_REBOOT)).max()
    }

    fn all(&self) -> impl Iterator<Item = Scheduled> {
        let announced = self.health.values().map(|it| (it.starts_at, Kind::ScheduledChange, it.is_reboot));
        let listed = [(self.not_before, Kind::EventStatus, false), (self.reboot, Kind::EventStatus, true)];
        announced
            .chain(listed)
            .filter_map(|(start, kind, is_reboot)| Some(Scheduled { start: start?, kind, is_reboot }))
    }
}
