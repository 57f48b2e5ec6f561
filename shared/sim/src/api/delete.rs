//! Deleting and evicting.

use serde_json::Value;

use super::{ApiServer, Kind, Object, Refusal, Verb, items, selects};
use crate::clock::{self, seconds};
use crate::world::Actor;

impl ApiServer {
    /// `options` is a `DeleteOptions`, or `null`.
    pub fn delete(&mut self, kind: Kind, key: &str, options: &Value) -> Result<Object, Refusal> {
        let object = self.meeting_preconditions(kind, key, options)?;
        Ok(self.begin_deletion(&object, Verb::Delete, options["gracePeriodSeconds"].as_u64()))
    }

    /// For Kubernetes' controllers, to which an object that has gone is no error.
    pub fn remove(&mut self, object: &Object, grace_seconds: Option<u64>) {
        if let Some(stored) = self.get(object.kind(), object.key()).filter(|it| it.uid() == object.uid()) {
            self.begin_deletion(&stored.clone(), Verb::Delete, grace_seconds);
        }
    }

    pub fn evict(&mut self, key: &str, options: &Value) -> Result<Object, Refusal> {
        let pod = self.meeting_preconditions(Kind::Pod, key, options)?;
        if pod["status"]["phase"] == "Running" && !pod.is_deleting() {
            let budgets: Vec<_> = self.budgets_of(&pod).cloned().collect();
            match budgets.as_slice() {
                [] => {}
                [budget] => self.use_budget(budget, &pod)?,
                _ => return Err(Refusal::new(500, "This pod has more than one PodDisruptionBudget")),
            }
        }
        Ok(self.begin_deletion(&pod, Verb::Evict, options["gracePeriodSeconds"].as_u64()))
    }

    pub fn budgets_of<'a>(&'a self, pod: &'a Object) -> impl Iterator<Item = &'a Object> {
        let budgets = self.all(Kind::PodDisruptionBudget);
        budgets.filter(|budget| budget.namespace() == pod.namespace() && selects(&budget["spec"]["selector"], pod))
    }

    fn use_budget(&mut self, budget: &Object, pod: &Object) -> Result<(), Refusal> {
        let status = |field: &str| budget["status"][field].as_u64().unwrap_or(0);
        // The default `unhealthyPodEvictionPolicy`: an unready pod is free to go while the others meet the budget.
        if !pod.is_ready() && status("desiredHealthy") > 0 && status("currentHealthy") >= status("desiredHealthy") {
            return Ok(());
        }
        if budget["status"]["observedGeneration"] != budget["metadata"]["generation"]
            || status("disruptionsAllowed") == 0
        {
            return Err(Refusal::new(429, "Cannot evict pod as it would violate the pod's disruption budget."));
        }
        self.edit(budget, |json| json["status"]["disruptionsAllowed"] = (status("disruptionsAllowed") - 1).into());
        Ok(())
    }

    fn meeting_preconditions(&self, kind: Kind, key: &str, options: &Value) -> Result<Object, Refusal> {
        let object = self.existing(kind, key)?;
        for field in ["uid", "resourceVersion"] {
            let wanted = &options["preconditions"][field];
            if !wanted.is_null() && *wanted != object["metadata"][field] {
                return Err(Refusal::new(409, format!("Precondition failed: the {field} is not {wanted}")));
            }
        }
        Ok(object)
    }

    fn begin_deletion(&mut self, object: &Object, verb: Verb, grace_seconds: Option<u64>) -> Object {
        let grace = match object.kind() == Kind::Pod && object.node_name().is_some() {
            true => grace_seconds.or(object["spec"]["terminationGracePeriodSeconds"].as_u64()).unwrap_or(30),
            false => 0,
        };
        if object.kind() == Kind::Pod && object.is_deleting() && matches!(self.actor, Actor::Joiner(_)) {
            self.removed_again.insert(object.name().into());
        }
        // A second deletion can only shorten the grace period.
        if object["metadata"]["deletionGracePeriodSeconds"].as_u64().is_some_and(|earlier| earlier <= grace) {
            return object.clone();
        }
        let mut json = object.json();
        let metadata = &mut json["metadata"];
        let began =
            match (metadata["deletionTimestamp"].as_str(), object["metadata"]["deletionGracePeriodSeconds"].as_u64()) {
                (Some(end), Some(earlier)) => clock::parse(end).unwrap_or_default().saturating_sub(seconds(earlier)),
                _ => clock::now(),
            };
        metadata["deletionTimestamp"] = clock::text(began + seconds(grace)).into();
        metadata["deletionGracePeriodSeconds"] = grace.into();
        metadata["generation"] = (metadata["generation"].as_u64().unwrap_or(0) + 1).into();
        let is_gone = grace == 0 && items(&object["metadata"]["finalizers"]).is_empty();
        self.commit(object.kind(), verb, json, is_gone)
    }
}
