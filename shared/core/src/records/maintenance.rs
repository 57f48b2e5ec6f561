//! The maintenance that a claim remembers, from the day that it is announced until it comes due.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::NodeClaim;
use crate::records::Record;
use crate::records::interruption::Kind;
use crate::{duration, keys};

const MAX_EVENTS: usize = 16;
/// From the start of its window, unless EC2 says sooner that it is over.
const LONGEST_REBOOT: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Maintenance {
    /// The earliest stop or retirement that EC2 last listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<Timestamp>,
    /// The earliest reboot that EC2 last listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    reboot: Option<Timestamp>,
    /// By event ARN. An event that is over is kept, so that a late copy of its announcement does not bring it back.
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
pub struct Scheduled {
    pub start: Timestamp,
    pub kind: Kind,
    /// The instance comes back with its disks, so nothing forces its pods out.
    pub is_reboot: bool,
}

impl Record for Maintenance {
    const KEY: &str = keys::SCHEDULED_MAINTENANCE;
}

impl Maintenance {
    /// A damaged record counts as none. The sweep finds the date again.
    pub fn of(claim: &NodeClaim) -> Self {
        Self::read(claim).unwrap_or_default()
    }

    pub fn write(&self, claim: &mut NodeClaim) {
        if self.not_before.is_none() && self.reboot.is_none() && self.health.is_empty() {
            claim.remove_annotation(keys::SCHEDULED_MAINTENANCE);
        } else {
            self.write_to(claim);
        }
    }

    /// Messages come in any order, so the latest report wins, and at a tie the one that keeps the node longer.
    pub fn hear(&mut self, event: &str, starts_at: Option<Timestamp>, reported_at: Timestamp, is_reboot: bool) {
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
    pub fn see(&mut self, events: &[ScheduledEvent]) {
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
    pub fn upcoming(&self, now: Timestamp) -> Vec<Scheduled> {
        let mut all: Vec<_> = self.all().filter(|it| !it.is_reboot || now < it.start).collect();
        all.sort_by_key(|it| it.start);
        all
    }

    /// Until when a reboot that has begun may keep the node down.
    pub fn rebooting_until(&self, now: Timestamp) -> Option<Timestamp> {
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

#[derive(Clone, Debug, PartialEq)]
pub struct ScheduledEvent {
    pub code: String,
    pub description: String,
    pub not_before: Option<Timestamp>,
}

impl ScheduledEvent {
    /// Whether the instance comes back on its host, with its local disks.
    pub fn is_reboot(&self) -> bool {
        matches!(self.code.as_str(), "instance-reboot" | "system-reboot" | "system-maintenance")
    }

    /// EC2 goes on listing such an event for up to a week, and marks it only in its description.
    pub fn is_over(&self) -> bool {
        let description = self.description.trim_start().to_ascii_lowercase();
        ["[completed]", "[canceled]", "[cancelled]"].iter().any(|mark| description.starts_with(mark))
    }
}
