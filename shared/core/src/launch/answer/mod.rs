//! What `CreateFleet`'s answer means. A successful call may return an instance, errors, both or neither.

mod codes;

use self::codes::*;
use super::fleet::{FleetRequest, Market, Override};
use super::instance::Instance;
use crate::api::ClassKind;
use crate::catalog::{CapacityType, Diagnosis, FailureKind, Shortage};

pub use self::codes::explain;
pub(crate) use self::codes::is_shortage;

/// Only the message tells a full spread group from a lack of capacity.
const GROUP_FULL: &str = "limit of instances in this spread placement group";
const LONGEST_MESSAGE: usize = 300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetAnswer {
    pub instance: Option<FleetInstance>,
    pub errors: Vec<FleetError>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FleetInstance {
    pub id: String,
    pub pool: Pool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FleetError {
    pub code: String,
    pub message: String,
    pub pool: Pool,
}

/// As much as EC2 says of which override it means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub subnet: Option<String>,
}

impl Pool {
    pub fn covers(&self, choice: &Override) -> bool {
        let agrees = |said: &Option<String>, asked| said.as_deref().is_none_or(|said| said == asked);
        // A request has one subnet to a zone, so the subnet settles the zone.
        agrees(&self.instance_type, choice.instance_type)
            && if self.subnet.is_some() { agrees(&self.subnet, choice.subnet) } else { agrees(&self.zone, choice.zone) }
    }
}

impl FleetError {
    fn kind(&self) -> Option<FailureKind> {
        match self.code == NOT_OFFERED && self.pool.instance_type.is_some() {
            true => Some(FailureKind::InsufficientCapacity),
            false => classify(&self.code, &self.message),
        }
    }

    /// Whether another type, zone or capacity type might do.
    fn can_be_avoided(&self) -> bool {
        self.kind().is_some_and(|kind| kind != FailureKind::LaunchRefused)
    }

    fn text(&self) -> String {
        format!("{}: {}", self.code, self.message)
    }

    /// The overrides that the error is about.
    fn concerns<'a>(&self, overrides: &[Override<'a>]) -> Vec<Override<'a>> {
        let mut covered: Vec<_> = overrides.iter().copied().filter(|choice| self.pool.covers(choice)).collect();
        if self.pool == Pool::default() && self.kind() == Some(FailureKind::PartlyRefused) && self.code != NO_SPOT_ROLE
        {
            // Only the message can tell which zone refused the whole request. Failing that, one is left out at a time.
            let words: Vec<_> = self.message.split(|it: char| !it.is_ascii_alphanumeric() && it != '-').collect();
            covered.retain(|choice| words.contains(&choice.subnet) || words.contains(&choice.zone));
            if covered.is_empty() {
                covered.extend(overrides.first());
            }
        }
        covered
    }
}

impl From<&Instance> for FleetInstance {
    fn from(instance: &Instance) -> Self {
        let (instance_type, zone) = (Some(instance.instance_type.clone()), Some(instance.zone.clone()));
        Self { id: instance.id.clone(), pool: Pool { instance_type, zone, subnet: None } }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Launched(FleetInstance),
    /// Nothing was launched, and once the shortages are marked the next request will be a different one.
    SoldOut(Failure),
    /// Nothing was launched, since the account is launching instances too fast.
    Throttled(Failure),
    /// Nothing was launched, and the same request would be refused again.
    Refused(Failure),
    /// Nothing was launched, for a cause that may pass.
    Failed(Failure),
    /// The answer does not show that nothing was launched.
    Doubt(Failure),
}

impl FleetAnswer {
    /// An error of the whole call as an answer, if it shows that the call launched nothing.
    pub fn refusal(code: &str, message: &str) -> Option<Self> {
        let error = FleetError { code: code.into(), message: message.into(), pool: Pool::default() };
        error.kind().map(|_| Self { instance: None, errors: vec![error] })
    }

    /// The errors that mean something.
    fn causes(&self) -> impl Iterator<Item = &FleetError> {
        let has_filler = self.errors.iter().any(|error| error.kind() != Some(FailureKind::InsufficientCapacity));
        self.errors.iter().filter(move |error| !(has_filler && error.code == UNFULFILLABLE))
    }

    fn throttle(&self) -> Option<&FleetError> {
        self.errors.iter().find(|error| error.code == Failure::THROTTLED)
    }

    /// What to avoid for a while. There may be some even when an instance was launched.
    pub fn shortages(&self, request: &FleetRequest) -> Vec<Shortage> {
        let overrides = request.overrides();
        let mut shortages = Vec::new();
        for error in self.causes().filter(|error| error.can_be_avoided() && self.throttle().is_none()) {
            for choice in error.concerns(&overrides) {
                // EC2 does not say which quota it means, so the offering has a mark of its own as well.
                let quota = (self.instance.is_none() && VCPU_QUOTAS.contains(&&*error.code)).then(|| Shortage::Quota {
                    capacity_type: request.market.capacity_type(),
                    instance_type: choice.instance_type.into(),
                });
                for shortage in shortage(error, request, &choice).into_iter().chain(quota) {
                    if !shortages.contains(&shortage) {
                        shortages.push(shortage);
                    }
                }
            }
        }
        shortages
    }

    pub fn verdict(&self, request: &FleetRequest) -> Verdict {
        if let Some(instance) = &self.instance {
            return Verdict::Launched(instance.clone());
        }
        if let Some(error) = self.throttle() {
            return Verdict::Throttled(Failure::of(&error.text()));
        }
        let other = self.causes().filter(|error| !error.can_be_avoided()).max_by_key(|error| error.kind());
        let Some(error) = other.or(self.causes().next()) else {
            return Verdict::Doubt(Failure::of("CreateFleet answered with neither an instance nor an error"));
        };
        let failure = Failure::of(&error.text());
        if other.is_none() && !self.shortages(request).is_empty() {
            Verdict::SoldOut(failure)
        } else if error.kind() == Some(FailureKind::LaunchRefused) {
            Verdict::Refused(failure)
        } else {
            Verdict::Failed(failure)
        }
    }

