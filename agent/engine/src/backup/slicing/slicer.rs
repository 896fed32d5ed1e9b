//! A worker's part: finding what the last version of a file has of each chunk.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use holdfast_protocol::ChunkId;

use super::allowance::{Remembering, looks_compressible};
use super::earlier::{Earlier, Version};
use super::pieces::{Piece, PieceCutter, Pieces};
use crate::backup::batch::{Item, Match, ReadChunk, Remembered};
use crate::backup::space::Leaving;
use crate::tree::{Extent, Slice};

/// A chunk may hold the bytes of several earlier ones, so it looks up more marks than each of those has.
const LOWEST_MARKS: usize = 3;

/// What all workers share.
pub struct Tools {
    pub earlier: Earlier,
    pub cutter: PieceCutter,
    pub leaving: Arc<Leaving>,
}

/// What to do with the chunks of one file.
#[derive(Clone, Copy, Default)]
pub struct FilePlan {
    pub(super) version: Option<Version>,
    pub(super) remembering: Option<Remembering>,
}

/// Takes the chunks of one batch, in order. The default is for a backup without a cache, and finds nothing.
#[derive(Default)]
pub struct Slicer {
    tools: Option<Arc<Tools>>,
    plan: FilePlan,
    /// The number of the earlier chunk that matched last. The next chunk most likely goes on from there.
    near: i64,
}

/// A piece of one of the similar chunks.
#[derive(Clone, Copy)]
struct EarlierPiece {
    piece: Piece,
    /// The chunk's position among the similar ones, and the piece's offset in it.
    chunk: usize,
    start: u32,
}

impl Slicer {
    pub(super) fn new(tools: Arc<Tools>, plan: FilePlan) -> Self {
        let mut slicer = Self { tools: Some(tools), ..Self::default() };
        slicer.begin_file(plan);
        slicer
    }

    pub fn begin_file(&mut self, plan: FilePlan) {
        self.plan = plan;
        self.near = plan.version.map_or(0, |version| version.first);
    }

    /// The item for the chunk that is at `range` in the batch's `data`.
    pub fn chunk(&mut self, id: ChunkId, data: &[u8], range: Range<usize>) -> Item {
        let Some(tools) = self.tools.clone() else {
            return Item::Chunk(ReadChunk { id, range, matches: Vec::new(), remembered: Remembered::Nothing });
        };
        let bytes = &data[range.clone()];
        let Some(known) = tools.earlier.find(id, bytes.len()) else {
            let (matches, cuts) = self.find_matches(&tools, bytes);
            return Item::Chunk(ReadChunk { id, range, matches, remembered: self.remember(&tools, id, bytes, cuts) });
        };
        self.near = known.number;
        let remembered = known.pieces.map_or_else(|| self.remember(&tools, id, bytes, Vec::new()), Remembered::Already);
        if known.extent.slices().all(|slice| tools.earlier.is_usable(&slice)) {
            if tools.leaving.touches(&known.extent) {
                return Item::MayMove(known.extent, range, remembered);
            }
            return Item::Stored(known.extent, remembered);
        }
        let mut matches = Vec::new();
        add_matches(&mut matches, 0, &known.extent, 0..bytes.len() as u32);
        matches.retain(|found| tools.earlier.is_usable(&found.slice));
        Item::Chunk(ReadChunk { id, range, matches, remembered })
    }

    /// `cuts` are those that have been made of the chunk already.
    fn remember(&self, tools: &Tools, id: ChunkId, bytes: &[u8], cuts: Vec<Pieces>) -> Remembered {
        let is_wanted = |wanted: &Remembering| !wanted.only_if_compressible || looks_compressible(bytes);
        let Some(Remembering { size, .. }) = self.plan.remembering.filter(is_wanted) else {
            return Remembered::Nothing;
        };
        let pieces = cuts.into_iter().find(|cut| cut.size == size).unwrap_or_else(|| tools.cutter.cut(bytes, size));
        Remembered::New(pieces.to_record(id))
    }

