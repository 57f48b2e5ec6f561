//! Amounts of named resources: requests, capacities and limits.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{AddAssign, SubAssign};

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity::{Quantity, QuantityError};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// Only in a NodePool's limits and usage: each node counts as one.
pub const NODES: &str = "nodes";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const GAUDI: &str = "habana.ai/gaudi";
pub const NEURON: &str = "aws.amazon.com/neuron";
pub const NEURON_CORE: &str = "aws.amazon.com/neuroncore";
pub const ACCELERATORS: [&str; 5] = [NVIDIA_GPU, AMD_GPU, GAUDI, NEURON, NEURON_CORE];
pub const EFA: &str = "vpc.amazonaws.com/efa";
pub const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
pub const PRIVATE_IPV4_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";

/// Quantities by resource name. A missing name reads as zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Resources(BTreeMap<String, Quantity>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("resource {name:?}: {cause}")]
pub struct ResourceError {
    name: String,
    cause: QuantityError,
}

impl Resources {
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a resource list of a Kubernetes object.
    pub fn from_api(list: Option<&BTreeMap<String, ApiQuantity>>) -> Result<Self, ResourceError> {
        let read = |(name, quantity): (&String, &ApiQuantity)| match quantity.try_into() {
            Ok(quantity) => Ok((name.clone(), quantity)),
            Err(cause) => Err(ResourceError { name: name.clone(), cause }),
        };
        list.into_iter().flatten().map(read).collect()
    }

    pub fn get(&self, name: &str) -> Quantity {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// Whether the name is listed, even as zero.
    /// CPU and memory as one figure. On EC2 a CPU costs about as much as 8 GiB.
    pub fn in_cpus(&self) -> f64 {
        self.get(CPU).as_f64() + self.get(MEMORY).as_f64() / (8_u64 << 30) as f64
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn set(&mut self, name: impl Into<String>, quantity: Quantity) {
        self.0.insert(name.into(), quantity);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, quantity)| (name.as_str(), *quantity))
    }

    pub fn without_zeros(&self) -> Self {
        self.iter().filter(|(_, quantity)| !quantity.is_zero()).collect()
    }

    /// Raises each amount to `other`'s where that is greater.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Ord::max);
    }

    /// Whether no amount exceeds what is available. Nothing fits where any available amount is negative.
    pub fn fits_in(&self, available: &Self) -> bool {
        !available.iter().any(|(_, quantity)| quantity.is_negative())
            && self.iter().all(|(name, quantity)| quantity <= available.get(name))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, theirs) in other.iter() {
            match self.0.get_mut(name) {
                Some(ours) => *ours = operation(*ours, theirs),
                None => self.set(name, operation(Quantity::ZERO, theirs)),
            }
        }
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }
}

impl SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours - theirs);
    }
}

impl<Name: Into<String>> FromIterator<(Name, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Quantity)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, quantity)| (name.into(), quantity)).collect())
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(name, quantity)| format!("{name}={quantity}")).join(", "))
    }
}
