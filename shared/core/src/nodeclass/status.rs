//! From what AWS answered to a class's status and events.

use jiff::Timestamp;

use super::dry_run::{AWAITED, DEPENDENCIES, FORBIDDEN, REJECTED};
use super::{DryRun, FoundImages, InvalidNodeClass, Ledger, images, is_true_now, revision};
use crate::api::condition::{
    AMIS_READY, CAPACITY_RESERVATIONS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY, READY,
    SECURITY_GROUPS_READY, SUBNETS_READY, VALIDATION_SUCCEEDED,
};
use crate::api::{CapacityReservation, Condition, ConditionStatus, EC2NodeClass, Event, SecurityGroup, Subnet};
use crate::catalog::reservations;
use crate::records::placement_group::PlacementGroup;

/// Prefixes of the codes that blame the request itself, so that repeating it will not help.
const REFUSALS: [&str; 5] = ["AccessDenied", "Unauthorized", "NoSuchEntity", "Invalid", "Validation"];
/// What a refusal says, and the stack's parameter that would mend it.
const GRANTS: [(&str, &str); 2] =
    [("to perform: ssm:GetParameter", "ImageParameterArns"), ("to perform: iam:PassRole", "NodeRoleArns")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadFailure {
    /// AWS's error code, if it answered.
    pub code: Option<String>,
    pub message: String,
}

pub type Read<T> = Result<T, ReadFailure>;

/// What a valid class's selectors found, each `None` if it was not looked up. Lists may be in any order and hold
/// repeats.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub subnets: Option<Read<Vec<Subnet>>>,
    pub security_groups: Option<Read<Vec<SecurityGroup>>>,
    pub images: Option<Read<FoundImages>>,
    pub reservations: Option<Read<Vec<CapacityReservation>>>,
    /// Reads as `None` if the named profile does not exist or has no role.
    pub instance_profile: Option<Read<Option<String>>>,
    pub placement_group: Option<Read<Option<PlacementGroup>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// Store its annotations before its status: a ready class is taken to have them.
    pub class: EC2NodeClass,
    pub events: Vec<Event>,
}

/// The class as it should next be. Nothing is looked up for an invalid class, and it keeps what was found before.
/// Without `dry_runs`, none is awaited.
pub fn assess(
    class: &EC2NodeClass,
    findings: Result<Findings, InvalidNodeClass>,
    dry_runs: Option<&Ledger>,
    now: Timestamp,
) -> Assessment {
    let mut next = Next { class: class.clone(), events: Vec::new(), now };
    match findings {
        Ok(findings) => {
            next.subnets(findings.subnets);
            next.security_groups(findings.security_groups);
            next.images(findings.images);
            next.reservations(findings.reservations);
            next.instance_profile(findings.instance_profile);
            next.placement_group(findings.placement_group);
            next.validation(dry_runs);
        }
        Err(fault) => next.fail(VALIDATION_SUCCEEDED, fault.reason, &fault.to_string()),
    }
    // `Ready` is derived anew after each part, and may have passed through another value on the way.
    if let Some(before) = class.condition(READY) {
        let mut conditions = next.class.status.conditions.iter_mut();
        if let Some(ready) = conditions.find(|after| after.type_ == before.type_ && after.status == before.status) {
            ready.last_transition_time = before.last_transition_time.clone().or(ready.last_transition_time.take());
        }
    }
    next.events.extend(revision::record(&mut next.class));
    Assessment { class: next.class, events: next.events }
}

struct Next {
    class: EC2NodeClass,
    events: Vec<Event>,
    now: Timestamp,
}

impl Next {
    fn subnets(&mut self, read: Option<Read<Vec<Subnet>>>) {
        let Some(subnets) = self.answer(SUBNETS_READY, read) else { return };
        self.require(SUBNETS_READY, !subnets.is_empty(), "SubnetsNotFound", "spec.subnetSelectorTerms match no subnet");
        self.class.status.subnets = distinct(subnets, |subnet| &subnet.id);
    }

    fn security_groups(&mut self, read: Option<Read<Vec<SecurityGroup>>>) {
        let Some(groups) = self.answer(SECURITY_GROUPS_READY, read) else { return };
        let cause = "spec.securityGroupSelectorTerms match no security group";
        self.require(SECURITY_GROUPS_READY, !groups.is_empty(), "SecurityGroupsNotFound", cause);
        self.class.status.security_groups = distinct(groups, |group| &group.id);
    }

    fn images(&mut self, read: Option<Read<FoundImages>>) {
        let Some(found) = self.answer(AMIS_READY, read) else { return };
        let amis = images::choose(&found, self.now);
        let cause = images::why_none(&self.class.spec, &found);
        self.require(AMIS_READY, !amis.is_empty(), "AMINotFound", &cause);
        self.class.status.amis = amis;
    }

    /// Finding none is no fault: reservations end, and the class goes on with other capacity.
    fn reservations(&mut self, read: Option<Read<Vec<CapacityReservation>>>) {
        let Some(found) = self.answer(CAPACITY_RESERVATIONS_READY, read) else { return };
        self.class.set_true(CAPACITY_RESERVATIONS_READY, self.now);
        let found = distinct(found, |reservation| &reservation.id).into_iter();
        self.class.status.capacity_reservations =
            found.map(|found| reservations::with_state(found, self.now)).collect();
    }

