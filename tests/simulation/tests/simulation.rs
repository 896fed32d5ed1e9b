//! The part of the simulation and of the measurement of scale that is quick enough for every change.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::thread;

use holdfast_control::Options;
use holdfast_protocol::Seconds;
use holdfast_simulation::scale::{Fleet, measure_workflows};
use holdfast_simulation::{Counts, simulate, simulate_shared_bucket, tags};

const SEEDS: u64 = 200;
const SHARED_SEEDS: u64 = 64;

#[test]
fn no_story_breaks_a_promise() {
    let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let play = move |first| Vec::from_iter((first..SEEDS).step_by(threads).map(|seed| (seed, simulate(seed, false))));
    let players = Vec::from_iter((0..threads as u64).map(|first| thread::spawn(move || play(first))));
    let mut counts = Counts::default();
    for (seed, story) in players.into_iter().flat_map(|player| player.join().unwrap()) {
        assert_eq!(story.result, Ok(()), "seed {seed}: docs/internals/testing.md says how to replay it");
        counts.merge(story.counts);
    }
    counts.assert_all_happened(42);
}

#[test]
fn machines_that_share_a_bucket_break_no_promise() {
    let mut counts = Counts::default();
    for seed in 0..SHARED_SEEDS {
        counts.merge(simulate_shared_bucket(seed).unwrap_or_else(|broken| panic!("seed {seed}: {broken}")));
    }
    counts.assert_all_happened(8);
    assert_eq!(simulate_shared_bucket(1), simulate_shared_bucket(1), "a seed replays exactly");
}

/// In 2329 a pack is mended twice, the first time while its footer is out of reach. The others try the checks.
#[test]
fn the_rare_stories_keep_the_promises_too() {
    for seed in [2329, 4592, 5849, 7065] {
        assert_eq!(simulate(seed, false).result, Ok(()), "seed {seed}");
    }
}

#[test]
fn changed_tags_outlast_recoveries_purges_and_copies() {
    let mut counts = Counts::default();
    for seed in 0..8 {
        counts.merge(tags::play(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}")));
    }
    counts.assert_all_happened(5);
}

#[test]
fn a_seed_replays_exactly() {
    let stories = || Vec::from_iter((1000..1008).map(|seed| simulate(seed, false)));
    let first = stories();
    assert_eq!(first, stories());
    assert!(first.windows(2).all(|pair| pair[0].history != pair[1].history));
}

#[test]
fn requests_grow_no_faster_than_the_vault_and_a_step_does_not_grow() {
    let runs = |hosts| {
        let options = Options {
            step_time: Seconds(0),
            rows_per_step: 20,
            packs_per_shard: 100,
            segments_per_shard: 8,
            ..Options::default()
        };
        let mut runs = BTreeMap::new();
        measure_workflows(
            Fleet { hosts, packs_per_snapshot: 5 },
            options,
            || 0,
            |name, run| drop(runs.insert(name, run)),
        );
        runs
    };
    let small = runs(2);
    let large = runs(8);
    let swept = large["maintain, sweeping"].totals;
    assert!(swept.versions_deleted > 0 && swept.packs_compacted == 8);
    for ((name, small), large) in small.iter().zip(large.values()) {
        let few = small.requests.values().sum::<u64>();
        let many = large.requests.values().sum::<u64>();
        assert!(many <= 4 * few, "{name}: {few} requests, and {many} for four times the packs");
        // A step of `recover` takes a whole page of a listing, and both vaults fit in one.
        assert!(*name == "recover" || large.step_requests <= 2 * small.step_requests, "{name}: {small:?} {large:?}");
        assert!(large.state_bytes < 4096, "{name}: {large:?}");
    }
}
