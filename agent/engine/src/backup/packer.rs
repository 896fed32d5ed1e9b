//! Fills frames with chunks, and packs with frames.
//!
//! A chunk's place is settled as it is added, before its frame is compressed, so nothing downstream has to wait.
//! The price is that a pack is closed on an estimate of its size.

use std::collections::VecDeque;
use std::sync::Arc;

use holdfast_protocol::pack::{Checksum, MAX_FRAME_CHUNKS, MAX_PACK_CHUNKS, Pack, PackWriter};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{ChunkId, FrameRef, PackId, PackKind, Place};

use super::level::LevelChooser;
use super::run::Run;
use super::uploader::Uploader;
use crate::client::Spool;
use crate::frame::Chunks;
use crate::keys::PackKey;
use crate::{Error, Result, Task};

/// Tree frames are smaller than data frames, because finding one path fetches a frame for each level of the tree.
pub const TREE_FRAME_BYTES: usize = 1 << 20;
/// Tree packs are small to save memory, since one is open beside the data pack. Trees are so small a share of a vault
/// that the number of their packs does not matter.
pub const TREE_PACK_BYTES: usize = 4 << 20;
/// A pack's row in the catalog lists its frames, so this limit keeps the row small.
const MAX_PACK_FRAMES: usize = 256;
/// The most frames whose size may still be an estimate. However wrong that is, they cannot take a pack past the
/// format's limit.
const MAX_FRAMES_BEING_SEALED: usize = 40;

/// A frame that a worker is compressing and encrypting.
struct SealingFrame {
    plain_bytes: usize,
    chunk_ids: Vec<ChunkId>,
    task: Task<(Vec<u8>, Checksum)>,
}

/// The pack that is being filled. Its frames are those in `writer`, followed by those in `sealing`.
struct OpenPack {
    run: Arc<Run>,
    id: PackId,
    key: PackKey,
    sealed_key: Sealed,
    writer: PackWriter,
    /// Has what was moved out of `writer`.
    spool: Option<Spool>,
    sealing: VecDeque<SealingFrame>,
    frame_count: usize,
    chunk_count: usize,
    /// The stored size of the last sealed frame, as a share of its plain size. It starts as the pack before left it.
    compression_ratio: f64,
}

impl OpenPack {
    fn new(run: &Arc<Run>, id: PackId, compression_ratio: f64) -> Result<Self> {
        let (key, sealed_key) = run.host_keys.new_pack_key(id)?;
        Ok(Self {
            run: Arc::clone(run),
            id,
            key,
            sealed_key,
            writer: PackWriter::new(id, 0),
            spool: None,
            sealing: VecDeque::new(),
            frame_count: 0,
            chunk_count: 0,
            compression_ratio,
        })
    }

    fn next_frame(&self) -> FrameRef {
        FrameRef { pack: self.id, frame: self.frame_count as u16 }
    }

    /// Has a worker seal the frame.
    fn add_frame(&mut self, frame: Chunks, chunk_ids: Vec<ChunkId>, level: i32) {
        let key = self.key.frame(self.next_frame());
        self.frame_count += 1;
        self.chunk_count += chunk_ids.len();
        let plain_bytes = frame.bytes();
        let task = self.run.workers.cpu.spawn(move || {
            let sealed = frame.seal(key, level);
            let checksum = Checksum::of(&sealed);
            (sealed, checksum)
        });
        self.sealing.push_back(SealingFrame { plain_bytes, chunk_ids, task });
        // One frame for each core and one to spare keep the workers busy. More would only take memory.
        self.collect_sealed((self.run.workers.threads + 1).min(MAX_FRAMES_BEING_SEALED));
    }

    /// Takes the frames that are sealed, in order, and waits until no more than `most_left` are not.
    fn collect_sealed(&mut self, most_left: usize) {
        loop {
            let must_wait = self.sealing.len() > most_left;
            let Some(frame) = self.sealing.pop_front_if(|frame| must_wait || frame.task.is_ready()) else { return };
            let (sealed, checksum) = frame.task.wait();
            self.compression_ratio = sealed.len() as f64 / frame.plain_bytes as f64;
            let number = self.writer.footer().frames.len() as u16;
            self.writer.add_with_checksum(number, Some(&self.sealed_key), checksum, sealed, frame.chunk_ids);
            if self.is_data() {
                self.run.data_packs.move_out(&mut self.writer, &mut self.spool);
            }
        }
    }

    fn is_data(&self) -> bool {
        self.id.kind() == Some(PackKind::Data)
    }

    /// The frames that are still being sealed are assumed to compress as the last one did.
    fn estimated_bytes(&self) -> u64 {
        let sealing: usize = self.sealing.iter().map(|frame| frame.plain_bytes).sum();
        self.writer.length() + (sealing as f64 * self.compression_ratio) as u64
    }

