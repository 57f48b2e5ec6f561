//! What the cluster's Savings Plans and Reserved Instances cover of its nodes, and of new ones.

use joiner_core::catalog::CapacityType;
use joiner_core::commitments::{Commitments, Coverage, Usage};
use joiner_core::labels;

use crate::hosts::Host;
use crate::market::Market;
use crate::supply::{NodeType, Supply};

/// Managed node groups have this label in place of Karpenter's.
const NODE_GROUP_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";

/// Nodes that are leaving count as gone, so that their replacements are planned with what they free.
pub(crate) fn coverage<'a, 'h: 'a>(
    commitments: &Commitments,
    market: &Market,
    hosts: impl IntoIterator<Item = &'a Host<'h>>,
    new: impl IntoIterator<Item = Usage<'a>>,
) -> Coverage {
    let running =
        hosts.into_iter().filter(|host| !host.is_leaving).filter_map(|host| usage(market, |key| host.label(key)));
    commitments.apply(running.chain(new))
}

/// `None` for a node that no commitment applies to. An instance in a capacity reservation is billed as on-demand.
fn usage<'a>(market: &Market, label: impl Fn(&str) -> Option<&'a str>) -> Option<Usage<'a>> {
    let is_on_demand = match label(labels::CAPACITY_TYPE) {
        Some(capacity_type) => capacity_type != CapacityType::Spot.as_str(),
        None => label(NODE_GROUP_CAPACITY_TYPE) == Some("ON_DEMAND"),
    };
    let is_plain = label(labels::OS) != Some("windows") && label(labels::INSTANCE_TENANCY) != Some("dedicated");
    let (instance_type, zone) =
        label(labels::INSTANCE_TYPE).zip(label(labels::ZONE)).filter(|_| is_on_demand && is_plain)?;
    let price = market.price(instance_type, zone, CapacityType::OnDemand)?;
    let overlaid = label(labels::NODE_POOL).and_then(|pool| market.overlaid_on_demand_price(pool, instance_type, zone));
    Some(Usage { instance_type, zone, price, stated_price: overlaid.unwrap_or(price) })
}

impl<'a> Supply<'a> {
    /// `None` also in a capacity reservation, which is paid for whether or not it is used.
    pub fn usage(&self, node_type: NodeType) -> Option<Usage<'a>> {
        let (target, instance_type) = (&self.targets[node_type.target], self.instance_type(node_type));
        if target.offerings.sample.capacity_type != CapacityType::OnDemand {
            return None;
        }
        let tenancy = target.label(labels::INSTANCE_TENANCY);
        let is_dedicated =
            tenancy == Some("dedicated") || !target.pool.requirements.allows(labels::INSTANCE_TENANCY, "default");
        usage(self.market, |key| match key {
            labels::INSTANCE_TYPE => Some(&instance_type.name),
            labels::INSTANCE_TENANCY => is_dedicated.then_some("dedicated"),
            labels::NODE_POOL => Some(target.pool.object.name()),
            labels::OS => instance_type.requirements.single_value(key),
            _ => target.offerings.sample.label(key),
        })
    }
}