    /// What to tell users. Beside an instance, only a zone or subnet that cannot be used is worth it.
    pub fn diagnosis(&self, request: &FleetRequest) -> Option<Diagnosis> {
        let capacity_type = request.market.capacity_type();
        let is_worth_telling = |kind: &FailureKind| match kind {
            _ if self.throttle().is_some() => false,
            FailureKind::PartlyRefused => true,
            // Reservations are meant to be full.
            FailureKind::InsufficientCapacity if capacity_type == CapacityType::Reserved => false,
            _ => self.instance.is_none(),
        };
        let told = self.causes().filter_map(|error| Some((error.kind().filter(is_worth_telling)?, error)));
        let (kind, error) = told.min_by_key(|(kind, _)| std::cmp::Reverse(*kind))?;
        let instance_type = error.concerns(&request.overrides()).first().map_or("", |choice| choice.instance_type);
        Some(Diagnosis { kind, capacity_type, message: explain(kind, &error.text(), capacity_type, instance_type) })
    }

    /// Whether the account lacks the service-linked role that spot needs, which only its owner can mend.
    pub fn lacks_spot_role(&self) -> bool {
        self.errors.iter().any(|error| error.code == NO_SPOT_ROLE)
    }
}

fn shortage(error: &FleetError, request: &FleetRequest, choice: &Override) -> Option<Shortage> {
    let (market, group) = (request.market, request.group.clone());
    let (capacity_type, instance_type, zone) =
        (market.capacity_type(), choice.instance_type.into(), choice.zone.into());
    match error.code.as_str() {
        // The offering stays open: its zone may have another subnet.
        code if code == SUBNET_FULL || code.starts_with(NO_SUBNET) => Some(Shortage::Subnet(choice.subnet.into())),
        NO_VOLUME_TYPE => Some(Shortage::ClassZone { class: request.tags.get(ClassKind::served().key)?.clone(), zone }),
        FLEET_QUOTA if choice.reservation.is_none() => Some(Shortage::CapacityType(capacity_type)),
        NO_SPOT_ROLE => (market == Market::Spot).then_some(Shortage::CapacityType(CapacityType::Spot)),
        code if code == GROUP_ELSEWHERE || error.message.contains(GROUP_FULL) => {
            Some(Shortage::GroupZone { group: group?, zone })
        }
        _ => Some(match (choice.reservation, group) {
            (Some(id), _) => Shortage::Reservation(id.into()),
            (None, Some(group)) => Shortage::GroupOffering { group, capacity_type, instance_type, zone },
            (None, None) => Shortage::Offering { capacity_type, instance_type, zone },
        }),
    }
}

/// Why a claim has no instance yet, as its `Launched` condition says it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

/// The first reason whose every phrase is in the error's text applies.
const REASONS: [(&[&str], &str); 22] = [
    (&[NO_SPOT_ROLE], "SpotSLRCreationFailed"),
    (&["Not authorized for images", "explicit deny in a permissions boundary"], "Unauthorized"),
    (&["Not authorized for images", "explicit deny in a service control policy"], "Unauthorized"),
    (&["Not authorized for images"], "AMIAuthorizationFailure"),
    (&["UnauthorizedOperation"], "Unauthorized"),
    (&["AccessDenied"], "Unauthorized"),
    (&["AuthFailure"], "Unauthorized"),
    (&["InvalidParameter", "belong to different networks"], "SecurityGroupSubnetVPCMismatch"),
    (&["iamInstanceProfile.name is invalid"], Failure::PROFILE_NOT_FOUND),
    (&["InvalidLaunchTemplateId.NotFound"], Failure::TEMPLATE_NOT_FOUND),
    (&["InvalidLaunchTemplateName.NotFound"], Failure::TEMPLATE_NOT_FOUND),
    (&["User data is limited to"], "UserDataSizeLimitExceeded"),
    (&["InvalidAMIID.Malformed"], "InvalidAMIID"),
    (&["InvalidAMIID.NotFound"], "AMINotFound"),
    (&[Failure::THROTTLED], Failure::THROTTLED),
    (&["InternalError"], "InternalError"),
    (&["not eligible for Free Tier"], "FreeTierIneligible"),
    (&["MaxFleetCountExceeded"], "FleetQuotaExceeded"),
    (&["PendingVerification"], "AccountPendingVerification"),
    (&["MaxSpotInstanceCountExceeded"], "SpotQuotaExceeded"),
    (&["VcpuLimitExceeded"], "VCPULimitExceeded"),
    (&[SUBNET_FULL], SUBNET_FULL),
];

impl Failure {
    /// EC2's own code.
    pub const THROTTLED: &str = "RequestLimitExceeded";
    pub(crate) const PROFILE_NOT_FOUND: &str = "InstanceProfileNameInvalid";
    pub const TEMPLATE_NOT_FOUND: &str = "LaunchTemplateNotFound";

    pub fn new(reason: &'static str, message: &str) -> Self {
        Self { reason, message: message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned() }
    }

    /// Names the reason for an error, given as AWS's code and message.
    pub fn of(error: &str) -> Self {
        let known = REASONS.iter().find(|(phrases, _)| phrases.iter().all(|phrase| error.contains(phrase)));
        Self::new(known.map_or("LaunchFailed", |(_, reason)| reason), error)
    }
}

#[cfg(test)]
mod tests;
