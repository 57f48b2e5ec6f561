//! Kubernetes' own matching of a pod to a real node. Unlike [`crate::requirements`], it knows no aliases.

use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PodSpec};

use crate::api::syntax::{is_label_value, is_qualified_name};

/// Whether the pod's node name, node selector and required node affinity all admit the node.
pub(super) fn selects(spec: &PodSpec, node: &Node) -> bool {
    spec.node_name.as_deref().is_none_or(|wanted| wanted.is_empty() || wanted == name(node))
        && spec.node_selector.iter().flatten().all(|(key, value)| label(node, key) == Some(value))
        && super::required_affinity(spec)
            .is_none_or(|required| required.node_selector_terms.iter().any(|term| term_matches(term, node)))
}

/// An empty or malformed term matches nothing.
fn term_matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let expressions = term.match_expressions.as_deref().unwrap_or_default();
    let fields = term.match_fields.as_deref().unwrap_or_default();
    !(expressions.is_empty() && fields.is_empty())
        && expressions.iter().all(|expression| expression_matches(expression, node))
        && fields.iter().all(|field| field_matches(field, node))
}

fn expression_matches(expression: &NodeSelectorRequirement, node: &Node) -> bool {
    let values = expression.values.as_deref().unwrap_or_default();
    if !is_qualified_name(&expression.key) || !values.iter().all(|value| is_label_value(value)) {
        return false;
    }
    let actual = label(node, &expression.key);
    let numbers = |bound: &str| Some((actual?.parse::<i64>().ok()?, bound.parse::<i64>().ok()?));
    match (expression.operator.as_str(), values) {
        ("In", [_, ..]) => actual.is_some_and(|actual| values.contains(actual)),
        ("NotIn", [_, ..]) => actual.is_none_or(|actual| !values.contains(actual)),
        ("Exists", []) => actual.is_some(),
        ("DoesNotExist", []) => actual.is_none(),
        ("Gt", [bound]) => numbers(bound).is_some_and(|(actual, bound)| actual > bound),
        ("Lt", [bound]) => numbers(bound).is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}

fn field_matches(field: &NodeSelectorRequirement, node: &Node) -> bool {
    match (field.key.as_str(), field.operator.as_str(), field.values.as_deref()) {
        ("metadata.name", "In", Some([wanted])) => wanted == name(node),
        ("metadata.name", "NotIn", Some([unwanted])) => unwanted != name(node),
        _ => false,
    }
}

fn name(node: &Node) -> &str {
    node.metadata.name.as_deref().unwrap_or_default()
}

fn label<'a>(node: &'a Node, key: &str) -> Option<&'a String> {
    node.metadata.labels.as_ref()?.get(key)
}
