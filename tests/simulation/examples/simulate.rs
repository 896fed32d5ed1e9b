//! `simulate SEED` prints one seed's story step by step, and `simulate FIRST END` plays the seeds from FIRST up to END.

use std::process::ExitCode;

use holdfast_simulation::{Counts, simulate, simulate_shared_bucket};

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let (seeds, verbose) = match numbers.as_deref() {
        Ok(&[seed]) => (seed..seed + 1, true),
        Ok(&[first, end]) => (first..end, false),
        _ => {
            eprintln!("usage: simulate SEED | simulate FIRST END");
            return ExitCode::from(2);
        }
    };
    let mut counts = Counts::default();
    let mut played = 0;
    let mut failures = 0;
    for seed in seeds {
        let story = simulate(seed, verbose);
        counts.merge(story.counts);
        played += 1;
        if let Err(broken) = story.result.and_then(|()| simulate_shared_bucket(seed)).map(|shared| counts.merge(shared))
        {
            println!("seed {seed}: {broken}");
            failures += 1;
        }
    }
    println!("{failures} of {played} seeds failed: {counts:?}");
    ExitCode::from(u8::from(failures > 0))
}
