//! Kubelet settings that are CEL expressions, and so have a value for each instance type.

use super::Sizing;
use crate::api::{EC2NodeClassSpec, KubeletValues, MAX_PODS_SETTING};
use crate::catalog::{CatalogSettings, TypeFacts};
use crate::expression::{Expression, Value};

/// Results are rounded up to these, so that similar types share a launch template.
const CPU_STEP: u64 = 10;
const MEMORY_STEP: u64 = 16;

pub(crate) struct Expressions<'a> {
    spec: &'a EC2NodeClassSpec,
    /// By setting. `maxPods` comes first, since the others may use its result.
    compiled: Vec<(String, Expression)>,
}

impl<'a> Expressions<'a> {
    pub fn of(spec: &'a EC2NodeClassSpec) -> Result<Self, String> {
        let compile = |(setting, text): (String, &str)| match Expression::compile(text) {
            Ok(expression) => Ok((setting, expression)),
            Err(cause) => Err(format!("spec.kubelet.{setting}: {text:?} is neither an amount nor valid CEL: {cause}")),
        };
        Ok(Self { spec, compiled: spec.kubelet_expressions().map(compile).collect::<Result<_, _>>()? })
    }

    pub fn values(&self, facts: &TypeFacts, settings: &CatalogSettings) -> Result<KubeletValues, String> {
        let pods_with = |values: &KubeletValues| Sizing::new(&self.spec.with_values(values), settings).pods(facts);
        let mut values = KubeletValues::new();
        if self.compiled.is_empty() {
            return Ok(values);
        }
        let mut max_pods = pods_with(&values);
        for (setting, expression) in &self.compiled {
            let number = whole_number(expression, facts, max_pods)
                .map_err(|cause| format!("spec.kubelet.{setting}, as CEL for {}: {cause}", facts.name))?;
            values.insert(setting.clone(), with_unit(setting, number.into()));
            if setting == MAX_PODS_SETTING {
                max_pods = pods_with(&values);
            }
        }
        Ok(values)
    }
}

fn whole_number(expression: &Expression, facts: &TypeFacts, max_pods: u32) -> Result<u32, String> {
    let numbers = [
        ("vcpus", facts.vcpus),
        ("memory_mib", facts.memory_mib),
        ("default_enis", facts.network.default_card_interfaces()),
        ("ips_per_eni", facts.network.ipv4_per_interface),
        ("max_pods", max_pods),
    ];
    let numbers = numbers.map(|(name, number)| (name, Value::Int(number.into())));
    let number =
        match expression.evaluate(numbers.into_iter().chain([("instance_type", facts.name.as_str().into())]))? {
            Value::Int(number) => number,
            Value::Float(number) if number.is_finite() => number as i64,
            _ => return Err("the result is not a finite number".into()),
        };
    let fits = i32::try_from(number).ok().and_then(|number| number.try_into().ok());
    fits.ok_or_else(|| format!("the result, {number}, is not from 0 to {}", i32::MAX))
}

fn with_unit(setting: &str, number: u64) -> String {
    match setting.split_once('.').map_or("", |(_, resource)| resource) {
        "cpu" => format!("{}m", number.next_multiple_of(CPU_STEP)),
        "memory" => format!("{}Mi", number.next_multiple_of(MEMORY_STEP)),
        "ephemeral-storage" => format!("{number}Gi"),
        _ => number.to_string(),
    }
}
