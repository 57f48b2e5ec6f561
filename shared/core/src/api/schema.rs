//! Parts of the CRDs that do not fit in an attribute: rules that are computed or shared, and rules on a type that
//! differ by the kind that contains it.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::Rule;
use schemars::{JsonSchema, Schema};
use serde_json::json;

use super::validation::MAX_REQUIREMENTS;
use super::{family, tags, taints};
use crate::labels::{self, HOSTNAME, NODE_CLASS, NODE_POOL};

pub(crate) const DURATION: &str = "^([0-9]+[hms])+$";
pub(crate) const DURATION_OR_NEVER: &str = "^(Never|([0-9]+[hms])+)$";
const NAME: &str = "[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?";
const DNS_LABEL: &str = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";
const RESTRICTED: &str = "kubernetes.io/hostname is restricted, as are keys under karpenter.sh and karpenter.k8s.aws \
                          that are not well known";
const POOL_RESTRICTED: &str = "karpenter.sh/nodepool is restricted: it is set to the pool's name";

/// The schema of a Kubernetes taint.
#[serde_with::skip_serializing_none]
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code)]
pub struct Taint {
    /// The taint's key.
    #[schemars(transform = qualified_name)]
    key: String,
    /// The taint's value.
    #[schemars(transform = qualified_name)]
    value: Option<String>,
    /// What happens to pods that do not tolerate it.
    #[schemars(extend("enum" = taints::EFFECTS))]
    effect: String,
    /// When it was added.
    time_added: Option<Time>,
}

pub(crate) fn needs_any(fields: &[&str]) -> Rule {
    Rule::new(has_any(fields)).message(&*format!("one of {} is needed", fields.join(", ")))
}

pub(crate) fn excludes(field: &str, others: &[&str]) -> Rule {
    let message = format!("{field} cannot be combined with {}", others.join(", "));
    Rule::new(format!("!has(self.{field}) || !({})", has_any(others))).message(&*message)
}

fn has_any(fields: &[&str]) -> String {
    fields.iter().map(|field| format!("has(self.{field})")).join(" || ")
}

pub(crate) fn without_keys(keys: &[&str]) -> Rule {
    let absent = keys.iter().map(|key| format!("!('{key}' in self)")).join(" && ");
    Rule::new(absent).message(&*format!("it cannot set {}", keys.join(", ")))
}

pub(crate) fn known_alias() -> Rule {
    let aliases: Vec<_> = family::aliases().map(|(alias, _)| alias).collect();
    let message = format!("an alias is family@version, with a family among {}", aliases.join(", "));
    Rule::new(format!("self.matches('^({})@.+$')", aliases.join("|"))).message(&*message)
}

pub(crate) fn qualified_name(text: &mut Schema) {
    text.insert("maxLength".into(), json!(316));
    text.insert("pattern".into(), json!(format!(r"^({DNS_LABEL}(\.{DNS_LABEL})*/)?{NAME}$")));
}

pub(crate) fn keyed_by_type(conditions: &mut Schema) {
    conditions.insert("x-kubernetes-list-type".into(), json!("map"));
    conditions.insert("x-kubernetes-list-map-keys".into(), json!(["type"]));
}

/// NodeClaims from early releases of Karpenter have conditions without a reason or a message.
pub(crate) fn reason_optional(conditions: &mut Schema) {
    at(conditions, "/items").insert("required".into(), json!(["lastTransitionTime", "status", "type"]));
    let pattern = json!("^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)?$");
    at(conditions, "/items/properties/reason").insert("pattern".into(), pattern);
}

pub(crate) fn selector_tags(map: &mut Schema) {
    map.insert("maxProperties".into(), json!(20));
    map.insert("additionalProperties".into(), json!({"type": "string", "minLength": 1}));
    add_rule(map, "!('' in self)", "a tag needs a key");
}

