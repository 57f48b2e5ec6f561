//! The rules of NodeOverlays.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use super::node_pool::requirements;
use super::{Schema, age_column, column, condition_column, definition, wide};
use crate::api::{FIXED_RESOURCES, MAX_OVERLAY_WEIGHT, NodeOverlay};

const AMOUNT: &str = r"([0-9]*\.)?[0-9]+";

pub(super) fn overlay() -> CustomResourceDefinition {
    let mut schema = Schema::of::<NodeOverlay>();
    schema
        .at("spec")
        .rule("!(has(self.price) && has(self.priceAdjustment))", "price and priceAdjustment exclude each other");
    schema.at("spec.price").pattern(r"^[0-9]+(\.[0-9]+)?$");
    schema.at("spec.priceAdjustment").pattern(&format!(r"^([+-]{AMOUNT}|\+{AMOUNT}%|-[0-9][0-9]?(\.[0-9]+)?%|-100%)$"));
    schema.at("spec.weight").between(1, MAX_OVERLAY_WEIGHT);
    let is_left_alone = FIXED_RESOURCES.map(|name| format!("!('{name}' in self)")).join(" && ");
    schema.at("spec.capacity").rule(&is_left_alone, &format!("it cannot set {}", FIXED_RESOURCES.join(", ")));

    requirements(&mut schema, "spec.requirements");
    schema
        .at("spec.requirements.*")
        .without("minValues")
        .rule("self.operator != 'NotIn' || (has(self.values) && size(self.values) > 0)", "NotIn needs a value");

    let columns = [condition_column("Ready"), age_column(), wide(column("Weight", "integer", ".spec.weight"))];
    definition::<NodeOverlay>(schema, &columns, &json!({"shortNames": ["overlays"]}))
}
