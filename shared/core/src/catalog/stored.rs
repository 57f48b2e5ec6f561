//! The catalog as it is cached: a region's instance types, where they are offered, and what they cost.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use flate2::read::GzDecoder;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{CapacityType, TypeFacts, estimate};
use crate::api::NodeClaim;
use crate::{duration, labels};

const REFRESH_EVERY: SignedDuration = SignedDuration::from_hours(12);
/// Spot prices move during the day. This leaves time for the next sweep, so that none gets older than an hour.
const REFRESH_SPOT_EVERY: SignedDuration = SignedDuration::from_mins(55);
/// Keeps an account that cannot reach a source from asking it every minute.
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// Dollars an hour, by instance type and then zone.
pub type ZonalPrices = BTreeMap<String, BTreeMap<String, f64>>;

/// A region's instance types and prices. [`Catalog::resolve`] applies a node class to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Catalog {
    version: FormatVersion,
    pub region: String,
    pub zones: Vec<Zone>,
    /// Sorted by name.
    pub(super) types: Vec<TypeFacts>,
    /// The zones that offer each type.
    pub(super) offered: BTreeMap<String, BTreeSet<String>>,
    /// Empty until first read; estimates serve until then.
    on_demand: BTreeMap<String, f64>,
    spot: ZonalPrices,
    /// If set, it replaces both on-demand and spot prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) price_file: Option<FilePrices>,
    pub(super) reservation_counts: BTreeMap<String, u32>,
    /// When each zonal shift ends, by zone ID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) shifts: BTreeMap<String, Timestamp>,
    /// When each [`Source`] is next due, by its name.
    due: BTreeMap<String, Timestamp>,
    /// When each last gave a good answer.
    read: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FormatVersion(u32);

