//! Rewriting a partly dead pack without its swept frames.

use std::collections::BTreeMap;

use holdfast_protocol::pack::{Checksum, Footer, Frame, PackWriter};
use holdfast_protocol::{FrameRef, FrameSet, PackId, paths};

use crate::base::error::{About, Result, catch_damage};
use crate::base::ports::PortError;
use crate::nouns::{locks, objects, packs, quarantine, retired, tiers};
use crate::storage::Vault;
use crate::storage::rows::{FrameRow, FrameState, LockedVersion, PackRow};
use crate::workflows::shards::epoch;
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::report::ReportExt;
use crate::workflows::shards::run_step::RunStep;

/// A pack is rewritten once one in so many of its bytes is dead. Under a lock both generations are stored for weeks,
/// and a bucket charges for requests. In a folder it costs only the reading and the writing.
const DEAD_ONE_IN: u64 = 2;
const DEAD_ONE_IN_WHERE_FREE: u64 = 8;

/// Whether dropping `dead` bytes saves more than it costs. The cost is the requests, and storing the rest twice for a
/// while.
pub fn pays_to_drop(vault: &Vault, id: PackId, row: &PackRow, dead: u64) -> bool {
    let all: u64 = row.frames.iter().map(|row| u64::from(row.frame.length)).sum();
    let is_free = !vault.has_locks() && !vault.ports.objects.is_metered();
    let one_in = if is_free { DEAD_ONE_IN_WHERE_FREE } else { DEAD_ONE_IN };
    let is_much = dead >= vault.options.min_compaction_bytes.max(1) && dead * one_in >= all;
    is_much && row.bundle.is_none() && tiers::compaction_saves_money(vault, id, row, dead)
}

