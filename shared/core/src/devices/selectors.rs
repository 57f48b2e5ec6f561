//! Evaluates the CEL by which DeviceClasses and claims select devices.

use std::collections::HashMap;

use k8s_openapi::api::resource::v1::DeviceAttribute;

use super::inventory::Device;
use crate::expression::{self, Expression, Value};

/// With one of these, an expression can read an attribute that it does not spell out.
const READS_ANY: [&str; 7] = ["+", "all(", "exists", "filter(", "map(", "size(", "\\"];

#[derive(Default)]
pub(crate) struct Matcher(HashMap<String, Compiled>);

struct Compiled {
    expression: Result<Expression, String>,
    /// By what the expression can see of a device. Thousands of devices differ only in a UUID that it never reads.
    results: HashMap<String, bool>,
}

impl Matcher {
    fn compiled(&mut self, text: &str) -> &mut Compiled {
        let compile = || Compiled { expression: Expression::compile(text), results: HashMap::new() };
        self.0.entry(text.into()).or_insert_with(compile)
    }

    pub(super) fn check(&mut self, text: &str) -> Result<(), String> {
        self.compiled(text).expression.as_ref().map(drop).map_err(|cause| format!("the selector {text:?}: {cause}"))
    }

    /// An expression that fails, as on an attribute that the device lacks, does not match.
    pub(super) fn matches(&mut self, text: &str, device: &Device) -> bool {
        let reads_any = READS_ANY.iter().any(|word| text.contains(word));
        let is_read = |name: &str| reads_any || text.contains(name.rsplit('/').next().unwrap_or_default());
        let attributes: Vec<_> = device.spec.attributes.iter().flatten().filter(|(name, _)| is_read(name)).collect();
        let capacities: Vec<_> = device.spec.capacity.iter().flatten().filter(|(name, _)| is_read(name)).collect();
        let is_shared = device.spec.allow_multiple_allocations == Some(true);
        let seen = format!("{:?}", (&device.driver, is_shared, &attributes, &capacities));
        let Compiled { expression: Ok(compiled), results } = self.compiled(text) else { return false };
        *results.entry(seen).or_insert_with(|| {
            let attributes = attributes.iter().map(|(name, value)| (*name, attribute(value)));
            let capacities = capacities.iter().map(|(name, it)| (*name, expression::quantity(&it.value.0)));
            let fields = HashMap::from([
                ("driver", device.driver.as_str().into()),
                ("allowMultipleAllocations", Value::Bool(is_shared)),
                ("attributes", by_domain(text, &device.driver, attributes)),
                ("capacity", by_domain(text, &device.driver, capacities)),
            ]);
            compiled.evaluate([("device", fields.into())]) == Ok(Value::Bool(true))
        })
    }
}

fn attribute(value: &DeviceAttribute) -> Option<Value> {
    let plain = value.bool.map(Value::Bool).or(value.int.map(Value::Int)).or(value.string.as_deref().map(Into::into));
    plain.or_else(|| expression::version(value.version.as_ref()?))
}

fn by_domain<'a>(text: &'a str, driver: &'a str, all: impl Iterator<Item = (&'a String, Option<Value>)>) -> Value {
    // Kubernetes gives an empty map for an unknown domain, so that `has` can look into it.
    let indexes = text.split('[').skip(1).filter_map(|rest| rest.split(['"', '\'']).nth(1));
    let mut domains: HashMap<&str, HashMap<&str, Value>> = indexes.map(|domain| (domain, HashMap::new())).collect();
    for (name, value) in all {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().extend(value.map(|value| (name, value)));
    }
    domains.into_iter().map(|(domain, values)| (domain, Value::from(values))).collect::<HashMap<_, _>>().into()
}
