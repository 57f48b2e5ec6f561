//! A whole simulation from one number: a cluster, a troubled time, a calm one, and the end of all workloads.

mod calm;
mod cluster;
mod events;

use std::time::Duration;

use crate::clock::minutes;
use crate::random::Random;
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

pub fn run_seed(seed: u64) -> Outcome {
    let (sim, mut random) = (Sim::with_seed(seed), Random::new(seed, "events"));
    cluster::set_up(&sim, &mut Random::new(seed, "cluster"));
    // Without faults the checker gives Joiner the least leeway, so some seeds have none.
    let has_faults = random.chance(0.75);
    let length = if random.chance(0.1) { random.number(40..=60) } else { random.number(8..=20) };
    let end = sim.now() + minutes(length);
    while sim.now() < end && !sim.has_breach() {
        if has_faults && random.chance(0.35) {
            events::change_faults(&sim, &mut random);
        }
        sim.wait(random.seconds(1..=80), minutes(2), || false);
        events::happen(&sim, &mut random);
    }

    for (phase, begin) in
        [("the trouble ends", calm::end_trouble as fn(&Sim)), ("the workloads go", calm::remove_workloads)]
    {
        if !sim.has_breach() {
            sim.with(|_| story::tell("seed", phase));
            sim.set_fault_rates(FaultRates::default());
            begin(&sim);
            sim.wait_for_rest(crate::sim::QUIET);
        }
    }
    if !sim.has_breach() && !sim.running().is_empty() {
        sim.with(|world| world.checker.breach("the cluster does not empty"));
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
