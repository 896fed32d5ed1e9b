//! Choosing the slices of a changed chunk, so that it does not end up in too many places.

use std::cmp::Reverse;
use std::ops::Range;

use holdfast_protocol::ChunkId;

use crate::backup::batch::Match;
use crate::tree::{ChunkRef, Extent, Slice, SlicedChunk};

/// Each stored chunk costs a reference in every tree and in the cache, and may cost a restore a frame. Beyond this
/// many, the bytes of those that give least are stored again with the new ones, which soon outgrow the others.
const MAX_EARLIER_CHUNKS: usize = 7;
/// A stored chunk that gives fewer bytes than this is not worth its reference.
const LEAST_BYTES: u32 = 128;
/// A chunk is stored whole unless slices save at least this fraction of it.
const LEAST_SAVED_ONE_IN: usize = 5;

/// A chunk as matches, and the new bytes between them.
pub struct Layout {
    matches: Vec<Match>,
    length: u32,
}

impl Layout {
    /// `None` if the chunk is better stored whole. `matches` are in order, and do not overlap.
    pub fn new(mut matches: Vec<Match>, length: usize) -> Option<Self> {
        let mut given: Vec<(ChunkRef, u32)> = Vec::new();
        for Match { slice, .. } in &matches {
            match given.iter_mut().find(|(chunk, _)| *chunk == slice.chunk) {
                Some((_, bytes)) => *bytes += slice.length,
                None => given.push((slice.chunk, slice.length)),
            }
        }
        given.retain(|&(_, bytes)| bytes >= LEAST_BYTES);
        given.sort_by_key(|&(_, bytes)| Reverse(bytes));
        given.truncate(MAX_EARLIER_CHUNKS);
        matches.retain(|found| given.iter().any(|(chunk, _)| *chunk == found.slice.chunk));

        let saved: usize = given.iter().map(|&(_, bytes)| bytes as usize).sum();
        let layout = Self { matches, length: length as u32 };
        let slices = layout.matches.len() + layout.gaps().count();
        (saved * LEAST_SAVED_ONE_IN >= length && slices <= SlicedChunk::MAX_SLICES).then_some(layout)
    }

    /// The ranges of the chunk that no match covers.
    fn gaps(&self) -> impl Iterator<Item = Range<u32>> {
        let starts = std::iter::once(0).chain(self.matches.iter().map(|found| found.at + found.slice.length));
        let ends = self.matches.iter().map(|found| found.at).chain([self.length]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }

    /// What must be stored of the chunk, joined. It may be nothing.
    pub fn new_bytes(&self, chunk: &[u8]) -> Vec<u8> {
        Vec::from_iter(self.gaps().map(|gap| &chunk[gap.start as usize..gap.end as usize])).concat()
    }

    /// `new` is where the [`Self::new_bytes`] were stored, if there are any.
    pub fn into_extent(self, id: ChunkId, new: Option<ChunkRef>) -> Extent {
        let mut all = self.matches.clone();
        let mut start = 0;
        for gap in self.gaps() {
            let chunk = new.expect("the new bytes were stored");
            all.push(Match { at: gap.start, slice: Slice { chunk, start, length: gap.end - gap.start } });
            start += gap.end - gap.start;
        }
        all.sort_by_key(|found| found.at);
        match all[..] {
            [Match { slice, .. }] if slice.chunk.id == id => Extent::Chunk(slice.chunk),
            _ => {
                let sliced = SlicedChunk::new(id, Vec::from_iter(all.iter().map(|found| found.slice)));
                Extent::Sliced(sliced.expect("the layout is within the format's limits"))
            }
        }
    }
}
