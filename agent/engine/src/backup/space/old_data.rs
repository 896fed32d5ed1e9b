//! Storing again the bytes that a snapshot needs from the frames that it leaves.

use std::sync::Arc;

use holdfast_protocol::ChunkId;

use crate::Result;
use crate::backup::lookup::RecentChunks;
use crate::backup::packer::Packer;
use crate::backup::run::Run;
use crate::backup::uploader::Uploader;
use crate::tree::{ChunkRef, Extent, Slice, SlicedChunk};

/// A pack holds at most one in so many of the source's bytes, so that a small vault need not rewrite much of itself to
/// free a frame.
const PACK_ONE_IN: u64 = 64;

/// Data that has outlived its neighbours is likely to last, so it has packs of its own, apart from new data.
pub struct OldData {
    run: Arc<Run>,
    packer: Packer,
}

impl OldData {
    pub fn new(run: &Arc<Run>) -> Self {
        let frame_bytes = run.lease.settings.frame_bytes() as u64;
        let mut pack_bytes = (run.leaving.live_bytes / PACK_ONE_IN).max(frame_bytes);
        if !run.data_packs.are_spooled() {
            // It is open in memory beside the pack of new data.
            pack_bytes = pack_bytes.min(2 * frame_bytes);
        }
        Self { run: Arc::clone(run), packer: Packer::for_old_data(run, pack_bytes) }
    }

    /// Returns an extent that has the same `bytes`, and names no frame that is being left. The slices in other frames
    /// stay, since to store those again would only move the dead bytes there.
    pub fn replace(
        &mut self,
        extent: Extent,
        bytes: &[u8],
        recent: &mut RecentChunks,
        uploader: &mut Uploader,
    ) -> Result<Extent> {
        let run = Arc::clone(&self.run);
        let Some(id) = extent.id().filter(|_| run.leaving.touches(&extent)) else { return Ok(extent) };
        let is_leaving = |slice: &Slice| run.leaving.contains(slice.chunk.place.frame_ref());
        if extent.slices().all(|slice| is_leaving(&slice)) {
            return self.store(id, bytes, recent, uploader).map(Extent::Chunk);
        }
        let mut joined = Vec::new();
        let mut rest = bytes;
        for slice in extent.slices() {
            let (own, after) = rest.split_at(slice.length as usize);
            if is_leaving(&slice) {
                joined.extend_from_slice(own);
            }
            rest = after;
        }
        let chunk = self.store(run.keys.chunk_id(&joined), &joined, recent, uploader)?;

        let mut slices: Vec<Slice> = Vec::new();
        let mut start = 0;
        for slice in extent.slices() {
            if !is_leaving(&slice) {
                slices.push(slice);
                continue;
            }
            match slices.last_mut() {
                Some(last) if last.chunk == chunk && last.start + last.length == start => last.length += slice.length,
                _ => slices.push(Slice { chunk, start, length: slice.length }),
            }
            start += slice.length;
        }
        Ok(Extent::Sliced(SlicedChunk::new(id, slices).expect("it has no more slices or stored chunks than before")))
    }

    fn store(
        &mut self,
        id: ChunkId,
        bytes: &[u8],
        recent: &mut RecentChunks,
        uploader: &mut Uploader,
    ) -> Result<ChunkRef> {
        // Any other place that the vault has offered may be in a frame that an earlier backup left.
        let place = match recent.get(id).filter(|place| place.pack.lease() == self.run.lease.id) {
            Some(place) => place,
            None => {
                let place = self.packer.add(id, bytes, uploader)?;
                recent.insert(id, place);
                self.run.report().counters.stored_again_bytes.add(bytes.len() as u64);
                place
            }
        };
        Ok(ChunkRef { id, length: bytes.len() as u32, place })
    }

    pub fn flush(&mut self, uploader: &mut Uploader) -> Result<()> {
        self.packer.flush(uploader)
    }
}
