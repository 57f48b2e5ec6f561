use super::*;

const MIRROR: &str = "metadata: {annotations: {kubernetes.io/config.mirror: x}, \
                      ownerReferences: [{apiVersion: v1, kind: Node, name: a, uid: a}]}";
const BOUNDED: &str = "spec: {template: {spec: {terminationGracePeriod: 1h}}}";

fn lone() -> Scene {
    Scene::new("").node("a", "c6a.xlarge")
}

fn daemon(fields: &str) -> String {
    format!("metadata: {{{DAEMON}, {fields}}}")
}

#[test]
fn a_node_with_only_daemons_and_terminating_replicas_is_empty() {
    let scene = lone().pods(1, "a", &daemon("")).pods(1, "a", &format!("metadata: {{{TERMINATING}}}"));
    assert_eq!(scene.begins(), ["Empty a"]);
}

#[test]
fn a_terminating_stateful_pod_still_counts() {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db}]";
    let scene = lone().pods(1, "a", &format!("metadata: {{{TERMINATING}, {owner}}}"));
    assert_eq!(scene.begins(), ["Underutilized a > c6a.large"]);
}

#[test]
fn a_pod_of_no_cost_leaves_its_node_empty_if_it_has_room_elsewhere() {
    let cheap = "metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: '-2147483647'}}";
    assert_eq!(lone().pods(1, "a", cheap).with(|world| world.node("own", 'a', "4", "")).begins(), ["Empty a"]);
    let scene = lone().pods(1, "a", cheap).settled();
    assert_eq!((scene.types(), scene.totals.provisioned), (vec!["c6a.large"], 0));
}

#[test]
fn a_node_under_a_zonal_shift_is_neither_consolidated_nor_expired() {
    for pool in ["", "spec: {template: {spec: {expireAfter: 1m}}}"] {
        let mut scene = Scene::new(pool).node("a", "c6a.xlarge");
        assert_eq!(scene.begins().len(), 1);
        let zone = scene.snapshot.claims[0].label(joiner_core::labels::ZONE).unwrap().to_owned();
        scene.settings.shifted_zones.insert(zone);
        assert_eq!((scene.begins().len(), scene.cause("a")), (0, Cause::ZonalShift));
    }
}

#[test]
fn a_daemon_can_block() {
    let protected = daemon("annotations: {karpenter.sh/do-not-disrupt: 'true'}");
    assert_eq!(lone().pods(1, "a", &protected).cause("a"), Cause::Protected);
    assert_eq!(lone().pods(1, "a", &daemon("")).pod_budget(0, "").cause("a"), Cause::PodDisruptionBudget);
}

#[test]
fn mirror_finished_and_terminating_pods_do_not_block() {
    let terminating = format!("metadata: {{{TERMINATING}, annotations: {{karpenter.sh/do-not-disrupt: 'true'}}}}");
    let finished = format!("{PROTECTED}, status: {{phase: Succeeded}}");
    let scene = lone().pod("a", MIRROR).pod("a", &terminating).pod("a", &finished).pod_budget(0, "");
    assert_eq!(scene.begins(), ["Empty a"]);
}

#[test]
fn one_allowed_disruption_is_enough_but_two_budgets_block() {
    let scene = lone().pods(3, "a", "").pod_budget(1, "");
    assert_eq!(scene.begins().len(), 1);
    assert_eq!(scene.pod_budget(5, "metadata: {name: other}").cause("a"), Cause::PodDisruptionBudget);
}

#[test]
fn a_budget_is_judged_as_the_eviction_api_judges_it() {
    let unready = || lone().pod("a", "status: {conditions: [{type: Ready, status: 'False'}]}");
    let short = "status: {currentHealthy: 0}";
    assert_eq!(unready().pod_budget(0, short).cause("a"), Cause::PodDisruptionBudget);
    assert_eq!(unready().pod_budget(0, "status: {desiredHealthy: 0}").cause("a"), Cause::PodDisruptionBudget);
    assert_eq!(unready().pod_budget(0, "").begins().len(), 1, "its application is healthy");
    assert_eq!(
        unready().pod_budget(0, &format!("{short}, spec: {{unhealthyPodEvictionPolicy: AlwaysAllow}}")).begins().len(),
        1
    );
    let pending =
        lone().pod("a", "status: {phase: Pending}").pod_budget(0, short).pod_budget(0, "metadata: {name: other}");
    assert_eq!(pending.begins().len(), 1);
    let stale = lone().pods(1, "a", "").pod_budget(1, "metadata: {generation: 2}, status: {observedGeneration: 1}");
    assert_eq!(stale.cause("a"), Cause::PodDisruptionBudget);
}

