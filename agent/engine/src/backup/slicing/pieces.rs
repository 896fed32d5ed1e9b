//! Cutting a chunk into pieces where its contents say, and hashing them.

use fastcdc::v2020;
use holdfast_protocol::ChunkId;

use crate::cache::{CHECKSUM_BYTES, PiecesRecord};
use crate::keys::{DedupKeys, PieceKey};

/// The average sizes of pieces. A record names one by its position here.
const AVERAGE_BYTES: [usize; 4] = [1024, 1536, 2048, 3072];
/// In a vault of very small chunks, pieces are small enough for an average chunk to have this many.
const LEAST_PIECES: usize = 8;
const PIECE_BYTES: usize = 9;
const MAX_LENGTH: u16 = (1 << 13) - 1;
/// A cut depends on this many bytes before it. With more, an edit would more often spoil the next piece too.
const WINDOW_BYTES: u32 = 32;

/// How finely a chunk is cut. The finer sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PieceSize(u8);

impl PieceSize {
    pub const FINEST: Self = Self(0);
    pub const MEDIUM: Self = Self(1);
    pub const COARSEST: Self = Self(AVERAGE_BYTES.len() as u8 - 1);

    pub fn and_coarser(self) -> impl Iterator<Item = Self> {
        (self.0..=Self::COARSEST.0).map(Self)
    }

    /// Its bit in a set of sizes.
    pub fn bit(self) -> u8 {
        1 << self.0
    }

    pub fn average_bytes(self, chunk_bytes: u32) -> usize {
        AVERAGE_BYTES[usize::from(self.0)].min(chunk_bytes as usize / LEAST_PIECES)
    }

    /// About what the records of a file take.
    pub fn record_bytes(self, file_bytes: u64, chunk_bytes: u32) -> u64 {
        let pieces = file_bytes / self.average_bytes(chunk_bytes) as u64 + 1;
        pieces * PIECE_BYTES as u64 + file_bytes.div_ceil(chunk_bytes.into()) * (CHECKSUM_BYTES as u64 + 1)
    }
}

/// 59 bits of a keyed hash, and then 13 of the length. Equal pieces are taken to have equal bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Piece([u8; PIECE_BYTES]);

impl Piece {
    fn new(hash: &[u8], length: u16) -> Self {
        let mut bytes: [u8; PIECE_BYTES] = *hash.first_chunk().expect("a hash is longer than a piece");
        let [.., high, low] = &mut bytes;
        [*high, *low] = (u16::from_be_bytes([*high, *low]) & !MAX_LENGTH | length).to_be_bytes();
        Self(bytes)
    }

    pub fn length(self) -> u32 {
        let [.., high, low] = self.0;
        (u16::from_be_bytes([high, low]) & MAX_LENGTH).into()
    }

    /// A number to look it up by.
    pub fn number(self) -> i64 {
        let [first @ .., _] = self.0;
        i64::from_be_bytes(first)
    }
}

/// The pieces of one chunk, in order.
#[derive(Debug, PartialEq, Eq)]
pub struct Pieces {
    pub size: PieceSize,
    pub list: Vec<Piece>,
}

impl Pieces {
    pub fn to_record(&self, id: ChunkId) -> PiecesRecord {
        let mut body = Vec::with_capacity(1 + self.list.len() * PIECE_BYTES);
        body.push(self.size.0);
        self.list.iter().for_each(|piece| body.extend_from_slice(&piece.0));
        PiecesRecord::new(id, &body)
    }

    /// `None` unless it is the sound record of the chunk that has this id and length.
    pub fn from_record(record: &PiecesRecord, id: ChunkId, length: u32) -> Option<Self> {
        let (&size, rest) = record.body(id)?.split_first()?;
        let pieces = Self { size: PieceSize(size), list: rest.as_chunks().0.iter().copied().map(Piece).collect() };
        let total: u64 = pieces.list.iter().map(|piece| u64::from(piece.length())).sum();
        (pieces.size <= PieceSize::COARSEST && total == u64::from(length)).then_some(pieces)
    }

