//! Keeping a chunk in the index when a backup has stored it again.
//!
//! A row is never overwritten while backups may use its place, so the new copy gets none. Instead the old pack
//! remembers the new one as its *successor*, and the rows pass to that when the old frame is swept.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::{ChunkId, PackId, Place};

use super::{chunk_index, packs};
use crate::base::error::Result;
use crate::storage::rows::{PACKS_PER_WRITE, PackRow};
use crate::storage::{Vault, transact};

/// A pack remembers its newest successors. A chunk that is only in one that it has forgotten loses its row.
const MAX_SUCCESSORS: usize = 32;

/// Adds rows to the index. Where one that was stored again is refused, it notes the successor.
pub fn index(vault: &Vault, chunks: &[(ChunkId, Place)]) -> Result<()> {
    let mut links = BTreeMap::<PackId, BTreeSet<PackId>>::new();
    for refused in chunk_index::add(vault, chunks)? {
        if refused.wanted.pack.is_stored_again() && refused.wanted.pack > refused.held.pack {
            links.entry(refused.held.pack).or_default().insert(refused.wanted.pack);
        }
    }
    for batch in Vec::from_iter(links).chunks(PACKS_PER_WRITE) {
        transact(vault, |tx| {
            tx.prefetch::<PackRow>(batch.iter().map(|(pack, _)| pack))?;
            for (pack, successors) in batch {
                tx.edit(pack, |row: &mut PackRow| {
                    row.successors.extend(successors);
                    while row.successors.len() > MAX_SUCCESSORS {
                        row.successors.pop_first();
                    }
                })?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Gives the rows that have just been `removed` to the newest copies in `successors` that backups may use.
pub fn hand_over(vault: &Vault, removed: &[(ChunkId, Place)], successors: BTreeSet<PackId>) -> Result<()> {
    if successors.is_empty() {
        return Ok(());
    }
    let removed = BTreeSet::from_iter(removed.iter().map(|(chunk, _)| *chunk));
    let rows = vault.get_many::<PackRow>(successors)?;
    let copies = vault.map_parallel(&Vec::from_iter(&rows), |(id, row)| {
        let mut copies = chunk_index::chunks_in(vault, **id, row, |frame| row.frame(frame).is_some())?;
        copies.retain(|(chunk, place)| removed.contains(chunk) && packs::offers_slot(vault, &rows, *place));
        Ok(copies)
    })?;
    // Packs sort by time, so a later copy takes the place of an earlier one here.
    let newest = Vec::from_iter(BTreeMap::from_iter(copies.into_iter().flatten()));
    chunk_index::add(vault, &newest)?;
    chunk_index::remove_overtaken(vault, newest)
}
