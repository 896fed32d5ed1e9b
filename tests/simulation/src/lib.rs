//! The real agent and control plane, over ports and time that a seed decides. `docs/internals/testing.md` says how to
//! use it.

mod actors;
pub mod admin;
mod clock_and_rollback;
mod cloud;
mod counts;
pub mod dedup;
pub mod editions;
mod faults;
mod files;
mod garbage;
pub mod imports;
mod invariants;
mod operations;
mod outages;
pub mod scale;
mod scheduler;
mod script;
pub mod setup;
mod shared;
mod state_machine;
mod story;
pub mod tags;
mod tearing;
mod tiers;
mod upstream;

pub use counts::Counts;
pub use files::{EditedFiles, Files};
pub use shared::play as simulate_shared_bucket;
pub use story::StoryReport;

/// Plays a seed's story, and for every fourth seed a second one about wrong clocks. With `verbose`, it prints every step
/// of the first. [`simulate_shared_bucket`] plays the seed's other stories.
pub fn simulate(seed: u64, verbose: bool) -> StoryReport {
    let mut report = story::play(seed, verbose);
    if report.result.is_ok() && seed.is_multiple_of(4) {
        match clock_and_rollback::play(seed) {
            Ok(counts) => report.counts.merge(counts),
            Err(failure) => report.result = Err(failure),
        }
    }
    report
}

/// The error describes the invariant that was broken.
type CheckResult<T = ()> = Result<T, String>;
