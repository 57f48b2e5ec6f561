use joiner_planner::testing::{WITH_DRA, allocated_claim, claim_templates, manifest, slice};

use super::*;

/// `n0` runs the pods, which use one claim. `n1` is kept, and has the devices with those names.
fn moving(pods: usize, free: &str) -> Scene {
    let scene = Scene::new("").nodes(2, "c6a.large").without_spreading().patch_node("n1", PROTECTED);
    let objects = vec![slice("n0", "a", ""), slice("n1", free, ""), allocated_claim("own", "n0", "a")];
    let scene = scene.pods(pods, "n0", "resourceClaims: [{name: gpu, resourceClaimName: own}]");
    scene.with(|world| world.prepared(WITH_DRA, &[claim_templates(&[]), objects].concat()))
}

#[test]
fn a_pod_moves_only_to_a_node_with_a_free_device() {
    assert_eq!(moving(1, "b").begins(), ["Underutilized n0"]);
    assert_eq!(moving(1, "").cause("n0"), Cause::NoRoom);
}

#[test]
fn pods_that_share_a_claim_stay() {
    assert_eq!(moving(2, "b").cause("n0"), Cause::NoRoom);
}

#[test]
fn a_pod_whose_successor_could_not_get_its_claims_stays() {
    let claims = "resourceClaims: [{name: gpu, resourceClaimTemplateName: gone}]";
    let template =
        format!("spec: {{replicas: 1, selector: {{}}, template: {{spec: {{containers: [{{name: a}}], {claims}}}}}}}");
    let scene = || Scene::new("").nodes(2, "c6a.large").patch_node("n1", PROTECTED);
    let changed = [manifest("apps/v1", "ReplicaSet", "web", &template)];
    assert_eq!(scene().pods(1, "n0", "").with(|world| world.prepared(("", ""), &changed)).cause("n0"), Cause::NoRoom);

    let made = "status: {resourceClaimStatuses: [{name: gpu, resourceClaimName: own}]}";
    let objects =
        [claim_templates(&[]), vec![slice("n0", "a", ""), slice("n1", "b", ""), allocated_claim("own", "n0", "a")]];
    let scene = scene().pod("n0", &format!("spec: {{{claims}}}, {made}"));
    assert_eq!(scene.with(|world| world.prepared(WITH_DRA, &objects.concat())).cause("n0"), Cause::NoRoom);
}
