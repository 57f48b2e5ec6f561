//! Runs a workload through disruption's cluster model, and prints the result as JSON.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use jiff::{SignedDuration, Timestamp};
use joiner_controllers::disruption::model::{Model, Totals};
use joiner_core::catalog::Catalog;
use joiner_core::manifest::Manifests;
use serde_json::{Value, json};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const STEP: SignedDuration = SignedDuration::from_mins(10);
const STEPS_IN_A_DAY: usize = 144;
/// The share of its replicas that a workload keeps at night.
const TROUGH: f64 = 0.3;
const HOURS_AFTER_SHRINKING: usize = 4;
const TIMED_PASSES: usize = 5;

#[derive(Parser)]
struct Arguments {
    scenario: Scenario,
    workload: PathBuf,
    #[arg(long)]
    prices: Option<PathBuf>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// Halve each workload, and consolidate for some hours
    Shrink,
    /// A day over which the load rises and falls
    Day,
    /// Time a pass over the cluster as planned, and two after it has grown by half and lost as many pods
    Pass,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut simulation = load(&arguments)?;
    let outcome = match arguments.scenario {
        Scenario::Shrink => shrink(&mut simulation)?,
        Scenario::Day => day(&mut simulation),
        Scenario::Pass => passes(&mut simulation),
    };
    println!("{outcome}");
    Ok(())
}

fn load(arguments: &Arguments) -> Result<Model> {
    let read = |path: &PathBuf| fs::read_to_string(path).with_context(|| format!("reading {}", path.display()));
    let mut manifests = Manifests::new("default");
    manifests.read(&arguments.workload.to_string_lossy(), &read(&arguments.workload)?)?;
    let snapshot = manifests.apply_to(None)?.snapshot;
    let mut catalog = Catalog::built_in();
    if let Some(path) = &arguments.prices {
        catalog = catalog.with_price_file(&read(path)?)?;
    }
    let (shortages, observed, settings) = Default::default();
    let resolve = |class| catalog.resolve(class, &shortages, &observed, &settings, START);
    let types = snapshot.classes.iter().map(|class| (class.name().to_owned(), resolve(class))).collect();
    Ok(Model::new(snapshot, types, START, arguments.seed))
}

fn scaled(replicas: &BTreeMap<String, usize>, share: impl Fn(usize) -> f64) -> BTreeMap<String, usize> {
    let each = replicas.iter().enumerate();
    each.map(|(at, (name, count))| (name.clone(), (*count as f64 * share(at)).ceil() as usize)).collect()
}

fn summary(simulation: &Model) -> Value {
    let Totals { dollars, evictions, moves, rollbacks, provisioned } = simulation.totals;
    json!({
        "pricePerHour": simulation.price(),
        "nodes": simulation.snapshot.nodes.len(),
        "pods": simulation.snapshot.pods.len(),
        "pending": simulation.snapshot.pods.iter().filter(|pod| pod.node.is_none()).count(),
        "dollars": dollars,
        "evictions": evictions,
        "moves": moves,
        "rollbacks": rollbacks,
        "provisioned": provisioned,
    })
}

fn shrink(simulation: &mut Model) -> Result<Value> {
    simulation.scale_up();
    let before = summary(simulation);
    simulation.scale(&scaled(&simulation.replicas(), |_| 0.5));
    simulation.totals = Totals::default();
    ensure!(simulation.settle(SignedDuration::from_hours(24)), "the cluster did not come to rest in a day");
    let at_once = summary(simulation);
    // A small saving becomes worth a move as its pods grow older.
    (0..HOURS_AFTER_SHRINKING * 6).for_each(|_| simulation.run_for(STEP));
    Ok(json!({"before": before, "atOnce": at_once, "after": summary(simulation)}))
}

/// Each workload follows a wave of its own, and their peaks are spread over six hours around noon.
fn day(simulation: &mut Model) -> Value {
    let peak = simulation.replicas();
    let load_at = |step: usize| {
        scaled(&peak, |workload| {
            let lag = (workload % 7) as f64 / 24.0 - 0.125;
            TROUGH + (1.0 - TROUGH) * (1.0 - (TAU * (step as f64 / STEPS_IN_A_DAY as f64 - lag)).cos()) / 2.0
        })
    };
    simulation.scale(&load_at(0));
    simulation.scale_up();
    simulation.totals = Totals::default();
    let steps = (0..STEPS_IN_A_DAY).map(|step| {
        simulation.scale(&load_at(step));
        simulation.run_for(STEP);
        summary(simulation)
    });
    steps.collect()
}

fn passes(simulation: &mut Model) -> Value {
    let full = simulation.replicas();
    let settle = |simulation: &mut Model| {
        simulation.scale_up();
        // Past the time for which a new node is left alone.
        (0..30).for_each(|_| simulation.tick_without_disruption());
    };
    settle(simulation);
    let tight = timed_pass(simulation);
    simulation.scale(&scaled(&full, |_| 1.5));
    settle(simulation);
    simulation.scale(&full);
    let loose = timed_pass(simulation);
    simulation.reconcile();
    (0..10).for_each(|_| simulation.tick_without_disruption());
    json!({"tight": tight, "loose": loose, "committing": timed_pass(simulation)})
}

fn timed_pass(simulation: &Model) -> Value {
    let timed = |_| {
        let began = Instant::now();
        (simulation.assess(), began.elapsed().as_secs_f64())
    };
    let mut runs: Vec<_> = (0..TIMED_PASSES).map(timed).collect();
    runs.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (decision, seconds) = &runs[TIMED_PASSES / 2];
    let mut outcome = summary(simulation);
    outcome["seconds"] = json!(seconds);
    outcome["nodesMoved"] = decision.steps.iter().map(|job| job.nodes.len()).sum::<usize>().into();
    outcome
}