pub(crate) fn instance_tags(map: &mut Schema) {
    add_rule(map, "!('' in self)", "a tag needs a key");
    let prefix = tags::CLUSTER_PREFIX;
    let message = format!("tags that begin with {prefix} are restricted");
    add_rule(map, &format!("!self.exists(key, key.startsWith('{prefix}'))"), &message);
    for key in tags::RESTRICTED {
        add_rule(map, &format!("!('{key}' in self)"), &format!("the tag {key} is restricted"));
    }
}

pub fn pool_labels(map: &mut Schema) {
    let value = json!({"type": "string", "maxLength": 63, "pattern": format!("^({NAME})?$")});
    map.insert("additionalProperties".into(), value);
    add_rule(map, &format!("self.all(key, {})", is_unrestricted("key")), RESTRICTED);
    add_rule(map, &format!("!('{NODE_POOL}' in self)"), POOL_RESTRICTED);
}

/// One of Karpenter's own examples has a version in the group. Such a pool is accepted, reports the mistake in its
/// status, and can be corrected.
pub(crate) fn pool_class_ref(reference: &mut Schema) {
    let group = at(reference, "/properties/group");
    add_rule(group, "self == oldSelf || oldSelf.contains('/')", "the node class's group cannot be changed");
    add_rule(at(reference, "/properties/kind"), "self == oldSelf", "the node class's kind cannot be changed");
}

pub(crate) fn claim_class_ref(reference: &mut Schema) {
    at(reference, "/properties/group").insert("pattern".into(), json!("^[^/]*$"));
}

pub(crate) fn pool_requirements(list: &mut Schema) {
    claim_requirements(list);
    add_rule(at(list, "/items/properties/key"), &format!("self != '{NODE_POOL}'"), POOL_RESTRICTED);
}

pub(crate) fn claim_requirements(list: &mut Schema) {
    add_rule(
        requirements(list),
        "self.operator != 'In' || !has(self.minValues) || (has(self.values) && size(self.values) >= self.minValues)",
        "In needs at least minValues values",
    );
}

pub(crate) fn overlay_requirements(list: &mut Schema) {
    let item = requirements(list);
    add_rule(item, "self.operator != 'NotIn' || (has(self.values) && size(self.values) > 0)", "NotIn needs a value");
    at(item, "/properties").remove("minValues");
}

/// Adds the rules that every kind has, and returns the schema of one requirement.
fn requirements(list: &mut Schema) -> &mut Schema {
    list.insert("maxItems".into(), json!(MAX_REQUIREMENTS));
    let item = at(list, "/items");
    let key = at(item, "/properties/key");
    qualified_name(key);
    add_rule(key, &is_unrestricted("self"), RESTRICTED);
    add_rule(
        item,
        "self.operator != 'In' || (has(self.values) && size(self.values) > 0)",
        "In needs at least one value",
    );
    add_rule(
        item,
        "!(self.operator in ['Gt', 'Gte', 'Lt', 'Lte']) || \
         (has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0)",
        "Gt, Gte, Lt and Lte need one value, an integer that is not negative",
    );
    item
}

/// CEL that is true if a manifest may use the label key.
fn is_unrestricted(key: &str) -> String {
    let known = |domain| labels::WELL_KNOWN.iter().copied().filter(move |key| labels::is_under(key, domain));
    let allowed = known("karpenter.sh").chain([NODE_CLASS]).chain(known("karpenter.k8s.aws"));
    let allowed = allowed.map(|key| format!("'{key}'")).join(", ");
    let is_under = |domain| format!("{key}.find('^[^/]+').endsWith('{domain}')");
    let (core, aws) = (is_under("karpenter.sh"), is_under("karpenter.k8s.aws"));
    format!("{key} != '{HOSTNAME}' && (!({core} || {aws}) || {key} in [{allowed}])")
}

fn add_rule(schema: &mut Schema, rule: &str, message: &str) {
    kube_core::validate(schema, (rule, message)).expect("a rule is two strings");
}

fn at<'a>(schema: &'a mut Schema, pointer: &str) -> &'a mut Schema {
    schema.pointer_mut(pointer).and_then(|it| it.try_into().ok()).expect("a CRD's subschemas are inlined")
}
