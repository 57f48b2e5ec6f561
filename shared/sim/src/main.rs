//! `make simulate`: runs seeds, and tells the story of the first that fails.

mod day;

use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Parser;
use joiner_sim::{Length, Outcome, hours, run_seed};

#[derive(Parser)]
#[command(about = "Runs Joiner against a simulated cluster")]
struct Options {
    /// A range such as 1-500, or one seed, whose story is then told even if it passes. `day` times a day of 200 nodes
    seeds: String,
    /// Gives each seed a smaller cluster, and only a few minutes of trouble
    #[arg(long)]
    short: bool,
    /// The default is one for each core
    #[arg(long)]
    threads: Option<usize>,
    /// How much of the day to run
    #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(u64).range(1..))]
    hours: u64,
}

#[derive(Default)]
struct Totals {
    seeds: usize,
    simulated: Duration,
    launches: usize,
    evictions: usize,
    faults: u64,
    failed: Vec<u64>,
    /// Of the lowest seed that failed, or of the only one.
    story: Option<(u64, String)>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.seeds == "day" {
        day::run(hours(options.hours));
        return ExitCode::SUCCESS;
    }
    let Some(seeds) = parse_seeds(&options.seeds) else {
        eprintln!("{:?} is not a seed, a range such as 1-500, or `day`", options.seeds);
        return ExitCode::from(2);
    };
    let start = Instant::now();
    let Totals { seeds, simulated, launches, evictions, faults, mut failed, story } = run_all(seeds, &options);
    if let Some((seed, story)) = story {
        println!("\nThe story of seed {seed}:\n{story}");
    }
    let (hours, elapsed) = (simulated.as_secs() / 3600, start.elapsed());
    println!(
        "{seeds} seeds in {elapsed:.0?}: {hours} simulated hours, {launches} launches, {evictions} evictions, {faults} faults."
    );
    failed.sort_unstable();
    println!("{} failed: {failed:?}", failed.len());
    ExitCode::from(u8::from(!failed.is_empty()))
}

fn parse_seeds(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|seeds| !seeds.is_empty())
}

fn run_all(seeds: RangeInclusive<u64>, options: &Options) -> Totals {
    let is_only = seeds.start() == seeds.end();
    let shared = Mutex::new((seeds, Totals::default()));
    let lock = || shared.lock().expect("no thread panics while it counts");
    let next = || lock().0.next();
    std::thread::scope(|scope| {
        for _ in 0..options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into)) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let outcome = run_seed(seed, if options.short { Length::Short } else { Length::Long });
                    lock().1.add(seed, outcome, is_only);
                }
            });
        }
    });
    std::mem::take(&mut lock().1)
}

impl Totals {
    fn add(&mut self, seed: u64, outcome: Outcome, is_only: bool) {
        self.seeds += 1;
        self.simulated += outcome.simulated;
        self.launches += outcome.launches;
        self.evictions += outcome.evictions;
        self.faults += outcome.faults;
        if let Some(first) = outcome.breaches.first() {
            println!("seed {seed}: {first}");
            self.failed.push(seed);
        }
        if (is_only || !outcome.breaches.is_empty()) && self.story.as_ref().is_none_or(|(lowest, _)| seed < *lowest) {
            self.story = Some((seed, outcome.story));
        }
    }
}
