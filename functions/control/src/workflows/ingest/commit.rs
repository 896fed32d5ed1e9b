//! Listing a snapshot.

use std::collections::BTreeSet;

use holdfast_protocol::api::{Host, Progress, SnapshotRef};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::records::{Contents, Snapshot};
use holdfast_protocol::{LeaseId, SnapshotId, Timestamp, paths};

use crate::base::error::{About, Result};
use crate::base::ports::Version;
use crate::nouns::frame_lists::LockOutcome;
use crate::nouns::{clock, frame_lists, leases, newest_record, objects};
use crate::rules::{alerts, imports, replicas, revisions};
use crate::storage::rows::{FrameState, JobRow, LeaseRow, LockProgress, LockedVersion, PackRow, SnapshotRow};
use crate::storage::{JobKey, Tx, Vault, transact};

/// Locks all that the job's snapshot needs, and then lists it. Returns whether there is more to do.
pub fn commit(vault: &Vault, key: JobKey, job: &JobRow, progress: &mut LockProgress) -> Result<bool> {
    let Some(contents) = &job.commit else { return Ok(false) };
    let lease = leases::get_open(vault, key.lease)?;
    if *progress == LockProgress::default() {
        check_list_frames(vault, &lease, contents)?;
    }
    let parent = lease.parent.as_ref();
    let budget = vault.rows_per_step();
    let until = match frame_lists::ensure_present_and_locked(vault, &contents.segments, parent, *progress, budget)? {
        LockOutcome::Unfinished(next) => {
            *progress = next;
            return Ok(true);
        }
        LockOutcome::LockedUntil(until) => until,
    };
    if let Some(incoming) = &lease.copy {
        replicas::list_snapshot(vault, key, incoming, contents, until)?;
        update_newest_record(vault, key.lease, incoming.snapshot.id)?;
        return Ok(false);
    }
    let snapshot = match (&lease.replaces, &lease.import) {
        (Some(original), _) => revisions::replacement_record(vault, key.lease, &original.snapshot, contents)?,
        (_, Some(import)) => imports::record(vault, key.lease, import, contents)?,
        (None, None) => new_snapshot(vault, key.lease, &lease.host, contents)?,
    };
    let (snapshot, record) = write_record(vault, snapshot)?;
    let until = if vault.has_locks() { until.min(record.locked_until) } else { snapshot.time };
    list_snapshot(vault, key, snapshot, record, until)?;
    update_newest_record(vault, key.lease, key.lease.snapshot())?;
    Ok(false)
}

/// Names the snapshot as the newest record, if the lease did commit. A late repeat of the step may have listed nothing.
fn update_newest_record(vault: &Vault, lease: LeaseId, snapshot: SnapshotId) -> Result<()> {
    if vault.get::<LeaseRow>(&lease)?.is_some_and(|row| row.committed) {
        newest_record::update(vault, &paths::snapshot(snapshot), Some(lease))?;
    }
    Ok(())
}

/// Rule 3: the transaction that lists a snapshot fails unless the lease is still open.
fn guard_lease(vault: &Vault, tx: &mut Tx, id: LeaseId) -> Result<LeaseRow> {
    tx.guard::<LeaseRow>(&id)?.filter(|lease| leases::is_open(vault, lease)).ok_or_else(|| leases::lease_ended(id))
}

/// A host that broke rule 1 with a data frame would hurt only its own snapshot. With a frame of its list, it would
/// stop all collection. So those must be inherited, or not have been condemned before the lease was opened.
fn check_list_frames(vault: &Vault, lease: &LeaseRow, contents: &Contents) -> Result<()> {
    let inherited: BTreeSet<_> = lease.parent.iter().flat_map(|parent| &parent.segments).collect();
    let new: Vec<_> = contents.segments.iter().filter(|segment| !inherited.contains(segment)).collect();
    let rows = vault.get_many::<PackRow>(new.iter().map(|segment| segment.at.pack))?;
    for at in new.iter().map(|segment| segment.at) {
        match rows.get(&at.pack).and_then(|row| row.frame(at.frame)).map(|frame| frame.state) {
            Some(FrameState::Live) => {}
            Some(FrameState::Condemned(epoch)) if epoch >= lease.epoch => {}
            _ => return Err(frame_lists::missing_frame(at)),
        }
    }
    Ok(())
}

/// Dates a backup, so that it comes after the host's earlier ones, and compares it with them.
fn new_snapshot(vault: &Vault, lease: LeaseId, host: &Host, contents: &Contents) -> Result<Snapshot> {
    let history = alerts::history(vault, host.id)?;
    let time = clock::read_and_remember(vault)?.date();
    let snapshot = Snapshot {
        id: lease.snapshot(),
        host: host.id,
        host_name: host.name.clone(),
        time,
        order: alerts::order_after(&history, time),
        copied: None,
        imported: None,
        contents: contents.clone(),
    };
    alerts::check_new_backup(vault, host, &snapshot, &history)?;
    Ok(snapshot)
}

/// If an earlier try wrote the record, its time stands.
fn write_record(vault: &Vault, snapshot: Snapshot) -> Result<(Snapshot, LockedVersion)> {
    let path = paths::snapshot(snapshot.id);
    let same_but_for_time = |version: &Version| {
        let found = Snapshot::from_bytes(&vault.read_record(&path, version)?).about(&path)?;
        Ok((found == Snapshot { time: found.time, order: found.order, ..snapshot.clone() }).then_some(found))
    };
    let (record, earlier) = objects::put_or_adopt(vault, &path, &snapshot.to_bytes(), same_but_for_time)?;
    Ok((earlier.unwrap_or(snapshot), record))
}

fn list_snapshot(
    vault: &Vault,
    key: JobKey,
    snapshot: Snapshot,
    record: LockedVersion,
    until: Timestamp,
) -> Result<()> {
    let reference = SnapshotRef { host: snapshot.host, id: snapshot.id };
    let time = snapshot.time;
    let row = SnapshotRow::new(snapshot, vault.row.incarnation, record, until);
    transact(vault, |tx| {
        let Some(job) = tx.get::<JobRow>(&key)?.filter(|job| job.progress == Progress::Running) else {
            return Ok(());
        };
        let lease = guard_lease(vault, tx, key.lease)?;
        leases::end(tx, key.lease)?;
        tx.edit(&key.lease, |lease: &mut LeaseRow| lease.committed = true)?;
        tx.put(&key, &JobRow { commit: None, progress: Progress::Committed { time }, ..job });
        if let Some(original) = &lease.replaces {
            return revisions::replace(tx, original, row.clone());
        }
        // A recovery under way may have come upon the record first.
        if tx.get::<SnapshotRow>(&reference)?.is_none() {
            tx.put(&reference, &row);
        }
        alerts::refresh_status(tx, reference.host, Some(&row))?;
        Ok(())
    })
}
