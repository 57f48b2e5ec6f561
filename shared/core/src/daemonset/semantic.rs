//! Equality of Kubernetes values by meaning.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use kube_core::Selector;
use schemars::{JsonSchema, schema_for};
use serde::Serialize;
use serde_json::{Value, json};

use crate::quantity::Quantity;

/// Kubernetes embeds these by value in a pod template, so the API server writes `{}` where a manifest has nothing.
const EMBEDDED: [&str; 2] = [".ResourceRequirements", ".ObjectMeta"];

/// Deep equality in which quantities compare by value, times as instants at their stored precision, and an absent
/// list or map equals an empty one. An empty structure, such as the selector that matches everything, is not absent.
///
/// The type's schema tells a quantity from text, and is built anew on each call: keep this out of hot loops.
pub fn semantic_eq<T: Serialize + JsonSchema>(a: &T, b: &T) -> bool {
    let schema = schema_for!(T).to_value();
    let meaning = |value| serde_json::to_value(value).map(|value| normalise(value, &schema, &schema));
    matches!((meaning(a), meaning(b)), (Ok(a), Ok(b)) if a == b)
}

/// Whether two label selectors have the same string form, whatever the order of their terms.
pub fn selectors_eq(a: &Selector, b: &Selector) -> bool {
    let terms = |selector: &Selector| {
        let mut terms: Vec<_> = selector.clone().into_iter().map(|term| term.to_string()).collect();
        terms.sort_unstable();
        terms
    };
    terms(a) == terms(b)
}

/// Rewrites the value so that equal meanings are equal JSON, with `null` for whatever counts as absent.
fn normalise(value: Value, schema: &Value, root: &Value) -> Value {
    let reference = schema["$ref"].as_str().or(schema["anyOf"][0]["$ref"].as_str());
    let type_name = reference.or(schema["title"].as_str()).unwrap_or_default();
    let schema = reference.and_then(|path| root.pointer(path.strip_prefix('#')?)).unwrap_or(schema);
    match value {
        Value::String(text) if type_name.ends_with(&*ApiQuantity::schema_name()) => {
            let amount = if text.is_empty() { Ok(Quantity::ZERO) } else { text.parse() };
            // Units and remainder, since a quantity prints in the notation that it was read in.
            amount.map_or(Value::String(text), |amount| {
                json!([amount.units(), (amount - Quantity::from_units(amount.units())).as_f64()])
            })
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.into_iter().map(|item| normalise(item, &schema["items"], root)).collect(),
        Value::Object(mut fields) => {
            let entry_schema = schema.get("additionalProperties");
            for (name, field) in &mut fields {
                *field = normalise(field.take(), entry_schema.unwrap_or(&schema["properties"][name]), root);
            }
            fields.retain(|_, field| entry_schema.is_some() || !field.is_null());
            let may_be_absent = entry_schema.is_some() || EMBEDDED.iter().any(|name| type_name.ends_with(name));
            if fields.is_empty() && may_be_absent { Value::Null } else { Value::Object(fields) }
        }
        other => other,
    }
}
