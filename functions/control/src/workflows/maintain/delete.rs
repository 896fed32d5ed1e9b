//! Deleting what is recorded as retired. Besides this, only the mending of a pack deletes an object.

use std::ops::RangeInclusive;

use holdfast_protocol::{Digest, Seconds, SnapshotId, paths};

use super::forecast::would_free;
use crate::base::error::{About, Result};
use crate::base::ports::{PortError, Version};
use crate::nouns::{disk, keyrings, retired};
use crate::rules::{generations, revisions};
use crate::storage::Vault;
use crate::storage::rows::{ClaimRow, InvitationRow, PackRow, RecordRow, RetiredRow, RunRow};
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::report::ReportExt;
use crate::workflows::shards::run_step::RunStep;
use crate::workflows::shards::{epoch, paging};

const RUNS_KEPT: Seconds = Seconds::days(30);
/// How long a claim outlives its snapshot, which is far longer than any worker lives.
const CLAIMS_KEPT: Seconds = Seconds::days(7);
/// How long an invitation stays after it expires, for a machine that used it and lost the reply.
const INVITATIONS_KEPT: Seconds = Seconds::days(1);

/// Retires each keyring whose lock has ended, once a later one in the bucket can replace it.
pub fn retire_keyrings(step: &RunStep) -> Result<()> {
    for (path, copy) in keyrings::stored(step.vault)?.superseded {
        let Some(object) = copy.object.filter(|object| object.locked_until <= step.vault.now()) else { continue };
        epoch::transact_if_current(step, |tx| {
            tx.delete::<RecordRow>(&path);
            retired::add(tx, &path, &object.version, copy.bytes.0.len() as u64, object.locked_until);
            Ok(())
        })?;
        // The row had a copy, which a replaced passphrase would open. If this fails, the history goes a little later.
        let _ = step.vault.erase_history();
    }
    Ok(())
}

/// Returns whether the version is gone. Otherwise it is locked.
fn delete(vault: &Vault, path: &str, version: &Version) -> Result<bool> {
    match vault.retry(|| vault.ports.objects.delete(&vault.key(path), version)) {
        Err(PortError::Locked) => Ok(false),
        other => other.about(path).map(|()| true),
    }
}

/// Cuts the retired versions into shards, by the first byte of their keys. They are far fewer than the packs.
pub fn split_retired(step: &RunStep) -> impl Iterator<Item = RangeInclusive<u8>> {
    let shards = step.context.pack_shards.div_ceil(4);
    (0..shards).map(move |shard| (shard * 256 / shards) as u8..=((shard + 1) * 256 / shards - 1) as u8)
}

pub fn delete_retired(
    step: &RunStep,
    range: &RangeInclusive<u8>,
    cursor: &mut Cursor,
    outcome: &mut Outcome,
) -> Result<bool> {
    let vault = step.vault;
    // With no locks, only the grace period for readers keeps a version. Readers can follow a pack to its next
    // generation, so neither a purge nor a full disk has to wait for that.
    let hurry = !vault.has_locks() && (revisions::is_purging(vault)? || !step.is_dry_run() && disk::is_full(vault));
    paging::rows_by_bytes_read::<RetiredRow>(vault, range, cursor, 90, |batch| {
        if step.is_dry_run() {
            for (_, row) in batch.iter().filter(|(_, row)| row.kept_because.is_none()) {
                would_free(step, row.length, row.not_before, outcome);
            }
            return Ok(0);
        }
        let (due, waiting): (Vec<_>, Vec<_>) =
            batch.iter().partition(|(_, row)| hurry || row.not_before <= vault.now());
        outcome.report.totals.bytes_waiting += waiting.iter().map(|(_, row)| row.length).sum::<u64>();
        if due.is_empty() { Ok(0) } else { delete_due(step, &due, outcome) }
    })
}

