//! Checks that a NodePool can launch nodes, and parses what planning needs from it.

use fixedbitset::FixedBitSet;
use joiner_core::api::{NodePool, condition};
use joiner_core::catalog::InstanceType;
use joiner_core::keys::{self, NODE_OVERHEAD_PRICE};
use joiner_core::requirements::Requirements;
use joiner_core::text;
use k8s_openapi::api::core::v1::Taint;

use crate::market::{ClassCatalog, Market};
use crate::pool_labels;
use crate::settings::Settings;

const DEFAULT_MAX_SPOT_POOL_SHARE: f64 = 1.0 / 3.0;

/// What a pool pays to keep a workload's replicas apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaSpread {
    Off,
    #[default]
    Preferred,
    Strict,
}

impl ReplicaSpread {
    pub fn parse(text: &str) -> Option<Self> {
        let names = [("off", Self::Off), ("preferred", Self::Preferred), ("strict", Self::Strict)];
        names.into_iter().find(|(name, _)| text.trim().eq_ignore_ascii_case(name)).map(|(_, spread)| spread)
    }

    pub(crate) fn of(pool: &NodePool) -> Self {
        pool.annotation(keys::SPREAD_REPLICAS).and_then(Self::parse).unwrap_or_default()
    }
}

/// Reads a percentage above zero, such as `50%`.
pub fn parse_share(text: &str) -> Option<f64> {
    text::percentage(text).filter(|share| *share > 0.0 && *share <= 1.0)
}

/// A NodePool that can launch nodes, with its requirements parsed.
pub(crate) struct Pool<'a> {
    /// The pool's index among the usable pools.
    pub id: usize,
    pub object: &'a NodePool,
    pub requirements: Requirements,
    pub catalog: &'a ClassCatalog,
    pub weight: i32,
    /// See [`overhead_price`].
    pub overhead_price: f64,
    pub max_spot_pool_share: f64,
    /// The keys with `minValues`, and their minimums.
    pub min_values: Vec<(String, usize)>,
    pub has_strict_min_values: bool,
}

/// The dollars an hour that a pool's annotation adds for each node, on top of the instance's price.
pub fn overhead_price(pool: &NodePool) -> Result<f64, String> {
    let Some(text) = pool.annotation(keys::NODE_OVERHEAD_PRICE) else { return Ok(0.0) };
    let price = text.trim().parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0);
    price.ok_or_else(|| format!("its annotation {NODE_OVERHEAD_PRICE} is {text:?}, not dollars an hour such as 0.02"))
}

impl<'a> Pool<'a> {
    /// The error says why the pool can launch nothing.
    pub fn usable(id: usize, object: &'a NodePool, market: &'a Market, settings: &Settings) -> Result<Self, String> {
        let class = &object.spec.template.spec.node_class_ref;
        if object.is_deleting() {
            return Err("it is being deleted".into());
        }
        if object.spec.replicas.is_some() && !settings.includes_static_pools {
            return Err("it is static: its replicas set the number of its nodes".into());
        }
        object.validate().map_err(|error| error.to_string())?;
        if let Some(unready) = object.condition(condition::READY).filter(|ready| ready.is_false()) {
            return Err(format!("it is not ready: {}", unready.message));
        }
        let catalog = market.catalog(&class.name, Some(object.name())).filter(|_| class.is_ec2());
        let catalog = catalog.ok_or_else(|| format!("its {} {:?} is missing or not ready", class.kind, class.name))?;
        let overhead_price = overhead_price(object)?;
        let requirements = pool_labels::requirements_of(object).map_err(|error| error.to_string())?;
        let min_values = requirements.iter().filter_map(|(key, each)| Some((key.into(), each.min_values()? as usize)));
        Ok(Self {
            id,
            object,
            catalog,
            weight: object.spec.weight.unwrap_or_default(),
            overhead_price,
            max_spot_pool_share: (object.annotation(keys::MAX_SPOT_POOL_SHARE).and_then(parse_share))
                .unwrap_or(DEFAULT_MAX_SPOT_POOL_SHARE),
            min_values: min_values.collect(),
            has_strict_min_values: !settings.relax_min_values,
            requirements,
        })
    }

    pub fn class(&self) -> &'a str {
        &self.object.spec.template.spec.node_class_ref.name
    }

    pub fn taints(&self) -> &'a [Taint] {
        &self.object.spec.template.spec.taints
    }

    /// The types that the pool's requirements allow, whether or not they are available.
    pub fn types(&self) -> FixedBitSet {
        let mut types = self.catalog.no_types();
        types.insert_range(..);
        for (key, wanted) in self.requirements.iter().filter(|(key, _)| InstanceType::decides(key)) {
            types.intersect_with(&self.catalog.types_meeting(key, wanted));
        }
        types
    }
}
