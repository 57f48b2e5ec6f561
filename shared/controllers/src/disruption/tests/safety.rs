//! The events that strike many nodes at once.

use joiner_core::api::annotations::TERMINATION_TIMESTAMP;
use joiner_core::keys::{self, PAUSED};
use joiner_core::labels;
use joiner_planner::testing::ZONES;
use serde_json::json;

use super::*;

const NO_CONSOLIDATION: &str = "spec: {disruption: {consolidateAfter: Never}}";

/// Full nodes, each with the only pod of a workload.
fn fleet(count: usize, pool: &str) -> Scene {
    let mut scene = Scene::new(NO_CONSOLIDATION).edit_pool(pool);
    (0..count).for_each(|at| scene.order(&format!("n{at}"), "c6a.large"));
    let add = |scene: Scene, at| {
        scene.with(|world| world.bound(&format!("app{at}"), 1, &format!("n{at}"), "requests: {cpu: 1500m}"))
    };
    (0..count).fold(scene.after(150), add).reconciled()
}

impl Scene {
    fn old_nodes(&self) -> usize {
        self.snapshot.nodes.iter().filter(|node| node.name.starts_with('n')).count()
    }

    fn check_failed(mut self, nodes: std::ops::Range<usize>) -> Self {
        let note = format!("system_status,{}", self.now);
        nodes.for_each(|at| self.claim(&format!("n{at}")).annotate("joiner/failed-status-check", &note));
        self
    }

    fn scheduled(mut self, node: &str, field: &str, minutes: i64) -> Self {
        let record = json!({"version": 1, field: self.now + SignedDuration::from_mins(minutes)});
        self.claim(node).annotate("joiner/scheduled-maintenance", record.to_string());
        self
    }

    /// Returns the market as it was.
    fn sell_out(&mut self) -> Market {
        let mut types = self.market.types("default").unwrap().to_vec();
        types.iter_mut().flat_map(|it| &mut it.offerings).for_each(|offering| offering.available = false);
        std::mem::replace(&mut self.market, Market::new([("default".into(), types)].into()))
    }

    fn pool_deleted(mut self) -> Self {
        let now = serde_json::from_value(json!(self.now)).unwrap();
        self.snapshot.claims.iter_mut().for_each(|claim| claim.metadata.deletion_timestamp.clone_from(&now));
        self.snapshot.pools.clear();
        self
    }

    /// Runs until no old node is left, and returns how many were on their way out at once.
    #[track_caller]
    fn replace_all(&mut self) -> usize {
        let (end, mut peak) = (self.now + HOUR * 3, 0);
        while self.old_nodes() > 0 {
            assert!(self.now < end, "{:?}", self.assess().blocked);
            self.tick();
            let is_ending = |name: &&str| {
                self.snapshot.claims.iter().any(|it| it.name() == *name && it.is_true("InstanceTerminating"))
            };
            peak = peak.max(self.moving().len() + self.leaving().iter().filter(|it| !is_ending(it)).count());
        }
        peak
    }
}

#[test]
fn a_ready_node_that_fails_its_check_is_replaced_first_and_within_its_pods_budgets() {
    let scene = fleet(5, "spec: {disruption: {budgets: [{nodes: '0'}]}}").check_failed(0..1).after(115);
    assert!(scene.begins().is_empty());
    let scene = scene.after(5);
    assert_eq!(scene.begins(), ["Unhealthy n0 > c6a.large"]);
    assert_eq!(
        scene.pod_budget(0, "spec: {selector: {matchLabels: {app: app0}}}").cause("n0"),
        Cause::PodDisruptionBudget
    );
}

#[test]
fn a_zone_that_fails_its_checks_loses_no_node_stops_drift_and_raises_the_alarm() {
    // A tenth of the pool, and all of one zone.
    let mut scene = fleet(30, "");
    (0..3).for_each(|at| {
        _ = scene
            .claim(&format!("n{at}"))
            .metadata
            .labels
            .get_or_insert_default()
            .insert(labels::ZONE.into(), ZONES[2].into())
    });
    for scene in [scene.check_failed(0..3), fleet(30, "").check_failed(0..7)] {
        let scene = scene.drifted().run(600);
        assert_eq!((scene.totals.evictions, scene.snapshot.claims.len()), (0, 30));
        assert_eq!([scene.cause("n0"), scene.cause("n29")], [Cause::Breaker; 2]);
        assert_eq!(scene.assess().stuck_too_long, 30);
    }
}

