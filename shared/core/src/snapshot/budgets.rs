//! PodDisruptionBudgets, as far as they tell which pods cannot be evicted.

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
    name: String,
    selector: Selector,
    allows_none: bool,
    allowed_now: usize,
    lets_unready_pods_go: bool,
}

impl Budget {
    /// Whether the pod may go without using up a disruption.
    fn lets_go(&self, pod: &PodRecord) -> bool {
        self.lets_unready_pods_go && pod.is_unready
    }
}

impl Budgets {
    pub fn add(&mut self, budget: PodDisruptionBudget) {
        let spec = budget.spec.unwrap_or_default();
        // The API server ignores a budget whose selector is invalid.
        let Ok(selector) = Selector::read(spec.selector.as_ref()) else { return };
        let percent = |text: &str| Some(IntOrString::String(text.into()));
        let allows_none = [Some(IntOrString::Int(0)), percent("0%")].contains(&spec.max_unavailable)
            || spec.min_available == percent("100%");
        let status = budget.status.as_ref();
        let is_stale = status.and_then(|it| it.observed_generation.zip(budget.metadata.generation));
        let is_stale = is_stale.is_some_and(|(observed, generation)| observed < generation);
        let is_healthy = status.is_some_and(|it| 0 < it.desired_healthy && it.desired_healthy <= it.current_healthy);
        let allowed = status.map_or((!allows_none).into(), |status| status.disruptions_allowed);
        let read = Budget {
            name: budget.metadata.name.unwrap_or_default(),
            selector,
            allows_none,
            allowed_now: if is_stale { 0 } else { allowed.try_into().unwrap_or(0) },
            lets_unready_pods_go: is_healthy || spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        };
        self.by_namespace.entry(budget.metadata.namespace.unwrap_or_else(|| "default".into())).or_default().push(read);
    }

    /// The Eviction API also refuses any pod that is under more than one budget.
    pub(crate) fn never_allow_evicting(&self, pod: &PodRecord) -> bool {
        let mut own = self.covering(pod);
        own.next().is_some_and(|budget| budget.allows_none && !budget.lets_go(pod)) || own.next().is_some()
    }

    /// The names of the budgets that would refuse to let the pod go now.
    pub fn refusing(&self, pod: &PodRecord) -> Vec<&str> {
        let mut own: Vec<_> = self.covering(pod).collect();
        if let [only] = own[..]
            && (only.allowed_now > 0 || only.lets_go(pod))
        {
            own.clear();
        }
        own.into_iter().map(|budget| budget.name.as_str()).collect()
    }

    /// A budget that would not let all of these pods stop at once, as `namespace/name`.
    pub fn exceeded_by<'p>(&self, mut pods: impl Iterator<Item = &'p PodRecord>) -> Option<String> {
        pods.find_map(self.spender())
    }

    /// Counts each pod that it is given against its budgets, and names one that has run out.
    pub fn spender<'p>(&self) -> impl FnMut(&'p PodRecord) -> Option<String> {
        let mut used = HashMap::<_, usize>::new();
        move |pod| {
            self.covering(pod).filter(|it| !it.lets_go(pod)).find_map(|budget| {
                let count = used.entry((&pod.namespace, &budget.name)).or_default();
                *count += 1;
                (*count > budget.allowed_now).then(|| format!("{}/{}", pod.namespace, budget.name))
            })
        }
    }

    /// The Eviction API asks no budget about a pod that has not started.
    fn covering(&self, pod: &PodRecord) -> impl Iterator<Item = &Budget> {
        let budgets = self.by_namespace.get(&*pod.namespace).filter(|_| !pod.is_pending).into_iter().flatten();
        budgets.filter(|budget| budget.selector.matches(&pod.labels))
    }
}
