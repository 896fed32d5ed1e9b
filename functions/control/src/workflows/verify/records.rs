//! Checking the config, the keyrings, the log and the snapshots' records.

use holdfast_protocol::api::{Damage, SnapshotRef};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Digest, Timestamp, paths};

use super::finding::{Finding, hidden_damage, locks_can_be_shortened};
use super::listed::Listed;
use super::progress::Progress;
use crate::base::error::{Result, catch_damage};
use crate::nouns::{keyrings, locks, quarantine, snapshots};
use crate::storage::rows::{LastRunsRow, LockedVersion, RecordRow, SnapshotRow};
use crate::storage::{Vault, transact};
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::report::extend_bounded;
use crate::workflows::shards::run_step::RunStep;
use crate::workflows::shards::snapshot_batches::AffectedFrames;
use crate::workflows::shards::{paging, snapshot_batches};

/// Which records this run need not read.
struct Excused {
    progress: Progress,
    listed: Listed,
}

impl Excused {
    /// On a disk, reading costs nothing, so no record is excused. Nor is any after a run that failed or found damage:
    /// records have no quarantine, and a damaged one must be reported until it is mended.
    fn under(step: &RunStep, prefixes: &[String]) -> Result<Self> {
        let vault = step.vault;
        let last_run = vault.get::<LastRunsRow>(&())?.and_then(|last_runs| last_runs.verified);
        let read_all =
            vault.ports.objects.disk().is_some() || last_run.is_some_and(|run| run.failed || run.found_damage);
        let listed = if read_all { Listed::default() } else { Listed::under(step, prefixes)? };
        Ok(Self { progress: Progress::read(step)?, listed })
    }

    fn has(&self, vault: &Vault, path: &str, object: &LockedVersion, length: usize) -> bool {
        self.listed.has(path, &object.version, length as u64)
            && !self.progress.is_record_due(path, vault.options.verify_period)
    }
}

/// When the store says that the object's lock ends.
fn real_lock(vault: &Vault, path: &str, object: &LockedVersion) -> Result<Option<Timestamp>> {
    let head = vault.has_locks().then(|| vault.head(path, Some(&object.version))).transpose()?.flatten();
    Ok(head.map(|head| head.locked_until.unwrap_or_default()))
}

fn examine_record(
    vault: &Vault,
    path: &str,
    object: &LockedVersion,
    is_sound: impl Fn(&[u8]) -> bool,
) -> Result<Finding> {
    if let flaw @ Some(_) = hidden_damage(vault, path)? {
        return Ok(Finding { flaw, ..Finding::default() });
    }
    let flaw = match catch_damage(vault.read_record(path, &object.version))? {
        Ok(bytes) => (!is_sound(&bytes)).then(|| format!("{path}: it is not what was stored")),
        Err(error) => Some(error.message),
    };
    Ok(Finding { locked_until: real_lock(vault, path, object)?, flaw, ..Finding::default() })
}

/// Checks the config, the keyrings that are needed, and the log.
pub fn records(step: &RunStep, cursor: &mut Cursor, outcome: &mut Outcome) -> Result<bool> {
    let vault = step.vault;
    let keyrings: Vec<_> = keyrings::stored(vault)?.needed.into_iter().map(|(path, _)| path).collect();
    let excused = Excused::under(step, &[paths::LOG.to_owned()])?;
    paging::rows::<RecordRow>(vault, &[], cursor, |page| {
        let is_essential = |path: &String| path == paths::CONFIG || keyrings.contains(path);
        let stored = page.into_iter().filter_map(|(path, copy)| Some((path, copy.object?, copy.bytes.0)));
        let wanted = |(path, object, bytes): &(String, LockedVersion, Vec<u8>)| {
            is_essential(path) || path.starts_with(paths::LOG) && !excused.has(vault, path, object, bytes.len())
        };
        let stored = Vec::from_iter(stored.filter(wanted));
        let findings = vault.map_parallel(&stored, |(path, object, bytes)| {
            examine_record(vault, path, object, |found| found == bytes)
        })?;
        for ((path, object, _), finding) in stored.iter().zip(findings) {
            if let Some(until) = finding.shorter_than(object) {
                shorten_record(vault, path, object, until, is_essential(path))?;
            }
            finding.report(is_essential(path), outcome);
        }
        Ok(())
    })
}

/// Someone shortened a governance lock. With the truth in the row, the next renewal mends that.
fn shorten_record(vault: &Vault, path: &String, object: &LockedVersion, until: Timestamp, needed: bool) -> Result<()> {
    transact(vault, |tx| {
        tx.edit(path, |row: &mut RecordRow| {
            if let Some(recorded) = row.object.as_mut().filter(|recorded| recorded.version == object.version) {
                recorded.locked_until = until;
            }
        })?;
        if needed { locks::note_shortened(tx, until) } else { Ok(()) }
    })
}

/// The same for a listed snapshot's record.
fn shorten_snapshot(vault: &Vault, snapshot: &SnapshotRef, until: Timestamp) -> Result<()> {
    transact(vault, |tx| {
        tx.edit(snapshot, |row: &mut SnapshotRow| row.record.locked_until = until)?;
        locks::note_shortened(tx, until)
    })
}

/// Where a PUT may replace an object, a late try at a commit may have written the record again, with its own times.
fn is_same(vault: &Vault, found: Snapshot, listed: &Snapshot) -> bool {
    if !vault.options.is_shared {
        return found == *listed;
    }
    Snapshot { time: listed.time, order: listed.order, copied: listed.copied, ..found } == *listed
}

/// Checks the snapshots' records, and reports the snapshots that need a damaged frame.
pub fn snapshots(step: &RunStep, batch: Digest, cursor: &mut Cursor, outcome: &mut Outcome) -> Result<bool> {
    let vault = step.vault;
    let mut affected = AffectedFrames::new(quarantine::damaged_frames(vault)?);
    let excused = Excused::under(step, &step.context.prefixes(paths::SNAPSHOTS))?;
    snapshot_batches::visit(step, batch, cursor, &mut affected, |rows, affected| {
        let findings = vault.map_parallel(rows, |(key, row)| {
            let path = paths::snapshot(key.id);
            if !excused.has(vault, &path, &row.record, row.snapshot.to_bytes().len()) {
                let is_sound =
                    |found: &[u8]| Snapshot::from_bytes(found).is_ok_and(|found| is_same(vault, found, &row.snapshot));
                return examine_record(vault, &path, &row.record, is_sound);
            }
            if row.is_listed() && locks_can_be_shortened(vault) {
                return Ok(Finding { locked_until: real_lock(vault, &path, &row.record)?, ..Finding::default() });
            }
            Ok(Finding::as_recorded(vault, &row.record))
        })?;
        for ((snapshot, row), finding) in rows.iter().zip(findings) {
            let frames = affected.count(vault, row)?;
            if (finding.flaw.is_some() || frames > 0) && snapshots::is_expunged(vault, snapshot)? {
                continue;
            }
            if let Some(until) = finding.shorter_than(&row.record).filter(|_| row.is_listed()) {
                shorten_snapshot(vault, snapshot, until)?;
            }
            finding.report(row.is_listed(), outcome);
            if frames > 0 {
                outcome.report.totals.damaged_snapshots += 1;
                let damage = Damage { snapshot: *snapshot, frames, trashed: !row.is_listed() };
                extend_bounded(&mut outcome.report.damaged_snapshots, [damage]);
            }
        }
        Ok(())
    })
}