impl Default for FormatVersion {
    fn default() -> Self {
        Self(1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Zone {
    pub name: String,
    /// Empty where it is not known: IDs differ from account to account.
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FilePrices {
    pub(super) on_demand: ZonalPrices,
    pub(super) spot: ZonalPrices,
}

/// A part of the catalog that is read from AWS on its own schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum Source {
    InstanceTypes,
    OnDemandPrices,
    SpotPrices,
}

impl Source {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// An empty answer from AWS. It is rejected, so that it cannot wipe out the catalog.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("AWS listed no {0}")]
pub struct EmptyAnswer(&'static str);

impl Catalog {
    /// Every type that was known at build time, in three zones of us-east-1, at estimated prices.
    pub fn built_in() -> Self {
        let json = io::read_to_string(GzDecoder::new(&include_bytes!("built_in.json.gz")[..])).unwrap_or_default();
        let types: Vec<TypeFacts> = serde_json::from_str(&json).expect("a test reads this very file");
        let zones = BTreeSet::from(["us-east-1a", "us-east-1b", "us-east-1c"].map(String::from));
        Self {
            region: "us-east-1".into(),
            offered: types.iter().map(|facts| (facts.name.clone(), zones.clone())).collect(),
            zones: zones.into_iter().map(|name| Zone { name, id: String::new() }).collect(),
            types,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    /// What a launched claim's instance costs today. A reservation is paid for already, and has no price here.
    pub fn price_of(&self, claim: &NodeClaim) -> Option<f64> {
        let name = claim.label(labels::INSTANCE_TYPE)?;
        let facts = self.types.iter().find(|facts| facts.name == name)?;
        let market = claim.label(labels::CAPACITY_TYPE)?.parse().ok().filter(|it| *it != CapacityType::Reserved)?;
        self.price(facts, claim.label(labels::ZONE)?, market)
    }

    pub fn vcpus(&self, instance_type: &str) -> Option<u32> {
        let at = self.types.binary_search_by(|facts| facts.name.as_str().cmp(instance_type)).ok()?;
        Some(self.types[at].vcpus)
    }

    pub fn prices_are_estimates(&self) -> bool {
        self.price_file.is_none() && self.on_demand.is_empty()
    }

    /// Whether on-demand or spot prices are still estimates, since no read of them has succeeded.
    pub fn has_unread_prices(&self) -> bool {
        self.price_file.is_none() && (self.on_demand.is_empty() || self.spot.is_empty())
    }

    /// How many more instances each capacity reservation takes. One that is left out takes none.
    pub fn set_reservation_counts(&mut self, counts: BTreeMap<String, u32>) {
        self.reservation_counts = counts;
    }

    pub fn reservation_counts(&self) -> &BTreeMap<String, u32> {
        &self.reservation_counts
    }

    pub fn is_due(&self, source: Source, now: Timestamp) -> bool {
        // Nothing can launch without instance types, so they are asked for at every chance.
        self.is_empty() || self.due.get(source.name()).is_none_or(|due| *due <= now)
    }

    /// When the source last gave a good answer, if the catalog knows.
    pub fn last_read(&self, source: Source) -> Option<Timestamp> {
        self.read.get(source.name()).copied()
    }

    /// Keeps what the source last gave, and tries again soon.
    pub fn refresh_failed(&mut self, source: Source, now: Timestamp) {
        self.schedule(source, now, RETRY_AFTER);
    }

    pub fn refresh_types(
        &mut self,
        mut zones: Vec<Zone>,
        mut types: Vec<TypeFacts>,
        offered: BTreeMap<String, BTreeSet<String>>,
        now: Timestamp,
    ) -> Result<(), EmptyAnswer> {
        require(!zones.is_empty(), "zones")?;
        require(!types.is_empty(), "instance types")?;
        require(!offered.is_empty(), "instance type offerings")?;
        zones.sort();
        types.sort_by(|a, b| a.name.cmp(&b.name));
        types.dedup_by(|a, b| a.name == b.name);
        (self.zones, self.types, self.offered) = (zones, types, offered);
        self.refreshed(Source::InstanceTypes, now);
        Ok(())
    }

    /// Merges new prices into the old, so that a type missing from one answer keeps its last price.
    pub fn refresh_on_demand(&mut self, mut prices: BTreeMap<String, f64>, now: Timestamp) -> Result<(), EmptyAnswer> {
        prices.retain(|_, price| is_price(*price));
        require(!prices.is_empty(), "on-demand prices")?;
        self.on_demand.extend(prices);
        self.refreshed(Source::OnDemandPrices, now);
        Ok(())
    }

    pub fn refresh_spot(&mut self, mut prices: ZonalPrices, now: Timestamp) -> Result<(), EmptyAnswer> {
        prices.values_mut().for_each(|zones| zones.retain(|_, price| is_price(*price)));
        require(prices.values().any(|zones| !zones.is_empty()), "spot prices")?;
        for (name, zones) in prices {
            self.spot.entry(name).or_default().extend(zones);
        }
        self.refreshed(Source::SpotPrices, now);
        Ok(())
    }

    fn refreshed(&mut self, source: Source, now: Timestamp) {
        self.read.insert(source.name().into(), now);
        self.schedule(source, now, if source == Source::SpotPrices { REFRESH_SPOT_EVERY } else { REFRESH_EVERY });
    }

    fn schedule(&mut self, source: Source, now: Timestamp, wait: SignedDuration) {
        self.due.insert(source.name().into(), duration::after(now, wait));
    }

    /// The price of a spot or on-demand instance, if one is sold in the zone.
    pub(super) fn price(&self, facts: &TypeFacts, zone: &str, capacity_type: CapacityType) -> Option<f64> {
        let zonal = |prices: &ZonalPrices| prices.get(&facts.name)?.get(zone).copied();
        let is_spot = capacity_type == CapacityType::Spot;
        match &self.price_file {
            Some(file) => zonal(if is_spot { &file.spot } else { &file.on_demand }),
            None if !is_spot => self.on_demand_price(facts).filter(|_| facts.on_demand),
            None if !facts.spot => None,
            None if !self.spot.is_empty() => zonal(&self.spot),
            None if self.on_demand.is_empty() => {
                Some((estimate::on_demand_price(facts) * estimate::SPOT_SHARE * 1e5).round() / 1e5)
            }
            // Spot never costs more than on-demand.
            None => self.on_demand_price(facts),
        }
    }

    fn on_demand_price(&self, facts: &TypeFacts) -> Option<f64> {
        if self.on_demand.is_empty() {
            return Some(estimate::on_demand_price(facts));
        }
        self.on_demand.get(&facts.name).copied()
    }
}

pub(super) fn is_price(price: f64) -> bool {
    price.is_finite() && price > 0.0
}

fn require(listed: bool, what: &'static str) -> Result<(), EmptyAnswer> {
    if listed { Ok(()) } else { Err(EmptyAnswer(what)) }
}
