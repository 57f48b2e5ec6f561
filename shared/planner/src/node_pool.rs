//! Checks that a NodePool can launch nodes, and parses what planning needs from it.

use fixedbitset::FixedBitSet;
use joiner_core::api::{NodePool, condition};
use joiner_core::catalog::InstanceType;
use joiner_core::keys::{self, NODE_OVERHEAD_PRICE};
use joiner_core::requirements::Requirements;
use k8s_openapi::api::core::v1::Taint;

use crate::market::{ClassCatalog, Market};
use crate::pool_labels;
use crate::settings::Settings;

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
        if object.spec.replicas.is_some() {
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
