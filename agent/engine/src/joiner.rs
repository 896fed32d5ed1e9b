//! Puts many sliced chunks together, without fetching a frame again for each.
//!
//! One chunk can need dozens of frames, and its neighbours need the same ones, which is too much to hold in memory. So
//! the chunks of the frames that have been read wait in scratch space.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use holdfast_protocol::{FrameRef, Place};

use crate::frame::Chunks;
use crate::scratch::{Kept, Scratch, Stay};
use crate::tree::{ChunkRef, SlicedChunk};
use crate::{Error, Reader, Result};

/// Once either limit is reached, the frames are dropped, and fetched again if they are needed.
const MAX_KEPT_BYTES: usize = 1 << 30;
const MAX_KEPT_CHUNKS: usize = 1 << 19;

#[derive(Default)]
struct KeptFrames {
    /// Each frame's chunks end to end, and where each slot is among them.
    frames: HashMap<FrameRef, (Kept, Vec<Range<usize>>)>,
    bytes: usize,
    chunks: usize,
}

impl KeptFrames {
    /// They only save fetches, so a frame that finds no room is left out.
    fn add(&mut self, scratch: &Arc<Scratch>, at: FrameRef, frame: &Chunks) {
        if self.bytes >= MAX_KEPT_BYTES || self.chunks >= MAX_KEPT_CHUNKS {
            *self = Self::default();
        }
        let mut all = Vec::new();
        let mut slots = Vec::new();
        for chunk in frame.iter() {
            slots.push(all.len()..all.len() + chunk.len());
            all.extend_from_slice(chunk);
        }
        self.bytes += all.len();
        self.chunks += slots.len();
        if let Some(kept) = scratch.keep(all.into(), Stay::Long) {
            self.frames.insert(at, (kept, slots));
        }
    }

    fn get(&self, place: Place) -> Option<Cow<'_, [u8]>> {
        let (kept, slots) = self.frames.get(&place.frame_ref())?;
        kept.read(slots.get(usize::from(place.slot))?.clone())
    }
}

pub(crate) struct Joiner<'a> {
    reader: &'a Reader,
    /// The frame that was fetched last. It is set aside only when another is needed.
    newest: Option<(FrameRef, Chunks)>,
    scratch: Arc<Scratch>,
    kept: KeptFrames,
}

impl<'a> Joiner<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        let scratch = Scratch::new(&reader.client, None, Scratch::USUAL_MEMORY_BYTES);
        Self { reader, newest: None, scratch, kept: KeptFrames::default() }
    }

    /// The chunk's bytes, checked against its id.
    pub fn join(&mut self, sliced: &SlicedChunk) -> Result<Vec<u8>> {
        let mut bytes = vec![0; sliced.length as usize];
        for chunk in sliced.stored_chunks() {
            self.reader.client.report.check_interrupt()?;
            if let Some(stored) = self.kept.get(chunk.place).filter(|stored| stored.len() == chunk.length as usize) {
                sliced.fill(&mut bytes, &chunk, &stored);
                continue;
            }
            sliced.fill(&mut bytes, &chunk, self.fetch(&chunk)?);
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
                    self.kept.add(&self.scratch, at, &frame);
                }
                self.reader.frame(wanted)?
            }
        };
        self.reader.chunk(&self.newest.insert((wanted, frame)).1, chunk)
    }
}
