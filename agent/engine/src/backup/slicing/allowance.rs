//! Which files are remembered, and how finely, so that the cache stays under 1% of the source.
//!
//! Each file brings its share of that as the backup passes it. A large file needs less than it brings, and small files
//! that come later may borrow the rest.

use super::pieces::PieceSize;
use crate::cache::{CachedPart, ENTRY_BYTES, FREE_BYTES, share_of};
use crate::tree::Extent;

/// A file of fewer of the finest pieces would save little more than its slices cost.
const LEAST_PIECES: u64 = 3;
/// The smaller a file is, the more of it a piece wastes, so these sizes and less get finer ones. Pieces that were
/// finer still would use up the allowance, and the files that then went without would lose more than the others gained.
const SMALL_BYTES: u64 = 64 << 10;
const MEDIUM_BYTES: u64 = 256 << 10;
/// From this size a file may be a disk image or a database even if it does not compress.
const LARGE_BYTES: u64 = 16 << 20;
/// About what a stored chunk's id and place, and a slice, take in a cached entry.
const CHUNK_BYTES: u64 = 28;
const SLICE_BYTES: u64 = 8;

/// How a file's chunks are remembered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remembering {
    pub size: PieceSize,
    /// Photos, songs and archives are replaced rather than edited, so they are passed over until they change.
    pub only_if_compressible: bool,
}

pub struct Allowance {
    chunk_bytes: u32,
    spare_bytes: u64,
}

/// About what these extents take in the cache, beyond one whole chunk.
pub fn listed_bytes(extents: &[Extent]) -> u64 {
    let slices = extents.iter().map(|extent| match extent.slice_count() as u64 {
        0 => CHUNK_BYTES,
        slices => 2 * CHUNK_BYTES + slices * SLICE_BYTES,
    });
    slices.sum::<u64>().saturating_sub(CHUNK_BYTES)
}

impl Allowance {
    pub fn new(chunk_bytes: u32) -> Self {
        Self { chunk_bytes, spare_bytes: FREE_BYTES }
    }

    /// Accounts for a part that is kept as it is.
    pub fn keep(&mut self, part: &CachedPart) {
        let records: u64 = part.pieces.iter().flatten().map(|at| u64::from(at.length)).sum();
        let taken = ENTRY_BYTES + listed_bytes(&part.entry.extents) + records;
        self.spare_bytes = self.spare_bytes.saturating_add(share_of(part.bytes())).saturating_sub(taken);
    }

    /// Accounts for a file that is read. `listed_before` is the [`listed_bytes`] of its last version.
    pub fn choose(&mut self, bytes: u64, has_changed: bool, listed_before: u64) -> Option<Remembering> {
        let listed = listed_before.max(bytes / u64::from(self.chunk_bytes) * CHUNK_BYTES);
        let room = self.spare_bytes.saturating_add(share_of(bytes)).saturating_sub(ENTRY_BYTES + listed);
        let wanted = match bytes {
            ..=SMALL_BYTES => PieceSize::FINEST,
            _ if bytes <= MEDIUM_BYTES || has_changed => PieceSize::MEDIUM,
            _ => PieceSize::COARSEST,
        };
        let is_long_enough = bytes >= LEAST_PIECES * PieceSize::FINEST.average_bytes(self.chunk_bytes) as u64;
        let cost = |size: PieceSize| size.record_bytes(bytes, self.chunk_bytes);
        let size = wanted.and_coarser().find(|&size| is_long_enough && cost(size) <= room);
        self.spare_bytes = room - size.map_or(0, cost);
        size.map(|size| Remembering { size, only_if_compressible: !has_changed && bytes < LARGE_BYTES })
    }

    /// For a stream or a disk, whose size is not known. It is taken to be large, and as long as its last version.
    pub fn choose_unsized(&mut self, bytes_before: Option<u64>, listed_before: u64) -> Remembering {
        let size = match bytes_before {
            Some(bytes) => self.choose(bytes, true, listed_before).map(|chosen| chosen.size.max(PieceSize::MEDIUM)),
            None => None,
        };
        Remembering { size: size.unwrap_or(PieceSize::COARSEST), only_if_compressible: false }
    }
}

/// Whether a sample of the bytes takes clearly fewer values than random ones would, which take 221 on average.
pub fn looks_compressible(chunk: &[u8]) -> bool {
    const SAMPLES: usize = 512;
    const MOST_VALUES: usize = 200;
    let mut is_seen = [false; 256];
    // An odd step does not keep meeting the same field of records whose size is even.
    let step = (chunk.len() / SAMPLES).saturating_sub(1) | 1;
    chunk.iter().step_by(step).take(SAMPLES).for_each(|&byte| is_seen[usize::from(byte)] = true);
    is_seen.iter().filter(|&&is_seen| is_seen).count() <= MOST_VALUES
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK: u32 = 128 << 10;

    #[test]
    fn files_of_any_one_size_stay_within_their_share() {
        for bytes in [6_000, 20_000, 60_000, 200_000, 5_000_000] {
            let mut allowance = Allowance::new(CHUNK);
            let chosen = Vec::from_iter((0..10_000).map(|_| allowance.choose(bytes, true, 0)));
            let records: u64 = chosen.iter().flatten().map(|chosen| chosen.size.record_bytes(bytes, CHUNK)).sum();
            assert!(records + 10_000 * ENTRY_BYTES <= FREE_BYTES + 10_000 * bytes / 100, "{bytes}");
            assert!(bytes < 20_000 || chosen.iter().all(Option::is_some), "{bytes}");
        }
    }

    #[test]
    fn small_files_borrow_what_a_large_one_leaves() {
        let mut allowance = Allowance { chunk_bytes: CHUNK, spare_bytes: 0 };
        assert_eq!(allowance.choose(4000, true, 0), None);
        assert_eq!(allowance.choose(1 << 30, false, 0).map(|chosen| chosen.size), Some(PieceSize::COARSEST));
        assert_eq!(allowance.choose(4000, true, 0).map(|chosen| chosen.size), Some(PieceSize::FINEST));
    }
}
