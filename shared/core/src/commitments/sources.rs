//! Where commitments come from: the user's file, in the ConfigMap [`CONFIG_MAP`], and the account.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Commitment, Commitments, Kind, Terms};
use crate::text;

pub const CONFIG_MAP: &str = "joiner-commitments";
const MAX_ENTRIES: usize = 500;

/// Whole commitments, before the cluster's share is taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    pub savings_plans: Vec<SavingsPlan>,
    pub reserved_instances: Vec<ReservedInstances>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SavingsPlan {
    pub id: String,
    #[serde(rename = "type")]
    pub plan_type: PlanType,
    /// Dollars an hour.
    pub commitment: f64,
    pub family: Option<String>,
    /// Off the on-demand price, for the types that `rates` leaves out.
    #[serde(default, skip_serializing, deserialize_with = "percentage")]
    pub discount: Option<f64>,
    /// Dollars an hour, by instance type.
    #[serde(default)]
    pub rates: BTreeMap<String, f64>,
    #[serde(default, deserialize_with = "time_or_date")]
    pub end: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlanType {
    #[serde(alias = "compute")]
    Compute,
    #[serde(rename = "EC2Instance", alias = "ec2instance", alias = "ec2Instance")]
    Ec2Instance,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReservedInstances {
    pub id: String,
    pub instance_type: String,
    pub count: u32,
    /// `None` for regional ones.
    pub zone: Option<String>,
    #[serde(default, deserialize_with = "time_or_date")]
    pub end: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CommitmentsFile {
    /// Whether the account's own commitments count too.
    pub from_account: bool,
    #[serde(deserialize_with = "percentage")]
    share: Option<f64>,
    /// By ID, in place of `share`.
    shares: BTreeMap<String, Share>,
    savings_plans: Vec<SavingsPlan>,
    reserved_instances: Vec<ReservedInstances>,
    /// Why the file cannot be read.
    #[serde(skip)]
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
struct Share(#[serde(deserialize_with = "percentage")] Option<f64>);

fn percentage<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let text = String::deserialize(from)?;
    let share = text::percentage(&text).filter(|it| *it <= 1.0);
    share.map(Some).ok_or_else(|| D::Error::custom(format!("{text:?} is not a percentage from 0% to 100%")))
}

fn time_or_date<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    let Some(text) = Option::<String>::deserialize(from)? else { return Ok(None) };
    let midnight = || Some(text.parse::<Date>().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    let time = text.parse().ok().or_else(midnight);
    time.map(Some).ok_or_else(|| D::Error::custom(format!("{text:?} is not a date such as 2028-01-31")))
}

impl CommitmentsFile {
    /// Takes the ConfigMap's data. Its one key may have any name, as `kubectl create configmap --from-file` gives it.
    pub fn in_config_map(data: &BTreeMap<String, String>) -> Self {
        let parsed = match Vec::from_iter(data.values())[..] {
            [text] => Self::parse(text),
            _ => Err(format!("it must hold one file, not {}", data.len())),
        };
        parsed.unwrap_or_else(|fault| Self { fault: Some(fault), ..Self::default() })
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let mut file: Self = text::from_yaml(text)?;
        let entries = file.savings_plans.len() + file.reserved_instances.len();
        if entries > MAX_ENTRIES {
            return Err(format!("{entries} commitments are more than the limit of {MAX_ENTRIES}"));
        }
        if file.from_account && file.share.is_none() {
            return Err("fromAccount needs a share: how much of the account's commitments is this cluster's".into());
        }
        file.savings_plans.iter_mut().try_for_each(|it| it.tidy().map_err(|fault| format!("{}: {fault}", it.id)))?;
        file.reserved_instances
            .iter_mut()
            .try_for_each(|it| it.tidy().map_err(|fault| format!("{}: {fault}", it.id)))?;
        let mut ids = BTreeSet::new();
        let listed = file.savings_plans.iter().map(|it| &it.id).chain(file.reserved_instances.iter().map(|it| &it.id));
        if let Some(id) = listed.into_iter().find(|id| !ids.insert(*id)) {
            return Err(format!("{id} is listed twice"));
        }
        if let Some(id) = file.shares.keys().find(|id| !file.from_account && !ids.contains(id)) {
            return Err(format!("shares names {id}, which is not listed"));
        }
        Ok(file)
    }

    /// `account` is `None` until it has been read. An entry of the file replaces the account's with the same ID.
    pub fn resolve(&self, account: Option<&Inventory>, now: Timestamp) -> Commitments {
        let (none, unread) = (Inventory::default(), self.from_account && account.is_none());
        let account = account.filter(|_| self.from_account).unwrap_or(&none);
        let plans = self.savings_plans.iter().chain(&account.savings_plans).map(|it| (it.whole(), it.end));
        let reserved = self.reserved_instances.iter().chain(&account.reserved_instances).map(|it| (it.whole(), it.end));
        let (mut all, mut ids) = (Vec::new(), BTreeSet::new());
        for (mut commitment, end) in plans.chain(reserved) {
            commitment.amount *= self.shares.get(&commitment.id).map_or(self.share, |it| it.0).unwrap_or(1.0);
            if ids.insert(commitment.id.clone()) && commitment.amount > 0.0 && end.is_none_or(|end| now < end) {
                all.push(commitment);
            }
        }
        all.sort_by(|a, b| (a.kind, &a.id).cmp(&(b.kind, &b.id)));
        let fault = self.fault.as_ref().map(|fault| format!("the ConfigMap {CONFIG_MAP} cannot be read: {fault}"));
        Commitments { all, doubt: fault.or(unread.then(|| "the account's commitments have not been read".into())) }
    }
}

impl SavingsPlan {
    fn tidy(&mut self) -> Result<(), &'static str> {
        self.family = self.family.as_ref().map(|it| it.to_lowercase());
        self.rates = self.rates.iter().map(|(name, rate)| (name.to_lowercase(), *rate)).collect();
        let is_price = |price: &f64| price.is_finite() && *price > 0.0;
        Err(match (self.plan_type, &self.family) {
            (PlanType::Ec2Instance, None) => "an EC2Instance plan needs a family, such as m6a",
            (PlanType::Compute, Some(_)) => "a Compute plan has no family",
            (_, Some(family)) if family.contains('.') => "its family has a size; write m6a, not m6a.large",
            _ if self.rates.is_empty() && self.discount.is_none() => "it needs rates, or a discount such as 28%",
            _ if self.discount == Some(1.0) => "its discount must be below 100%",
            _ if !self.rates.values().chain([&self.commitment]).all(is_price) => {
                "its commitment and its rates must be dollars an hour, above zero"
            }
            _ => return Ok(()),
        })
    }

    fn whole(&self) -> Commitment {
        let kind = match self.plan_type {
            PlanType::Compute => Kind::ComputeSavingsPlan,
            PlanType::Ec2Instance => Kind::Ec2InstanceSavingsPlan,
        };
        let terms = Terms::Plan { family: self.family.clone(), discount: self.discount, rates: self.rates.clone() };
        Commitment { id: self.id.clone(), kind, amount: self.commitment, terms }
    }
}

impl ReservedInstances {
    fn tidy(&mut self) -> Result<(), &'static str> {
        (self.instance_type, self.zone) =
            (self.instance_type.to_lowercase(), self.zone.as_ref().map(|it| it.to_lowercase()));
        self.instance_type.contains('.').then_some(()).ok_or("its instanceType needs a size, as in m6a.large")
    }

    fn whole(&self) -> Commitment {
        let kind = if self.zone.is_some() { Kind::ZonalReservedInstances } else { Kind::RegionalReservedInstances };
        let terms = Terms::Reserved { instance_type: self.instance_type.clone(), zone: self.zone.clone() };
        Commitment { id: self.id.clone(), kind, amount: self.count.into(), terms }
    }
}