    /// What the file's last version has of a new chunk, and the cuts that were made to find that.
    fn find_matches(&mut self, tools: &Tools, bytes: &[u8]) -> (Vec<Match>, Vec<Pieces>) {
        let Some(version) = self.plan.version else { return Default::default() };
        let cuts = Vec::from_iter(version.sizes().map(|size| tools.cutter.cut(bytes, size)));
        if cuts.is_empty() {
            return Default::default();
        }
        let marks = Vec::from_iter(cuts.iter().flat_map(|cut| cut.marks(LOWEST_MARKS)));
        let similar = tools.earlier.similar(version.file, &marks, self.near);
        let mut known = Vec::new();
        for (chunk, earlier) in similar.iter().enumerate() {
            let mut start = 0;
            for piece in earlier
                .pieces
                .and_then(|at| tools.earlier.pieces(&earlier.extent, at))
                .into_iter()
                .flat_map(|pieces| pieces.list)
            {
                known.push(EarlierPiece { piece, chunk, start });
                start += piece.length();
            }
        }
        let runs = shared_runs(&cuts, &known);
        if let Some(last) = runs.last() {
            self.near = similar[last.chunk].number;
        }
        let mut matches = Vec::new();
        for run in runs {
            add_matches(&mut matches, run.at, &similar[run.chunk].extent, run.start..run.start + run.length);
        }
        matches.retain(|found| tools.earlier.is_usable(&found.slice));
        (matches, cuts)
    }
}

/// Bytes that a new chunk has `at` an offset, and one of the similar chunks from `start`.
#[derive(Clone, Copy)]
struct SharedRun {
    at: u32,
    chunk: usize,
    start: u32,
    length: u32,
}

/// The runs of known pieces in a chunk, in order and without overlaps. The similar chunks may have been cut at several
/// sizes, so the chunk has a cut for each.
fn shared_runs(cuts: &[Pieces], known: &[EarlierPiece]) -> Vec<SharedRun> {
    let positions: HashMap<Piece, usize> =
        known.iter().enumerate().rev().map(|(at, known)| (known.piece, at)).collect();
    let mut runs: Vec<SharedRun> = Vec::new();
    for cut in cuts {
        let mut at = 0;
        let mut next = 0;
        for &piece in &cut.list {
            // Where a piece is repeated, the one that goes on with the run makes for the fewest slices.
            let goes_on = known.get(next).is_some_and(|known| known.piece == piece);
            if let Some(position) = if goes_on { Some(next) } else { positions.get(&piece).copied() } {
                let EarlierPiece { chunk, start, .. } = known[position];
                match runs.last_mut() {
                    Some(run) if (run.at + run.length, run.chunk, run.start + run.length) == (at, chunk, start) => {
                        run.length += piece.length();
                    }
                    _ => runs.push(SharedRun { at, chunk, start, length: piece.length() }),
                }
                next = position + 1;
            }
            at += piece.length();
        }
    }
    runs.sort_by_key(|run| run.at);
    let mut covered = 0u32;
    runs.retain_mut(|run| {
        let overlap = covered.saturating_sub(run.at).min(run.length);
        covered = covered.max(run.at + run.length);
        *run = SharedRun { at: run.at + overlap, start: run.start + overlap, length: run.length - overlap, ..*run };
        run.length > 0
    });
    runs
}

/// Adds the places of the bytes that are at `wanted` in `extent`, and start `at` an offset of the new chunk.
fn add_matches(matches: &mut Vec<Match>, at: u32, extent: &Extent, wanted: Range<u32>) {
    let mut offset = 0;
    for whole in extent.slices() {
        let (start, end) = (wanted.start.max(offset), wanted.end.min(offset + whole.length));
        if start < end {
            let slice = Slice { chunk: whole.chunk, start: whole.start + (start - offset), length: end - start };
            let found = Match { at: at + (start - wanted.start), slice };
            match matches.last_mut() {
                Some(last) if goes_on(last, &found) => last.slice.length += slice.length,
                _ => matches.push(found),
            }
        }
        offset += whole.length;
    }
}

fn goes_on(Match { at, slice }: &Match, next: &Match) -> bool {
    (at + slice.length, slice.chunk, slice.start + slice.length) == (next.at, next.slice.chunk, next.slice.start)
}
