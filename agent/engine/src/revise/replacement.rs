//! Uploads and commits the snapshot that replaces a purged one. Its packs hold only its new nodes, its trimmed
//! chunks, and the new segments of its frame list.

use holdfast_protocol::api::{Checkpoint, MAX_CHECKPOINT_PACKS, SignUploads, Upload};
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::pack::{MAX_FRAME_CHUNKS, Pack, PackWriter};
use holdfast_protocol::records::Contents;
use holdfast_protocol::{ChunkId, FrameRef, FrameSet, LeaseId, PackId, PackKind, Place, Scope};

use super::seal::{SealedFrame, Sealer};
use super::signer::Signer;
use crate::client::{first_url, send_checkpoint};
use crate::frame::Chunks;
use crate::segments::{ListLayout, lay_out_list};
use crate::tree::ChunkRef;
use crate::{Error, Result};

const FRAME_BYTES: usize = 2 << 20;
/// So many frames of the most chunks still fit a pack.
const PACK_FRAMES: usize = 8;

/// The pack of one kind that is being filled.
struct OpenPack {
    kind: PackKind,
    number: u32,
    /// The last may take more.
    frames: Vec<Chunks>,
}

pub(super) struct ReplacementUpload<'a> {
    signer: &'a Signer<'a>,
    lease: LeaseId,
    scope: Scope,
    data: OpenPack,
    tree: OpenPack,
    /// The packs that have been uploaded since the last checkpoint.
    uploaded: Vec<PackId>,
    checkpoints: u32,
}

impl<'a> ReplacementUpload<'a> {
    pub fn new(signer: &'a Signer<'a>, lease: LeaseId, scope: Scope) -> Self {
        let [data, tree] =
            [PackKind::Data, PackKind::Tree].map(|kind| OpenPack { kind, number: 0, frames: Vec::new() });
        Self { signer, lease, scope, data, tree, uploaded: Vec::new(), checkpoints: 0 }
    }

    fn pack_id(&self, kind: PackKind, number: u32) -> Result<PackId> {
        let id = PackId::new(self.lease, kind, number);
        id.ok_or_else(|| Error::Refused("one snapshot can upload at most 16 million packs".to_owned()))
    }

    fn open_pack(&mut self, kind: PackKind) -> &mut OpenPack {
        if kind == self.data.kind { &mut self.data } else { &mut self.tree }
    }

    pub fn add_chunk(&mut self, id: ChunkId, chunk: &[u8]) -> Result<ChunkRef> {
        Ok(ChunkRef { id, length: chunk.len() as u32, place: self.add(PackKind::Data, chunk)? })
    }

    pub fn add_node(&mut self, id: ChunkId, node: &[u8]) -> Result<ChunkRef> {
        Ok(ChunkRef { id, length: node.len() as u32, place: self.add(PackKind::Tree, node)? })
    }

    fn add(&mut self, kind: PackKind, bytes: &[u8]) -> Result<Place> {
        let has_room = |frame: &Chunks| frame.bytes() + bytes.len() <= FRAME_BYTES && frame.count() < MAX_FRAME_CHUNKS;
        if !self.open_pack(kind).frames.last().is_some_and(has_room) {
            if self.open_pack(kind).frames.len() == PACK_FRAMES {
                self.flush(kind)?;
            }
            self.open_pack(kind).frames.push(Chunks::default());
        }
        let OpenPack { number, frames, .. } = self.open_pack(kind);
        let (number, frame) = (*number, frames.len() - 1);
        let slot = frames[frame].push(bytes);
        Ok(Place { pack: self.pack_id(kind, number)?, frame: frame as u16, slot })
    }

    fn flush(&mut self, kind: PackKind) -> Result<()> {
        let open = self.open_pack(kind);
        let (number, frames) = (open.number, std::mem::take(&mut open.frames));
        if frames.is_empty() {
            return Ok(());
        }
        open.number += 1;
        let pack = self.pack_id(kind, number)?;
        let sealer = Sealer::new(self.signer.vault, pack, self.scope)?;
        let mut writer = PackWriter::new(pack, 0);
        for (frame, slots) in (0..).zip(frames) {
            let SealedFrame { key, bytes, ids } =
                sealer.seal(FrameRef { pack, frame }, &Vec::from_iter(slots.iter()))?;
            writer.add(frame, key.as_ref(), bytes, ids);
        }
        self.upload(&writer.finish())
    }

    /// Uploads the last chunks and nodes, and the segments that are not among the `inherited` ones.
    pub fn store_list(&mut self, frames: &FrameSet, inherited: &[SegmentRef]) -> Result<Vec<SegmentRef>> {
        self.flush(PackKind::Data)?;
        self.flush(PackKind::Tree)?;
        let find = |hash| inherited.iter().find(|segment| segment.hash == hash).copied();
        let ListLayout { segments, packs } = lay_out_list(frames, find, |number| self.pack_id(PackKind::List, number))?;
        for (id, frames) in packs {
            self.upload(&Pack::of_plain_frames(id, frames))?;
        }
        Ok(segments)
    }

    fn upload(&mut self, pack: &Pack) -> Result<()> {
        let upload = Upload::of(pack);
        let client = &self.signer.vault.client;
        let sign = self.signer.sign(SignUploads { lease: self.lease, packs: vec![upload] });
        client.upload_with(pack, || first_url("sign-rewrite", client.call_once(&sign)?))?;
        self.uploaded.push(upload.pack);
        if self.uploaded.len() == MAX_CHECKPOINT_PACKS { self.checkpoint(None) } else { Ok(()) }
    }

    pub fn commit(mut self, contents: Contents) -> Result<()> {
        self.checkpoint(Some(contents))
    }

    fn checkpoint(&mut self, commit: Option<Contents>) -> Result<()> {
        let checkpoint = Checkpoint {
            lease: self.lease,
            number: self.checkpoints,
            packs: std::mem::take(&mut self.uploaded),
            commit,
        };
        let summary = (&checkpoint).into();
        let call = self.signer.sign(checkpoint);
        self.checkpoints += 1;
        // Sending the same checkpoint again polls it.
        send_checkpoint(&self.signer.vault.client, &call, &call, summary).map(drop)
    }
}
