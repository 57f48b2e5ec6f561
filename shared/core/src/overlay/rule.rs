//! One overlay, checked and parsed.

use crate::api::{ClassKind, FIXED_RESOURCES, MAX_OVERLAY_WEIGHT, NodeOverlay, NodePool, syntax};
use crate::catalog::{CapacityType, InstanceType, Offering};
use crate::labels;
use crate::requirements::{Operator, RequirementSpec, Requirements};
use crate::resources::Resources;

/// A free offering keeps this share of its price, so that small types stay ahead of large ones, and reservations
/// ahead of both.
const MIN_SHARE: f64 = 1e-6;
/// More than any instance costs, and small enough that sums of prices are finite.
const MAX_AMOUNT: f64 = 1e9;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rule {
    pub name: String,
    pub weight: i32,
    pub price: Option<PriceChange>,
    pub capacity: Resources,
    requirements: Requirements,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PriceChange {
    To(f64),
    By(f64),
    ByPercent(f64),
}

impl Rule {
    /// The error names the field at fault.
    pub fn of(overlay: &NodeOverlay) -> Result<Self, String> {
        let spec = &overlay.spec;
        for (index, requirement) in spec.requirements.iter().enumerate() {
            check(requirement).map_err(|fault| format!("spec.requirements[{index}]: {fault}"))?;
        }
        let requirements =
            Requirements::from_specs(&spec.requirements).map_err(|fault| format!("spec.requirements: {fault}"))?;
        if let Some(weight) = spec.weight.filter(|weight| !(1..=MAX_OVERLAY_WEIGHT).contains(weight)) {
            return Err(format!("spec.weight: {weight} is not between 1 and {MAX_OVERLAY_WEIGHT}"));
        }
        for (name, amount) in spec.capacity.iter() {
            if FIXED_RESOURCES.contains(&name) || name == crate::resources::NODES || !syntax::is_qualified_name(name) {
                return Err(format!("spec.capacity: {name:?} is not an extended resource"));
            } else if amount.is_negative() {
                return Err(format!("spec.capacity: the amount of {name} is negative"));
            }
        }
        let price = match (spec.price.as_deref(), spec.price_adjustment.as_deref()) {
            (Some(_), Some(_)) => return Err("spec: price and priceAdjustment exclude each other".into()),
            (Some(text), None) => Some(
                amount(text).map(PriceChange::To).ok_or(format!("spec.price: {text:?} is not a price such as 0.12"))?,
            ),
            (None, Some(text)) => Some(PriceChange::adjustment(text).ok_or(format!(
                "spec.priceAdjustment: {text:?} is not a signed amount, or a signed percentage of at least -100%"
            ))?),
            (None, None) => None,
        };
        let (name, weight) = (overlay.name().into(), spec.weight.unwrap_or_default());
        Ok(Self { name, weight, price, capacity: spec.capacity.clone(), requirements })
    }

    /// By the labels that neither the type nor the offering decides.
    pub fn selects_pool(&self, pool: &NodePool) -> bool {
        let template = &pool.spec.template;
        let label = |key| match key {
            labels::NODE_POOL => Some(pool.name()),
            _ if key == ClassKind::served().key => Some(template.spec.node_class_ref.name.as_str()),
            _ => template.metadata.labels.get(key).map(String::as_str),
        };
        let own =
            self.requirements.iter().filter(|(key, _)| !InstanceType::decides(key) && !Offering::KEYS.contains(key));
        own.into_iter().all(|(key, wanted)| wanted.matches(label(key)))
    }

    pub fn selects_type(&self, instance_type: &InstanceType) -> bool {
        instance_type.is_compatible(&self.requirements) && instance_type.offerings.iter().any(|it| self.selects(it))
    }

    pub fn selects(&self, offering: &Offering) -> bool {
        offering.is_compatible(&self.requirements)
    }

    /// For two rules that both select the type.
    pub fn contradicts(&self, other: &Self, instance_type: &InstanceType) -> bool {
        let share_an_offering = || instance_type.offerings.iter().any(|it| self.selects(it) && other.selects(it));
        self.weight == other.weight
            && (self.capacity.iter().any(|(name, _)| other.capacity.contains(name))
                || (self.price.is_some() && other.price.is_some() && share_an_offering()))
    }
}

impl PriceChange {
    fn adjustment(text: &str) -> Option<Self> {
        let (sign, rest) =
            text.strip_prefix('+').map(|it| (1.0, it)).or(text.strip_prefix('-').map(|it| (-1.0, it)))?;
        match rest.strip_suffix('%') {
            Some(percent) => Some(sign * amount(percent)?).filter(|it| *it >= -100.0).map(Self::ByPercent),
            None => Some(Self::By(sign * amount(rest)?)),
        }
    }

    pub fn applied_to(self, price: f64) -> f64 {
        let changed = match self {
            Self::To(amount) => amount,
            Self::By(amount) => price + amount,
            Self::ByPercent(percent) => price * (100.0 + percent) / 100.0,
        };
        changed.max(price * MIN_SHARE)
    }
}

fn amount(text: &str) -> Option<f64> {
    let is_plain = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    text.parse().ok().filter(|amount| is_plain && *amount <= MAX_AMOUNT)
}

fn check(RequirementSpec { key, operator, values, .. }: &RequirementSpec) -> Result<(), String> {
    let is_open = !labels::is_restricted(key) || [labels::NODE_POOL, labels::NODE_CLASS].contains(&key.as_str());
    if !syntax::is_qualified_name(key) || !is_open {
        return Err(format!("the label key {key:?} is invalid or restricted"));
    }
    if let Some(value) = values.iter().find(|value| !syntax::is_label_value(value)) {
        return Err(format!("{value:?} is not a valid value for the label {key}"));
    }
    if matches!(operator, Operator::In | Operator::NotIn) && values.is_empty() {
        return Err(format!("{operator} needs at least one value for {key}"));
    }
    let names_no_market = values.iter().all(|value| value.parse::<CapacityType>().is_err());
    if key == labels::CAPACITY_TYPE && *operator == Operator::In && names_no_market {
        return Err(format!("{key} allows none of on-demand, spot and reserved"));
    }
    Ok(())
}
