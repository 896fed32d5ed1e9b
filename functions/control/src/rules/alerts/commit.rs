//! Comparing a backup with earlier ones of its source, just before it is listed.

use holdfast_protocol::api::{Collapse, Host};
use holdfast_protocol::log::{Event, actor};
use holdfast_protocol::records::Snapshot;

use super::collapse::is_collapse;
use super::history::SnapshotSummary;
use super::hold::{log_and_apply, status_row};
use super::new_backup::NewBackup;
use super::rewrite::rewrite_since;
use super::thresholds::rules_in_force;
use crate::base::error::Result;
use crate::nouns::log;
use crate::storage::rows::HostStatusRow;
use crate::storage::{Vault, transact};

fn collapse_since(backup: &NewBackup, baseline: &SnapshotSummary) -> Option<Collapse> {
    let before = &baseline.stats;
    let after = &backup.contents.stats;
    is_collapse(backup.rules, before, after).then_some(Collapse {
        snapshot: backup.id,
        baseline: baseline.id,
        files: after.files,
        of_files: before.files,
        bytes: after.bytes,
        of_bytes: before.bytes,
        holds_before: backup.order,
    })
}

/// Raises the alert if the backup is a rewrite or a collapse. It comes before the snapshot's record is written, so
/// that neither retention nor a recovery can find the snapshot without the hold.
pub fn check_new_backup(vault: &Vault, host: &Host, snapshot: &Snapshot, history: &[SnapshotSummary]) -> Result<()> {
    let row = status_row(vault, host.id)?;
    let id = snapshot.id;
    if row.last_incident == Some(id) {
        return log::flush_entries(vault);
    }
    let rules = rules_in_force(vault, host.id, &row)?.rules;
    let backup = NewBackup {
        host,
        id,
        time: snapshot.time,
        order: snapshot.order(),
        contents: &snapshot.contents,
        history,
        rules,
    };
    let Some(event) = detect_incident(vault, &backup, &backup.baselines(&row))? else { return Ok(()) };
    transact(vault, |tx| match tx.get::<HostStatusRow>(&host.id)? {
        Some(row) if row.last_incident == Some(id) => Ok(()),
        _ => log_and_apply(tx, actor::INGEST, event.clone()),
    })?;
    log::flush_entries(vault)
}

/// The event to log, if the backup is a rewrite or a collapse. One that is both counts as a rewrite, which is the more
/// urgent.
fn detect_incident(vault: &Vault, backup: &NewBackup, baselines: &[&SnapshotSummary]) -> Result<Option<Event>> {
    let host = backup.host.clone();
    for baseline in baselines {
        if let Some(rewrite) = rewrite_since(vault, backup, baseline)? {
            return Ok(Some(Event::Rewrote { host, rewrite }));
        }
    }
    let collapse = baselines.iter().find_map(|baseline| collapse_since(backup, baseline));
    Ok(collapse.map(|collapse| Event::Collapsed { host, collapse }))
}
