//! Stories of several machines that write to one bucket with no server. The bucket ignores the condition on a PUT.

mod agreement;
mod process;
mod store;
mod vault;

use crate::{CheckResult, Counts};

/// Plays the story of the journal alone, which is quick, and for every eighth seed that of a whole vault.
pub fn play(seed: u64) -> CheckResult<Counts> {
    let mut counts = agreement::play(seed).map_err(|broken| format!("in a shared journal, {broken}"))?;
    if seed % 8 == 1 {
        counts.merge(vault::play(seed).map_err(|broken| format!("in a shared bucket, {broken}"))?);
    }
    Ok(counts)
}
