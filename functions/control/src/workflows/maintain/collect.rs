//! Condemning and sweeping frames, and retiring the packs that have none left.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::Totals;
use holdfast_protocol::{FrameRef, FrameSet, PackId, PackKind};

use super::compact::{compact, is_worth_compacting};
use crate::base::error::{Result, is_transient};
use crate::nouns::{chunk_index, quarantine, retired, successors, tiers};
use crate::rules::{retention, revisions};
use crate::storage::rows::{FrameRow, FrameState, PACKS_PER_WRITE, PackRow, QuarantineRow};
use crate::storage::{Vault, get_for_certain};
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::report::ReportExt;
use crate::workflows::shards::run_step::RunStep;
use crate::workflows::shards::scan::{InUse, PackShard};
use crate::workflows::shards::{epoch, scan};

/// A pack with fewer frames than this has each of them collected as soon as it can be.
const MANY_FRAMES: usize = 12;

/// Rule 6: a lease from the epoch in which a frame was condemned, or before, may have been offered the frame.
fn wait_for_leases(condemned_in: u64, oldest_lease: Option<u64>) -> bool {
    oldest_lease.is_some_and(|oldest| oldest <= condemned_in)
}

/// The state that a run in `epoch` gives a frame.
fn next_state(state: FrameState, marked: bool, epoch: u64, oldest_lease: Option<u64>) -> FrameState {
    match state {
        FrameState::Swept | FrameState::Unindexed => state,
        _ if marked => FrameState::Live,
        FrameState::Live => FrameState::Condemned(epoch),
        FrameState::Condemned(then) if then < epoch && !wait_for_leases(then, oldest_lease) => FrameState::Swept,
        FrameState::Condemned(_) => state,
    }
}

/// Collects and compacts a step's share of a shard of packs.
pub fn collect(step: &RunStep, shard: &PackShard, cursor: &mut Cursor, outcome: &mut Outcome) -> Result<bool> {
    let vault = step.vault;
    let in_use = scan::in_use(step, shard, cursor)?;
    if cursor.marks.is_none() {
        forget_lost_frames(step, shard, &in_use)?;
    }
    let cost = |id, row: &PackRow| {
        let may_be_swept = |frame: &FrameRow| matches!(frame.state, FrameState::Condemned(_) | FrameState::Swept);
        if row.frames.iter().any(may_be_swept) {
            scan::chunks_cost(vault, row) + scan::bytes_cost(vault, row)
        } else if is_worth_compacting(vault, id, row) {
            scan::bytes_cost(vault, row)
        } else {
            0.0
        }
    };
    scan::packs(step, shard, &in_use, cursor, outcome, cost, |page, outcome| {
        quarantine::add_found(vault, &page.lost)?;
        let (manifests, others): (BTreeMap<PackId, PackRow>, BTreeMap<_, _>) =
            page.rows.into_iter().partition(|(id, _)| id.kind() == Some(PackKind::Manifest));
        let (bundles, mut rows): (BTreeMap<_, _>, _) = others.into_iter().partition(|(id, _)| id.is_bundle());
        advance_frames(step, &mut rows, shard, &in_use, &mut outcome.report.totals)?;
        clear_swept(step, &mut rows)?;
        let retired = retire_manifests(step, manifests.clone(), &in_use)?;
        for (id, row) in rows.iter_mut().filter(|(id, row)| is_worth_compacting(vault, **id, row)) {
            // A full disk must not keep the run from getting to its deletions.
            match compact(step, *id, row, outcome) {
                Err(error) if !is_transient(&error) => outcome.report.fail(error),
                other => other?,
            }
            if let Some(compacted) = vault.get::<PackRow>(id)? {
                *row = compacted;
            }
        }
        for (_, row) in rows.iter().chain(&bundles).chain(&manifests).filter(|(id, _)| !retired.contains(id)) {
            outcome.count_pack(row);
        }
        Ok(())
    })
}

/// Whether the frame must stay. An archived pack stays whole while any of it is needed: it is never compacted, so
/// sweeping a part would free nothing, and only a thaw could undo that.
pub fn keeps(vault: &Vault, in_use: &InUse, id: PackId, row: &PackRow, frame: u16) -> bool {
    in_use.is_marked(id, row, frame) || tiers::is_archived(vault, id, row) && in_use.needs_pack(id)
}

