//! Opened frames, kept up to a size and fetched ahead of need.
//!
//! Whoever holds a slot's lock fetches its frame, so a frame is fetched once however many threads want it. A failure
//! is not kept: the next to want the frame tries again, and gets an error of its own.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;
use holdfast_protocol::FrameRef;
use lru::LruCache;

use super::items::{Item, Items};
use crate::frame::Chunks;
use crate::tree::{Extent, Lost};
use crate::{Reader, Result, Workers};

/// What a frame counts for until it has been opened.
const USUAL_FRAME_BYTES: usize = 4 << 20;
const SLOT_BYTES: usize = 256;
const MAX_PREFETCH_FRAMES: usize = 8;
const MAX_PREFETCH_ITEMS: usize = 8192;

type Slot = Arc<Mutex<Option<Arc<Chunks>>>>;

struct Slots {
    slots: LruCache<FrameRef, (Slot, usize)>,
    bytes: usize,
}

pub(super) struct FrameCache {
    pub reader: Arc<Reader>,
    workers: Workers,
    limit_bytes: usize,
    kept: Mutex<Slots>,
    /// Fetches that have been started ahead of need, and have not ended.
    started: AtomicUsize,
    /// How many frames one reader may fetch ahead, without pushing out those that it has yet to use.
    pub prefetch_frames: usize,
}

impl FrameCache {
    pub fn new(reader: &Arc<Reader>, workers: &Workers, limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            reader: Arc::clone(reader),
            workers: workers.clone(),
            limit_bytes,
            kept: Mutex::new(Slots { slots: LruCache::unbounded(), bytes: 0 }),
            started: AtomicUsize::new(0),
            prefetch_frames: (limit_bytes / (4 * USUAL_FRAME_BYTES)).clamp(1, MAX_PREFETCH_FRAMES),
        })
    }

    pub fn get(&self, at: FrameRef) -> Result<Arc<Chunks>> {
        self.fill(at, &self.slot(at).0)
    }

    /// Starts to fetch a frame, and says whether that was needed.
    pub fn prefetch(self: &Arc<Self>, at: FrameRef) -> bool {
        if self.started.load(Relaxed) >= 2 * self.prefetch_frames {
            return false;
        }
        let (slot, is_new) = self.slot(at);
        if is_new {
            let frames = Arc::clone(self);
            frames.started.fetch_add(1, Relaxed);
            self.workers.io.spawn(move || {
                let _ = frames.fill(at, &slot);
                frames.started.fetch_sub(1, Relaxed);
            });
        }
        is_new
    }

    fn slot(&self, at: FrameRef) -> (Slot, bool) {
        let mut kept = lock(&self.kept);
        if let Some((slot, _)) = kept.slots.get(&at) {
            return (Arc::clone(slot), false);
        }
        let slot = Slot::default();
        self.keep(&mut kept, at, &slot, USUAL_FRAME_BYTES);
        (slot, true)
    }

    fn fill(&self, at: FrameRef, slot: &Slot) -> Result<Arc<Chunks>> {
        let mut held = lock(slot);
        if let Some(frame) = &*held {
            return Ok(Arc::clone(frame));
        }
        let fetched = self.reader.fetch(at.pack, &[at.frame])?.swap_remove(0);
        let reader = Arc::clone(&self.reader);
        let frame = Arc::new(self.workers.cpu.spawn(move || reader.open(fetched)).wait()?);
        self.keep(&mut lock(&self.kept), at, slot, frame.bytes() + size_of::<u32>() * frame.count() + SLOT_BYTES);
        Ok(Arc::clone(held.insert(frame)))
    }

    fn keep(&self, kept: &mut Slots, at: FrameRef, slot: &Slot, bytes: usize) {
        kept.bytes += bytes;
        kept.bytes -= kept.slots.put(at, (Arc::clone(slot), bytes)).map_or(0, |(_, before)| before);
        while kept.bytes > self.limit_bytes && kept.slots.len() > 1 {
            kept.bytes -= kept.slots.pop_lru().map_or(0, |(_, (_, bytes))| bytes);
        }
    }
}

pub(super) fn frame_of(extent: &Extent) -> Option<FrameRef> {
    extent.slices().next().map(|slice| slice.chunk.place.frame_ref())
}

/// Holds back enough items to keep fetches under way. A file that spans frames reads further ahead by itself.
pub(super) fn with_prefetch(
    frames: Arc<FrameCache>,
    items: Items,
) -> impl Iterator<Item = std::result::Result<Item, Lost>> {
    let mut items = items.fuse();
    let mut queue = VecDeque::new();
    let mut queued_frames = 0;
    std::iter::from_fn(move || {
        while queued_frames < frames.prefetch_frames && queue.len() < MAX_PREFETCH_ITEMS {
            let Some(item) = items.next() else { break };
            let weight = item.as_ref().map_or(frames.prefetch_frames, |item| {
                let needed = item.extents.iter().filter_map(frame_of);
                let started =
                    needed.filter(|&at| frames.prefetch(at)).take(frames.prefetch_frames - queued_frames).count();
                started
                    .max((item.size_on_disk() / USUAL_FRAME_BYTES as u64).min(frames.prefetch_frames as u64) as usize)
            });
            queued_frames += weight;
            queue.push_back((item, weight));
        }
        let (item, weight) = queue.pop_front()?;
        queued_frames -= weight;
        Some(item)
    })
}
