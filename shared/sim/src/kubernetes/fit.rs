//! Whether a pod fits a node: resources, taints, and anti-affinity between the pods of one node.

use std::iter::Sum;
use std::ops::Add;

use serde_json::Value;

use crate::api::{Object, items, selects, text};

/// CPU in thousandths, memory in bytes, and pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amounts([u64; 3]);

impl Amounts {
    pub fn requested_by(pod: &Object) -> Self {
        let containers = items(&pod["spec"]["containers"]).iter();
        containers.map(|container| Self::read(&container["resources"]["requests"])).sum::<Self>() + Self([0, 0, 1])
    }

    pub fn allocatable_on(node: &Object) -> Self {
        Self::read(&node["status"]["allocatable"])
    }

    fn read(list: &Value) -> Self {
        let [cpu, memory, pods] = ["cpu", "memory", "pods"].map(|name| quantity(&list[name]));
        Self([(cpu * 1000.0).round() as u64, memory as u64, pods as u64])
    }

    /// How many times `request` fits beside `used`.
    pub fn room(self, used: Self, request: Self) -> u64 {
        let counts = (0..3).filter_map(|it| self.0[it].saturating_sub(used.0[it]).checked_div(request.0[it]));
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
        Self([0, 1, 2].map(|it| self.0[it] + other.0[it]))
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

/// `pod` may also be a pod template.
pub(crate) fn tolerates(pod: &Value, taint: &Value) -> bool {
    items(&pod["spec"]["tolerations"]).iter().any(|toleration| {
        let agrees = |field| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
        agrees("key")
            && agrees("effect")
            && (toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]))
    })
}

/// Whether a taint keeps the pod off the node.
pub(super) fn is_repelled(pod: &Value, node: &Object) -> bool {
    node.taints().iter().any(|taint| taint["effect"] != "PreferNoSchedule" && !tolerates(pod, taint))
}

/// Whether either pod refuses to share a node with the other.
pub(crate) fn is_apart_from(pod: &Object, other: &Object) -> bool {
    let refuses = |pod: &Object, other: &Object| {
        let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        items(terms).iter().any(|term| pod.namespace() == other.namespace() && selects(&term["labelSelector"], other))
    };
    refuses(pod, other) || refuses(other, pod)
}
