use joiner_sim::run_seed;

/// These find faults of Joiner's that are not mended yet. `docs/internals/simulator.md` lists them.
const KNOWN_TO_FAIL: [u64; 2] = [25, 31];

fn passes(seeds: impl Iterator<Item = u64>) {
    for seed in seeds.filter(|seed| !KNOWN_TO_FAIL.contains(seed)) {
        let breaches = run_seed(seed).breaches;
        assert!(breaches.is_empty(), "{breaches:?}\n`make simulate SEEDS={seed}` tells the story");
    }
}

// In two halves, for two cores.
#[test]
fn the_odd_seeds_pass() {
    passes((21..=44).step_by(2));
}

#[test]
fn the_even_seeds_pass() {
    passes((22..=44).step_by(2));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 4..=6 {
        let (first, second) = (run_seed(seed), run_seed(seed));
        let difference = first.story.lines().zip(second.story.lines()).find(|(first, second)| first != second);
        assert_eq!(difference, None, "seed {seed} took another way. Does the order of a HashMap or HashSet show?");
        assert!(first == second && first.launches > 0);
    }
}
