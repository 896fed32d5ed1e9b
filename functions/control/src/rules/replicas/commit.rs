//! Listing a copied snapshot under its own id, host and time.

use holdfast_protocol::api::{Progress, SnapshotRef};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::{Event, actor};
use holdfast_protocol::records::{Contents, Snapshot};
use holdfast_protocol::{LeaseId, SnapshotId, Timestamp, paths};

use crate::base::error::{About, Result, conflict};
use crate::base::ports::Version;
use crate::nouns::clock::CLOCK_TOLERANCE;
use crate::nouns::{clock, hosts, keyrings, leases, log, objects, snapshots};
use crate::rules::alerts;
use crate::storage::rows::{ClaimRow, IncomingSnapshot, JobRow, LeaseRow, LockedVersion, PendingCopyRow, SnapshotRow};
use crate::storage::{JobKey, Tx, Vault, transact};

/// Lists a copied snapshot. The caller has made sure that all it needs is there, and locked until `until`.
pub fn list_snapshot(
    vault: &Vault,
    key: JobKey,
    incoming: &IncomingSnapshot,
    contents: &Contents,
    until: Timestamp,
) -> Result<()> {
    keyrings::check_has_key(vault, contents.root.key)?;
    // The claim comes as late as it can, since one that is never followed up makes the vault drop the snapshot.
    transact(vault, |tx| {
        guard_open_and_untaken(vault, tx, key.lease, incoming)?;
        tx.put(&incoming.snapshot.id, &ClaimRow { retired: None, deleted: false });
        tx.put(&incoming.snapshot.id, &PendingCopyRow { lease: key.lease, host: incoming.snapshot.host });
        Ok(())
    })?;
    let (snapshot, record) = write_copied_record(vault, incoming, contents)?;
    let until = if vault.has_locks() { until.min(record.locked_until) } else { snapshot.time };
    let row = SnapshotRow::new(snapshot, vault.row.incarnation, record, until);
    transact(vault, |tx| {
        let Some(job) = tx.get::<JobRow>(&key)?.filter(|job| job.progress == Progress::Running) else {
            return Ok(());
        };
        // Rule 3 holds for a copy too.
        guard_open_and_untaken(vault, tx, key.lease, incoming)?;
        leases::end(tx, key.lease)?;
        tx.edit(&key.lease, |lease: &mut LeaseRow| lease.committed = true)?;
        tx.put(&key, &JobRow { commit: None, progress: Progress::Committed { time: incoming.time }, ..job });
        tx.delete::<PendingCopyRow>(&incoming.snapshot.id);
        hosts::add_from_snapshot(tx, &row.snapshot)?;
        tx.put(&incoming.snapshot, &row);
        if let Some(tags) = &incoming.tags {
            let event =
                Event::Tagged { snapshot: incoming.snapshot, tags: tags.clone(), in_source: Some(tags.clone()) };
            snapshots::log_and_apply(tx, actor::COPY, event)?;
        }
        alerts::refresh_status(tx, incoming.snapshot.host, Some(&row))?;
        Ok(())
    })?;
    if incoming.tags.is_some() { log::flush_entries(vault) } else { Ok(()) }
}

fn guard_open_and_untaken(vault: &Vault, tx: &mut Tx, lease: LeaseId, incoming: &IncomingSnapshot) -> Result<()> {
    leases::guard_open(vault, tx, lease)?;
    if is_id_taken(tx, incoming.snapshot)? {
        return Err(conflict(format!("this vault has had snapshot {} already", incoming.snapshot.id)));
    }
    Ok(())
}

/// The snapshot's place among its host's. An order that lies in the future would make it the latest until then, so in
/// that case it only goes after those that are here.
fn order_of(vault: &Vault, incoming: &IncomingSnapshot) -> Result<Option<Timestamp>> {
    if incoming.order <= Some(vault.now() + CLOCK_TOLERANCE) {
        return Ok(incoming.order);
    }
    Ok(alerts::order_after(&alerts::history(vault, incoming.snapshot.host)?, incoming.time))
}

/// If an earlier try or an earlier copy wrote the record, it stands.
fn write_copied_record(
    vault: &Vault,
    incoming: &IncomingSnapshot,
    contents: &Contents,
) -> Result<(Snapshot, LockedVersion)> {
    let snapshot = Snapshot {
        id: incoming.snapshot.id,
        host: incoming.snapshot.host,
        host_name: incoming.host_name.clone(),
        time: incoming.time,
        order: order_of(vault, incoming)?,
        copied: Some(clock::read_and_remember(vault)?.date()),
        imported: incoming.imported,
        contents: contents.clone(),
    };
    let path = paths::snapshot(snapshot.id);
    let same_but_for_arrival = |version: &Version| {
        let found = Snapshot::from_bytes(&vault.read_record(&path, version)?).about(&path)?;
        Ok((found == Snapshot { copied: found.copied, order: found.order, ..snapshot.clone() }).then_some(found))
    };
    let (record, earlier) = objects::put_or_adopt(vault, &path, &snapshot.to_bytes(), same_but_for_arrival)?;
    Ok((earlier.unwrap_or(snapshot), record))
}

/// Whether the snapshot's id is in use by anything but an unfinished copy of the same snapshot.
pub fn is_id_taken(tx: &mut Tx, snapshot: SnapshotRef) -> Result<bool> {
    let Some(claim) = tx.guard::<ClaimRow>(&snapshot.id)? else { return Ok(false) };
    let arriving = tx.guard::<PendingCopyRow>(&snapshot.id)?.is_some_and(|row| row.host == snapshot.host);
    Ok(claim.retired.is_some() || !arriving || tx.guard::<SnapshotRow>(&snapshot)?.is_some())
}

/// Removes the pending copy of a lease that has ended. Returns false if the lease has none, as when a later lease has
/// taken it over.
pub fn end_pending_copy(tx: &mut Tx, snapshot: SnapshotId, lease: LeaseId) -> Result<bool> {
    let own = tx.get::<PendingCopyRow>(&snapshot)?.is_some_and(|row| row.lease == lease);
    if own {
        tx.delete::<PendingCopyRow>(&snapshot);
    }
    Ok(own)
}
