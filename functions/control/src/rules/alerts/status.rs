//! The status of a vault and of a host, from their rows. `status` and the scheduled check judge by the same.

use holdfast_protocol::Timestamp;
use holdfast_protocol::api::{Backups, HostStatus, VaultStatus};

use super::review::WatchedHost;
use crate::base::error::Result;
use crate::nouns::clock::ClockReading;
use crate::nouns::{disk, quarantine};
use crate::storage::Vault;
use crate::storage::rows::{HostStatusRow, LastRunsRow, ShortenedLock};

pub fn vault_status(vault: &Vault, last_runs: &LastRunsRow, clock: &ClockReading) -> Result<VaultStatus> {
    Ok(VaultStatus {
        now: vault.now(),
        config: vault.row.config.clone(),
        locks: vault.has_locks(),
        recovering: vault.row.recovering,
        quarantine: quarantine::has_damage(vault)?,
        renewed: last_runs.renewed,
        maintained: last_runs.maintained,
        verified: last_runs.verified,
        drill: last_runs.drill.clone(),
        census: last_runs.size,
        deep_estimate: last_runs.deep_estimate,
        clock_behind: clock.behind(),
        rolled_back: last_runs.rolled_back,
        disk: disk::space(vault),
        delivery: last_runs.delivery.clone(),
    })
}

/// What the host has uploaded is in a row of its own, and is left at zero.
pub fn host_status(watched: WatchedHost, row: &HostStatusRow, last_runs: &LastRunsRow, now: Timestamp) -> HostStatus {
    let locked_until = row.backups.locked_until.map(|until| ShortenedLock::limit(last_runs.shortened, until));
    HostStatus {
        jobs: watched.job_statuses(row, now),
        host: watched.host,
        active: watched.active,
        state: (!watched.active).then_some(watched.state),
        overdue: row.is_overdue(),
        backups: Backups { locked_until, ..row.backups },
        uploaded_bytes: 0,
        uploaded_packs: 0,
        alerts: row.open_alerts().cloned().collect(),
        drills: row.drills.clone(),
    }
}
