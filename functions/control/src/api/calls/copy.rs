//! The calls of a copy into this vault.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::{
    AbandonCopy, BeginCopy, CheckpointCopy, ClaimFrames, CopyLease, Done, DroppedPage, HoldCopies, Host, ListDropped,
    MAX_CLAIMED_PACKS, MAX_NAMED_SNAPSHOTS, MissingFrames, PollCopy, Progress, Quota, SignCopy, Signed, Undelete,
    Undeleted, Upload,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::pack::{MAX_PACK_BYTES, can_be_bundled};
use holdfast_protocol::records::{check_name, check_tags};
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{Bytes, Format, FrameRef, FrameSet, LeaseId, PackId, PackKind, Seconds, Timestamp, paths};

use super::{backup, trash};
use crate::api::paging::page;
use crate::base::error::{Result, bad_request, check_limit, conflict, not_found};
use crate::nouns::{leases, log, snapshots, tiers};
use crate::rules::replicas;
use crate::storage::rows::{
    COPIER, FrameState, GenerationRow, HasPacksRow, IncomingSnapshot, LeaseRow, PACKS_PER_WRITE, PackRow,
    QuarantineRow, RecordRow, RevisionsRow, SnapshotRow, TokenRow, UploadKind, UploadRow, VaultRow,
};
use crate::storage::{Tx, Vault, transact};

/// How far the source's clock may be ahead of this vault's.
const MAX_SKEW: Seconds = Seconds::days(1);
/// How far apart two leases' generations are. Those between are left for rewrites of the earlier lease's packs.
const GENERATION_STEP: u32 = 64;
/// Generations are at least the seconds since the start of 2025, so that none is used again after a lost catalog.
const GENERATION_ZERO: Timestamp = Timestamp(1_735_689_600_000);

fn copier(who: &TokenRow) -> Host {
    Host { id: COPIER, name: who.name.clone() }
}

pub fn list_dropped(vault: &Vault, _: &TokenRow, ListDropped { after }: ListDropped) -> Result<DroppedPage> {
    let page = page::<RecordRow>(vault, paths::LOG.as_bytes(), after.clone())?;
    let last = page.items.last().map(|(path, _)| path.clone().into_bytes());
    Ok(DroppedPage {
        snapshots: page.items.iter().flat_map(|(_, entry)| log::expunged_by(entry)).collect(),
        more: page.next.is_some(),
        through: page.next.or(last).map(Bytes).or(after),
    })
}

pub fn begin(vault: &Vault, who: &TokenRow, call: BeginCopy) -> Result<Option<CopyLease>> {
    check_name("host name", &call.host_name).map_err(bad_request)?;
    check_tags(call.tags.as_deref().unwrap_or_default()).map_err(bad_request)?;
    if call.snapshot.host == COPIER || !(Timestamp(0)..=vault.now() + MAX_SKEW).contains(&call.time) {
        return Err(bad_request(
            "the snapshot has no host, or its time is over a day ahead of the replica's clock; correct that clock, or \
             forget the snapshot if it was made under a wrong one",
        ));
    }
    let id = leases::new_id(vault);
    let Some(generation) = transact(vault, |tx| open_lease(tx, id, who, &call))? else { return Ok(None) };
    // The vault may have expunged this snapshot before. Its claim shows that for some days only, and after that the log
    // does. The log is read last, so that one of the two has it.
    let mut page = DroppedPage { snapshots: Vec::new(), through: call.through, more: true };
    while page.more {
        let read = list_dropped(vault, who, ListDropped { after: page.through });
        match read {
            Ok(next) if !next.snapshots.contains(&call.snapshot.id) => page = next,
            other => {
                transact(vault, |tx| leases::end(tx, id))?;
                other?;
                return Ok(None);
            }
        }
    }
    Ok(Some(CopyLease { id, generation, format: Format::NEWEST }))
}

/// Returns the lease's generation, unless the snapshot is here already.
fn open_lease(tx: &mut Tx, id: LeaseId, who: &TokenRow, call: &BeginCopy) -> Result<Option<u32>> {
    if let Some(lease) = tx.get::<LeaseRow>(&id)? {
        return Ok(lease.copy.map(|incoming| incoming.generation));
    }
    let vault = tx.guard::<VaultRow>(&())?.filter(|vault| !vault.recovering);
    let vault = vault.ok_or_else(|| conflict("the replica is being recovered; let `holdfast recover` finish first"))?;
    if replicas::is_id_taken(tx, call.snapshot)? {
        return Ok(None);
    }
    let seconds = u32::try_from((id.opened().0 - GENERATION_ZERO.0) / 1000).unwrap_or_default();
    let next = tx.get::<GenerationRow>(&())?.map_or(0, |row| row.last).checked_add(GENERATION_STEP);
    let generation =
        next.ok_or_else(|| conflict("the replica has run out of generations; make a new one"))?.max(seconds);
    tx.put(&(), &GenerationRow { last: generation });
    let lease = LeaseRow {
        host: copier(who),
        incarnation: vault.incarnation,
        epoch: vault.lease_epoch(),
        parent: None,
        first: tx.get::<HasPacksRow>(&())?.is_none(),
        ended: None,
        committed: false,
        fence: tx.store.get::<RevisionsRow>(&())?.map_or(0, |row| row.fence),
        replaces: None,
        import: None,
        copy: Some(IncomingSnapshot {
            snapshot: call.snapshot,
            host_name: call.host_name.clone(),
            time: call.time,
            order: call.order,
            imported: call.imported,
            tags: call.tags.clone(),
            generation,
        }),
    };
    tx.put(&id, &lease);
    Ok(Some(generation))
}

