//! A chunk that is not stored whole, but is put together from parts of chunks that are.
//!
//! Slices name only stored chunks, so there is never a chain to follow.

use std::ops::Range;
use std::sync::Arc;

use holdfast_protocol::ChunkId;
use holdfast_protocol::pack::MAX_FRAME_BYTES;
use minicbor::bytes::{ByteArray, ByteSlice};
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::ChunkRef;

/// Part of a chunk that is stored whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub chunk: ChunkRef,
    pub start: u32,
    pub length: u32,
}

impl Slice {
    pub fn whole(chunk: ChunkRef) -> Self {
        Self { chunk, start: 0, length: chunk.length }
    }

    /// Where its bytes are in the stored chunk.
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

/// Make one with [`SlicedChunk::new`], which checks all that a reader will.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlicedChunk {
    /// The id of the bytes put together: the same as if they were stored whole.
    pub id: ChunkId,
    pub length: u32,
    pub slices: Arc<[Slice]>,
}

impl SlicedChunk {
    /// These two limits keep a sliced chunk under 10 KiB in a node, and so a part of 256 extents under 2.5 MiB.
    pub const MAX_SLICES: usize = 512;
    pub const MAX_STORED_CHUNKS: usize = 64;

    /// `None` if there are no slices, if one is empty or reaches past its chunk, or if they go beyond the limits.
    pub fn new(id: ChunkId, slices: impl Into<Arc<[Slice]>>) -> Option<Self> {
        let slices = slices.into();
        let length: u64 = slices.iter().map(|slice| u64::from(slice.length)).sum();
        let is_sound = |Slice { chunk, start, length }: &Slice| {
            *length > 0 && start.checked_add(*length).is_some_and(|end| end <= chunk.length)
        };
        let fits = (1..=Self::MAX_SLICES).contains(&slices.len()) && length <= MAX_FRAME_BYTES as u64;
        if !fits || !slices.iter().all(is_sound) {
            return None;
        }
        let sliced = Self { id, length: length as u32, slices };
        (sliced.stored_chunks().len() <= Self::MAX_STORED_CHUNKS).then_some(sliced)
    }

    /// Each stored chunk that it needs, once, in the order of first use.
    pub fn stored_chunks(&self) -> Vec<ChunkRef> {
        let mut chunks = Vec::new();
        for slice in self.slices.iter() {
            if !chunks.contains(&slice.chunk) {
                chunks.push(slice.chunk);
            }
        }
        chunks
    }

    /// Copies what it takes from `chunk`, whose checked bytes are `stored`, to its places in `bytes`.
    pub fn fill(&self, bytes: &mut [u8], chunk: &ChunkRef, stored: &[u8]) {
        let mut offset = 0;
        for slice in self.slices.iter() {
            let end = offset + slice.length as usize;
            if slice.chunk == *chunk {
                bytes[offset..end].copy_from_slice(&stored[slice.range()]);
            }
            offset = end;
        }
    }
}

/// `{id: [[Ref], [chunk, skip, length, …]]}`, a map of one pair, which tells it from a `Ref` and from a hole. `skip`
/// counts from the end of the last slice of the same chunk, so it is mostly small.
impl<C> Encode<C> for SlicedChunk {
    fn encode<W: encode::Write>(&self, e: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        let chunks = self.stored_chunks();
        let mut ends = vec![0; chunks.len()];
        e.map(1)?.encode(<&ByteSlice>::from(&self.id.0[..]))?.array(2)?.encode(&chunks)?;
        e.array(3 * self.slices.len() as u64)?;
        for slice in self.slices.iter() {
            let index = chunks.iter().position(|chunk| *chunk == slice.chunk).expect("every slice's chunk is listed");
            e.u64(index as u64)?.i64(i64::from(slice.start) - ends[index])?.u32(slice.length)?;
            ends[index] = i64::from(slice.start) + i64::from(slice.length);
        }
        Ok(())
    }
}

