//! What is written to keep warm instances.

use joiner_core::api::{Event, NodePool, taints};
use joiner_core::keys;
use joiner_core::launch::Instance;
use joiner_core::reason::Reason;
use joiner_core::records::Record;
use joiner_core::text::first_few;
use joiner_core::warm::WarmInstances;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube_core::{Resource, ResourceExt};
use serde_json::json;

use crate::effect::{Effect, Job, Write};
use crate::gate::{self, Ending, Permit, Step};
use crate::node_edit::has_taint;

pub(super) const FAILED: &str = "WarmNodeFailed";

/// `None` if somebody has lifted the taint that keeps pods off its Node.
fn permit(instance: &Instance, node: Option<&Node>) -> Option<Permit> {
    let may_run_pods = node.is_some_and(|node| !has_taint(node, taints::UNREGISTERED));
    gate::check(Reason::Unused, Step::End(Ending { may_run_pods, is_ours: instance.is_warm() })).ok()
}

fn job(instance: &Instance, effects: impl IntoIterator<Item = Effect>) -> Job {
    Job::new(json!({"instance": instance.id}), effects)
}

pub(super) fn terminate(instance: &Instance, node: Option<&Node>, reason: &'static str) -> Option<Job> {
    let permit = permit(instance, node)?;
    let write = Write::Terminate { instance_id: instance.id.clone(), permit };
    let deletion = node.map(|node| Effect::new("delete the node", reason, Write::delete_by_uid(node, permit)));
    Some(job(instance, [Effect::new("terminate the warm instance", reason, write)].into_iter().chain(deletion)))
}

pub(super) fn give_up(pool: &NodePool, instance: &Instance, node: Option<&Node>, reason: &'static str) -> Option<Job> {
    let mut job = terminate(instance, node, reason)?;
    let tags = [(keys::WARM_FAILED_TAG.into(), "true".into())].into();
    let tag = Write::TagInstance { instance_id: instance.id.clone(), tags };
    job.effects.insert(0, Effect::new("tag the warm instance", reason, tag).on_failure(crate::effect::OnFailure::Skip));
    let message = format!("Warm instance {} was terminated, because {reason}", instance.id);
    Some(job.then(|reports| reports.events.push(Event::warning(pool, FAILED, message))))
}

pub(super) fn in_use(pool: &NodePool, instance: &Instance, pod: &Pod) -> Event {
    let message = format!(
        "Warm instance {} is left running for the pod {}/{}, which tolerates {}. Narrow its tolerations, and delete it",
        instance.id,
        pod.namespace().unwrap_or_default(),
        pod.name_any(),
        taints::UNREGISTERED
    );
    Event::warning(pool, FAILED, message)
}

/// An image that cannot be pulled must not keep the instance running, and its boot is still saved.
pub(super) fn stop(pool: &NodePool, instance: &Instance, node: &Node, lacking: &[String]) -> Option<Job> {
    let write = Write::Stop { instance_id: instance.id.clone(), permit: permit(instance, Some(node))? };
    let stop = Effect::new("stop the warm instance", "it is prepared", write);
    let message =
        first_few(lacking).map(|it| format!("Warm instance {} was stopped before it had pulled {it}", instance.id));
    let job = job(instance, [stop.or_warn([pool.object_ref(&())], FAILED, "Cannot stop a warm instance: ")]);
    Some(job.then(|reports| reports.events.extend(message.map(|it| Event::warning(pool, FAILED, it)))))
}

pub(super) fn delete_node(instance: &Instance, node: &Node) -> Option<Job> {
    let write = Write::delete_by_uid(node, permit(instance, Some(node))?);
    Some(job(instance, [Effect::new("delete the node", "its warm instance has stopped", write)]))
}

pub(super) fn pull(pool: &NodePool, pod: Pod) -> Job {
    let subject = json!({"pod": pod.metadata.name});
    let create =
        Effect::new("create the pod that pulls images", "a warm instance has joined", Write::CreatePod(pod.into()));
    Job::new(subject, [create.or_warn([pool.object_ref(&())], FAILED, "Cannot have a warm instance pull its images: ")])
}

/// Conditional, so that a slow sweep cannot put an instance back on offer.
pub(crate) fn record(pool: &NodePool, record: &WarmInstances) -> Option<Job> {
    let mut noted = pool.clone();
    match record.instances.is_empty() {
        true => noted.remove_annotation(keys::WARM_INSTANCES),
        false => record.write_to(&mut noted),
    }
    let note = || Effect::new("note the pool's warm instances", "they have changed", Write::update(pool, &noted));
    (noted != *pool).then(|| Job::new(json!({"nodepool": pool.name()}), [note()]).routine())
}
