use k8s_openapi::api::core::v1::{Taint, Toleration};

/// Whether any of the tolerations covers the taint. `tolerationSeconds` plays no part.
pub fn tolerates(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations.iter().any(|toleration| covers(toleration, taint))
}

fn covers(toleration: &Toleration, taint: &Taint) -> bool {
    let allows = |wanted: &Option<String>, actual: &str| text(wanted).is_empty() || text(wanted) == actual;
    let (actual, wanted) = (text(&taint.value), text(&toleration.value));
    let numbers = || actual.parse::<i64>().ok().zip(wanted.parse::<i64>().ok());
    allows(&toleration.effect, &taint.effect)
        && allows(&toleration.key, &taint.key)
        && match text(&toleration.operator) {
            "Exists" => true,
            "" | "Equal" => actual == wanted,
            "Gt" => numbers().is_some_and(|(actual, wanted)| actual > wanted),
            "Lt" => numbers().is_some_and(|(actual, wanted)| actual < wanted),
            _ => false,
        }
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
