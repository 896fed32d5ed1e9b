//! A frame: chunks compressed together and encrypted under a key of their own.
//!
//! The payload is the chunks, their lengths and their count. The plaintext is the payload, compressed if that helps,
//! zeros up to a multiple of 4 KiB, the compressed length and a codec byte. Numbers are 4 bytes, big-endian.

use holdfast_protocol::FormatError;
use holdfast_protocol::pack::MAX_FRAME_CHUNKS;

use crate::compress::{compress, inflate};
use crate::keys::{FrameKey, TAG_BYTES};

const PADDING_BYTES: usize = 4096;
const TRAILER_BYTES: usize = 5;
const RAW: u8 = 0;
const ZSTD: u8 = 1;

/// A frame's chunks in the clear, by slot.
#[derive(Clone, Default)]
pub struct Chunks {
    data: Vec<u8>,
    ends: Vec<u32>,
}

impl Chunks {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes + 4 * MAX_FRAME_CHUNKS + 2 * PADDING_BYTES), ends: Vec::new() }
    }

    /// Adds a chunk, and returns its slot.
    pub fn push(&mut self, chunk: &[u8]) -> u16 {
        self.data.extend_from_slice(chunk);
        self.ends.push(self.data.len() as u32);
        (self.ends.len() - 1) as u16
    }

    pub fn get(&self, slot: u16) -> Option<&[u8]> {
        let slot = usize::from(slot);
        let end = *self.ends.get(slot)?;
        let start = slot.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.data.get(start as usize..end as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..).map_while(|slot| self.get(slot))
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.data.len()
    }

    /// The chunks end to end, and where each ends.
    pub(crate) fn into_parts(self) -> (Vec<u8>, Vec<u32>) {
        (self.data, self.ends)
    }

    /// The stored form, at a zstd level.
    pub fn seal(self, key: FrameKey, level: i32) -> Vec<u8> {
        let Self { data: mut payload, ends } = self;
        let starts = std::iter::once(&0).chain(&ends);
        payload.extend(ends.iter().zip(starts).flat_map(|(end, start)| (end - start).to_be_bytes()));
        payload.extend((ends.len() as u32).to_be_bytes());

        let compressed = compress(&payload, level, |compressed| {
            let mut body = Vec::with_capacity(stored_len(compressed.len()));
            body.extend_from_slice(compressed);
            Some(body).filter(|body| stored_len(body.len()) < stored_len(payload.len()))
        });
        let (mut body, codec) = compressed.map_or((payload, RAW), |compressed| (compressed, ZSTD));
        let length = body.len();
        body.resize(stored_len(length) - TRAILER_BYTES - TAG_BYTES, 0);
        body.extend((length as u32).to_be_bytes());
        body.push(codec);
        key.seal(&mut body);
        body
    }

    /// Decrypts `stored` in place, and inflates it.
    pub fn open(key: FrameKey, mut stored: Vec<u8>) -> Result<Self, FormatError> {
        let plain = key.open(&mut stored).ok_or_else(|| FormatError::damaged("it does not decrypt"))?;
        let Some((padded, &[a, b, c, d, codec])) = plain.split_last_chunk() else { return Err(malformed()) };
        let body = padded.get(..u32::from_be_bytes([a, b, c, d]) as usize).ok_or_else(malformed)?;
        match codec {
            ZSTD => Self::from_payload(inflate(body)?),
            RAW => {
                let length = body.len();
                stored.truncate(length);
                Self::from_payload(stored)
            }
            _ => Err(FormatError::damaged("its codec is unknown")),
        }
    }

    fn from_payload(mut data: Vec<u8>) -> Result<Self, FormatError> {
        let (rest, &count) = data.split_last_chunk().ok_or_else(malformed)?;
        let count = Some(u32::from_be_bytes(count) as usize).filter(|&count| count <= MAX_FRAME_CHUNKS);
        let size = count.and_then(|count| rest.len().checked_sub(4 * count)).ok_or_else(malformed)?;
        let lengths = rest[size..].as_chunks().0.iter().map(|&length| u32::from_be_bytes(length));
        let mut end = 0u32;
        let ends = lengths.map(|length| {
            end = end.saturating_add(length);
            end
        });
        let ends = ends.collect();
        data.truncate(size);
        if end as usize == size { Ok(Self { data, ends }) } else { Err(malformed()) }
    }
}

fn malformed() -> FormatError {
    FormatError::damaged("its lengths do not add up")
}

fn stored_len(body_len: usize) -> usize {
    (body_len + TRAILER_BYTES + TAG_BYTES).next_multiple_of(PADDING_BYTES)
}
