//! Savings Plans and Reserved Instances: the cluster's share of each, and what they cover of its on-demand nodes.

mod coverage;
mod reserved;
mod sources;
mod unused;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::coverage::Coverage;
pub use self::sources::{CONFIG_MAP, CommitmentsFile, Inventory, PlanType, ReservedInstances, SavingsPlan};
pub use self::unused::Unused;

/// Ordered as AWS applies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    ZonalReservedInstances,
    RegionalReservedInstances,
    #[serde(rename = "EC2InstanceSavingsPlan")]
    Ec2InstanceSavingsPlan,
    ComputeSavingsPlan,
}

/// The commitments that are in force.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commitments {
    /// In the order in which AWS applies them.
    pub all: Vec<Commitment>,
    /// Why some may be missing. No pod is then moved for a saving, which might only leave a commitment unused.
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commitment {
    pub id: String,
    pub kind: Kind,
    /// The cluster's share: dollars an hour of a plan, or a number of Reserved Instances.
    pub amount: f64,
    terms: Terms,
}

#[derive(Clone, Debug, PartialEq)]
enum Terms {
    Reserved { instance_type: String, zone: Option<String> },
    Plan { family: Option<String>, discount: Option<f64>, rates: BTreeMap<String, f64> },
}

/// An on-demand Linux instance with default tenancy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage<'a> {
    pub instance_type: &'a str,
    pub zone: &'a str,
    /// The on-demand price, in dollars an hour.
    pub price: f64,
    /// The same as a NodeOverlay states it, which is what covering the instance saves.
    pub stated_price: f64,
}

impl Kind {
    pub fn is_savings_plan(self) -> bool {
        self >= Self::Ec2InstanceSavingsPlan
    }
}

impl Commitment {
    /// How much of [`Self::amount`] the whole instance takes. `None` if the commitment does not apply to it.
    pub fn charge(&self, usage: Usage) -> Option<f64> {
        match &self.terms {
            Terms::Reserved { instance_type, zone: Some(zone) } => {
                (instance_type == usage.instance_type && zone == usage.zone).then_some(1.0)
            }
            Terms::Reserved { instance_type, zone: None } => {
                reserved::instances_taken(instance_type, usage.instance_type)
            }
            Terms::Plan { family, discount, rates } => {
                let rate = || rates.get(usage.instance_type).copied().or(discount.map(|it| usage.price * (1.0 - it)));
                family.as_ref().is_none_or(|it| it == family_of(usage.instance_type)).then(rate)?.filter(|it| *it > 0.0)
            }
        }
    }
}

fn family_of(instance_type: &str) -> &str {
    instance_type.split_once('.').map_or(instance_type, |(family, _)| family)
}

#[cfg(test)]
mod tests;