#[test]
fn nodes_that_expire_together_wait_for_capacity_and_then_go_at_the_pools_pace() {
    let mut scene = fleet(30, "spec: {template: {spec: {expireAfter: 24h}}}").after(86_400);
    let market = scene.sell_out();
    let mut scene = scene.run(3700);
    assert_eq!((scene.old_nodes(), scene.tainted().len(), scene.cause("n0")), (30, 0, Cause::NoRoom));
    assert_eq!(scene.claim("n0").condition(REMOVAL_BLOCKED).unwrap().reason, "NoRoom");
    assert_eq!((scene.assess().stuck, scene.assess().stuck_too_long), (30, 30));
    scene.market = market;
    assert_eq!((scene.replace_all(), scene.totals.provisioned), (3, 0));
}

#[test]
fn only_a_grace_period_makes_a_lifetime_hard() {
    let mut scene = fleet(2, "spec: {template: {spec: {expireAfter: 1h, terminationGracePeriod: 30m}}}")
        .patch_node("n0", PROTECTED);
    scene.sell_out();
    let scene = scene.after(5200);
    assert!(scene.begins().is_empty());
    let mut scene = scene.after(100).committed();
    assert_eq!(scene.leaving(), ["n0"]);
    let deadline: Timestamp = scene.claim("n0").annotation(TERMINATION_TIMESTAMP).unwrap().parse().unwrap();
    assert!(deadline.duration_since(scene.now) > SignedDuration::from_secs(30), "its pod has time to stop");
}

#[test]
fn a_deleted_pools_nodes_wait_for_room_and_keep_its_pace() {
    let deleted = || {
        fleet(30, "spec: {disruption: {budgets: [{nodes: '0'}, {nodes: '2', reasons: [Empty]}]}}")
            .pool_deleted()
            .run(600)
    };
    let scene = deleted();
    assert_eq!((scene.old_nodes(), scene.tainted().len(), scene.cause("n0")), (30, 0, Cause::NoRoom));
    let mut renamed = scene.with(|world| world.pool("renamed", "", NO_CONSOLIDATION));
    assert_eq!((renamed.replace_all(), renamed.totals.provisioned), (2, 0));

    let mut forced = deleted();
    forced.snapshot.claims.iter_mut().for_each(|claim| claim.annotate(keys::FORCE_DELETE, "true"));
    assert_eq!(forced.replace_all(), 2);
}

#[test]
fn a_held_node_goes_with_its_pool() {
    let scene = Scene::new(NO_CONSOLIDATION).nodes(1, "c6a.large").reconciled();
    let held = format!("metadata: {{annotations: {{joiner/held-until: '{}'}}}}", scene.now);
    assert_eq!(scene.patch_node("n0", &held).pool_deleted().begins(), ["PoolDeleted n0"]);
}

#[test]
fn a_pools_pace_is_noted_before_it_has_nodes_and_is_one_node_if_it_never_was() {
    let young = Scene::new("spec: {disruption: {budgets: [{nodes: '6'}]}}").reconciled();
    assert_eq!(Vec::from_iter(young.snapshot.history.budgets.values()), [&["6"]]);

    let mut unnoted = fleet(30, "").pool_deleted().with(|world| world.pool("renamed", "", NO_CONSOLIDATION));
    unnoted.snapshot.history.budgets.clear();
    assert_eq!(unnoted.replace_all(), 1);
}

#[test]
fn nothing_goes_while_a_crd_is_being_deleted() {
    let mut scene = Scene::new("").nodes(2, "c6a.large");
    scene.snapshot.controls.is_crd_deleting = true;
    assert_eq!(scene.cause("n0"), Cause::CrdDeleted);
    assert_eq!(scene.pool_deleted().cause("n0"), Cause::CrdDeleted);
}

#[test]
fn nodes_that_had_no_claim_are_replaced_at_the_pools_pace() {
    let mut scene = fleet(20, "");
    scene.snapshot.claims.iter_mut().for_each(|claim| claim.annotate(keys::UNCLAIMED_INSTANCE, "i-1"));
    assert_eq!((scene.replace_all(), scene.totals.provisioned), (2, 0));
}

#[test]
fn a_protected_node_rides_out_a_reboot_but_not_a_retirement() {
    let scene = |field| fleet(1, "").patch_node("n0", PROTECTED).scheduled("n0", field, 100);
    assert_eq!(scene("reboot").run(3 * 3600).old_nodes(), 1);
    assert_eq!(fleet(1, "").scheduled("n0", "reboot", 100).begins(), ["Maintenance n0 > c6a.large"]);
    let mut retiring = scene("notBefore");
    let date = retiring.now + SignedDuration::from_mins(100);
    retiring = retiring.reconciled().after(45).committed();
    assert_eq!(retiring.claim("n0").annotation(TERMINATION_TIMESTAMP), Some(&*date.to_string()));
}