/// Deletes the versions that nothing needs, and returns how many bytes it read back to make sure of that.
fn delete_due(step: &RunStep, due: &[&(Digest, RetiredRow)], outcome: &mut Outcome) -> Result<u64> {
    let vault = step.vault;
    let pack_of = |row: &RetiredRow| paths::parse_pack(&row.path).filter(|(id, _)| id.is_for_snapshots());
    let packs = vault.get_many::<PackRow>(due.iter().filter_map(|(_, row)| Some(pack_of(row)?.0)))?;
    // A version may show as retired before the pack's row shows what has replaced it.
    let is_in_use = |row: &RetiredRow| {
        let pack = pack_of(row).and_then(|(id, _)| packs.get_key_value(&id));
        pack.is_some_and(|(id, pack)| pack.path(*id) == row.path && pack.object.version == row.version)
    };
    let due = &Vec::from_iter(due.iter().copied().filter(|(_, row)| !is_in_use(row)));
    let reasons = vault.map_parallel(due, |(_, row)| match pack_of(row) {
        Some((id, generation)) => generations::reason_to_keep(vault, id, packs.get(&id), generation),
        None => Ok(None),
    })?;
    // A deletion cannot be part of a transaction, so the epoch is checked just before.
    epoch::transact_if_current(step, |_| Ok(()))?;
    let staying = vault.map_parallel(&Vec::from_iter(due.iter().zip(reasons)), |((_, row), kept_because)| {
        if kept_because.is_some() {
            return Ok(Some(RetiredRow { kept_because: kept_because.clone(), ..row.clone() }));
        }
        if delete(vault, &row.path, &row.version)? {
            return Ok(None);
        }
        let lock = vault.head(&row.path, Some(&row.version))?.and_then(|head| head.locked_until);
        Ok(Some(RetiredRow { not_before: lock.unwrap_or_default(), kept_because: None, ..row.clone() }))
    })?;
    epoch::transact_if_current(step, |tx| {
        for ((key, _), staying) in due.iter().zip(&staying) {
            match staying {
                None => tx.delete::<RetiredRow>(key),
                Some(row) => tx.put(key, row),
            }
        }
        Ok(())
    })?;
    for ((_, row), staying) in due.iter().zip(staying) {
        let totals = &mut outcome.report.totals;
        if staying.is_none() {
            totals.versions_deleted += 1;
            totals.bytes_deleted += row.length;
        } else {
            totals.bytes_waiting += row.length;
        }
        if let Some(cause) = staying.and_then(|row| row.kept_because) {
            let pack = pack_of(row).map(|(id, _)| id).unwrap_or_default();
            // If the pack has a new generation since its row was read, the failed read was not damage.
            if vault.get::<PackRow>(&pack)?.map(|row| row.generation) == packs.get(&pack).map(|row| row.generation) {
                outcome.report.add_damaged_object(format_args!("{} was kept: {cause}", row.path));
            }
        }
    }
    Ok(packs.values().map(|row| row.length).sum())
}

/// Deletes the records of expunged snapshots, and in the end their claims.
pub fn delete_records(step: &RunStep, cursor: &mut Cursor, outcome: &mut Outcome) -> Result<bool> {
    let vault = step.vault;
    paging::rows::<ClaimRow>(vault, &[], cursor, |mut page| {
        let now = vault.now();
        let is_old = |claim: &ClaimRow| claim.retired.is_some_and(|retired| retired + CLAIMS_KEPT <= now);
        page.retain(|(_, claim)| claim.retired.is_some() && (!claim.deleted || is_old(claim)));
        for batch in page.chunks(90) {
            epoch::transact_if_current(step, |_| Ok(()))?;
            let gone = vault.map_parallel(batch, |(id, _)| delete_record(vault, *id))?;
            epoch::transact_if_current(step, |tx| {
                for ((id, claim), _) in batch.iter().zip(&gone).filter(|(_, gone)| gone.is_some()) {
                    if is_old(claim) {
                        tx.delete::<ClaimRow>(id);
                    } else {
                        tx.put(id, &ClaimRow { deleted: true, ..*claim });
                    }
                }
                Ok(())
            })?;
            for length in gone.into_iter().flatten().flatten() {
                outcome.report.totals.versions_deleted += 1;
                outcome.report.totals.bytes_deleted += length;
            }
        }
        Ok(())
    })
}

/// Returns the lengths of the versions that it deleted, unless one is still locked.
fn delete_record(vault: &Vault, id: SnapshotId) -> Result<Option<Vec<u64>>> {
    let mut lengths = Vec::new();
    for stored in vault.versions(&paths::snapshot(id))? {
        if !delete(vault, &stored.path, &stored.version)? {
            return Ok(None);
        }
        lengths.push(stored.length.unwrap_or_default());
    }
    Ok(Some(lengths))
}

/// Removes invitations that have expired, and old reports.
pub fn delete_old_rows(step: &RunStep, cursor: &mut Cursor) -> Result<bool> {
    let vault = step.vault;
    let now = vault.now();
    let more = match cursor.index {
        0 => paging::rows::<InvitationRow>(vault, &[], cursor, |page| {
            let old = page.into_iter().filter(|(_, row)| row.expires + INVITATIONS_KEPT <= now);
            epoch::delete_rows::<InvitationRow>(step, old.map(|(key, _)| key))
        })?,
        _ => paging::rows::<RunRow>(vault, &[], cursor, |page| {
            let is_old = |(id, row): &(_, RunRow)| *id != step.context.run && row.run.started + RUNS_KEPT <= now;
            epoch::delete_rows::<RunRow>(step, page.into_iter().filter(is_old).map(|(key, _)| key))
        })?,
    };
    Ok(cursor.advance_stage(more, 2))
}
