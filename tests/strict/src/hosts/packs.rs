//! Filling packs with shrunken frames of zeros. Their footers are real.

use holdfast_protocol::pack::{Pack, PackWriter};
use holdfast_protocol::records::{Sealed, Settings};
use holdfast_protocol::{Array, Bytes, ChunkId, FrameRef, LeaseId, PackId, PackKind};

use super::files::StoredFrame;
use crate::aws::WEIGHT;

/// FastCDC's chunks come out larger than the size that it is given.
const CHUNK_EXCESS: f64 = 1.14;
const SEALED_KEY_BYTES: usize = 48;

/// It has the shape of something encrypted.
pub fn sealed(bytes: usize) -> Sealed {
    Sealed { key: 0, scope: Default::default(), enc: Array([9; 32]), ciphertext: Bytes(vec![7; bytes]) }
}

pub struct NewFrame {
    pub bytes: u64,
    /// A frame of the tree lists none.
    pub chunks: Vec<ChunkId>,
}

/// Cuts so much data, which nobody has stored before, into chunks and frames.
pub fn new_frames(mut bytes_left: u64, settings: Settings) -> impl Iterator<Item = NewFrame> {
    let chunk_bytes = (f64::from(settings.chunk_bytes) * CHUNK_EXCESS) as u64;
    let frame_bytes = (settings.frame_bytes() as u64).next_multiple_of(chunk_bytes);
    let mut random = fastrand::Rng::new();
    std::iter::from_fn(move || {
        let bytes = bytes_left.min(frame_bytes);
        bytes_left -= bytes;
        let mut chunks = vec![ChunkId::default(); bytes.div_ceil(chunk_bytes) as usize];
        chunks.iter_mut().for_each(|chunk| random.fill(&mut chunk.0));
        (bytes > 0).then_some(NewFrame { bytes, chunks })
    })
}

/// A pack, and the length that it stands for.
pub struct WeighedPack {
    pub pack: Pack,
    pub bytes: u64,
}

/// Fills the packs of one kind.
pub struct Packer {
    lease: LeaseId,
    kind: PackKind,
    open: Vec<NewFrame>,
    /// The frames of each pack that it has closed.
    pub closed: Vec<Vec<StoredFrame>>,
}

impl Packer {
    pub fn new(lease: LeaseId, kind: PackKind) -> Self {
        Self { lease, kind, open: Vec::new(), closed: Vec::new() }
    }

    /// Returns the pack, if the frame brings it to `pack_bytes`.
    pub fn add(&mut self, frame: NewFrame, pack_bytes: u64) -> Option<WeighedPack> {
        self.open.push(frame);
        if self.open_bytes() >= pack_bytes { self.close() } else { None }
    }

    fn open_bytes(&self) -> u64 {
        self.open.iter().map(|frame| frame.bytes).sum()
    }

    /// Returns the open pack, unless it is empty.
    pub fn close(&mut self) -> Option<WeighedPack> {
        let bytes = Some(self.open_bytes()).filter(|&bytes| bytes > 0)?;
        let pack = PackId::new(self.lease, self.kind, self.closed.len() as u32).expect("a lease has ids enough");
        let (mut writer, key) = (PackWriter::new(pack, 0), sealed(SEALED_KEY_BYTES));
        let mut stored = Vec::new();
        for (frame, NewFrame { bytes, chunks }) in (0..).zip(self.open.drain(..)) {
            let at = FrameRef { pack, frame };
            stored.push(StoredFrame { at, bytes: if self.kind == PackKind::Data { bytes } else { 0 } });
            writer.add(frame, Some(&key), vec![0; bytes.div_ceil(WEIGHT) as usize], chunks);
        }
        self.closed.push(stored);
        Some(WeighedPack { pack: writer.finish(), bytes })
    }
}