/// Whether the pack's unused frames can stay live for now. A locked pack is not compacted until half of it is dead, so
/// to sweep its frames one at a time before then would only write its row again and again.
fn can_wait(in_use: &InUse, id: PackId, row: &PackRow) -> bool {
    let length = |frame: &FrameRow| u64::from(frame.frame.length);
    let marked = row.unswept().filter(|frame| in_use.is_marked(id, row, frame.frame.number));
    let is_mostly_used = marked.map(length).sum::<u64>() * 2 > row.frames.iter().map(length).sum();
    let is_plain = |frame: &FrameRow| frame.state == FrameState::Live && !frame.quarantined;
    row.frames.len() >= MANY_FRAMES && is_mostly_used && row.frames.iter().all(is_plain)
}

/// Gives each frame its next state, in the catalog and in `rows`.
fn advance_frames(
    step: &RunStep,
    rows: &mut BTreeMap<PackId, PackRow>,
    shard: &PackShard,
    in_use: &InUse,
    totals: &mut Totals,
) -> Result<()> {
    let grace = retention::recovery_grace(step.vault)?;
    let judged = |id: PackId, row: &PackRow| {
        let mut judged = row.clone();
        for frame in &mut judged.frames {
            let marked = keeps(step.vault, in_use, id, row, frame.frame.number);
            if marked || !grace.is_some_and(|grace| grace.covers(frame.state)) {
                frame.state = next_state(frame.state, marked, step.context.epoch, shard.oldest_lease);
            }
        }
        judged
    };
    let mut changing: Vec<_> = rows.iter().filter(|(id, row)| judged(**id, row) != **row).map(|(id, _)| *id).collect();
    if !changing.is_empty() && step.vault.has_locks() && !revisions::is_purging(step.vault)? {
        changing.retain(|id| !can_wait(in_use, *id, &rows[id]));
    }
    for batch in changing.chunks(PACKS_PER_WRITE) {
        let changed = epoch::transact_if_current(step, |tx| {
            tx.prefetch::<PackRow>(batch)?;
            let change = |id: &PackId| {
                tx.edit(id, |row: &mut PackRow| {
                    *row = judged(*id, row);
                    row.clone()
                })
            };
            batch.iter().map(change).collect::<Result<Vec<_>>>()
        })?;
        for (id, after) in batch.iter().zip(changed) {
            let (Some(before), Some(after)) = (rows.remove(id), after) else { continue };
            for (_, after) in
                before.frames.iter().zip(&after.frames).filter(|(before, after)| before.state != after.state)
            {
                totals.frames_condemned += u64::from(matches!(after.state, FrameState::Condemned(_)));
                totals.frames_swept += u64::from(after.is_swept());
            }
            rows.insert(*id, after);
        }
    }
    Ok(())
}

/// Takes swept frames out of the index and of quarantine, and retires the packs that are left with nothing.
fn clear_swept(step: &RunStep, rows: &mut BTreeMap<PackId, PackRow>) -> Result<()> {
    let vault = step.vault;
    let swept = |row: &PackRow| {
        BTreeSet::from_iter(row.frames.iter().filter(|row| row.state == FrameState::Swept).map(|row| row.frame.number))
    };
    let work: Vec<_> =
        rows.iter().map(|(id, row)| (*id, row.clone(), swept(row))).filter(|(.., swept)| !swept.is_empty()).collect();
    for batch in work.chunks(PACKS_PER_WRITE) {
        let chunks = vault.map_parallel(batch, |(id, row, swept)| {
            // With no readable footer its index rows stay. They are harmless, since a lookup reads the pack's row.
            chunk_index::rows_into(vault, *id, row, |frame| swept.contains(&frame))
        })?;
        let chunks = chunks.concat();
        chunk_index::remove(vault, chunks.clone())?;
        successors::hand_over(vault, &chunks, batch.iter().flat_map(|(_, row, _)| row.successors.clone()).collect())?;
        let after = epoch::transact_if_current(step, |tx| {
            tx.prefetch::<PackRow>(batch.iter().map(|(id, ..)| id))?;
            let mut after = Vec::new();
            for (id, _, swept) in batch {
                let Some(mut row) = tx.get::<PackRow>(id)? else { continue };
                if row.frames.iter().any(|frame| frame.quarantined) {
                    quarantine::edit(tx, *id, |row| row.release(swept))?;
                }
                // A copy may have brought a frame back since, in a later generation.
                let done = |frame: &&mut FrameRow| frame.is_swept() && swept.contains(&frame.frame.number);
                for frame in row.frames.iter_mut().filter(done) {
                    frame.state = FrameState::Unindexed;
                    frame.quarantined = false;
                }
                if row.frames.iter().all(|frame| frame.state == FrameState::Unindexed) {
                    retired::add_pack(tx, *id, &row);
                } else {
                    tx.put(id, &row);
                    after.push((*id, row));
                }
            }
            Ok(after)
        })?;
        for (id, ..) in batch {
            rows.remove(id);
        }
        rows.extend(after);
    }
    Ok(())
}