impl<'b, C> Decode<'b, C> for SlicedChunk {
    fn decode(d: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        let malformed = || decode::Error::message("a chunk's slices are malformed, or too many");
        if d.map()? != Some(1) {
            return Err(malformed());
        }
        let id: ByteArray<{ ChunkId::LEN }> = d.decode()?;
        if d.array()? != Some(2) {
            return Err(malformed());
        }
        let count = d.array()?.filter(|&count| count <= Self::MAX_STORED_CHUNKS as u64).ok_or_else(malformed)?;
        let chunks = (0..count).map(|_| d.decode()).collect::<Result<Vec<ChunkRef>, _>>()?;
        let numbers = d.array()?.filter(|&numbers| numbers % 3 == 0 && numbers / 3 <= Self::MAX_SLICES as u64);
        let mut ends = vec![0i64; chunks.len()];
        let mut slices = Vec::new();
        for _ in 0..numbers.ok_or_else(malformed)? / 3 {
            let (index, skip, length) = (usize::from(d.u8()?), d.i64()?, d.u32()?);
            let chunk = *chunks.get(index).ok_or_else(malformed)?;
            let start = u32::try_from(ends[index].saturating_add(skip)).map_err(|_| malformed())?;
            ends[index] = i64::from(start) + i64::from(length);
            slices.push(Slice { chunk, start, length });
        }
        if ends.contains(&0) {
            return Err(malformed());
        }
        Self::new(ChunkId(*id), slices).ok_or_else(malformed)
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{PackId, Place};

    use super::*;
    use crate::tree::append;

    const ID: ChunkId = ChunkId([7; ChunkId::LEN]);

    fn slice(slot: u16, start: u32, length: u32) -> Slice {
        let place = Place { pack: PackId([1; PackId::LEN]), frame: 1000, slot };
        Slice { chunk: ChunkRef { id: ChunkId([2; ChunkId::LEN]), length: 16 << 20, place }, start, length }
    }

    fn encoded(slices: Vec<Slice>) -> Vec<u8> {
        let mut bytes = Vec::new();
        append(&mut bytes, SlicedChunk { id: ID, length: 0, slices: slices.into() });
        bytes
    }

    #[test]
    fn slices_come_back_in_any_order_and_take_a_few_bytes_each() {
        let edits = (0..50).flat_map(|n| [slice(0, n * 2200, 2000), slice(1, n * 200, 200)]);
        let slices: Vec<_> = edits.chain([slice(0, 5, 1)]).collect();
        let bytes = encoded(slices.clone());
        assert!(bytes.len() < 130 + 6 * slices.len(), "{}", bytes.len());
        let decoded: SlicedChunk = minicbor::decode(&bytes).unwrap();
        assert_eq!(decoded, SlicedChunk { id: ID, length: 110_001, slices: slices.into() });
    }

    #[test]
    fn the_largest_takes_under_10_kib() {
        let slices = (0..512).map(|n| slice(1000 + n as u16 % 64, (8 << 20) - n * 10_000, 30_000));
        let bytes = encoded(slices.collect());
        assert!(bytes.len() < 10 << 10 && minicbor::decode::<SlicedChunk>(&bytes).is_ok());
    }

    #[test]
    fn a_writer_and_a_reader_refuse_the_same() {
        let cases = [
            ("no slices", vec![]),
            ("an empty slice", vec![slice(0, 5, 0)]),
            ("past the end", vec![slice(0, 16 << 20, 1)]),
            ("overflowing", vec![slice(0, u32::MAX, 2)]),
            ("longer than a frame", vec![slice(0, 0, 16 << 20), slice(0, 0, 1)]),
            ("too many slices", vec![slice(0, 0, 1); 513]),
            ("too many chunks", (0..65).map(|slot| slice(slot, 0, 1)).collect()),
        ];
        for (name, slices) in cases {
            assert!(minicbor::decode::<SlicedChunk>(&encoded(slices.clone())).is_err(), "{name}");
            assert_eq!(SlicedChunk::new(ID, slices), None, "{name}");
        }
    }
}
