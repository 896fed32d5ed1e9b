//! What becomes of a snapshot after its commit. Each change is a log entry, so recovery comes to the same state.

use holdfast_protocol::api::SnapshotRef;
use holdfast_protocol::log::Event;

use super::log;
use crate::base::error::Result;
use crate::storage::rows::{ClaimRow, SnapshotRow};
use crate::storage::{Tx, Vault, transact};

/// Each may take four of a transaction's writes: its own row, its claim, and its host's row and status.
const SNAPSHOTS_PER_CHANGE: usize = 22;

/// Logs an event, and applies it to the snapshots that it names.
pub fn log_and_apply(tx: &mut Tx, actor: &str, event: Event) -> Result<()> {
    let entry = log::append_entry(tx, actor, event.clone())?;
    for snapshot in event.snapshots() {
        if matches!(event, Event::Expunged { .. }) {
            expunge(tx, *snapshot);
        } else {
            tx.edit(snapshot, |row: &mut SnapshotRow| row.apply(&entry))?;
        }
    }
    Ok(())
}

pub fn expunge(tx: &mut Tx, snapshot: SnapshotRef) {
    tx.delete::<SnapshotRow>(&snapshot);
    tx.put(&snapshot.id, &ClaimRow { retired: Some(tx.store.now()), deleted: false });
}

/// Whether a snapshot that was read earlier has gone since. If it has, the loss of what it needed is not damage.
pub fn is_expunged(vault: &Vault, snapshot: &SnapshotRef) -> Result<bool> {
    transact(vault, |tx| Ok(tx.guard::<SnapshotRow>(snapshot)?.is_none()))
}

/// Logs and applies `event` for those of `snapshots` that `qualifies` picks, in as many transactions as that takes, and
/// returns them. `qualifies` may guard other rows in the transaction.
pub fn change_each(
    vault: &Vault,
    actor: &str,
    snapshots: &[SnapshotRef],
    qualifies: impl Fn(&mut Tx, &SnapshotRow) -> Result<bool>,
    event: impl Fn(Vec<SnapshotRef>) -> Event,
) -> Result<Vec<SnapshotRef>> {
    let mut left = snapshots;
    let mut done = Vec::new();
    while !left.is_empty() {
        let batch = &left[..left.len().min(SNAPSHOTS_PER_CHANGE)];
        let (seen, picked) = transact(vault, |tx| {
            tx.prefetch::<SnapshotRow>(batch)?;
            let mut seen = 0;
            let mut picked = Vec::new();
            while let Some(snapshot) = batch.get(seen).filter(|_| tx.has_room()) {
                if let Some(row) = tx.get::<SnapshotRow>(snapshot)?
                    && qualifies(tx, &row)?
                {
                    // The row is written now, so that `has_room` counts its size.
                    tx.put(snapshot, &SnapshotRow { undeleting: None, ..row });
                    picked.push(*snapshot);
                }
                seen += 1;
            }
            if !picked.is_empty() {
                log_and_apply(tx, actor, event(picked.clone()))?;
            }
            Ok((seen, picked))
        })?;
        done.extend(picked);
        left = &left[seen..];
    }
    log::flush_entries(vault)?;
    Ok(done)
}
