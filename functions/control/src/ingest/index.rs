//! Keeping the chunk index.

use std::collections::BTreeMap;

use holdfast_protocol::pack::EMPTIED;
use holdfast_protocol::{ChunkId, PackId, PackKind, Place};

use crate::catalog::{JobRow, PackRow};
use crate::error::{About, Result, unless_damaged};
use crate::ports::Swap;
use crate::store::Vault;

/// A row that keeps changing is left to whoever is changing it.
const ROUNDS: usize = 3;
/// Bounds the memory that indexing takes.
const CHUNKS_AT_ONCE: usize = 16_384;

impl Vault<'_> {
    /// The chunks in the `wanted` frames of a pack, with their places. With no readable footer, there are none.
    pub fn chunks_in(
        &self,
        pack: PackId,
        row: &PackRow,
        wanted: impl Fn(u16) -> bool,
    ) -> Result<Vec<(ChunkId, Place)>> {
        let Some(Ok(footer)) = (row.chunks > 0).then(|| unless_damaged(self.footer_of(pack, row))).transpose()? else {
            return Ok(Vec::new());
        };
        let frames =
            footer.frames.iter().map(|frame| frame.number).zip(footer.chunks).filter(|(frame, _)| wanted(*frame));
        Ok(frames
            .flat_map(|(frame, slots)| {
                (0..).zip(slots.0).map(move |(slot, chunk)| (chunk, Place { pack, frame, slot }))
            })
            .filter(|(chunk, _)| *chunk != EMPTIED)
            .collect())
    }

    /// Indexes more of a job's data packs, and returns whether any are left.
    pub(super) fn index_job(&self, job: &JobRow, indexed: &mut usize) -> Result<bool> {
        let mut data = Vec::from_iter(job.packs.iter().copied().filter(|id| id.kind() == Some(PackKind::Data)));
        let bundles = self.get_many::<PackRow>(job.packs.iter().copied().filter(|id| id.is_bundle()))?;
        data.extend(bundles.into_values().flat_map(|bundle| bundle.describes));
        let rows = self.get_many::<PackRow>(data.iter().skip(*indexed).copied())?;
        let mut chunks = Vec::new();
        while let Some(id) = data.get(*indexed).filter(|_| chunks.len() < self.options.chunks_per_step.max(1)) {
            if let Some(row) = rows.get(id) {
                chunks.extend(self.chunks_in(*id, row, |frame| row.frame(frame).is_some())?);
            }
            *indexed += 1;
        }
        // In the order of ids, each part has pages of the index to itself.
        chunks.sort_unstable();
        chunks.chunks(CHUNKS_AT_ONCE).try_for_each(|part| self.index(part))?;
        // A sweep or a revision that overtook this step has cleaned the index already, and will not come back.
        let rows = self.get_many::<PackRow>(rows.into_keys())?;
        let is_gone = |row: &PackRow, place: &Place| {
            row.frame(place.frame).is_none() || row.hollow.emptied.contains(place.frame, place.slot)
        };
        chunks.retain(|(_, place)| rows.get(&place.pack).is_none_or(|row| is_gone(row, place)));
        self.unindex(chunks)?;
        Ok(*indexed < data.len())
    }

    /// Adds rows, and never overwrites one that points to a frame on offer.
    pub fn index(&self, chunks: &[(ChunkId, Place)]) -> Result<()> {
        let wanted: BTreeMap<ChunkId, Place> = chunks.iter().copied().collect();
        let mut swaps: Vec<_> = wanted.iter().map(|(&chunk, &to)| Swap { chunk, from: None, to: Some(to) }).collect();
        for _ in 0..ROUNDS {
            let mut taken = self.swap(&swaps)?;
            taken.retain(|(chunk, held)| wanted.get(chunk) != held.as_ref());
            taken.sort();
            let rows = self.get_many::<PackRow>(taken.iter().filter_map(|(_, held)| Some(held.as_ref()?.pack)))?;
            taken.retain(|(_, held)| held.is_none_or(|place| !self.offers_slot(&rows, place)));
            swaps =
                taken.into_iter().map(|(chunk, from)| Swap { chunk, from, to: wanted.get(&chunk).copied() }).collect();
        }
        Ok(())
    }

    /// Removes the rows that point to these places, and no others.
    pub fn unindex(&self, chunks: Vec<(ChunkId, Place)>) -> Result<()> {
        let mut left = chunks;
        // A pack may hold a chunk twice, and one call takes each chunk once.
        while !left.is_empty() {
            let mut once = BTreeMap::new();
            left = left.into_iter().filter_map(|(chunk, place)| Some((chunk, once.insert(chunk, place)?))).collect();
            let swaps: Vec<_> =
                once.into_iter().map(|(chunk, from)| Swap { chunk, from: Some(from), to: None }).collect();
            let held: BTreeMap<_, _> = self.swap(&swaps)?.into_iter().collect();
            left.retain(|(chunk, place)| held.get(chunk) == Some(&Some(*place)));
        }
        Ok(())
    }

    fn swap(&self, swaps: &[Swap]) -> Result<Vec<(ChunkId, Option<Place>)>> {
        if swaps.is_empty() {
            return Ok(Vec::new());
        }
        self.retry(|| self.ports.index.swap(self.id, swaps)).about("the chunk index")
    }
}
