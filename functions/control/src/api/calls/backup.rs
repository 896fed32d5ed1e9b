//! The calls of a backup.

use std::collections::BTreeSet;

use holdfast_protocol::api::{
    Abandon, Checkpoint, Confirm, Done, Host, Lease, MAX_CHECKPOINT_PACKS, MAX_CONFIRM_PACKS, MAX_SIGNED_PACKS,
    OpenLease, Poll, Progress, Quota, SignUploads, Signed, SnapshotRef, Upload,
};
use holdfast_protocol::envelope::to_cbor;
use holdfast_protocol::pack::MAX_PACK_BYTES;
use holdfast_protocol::{Digest, FrameSet, HostId, LeaseId, PackId};

use crate::base::error::{Result, bad_request, check_limit, conflict, not_found};
use crate::nouns::{disk, leases, packs, quotas, tiers};
use crate::storage::rows::{ClaimRow, JobRow, LeaseRow, PACKS_PER_WRITE, PackRow, SnapshotRow, UploadRow};
use crate::storage::{JobKey, Tx, Vault, get_for_certain, transact, wait_for_announced};
use crate::workflows::{ingest, start};

pub fn open_lease(vault: &Vault, host: &Host, OpenLease { parent }: OpenLease) -> Result<Lease> {
    quotas::check_snapshots_left(vault, host)?;
    leases::open(vault, host, parent, None)
}

pub fn confirm(vault: &Vault, host: &Host, Confirm { lease, frames }: Confirm) -> Result<FrameSet> {
    check_limit(MAX_CONFIRM_PACKS, frames.packs().len(), "packs to confirm")?;
    leases::check_open(vault, host.id, lease)?;
    let rows = vault.get_many::<PackRow>(frames.packs())?;
    let confirmed: FrameSet = frames.iter().filter(|&frame| packs::offers_frame(vault, &rows, frame)).collect();
    adopt_unfinished_packs(vault, host, lease, confirmed.packs().filter_map(|id| rows.get_key_value(&id)))?;
    Ok(confirmed)
}

/// Hands this lease the packs of the host's unfinished backups, so that runs go on marking them. Otherwise they would
/// be condemned behind it, and a backup that needs a third lease could never finish.
fn adopt_unfinished_packs<'r>(
    vault: &Vault,
    host: &Host,
    lease: LeaseId,
    packs: impl Iterator<Item = (&'r PackId, &'r PackRow)>,
) -> Result<()> {
    let snapshot = |row: &PackRow| SnapshotRef { host: host.id, id: row.lease.snapshot() };
    let own: Vec<_> = packs.filter(|(_, row)| row.host == Some(host.id) && row.lease != lease).collect();
    let finished = vault.get_many::<SnapshotRow>(own.iter().map(|(_, row)| snapshot(row)))?;
    let unfinished: Vec<_> =
        own.iter().filter(|(_, row)| !finished.contains_key(&snapshot(row))).map(|(id, _)| **id).collect();
    vault.map_parallel(&Vec::from_iter(unfinished.chunks(PACKS_PER_WRITE)), |batch| {
        transact(vault, |tx| {
            tx.prefetch::<PackRow>(*batch)?;
            for id in *batch {
                tx.edit(id, |row: &mut PackRow| row.lease = lease)?;
            }
            Ok(())
        })
    })?;
    Ok(())
}

/// A host may name only packs whose ids belong to its lease, and each only once.
fn check_packs(lease: LeaseId, packs: impl Iterator<Item = PackId>) -> Result<()> {
    let mut seen = BTreeSet::new();
    for pack in packs {
        if pack.lease() != lease || !pack.is_for_snapshots() {
            return Err(bad_request(format!("pack {pack} is not one that this lease may upload")));
        }
        if !seen.insert(pack) {
            return Err(bad_request(format!("pack {pack} is named twice")));
        }
    }
    Ok(())
}

pub fn sign_uploads(vault: &Vault, host: &Host, SignUploads { lease, packs }: SignUploads) -> Result<Vec<Signed>> {
    check_limit(MAX_SIGNED_PACKS, packs.len(), "packs to sign")?;
    check_packs(lease, packs.iter().map(|upload| upload.pack))?;
    if let Some(upload) = packs.iter().find(|upload| !(1..=MAX_PACK_BYTES).contains(&upload.length)) {
        return Err(bad_request(format!("pack {} must have 1 to {MAX_PACK_BYTES} bytes", upload.pack)));
    }
    let owner = leases::check_open(vault, host.id, lease)?.import.map_or(host.id, |import| import.host.id);
    let quota = quotas::in_force(vault, Some(host.id))?.quota;
    transact(vault, |tx| {
        tx.prefetch::<UploadRow>(&Vec::from_iter(packs.iter().map(|upload| (upload.pack,))))?;
        tx.prefetch::<PackRow>(packs.iter().map(|upload| &upload.pack))?;
        packs.iter().try_for_each(|upload| record_upload(tx, host, owner, quota, lease, upload))
    })?;
    packs
        .iter()
        .map(|upload| tiers::sign_pack(vault, upload, 0, tiers::class_of(vault, upload.pack, upload.length)))
        .collect()
}

