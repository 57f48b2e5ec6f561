//! A benchmark: a day of about 200 nodes, with every sweep run and every write checked.

use std::time::{Duration, Instant};

use joiner_sim::manifests::{daemon_set, deployment, pod_budget, pool};
use joiner_sim::{Kind, Sim, minutes};

const APPS: u64 = 40;
const REPLICAS: u64 = 18;

/// A shorter part of the day is enough for a profile.
pub fn run(length: Duration) {
    let (start, sim) = (Instant::now(), Sim::with_seed(1));
    let types = ["c6a.large", "c6a.xlarge", "m6a.large", "m6a.xlarge"];
    sim.apply(
        pool("main").types(&types).capacity_types(&["spot", "on-demand"]).consolidate_after("5m").budgets(&["10%"]),
    );
    sim.apply(daemon_set("logs"));
    for app in 0..APPS {
        let (name, cpu) = (format!("app{app}"), ["400m", "700m", "900m", "1500m"][app as usize % 4]);
        sim.apply(deployment(&name).replicas(REPLICAS).cpu(cpu).memory("1Gi"));
        sim.apply(pod_budget(&name, "maxUnavailable", "25%"));
    }
    // A workload is resized every quarter of an hour, and a spot node is warned every hour.
    let mut nodes = Vec::new();
    while sim.now() < length {
        sim.run_for(minutes(15));
        let step = nodes.len() as u64;
        nodes.push(sim.list(Kind::Node).len());
        sim.scale(&format!("app{}", step * 7 % APPS), REPLICAS - 5 + step * 3 % 11);
        if step % 4 == 3 {
            let (hours, launches) = (sim.now().as_secs() / 3600, sim.launched().len());
            println!("{hours:>2} h in {:.0?}, with {launches} launches so far", start.elapsed());
        }
        if let Some(instance) = sim.running().first().filter(|_| step.is_multiple_of(4)) {
            sim.interrupt(instance);
        }
    }

    let (elapsed, pods, nodes) =
        (start.elapsed(), sim.list(Kind::Pod).len(), nodes.iter().sum::<usize>() / nodes.len());
    let (launches, evictions) = (sim.launched().len(), sim.evicted().len());
    println!("{nodes} nodes and {pods} pods, with {launches} launches and {evictions} evictions, took {elapsed:.1?}.");
    // CloudWatch Logs bills 26 bytes more for each event.
    let bytes: usize = sim.journal().iter().map(|entry| entry.to_string().len() + 26).sum();
    println!("The journal has {} entries, of {bytes} bytes.", sim.journal().len());
    let usage = sim.usage();
    for (function, usage) in &usage {
        println!("{function:>14} {:>6.1} s in {} invocations", usage.computing.as_secs_f64(), usage.invocations);
    }
    let rest = elapsed - usage.values().map(|usage| usage.computing).sum();
    println!("{:>14} {:>6.1} s", "the simulator", rest.as_secs_f64());
}
