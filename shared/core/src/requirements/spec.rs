//! A requirement as NodePools and NodeClaims spell it.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Kubernetes' node selector operators, and Karpenter's `Gte` and `Lte`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
    /// Kept as text, so that the object can still be read and its fault reported.
    #[serde(untagged)]
    #[strum(default)]
    Unknown(String),
}

/// A rule on one node label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequirementSpec {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    #[schemars(with = "String", extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]))]
    pub operator: Operator,
    /// The values for `In` and `NotIn`, or the one integer of a comparison.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// How many distinct values a node's instance types must offer between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 50))]
    pub min_values: Option<u32>,
}

impl RequirementSpec {
    pub fn new<V: Into<String>>(key: &str, operator: Operator, values: impl IntoIterator<Item = V>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().map(Into::into).collect(), min_values: None }
    }
}

impl From<&NodeSelectorRequirement> for RequirementSpec {
    fn from(term: &NodeSelectorRequirement) -> Self {
        Self::new(&term.key, term.operator.as_str().into(), term.values.iter().flatten())
    }
}
