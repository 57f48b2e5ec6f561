//! Decides how the findings about an instance change its claim and node.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::EventType::{self, Normal, Warning};
use joiner_core::api::condition::DRAINED;
use joiner_core::api::{Event, NodeClaim, annotations};
use joiner_core::catalog::{CapacityType, Shortage};
use joiner_core::reason::Reason;
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::maintenance::Maintenance;
use joiner_core::{deadline, duration, keys, labels};
use k8s_openapi::api::core::v1::Node;
use kube_core::{ObjectMeta, Resource};

use super::{Finding, Kind, Policy};
use crate::gate::{self, Permit, Step};
use crate::node_edit;

/// A node that is still there this long before EC2 stops it is drained, whatever its pool's pace and room.
const LAST_CALL: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    /// The claim as it should be stored.
    pub claim: NodeClaim,
    pub departure: Option<Departure>,
    /// The offerings that the replacement should avoid.
    pub shortages: Vec<Shortage>,
    /// Whether disruption has a node to replace now.
    pub(crate) is_due_for_replacement: bool,
    permit: Option<Permit>,
    became_on_demand: bool,
    /// Events on the claim.
    announcements: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    pub kind: Kind,
    pub deadline: Option<Timestamp>,
    /// Whether this write of the claim is the first to record the interruption, and so the one to count it.
    pub(crate) is_news: bool,
}

/// The findings may be repeats, in any order, or empty, since maintenance comes due by itself. Without the pool's
/// policy, whatever depends on that policy is left undecided.
pub fn assess(claim: &NodeClaim, findings: &[Finding], policy: Option<&Policy>, now: Timestamp) -> Assessment {
    let mut assessment = Assessment { claim: claim.clone(), ..Assessment::default() };
    let mut maintenance = Maintenance::of(claim);
    let mut threats = Vec::new();
    let drains_on_rebalance = policy.is_some_and(|policy| policy.drains_on_rebalance);
    for finding in findings {
        match finding {
            Finding::Threat { kind: kind @ Kind::RebalanceRecommendation, .. } if !drains_on_rebalance => {
                assessment.announce_kind(*kind);
            }
            Finding::Threat { kind, deadline } => threats.push((*kind, *deadline)),
            Finding::Maintenance { event, starts_at, reported_at, is_reboot } => {
                maintenance.hear(event, *starts_at, *reported_at, *is_reboot);
            }
            Finding::StatusCheck(check) => assessment.note_check(*check),
            Finding::Schedule(events) => maintenance.see(events),
            Finding::BecameOnDemand => assessment.become_on_demand(),
        }
    }
    // A drain that has begun may be blocked, and needs the date as its deadline.
    if let Some(policy) = policy.filter(|_| !(claim.is_deleting() && claim.is_true(DRAINED))) {
        threats.extend(assessment.schedule(&maintenance, policy, now));
    }
    assessment.shortages = threats.iter().filter_map(|(kind, _)| shortage(claim, *kind)).collect();

    // An earlier call may have recorded the departure, and ended before it could delete the claim.
    let unfinished = recorded_kind(claim).filter(|kind| {
        !claim.is_deleting() && (claim.draining_since().is_none() || kind.reason() == Reason::Interrupted)
    });
    let unfinished = unfinished.map(|kind| (kind, None));
    let soonest = threats.into_iter().min_by_key(|(_, deadline)| deadline.unwrap_or(Timestamp::MAX));
    if let Some((kind, deadline)) = soonest.or(unfinished) {
        assessment.depart(kind, deadline);
    }
    assessment
}

impl Assessment {
    /// Whether there is nothing to write or say, for this claim as it was read.
    pub fn is_idle(&self, claim: &NodeClaim) -> bool {
        self.claim == *claim && self.deletes_claim().is_none() && self.announcements.is_empty()
    }

    pub(crate) fn deletes_claim(&self) -> Option<Permit> {
        self.permit.filter(|_| !self.claim.is_deleting())
    }

    /// Whether the drain must wait until the node has its taint. A drain with a deadline, or of a dead instance, does
    /// not.
    pub(crate) fn needs_taint(&self) -> bool {
        self.departure.is_some_and(|it| it.deadline.is_none() && it.kind == Kind::RebalanceRecommendation)
    }

    /// The claim's node as it should be stored.
    pub fn node(&self, node: &Node) -> Node {
        let mut node = node.clone();
        if self.became_on_demand {
            relabel(&mut node.metadata);
        }
        if let Some(permit) = self.permit {
            node_edit::close(&mut node, permit);
        }
        node
    }

    pub fn events(&self, node: Option<&Node>) -> Vec<Event> {
        let on_node = |event: &Event| Some(Event { object: node?.object_ref(&()), ..event.clone() });
        self.announcements.iter().cloned().chain(self.announcements.iter().filter_map(on_node)).collect()
    }

