//! `simulate SEED` tells one seed's story step by step, and `simulate FIRST END` plays the seeds from FIRST up to END.

use std::process::ExitCode;

use holdfast_simulation::{Seen, simulate};

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let (seeds, tell) = match numbers.as_deref() {
        Ok(&[seed]) => (seed..seed + 1, true),
        Ok(&[first, end]) => (first..end, false),
        _ => {
            eprintln!("usage: simulate SEED | simulate FIRST END");
            return ExitCode::from(2);
        }
    };
    let (mut seen, mut played, mut failures) = (Seen::new(), 0, 0);
    for seed in seeds {
        let story = simulate(seed, tell);
        story.seen.into_iter().for_each(|(what, times)| *seen.entry(what).or_default() += times);
        played += 1;
        if let Err(broken) = story.verdict {
            println!("seed {seed}: {broken}");
            failures += 1;
        }
    }
    println!("{failures} of {played} seeds failed: {seen:?}");
    ExitCode::from(u8::from(failures > 0))
}
