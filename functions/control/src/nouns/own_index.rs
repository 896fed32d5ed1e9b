//! Keeping a machine's own chunk index up with a catalog that it shares with others.
//!
//! A chunk's place never changes, and a lookup offers it only if the pack's row allows. So such an index may be of any
//! age, and needs only to learn of the packs that it has not seen. It remembers those that it has in rows of its own,
//! which are lost or rolled back together with the rest.

use std::collections::BTreeMap;

use holdfast_protocol::{ChunkId, PackId, PackKind, Place};

use super::chunk_index;
use crate::base::error::Result;
use crate::storage::rows::PackRow;
use crate::storage::{PACK_PARTITIONS, Vault};

/// Bounds the memory that indexing takes.
const PACKS_AT_ONCE: usize = 32;

/// The row which says that this generation of a pack is indexed. No pack has such a frame, so it is never offered.
pub fn mark(pack: PackId, row: &PackRow) -> (ChunkId, Place) {
    let id = [&pack.0[..], &row.generation.to_be_bytes()].concat();
    (ChunkId::from_slice(&id).unwrap_or_default(), Place { pack, frame: u16::MAX, slot: 0 })
}

/// Indexes the data packs that have no mark.
pub fn catch_up(vault: &Vault) -> Result<()> {
    let mut unseen = BTreeMap::new();
    for part in 0..PACK_PARTITIONS {
        vault.scan::<PackRow>(&[part], &[], |id, row| {
            if id.kind() == Some(PackKind::Data) {
                unseen.insert(mark(id, &row).0, id);
            }
        })?;
    }
    for (seen, _) in chunk_index::get(vault, &Vec::from_iter(unseen.keys().copied()))? {
        unseen.remove(&seen);
    }
    if !unseen.is_empty() {
        tracing::info!(vault = %vault.id, packs = unseen.len(), "indexing the packs that are new to this machine");
    }
    for batch in Vec::from_iter(unseen.into_values()).chunks(PACKS_AT_ONCE) {
        let rows = Vec::from_iter(vault.get_many::<PackRow>(batch.iter().copied())?);
        let chunks = vault.map_parallel(&rows, |(id, row)| {
            chunk_index::chunks_in(vault, *id, row, |frame| row.frame(frame).is_some())
        })?;
        chunk_index::add(vault, &chunks.concat())?;
        chunk_index::add(vault, &Vec::from_iter(rows.iter().map(|(id, row)| mark(*id, row))))?;
    }
    Ok(())
}
