use super::*;

fn three(pool: &str) -> Scene {
    let scene = Scene::new(pool).edit_pool("spec: {disruption: {consolidateAfter: Never}}").nodes(3, "c6a.large");
    let mut scene = (0..3).fold(scene, |scene, at| scene.pods(3, &format!("n{at}"), ""));
    scene.settings.gates.node_repair = true;
    scene
}

fn broken(pool: &str) -> Scene {
    three(pool).failing("n0", "Ready").after(1800)
}

#[test]
fn a_node_is_replaced_once_its_condition_has_lasted_and_only_behind_the_gate() {
    for (condition, minutes) in [("Ready", 30), ("AcceleratedHardwareReady", 10), ("KernelReady", 30)] {
        let scene = three("").failing("n0", condition).after(minutes * 60 - 5);
        assert!(scene.begins().is_empty());
        let mut scene = scene.after(5);
        assert_eq!(scene.begins(), ["Unhealthy n0 > c6a.large"]);
        scene.settings.gates.node_repair = false;
        assert!(scene.begins().is_empty());
    }
}

#[test]
fn a_second_unhealthy_node_of_three_opens_the_breaker_at_once() {
    assert_eq!(broken("").failing("n1", "StorageReady").cause("n0"), Cause::Breaker);
}

#[test]
fn budgets_pace_repair_under_their_own_reason() {
    let budget = |reason| format!("spec: {{disruption: {{budgets: [{{nodes: '0', reasons: [{reason}]}}]}}}}");
    assert_eq!(broken(&budget("Unhealthy")).cause("n0"), Cause::Budget);
    assert_eq!(broken(&budget("Drifted")).begins().len(), 1);
}

#[test]
fn do_not_repair_blocks_it_and_the_nodes_do_not_disrupt_does_not() {
    let guarded = broken("").patch_node("n0", "metadata: {annotations: {karpenter.sh/do-not-repair: 'true'}}");
    assert_eq!(guarded.cause("n0"), Cause::Protected);
    assert_eq!(broken("").patch_node("n0", PROTECTED).begins().len(), 1);
}

#[test]
fn only_pods_that_are_still_ready_block_it_and_all_get_room() {
    assert_eq!(broken("").pod_budget(0, "").cause("n0"), Cause::PodDisruptionBudget);
    let mut scene = broken("").pod_budget(0, "spec: {maxUnavailable: 0}, status: {currentHealthy: 0}");
    scene.snapshot.pods[..3].iter_mut().for_each(|pod| pod.is_unready = true);
    assert_eq!(scene.assess().steps[0].replacements[0].pods.len(), 3);
}

#[test]
fn a_node_that_recovers_before_the_drain_is_kept() {
    let scene = broken("").reconciled().patch_node("n0", "status: {conditions: [{type: Ready, status: 'True'}]}");
    let scene = scene.after(45).reconciled();
    assert!(scene.tainted().is_empty() && !scene.leaving().contains(&"n0"));
}

#[test]
fn repair_does_not_wait_for_pending_pods() {
    assert_eq!(broken("").with(|world| world.pods("new", 1, "requests: {cpu: 7}")).begins().len(), 1);
}