    /// The pieces by which a similar chunk is found: the first, the last, and the `lowest` few. An edit seldom changes
    /// all of them, and those with the lowest hashes are the same wherever the chunk's ends have moved.
    pub fn marks(&self, lowest: usize) -> impl Iterator<Item = Piece> {
        let mut sorted = self.list.clone();
        if sorted.len() > lowest {
            sorted.select_nth_unstable(lowest);
            sorted.truncate(lowest);
        }
        self.list.first().into_iter().chain(self.list.last()).copied().chain(sorted)
    }
}

pub struct PieceCutter {
    chunk_bytes: u32,
    gear: [u64; 256],
    gear_shifted: [u64; 256],
    key: PieceKey,
}

impl PieceCutter {
    pub fn new(keys: &DedupKeys, chunk_bytes: u32) -> Self {
        let gear = keys.gear();
        Self { chunk_bytes, gear, gear_shifted: gear.map(|value| value << 1), key: keys.piece_key() }
    }

    /// A piece has a third or a half of the average size at least, and then ends at each byte with the same chance.
    pub fn cut(&self, mut chunk: &[u8], size: PieceSize) -> Pieces {
        let average = size.average_bytes(self.chunk_bytes);
        let bits = (average * 2 / 3).ilog2();
        let min = average - (1 << bits);
        let max = (4 * average).min(usize::from(MAX_LENGTH) - 1);
        let mask = ((1 << bits) - 1) << (WINDOW_BYTES - bits);
        let mut list = Vec::with_capacity(chunk.len() / min + 1);
        while !chunk.is_empty() {
            let (gear, shifted) = (&self.gear, &self.gear_shifted);
            let (_, length) = v2020::cut_gear(chunk, min, min, max, mask, mask, mask << 1, mask << 1, gear, shifted);
            let (piece, rest) = chunk.split_at(length);
            list.push(Piece::new(self.key.hash(piece).as_ref(), length as u16));
            chunk = rest;
        }
        Pieces { size, list }
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Array;

    use super::*;
    use crate::keys::Keyring;

    fn cutter(seed: u8) -> PieceCutter {
        PieceCutter::new(&Keyring::generate(Array([seed; 32]).into()).0.dedup(), 128 << 10)
    }

    fn noise(length: usize) -> Vec<u8> {
        let mut data = vec![0; length];
        blake3::Hasher::new().finalize_xof().fill(&mut data);
        data
    }

    #[test]
    fn records_take_what_was_reckoned_and_hold_only_for_their_chunk() {
        let (chunk, id, other) = (noise(1 << 20), ChunkId([1; ChunkId::LEN]), ChunkId([2; ChunkId::LEN]));
        for size in PieceSize::FINEST.and_coarser() {
            let pieces = cutter(1).cut(&chunk, size);
            let record = pieces.to_record(id);
            let reckoned = size.record_bytes(1 << 20, 1 << 20);
            assert!(reckoned.abs_diff(record.bytes_in_memory() as u64) < reckoned / 10, "{size:?}");
            assert_eq!(Pieces::from_record(&record, id, 1 << 20), Some(pieces));
            assert_eq!(Pieces::from_record(&record, other, 1 << 20), None);
            assert_eq!(Pieces::from_record(&record, id, 1 << 19), None);
        }
    }

    #[test]
    fn every_byte_of_a_piece_counts_and_so_does_the_key() {
        let chunk = noise(5000);
        let (first, second) = (cutter(1), cutter(2));
        let pieces = first.cut(&chunk, PieceSize::FINEST);
        for at in 0..chunk.len() {
            let mut changed = chunk.clone();
            changed[at] ^= 1;
            assert_ne!(first.cut(&changed, PieceSize::FINEST), pieces, "byte {at}");
        }
        assert_ne!(first.cut(b"one piece", PieceSize::FINEST), second.cut(b"one piece", PieceSize::FINEST));
    }
}
