//! PodDisruptionBudgets, as far as they tell which pods can never be evicted.

use std::collections::HashMap;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{PodRecord, Selector};

#[derive(Clone, Debug, Default)]
pub struct Budgets {
    by_namespace: HashMap<String, Vec<Budget>>,
}

#[derive(Clone, Debug)]
struct Budget {
    selector: Selector,
    allows_none: bool,
}

impl Budgets {
    pub fn add(&mut self, budget: PodDisruptionBudget) {
        let spec = budget.spec.unwrap_or_default();
        // The API server passes over a budget whose selector is invalid.
        let Ok(selector) = Selector::read(spec.selector.as_ref()) else { return };
        let percent = |text: &str| Some(IntOrString::String(text.into()));
        let allows_none = [Some(IntOrString::Int(0)), percent("0%")].contains(&spec.max_unavailable)
            || spec.min_available == percent("100%");
        let namespace = budget.metadata.namespace.unwrap_or_else(|| "default".into());
        self.by_namespace.entry(namespace).or_default().push(Budget { selector, allows_none });
    }

    /// The Eviction API also refuses any pod that is under more than one budget.
    pub(crate) fn never_allow_evicting(&self, pod: &PodRecord) -> bool {
        let budgets = self.by_namespace.get(&*pod.namespace).into_iter().flatten();
        let mut own = budgets.filter(|budget| budget.selector.matches(&pod.labels));
        own.next().is_some_and(|budget| budget.allows_none) || own.next().is_some()
    }
}