/// Rule 1, for a copy: it relies only on frames that were live, or that it made live, after its lease was written.
pub fn claim(vault: &Vault, _: &TokenRow, ClaimFrames { lease, frames }: ClaimFrames) -> Result<MissingFrames> {
    check_limit(MAX_CLAIMED_PACKS, frames.packs().len(), "packs to claim")?;
    leases::check_open(vault, COPIER, lease)?;
    let mut rows = vault.get_many::<PackRow>(frames.packs())?;
    let revived = |pack: PackId, row: &PackRow| {
        let whole = tiers::is_archived(vault, pack, row);
        let mut row = row.clone();
        for kept in row.frames.iter_mut().filter(|kept| matches!(kept.state, FrameState::Condemned(_))) {
            if whole || frames.contains(FrameRef { pack, frame: kept.frame.number }) {
                kept.state = FrameState::Live;
            }
        }
        row
    };
    let condemned: Vec<_> = rows.iter().filter(|(id, row)| revived(**id, row) != **row).map(|(id, _)| *id).collect();
    let after = vault.map_parallel(&Vec::from_iter(condemned.chunks(PACKS_PER_WRITE)), |batch| {
        transact(vault, |tx| {
            leases::guard_open(vault, tx, lease)?;
            tx.prefetch::<PackRow>(*batch)?;
            let revive = |id: &PackId| {
                tx.edit(id, |row: &mut PackRow| *row = revived(*id, row))?;
                Ok(tx.get::<PackRow>(id)?.map(|row| (*id, row)))
            };
            batch.iter().map(revive).collect::<Result<Vec<_>>>()
        })
    })?;
    for id in &condemned {
        rows.remove(id);
    }
    rows.extend(after.into_iter().flatten().flatten());

    find_wanted(vault, &frames, &rows)
}

/// Which of the claimed `frames` the copy must still bring, and which frames and slots it cannot use.
fn find_wanted(vault: &Vault, frames: &FrameSet, rows: &BTreeMap<PackId, PackRow>) -> Result<MissingFrames> {
    let quarantined = rows.iter().filter(|(_, row)| row.frames.iter().any(|frame| frame.quarantined));
    let quarantine = vault.get_many::<QuarantineRow>(quarantined.map(|(id, _)| (*id,)))?;
    let mut wanted = MissingFrames::default();
    for at in frames.iter() {
        let named = quarantine.get(&(at.pack,));
        match rows.get(&at.pack).map(|row| row.frame(at.frame)) {
            None => wanted.absent.insert(at),
            Some(None) => wanted.lacking.insert(at),
            _ if named.is_some_and(|row| row.found.contains(&at.frame)) => wanted.lacking.insert(at),
            _ if named.is_some_and(|row| row.reported.contains(&at.frame)) => wanted.unusable.insert(at),
            _ => {}
        }
    }
    for (&pack, row) in rows {
        let is_claimed = |frame| row.frame(frame).is_some() && frames.contains(FrameRef { pack, frame });
        let withheld = row.unusable.withheld.of_frames(is_claimed);
        if !withheld.is_empty() {
            wanted.withheld.push((pack, withheld));
        }
    }
    Ok(wanted)
}

/// A carrier or a bundle has an id that belongs to the lease, and any other pack has one from the source.
fn may_upload(vault: &Vault, SignCopy { lease, upload: Upload { pack, .. }, carries_for, members }: &SignCopy) -> bool {
    let is_own_id = pack.lease() == *lease;
    match carries_for {
        None if pack.is_bundle() => {
            let foreign = members.iter().all(|member| member.lease() != *lease);
            is_own_id && foreign && can_be_bundled(members) && vault.settings().takes_bundles()
        }
        _ if !pack.is_for_snapshots() || !members.is_empty() => false,
        None => !is_own_id,
        Some(other) => is_own_id && other.kind() == pack.kind(),
    }
}

/// Recovery cannot list the bundles that a pack has been in, so it takes the highest generation that has a manifest.
/// That is the one in use as long as no copy brings data after a later one has begun.
fn guard_latest_copy(tx: &mut Tx, generation: u32) -> Result<()> {
    if tx.guard::<GenerationRow>(&())?.is_some_and(|row| row.last > generation) {
        return Err(conflict("a later copy has begun, and an archive takes data from one at a time"));
    }
    Ok(())
}

