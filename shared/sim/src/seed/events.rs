//! What can happen in a seed's troubled time.

use serde_json::json;

use super::cluster::{add_workload, budgets, dynamic_pool};
use crate::manifests::{DO_NOT_DISRUPT, bare_pod};
use crate::random::Random;
use crate::{Behaviour, FaultRates, Instance, Kind, Object, Server, Shortage, Sim, ZONES, minutes, seconds};

/// One that finds nothing to act on returns `None`.
type Event = fn(&Sim, &mut Random) -> Option<()>;

/// Each with how often it comes.
const EVENTS: [(usize, Event); 26] = [
    (14, scale),
    (3, new_workload),
    (2, |sim, random| delete_any(sim, random, Kind::Deployment)),
    (2, |sim, random| delete_any(sim, random, Kind::Pod)),
    (3, |sim, random| delete_any(sim, random, Kind::Node)),
    (3, |sim, random| delete_any(sim, random, Kind::NodeClaim)),
    (1, |sim, random| delete_any(sim, random, Kind::NodePool)),
    (5, drift),
    (3, change_budgets),
    (2, new_pool),
    (2, resize_static_pool),
    (4, protect),
    (2, new_bare_pod),
    (3, pause),
    (1, cordon),
    (1, lose_claims),
    (6, warn),
    (2, kill_instance),
    (3, impair),
    (1, retire),
    (4, change_stock),
    (3, misbehave),
    (1, warn_neighbour),
    (1, reinstall_crd),
    (2, garble_pod),
    (2, shift_zone),
];

pub(super) fn happen(sim: &Sim, random: &mut Random) {
    let weighted = || EVENTS.into_iter().flat_map(|(weight, event)| std::iter::repeat_n(event, weight));
    (0..10).find_map(|_| random.pick(weighted())?(sim, random));
}

pub(super) fn change_faults(sim: &Sim, random: &mut Random) {
    match random.number(0..=9) {
        0 => sim.outage(random.one_of([Server::Kubernetes, Server::Aws]), random.seconds(1..=90)),
        1..=4 => sim.set_fault_rates(FaultRates::default()),
        _ => sim.set_fault_rates(FaultRates {
            write: random.one_of([0.0, 0.02, 0.1]),
            read: random.one_of([0.0, 0.002, 0.02]),
            message: random.one_of([0.0, 0.1, 0.5]),
            stale: random.one_of([0.0, 0.3]),
        }),
    }
}

fn any(sim: &Sim, random: &mut Random, kind: Kind) -> Option<Object> {
    random.pick(sim.list(kind).into_iter().filter(|it| !it.only_pulls()))
}

fn running(sim: &Sim) -> impl Iterator<Item = Instance> {
    sim.launched().into_iter().filter(Instance::is_running)
}

fn delete_any(sim: &Sim, random: &mut Random, kind: Kind) -> Option<()> {
    any(sim, random, kind).map(|object| sim.delete(kind, object.name()))
}

fn scale(sim: &Sim, random: &mut Random) -> Option<()> {
    let workload = random.pick([Kind::Deployment, Kind::StatefulSet].into_iter().flat_map(|kind| sim.list(kind)))?;
    let most = (2 + workload["spec"]["replicas"].as_u64()?).min(8);
    sim.patch(workload.kind(), workload.name(), json!({"spec": {"replicas": random.number(0..=most)}}));
    Some(())
}

fn new_workload(sim: &Sim, random: &mut Random) -> Option<()> {
    add_workload(sim, &format!("new{}", sim.now().as_secs()), 4, random);
    Some(())
}

fn new_bare_pod(sim: &Sim, _: &mut Random) -> Option<()> {
    let is_allowed = sim.with(|world| !world.api.refuses_new_pods);
    is_allowed.then(|| sim.apply(bare_pod(&format!("bare{}", sim.now().as_secs())).cpu("200m")))
}

fn drift(sim: &Sim, random: &mut Random) -> Option<()> {
    if random.chance(0.2) {
        sim.release_image();
        return Some(());
    }
    // With few editions, a change is often taken back.
    let labels = json!({"edition": random.one_of([None, Some("second"), Some("third")])});
    let patch = json!({"spec": {"template": {"metadata": {"labels": labels}}}});
    any(sim, random, Kind::NodePool).map(|pool| sim.patch(Kind::NodePool, pool.name(), patch))
}

fn change_budgets(sim: &Sim, random: &mut Random) -> Option<()> {
    any(sim, random, Kind::NodePool).map(|pool| sim.patch(Kind::NodePool, pool.name(), budgets(random)))
}

fn new_pool(sim: &Sim, random: &mut Random) -> Option<()> {
    let name = random.one_of(["main", "other"]);
    sim.apply(dynamic_pool(name, random));
    Some(())
}

fn resize_static_pool(sim: &Sim, random: &mut Random) -> Option<()> {
    let patch = json!({"spec": {"replicas": random.number(0..=4)}});
    sim.get(Kind::NodePool, "static").map(|_| sim.patch(Kind::NodePool, "static", patch))
}

