use std::ops::RangeInclusive;

use joiner_sim::{FIRST_WITH_FEATURES, Length, run_seed};

fn pass(seeds: RangeInclusive<u64>, length: Length) {
    let flag = if length == Length::Short { " --short" } else { "" };
    for seed in seeds {
        let breaches = run_seed(seed, length).breaches;
        assert!(breaches.is_empty(), "{breaches:?}\n`make simulate SEEDS='{seed}{flag}'` tells the story");
    }
}

#[test]
fn the_long_seeds_pass() {
    pass(21..=32, Length::Long);
}

#[test]
fn the_short_seeds_pass() {
    pass(1..=40, Length::Short);
}

#[test]
fn the_seeds_with_commitments_warm_nodes_limits_disks_and_schedules_pass() {
    pass(FIRST_WITH_FEATURES..=FIRST_WITH_FEATURES + 9, Length::Long);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 4..=6 {
        let (first, second) = (run_seed(seed, Length::Short), run_seed(seed, Length::Short));
        let difference = first.story.lines().zip(second.story.lines()).find(|(first, second)| first != second);
        assert_eq!(difference, None, "seed {seed} took another way. Does the order of a HashMap or HashSet show?");
        assert!(first == second && first.launches > 0);
    }
}
