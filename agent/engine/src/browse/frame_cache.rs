//! Opened frames for reading at random, kept up to a size and fetched ahead of need.
//!
//! Whoever holds a slot's lock fetches its frame, so a frame is fetched once however many threads want it. A failure
//! is not kept: the next to want the frame tries again, and gets an error of its own.
//!
//! A file with a long history takes a little from each of many frames in turn, which need not all fit in memory. So a
//! frame that is pushed out before most of it has been read is set aside in the scratch file.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;
use holdfast_protocol::FrameRef;
use lru::LruCache;

use crate::open_frame::OpenFrame;
use crate::scratch::{Scratch, Stay};
use crate::tree::{Extent, Slice};
use crate::{Reader, Result, Workers};

/// What a frame counts for until it has been opened.
const USUAL_FRAME_BYTES: usize = 4 << 20;
const MAX_PREFETCH_FRAMES: usize = 8;
const MOST_SET_ASIDE_BYTES: usize = 2 << 30;

struct CachedFrame {
    frame: OpenFrame,
    bytes_read: AtomicUsize,
}

type Slot = Arc<Mutex<Option<Arc<CachedFrame>>>>;

/// Frames with their sizes, of which the least recently used make room for more.
struct Recent<T> {
    frames: LruCache<FrameRef, (T, usize)>,
    bytes: usize,
    limit_bytes: usize,
}

impl<T: Clone> Recent<T> {
    fn new(limit_bytes: usize) -> Mutex<Self> {
        Mutex::new(Self { frames: LruCache::unbounded(), bytes: 0, limit_bytes })
    }

    fn get(&mut self, at: FrameRef) -> Option<T> {
        self.frames.get(&at).map(|(frame, _)| frame.clone())
    }

    /// Returns those that were pushed out.
    fn put(&mut self, at: FrameRef, frame: T, bytes: usize) -> Vec<(FrameRef, T)> {
        self.bytes += bytes;
        self.bytes -= self.frames.put(at, (frame, bytes)).map_or(0, |(_, before)| before);
        let mut pushed_out = Vec::new();
        while self.bytes > self.limit_bytes
            && self.frames.len() > 1
            && let Some((at, (frame, bytes))) = self.frames.pop_lru()
        {
            self.bytes -= bytes;
            pushed_out.push((at, frame));
        }
        pushed_out
    }
}

pub(crate) struct FrameCache {
    pub reader: Arc<Reader>,
    pub workers: Workers,
    in_memory: Mutex<Recent<Slot>>,
    set_aside: Mutex<Recent<Arc<OpenFrame>>>,
    scratch: Arc<Scratch>,
    /// Fetches that have been started ahead of need, and have not ended.
    started: AtomicUsize,
    /// How many frames one reader may fetch ahead, without pushing out those that it has yet to use.
    prefetch_frames: usize,
}

impl FrameCache {
    pub fn new(reader: &Arc<Reader>, workers: &Workers, limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            reader: Arc::clone(reader),
            workers: workers.clone(),
            in_memory: Recent::new(limit_bytes),
            set_aside: Recent::new(MOST_SET_ASIDE_BYTES),
            scratch: Scratch::new(&reader.client, None, 0),
            started: AtomicUsize::new(0),
            prefetch_frames: (limit_bytes / (4 * USUAL_FRAME_BYTES)).clamp(1, MAX_PREFETCH_FRAMES),
        })
    }

    /// How far one reader may fetch ahead.
    pub fn prefetch_bytes(&self) -> u64 {
        (self.prefetch_frames * USUAL_FRAME_BYTES) as u64
    }

    /// The checked bytes of an extent that is not a hole.
    pub fn chunk(&self, extent: &Extent) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for slice in extent.slices() {
            self.append(&slice, &mut bytes)?;
        }
        if let Extent::Sliced(sliced) = extent {
            self.reader.check_assembled(sliced.id, &bytes)?;
        }
        Ok(bytes)
    }

    fn append(&self, slice: &Slice, bytes: &mut Vec<u8>) -> Result<()> {
        let at = slice.chunk.place.frame_ref();
        let set_aside = lock(&self.set_aside).get(at);
        if let Some(read) = set_aside.as_ref().and_then(|frame| self.reader.slice(frame, slice)) {
            bytes.extend_from_slice(&read?);
            return Ok(());
        }
        let cached = self.fill(at, &self.slot(at).0)?;
        let read = self.reader.slice(&cached.frame, slice).expect("a whole frame in memory holds all its slots")?;
        cached.bytes_read.fetch_add(read.len(), Relaxed);
        bytes.extend_from_slice(&read);
        Ok(())
    }

    /// Starts to fetch a frame if it is not at hand. Returns false if too many are under way.
    pub fn prefetch(self: &Arc<Self>, at: FrameRef) -> bool {
        if self.started.load(Relaxed) >= 2 * self.prefetch_frames {
            return false;
        }
        if lock(&self.set_aside).get(at).is_some_and(|frame| !frame.is_lost()) {
            return true;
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
        true
    }

    fn slot(&self, at: FrameRef) -> (Slot, bool) {
        let mut in_memory = lock(&self.in_memory);
        if let Some(slot) = in_memory.get(at) {
            return (slot, false);
        }
        let slot = Slot::default();
        let pushed_out = in_memory.put(at, Arc::clone(&slot), USUAL_FRAME_BYTES);
        drop(in_memory);
        self.set_aside(pushed_out);
        (slot, true)
    }

    fn fill(&self, at: FrameRef, slot: &Slot) -> Result<Arc<CachedFrame>> {
        let mut held = lock(slot);
        if let Some(frame) = &*held {
            return Ok(Arc::clone(frame));
        }
        let fetched = self.reader.fetch(at.pack, &[at.frame])?.swap_remove(0);
        let reader = Arc::clone(&self.reader);
        let frame = OpenFrame::new(self.workers.cpu.spawn(move || reader.open(fetched)).wait()?);
        let bytes = frame.bytes() + frame.overhead_bytes();
        let cached = Arc::clone(held.insert(Arc::new(CachedFrame { frame, bytes_read: AtomicUsize::new(0) })));
        drop(held);
        let pushed_out = lock(&self.in_memory).put(at, Arc::clone(slot), bytes);
        self.set_aside(pushed_out);
        Ok(cached)
    }

    /// A slot that is locked is being filled, and comes back by itself.
    fn set_aside(&self, pushed_out: Vec<(FrameRef, Slot)>) {
        for (at, slot) in pushed_out {
            let Some(cached) = slot.try_lock().ok().and_then(|held| held.clone()) else { continue };
            let is_mostly_read = cached.bytes_read.load(Relaxed) >= cached.frame.bytes() / 4 * 3;
            self.scratch.make_room();
            if !is_mostly_read && let Some(frame) = cached.frame.keep_all(&self.scratch, Stay::Long) {
                // Counting the overhead many times over bounds the memory for frames that are tiny.
                let bytes = frame.bytes().max(256 * frame.overhead_bytes());
                lock(&self.set_aside).put(at, Arc::new(frame), bytes);
            }
        }
    }
}