/// Or ends the protection, where there is one.
fn protect(sim: &Sim, random: &mut Random) -> Option<()> {
    let kind = random.one_of([Kind::Pod, Kind::Pod, Kind::Node]);
    let object = any(sim, random, kind).filter(|it| !it.is_daemon())?;
    sim.annotate(kind, object.name(), DO_NOT_DISRUPT, object.annotation(DO_NOT_DISRUPT).is_none().then_some("true"));
    Some(())
}

fn pause(sim: &Sim, random: &mut Random) -> Option<()> {
    let is_paused = random.chance(0.5);
    match random.chance(0.5) {
        true => sim.set_paused(is_paused),
        false => sim.annotate(
            Kind::NodePool,
            any(sim, random, Kind::NodePool)?.name(),
            "joiner/paused",
            is_paused.then_some("true"),
        ),
    }
    Some(())
}

fn cordon(sim: &Sim, random: &mut Random) -> Option<()> {
    any(sim, random, Kind::Node)
        .map(|node| sim.patch(Kind::Node, node.name(), json!({"spec": {"unschedulable": true}})))
}

fn lose_claims(sim: &Sim, random: &mut Random) -> Option<()> {
    let claims = if random.chance(0.3) { sim.list(Kind::NodeClaim) } else { vec![any(sim, random, Kind::NodeClaim)?] };
    claims.iter().for_each(|claim| sim.lose_claim(claim.name()));
    Some(())
}

/// As when a Helm release is removed and installed again.
fn reinstall_crd(sim: &Sim, random: &mut Random) -> Option<()> {
    let kind = random.one_of([Kind::NodeClaim, Kind::NodePool]);
    sim.delete(Kind::CustomResourceDefinition, &kind.definition());
    reinstall(sim, kind, random)
}

/// Once the kind's deleted CRD has gone.
pub(super) fn reinstall(sim: &Sim, kind: Kind, random: &mut Random) -> Option<()> {
    let name = kind.definition();
    let is_gone = || sim.get(Kind::CustomResourceDefinition, &name).is_none();
    if !sim.wait(minutes(3), seconds(10), is_gone) {
        // A drain that began earlier may rightly be blocked, and an impatient user then removes the finalizers.
        sim.list(Kind::NodeClaim).iter().for_each(|claim| sim.lose_claim(claim.name()));
        sim.wait(minutes(3), seconds(10), is_gone);
    }
    sim.wait(random.seconds(1..=90), minutes(1), || false);
    sim.install_crds();
    new_pool(sim, random)
}

fn garble_pod(sim: &Sim, random: &mut Random) -> Option<()> {
    let pod = any(sim, random, Kind::Pod).filter(|pod| pod.is_ready() && !pod.is_daemon())?;
    sim.set_unreadable(pod.name(), true);
    Some(())
}

/// Or ends the shift.
fn shift_zone(sim: &Sim, random: &mut Random) -> Option<()> {
    let zone = random.pick(running(sim))?.zone;
    sim.shift_away_from(ZONES.into_iter().find(|it| *it == zone).filter(|_| random.chance(0.7)));
    Some(())
}

fn warn(sim: &Sim, random: &mut Random) -> Option<()> {
    for _ in 0..random.one_of([1, 1, 3]) {
        sim.interrupt(&random.pick(running(sim).filter(|it| it.is_spot && it.reclaimed_at.is_none()))?.id);
    }
    Some(())
}

fn warn_neighbour(sim: &Sim, random: &mut Random) -> Option<()> {
    let neighbour = sim.add_neighbour(&random.pick(running(sim))?.id);
    sim.fail_status_check(&neighbour);
    sim.interrupt(&neighbour);
    Some(())
}

fn kill_instance(sim: &Sim, random: &mut Random) -> Option<()> {
    random.pick(running(sim)).map(|instance| sim.terminate(&instance.id))
}

/// One instance, or all of its zone.
fn impair(sim: &Sim, random: &mut Random) -> Option<()> {
    let (first, is_zonal, hangs) = (random.pick(running(sim))?, random.chance(0.3), random.chance(0.5));
    for instance in running(sim).filter(|it| it.id == first.id || (is_zonal && it.zone == first.zone)) {
        if hangs { sim.set_hung(&instance.id, !first.is_hung) } else { sim.fail_status_check(&instance.id) }
    }
    Some(())
}

fn retire(sim: &Sim, random: &mut Random) -> Option<()> {
    let instance = random.pick(running(sim).filter(|it| it.retires_at.is_none()))?;
    sim.schedule_retirement(&instance.id, random.seconds(300..=1800));
    Some(())
}

fn change_stock(sim: &Sim, random: &mut Random) -> Option<()> {
    let zone = Some(random.one_of(ZONES)).filter(|_| random.chance(0.5));
    let shortage = Shortage { types: random.one_of(["", "c6a", "c6a.large"]), zone, only_spot: random.chance(0.5) };
    if random.chance(0.3) {
        sim.restock()
    } else {
        sim.sell_out(shortage)
    }
    Some(())
}

/// Or ends the misbehaviour.
fn misbehave(sim: &Sim, random: &mut Random) -> Option<()> {
    let which = random.number(0..=7);
    sim.set_behaviour(Behaviour {
        never_register: which == 0,
        never_ready: which == 1,
        pods_never_start: which == 2,
        ..Behaviour::default()
    });
    sim.refuse_new_pods(which == 3);
    Some(())
}