fn record_upload(tx: &mut Tx, host: &Host, owner: HostId, quota: Quota, lease: LeaseId, upload: &Upload) -> Result<()> {
    let &Upload { pack, length, checksum } = upload;
    let signed = tx.get::<UploadRow>(&(pack,))?.map(|row| (row.length, Some(row.checksum)));
    match tx.get::<PackRow>(&pack)?.map(|row| (row.length, row.checksum)).or(signed) {
        Some(before) if before == (length, Some(checksum)) => return Ok(()),
        Some(_) => return Err(conflict(format!("pack {pack} was signed before with other contents"))),
        None => tx.put(&(pack,), &UploadRow { lease, host: host.id, length, checksum, kind: None }),
    }
    quotas::charge_pack(tx, host, owner, quota, length)
}

pub fn checkpoint(vault: &Vault, host: &Host, call: Checkpoint) -> Result<Progress> {
    check_packs(call.lease, call.packs.iter().copied())?;
    start_checkpoint(vault, host, quotas::in_force(vault, Some(host.id))?.quota, call)
}

pub fn start_checkpoint(vault: &Vault, host: &Host, quota: Quota, call: Checkpoint) -> Result<Progress> {
    let request = Digest::of(&to_cbor(&call));
    let Checkpoint { lease, number, packs, commit } = call;
    check_limit(MAX_CHECKPOINT_PACKS, packs.len(), "packs in a checkpoint")?;
    check_limit(PackId::MAX_NUMBER as usize, number as usize, "checkpoints in a lease")?;
    if let Some(contents) = &commit {
        contents.check().map_err(bad_request)?;
    }
    leases::get_own(vault, host.id, lease)?;
    // Each checkpoint stores its packs' footers anew, so a pack that was taken in before counts again.
    let again = vault.get_many::<PackRow>(packs.iter().copied().filter(|_| quota.upload_bytes.is_some()))?;
    let key = JobKey { lease, number };
    let job = JobRow { request, packs, commit, progress: Progress::Running };
    let progress = transact(vault, |tx| match tx.get::<JobRow>(&key)? {
        Some(found) if found.request == request => {
            if found.commit.is_some() {
                // The claim may show later than the job. A record without one would look like a rollback.
                tx.guard::<ClaimRow>(&lease.snapshot())?;
            }
            Ok(found.progress)
        }
        Some(_) => Err(conflict(format!("this lease has had another checkpoint {number}"))),
        None => {
            let is_backup = leases::guard_open(vault, tx, lease)?.copy.is_none();
            tx.put(&key, &job);
            again.values().try_for_each(|row| quotas::charge_pack(tx, host, host.id, quota, row.length))?;
            if job.commit.is_some() && is_backup {
                quotas::charge_snapshot(tx, host, quota)?;
                tx.put(&lease.snapshot(), &ClaimRow { retired: None, deleted: false });
            }
            Ok(Progress::Running)
        }
    })?;
    if progress == Progress::Running {
        start::ingest(vault, key)?;
    }
    poll(vault, host, Poll { lease, number })
}

pub fn poll(vault: &Vault, host: &Host, Poll { lease, number }: Poll) -> Result<Progress> {
    // The lease is read first. If it had ended by then, a job that is still running afterwards can never succeed.
    let row = leases::get_own(vault, host.id, lease)?;
    let open = leases::is_open(vault, &row);
    let key = JobKey { lease, number };
    let mut job = vault.get::<JobRow>(&key)?;
    if !open && job.as_ref().is_some_and(|job| job.progress == Progress::Running) {
        // A commit may show in its lease before it does in its job.
        job = transact(vault, |tx| tx.guard::<JobRow>(&key))?;
    }
    let Some(job) = job else {
        // The lease may have ended since it was read, and its jobs been cleared away.
        leases::check_open(vault, host.id, lease)?;
        return Err(not_found(format_args!("checkpoint {number} in lease {lease}")));
    };
    // The caller is told of a success only once the rest of it shows too.
    match job.progress {
        Progress::Running if !open => return Ok(Progress::Failed(leases::lease_ended(lease))),
        Progress::Accepted => ingest::wait_for_packs(vault, &job)?,
        Progress::Committed { .. } if row.replaces.is_some() => wait_for_announced(vault)?,
        Progress::Committed { .. } => drop(get_for_certain::<SnapshotRow>(vault, [row.snapshot(lease)])?),
        _ => {}
    }
    Ok(job.progress)
}

pub fn abandon(vault: &Vault, host: &Host, Abandon { lease }: Abandon) -> Result<Done> {
    transact(vault, |tx| match tx.get::<LeaseRow>(&lease)? {
        Some(row) if row.host.id != host.id => Err(leases::not_own(host.id, lease)),
        _ => leases::end(tx, lease),
    })?;
    // A backup that did not fit may have used some of the reserve, so it is filled again as far as there is room.
    let _ = disk::keep_reserve(vault);
    Ok(Done {})
}