    /// Records and announces the maintenance, and returns it as a threat if a move has not removed the node in time.
    fn schedule(
        &mut self,
        maintenance: &Maintenance,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<(Kind, Option<Timestamp>)> {
        let known = Maintenance::of(&self.claim);
        if *maintenance != known {
            maintenance.write(&mut self.claim);
        }
        let upcoming = maintenance.upcoming(now);
        let Some(next) = upcoming.first() else {
            if !known.upcoming(now).is_empty() {
                self.announce(Normal, "MaintenanceCancelled", "The maintenance is over or was called off");
            }
            return None;
        };
        let is_draining = self.claim.is_deleting() && self.claim.condition(DRAINED).is_some();
        let warning = if is_draining { policy.lead_time } else { policy.lead_time.min(LAST_CALL) };
        // An instance that has outlived the date gives no cause to override its pods' budgets.
        let end = upcoming.iter().find(|it| !it.is_reboot && now < it.start);
        if let Some(end) = end.filter(|end| end.start.duration_since(now) <= warning) {
            return Some((end.kind, Some(end.start)));
        }
        let (start, drain_at) = (next.start, duration::after(next.start, -policy.lead_time));
        self.is_due_for_replacement |= now >= drain_at && *maintenance != known;
        let plan = match (next.is_reboot, is_draining) {
            (true, _) => "It is a reboot. Unless its pods are protected, the node will be drained",
            (false, true) => "That date will be the drain's deadline",
            (false, false) => "The node will be drained",
        };
        let message = format!("AWS has scheduled maintenance for {start}. {plan} from {drain_at}");
        self.announce(Warning, "MaintenanceScheduled", message);
        None
    }

    fn note_check(&mut self, check: Option<FailedCheck>) {
        if check != FailedCheck::of(&self.claim) {
            FailedCheck::write(check, &mut self.claim);
            self.is_due_for_replacement = true;
            if let Some(check) = check {
                self.announce_kind(check.kind);
            }
        }
    }

    fn depart(&mut self, kind: Kind, deadline: Option<Timestamp>) {
        // Whatever the news, the instance is about to end, or its pool has asked to be rid of it.
        let Ok(permit) = gate::check(Reason::Interrupted, Step::Start(gate::Start::default())) else { return };
        self.permit = Some(permit);
        let known = deadline::annotated(&self.claim);
        let deadline = deadline.and_then(|deadline| Timestamp::from_second(deadline.as_second()).ok());
        let sooner = deadline.filter(|deadline| known.is_none_or(|known| *deadline < known));
        let recorded = recorded_kind(&self.claim);
        // Joiner's own terminations come back as state changes, and are no interruption.
        let overtakes_move =
            kind.reason() == Reason::Interrupted && recorded.is_some_and(|it| it.reason() != kind.reason());
        let is_first = (recorded.is_none() || overtakes_move) && !self.claim.is_deleting();
        let is_news = is_first || (sooner.is_some() && recorded != Some(kind));
        let deadline = sooner.or(known);
        self.departure = Some(Departure { kind, deadline, is_news });

        if let Some(sooner) = sooner {
            self.claim.annotate(annotations::TERMINATION_TIMESTAMP, sooner.to_string());
        }
        if is_news {
            self.claim.annotate(keys::DEPARTURE_REASON, kind.as_str());
        }
        if is_news || self.deletes_claim().is_some() {
            self.announce_kind(kind);
            let by = deadline.map(|deadline| format!(" by {deadline}")).unwrap_or_default();
            self.announce(Warning, "TerminatingOnInterruption", format!("Draining the node{by}: {}", kind.as_str()));
        }
    }

    fn become_on_demand(&mut self) {
        self.became_on_demand = true;
        relabel(&mut self.claim.metadata);
        self.announce(Normal, "ReservationEnded", "The instance has left its reservation, and runs on demand");
    }

    fn announce_kind(&mut self, kind: Kind) {
        let type_ = if kind == Kind::RebalanceRecommendation { Normal } else { Warning };
        let (reason, message) = kind.announcement();
        self.announce(type_, reason, message);
    }

    fn announce(&mut self, type_: EventType, reason: &str, message: impl Into<String>) {
        self.announcements.push(Event::new(self.claim.object_ref(&()), type_, reason, message.into()));
    }
}

fn recorded_kind(claim: &NodeClaim) -> Option<Kind> {
    claim.annotation(keys::DEPARTURE_REASON).and_then(Kind::from_reason)
}

fn shortage(claim: &NodeClaim, kind: Kind) -> Option<Shortage> {
    match kind {
        // A replacement from the same spot capacity pool would only get the next recommendation.
        Kind::SpotInterrupted | Kind::RebalanceRecommendation => Some(Shortage::Offering {
            capacity_type: CapacityType::Spot,
            instance_type: claim.label(labels::INSTANCE_TYPE)?.into(),
            zone: claim.label(labels::ZONE)?.into(),
        }),
        Kind::CapacityReservationInterrupted => {
            Some(Shortage::Reservation(claim.label(labels::CAPACITY_RESERVATION_ID)?.into()))
        }
        _ => None,
    }
}

fn relabel(metadata: &mut ObjectMeta) {
    let present = metadata.labels.get_or_insert_default();
    present.insert(labels::CAPACITY_TYPE.into(), CapacityType::OnDemand.as_str().into());
    present.remove(labels::CAPACITY_RESERVATION_ID);
    present.remove(labels::CAPACITY_RESERVATION_TYPE);
    present.remove(labels::CAPACITY_RESERVATION_INTERRUPTIBLE);
    // The price at launch was the reservation's.
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(keys::PRICE_PER_HOUR);
    }
}
