//! Keeping a cache under 1% of its source, by writing the file of pieces again without the records that are dead.

use std::io;

use super::files::{CachedPart, FilesReader, FilesWriter};
use super::pieces::{PiecesAt, PiecesReader, PiecesWriter};

/// A cache of this size does no harm, however small its source is.
pub const FREE_BYTES: u64 = 64 << 10;
/// About what a file's entry takes in the cache.
pub const ENTRY_BYTES: u64 = 50;
/// Compaction copies the whole cache, so it waits until it can free this fraction.
const LEAST_FREED_ONE_IN: u64 = 50;

/// What a cache may take for so many bytes of its source. It is short of 1% by what may be dead.
pub fn share_of(source_bytes: u64) -> u64 {
    source_bytes / 102
}

/// What the entries of one backup need of the file of pieces.
#[derive(Clone, Copy, Default)]
pub struct PiecesInUse {
    source_bytes: u64,
    live_bytes: u64,
    /// The records of the parts that take more than their own share.
    borrowed_bytes: u64,
}

impl PiecesInUse {
    pub fn add(&mut self, part_bytes: u64, pieces: &[Option<PiecesAt>]) {
        self.source_bytes = self.source_bytes.saturating_add(part_bytes);
        self.live_bytes += record_bytes(pieces);
        self.borrowed_bytes += borrowed_bytes(part_bytes, pieces);
    }

    /// If compaction is due, how many bytes of live records it must drop too, as when a source has lost the large files
    /// whose share its small ones had borrowed. With `must_forget`, any dead record makes it due.
    pub(super) fn due(&self, files_bytes: u64, pieces_bytes: u64, must_forget: bool) -> Option<u64> {
        let room = (FREE_BYTES + share_of(self.source_bytes)).saturating_sub(files_bytes);
        let dead = pieces_bytes.saturating_sub(self.live_bytes);
        let excess = self.live_bytes.saturating_sub(room).min(self.borrowed_bytes);
        let is_too_large = pieces_bytes > room || dead > self.live_bytes;
        let is_worth_it = dead + excess > (files_bytes + pieces_bytes) / LEAST_FREED_ONE_IN;
        (is_too_large && is_worth_it || must_forget && dead > 0).then_some(excess)
    }
}

fn record_bytes(pieces: &[Option<PiecesAt>]) -> u64 {
    pieces.iter().flatten().map(|at| u64::from(at.length)).sum()
}

fn borrowed_bytes(part_bytes: u64, pieces: &[Option<PiecesAt>]) -> u64 {
    let bytes = record_bytes(pieces);
    if bytes + ENTRY_BYTES > share_of(part_bytes) { bytes } else { 0 }
}

/// Copies the entries and their records, but for about `excess` bytes of borrowed ones.
pub(super) fn compact(
    (entries, mut records): (FilesReader, PiecesReader),
    (mut kept_entries, mut kept_records): (FilesWriter, PiecesWriter),
    mut excess: u64,
) -> io::Result<()> {
    for part in entries {
        let mut part: CachedPart = part?;
        let borrowed = borrowed_bytes(part.bytes(), &part.pieces);
        if excess > 0 && borrowed > 0 {
            excess = excess.saturating_sub(borrowed);
            part.pieces.clear();
        }
        for at in &mut part.pieces {
            *at = at.and_then(|at| records.read(at)).map(|record| kept_records.append(&record)).transpose()?;
        }
        kept_entries.copy(part)?;
    }
    kept_records.flush()?;
    kept_entries.flush()
}