    /// Whether it has reached its size, or another frame might break a limit.
    fn is_full(&self, most_bytes: u64) -> bool {
        self.estimated_bytes() >= self.run.data_packs.pack_bytes().min(most_bytes)
            || self.frame_count == MAX_PACK_FRAMES
            || self.chunk_count + MAX_FRAME_CHUNKS > MAX_PACK_CHUNKS
    }

    /// Waits for the last frames. It runs on an upload's thread, so that the backup need not wait.
    fn finish(mut self) -> (Pack, Option<Spool>) {
        self.collect_sealed(0);
        (self.writer.finish(), self.spool)
    }
}

/// Fills the packs of one kind.
pub(super) struct Packer {
    run: Arc<Run>,
    kind: PackKind,
    frame_bytes: usize,
    /// A pack is closed at this size, or at the backup's size for data packs if that is less.
    most_pack_bytes: u64,
    next_number: u32,
    pack: Option<OpenPack>,
    /// The frame that is being filled, and the ids that the footer is to list for it.
    frame: Chunks,
    frame_ids: Vec<ChunkId>,
    /// Carried from one pack to the next, whose first estimates would otherwise be far out.
    compression_ratio: f64,
    levels: LevelChooser,
}

pub(super) fn pack_id(run: &Run, kind: PackKind, number: u32) -> Result<PackId> {
    let id = PackId::new(run.lease.id, kind, number);
    id.ok_or_else(|| Error::Refused("one backup can upload at most 16 million packs".to_owned()))
}

impl Packer {
    pub fn new(run: &Arc<Run>, kind: PackKind) -> Self {
        let mut frame_bytes = run.lease.settings.frame_bytes();
        if kind != PackKind::Data {
            frame_bytes = frame_bytes.min(TREE_FRAME_BYTES);
        }
        Self {
            run: Arc::clone(run),
            kind,
            frame_bytes,
            most_pack_bytes: if kind == PackKind::Data { u64::MAX } else { TREE_PACK_BYTES as u64 },
            next_number: 0,
            pack: None,
            frame: Chunks::default(),
            frame_ids: Vec::new(),
            compression_ratio: 1.0,
            levels: LevelChooser::new(&run.options, run.workers.threads),
        }
    }

    /// For data that is stored again.
    pub fn for_old_data(run: &Arc<Run>, most_pack_bytes: u64) -> Self {
        Self { most_pack_bytes, next_number: PackId::FIRST_STORED_AGAIN, ..Self::new(run, PackKind::Data) }
    }

    /// Returns the chunk's place. If the chunk fills the pack, that is handed to `uploader`.
    pub fn add(&mut self, id: ChunkId, chunk: &[u8], uploader: &mut Uploader) -> Result<Place> {
        let FrameRef { pack, frame } = self.open_pack()?.next_frame();
        if self.frame.count() == 0 {
            self.frame = Chunks::with_capacity(self.frame_bytes + self.run.chunker.max_bytes());
        }
        let place = Place { pack, frame, slot: self.frame.push(chunk) };
        // Tree nodes are not indexed, because one host could otherwise plant a node for another.
        if self.kind == PackKind::Data {
            self.frame_ids.push(id);
        }
        if self.frame.bytes() >= self.frame_bytes || self.frame.count() == MAX_FRAME_CHUNKS {
            self.close_frame(uploader);
            if self.pack.as_ref().is_some_and(|pack| pack.is_full(self.most_pack_bytes)) {
                self.flush(uploader)?;
            }
        }
        Ok(place)
    }

    /// Uploads the open pack, however small.
    pub fn flush(&mut self, uploader: &mut Uploader) -> Result<()> {
        self.close_frame(uploader);
        let Some(pack) = self.pack.take() else { return Ok(()) };
        self.compression_ratio = pack.compression_ratio;
        uploader.upload(pack.id, pack.chunk_count, move || pack.finish())
    }

    fn open_pack(&mut self) -> Result<&OpenPack> {
        match &mut self.pack {
            Some(pack) => Ok(pack),
            none => {
                let id = pack_id(&self.run, self.kind, self.next_number)?;
                let pack = OpenPack::new(&self.run, id, self.compression_ratio)?;
                self.next_number += 1;
                Ok(none.insert(pack))
            }
        }
    }

    fn close_frame(&mut self, uploader: &Uploader) {
        if let Some(pack) = &mut self.pack
            && self.frame.count() > 0
        {
            let level = match self.kind {
                PackKind::Data => self.levels.next_level(uploader.state(), pack.compression_ratio),
                _ => self.run.options.compression,
            };
            pack.add_frame(std::mem::take(&mut self.frame), std::mem::take(&mut self.frame_ids), level);
        }
    }
}