#[test]
fn an_odd_annotation_protects_and_is_reported() {
    let odd = "metadata: {annotations: {karpenter.sh/do-not-disrupt: 1d}}";
    for scene in [lone().pods(1, "a", odd), lone().patch_node("a", odd)] {
        assert_eq!(scene.cause("a"), Cause::Protected);
        assert!(
            scene
                .assess()
                .reminders
                .iter()
                .any(|it| it.reason == "InvalidDoNotDisruptAnnotation" && it.message.contains("1d"))
        );
    }
}

#[test]
fn a_pod_without_an_owner_keeps_its_node_unless_it_says_otherwise() {
    let bare = |pool: &str, more: &str| {
        Scene::new(pool).node("a", "c6a.xlarge").pods(1, "a", &format!("metadata: {{ownerReferences: [], {more}}}"))
    };
    assert_eq!([bare("", "").cause("a"), bare(BOUNDED, "").drifted().cause("a")], [Cause::NoOwner; 2]);
    for value in ["true", "yes"] {
        let protected = bare(BOUNDED, &format!("annotations: {{karpenter.sh/do-not-disrupt: '{value}'}}"));
        assert_eq!(protected.drifted().begins().len(), 0, "asking for protection must not weaken it");
    }
    assert_eq!(bare("", "annotations: {karpenter.sh/do-not-disrupt: 'false'}").begins().len(), 1);
}

#[test]
fn timed_protection_lasts_until_the_last_pods_lapses() {
    let scene = lone();
    let timed = |time: &str, start: Timestamp| {
        format!("metadata: {{annotations: {{karpenter.sh/do-not-disrupt: {time}}}}}, status: {{startTime: '{start}'}}")
    };
    let [short, long] = ["1m", "10m"].map(|time| timed(time, scene.now));
    let scene = scene.pod("a", &short).pod("a", &long).after(595);
    assert_eq!(scene.cause("a"), Cause::Protected);
    assert_eq!(scene.after(5).begins().len(), 1);
}

#[test]
fn a_grace_period_lets_drift_past_a_pod_but_not_consolidation() {
    let scene = Scene::new(BOUNDED).node("a", "c6a.4xlarge").pods(1, "a", "");
    let scene = scene.pods(1, "a", &format!("{PROTECTED}, requests: {{cpu: 6}}"));
    assert_eq!(scene.cause("a"), Cause::Protected);
    assert_eq!(scene.drifted().begins(), ["Drifted a > c6a.large"], "no room is bought for the protected pod");
    assert_eq!(lone().pods(1, "a", PROTECTED).drifted().cause("a"), Cause::Protected);
}

#[test]
fn a_grace_period_does_not_let_drift_past_the_nodes_own_protection() {
    let scene = Scene::new(BOUNDED).node("a", "c6a.large").patch_node("a", PROTECTED);
    assert_eq!(scene.drifted().cause("a"), Cause::Protected);
}

#[test]
fn doubt_keeps_a_node() {
    let doubts: [fn(&mut Scene) -> bool; 3] = [
        |scene| scene.snapshot.doubts.nodes.insert("a".into()),
        |scene| scene.snapshot.doubts.pools.insert("general".into()),
        |scene| scene.snapshot.doubts.namespaces.insert("default".into()),
    ];
    for doubt in doubts {
        let mut scene = lone().pods(1, "a", "");
        doubt(&mut scene);
        assert_eq!(scene.cause("a"), Cause::Unreadable);
    }
}

#[test]
fn planned_pods_that_no_longer_exist_delay_only_consolidation() {
    let opened = |pool| {
        let mut scene = Scene::new(pool);
        scene.order("a", "c6a.large");
        scene.claim("a").annotate("joiner/planned-shapes", "gone=1");
        scene.after(80)
    };
    assert_eq!(opened("").cause("a"), Cause::Nominated);
    assert_eq!(opened("").drifted().begins(), ["Drifted a"]);
    assert_eq!(opened("spec: {template: {spec: {expireAfter: 1m}}}").begins(), ["Expired a"]);
}

#[test]
fn a_node_without_a_pool_or_that_has_just_opened_is_kept() {
    let mut scene = lone();
    scene.order("b", "c6a.large");
    scene = scene.after(50);
    assert_eq!(scene.cause("b"), Cause::Nominated);
    scene.snapshot.pools.clear();
    assert_eq!(scene.cause("a"), Cause::NodePool);
}
