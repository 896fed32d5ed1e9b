//! The drill that stands for each of a host's series. One that failed is a problem of the vault's.

use holdfast_protocol::api::{DrillFailure, DrillOutcome, DrillResult, MAX_WATCHED_JOBS, SeriesDrill, SnapshotRef};
use holdfast_protocol::{HostId, Seconds, Timestamp};

use crate::base::error::Result;
use crate::nouns::job_history;
use crate::storage::rows::{HostStatusRow, SnapshotRow};
use crate::storage::{Vault, transact};

const MAX_DRILLS: usize = MAX_WATCHED_JOBS + 20;
/// Nothing says when a series that is no job has been given up, so its failure cannot wait for a pass for ever.
const STANDS_WITHOUT_JOB: Seconds = Seconds::days(35);

fn is_of_job(row: &HostStatusRow, drill: &SeriesDrill) -> bool {
    row.jobs.iter().any(|job| job.source == Some(drill.source))
}

/// A failure stands until a drill has shown what that one could not.
fn takes_place_of(new: DrillResult, old: DrillResult) -> bool {
    match old.outcome.failure() {
        None => true,
        Some(_) if new.outcome == DrillOutcome::Empty => false,
        Some(DrillFailure::Check | DrillFailure::TooLarge) => new.checked,
        Some(_) => true,
    }
}

pub fn take_drill(vault: &Vault, host: HostId, drill: &SeriesDrill) -> Result<()> {
    transact(vault, |tx| {
        let before = tx.get::<HostStatusRow>(&host)?.unwrap_or_default();
        let mut drills = Vec::new();
        for old in &before.drills {
            let stands = if old.source == drill.source {
                !takes_place_of(drill.result, old.result)
            } else {
                is_of_job(&before, old) || is_listed(vault, SnapshotRef { host, id: old.snapshot })?
            };
            if stands {
                drills.push(old.clone());
            }
        }
        // Of a series that is no job, the history has the passes.
        let is_wanted = is_of_job(&before, drill) || drill.result.outcome.failure().is_some();
        if is_wanted && drills.iter().all(|old| old.source != drill.source) {
            drills.push(drill.clone());
        }
        if drills.len() > MAX_DRILLS
            && let Some(oldest) = drills.iter().position(|old| !is_of_job(&before, old))
        {
            drills.remove(oldest);
        }
        if drills != before.drills {
            tx.put(&host, &HostStatusRow { drills, ..before });
        }
        job_history::record_drill(tx, host, drill)
    })
}

fn is_listed(vault: &Vault, snapshot: SnapshotRef) -> Result<bool> {
    let row = vault.get::<SnapshotRow>(&snapshot)?;
    Ok(row.is_some_and(|row| row.into_listed(vault.settings().lock).trashed.is_none()))
}

pub fn forget_old_drills(row: &mut HostStatusRow, now: Timestamp) {
    let mut drills = std::mem::take(&mut row.drills);
    drills.retain(|drill| is_of_job(row, drill) || now <= drill.time + STANDS_WITHOUT_JOB);
    row.drills = drills;
}