    fn instance_profile(&mut self, read: Option<Read<Option<String>>>) {
        let Some(profile) = self.answer(INSTANCE_PROFILE_READY, read) else { return };
        let name = self.class.spec.instance_profile.as_deref().unwrap_or_default();
        let cause = format!("the instance profile {name:?} does not exist or holds no role");
        self.require(INSTANCE_PROFILE_READY, profile.is_some(), "InstanceProfileNotFound", &cause);
        self.class.status.instance_profile = profile;
    }

    fn placement_group(&mut self, read: Option<Read<Option<PlacementGroup>>>) {
        let Some(group) = self.answer(PLACEMENT_GROUP_READY, read) else { return };
        let is_met = group.is_some() || self.class.spec.placement_group_selector.is_none();
        let cause = "spec.placementGroupSelector names no available placement group";
        self.require(PLACEMENT_GROUP_READY, is_met, "PlacementGroupNotFound", cause);
        PlacementGroup::record(group.as_ref(), &mut self.class);
    }

    fn validation(&mut self, dry_runs: Option<&Ledger>) {
        let lacking: Vec<_> = DEPENDENCIES.into_iter().filter(|it| !is_true_now(&self.class, it)).collect();
        if !lacking.is_empty() {
            let has_failed = lacking.iter().any(|it| self.class.condition(it).is_some_and(Condition::is_false));
            let status = if has_failed { ConditionStatus::False } else { ConditionStatus::Unknown };
            let message = format!("waiting for {}", lacking.join(", "));
            self.class.set_condition(VALIDATION_SUCCEEDED, status, "DependenciesNotReady", &message, self.now);
            return;
        }
        // A spec that has passed goes on launching until a policy forbids it: a sample may fail where others work.
        let has_passed = is_true_now(&self.class, VALIDATION_SUCCEEDED);
        match dry_runs.map_or(Some(&DryRun::Passed), |ledger| ledger.dry_run(&self.class)) {
            Some(DryRun::Passed) => {
                self.class.set_true(VALIDATION_SUCCEEDED, self.now);
            }
            Some(DryRun::Forbidden { call, message }) => {
                self.fail(VALIDATION_SUCCEEDED, &format!("{call}{FORBIDDEN}"), &with_remedy(message));
            }
            Some(DryRun::Rejected { message }) if has_passed => {
                self.events.push(Event::warning(&self.class, REJECTED, message));
            }
            Some(DryRun::Rejected { message }) => self.fail(VALIDATION_SUCCEEDED, REJECTED, message),
            _ if has_passed => {}
            Some(DryRun::Inconclusive { message }) => self.await_dry_run(message),
            None => self.await_dry_run("waiting for the provisioner's dry run"),
        }
    }

    fn await_dry_run(&mut self, message: &str) {
        self.class.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::Unknown, AWAITED, message, self.now);
    }

    /// A failed read leaves what was found before, and its verdict too unless the spec has changed since.
    fn answer<T>(&mut self, condition: &str, read: Option<Read<T>>) -> Option<T> {
        let mut failure = match read? {
            Ok(answer) => return Some(answer),
            Err(failure) => failure,
        };
        failure.message = with_remedy(&failure.message);
        let verdict = self.class.condition(condition).filter(|old| old.is_current(self.class.metadata.generation));
        let is_refusal = failure.code.is_some_and(|code| REFUSALS.iter().any(|start| code.starts_with(start)));
        let stands = verdict.is_some_and(|verdict| verdict.is_true() || (verdict.is_false() && !is_refusal));
        let (status, reason) = if is_refusal {
            (ConditionStatus::False, "RequestRefused")
        } else {
            (ConditionStatus::Unknown, "RequestFailed")
        };
        if !stands {
            self.class.set_condition(condition, status, reason, &failure.message, self.now);
        }
        self.events.push(Event::warning(&self.class, reason, failure.message));
        None
    }

    fn require(&mut self, condition: &str, is_met: bool, reason: &str, cause: &str) {
        if is_met {
            self.class.set_true(condition, self.now);
        } else {
            self.fail(condition, reason, cause);
        }
    }

    fn fail(&mut self, condition: &str, reason: &str, cause: &str) {
        self.class.set_condition(condition, ConditionStatus::False, reason, cause, self.now);
        self.events.push(Event::warning(&self.class, reason, cause));
    }
}

fn with_remedy(refusal: &str) -> String {
    match GRANTS.iter().find(|(phrase, _)| refusal.contains(phrase)) {
        Some((_, parameter)) => format!("{refusal} (the stack's parameter {parameter} must allow it)"),
        None => refusal.into(),
    }
}

/// In order of ID, so that the status changes only when its content does.
fn distinct<T>(mut items: Vec<T>, id: fn(&T) -> &String) -> Vec<T> {
    items.sort_by(|a, b| id(a).cmp(id(b)));
    items.dedup_by(|a, b| id(a) == id(b));
    items
}
