//! A pack's header, and the footer that says where its frames are.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Range;

use super::checksum::Checksum;
use super::limits::{
    MAX_BUNDLE_MEMBERS, MAX_FOOTER_BYTES, MAX_FRAME_BYTES, MAX_FRAME_CHUNKS, MAX_FRAMES, MAX_PACK_BYTES,
    MAX_PACK_CHUNKS,
};
use crate::envelope::{self, Format, Record};
use crate::records::Sealed;
use crate::{ChunkId, FormatError, PackId, PackKind, SlotSet};

/// The first bytes of every pack.
pub const HEADER: [u8; envelope::HEADER_LEN] = envelope::header(*b"pk");
/// The id of an emptied slot, which holds no bytes.
pub const EMPTIED: ChunkId = ChunkId([0; ChunkId::LEN]);

/// Where a frame is in one generation of its pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    pub number: u16,
    /// An index into the pack's keys, or `None` for a plain frame.
    pub key: Option<u16>,
    pub offset: u32,
    pub length: u32,
    pub checksum: Checksum,
}

impl Frame {
    pub fn range(&self) -> Range<u64> {
        u64::from(self.offset)..u64::from(self.offset) + u64::from(self.length)
    }
}

/// The chunk ids of one frame, by slot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Slots(
    #[serde(with = "crate::bytes::joined")]
    #[schemars(with = "crate::Bytes")]
    pub Vec<ChunkId>,
);

/// The unencrypted end of a pack, which says where its frames are and which chunks they hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Footer {
    pub pack: PackId,
    /// 0 as a backup uploads it, and higher for each rewrite or copy.
    pub generation: u32,
    /// The pack's key, and one more for each revision of a frame.
    pub keys: Vec<Sealed>,
    /// In order of number and of offset, with no gaps between them.
    pub frames: Vec<Frame>,
    /// One for each of `frames`. Only data packs list any chunks.
    pub chunks: Vec<Slots>,
    /// The last generation in its ancestry that a key holder made, or 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub revision: u32,
    /// The slots that revisions have emptied. Their ids in `chunks` are [`EMPTIED`].
    #[serde(default, skip_serializing_if = "SlotSet::is_empty")]
    pub emptied: SlotSet,
    /// For a bundle, the pack that each of `frames` is. All have the bundle's generation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<PackId>,
}

/// Whether one bundle may hold these packs.
pub fn can_be_bundled(members: &[PackId]) -> bool {
    (1..=MAX_BUNDLE_MEMBERS).contains(&members.len())
        && members.is_sorted_by(|a, b| a < b)
        && members.iter().all(|member| member.kind() == Some(PackKind::Data))
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Footer {
    pub(super) fn new(pack: PackId, generation: u32) -> Self {
        Self {
            pack,
            generation,
            keys: Vec::new(),
            frames: Vec::new(),
            chunks: Vec::new(),
            revision: 0,
            emptied: SlotSet::default(),
            members: Vec::new(),
        }
    }

    /// The offset at which the footer starts.
    pub fn frames_end(&self) -> u64 {
        self.frames.last().map_or(HEADER.len() as u64, |last| last.range().end)
    }

    /// The bytes that follow the last frame: the footer's record, and then its length.
    pub fn to_tail(&self) -> Vec<u8> {
        let mut tail = self.to_bytes();
        tail.extend((tail.len() as u32).to_be_bytes());
        tail
    }

    /// How many of a pack's last bytes [`Self::from_tail`] needs, given at least the last four.
    pub fn tail_len(tail: &[u8]) -> Result<usize, FormatError> {
        match tail.last_chunk().map(|&length| u32::from_be_bytes(length) as usize) {
            Some(length) if length <= MAX_FOOTER_BYTES => Ok(length + 4),
            _ => Err(FormatError::damaged("its footer's length is wrong")),
        }
    }

    /// Reads the footer from the last bytes of a pack.
    pub fn from_tail(tail: &[u8]) -> Result<Self, FormatError> {
        let start = tail.len().checked_sub(Self::tail_len(tail)?);
        let start = start.ok_or_else(|| FormatError::damaged("its footer is cut short"))?;
        Self::from_bytes(&tail[start..tail.len() - 4])
    }

    fn is_valid_frame(&self, kind: PackKind, frame: &Frame, chunks: &[ChunkId]) -> bool {
        let sealed = matches!(kind, PackKind::Data | PackKind::Tree);
        let longest = if kind == PackKind::Bundle { MAX_PACK_BYTES as usize } else { MAX_FRAME_BYTES };
        usize::from(frame.number) < MAX_FRAMES
            && (1..=longest).contains(&(frame.length as usize))
            && frame.key.map_or(!sealed, |key| sealed && usize::from(key) < self.keys.len())
            && chunks.len() <= if kind == PackKind::Data { MAX_FRAME_CHUNKS } else { 0 }
    }
}

impl Record for Footer {
    const KIND: [u8; 2] = *b"ft";

    fn format(&self) -> Format {
        self.keys.iter().map(|key| key.scope.format()).max().unwrap_or_default()
    }

    fn check(&self) -> Result<(), String> {
        let kind = self.pack.kind().ok_or("its footer names an unknown kind of pack")?;
        let members_fit = match kind {
            PackKind::Bundle => self.members.len() == self.frames.len() && can_be_bundled(&self.members),
            _ => self.members.is_empty(),
        };
        let is_valid = self.frames.first().is_some_and(|first| first.offset as usize == HEADER.len())
            && members_fit
            && self.frames.is_sorted_by(|a, b| a.number < b.number && a.range().end == b.range().start)
            && self.frames_end() <= MAX_PACK_BYTES
            && self.chunks.len() == self.frames.len()
            && self.chunks.iter().map(|slots| slots.0.len()).sum::<usize>() <= MAX_PACK_CHUNKS
            && self.keys.len() <= self.frames.len()
            && self.revision <= self.generation
            && self.keys.iter().all(Sealed::is_a_key)
            && self.frames.iter().zip(&self.chunks).all(|(frame, slots)| self.is_valid_frame(kind, frame, &slots.0));
        if is_valid { Ok(()) } else { Err("its footer breaks the format's rules or limits".to_owned()) }
    }
}
