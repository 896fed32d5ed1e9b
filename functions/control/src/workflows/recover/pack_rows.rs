//! Writing the rows of the packs that were found, and removing the others.
//!
//! A pack may be met under its own name and in several bundles, by any shards in any order. Each offers its row, and
//! the best stays.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdfast_protocol::PackId;

use crate::base::error::Result;
use crate::nouns::{chunk_index, successors};
use crate::storage::rows::{
    FrameState, GenerationRow, HasPacksRow, LoggedGenerationRow, ManifestFooterRow, PACKS_PER_WRITE, PackRow,
    QuarantineRow,
};
use crate::storage::{Tx, Vault};
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::run_step::RunStep;
use crate::workflows::shards::scan::InUse;
use crate::workflows::shards::{epoch, paging};

/// Writes the rows of packs that were found. All their frames count as unused, and so are not offered to backups, until
/// a snapshot is found that needs them.
pub fn write_packs(
    step: &RunStep,
    rows: &BTreeMap<PackId, PackRow>,
    floors: &BTreeMap<PackId, LoggedGenerationRow>,
) -> Result<()> {
    epoch::transact_if_current(step, |tx| {
        tx.prefetch::<PackRow>(rows.keys())?;
        tx.prefetch::<QuarantineRow>(&Vec::from_iter(rows.keys().map(|&id| (id,))))?;
        for (id, row) in rows {
            let mut row = PackRow { incarnation: step.context.incarnation, ..row.clone() };
            for frame in &mut row.frames {
                frame.state = FrameState::Condemned(step.context.epoch);
            }
            row.unusable.withheld = row.unusable.emptied.clone();
            row.unusable.fence = 0;
            tx.get::<QuarantineRow>(&(*id,))?.unwrap_or_default().apply_to(&mut row);
            let floor = floors.get(id).map_or(0, |row| row.generation);
            match tx.get::<PackRow>(id)?.filter(|first| first.incarnation == step.context.incarnation) {
                None => tx.put(id, &row),
                Some(_) => {
                    tx.edit(id, |first: &mut PackRow| *first = better_of(first, &row, floor))?;
                }
            }
        }
        raise_copy_generation(step.vault, tx, rows)?;
        if !rows.is_empty() && tx.get::<HasPacksRow>(&())?.is_none() {
            tx.put(&(), &HasPacksRow {});
        }
        Ok(())
    })
}

/// Chooses between two rows for one pack. Reaching `floor`, the generation that the log names, counts most. Next comes
/// the highest generation that `ingest` took in, as its manifest shows. Nobody may have checked a bundle with no
/// manifest, so what it claims to hold is a last resort.
fn better_of(first: &PackRow, second: &PackRow, floor: u32) -> PackRow {
    if first.bundle == second.bundle {
        return first.clone();
    }
    let rank = |row: &PackRow| {
        let accepted = row.manifest.map(|_| row.generation);
        (row.generation >= floor, accepted, row.bundle.is_none(), Reverse(row.written))
    };
    let best = if rank(second) > rank(first) { second } else { first };
    PackRow { claimed: first.claimed.max(second.claimed), ..best.clone() }
}

/// Makes sure that the next copy gets a higher generation than any of these. Copies in quick succession get generations
/// that are ahead of the clock.
fn raise_copy_generation(vault: &Vault, tx: &mut Tx, rows: &BTreeMap<PackId, PackRow>) -> Result<()> {
    let accepted = rows.values().filter(|row| row.manifest.is_some() && vault.settings().takes_bundles());
    if let Some(last) = accepted.map(|row| row.generation).max()
        && tx.get::<GenerationRow>(&())?.is_none_or(|row| row.last < last)
    {
        tx.put(&(), &GenerationRow { last });
    }
    Ok(())
}

/// Removes the recovery's own temporary rows, and the rows of packs that the bucket no longer has.
pub fn prune_packs(step: &RunStep, partitions: &[u8], cursor: &mut Cursor) -> Result<bool> {
    let vault = step.vault;
    let stages = 3 * partitions.len();
    let mut seen = 0;
    while seen < vault.rows_per_step() && !(seen > 0 && vault.is_out_of_time()) {
        let part = [partitions[cursor.index / 3]];
        let more = match cursor.index % 3 {
            0 => paging::rows::<ManifestFooterRow>(vault, &part, cursor, |page| {
                seen += page.len();
                epoch::delete_rows::<ManifestFooterRow>(step, page.into_iter().map(|(id, _)| id))
            })?,
            1 => paging::rows::<LoggedGenerationRow>(vault, &part, cursor, |page| {
                seen += page.len();
                epoch::delete_rows::<LoggedGenerationRow>(step, page.into_iter().map(|(id, _)| id))
            })?,
            _ => paging::rows::<PackRow>(vault, &part, cursor, |page| {
                seen += page.len();
                let not_found = page.into_iter().filter(|(_, row)| row.incarnation != step.context.incarnation);
                epoch::delete_rows::<PackRow>(step, not_found.map(|(id, _)| id))
            })?,
        };
        if !cursor.advance_stage(more, stages) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes live, and indexes, the frames that listed snapshots need.
pub fn make_needed_frames_live(step: &RunStep, rows: &BTreeMap<PackId, PackRow>, in_use: &InUse) -> Result<()> {
    let vault = step.vault;
    for batch in Vec::from_iter(rows).chunks(PACKS_PER_WRITE) {
        epoch::transact_if_current(step, |tx| {
            tx.prefetch::<PackRow>(batch.iter().map(|(id, _)| *id))?;
            for (id, _) in batch {
                tx.edit(*id, |row: &mut PackRow| {
                    for frame in &mut row.frames {
                        if in_use.is_needed(**id, frame.frame.number) {
                            frame.state = FrameState::Live;
                        }
                    }
                })?;
            }
            Ok(())
        })?;
        let chunks = vault.map_parallel(batch, |(id, row)| {
            chunk_index::chunks_in(vault, **id, row, |frame| in_use.is_needed(**id, frame))
        })?;
        successors::index(vault, &chunks.concat())?;
    }
    Ok(())
}
