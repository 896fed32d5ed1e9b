//! Which bytes of each stored chunk are needed. Slices can keep a chunk whose other bytes no snapshot has any more.

use std::collections::BTreeMap;
use std::ops::Range;

use holdfast_protocol::{PackId, Place, SlotSet};

use crate::tree::{Entry, Extent, Slice};

/// A set of places, at about a bit for each.
#[derive(Default)]
pub(super) struct Places(pub BTreeMap<PackId, SlotSet>);

impl Places {
    pub fn insert(&mut self, place: Place) {
        self.0.entry(place.pack).or_default().insert(place.frame, place.slot);
    }

    pub fn contains(&self, place: Place) -> bool {
        self.0.get(&place.pack).is_some_and(|slots| slots.contains(place.frame, place.slot))
    }
}

/// Ranges of one chunk, in order. No two touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct NeededBytes(Vec<Range<usize>>);

impl NeededBytes {
    fn insert(&mut self, new: Range<usize>) {
        let first = self.0.partition_point(|range| range.end < new.start);
        let end = self.0.partition_point(|range| range.start <= new.end);
        let joined = self.0[first..end].iter().fold(new, |all, one| all.start.min(one.start)..all.end.max(one.end));
        self.0.splice(first..end, [joined]);
    }

    /// The needed bytes of `chunk`, end to end. A crafted tree can name bytes past its end.
    pub fn of(&self, chunk: &[u8]) -> Vec<u8> {
        let within = |range: &Range<usize>| &chunk[range.start.min(chunk.len())..range.end.min(chunk.len())];
        self.0.iter().map(within).collect::<Vec<_>>().concat()
    }

    /// Where the slice starts in what [`Self::of`] returns. `None` if that lacks any of it.
    pub fn start_of(&self, slice: &Slice) -> Option<u32> {
        let wanted = slice.range();
        let position = self.0.partition_point(|range| range.end <= wanted.start);
        let range = self.0.get(position).filter(|range| range.start <= wanted.start && wanted.end <= range.end)?;
        let before: usize = self.0[..position].iter().map(Range::len).sum();
        Some((before + wanted.start - range.start) as u32)
    }
}

#[derive(Default)]
pub(super) struct Coverage {
    whole: Places,
    partial: BTreeMap<Place, NeededBytes>,
}

impl Coverage {
    pub fn add(&mut self, entry: &Entry) {
        for slice in entry.extents.iter().flat_map(Extent::slices) {
            let place = slice.chunk.place;
            if self.whole.contains(place) {
                continue;
            }
            let needed = self.partial.entry(place).or_default();
            needed.insert(slice.range());
            if needed.start_of(&Slice::whole(slice.chunk)).is_some() {
                self.partial.remove(&place);
                self.whole.insert(place);
            }
        }
    }

    pub fn has_partial(&self) -> bool {
        !self.partial.is_empty()
    }

    pub fn is_partial(&self, place: Place) -> bool {
        self.partial.contains_key(&place)
    }

    /// The chunks of a pack that are needed only in part.
    pub fn partial_in(&self, pack: PackId) -> impl Iterator<Item = (Place, &NeededBytes)> {
        let places = Place { pack, frame: 0, slot: 0 }..=Place { pack, frame: u16::MAX, slot: u16::MAX };
        self.partial.range(places).map(|(place, needed)| (*place, needed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::ChunkRef;

    #[test]
    fn the_needed_bytes_are_those_of_the_slices_and_each_slice_is_found_among_them() {
        let chunk = Vec::from_iter(0..100u8);
        let place = Place { pack: PackId::default(), frame: 0, slot: 0 };
        let stored = ChunkRef { id: Default::default(), length: 100, place };
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut needed = NeededBytes::default();
            let mut slices = Vec::new();
            for _ in 0..rng.u8(1..12) {
                let start = rng.u32(..100);
                let slice = Slice { chunk: stored, start, length: rng.u32(1..30).min(100 - start) };
                needed.insert(slice.range());
                slices.push(slice);
            }
            let is_needed = |byte: &u8| slices.iter().any(|slice| slice.range().contains(&usize::from(*byte)));
            let kept = needed.of(&chunk);
            assert_eq!(kept, Vec::from_iter(chunk.iter().copied().filter(is_needed)), "seed {seed}");
            assert_eq!(needed.start_of(&Slice::whole(stored)).is_some(), kept == chunk, "seed {seed}");
            for slice in &slices {
                let moved = Slice { start: needed.start_of(slice).unwrap(), ..*slice };
                assert_eq!(kept[moved.range()], chunk[slice.range()], "seed {seed}");
            }
        }
    }
}