#[test]
fn a_node_that_is_down_for_a_scheduled_reboot_is_not_repaired_for_three_hours() {
    let down = |minutes| fleet(1, "").patch_node("n0", PROTECTED).scheduled("n0", "reboot", minutes).check_failed(0..1);
    let rebooting = down(0).run(2 * 3600);
    assert_eq!((rebooting.old_nodes(), rebooting.moving()), (1, vec![]));
    assert_eq!(rebooting.run(2 * 3600).old_nodes(), 0);
    assert_eq!(down(10_000).run(600).old_nodes(), 0);
}

#[test]
fn maintenance_of_many_nodes_starts_early_enough_for_the_pools_pace() {
    let mut scene = (0..10).fold(fleet(10, ""), |scene, at| scene.scheduled(&format!("n{at}"), "notBefore", 240));
    assert_eq!(scene.begins().len(), 1);
    assert!(fleet(10, "").scheduled("n0", "notBefore", 240).begins().is_empty());
    assert_eq!(scene.replace_all(), 1);
}

#[test]
fn a_retiring_node_takes_no_pods_and_is_the_first_to_be_consolidated() {
    let two = || Scene::new("").without_spreading().nodes(2, "c6a.large").pods(1, "n0", "").pods(2, "n1", "");
    assert_eq!(two().begins(), ["Underutilized n0"]);
    assert_eq!(two().scheduled("n1", "notBefore", 10_000).begins(), ["Underutilized n1"]);
    assert!(two().scheduled("n1", "notBefore", 10_000).patch_node("n1", PROTECTED).begins().is_empty());
}

#[test]
fn a_move_whose_reason_or_budget_has_gone_stops_even_in_its_drain() {
    let image = |id| format!("status: {{amis: [{{id: {id}, requirements: []}}]}}");
    let changes: [&dyn Fn(Scene) -> Scene; 4] = [
        &|scene| scene.edit_class(&image("ami-1")),
        &|scene| scene.edit_pool("spec: {disruption: {budgets: [{nodes: '0'}]}}"),
        &|scene| scene.edit_pool(&format!("metadata: {{annotations: {{{PAUSED}: 'true'}}}}")),
        &|mut scene| {
            scene.snapshot.controls.is_paused = true;
            scene
        },
    ];
    let begun = || fleet(1, "").edit_class(&image("ami-2")).reconciled();
    for change in changes {
        let draining = begun().after(45).committed();
        assert_eq!(draining.leaving(), ["n0"]);
        for scene in [begun(), draining] {
            let mut scene = change(scene).reconciled().run(600);
            assert_eq!((scene.totals.evictions, scene.tainted().len()), (0, 0));
            assert!(scene.claim("n0").leaving_since().is_none() && scene.moving().is_empty());
        }
    }
}

#[test]
fn a_pause_does_not_block_maintenance() {
    let mut scene = fleet(2, ANY_NUMBER).drifted().scheduled("n0", "notBefore", 100);
    scene.snapshot.controls.is_paused = true;
    assert_eq!((scene.begins(), scene.cause("n1")), (vec!["Maintenance n0 > c6a.large".into()], Cause::Paused));
}

#[test]
fn a_drifted_node_that_fills_up_before_its_taint_is_replaced_all_the_same() {
    let scene = Scene::new(NO_CONSOLIDATION).node("a", "c6a.2xlarge").pods(1, "a", "").drifted().reconciled();
    let scene = scene.with(|world| world.bound("late", 1, "a", "requests: {cpu: 3}")).settled();
    assert_eq!((scene.totals.rollbacks, scene.totals.evictions), (0, 2));
}

#[test]
fn a_deleted_pools_node_that_fails_its_check_is_replaced_once() {
    let scene = fleet(5, "").check_failed(4..5).after(120).pool_deleted().after(5);
    let mut scene = scene.with(|world| world.pool("renamed", "", NO_CONSOLIDATION));
    assert_eq!(scene.begins(), ["Unhealthy n4 > c6a.large"]);
    assert_eq!((scene.replace_all(), scene.totals.rollbacks), (1, 0));
}

#[test]
fn a_pool_that_is_deleted_in_the_foreground_does_not_wait_for_its_nodes() {
    let scene = fleet(1, "");
    let mut pool = scene.snapshot.pools[0].clone();
    let mut scene = scene.pool_deleted();
    pool.metadata.deletion_timestamp.clone_from(&scene.claim("n0").metadata.deletion_timestamp);
    scene.snapshot.pools.push(pool);
    let owners = scene.reconciled().claim("n0").metadata.owner_references.clone().unwrap();
    assert_eq!(owners[0].block_owner_deletion, Some(false));
}
