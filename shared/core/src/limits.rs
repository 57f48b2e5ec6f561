//! The limits on all NodePools together, from the ConfigMap [`CONFIG_MAP`].

use std::collections::BTreeMap;

use itertools::Itertools;
use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::quantity::Quantity;
use crate::resources::{AMD_GPU, CPU, MEMORY, NVIDIA_GPU, Resources};

pub const CONFIG_MAP: &str = "joiner-limits";
/// Prices are counted in whole millionths of a dollar.
const MICRO: f64 = 1e6;
const GIB: f64 = (1_u64 << 30) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase", ascii_case_insensitive)]
pub enum Limit {
    Cpu,
    Memory,
    Gpus,
    Nodes,
    PricePerHour,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterLimits {
    /// In the units of [`Limit::charge`].
    pub amounts: BTreeMap<Limit, i64>,
    /// Why the ConfigMap cannot be read. A mistyped limit must not lift itself, so nothing is launched meanwhile.
    pub fault: Option<String>,
}

impl Limit {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What a node with this capacity and instance price takes of the limit.
    pub fn charge(self, capacity: &Resources, price: f64) -> i64 {
        match self {
            Self::Cpu => capacity.get(CPU).millis(),
            Self::Memory => capacity.get(MEMORY).units(),
            Self::Gpus => (capacity.get(NVIDIA_GPU) + capacity.get(AMD_GPU)).units(),
            Self::Nodes => 1,
            Self::PricePerHour => (price * MICRO).round() as i64,
        }
    }

    /// In CPUs, bytes, GPUs, nodes or dollars an hour.
    pub fn number(self, amount: i64) -> f64 {
        match self {
            Self::Cpu => amount as f64 / 1000.0,
            Self::PricePerHour => amount as f64 / MICRO,
            Self::Memory | Self::Gpus | Self::Nodes => amount as f64,
        }
    }

    pub fn show(self, amount: i64) -> String {
        match self {
            Self::Memory => format!("{:.1}Gi", amount as f64 / GIB),
            Self::PricePerHour => format!("${:.4}", self.number(amount)),
            Self::Cpu | Self::Gpus | Self::Nodes => self.number(amount).to_string(),
        }
    }

    fn parse(self, text: &str) -> Result<i64, &'static str> {
        let quantity = || text.parse::<Quantity>().ok().filter(|it| !it.is_negative());
        match self {
            Self::Cpu => quantity().map(Quantity::millis).ok_or("a quantity such as 1000"),
            Self::Memory => quantity().map(Quantity::units).ok_or("a quantity such as 4000Gi"),
            Self::Gpus | Self::Nodes => text.parse::<u32>().map(i64::from).map_err(|_| "a whole number"),
            Self::PricePerHour => {
                let price = text.trim_start_matches('$').parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
                price.map(|price| self.charge(&Resources::new(), price)).ok_or("dollars an hour such as 12.50")
            }
        }
    }
}

impl ClusterLimits {
    /// Takes the ConfigMap's data.
    pub fn parse(data: &BTreeMap<String, String>) -> Self {
        let entry = |(key, text): (&String, &String)| {
            let known = || Limit::VARIANTS.iter().map(|it| it.name()).join(", ");
            let limit: Limit = key.parse().map_err(|_| format!("{key:?} is none of {}", known()))?;
            let amount = limit.parse(text.trim()).map_err(|wanted| format!("{key} must be {wanted}, not {text:?}"))?;
            Ok((limit, amount))
        };
        let parsed: Result<BTreeMap<_, _>, String> = data.iter().map(entry).collect();
        match parsed {
            Ok(amounts) if amounts.len() == data.len() => Self { amounts, fault: None },
            Ok(_) => Self { fault: Some("it sets a limit twice, in different letter case".into()), ..Self::default() },
            Err(fault) => Self { fault: Some(fault), ..Self::default() },
        }
    }

    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(data: &[(&str, &str)]) -> ClusterLimits {
        ClusterLimits::parse(&data.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
    }

    #[test]
    fn limits_are_read_as_people_type_them() {
        let limits = parse(&[("CPU", "1k\r\n"), ("memory", " 2Ti"), ("gpus", "0"), ("priceperhour", "$12.50")]);
        let shown = limits.amounts.iter().map(|(limit, amount)| format!("{} {}", limit.name(), limit.show(*amount)));
        assert_eq!(shown.collect_vec(), ["cpu 1000", "memory 2048.0Gi", "gpus 0", "pricePerHour $12.5000"]);
    }

    #[test]
    fn a_mistake_is_named() {
        let cases: [(&[_], _); 4] = [
            (&[("cpus", "8")], "\"cpus\" is none of cpu, memory, gpus, nodes, pricePerHour"),
            (&[("nodes", "-1")], "nodes must be a whole number, not \"-1\""),
            (&[("pricePerHour", "1,50")], "pricePerHour must be dollars an hour such as 12.50, not \"1,50\""),
            (&[("cpu", "8"), ("CPU", "9")], "it sets a limit twice, in different letter case"),
        ];
        for (data, expected) in cases {
            assert_eq!(parse(data).fault.as_deref(), Some(expected));
        }
    }
}
