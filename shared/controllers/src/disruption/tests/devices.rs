use joiner_planner::testing::{WITH_DRA, allocated_claim, claim_templates, slice};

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
