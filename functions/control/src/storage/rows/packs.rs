//! The rows of a pack: one from when its upload is signed, and another in its place once it is accepted.

use std::collections::BTreeSet;
use std::ops::Range;

use holdfast_protocol::api::UnusableSlots;
use holdfast_protocol::pack::{Checksum, Footer, Frame};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{FrameRef, HostId, LeaseId, PackId, Timestamp, paths};
use serde::{Deserialize, Serialize};

use super::leases::COPIER;
use super::objects::LockedVersion;
use crate::storage::table::{Table, tables};

/// How many pack rows one transaction changes, leaving room for two more rows with each.
pub const PACKS_PER_WRITE: usize = 32;
/// A generation this high shows that a copy brought the pack, since copies count their generations in seconds. A
/// rebuilt catalog has no other way to tell.
const LEAST_COPIED_GENERATION: u32 = 1 << 20;

tables! {
    UploadRow[b'a', (PackId,)] {
        pub lease: LeaseId,
        pub host: HostId,
        pub length: u64,
        pub checksum: Checksum,
        /// What a copy is uploading. It is `None` for a backup.
        #[serde(default, rename = "cargo")]
        pub kind: Option<UploadKind>,
    }

    /// The generation that the last copy's lease was given.
    GenerationRow[b'C', ()] {
        pub last: u32,
    }

    /// The generation that the log says a pack has reached. It lasts only until the recovery ends.
    LoggedGenerationRow[b'N', PackId] {
        pub generation: u32,
    }

    PackRow[b'p', PackId] {
        /// The lease that uploaded it, or a later one that carries on the same backup.
        pub lease: LeaseId,
        /// Who uploaded it. Recovery does not learn that.
        pub host: Option<HostId>,
        pub incarnation: u64,
        pub generation: u32,
        /// The highest generation that anyone has begun to write. None is used twice.
        pub claimed: u32,
        /// In a shared catalog, the last generation that a key holder claimed, and the checksum of what it will write.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub claimed_for: Option<(u32, Checksum)>,
        pub object: LockedVersion,
        /// About when this generation was stored.
        #[serde(default)]
        pub written: Timestamp,
        pub length: u64,
        /// The checksum of the whole object, which may be a bundle. Recovery does not always learn it.
        pub checksum: Option<Checksum>,
        pub keys: Vec<Sealed>,
        /// The frames of this generation, in order. Their offsets count from the start of the object.
        pub frames: Vec<FrameRow>,
        /// The frame of a manifest that has a copy of the footer with which the pack was uploaded.
        pub manifest: Option<FrameRef>,
        /// For a manifest, the packs whose footers it holds. For a bundle, the packs that it was stored with.
        pub describes: Vec<PackId>,
        /// How many chunks it was stored with, which tells how much work its index rows are.
        pub chunks: usize,
        /// Whether it is known that only a sample of its chunks was indexed. Otherwise any of them may have a row.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub sampled: bool,
        /// The generation that was its last revision, as its footer says, or 0.
        #[serde(default)]
        pub revision: u32,
        /// The slots that a key holder has emptied, or is about to.
        #[serde(default, rename = "hollow")]
        pub unusable: UnusableSlots,
        /// If there is one, `object` is the bundle's, and only the bundle's own row may retire it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub bundle: Option<BundleLocation>,
        /// The generation that the pack should have, if recovery could not read it and took another version for now. It
        /// is this generation or a later one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub awaited: Option<u32>,
        /// Packs in which backups have stored some of its chunks again, and to which their index rows will pass.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        pub successors: BTreeSet<PackId>,
    }

    /// What recovery has read in a manifest about a pack. It lasts only until the recovery ends.
    ManifestFooterRow[b'x', PackId] {
        /// The pack's row, complete but for the object's version.
        pub row: PackRow,
        /// When the manifest was stored.
        pub written: Timestamp,
    }
}

/// Where a pack lies in a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundleLocation {
    pub id: PackId,
    pub start: u32,
    /// The length of the whole bundle.
    pub length: u64,
}

/// How far collection has got with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameState {
    /// Backups may use it.
    Live,
    /// The run of this epoch found that nothing needs it. It is not offered to backups, but can become live again.
    Condemned(u64),
    /// It is gone for good, but the chunk index may still point to it.
    Swept,
    /// Swept, and out of the index.
    Unindexed,
}

/// Stored as a tuple: with field names, a checkpoint's rows could outgrow a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredFrameRow", into = "StoredFrameRow")]
pub struct FrameRow {
    pub frame: Frame,
    pub state: FrameState,
    pub quarantined: bool,
}

