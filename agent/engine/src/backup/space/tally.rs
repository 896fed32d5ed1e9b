//! Counts how much of each frame a snapshot needs, as its tree is written.

use std::collections::BTreeMap;

use holdfast_protocol::{FrameRef, PackId};

use crate::backup::run::Run;
use crate::cache::{FrameUse, Usage};
use crate::tree::{ChunkRef, Entry, Extent, Slice};

#[derive(Default)]
struct FrameCount {
    /// One bit for each slot that is named, so that a chunk which many files share counts once.
    slots: Vec<u8>,
    /// The whole length of the chunks in those slots, and how much of it is needed.
    named: u32,
    used: u32,
}

impl FrameCount {
    /// Returns whether the chunk is named for the first time.
    fn name(&mut self, chunk: &ChunkRef) -> bool {
        let (byte, mask) = (usize::from(chunk.place.slot / 8), 1 << (chunk.place.slot % 8));
        self.slots.resize(self.slots.len().max(byte + 1), 0);
        let is_first = self.slots[byte] & mask == 0;
        if is_first {
            self.slots[byte] |= mask;
            self.named = self.named.saturating_add(chunk.length);
        }
        is_first
    }

    /// The frame's size before compression, if the slots that are passed over are like the named ones. For a frame that
    /// the backup has just written, all are named.
    fn likely_plain(&self, frame_bytes: usize) -> u32 {
        let named_slots: u32 = self.slots.iter().map(|byte| byte.count_ones()).sum();
        let slots = 8 * self.slots.len() as u64 - self.slots.last().map_or(0, |byte| u64::from(byte.leading_zeros()));
        (u64::from(self.named) * slots / u64::from(named_slots.max(1))).min(frame_bytes as u64) as u32
    }
}

#[derive(Default)]
pub struct Tally {
    packs: BTreeMap<PackId, Vec<FrameCount>>,
}

impl Tally {
    fn frame_of(&mut self, chunk: &ChunkRef) -> &mut FrameCount {
        let frames = self.packs.entry(chunk.place.pack).or_default();
        let number = usize::from(chunk.place.frame);
        frames.resize_with(frames.len().max(number + 1), FrameCount::default);
        &mut frames[number]
    }

    /// Counts a chunk or a node that is needed whole.
    pub fn add_chunk(&mut self, chunk: &ChunkRef) {
        let frame = self.frame_of(chunk);
        if frame.name(chunk) {
            frame.used = frame.used.saturating_add(chunk.length);
        }
    }

    /// Slices that overlap count once within an entry. Across entries they count again, which can only make a frame
    /// look more alive than it is.
    pub fn add_entry(&mut self, entry: &Entry) {
        let mut slices: Vec<&Slice> = Vec::new();
        for extent in &entry.extents {
            match extent {
                Extent::Chunk(chunk) => self.add_chunk(chunk),
                Extent::Sliced(sliced) => slices.extend(sliced.slices.iter()),
                Extent::Hole(_) => {}
            }
        }
        slices.sort_unstable_by_key(|slice| (slice.chunk.place, slice.start));
        for of_one_chunk in slices.chunk_by(|a, b| a.chunk.place == b.chunk.place) {
            let frame = self.frame_of(&of_one_chunk[0].chunk);
            frame.name(&of_one_chunk[0].chunk);
            let mut counted_until = 0;
            for slice in of_one_chunk {
                let end = (slice.start + slice.length).max(counted_until);
                frame.used = frame.used.saturating_add(end - slice.start.max(counted_until));
                counted_until = end;
            }
        }
    }

    /// Brings the last snapshot's `usage` up to date, once all packs are uploaded.
    pub fn update(self, run: &Run, usage: &mut Usage) {
        let mut earlier = std::mem::take(&mut usage.packs);
        let mut uploaded = run.data_packs.take_frame_lengths();
        usage.new_bytes = 0;
        for (pack, counts) in self.packs {
            // A frame that is not needed any more keeps its sizes, by which its pack is ranked.
            let mut frames = earlier.remove(&pack).unwrap_or_default();
            frames.iter_mut().for_each(|frame| frame.used = 0);
            frames.resize(frames.len().max(counts.len()), FrameUse::default());
            let lengths = uploaded.remove(&pack).unwrap_or_default();
            for (number, (frame, count)) in frames.iter_mut().zip(counts).enumerate() {
                if frame.plain == 0 {
                    frame.plain = count.likely_plain(run.lease.settings.frame_bytes()).max(count.named);
                    frame.stored = lengths.get(number).copied().unwrap_or(frame.plain);
                }
                frame.used = count.used.min(count.named).min(frame.plain);
            }
            if pack.lease() == run.lease.id && !pack.is_stored_again() {
                usage.new_bytes += frames.iter().map(|frame| u64::from(frame.used)).sum::<u64>();
            }
            usage.packs.insert(pack, frames);
        }
        let is_needed = |&at: &FrameRef| usage.get(at).used > 0;
        usage.shared = usage.shared.iter().filter(is_needed).collect();
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{ChunkId, Place};

    use super::*;
    use crate::tree::SlicedChunk;

    fn chunk(slot: u16) -> ChunkRef {
        ChunkRef { id: ChunkId::default(), length: 100, place: Place { pack: PackId::default(), frame: 0, slot } }
    }

    #[test]
    fn bytes_that_are_needed_twice_count_once() {
        let slices =
            [(50, 20), (0, 10), (5, 10), (55, 5)].map(|(start, length)| Slice { chunk: chunk(9), start, length });
        let sliced = Extent::Sliced(SlicedChunk::new(ChunkId::default(), slices).unwrap());
        let extents = vec![Extent::Chunk(chunk(2)), sliced, Extent::Hole(7), Extent::Chunk(chunk(2))];
        let mut tally = Tally::default();
        tally.add_entry(&Entry { extents, ..Entry::default() });
        let frame = tally.frame_of(&chunk(0));
        assert_eq!((frame.used, frame.named, frame.likely_plain(4096)), (100 + 15 + 20, 200, 1000));
    }
}
