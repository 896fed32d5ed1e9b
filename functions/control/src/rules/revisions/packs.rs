//! Checking a pack's revision, and switching the pack to it.

use std::collections::BTreeSet;

use holdfast_protocol::api::{Revision, Upload};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::Event;
use holdfast_protocol::pack::{Checksum, Footer, Frame};
use holdfast_protocol::{Digest, FrameRef, FrameSet, PackId, paths};

use super::key_holder::KeyHolder;
use crate::base::error::{Result, bad_request, conflict, damaged};
use crate::nouns::{chunk_index, locks, log, packs, quarantine, retired};
use crate::rules::generations;
use crate::storage::rows::{FrameRow, FrameState, LockedVersion, PackRow};
use crate::storage::{Tx, Vault};

/// Removing more index rows may outlast a request, so each try first looks which of them earlier tries have left.
const UNINDEXED_AT_ONCE: usize = 256;

/// A generation that is in the bucket, and what it was made from.
pub struct UploadedRevision {
    pub old: PackRow,
    pub footer: Footer,
    pub object: LockedVersion,
    pub length: u64,
    pub checksum: Checksum,
    pub mended: BTreeSet<u16>,
}

/// Claims the number of a pack's next generation, and returns whether it was free. Others may write under the same
/// number, but only one object can be there, and the switch checks which. Where a PUT may replace an object, a number
/// that is taken is free only for the same bytes.
pub fn claim_generation(holder: &KeyHolder, pack: PackId, generation: u32, checksum: Checksum) -> Result<bool> {
    let claimed_for = holder.vault.options.is_shared.then_some((generation, checksum));
    let claim = |row: &mut PackRow| {
        let may_join = claimed_for.is_none() || row.claimed_for == claimed_for;
        let is_next = generation == row.claimed.saturating_add(1) || generation == row.claimed && may_join;
        let free = generation > row.generation && is_next;
        if free {
            row.claimed = generation;
            row.claimed_for = claimed_for;
        }
        free
    };
    Ok(holder.in_turn(|tx, _| tx.edit(&pack, claim))? == Some(true))
}

/// Checks an uploaded revision, and takes the chunks that it drops out of the index. Returns `None` if the pack has
/// changed meanwhile, or the revision has been retired as a stray.
pub fn check_uploaded(vault: &Vault, revision: &Revision) -> Result<Option<UploadedRevision>> {
    let Revision { from, generation, upload: Upload { pack, length, checksum }, .. } = *revision;
    let path = paths::pack(pack, generation);
    let current = || Ok(vault.get::<PackRow>(&pack)?.filter(|row| (row.generation, row.claimed) == (from, generation)));
    let Some(old) = current()? else { return Ok(None) };
    let read = vault
        .head(&path, None)?
        .ok_or_else(|| damaged(&path, "it was not uploaded"))
        .and_then(|head| Ok((packs::read_footer(vault, pack, generation, &head.version, head.length)?, head)));
    if read.is_err() && current()?.is_none() {
        return Ok(None);
    }
    let (footer, head) = read?;
    if (head.length, Digest::of(&footer.to_bytes())) != (length, revision.footer)
        || head.checksum.is_some_and(|found| found != checksum)
    {
        return Ok(None);
    }
    let is_there = |number| footer.frames.iter().any(|frame| frame.number == number);
    if footer.revision != generation || !old.unswept().all(|row| is_there(row.frame.number)) {
        return Err(bad_request(format!("{path} is not marked as a revision, or lacks a frame")));
    }
    // The index is cleaned first, since the new footer no longer tells which chunks went.
    let is_indexed =
        |frame| old.frames.iter().any(|row| row.frame.number == frame && row.state != FrameState::Unindexed);
    let mut chunks = chunk_index::rows_into(vault, pack, &old, is_indexed)?;
    chunks.retain(|(_, place)| !is_there(place.frame) || footer.emptied.contains(place.frame, place.slot));
    if chunks.len() > UNINDEXED_AT_ONCE {
        chunks = chunk_index::only_existing(vault, chunks)?;
    }
    chunk_index::remove(vault, chunks)?;
    let mended = revision.mended.iter().copied().collect();
    Ok(Some(UploadedRevision { old, footer, object: head.into(), length, checksum, mended }))
}

