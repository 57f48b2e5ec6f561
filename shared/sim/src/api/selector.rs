//! Label and field selectors.

use serde_json::Value;

use super::{Kind, Object, Refusal, items, text};

#[derive(Clone, Default)]
pub(super) struct Selector {
    pub namespace: Option<String>,
    labels: Vec<Term>,
    fields: Vec<Term>,
}

#[derive(Clone)]
struct Term {
    key: String,
    /// With none, the key need only exist.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Term {
    fn parse(term: &str) -> Self {
        let forms = [("!=", true), ("==", false), ("=", false), (" notin ", true), (" in ", false)];
        for (operator, is_negated) in forms {
            if let Some((key, values)) = term.split_once(operator) {
                let values = values.trim().trim_matches(['(', ')']).split(',').map(|it| it.trim().to_owned());
                return Self { key: key.trim().into(), values: Some(values.collect()), is_negated };
            }
        }
        Self { key: term.trim_start_matches('!').into(), values: None, is_negated: term.starts_with('!') }
    }

    fn matches(&self, value: Option<&str>) -> bool {
        let is_listed = |value| self.values.as_ref().is_none_or(|all| all.iter().any(|it| it == value));
        value.is_some_and(is_listed) != self.is_negated
    }
}

fn terms(selector: &str) -> Vec<Term> {
    let mut is_in_set = false;
    let is_separator = |character| {
        is_in_set = character == '(' || (is_in_set && character != ')');
        character == ',' && !is_in_set
    };
    selector.split(is_separator).filter(|it| !it.is_empty()).map(Term::parse).collect()
}

impl Selector {
    pub fn parse(kind: Kind, namespace: Option<&str>, labels: &str, fields: &str) -> Result<Self, Refusal> {
        let fields = terms(fields);
        let is_supported = |key: &str| match key {
            "metadata.name" | "metadata.namespace" => true,
            "spec.nodeName" | "status.phase" => kind == Kind::Pod,
            _ => false,
        };
        match fields.iter().find(|term| !is_supported(&term.key)) {
            Some(term) => Err(Refusal::new(400, format!("field label not supported: {}", term.key))),
            None => Ok(Self { namespace: namespace.map(Into::into), labels: terms(labels), fields }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    /// The one node whose pods it asks for. Unbound pods have the empty name.
    pub fn node(&self) -> Option<&str> {
        let term = self.fields.iter().find(|term| term.key == "spec.nodeName" && !term.is_negated)?;
        term.values.as_ref()?.first().map(String::as_str)
    }

    pub fn matches(&self, object: &Object) -> bool {
        let field = |path: &str| text(path.split('.').fold(&**object, |value, step| &value[step]));
        self.namespace.as_ref().is_none_or(|namespace| namespace == object.namespace())
            && self.labels.iter().all(|term| term.matches(object.label(&term.key)))
            && self.fields.iter().all(|term| term.matches(Some(field(&term.key))))
    }
}

/// Whether the object has every label of the map.
pub(crate) fn has_labels(object: &Object, labels: &Value) -> bool {
    labels.as_object().into_iter().flatten().all(|(key, value)| object.label(key) == value.as_str())
}

/// Whether a `LabelSelector` in a manifest picks the object.
pub(crate) fn selects(selector: &Value, object: &Object) -> bool {
    let holds = |expression: &Value| {
        let value = object.label(text(&expression["key"]));
        let is_listed = items(&expression["values"]).iter().any(|it| it.as_str() == value);
        match text(&expression["operator"]) {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    !selector.is_null()
        && has_labels(object, &selector["matchLabels"])
        && items(&selector["matchExpressions"]).iter().all(holds)
}
