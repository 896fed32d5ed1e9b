//! Keeping the chunk index.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::pack::EMPTIED;
use holdfast_protocol::{ChunkId, FrameRef, PackId, Place};

use super::index_writes::swap;
use super::packs;
use crate::base::error::{Result, catch_damage};
use crate::base::ports::Swap;
use crate::storage::Vault;
use crate::storage::rows::PackRow;

/// How often a row is tried. One that keeps changing is left to whoever is changing it.
const ROUNDS: usize = 3;

/// Some of a pack's chunks, with their places.
#[derive(Default)]
struct Listed {
    /// Those that get a row.
    chosen: Vec<(ChunkId, Place)>,
    others: Vec<(ChunkId, Place)>,
}

/// With no readable footer, a pack has no chunks.
fn list(vault: &Vault, pack: PackId, row: &PackRow, wanted: impl Fn(u16) -> bool) -> Result<Listed> {
    let mut listed = Listed::default();
    if row.chunks == 0 {
        return Ok(listed);
    }
    let Ok(footer) = catch_damage(packs::footer_of(vault, pack, row))? else { return Ok(listed) };
    let frames = footer.frames.iter().map(|frame| frame.number).zip(footer.chunks);
    for (frame, slots) in frames.filter(|(frame, _)| wanted(*frame)) {
        let sample = vault.options.sampling.map(|sampling| sampling.choose(FrameRef { pack, frame }, &slots.0));
        for (slot, chunk) in (0..).zip(slots.0).filter(|(_, chunk)| *chunk != EMPTIED) {
            let is_chosen = sample.as_ref().is_none_or(|sample| sample[usize::from(slot)]);
            let part = if is_chosen { &mut listed.chosen } else { &mut listed.others };
            part.push((chunk, Place { pack, frame, slot }));
        }
    }
    Ok(listed)
}

/// The rows that the `wanted` frames of a pack are to be given.
pub fn chunks_in(
    vault: &Vault,
    pack: PackId,
    row: &PackRow,
    wanted: impl Fn(u16) -> bool,
) -> Result<Vec<(ChunkId, Place)>> {
    Ok(list(vault, pack, row, wanted)?.chosen)
}

/// The rows that may point into the `wanted` frames of a pack, and are to be removed with them.
pub fn rows_into(
    vault: &Vault,
    pack: PackId,
    row: &PackRow,
    wanted: impl Fn(u16) -> bool,
) -> Result<Vec<(ChunkId, Place)>> {
    let Listed { mut chosen, others } = list(vault, pack, row, wanted)?;
    if !row.sampled {
        // The pack may be from a release that indexed every chunk. A read costs a tenth of a deletion.
        chosen.extend(only_existing(vault, others)?);
    }
    Ok(chosen)
}

/// About how many rows a pack can have.
pub fn most_rows(vault: &Vault, row: &PackRow) -> usize {
    match vault.options.sampling.filter(|_| row.sampled) {
        Some(sampling) => (row.chunks / sampling.run.max(1) + row.frames.len()).min(row.chunks),
        None => row.chunks,
    }
}

/// The rows of distinct chunks. They may be stale.
pub fn get(vault: &Vault, chunks: &[ChunkId]) -> Result<Vec<(ChunkId, Place)>> {
    vault.read_in_batches(chunks, |chunks| vault.ports.index.get_many(vault.id, chunks))
}

/// Those of these rows that the index has.
pub fn only_existing(vault: &Vault, mut rows: Vec<(ChunkId, Place)>) -> Result<Vec<(ChunkId, Place)>> {
    let chunks = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|(chunk, _)| *chunk)));
    let existing = BTreeSet::from_iter(get(vault, &chunks)?);
    rows.retain(|row| existing.contains(row));
    Ok(rows)
}

/// A row that was not added, because the index has another place for its chunk.
pub struct Refused {
    pub wanted: Place,
    pub held: Place,
}

/// Adds rows. It never overwrites one that points to a slot that backups may still use, and returns those cases.
pub fn add(vault: &Vault, chunks: &[(ChunkId, Place)]) -> Result<Vec<Refused>> {
    let wanted: BTreeMap<ChunkId, Place> = chunks.iter().copied().collect();
    let mut swaps: Vec<_> = wanted.iter().map(|(&chunk, &to)| Swap { chunk, from: None, to: Some(to) }).collect();
    let mut refused = Vec::new();
    for _ in 0..ROUNDS {
        let mut taken = swap(vault, &swaps)?;
        taken.retain(|(chunk, held)| wanted.get(chunk) != held.as_ref());
        taken.sort();
        let rows = vault.get_many::<PackRow>(taken.iter().filter_map(|(_, held)| Some(held.as_ref()?.pack)))?;
        swaps.clear();
        for (chunk, from) in taken {
            let to = wanted.get(&chunk).copied();
            match from.filter(|&held| packs::offers_slot(vault, &rows, held)) {
                Some(held) => refused.extend(to.map(|wanted| Refused { wanted, held })),
                None => swaps.push(Swap { chunk, from, to }),
            }
        }
    }
    Ok(refused)
}

/// Removes those of the rows just `added` whose slots are gone. A sweep or a revision that overtook the adding has
/// cleaned the index already, and will not come back.
pub fn remove_overtaken(vault: &Vault, mut added: Vec<(ChunkId, Place)>) -> Result<()> {
    let rows = vault.get_many::<PackRow>(BTreeSet::from_iter(added.iter().map(|(_, place)| place.pack)))?;
    let is_gone = |row: &PackRow, place: &Place| {
        row.frame(place.frame).is_none() || row.unusable.emptied.contains(place.frame, place.slot)
    };
    added.retain(|(_, place)| rows.get(&place.pack).is_none_or(|row| is_gone(row, place)));
    remove(vault, added)
}

/// Removes the rows that point to these places, and no others.
pub fn remove(vault: &Vault, chunks: Vec<(ChunkId, Place)>) -> Result<()> {
    let mut left = chunks;
    // A pack may hold a chunk twice, and one call takes each chunk once.
    while !left.is_empty() {
        let mut once = BTreeMap::new();
        let mut repeated = Vec::new();
        for (chunk, place) in left {
            if let Some(earlier) = once.insert(chunk, place) {
                repeated.push((chunk, earlier));
            }
        }
        left = repeated;
        let swaps: Vec<_> = once.into_iter().map(|(chunk, from)| Swap { chunk, from: Some(from), to: None }).collect();
        let held: BTreeMap<_, _> = swap(vault, &swaps)?.into_iter().collect();
        left.retain(|(chunk, place)| held.get(chunk) == Some(&Some(*place)));
    }
    Ok(())
}