/// Retires the manifests whose packs have all gone. Nothing else refers to a manifest, so it need not wait for leases.
/// Returns those that it retired.
fn retire_manifests(step: &RunStep, mut manifests: BTreeMap<PackId, PackRow>, in_use: &InUse) -> Result<Vec<PackId>> {
    manifests.retain(|_, row| !in_use.leases.contains(&row.lease));
    // Looking at the first pack alone usually shows that a manifest is still needed.
    for count in [1, usize::MAX] {
        for batch in Vec::from_iter(manifests.keys().copied()).chunks(PACKS_PER_WRITE) {
            let described = |id: &PackId| Vec::from_iter(manifests[id].describes.iter().copied().take(count));
            let left = step.vault.get_many::<PackRow>(batch.iter().flat_map(described))?;
            let needed: Vec<_> =
                batch.iter().filter(|id| described(id).iter().any(|pack| left.contains_key(pack))).collect();
            for id in needed {
                manifests.remove(id);
            }
        }
    }
    if !manifests.is_empty() {
        // A pack that recovery could not find may come back, and need the copy of its footer.
        let mut wanted = quarantine::packs_with_missing_frames(step.vault)?;
        // A new manifest's row may show before those of its packs.
        let described = manifests.values().flat_map(|row| row.describes.iter().copied());
        wanted.extend(get_for_certain::<PackRow>(step.vault, described)?.into_keys());
        manifests.retain(|_, row| !row.describes.iter().any(|pack| wanted.contains(pack)));
    }
    let unneeded = Vec::from_iter(manifests.into_keys());
    for batch in unneeded.chunks(PACKS_PER_WRITE) {
        epoch::transact_if_current(step, |tx| {
            tx.prefetch::<PackRow>(batch)?;
            for id in batch {
                if let Some(row) = tx.get::<PackRow>(id)? {
                    retired::add_pack(tx, *id, &row);
                }
            }
            Ok(())
        })?;
    }
    Ok(unneeded)
}

/// Ends the quarantine of frames that the catalog lacks and that nothing needs. If their pack has no row at all, that
/// waits until nothing needs any frame of it.
fn forget_lost_frames(step: &RunStep, shard: &PackShard, in_use: &InUse) -> Result<()> {
    let mut quarantined = Vec::new();
    step.vault.scan::<QuarantineRow>(&[], &[], |(pack,), row| {
        if shard.has(pack) {
            quarantined.push((pack, row));
        }
    })?;
    for batch in quarantined.chunks(PACKS_PER_WRITE) {
        let rows = step.vault.get_many::<PackRow>(batch.iter().map(|(pack, _)| *pack))?;
        let is_forgotten = |at: &FrameRef| match rows.get(&at.pack) {
            Some(row) => row.frame(at.frame).is_none() && !in_use.is_needed(at.pack, at.frame),
            None => !in_use.needs_pack(at.pack),
        };
        let frames: FrameSet = batch.iter().flat_map(|(pack, row)| row.frames(*pack)).filter(is_forgotten).collect();
        if !frames.is_empty() {
            epoch::transact_if_current(step, |tx| {
                for pack in frames.packs() {
                    quarantine::edit(tx, pack, |row| row.release(&frames.frames_in(pack).collect()))?;
                }
                Ok(())
            })?;
        }
    }
    Ok(())
}
