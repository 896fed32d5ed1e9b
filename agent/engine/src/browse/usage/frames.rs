//! The frames whose size is to be shared out among the files that need them.
//!
//! Only a frame's stored size is known, so each of its chunks is taken to have been compressed alike. Memory grows with
//! the frames, by a bit for each chunk, and not with the files.

use std::collections::HashMap;

use holdfast_protocol::api::Locate;
use holdfast_protocol::{FrameRef, FrameSet, PackId};

use crate::Result;
use crate::browse::Browser;
use crate::reader::LOCATE_PACKS;
use crate::tree::{ChunkRef, TreePath};

const CALLS_UNDER_WAY: usize = 8;

pub(super) struct SharedFrames(HashMap<FrameRef, Frame>);

#[derive(Default)]
struct Frame {
    stored_bytes: u64,
    /// The length of all the chunks that files need of it.
    needed_bytes: u64,
    /// The length of the chunks that have been met, and a bit for each of their slots.
    met_bytes: u64,
    met_slots: Vec<u64>,
}

impl Frame {
    /// The share of chunks of this length. It is never more than that, or one file would be charged for the padding.
    fn share(&self, bytes: u64) -> u64 {
        let stored = u128::from(self.stored_bytes.min(self.needed_bytes));
        (stored * u128::from(bytes) / u128::from(self.needed_bytes.max(1))) as u64
    }
}

impl SharedFrames {
    /// Asks the vault for their sizes.
    pub fn new(browser: &Browser, frames: &FrameSet) -> Result<Self> {
        let mut shared = HashMap::from_iter(frames.iter().map(|at| (at, Frame::default())));
        let start = |packs: &[PackId]| {
            let (client, packs) = (browser.reader.client.clone(), packs.to_vec());
            browser.workers.io.spawn(move || client.call(&Locate { packs }))
        };
        for batch in Vec::from_iter(frames.packs()).chunks(LOCATE_PACKS * CALLS_UNDER_WAY) {
            browser.report().check_interrupt()?;
            let mut locations = Vec::new();
            for task in Vec::from_iter(batch.chunks(LOCATE_PACKS).map(start)) {
                locations.extend(task.wait()?);
            }
            for (&pack, location) in batch.iter().zip(locations) {
                let Some(location) = location else {
                    browser.report().miss(&TreePath::root(), format!("pack {pack} is missing, and is not counted"));
                    continue;
                };
                for stored in location.frames {
                    if let Some(frame) = shared.get_mut(&FrameRef { pack, frame: stored.number }) {
                        frame.stored_bytes = stored.length.into();
                    }
                }
            }
        }
        Ok(Self(shared))
    }

    pub fn stored_bytes(&self, counts: fn(PackId) -> bool) -> u64 {
        self.0.iter().filter(|(at, _)| counts(at.pack)).map(|(_, frame)| frame.stored_bytes).sum()
    }

    /// A chunk's length and its share of its frame, if that is one of these and the chunk has not been met before.
    pub fn meet(&mut self, chunk: &ChunkRef) -> Option<(u64, u64)> {
        let frame = self.0.get_mut(&chunk.place.frame_ref())?;
        let (word, bit) = (usize::from(chunk.place.slot / 64), 1 << (chunk.place.slot % 64));
        frame.met_slots.resize(frame.met_slots.len().max(word + 1), 0);
        if frame.met_slots[word] & bit != 0 {
            return None;
        }
        frame.met_slots[word] |= bit;
        let before = frame.share(frame.met_bytes);
        frame.met_bytes += u64::from(chunk.length);
        Some((chunk.length.into(), frame.share(frame.met_bytes) - before))
    }

    /// Takes the chunks that have been met for all that is needed, and forgets that they were met.
    pub fn start_sharing(&mut self) {
        for frame in self.0.values_mut() {
            frame.needed_bytes = std::mem::take(&mut frame.met_bytes);
            frame.met_slots.clear();
        }
    }
}
