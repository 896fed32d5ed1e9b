//! Puts many sliced chunks together, without fetching a frame again for each.
//!
//! One chunk can need dozens of frames, and its neighbours need the same ones, which is too much to hold in memory. So
//! the chunks of the frames that have been read wait in a nameless temporary file, under a key that is never stored.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use holdfast_protocol::{FrameRef, PackId, Place};
use tracing::info;

use crate::frame::Chunks;
use crate::keys::{FrameKey, PackKey, Ticket};
use crate::tree::{ChunkRef, SlicedChunk};
use crate::{Error, Reader, Result, platform};

/// A spool that has reached either limit is dropped, and its frames are fetched again if they are needed.
const MAX_SPOOL_BYTES: u64 = 1 << 30;
const MAX_SPOOL_CHUNKS: usize = 1 << 19;

struct Spool {
    file: File,
    key: PackKey,
    /// Where each slot of each frame is in the file.
    frames: HashMap<FrameRef, Vec<Range<u64>>>,
    bytes: u64,
    chunks: usize,
}

impl Spool {
    fn create() -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile()?,
            key: Ticket::new_pack_key(),
            frames: HashMap::new(),
            bytes: 0,
            chunks: 0,
        })
    }

    fn is_full(&self) -> bool {
        self.bytes >= MAX_SPOOL_BYTES || self.chunks >= MAX_SPOOL_CHUNKS
    }

    /// No offset is written twice, so no key seals twice.
    fn key_at(&self, offset: u64) -> FrameKey {
        self.key.frame(FrameRef { pack: PackId(u128::from(offset).to_be_bytes()), frame: 0 })
    }

    fn with_frame(mut self, at: FrameRef, frame: &Chunks) -> io::Result<Self> {
        let mut all = Vec::new();
        let mut slots = Vec::new();
        for chunk in frame.iter() {
            let start = self.bytes + all.len() as u64;
            let mut sealed = chunk.to_vec();
            self.key_at(start).seal(&mut sealed);
            slots.push(start..start + sealed.len() as u64);
            all.extend(sealed);
        }
        platform::write_at(&self.file, self.bytes, &all)?;
        self.bytes += all.len() as u64;
        self.chunks += slots.len();
        self.frames.insert(at, slots);
        Ok(self)
    }

    /// `None` if it does not have the chunk, or cannot read it back.
    fn get(&self, place: Place) -> Option<Vec<u8>> {
        let range = self.frames.get(&place.frame_ref())?.get(usize::from(place.slot))?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        platform::read_at(&self.file, range.start, &mut bytes).ok()?;
        let length = self.key_at(range.start).open(&mut bytes)?.len();
        bytes.truncate(length);
        Some(bytes)
    }
}

pub(crate) struct Joiner<'a> {
    reader: &'a Reader,
    /// The frame that was fetched last. It goes to the spool only when another is needed.
    newest: Option<(FrameRef, Chunks)>,
    spool: Option<Spool>,
}

impl<'a> Joiner<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        Self { reader, newest: None, spool: None }
    }

    /// The chunk's bytes, checked against its id.
    pub fn join(&mut self, sliced: &SlicedChunk) -> Result<Vec<u8>> {
        let mut bytes = vec![0; sliced.length as usize];
        for chunk in sliced.stored_chunks() {
            self.reader.client.report.check_interrupt()?;
            let spooled = self.spool.as_ref().and_then(|spool| spool.get(chunk.place));
            match spooled.filter(|stored| stored.len() == chunk.length as usize) {
                Some(stored) => sliced.fill(&mut bytes, &chunk, &stored),
                None => sliced.fill(&mut bytes, &chunk, self.fetch(&chunk)?),
            }
        }
        if !self.reader.has_id(&bytes, sliced.id) {
            return Err(Error::damaged("the tree", "a chunk's slices do not match its id"));
        }
        Ok(bytes)
    }

    fn fetch(&mut self, chunk: &ChunkRef) -> Result<&[u8]> {
        let wanted = chunk.place.frame_ref();
        let frame = match self.newest.take() {
            Some((at, frame)) if at == wanted => frame,
            other => {
                if let Some((at, frame)) = other {
                    self.set_aside(at, &frame);
                }
                self.reader.frame(wanted)?
            }
        };
        self.reader.chunk(&self.newest.insert((wanted, frame)).1, chunk)
    }

    /// The spool only saves fetches, so on a full disk it is dropped, and the work goes on.
    fn set_aside(&mut self, at: FrameRef, frame: &Chunks) {
        let spool = self.spool.take().filter(|spool| !spool.is_full()).map_or_else(Spool::create, Ok);
        let spool = spool.and_then(|spool| spool.with_frame(at, frame));
        self.spool = spool.inspect_err(|cause| info!(%cause, "cannot keep frames in the temporary folder")).ok();
    }
}
