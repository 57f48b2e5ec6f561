//! The resources of a pod or a node.

use std::iter::Sum;
use std::ops::Add;

use serde_json::Value;

/// CPU in thousandths, memory in bytes, pods, and ephemeral storage in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amounts([u64; 4]);

impl Amounts {
    /// What a pod requests, or what a node has allocatable.
    pub(super) fn of(object: &Value) -> Self {
        match object["spec"]["containers"].as_array() {
            Some(all) => {
                all.iter().map(|it| Self::read(&it["resources"]["requests"])).sum::<Self>() + Self([0, 0, 1, 0])
            }
            None => Self::read(&object["status"]["allocatable"]),
        }
    }

    fn read(list: &Value) -> Self {
        let [cpu, memory, pods, storage] =
            ["cpu", "memory", "pods", "ephemeral-storage"].map(|name| quantity(&list[name]));
        Self([(cpu * 1000.0).round() as u64, memory as u64, pods as u64, storage as u64])
    }

    /// How many times `request` fits beside `used`.
    pub fn room(self, used: Self, request: Self) -> u64 {
        let counts = (0..4).filter_map(|it| self.0[it].saturating_sub(used.0[it]).checked_div(request.0[it]));
        counts.min().unwrap_or(0)
    }

    /// The percentage of CPU and memory that is free, as kube-scheduler's `LeastAllocated` scores it.
    pub fn free_percent(self, used: Self) -> u64 {
        (0..2).map(|it| 50 * self.0[it].saturating_sub(used.0[it]) / self.0[it].max(1)).sum()
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([0, 1, 2, 3].map(|it| self.0[it] + other.0[it]))
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Zero if it is missing.
pub(crate) fn quantity(value: &Value) -> f64 {
    let Some(text) = value.as_str() else { return value.as_f64().unwrap_or(0.0) };
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit {
        "" => 1.0,
        "m" => 0.001,
        "Ki" => 1024.0,
        "Mi" => 1024.0 * 1024.0,
        "Gi" => 1024.0 * 1024.0 * 1024.0,
        _ => panic!("the simulator does not know the unit of {text}"),
    };
    number.parse::<f64>().expect("a quantity starts with a number") * factor
}