/// The fewest dead bytes for which the pack would be compacted. `None` if it is damaged, or if no amount would pay.
pub fn least_worth_dropping(vault: &Vault, id: PackId, row: &PackRow) -> Option<u64> {
    let (mut too_few, mut enough) = (0, row.frames.iter().map(|row| u64::from(row.frame.length)).sum());
    let is_sound = row.awaited.is_none() && row.frames.iter().all(|frame| !frame.quarantined);
    if !is_sound || !pays_to_drop(vault, id, row, enough) {
        return None;
    }
    while too_few + 1 < enough {
        let middle = u64::midpoint(too_few, enough);
        if pays_to_drop(vault, id, row, middle) {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    Some(enough)
}

/// A pack with condemned frames waits until they are swept or live, and a damaged one is left as it is.
pub fn is_worth_compacting(vault: &Vault, id: PackId, row: &PackRow) -> bool {
    let dead = row.frames.iter().filter(|row| row.is_swept()).map(|row| u64::from(row.frame.length)).sum();
    let settled =
        |frame: &FrameRow| matches!(frame.state, FrameState::Live | FrameState::Unindexed) && !frame.quarantined;
    let is_sound = row.awaited.is_none() && row.frames.iter().all(settled);
    is_sound && pays_to_drop(vault, id, row, dead) && tiers::is_past_minimum_duration(vault, id, row)
}

/// Compacts one pack. If it writes a generation and does not switch to it, a later round retires that as a stray.
pub fn compact(step: &RunStep, id: PackId, old: &PackRow, outcome: &mut Outcome) -> Result<()> {
    let vault = step.vault;
    let Some(generation) = old.claimed.checked_add(1) else { return Ok(()) };
    let Some((footer, bytes)) = rewrite(vault, id, old, generation, outcome)? else { return Ok(()) };
    // Only the one try that claims a generation writes it, so no version is ever both retired and switched to.
    let claim = |row: &mut PackRow| {
        let free = row.is_same_version(old) && row.claimed == old.claimed;
        if free {
            row.claimed += 1;
        }
        free
    };
    if epoch::transact_if_current(step, |tx| tx.edit(&id, claim))? != Some(true) {
        return Ok(());
    }
    let path = paths::pack(id, generation);
    let lock = locks::until(vault, old.object.locked_until.max(vault.now() + locks::grace(vault)));
    let mut object = match objects::put_with_lock(vault, &path, &bytes, lock) {
        Err(PortError::Conflict) => return Ok(()),
        stored => locks::locked_version(vault, stored.about(&path)?, lock),
    };
    while let Some(longer) = switch(step, old, &footer, &bytes, &object, outcome)? {
        let lock = locks::until(vault, longer.locked_until.max(vault.now() + locks::grace(vault)));
        object = locks::extend_to(vault, &path, &object.version, lock)?;
    }
    Ok(())
}

/// The next generation, unless what it would keep turns out to be damaged.
fn rewrite(
    vault: &Vault,
    id: PackId,
    row: &PackRow,
    generation: u32,
    outcome: &mut Outcome,
) -> Result<Option<(Footer, Vec<u8>)>> {
    let old = match catch_damage(packs::footer_of(vault, id, row))? {
        Ok(footer) => footer,
        Err(error) => {
            outcome.report.add_damaged_object(error);
            return Ok(None);
        }
    };
    let mut slots: BTreeMap<_, _> = old.frames.iter().map(|frame| frame.number).zip(old.chunks).collect();
    let mut writer = PackWriter::new(id, generation);
    let mut damaged = FrameSet::default();
    packs::read_frames(vault, id, row, |frame, stored| {
        let Some(stored) = stored else { return damaged.insert(FrameRef { pack: id, frame: frame.number }) };
        let key = frame.key.and_then(|key| row.keys.get(usize::from(key)));
        let chunks = slots.remove(&frame.number).unwrap_or_default().0;
        writer.add_with_checksum(frame.number, key, frame.checksum, stored.to_vec(), chunks);
    })?;
    if damaged.is_empty() {
        writer.set_revision(row.revision);
        writer.mark_emptied(row.unusable.emptied.of_frames(|frame| row.frame(frame).is_some()).iter());
        return Ok(Some(writer.finish().into_footer_and_bytes()));
    }
    if vault.get::<PackRow>(&id)?.is_some_and(|now| now.is_same_version(row)) {
        quarantine::add_found(vault, &damaged)?;
        outcome.report.totals.damaged_frames += damaged.iter().count() as u64;
    }
    Ok(None)
}

/// Points the row to the new version and retires the old. If the old is locked for longer by now, returns it instead.
fn switch(
    step: &RunStep,
    old: &PackRow,
    footer: &Footer,
    bytes: &[u8],
    object: &LockedVersion,
    outcome: &mut Outcome,
) -> Result<Option<LockedVersion>> {
    let vault = step.vault;
    let id = footer.pack;
    let (switched, longer) = epoch::transact_if_current(step, |tx| {
        let Some(row) = tx.get::<PackRow>(&id)? else { return Ok((false, None)) };
        if !row.is_same_version(old) || row.claimed != footer.generation {
            return Ok((row.generation == footer.generation, None));
        }
        if row.object.locked_until > object.locked_until {
            return Ok((false, Some(row.object)));
        }
        retired::add_generation(tx, id, &row, row.object.locked_until.max(vault.now() + locks::grace(vault)));
        let moved = |&frame: &Frame| {
            Some(FrameRow { frame, ..*row.frames.iter().find(|old| old.frame.number == frame.number)? })
        };
        let frames = footer.frames.iter().filter_map(moved).collect();
        let compacted = PackRow {
            generation: footer.generation,
            object: object.clone(),
            written: vault.now(),
            length: bytes.len() as u64,
            checksum: Some(Checksum::of(bytes)),
            keys: footer.keys.clone(),
            frames,
            ..row
        };
        tx.put(&id, &compacted);
        Ok((true, None))
    })?;
    outcome.report.totals.packs_compacted += u64::from(switched);
    Ok(longer)
}