type StoredFrameRow = (u16, Option<u16>, u32, u32, Checksum, FrameState, bool);

impl From<StoredFrameRow> for FrameRow {
    fn from((number, key, offset, length, checksum, state, quarantined): StoredFrameRow) -> Self {
        Self { frame: Frame { number, key, offset, length, checksum }, state, quarantined }
    }
}

impl From<FrameRow> for StoredFrameRow {
    fn from(FrameRow { frame, state, quarantined }: FrameRow) -> Self {
        (frame.number, frame.key, frame.offset, frame.length, frame.checksum, state, quarantined)
    }
}

impl UploadRow {
    pub fn generation(&self) -> u32 {
        if let Some(UploadKind::Pack { generation }) = self.kind { generation } else { 0 }
    }
}

impl FrameRow {
    pub fn is_swept(&self) -> bool {
        matches!(self.state, FrameState::Swept | FrameState::Unindexed)
    }
}

impl PackRow {
    /// A pack whose frames are all live.
    pub fn new(footer: &Footer, object: LockedVersion, length: u64, incarnation: u64) -> Self {
        let live = |&frame| FrameRow { frame, state: FrameState::Live, quarantined: false };
        Self {
            lease: footer.pack.lease(),
            host: None,
            incarnation,
            generation: footer.generation,
            claimed: footer.generation,
            claimed_for: None,
            object,
            written: Timestamp::default(),
            length,
            checksum: None,
            keys: footer.keys.clone(),
            frames: footer.frames.iter().map(live).collect(),
            manifest: None,
            describes: footer.members.clone(),
            chunks: footer.chunks.iter().map(|slots| slots.0.len()).sum(),
            sampled: false,
            revision: footer.revision,
            unusable: UnusableSlots { emptied: footer.emptied.clone(), withheld: footer.emptied.clone(), fence: 0 },
            bundle: None,
            awaited: None,
            successors: BTreeSet::new(),
        }
    }

    /// Turns the row of a pack that stands alone into that of the same pack inside the bundle `id`, at `frame`.
    pub fn placed_in(mut self, id: PackId, bundle: &Self, frame: Frame) -> Self {
        for row in &mut self.frames {
            row.frame.offset += frame.offset;
        }
        let location = BundleLocation { id, start: frame.offset, length: bundle.length };
        let Self { lease, host, incarnation, written, checksum, .. } = *bundle;
        Self {
            lease,
            host,
            incarnation,
            written,
            checksum,
            object: bundle.object.clone(),
            bundle: Some(location),
            ..self
        }
    }

    /// For a bundle, the packs that it was stored with, and where each is.
    pub fn members(&self) -> impl Iterator<Item = (PackId, Frame)> {
        self.describes.iter().copied().zip(self.frames.iter().map(|row| row.frame))
    }

    /// Whether it came from another vault.
    pub fn is_copied(&self) -> bool {
        self.host == Some(COPIER) || self.generation >= LEAST_COPIED_GENERATION
    }

    pub fn lies_in(&self, bundle: PackId) -> bool {
        self.bundle.is_some_and(|location| location.id == bundle)
    }

    /// The path of the object that holds the pack, which may be a bundle.
    pub fn path(&self, id: PackId) -> String {
        paths::pack(self.bundle.map_or(id, |location| location.id), self.generation)
    }

    pub fn object_length(&self) -> u64 {
        self.bundle.map_or(self.length, |location| location.length)
    }

    /// Where the pack is in its object.
    pub fn span(&self) -> Range<u64> {
        let start = self.bundle.map_or(0, |location| u64::from(location.start));
        start..start + self.length
    }

    /// A frame that has not been swept.
    pub fn frame(&self, number: u16) -> Option<&FrameRow> {
        let at = self.frames.binary_search_by_key(&number, |row| row.frame.number).ok()?;
        Some(&self.frames[at]).filter(|row| !row.is_swept())
    }

    pub fn unswept(&self) -> impl Iterator<Item = &FrameRow> {
        self.frames.iter().filter(|row| !row.is_swept())
    }

    pub fn is_same_version(&self, other: &Self) -> bool {
        self.generation == other.generation && self.object.version == other.object.version
    }
}

/// What a copy's upload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UploadKind {
    /// A whole pack.
    Pack { generation: u32 },
    /// A carrier: a pack that only brings more frames for this pack, which the vault has already.
    Frames(PackId),
    /// A part of this bundle, whose length and checksum the row has.
    Member(PackId),
}