/// Switches packs to their revisions, and returns those that it switched.
pub fn switch_packs(holder: &KeyHolder, uploaded: &[UploadedRevision]) -> Result<BTreeSet<PackId>> {
    let vault = holder.vault;
    let objects = vault.map_parallel(uploaded, |new| {
        let path = paths::pack(new.footer.pack, new.footer.generation);
        locks::extend(vault, &path, &new.object, new.old.object.locked_until)
    })?;
    let switched: BTreeSet<_> = holder.in_turn(|tx, turn| {
        let mut packs = Vec::new();
        let mut mended = FrameSet::default();
        for (new, object) in uploaded.iter().zip(&objects) {
            let pack = new.footer.pack;
            let generation = new.footer.generation;
            if switch_one(tx, new, object, turn.settled)? {
                packs.push((pack, generation));
                mended.extend(new.mended.iter().map(|&frame| FrameRef { pack, frame }));
            }
        }
        let switched = packs.iter().map(|(pack, _)| *pack).collect();
        if !packs.is_empty() {
            log::append(tx, holder.actor, Event::Revised { packs })?;
        }
        if quarantine::set_reported(tx, &mended, false)? {
            log::append(tx, holder.actor, Event::Judged { frames: mended, damaged: false })?;
        }
        Ok(switched)
    })?;
    log::flush(vault)?;
    for UploadedRevision { old, footer, mended, .. } in uploaded.iter().filter(|_| !vault.has_locks()) {
        if switched.contains(&footer.pack) && (!mended.is_empty() || generations::is_flawed(vault, footer.pack, old)?) {
            generations::delete_if_replaced(vault, footer.pack, old)?;
        }
    }
    Ok(switched)
}

/// A slot is emptied only if it was withheld, and every backup from before then has ended.
fn waited_for_backups(row: &PackRow, footer: &Footer, settled: u64) -> bool {
    footer.emptied.is_within(if row.unusable.fence <= settled { &row.unusable.withheld } else { &row.unusable.emptied })
}

fn switch_one(tx: &mut Tx, new: &UploadedRevision, object: &LockedVersion, settled: u64) -> Result<bool> {
    let id = new.footer.pack;
    let footer = &new.footer;
    let Some(row) = tx.get::<PackRow>(&id)? else { return Ok(false) };
    if !row.is_same_version(&new.old)
        || row.claimed != footer.generation
        || row.object.locked_until > object.locked_until
    {
        return Ok(false);
    }
    if !waited_for_backups(&row, footer, settled) {
        return Err(conflict(format!("a backup may still use a slot that the revision of pack {id} empties")));
    }
    let moved = |&frame: &Frame| {
        let old = row.frames.iter().find(|old| old.frame.number == frame.number);
        old.map(|old| FrameRow { frame, ..*old }).ok_or_else(|| bad_request("a revision cannot add a frame"))
    };
    let frames = footer.frames.iter().map(moved).collect::<Result<Vec<_>>>()?;
    let is_there = |number| footer.frames.iter().any(|frame| frame.number == number);
    let mut released = new.mended.clone();
    released.extend(row.frames.iter().map(|row| row.frame.number).filter(|&number| !is_there(number)));
    let mut unusable = row.unusable.clone();
    unusable.withheld = unusable.withheld.of_frames(is_there);
    unusable.emptied = footer.emptied.clone();
    retired::add_generation(tx, id, &row, row.object.locked_until);
    let row = PackRow {
        generation: footer.generation,
        revision: footer.generation,
        object: object.clone(),
        length: new.length,
        checksum: Some(new.checksum),
        keys: footer.keys.clone(),
        frames,
        manifest: None,
        written: tx.store.now(),
        describes: new.old.describes.clone(),
        chunks: footer.chunks.iter().map(|slots| slots.0.len()).sum(),
        unusable,
        bundle: None,
        awaited: None,
        ..row
    };
    tx.put(&id, &row);
    quarantine::edit(tx, id, |quarantine| quarantine.found = &quarantine.found - &released)?;
    Ok(true)
}
