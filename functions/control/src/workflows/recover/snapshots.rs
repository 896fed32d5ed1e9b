//! Listing again the snapshots whose records check out.

use holdfast_protocol::api::SnapshotRef;
use holdfast_protocol::{Digest, paths};

use super::found::count_ignored;
use super::survey::Survey;
use crate::base::error::Result;
use crate::nouns::records::SoundRecord;
use crate::nouns::{hosts, snapshots};
use crate::storage::Tx;
use crate::storage::rows::{ClaimRow, LoggedStateRow, SNAPSHOTS_PER_WRITE, SnapshotRow, SnapshotState};
use crate::workflows::shards::listing::Versions;
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::run_step::RunStep;
use crate::workflows::shards::{epoch, listing, paging};

pub fn read_snapshots(
    step: &RunStep,
    prefix: &str,
    surveyed: &[Digest],
    cursor: &mut Cursor,
    outcome: &mut Outcome,
) -> Result<bool> {
    let vault = step.vault;
    let survey = Survey::load(step, surveyed)?;
    let was_there = |versions: &&Versions| paths::parse_snapshot(&versions.name).is_none_or(|id| survey.has(id));
    listing::pages(vault, prefix, cursor, |page| {
        let page = Vec::from_iter(page.iter().filter(was_there));
        for batch in page.chunks(SNAPSHOTS_PER_WRITE) {
            let found = vault.map_parallel(batch, |versions| listing::oldest_snapshot(vault, versions))?;
            let mut rows = Vec::new();
            for (versions, found) in batch.iter().zip(found) {
                count_ignored(versions, found.is_some(), outcome);
                if let Some(SoundRecord { record, object, .. }) = found {
                    let key = SnapshotRef { host: record.host, id: record.id };
                    let time = record.time;
                    rows.push((key, SnapshotRow::new(record, 0, object, time)));
                }
            }
            outcome.report.totals.snapshots += merge_all(step, &rows)?;
        }
        Ok(())
    })
}

/// Merges snapshots in one transaction, and returns how many are listed or in the trash.
fn merge_all(step: &RunStep, rows: &[(SnapshotRef, SnapshotRow)]) -> Result<u64> {
    epoch::transact_if_current(step, |tx| {
        tx.prefetch::<SnapshotRow>(rows.iter().map(|(key, _)| key))?;
        tx.prefetch::<ClaimRow>(rows.iter().map(|(key, _)| &key.id))?;
        tx.prefetch::<LoggedStateRow>(rows.iter().map(|(key, _)| &key.id))?;
        rows.iter().map(|(key, row)| merge(step, tx, *key, row).map(u64::from)).sum()
    })
}

/// Brings together what was found, what the catalog has, and what the log says. Returns whether it is kept.
fn merge(step: &RunStep, tx: &mut Tx, key: SnapshotRef, found: &SnapshotRow) -> Result<bool> {
    let mut row = tx.get::<SnapshotRow>(&key)?.unwrap_or_else(|| found.clone());
    let LoggedStateRow { state: logged, retagged } = tx.get::<LoggedStateRow>(&key.id)?.unwrap_or_default();
    if logged.expunged || tx.get::<ClaimRow>(&key.id)?.is_some_and(|claim| claim.retired.is_some()) {
        snapshots::expunge(tx, key);
        return Ok(false);
    }
    // A snapshot whose state no entry has changed keeps the state that its record gives it.
    if logged != SnapshotState::default() && logged.changed >= row.state.changed {
        row.state = logged;
    }
    if retagged.as_ref().map(|tags| tags.changed) > row.retagged.as_ref().map(|tags| tags.changed) {
        row.retagged = retagged;
    }
    if row.record.version != found.record.version {
        row.record = found.record.clone();
    }
    hosts::add_from_snapshot(tx, &row.snapshot)?;
    tx.put(&key, &SnapshotRow { incarnation: step.context.incarnation, ..row });
    tx.put(&key.id, &ClaimRow { retired: None, deleted: false });
    Ok(true)
}

/// Goes through the rows whose records were not found, and then removes the recovery's temporary rows. A row whose
/// record is gone is the only copy left of that snapshot, so it stays unless the log says otherwise.
pub fn prune_snapshots(step: &RunStep, cursor: &mut Cursor) -> Result<bool> {
    let more = match cursor.index {
        0 => paging::rows::<SnapshotRow>(step.vault, &[], cursor, |mut page| {
            page.retain(|(_, row)| row.incarnation != step.context.incarnation);
            for batch in page.chunks(SNAPSHOTS_PER_WRITE) {
                merge_all(step, batch)?;
            }
            Ok(())
        })?,
        _ => paging::rows::<LoggedStateRow>(step.vault, &[], cursor, |page| {
            epoch::delete_rows::<LoggedStateRow>(step, page.into_iter().map(|(key, _)| key))
        })?,
    };
    Ok(cursor.advance_stage(more, 2))
}
