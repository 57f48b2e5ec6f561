use joiner_core::api::annotations::REQUESTED_DRA_DRIVERS;
use joiner_core::api::condition::{DRIFTED, INITIALIZED, REGISTERED};
use joiner_core::devices;
use joiner_core::testing::NOW;

use crate::testing::{ONE_GPU, WITH_DRA, World, allocated_claim, claim_templates, manifest, slice, zone_in};

fn from(template: &str) -> String {
    format!("resourceClaims: [{{name: gpu, resourceClaimTemplateName: {template}}}]")
}

fn exactly(fields: &str) -> String {
    format!("requests: [{{name: a, exactly: {{deviceClassName: gpu, {fields}}}}}]")
}

fn selecting(expression: &str) -> String {
    exactly(&format!(r#"selectors: [{{cel: {{expression: "{expression}"}}}}]"#))
}

fn gpu_market() -> World {
    let prices =
        [("c6a.large", 0.1), ("g4dn.xlarge", 0.5), ("g5.xlarge", 1.0), ("g4dn.12xlarge", 1.9), ("p4de.24xlarge", 27.0)];
    World::selling("on-demand", &prices).without_spreading()
}

/// How many pods of each claim fit on one node with that slice, where nothing can be bought.
fn fitting(slice: String, claims: &[(&str, &str)]) -> usize {
    let world =
        claims.iter().fold(World::new().node("n", 'a', "64", ""), |world, (name, _)| world.pods(name, 20, &from(name)));
    world.prepared(WITH_DRA, &[claim_templates(claims), vec![slice]].concat()).plan().binding_order.len()
}

#[test]
fn claims_get_no_node_by_default() {
    gpu_market().pods("ml", 1, &from("one")).assert_refused("IgnoreDraRequests");
}

#[test]
fn the_gpus_of_types_that_do_not_run_are_predicted() {
    let buys = |pods, devices: &str| {
        gpu_market().pods("ml", pods, &from("t")).prepared(WITH_DRA, &claim_templates(&[("t", devices)])).buys()
    };
    assert_eq!(buys(1, ONE_GPU), ["g4dn.xlarge"]);
    assert_eq!(buys(5, ONE_GPU), ["g4dn.12xlarge", "g4dn.xlarge"]);
    assert_eq!(buys(1, &exactly("count: 2")), ["g4dn.12xlarge"]);
    assert_eq!(buys(1, &selecting("device.attributes['gpu.nvidia.com'].architecture == 'Ampere'")), ["g5.xlarge"]);
    let large = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0";
    assert_eq!(buys(1, &selecting(large)), ["p4de.24xlarge"]);
    assert_eq!(buys(1, &selecting("!has(device.attributes['other.example'].x)")), ["g4dn.xlarge"]);
}

#[test]
fn a_claim_names_the_driver_and_no_made_up_resource_and_is_not_planned_twice() {
    let world = gpu_market().pods("ml", 1, &from("t")).prepared(WITH_DRA, &claim_templates(&[("t", ONE_GPU)]));
    let claim = world.only_claim();
    assert_eq!(claim.annotation(REQUESTED_DRA_DRIVERS), Some("gpu.nvidia.com"));
    assert_eq!(claim.spec.resources.requests, devices::without_made_up(&claim.spec.resources.requests));
    let again = || gpu_market().pods("ml", 1, &from("t")).prepared(WITH_DRA, &claim_templates(&[("t", ONE_GPU)]));
    assert!(again().claimed().buys().is_empty() && again().launched(&[]).buys().is_empty());
}

#[test]
fn the_reason_names_the_claim_and_the_cause() {
    for (devices, cause) in [
        (
            selecting("device.attributes['gpu.nvidia.com'].productName == 'Other'"),
            "devices for resource claim default/t",
        ),
        (selecting("device."), "the selector"),
        ("requests: [{name: a, exactly: {deviceClassName: fpga}}]".into(), "no DeviceClass \"fpga\""),
    ] {
        gpu_market()
            .pods("ml", 1, &from("t"))
            .prepared(WITH_DRA, &claim_templates(&[("t", &devices)]))
            .assert_refused(cause);
    }
    gpu_market().pods("ml", 1, &from("t")).prepared(WITH_DRA, &[]).assert_refused("no such ResourceClaimTemplate");
}

#[test]
fn allocated_devices_are_not_free_and_claims_compete_for_the_rest() {
    let objects =
        [claim_templates(&[("t", ONE_GPU)]), vec![slice("n", "abc", ""), allocated_claim("old", "n", "a")]].concat();
    assert_eq!(
        World::new()
            .node("n", 'a', "8", "")
            .pods("ml", 5, &from("t"))
            .prepared(WITH_DRA, &objects)
            .pending_after_plan(),
        3
    );
    assert_eq!(fitting(slice("n", "abc", ""), &[("one", ONE_GPU), ("any", &selecting("true"))]), 3);
    assert_eq!(fitting(slice("n", "abcde", ""), &[("two", &exactly("count: 2"))]), 2);
    assert_eq!(fitting(slice("n", "abc", ""), &[("all", &exactly("allocationMode: All"))]), 1);
    assert!(
        [1, 3].contains(&fitting(slice("n", "abc", ""), &[("all", &exactly("allocationMode: All")), ("one", ONE_GPU)]))
    );
    assert_eq!(fitting(slice("n", "a", ""), &[("watch", &exactly("adminAccess: true"))]), 20);
    assert_eq!(
        fitting(slice("n", "abc", "pool: {resourceSliceCount: 2}"), &[("one", ONE_GPU)]),
        0,
        "the pool is incomplete"
    );
}

#[test]
fn constraints_alternatives_and_taints_count() {
    let on = |name, numa| format!("{{name: {name}, attributes: {{numa: {{int: {numa}}}}}}}");
    let devices = format!("devices: [{}, {}, {}, {}]", on("a", 0), on("b", 1), on("c", 1), on("d", 1));
    let pair = |kind| format!("{}, constraints: [{{{kind}: gpu.nvidia.com/numa}}]", exactly("count: 2"));
    assert_eq!(fitting(slice("n", "", &devices), &[("t", &exactly("count: 2"))]), 2);
    assert_eq!(fitting(slice("n", "", &devices), &[("t", &pair("matchAttribute"))]), 1);
    assert_eq!(fitting(slice("n", "", &devices), &[("t", &pair("distinctAttribute"))]), 1);
    let either = "requests: [{name: a, firstAvailable: [{name: x, deviceClassName: gpu, count: 4}, {name: z, deviceClassName: gpu, count: 2}]}]";
    assert_eq!(fitting(slice("n", "abc", ""), &[("t", either)]), 1);
    let tainted = "devices: [{name: a}, {name: b, taints: [{key: broken, effect: NoSchedule}]}]";
    assert_eq!(fitting(slice("n", "", tainted), &[("t", ONE_GPU)]), 1);
    assert_eq!(
        fitting(slice("n", "", tainted), &[("t", &exactly("tolerations: [{key: broken, operator: Exists}]"))]),
        2
    );
}

#[test]
fn partitions_and_shares_of_a_device_do_not_exceed_it() {
    let part = |name, memory| {
        format!("{{name: {name}, consumesCounters: [{{counterSet: g, counters: {{memory: {{value: {memory}}}}}}}]}}")
    };
    let counters = "sharedCounters: [{name: g, counters: {memory: {value: 40Gi}}}]";
    let parts =
        format!("{counters}, devices: [{}, {}, {}]", part("a", "20Gi"), part("b", "20Gi"), part("whole", "40Gi"));
    assert_eq!(fitting(slice("n", "", &parts), &[("t", ONE_GPU)]), 2);
    let policy = "{default: 5Gi, validRange: {min: 5Gi, step: 5Gi}}";
    let shared = format!(
        "devices: [{{name: a, allowMultipleAllocations: true, capacity: {{memory: {{value: 40Gi, requestPolicy: {policy}}}}}}}]"
    );
    assert_eq!(fitting(slice("n", "", &shared), &[("t", ONE_GPU)]), 8);
    assert_eq!(fitting(slice("n", "", &shared), &[("t", &exactly("capacity: {requests: {memory: 9Gi}}"))]), 4);
    assert!(
        fitting(slice("n", "", &shared), &[("t", ONE_GPU), ("u", &exactly("capacity: {requests: {memory: 20Gi}}"))])
            <= 8
    );
}

#[test]
fn a_running_node_shows_what_the_next_of_its_type_will_have() {
    let mut world =
        World::only("c6a.large").without_spreading().pods("first", 1, "").launched(&[REGISTERED, INITIALIZED]);
    world.snapshot.claims[0].status.node_name = Some("claim-0".into());
    // A new image drifts all the nodes at once.
    world.snapshot.claims[0].set_true(DRIFTED, NOW);
    let objects =
        [claim_templates(&[("t", ONE_GPU)]), vec![slice("claim-0", "ab", ""), allocated_claim("old", "claim-0", "a")]];
    let world = world.node("claim-0", 'a', "2", "").pods("ml", 5, &from("t")).prepared(WITH_DRA, &objects.concat());
    assert_eq!(world.buys(), ["c6a.large"; 2]);
}

#[test]
fn pods_that_share_a_claim_get_one_node_and_then_keep_to_it() {
    let shared = "resourceClaims: [{name: gpu, resourceClaimName: shared}], requests: {cpu: 3}";
    let claim = manifest("resource.k8s.io/v1", "ResourceClaim", "shared", &format!("spec: {{devices: {{{ONE_GPU}}}}}"));
    let plan =
        gpu_market().pods("ml", 2, shared).prepared(WITH_DRA, &[claim_templates(&[]), vec![claim]].concat()).plan();
    assert_eq!(Vec::from_iter(plan.nodes.iter().map(|node| &*node.instance_type)), ["g4dn.12xlarge"]);
    let objects = [claim_templates(&[]), vec![slice("n", "a", ""), allocated_claim("shared", "n", "a")]].concat();
    let plan = gpu_market().node("n", 'a', "4", "").pods("ml", 2, shared).prepared(WITH_DRA, &objects).plan();
    assert_eq!((plan.nodes.len(), plan.binding_order.len()), (0, 1));
}

#[test]
fn devices_on_a_network_choose_the_zone_and_run_out() {
    let term = "{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c]}]}";
    let remote = slice("fabric", "ab", &format!("nodeName: '', nodeSelector: {{nodeSelectorTerms: [{term}]}}"));
    let world = World::new().without_spreading().pods("ml", 3, &from("t"));
    let world = world.prepared(WITH_DRA, &[claim_templates(&[("t", ONE_GPU)]), vec![remote]].concat());
    assert_eq!((world.plan().nodes[0].zones(), world.pending_after_plan()), (&["us-east-1c".to_owned()][..], 1));
}

#[test]
fn many_requests_for_devices_in_several_zones_do_not_multiply() {
    let in_zone = |zone: char| {
        let term = format!("{{matchExpressions: [{}]}}", zone_in(&zone.to_string()));
        slice(
            &format!("fabric-{zone}"),
            "abcdefghijklmnopqrst",
            &format!("nodeName: '', nodeSelector: {{nodeSelectorTerms: [{term}]}}"),
        )
    };
    let requests = Vec::from_iter((0..20).map(|at| format!("{{name: r{at}, exactly: {{deviceClassName: gpu}}}}")));
    let templates = claim_templates(&[("t", &format!("requests: [{}]", requests.join(", ")))]);
    let objects = [templates, "abc".chars().map(in_zone).collect()].concat();
    assert_eq!(World::new().pods("ml", 1, &from("t")).prepared(WITH_DRA, &objects).buys().len(), 1);
}
