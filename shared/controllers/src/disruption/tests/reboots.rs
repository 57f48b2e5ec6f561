use joiner_core::api::condition::REBOOTING;
use joiner_core::api::taints;
use serde_json::json;

use super::*;
use crate::effect::Write;

fn report(scene: Scene, ready: &str, fault: &str, boot: &str) -> Scene {
    let since = scene.now - SignedDuration::from_mins(10);
    let gpu =
        json!({"type": "AcceleratedHardwareReady", "status": "False", "reason": fault, "lastTransitionTime": since});
    let conditions = [json!({"type": "Ready", "status": ready})].into_iter().chain((!fault.is_empty()).then_some(gpu));
    scene.patch_node(
        "n0",
        &format!("status: {{conditions: {}, nodeInfo: {{bootID: {boot}}}}}", json!(Vec::from_iter(conditions))),
    )
}

fn faulty(fault: &str) -> Scene {
    let mut scene =
        Scene::new("spec: {disruption: {consolidateAfter: Never}}").node("n0", "c6a.large").pods(1, "n0", "");
    (scene.settings.gates.node_repair, scene.settings.gates.reboot_for_repair) = (true, true);
    report(scene, "True", fault, "first")
}

fn stages(scene: &Scene) -> Vec<Stage> {
    scene.assess().steps.iter().map(|step| step.stage).collect()
}

fn state(scene: &Scene) -> (&str, bool) {
    let reason = scene.snapshot.claims[0].condition(REBOOTING).map_or("", |it| &it.reason);
    (reason, scene.snapshot.nodes[0].has_taint(taints::REBOOTING))
}

/// From the fault to the call to EC2.
fn rebooted(scene: Scene) -> Scene {
    let mut scene = scene.reconciled().after(5);
    scene.snapshot.pods.clear();
    let writes = scene.reconcile().steps.into_iter().flat_map(|step| step.effects).map(|effect| effect.write);
    assert_eq!(writes.filter(|write| matches!(write, Write::Reboot { .. })).count(), 1);
    scene
}

#[test]
fn only_some_faults_get_a_reboot_and_only_behind_the_gate() {
    let mut scene = faulty("NvidiaXID46Error");
    assert_eq!(stages(&scene), [Stage::BeginReboot]);
    scene.settings.gates.reboot_for_repair = false;
    for scene in [scene, faulty("NvidiaXID79Error"), faulty("NvidiaXID460Error")] {
        assert_eq!(scene.begins(), ["Unhealthy n0 > c6a.large"]);
    }
}

#[test]
fn pods_are_evicted_first_and_wait_for_the_node_which_opens_once_it_is_back() {
    assert_eq!(stages(&faulty("XID46").reconciled().after(5)), [Stage::EvictForReboot]);
    let scene = rebooted(faulty("XID46")).with(|world| world.pods("web", 1, ""));
    assert!(joiner_planner::plan(&scene.snapshot, &scene.market, &scene.settings.plan, scene.now).nodes.is_empty());
    let scene = report(scene, "True", "", "first").reconciled();
    assert_eq!(state(&scene), ("RebootIssued", true), "it has yet to go down");
    let scene = report(scene, "False", "", "second").reconciled();
    assert_eq!(state(&scene), ("RebootIssued", true));
    assert_eq!(state(&report(scene, "True", "", "second").reconciled()), ("RebootSucceeded", false));
}

#[test]
fn a_fault_that_outlasts_two_reboots_or_a_node_that_stays_down_is_replaced() {
    let back = |scene, boot| report(rebooted(scene), "True", "XID46", boot).reconciled();
    let scene = back(faulty("XID46"), "second");
    assert!(stages(&scene).is_empty(), "its report may be from before the boot");
    assert_eq!(back(scene.after(125), "third").after(125).begins(), ["Unhealthy n0"]);
    let scene = rebooted(faulty("XID46")).after(1800).reconciled();
    assert_eq!((state(&scene), scene.begins()), (("RebootFailed", false), vec!["Unhealthy n0".into()]));
}

#[test]
fn what_protects_a_node_from_repair_protects_it_from_a_reboot() {
    assert_eq!(faulty("XID46").pod_budget(0, "").cause("n0"), Cause::PodDisruptionBudget);
    assert_eq!(faulty("XID46").pods(1, "n0", PROTECTED).cause("n0"), Cause::Protected);
    let paused =
        faulty("XID46").reconciled().edit_pool("metadata: {annotations: {joiner/paused: 'true'}}").reconciled();
    assert_eq!(state(&paused), ("", false));
    assert_eq!(state(&faulty("XID46").reconciled().after(605).reconciled()), ("RebootFailed", false), "its pod stayed");
}

#[test]
fn a_workloads_last_ready_replicas_get_a_replacement_and_daemons_are_not_evicted() {
    assert_eq!(faulty("XID46").pods(1, "n0", "").without_spreading().begins(), ["Unhealthy n0 > c6a.large"]);
    let scene = faulty("XID46").pod("n0", &format!("metadata: {{{DAEMON}}}")).reconciled().after(5);
    assert!(
        matches!(&scene.assess().steps[0].effects[0].write, Write::RemovePods { removals, .. } if removals.len() == 1)
    );
}
