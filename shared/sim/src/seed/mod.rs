//! A whole simulation from one number: a cluster, a troubled time, a calm one, and the end of all workloads.

mod calm;
mod cluster;
mod events;
mod features;
mod races;

use std::time::Duration;

pub use self::features::FIRST_WITH_FEATURES;
use crate::clock::minutes;
use crate::random::Random;
use crate::sim::QUIET;
use crate::{FaultRates, Sim, story};

/// What came of a seed.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// Empty if it passed.
    pub breaches: Vec<String>,
    pub story: String,
    pub simulated: Duration,
    pub launches: usize,
    pub evictions: usize,
    pub faults: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    /// A few nodes, and a few minutes of trouble.
    Short,
    /// More nodes, and time for them to expire or be repaired.
    Long,
}

pub fn run_seed(seed: u64, length: Length) -> Outcome {
    let (sim, mut random) = (Sim::with_seed(seed), Random::new(seed, "events"));
    let is_short = length == Length::Short;
    let (max_workloads, max_replicas) = if is_short { (2, 3) } else { (5, 6) };
    cluster::set_up(&sim, max_workloads, max_replicas, &mut Random::new(seed, "cluster"));
    let mut features = features::Features::set_up(&sim, seed);
    // Without faults the checker gives Joiner the least leeway, so some seeds have none.
    let has_faults = random.chance(0.75);
    let (lasts, longest_gap, quiet) = match length {
        Length::Short => (random.number(2..=4), 50, minutes(1)),
        Length::Long if random.chance(0.1) => (random.number(40..=60), 80, QUIET),
        Length::Long => (random.number(8..=20), 80, QUIET),
    };
    let (end, mut races) = (sim.now() + minutes(lasts), Random::new(seed, "races"));
    let mut race_at = (!is_short && seed.is_multiple_of(2)).then(|| races.seconds(0..=300));
    while sim.now() < end && !sim.has_breach() {
        if has_faults && random.chance(0.35) {
            events::change_faults(&sim, &mut random);
        }
        sim.wait(random.seconds(1..=longest_gap), minutes(2), || false);
        features.maybe_change(&sim);
        match race_at.take_if(|time| *time <= sim.now()) {
            Some(_) => races::stage(&sim, seed / 2, &mut races),
            None => events::happen(&sim, &mut random),
        }
    }

    // Emptying the cluster would be a third of a short seed's time.
    let empties = !is_short || random.chance(0.2);
    let phases = [("the trouble ends", calm::end_trouble as fn(&Sim)), ("the workloads go", calm::remove_workloads)];
    for (phase, begin) in phases.into_iter().take(1 + usize::from(empties)) {
        if !sim.has_breach() {
            sim.with(|_| story::tell("seed", phase));
            sim.set_fault_rates(FaultRates::default());
            begin(&sim);
            sim.wait_for_rest(quiet);
        }
    }
    if empties && !sim.has_breach() && !sim.running().is_empty() {
        sim.with(|world| world.checker.breach("the cluster does not empty"));
    }
    if !sim.has_breach() {
        sim.with(|world| {
            let lines = world.journal.clone();
            for fault in world.check(|checker, truth| checker.judge_journal(&lines, truth)) {
                world.checker.breach(fault);
            }
        });
    }
    Outcome {
        breaches: sim.take_breaches(),
        story: sim.story(),
        simulated: sim.now(),
        launches: sim.launched().len(),
        evictions: sim.evicted().len(),
        faults: sim.with(|world| world.faults.count),
    }
}