pub fn sign(vault: &Vault, _: &TokenRow, call: SignCopy) -> Result<Signed> {
    let fits = may_upload(vault, &call);
    let SignCopy { lease, upload, carries_for, members } = call;
    let Upload { pack, length, checksum } = upload;
    if !fits || !(1..=MAX_PACK_BYTES).contains(&length) {
        return Err(bad_request(format!("pack {pack} is not one that this lease may upload")));
    }
    leases::check_open(vault, COPIER, lease)?;
    if let Some(other) = carries_for {
        tiers::require_thawed(vault, other)?;
    }
    let generation = transact(vault, |tx| {
        let generation =
            leases::guard_open(vault, tx, lease)?.copy.ok_or_else(|| leases::lease_ended(lease))?.generation;
        let kind = carries_for.map_or(UploadKind::Pack { generation }, UploadKind::Frames);
        let row = UploadRow { lease, host: COPIER, length, checksum, kind: Some(kind) };
        let is_data = matches!(pack.kind(), Some(PackKind::Data | PackKind::Bundle));
        if is_data && carries_for.is_none() && vault.settings().takes_bundles() {
            guard_latest_copy(tx, generation)?;
        }
        tx.prefetch::<PackRow>(&members)?;
        tx.prefetch::<UploadRow>(&Vec::from_iter(members.iter().map(|&member| (member,))))?;
        let member_row = UploadRow { kind: Some(UploadKind::Member(pack)), ..row.clone() };
        members.iter().try_for_each(|&member| record_upload(vault, tx, member, &member_row))?;
        record_upload(vault, tx, pack, &row)?;
        Ok(row.generation())
    })?;
    let class = if carries_for.is_some() { StorageClass::Standard } else { tiers::class_of(vault, pack, length) };
    tiers::sign_pack(vault, &upload, generation, class)
}

fn record_upload(vault: &Vault, tx: &mut Tx, pack: PackId, row: &UploadRow) -> Result<()> {
    let creator = tx.get::<LeaseRow>(&pack.lease())?.filter(|_| pack.lease() != row.lease);
    if tx.guard::<PackRow>(&pack)?.is_some() || creator.is_some_and(|creator| leases::is_open(vault, &creator)) {
        return Err(conflict(format!("pack {pack} is in the replica by now, or on its way there")));
    }
    match tx.get::<UploadRow>(&(pack,))? {
        Some(before) if before == *row => return Ok(()),
        Some(before) if before.lease == row.lease => {
            return Err(conflict(format!("pack {pack} was signed before with other contents")));
        }
        // Its object may now be retired as a stray, so it must never be signed or accepted again.
        Some(before) => leases::end(tx, before.lease)?,
        None => {}
    }
    tx.put(&(pack,), row);
    Ok(())
}

pub fn checkpoint(vault: &Vault, who: &TokenRow, CheckpointCopy(call): CheckpointCopy) -> Result<Progress> {
    if call.commit.is_some() && !call.packs.is_empty() {
        return Err(bad_request("a copy's commit comes by itself, with no packs"));
    }
    if BTreeSet::from_iter(&call.packs).len() < call.packs.len() {
        return Err(bad_request("a pack is named twice"));
    }
    // A recovery must learn which generations the earlier checkpoints made before it can find the snapshot.
    log::flush_entries(vault)?;
    backup::start_checkpoint(vault, &copier(who), Quota::default(), call)
}

pub fn poll(vault: &Vault, who: &TokenRow, PollCopy(call): PollCopy) -> Result<Progress> {
    backup::poll(vault, &copier(who), call)
}

pub fn abandon(vault: &Vault, who: &TokenRow, AbandonCopy(call): AbandonCopy) -> Result<Done> {
    backup::abandon(vault, &copier(who), call)
}

/// Holds snapshots that the source holds, and undeletes them if need be. A copy cannot release a hold, since its source
/// may be in an intruder's hands.
pub fn hold(vault: &Vault, who: &TokenRow, HoldCopies { snapshots }: HoldCopies) -> Result<Undeleted> {
    check_limit(MAX_NAMED_SNAPSHOTS, snapshots.len(), "snapshots in a call")?;
    let snapshots = Vec::from_iter(BTreeSet::from_iter(snapshots));
    let lacks_hold = |_: &mut Tx, row: &SnapshotRow| Ok(row.is_listed() && !row.state.held);
    let event = |snapshots| Event::Held { snapshots, held: true, by_copy: true };
    snapshots::change_each(vault, &who.name, &snapshots, lacks_hold, event)?;
    for batch in snapshots.chunks(100) {
        let rows = vault.get_many::<SnapshotRow>(batch.iter().copied())?;
        for &snapshot in batch {
            let row = rows.get(&snapshot).ok_or_else(|| not_found(format_args!("snapshot {}", snapshot.id)))?;
            if !row.state.held {
                trash::undelete(vault, who, Undelete { snapshot })?;
                return Ok(Undeleted { done: false });
            }
        }
    }
    Ok(Undeleted { done: true })
}
