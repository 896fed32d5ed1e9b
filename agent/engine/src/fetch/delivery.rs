//! The work on one frame, which runs on any core: checks the chunks that are wanted of it, puts slices together, hands
//! over what is whole, and keeps what is still to come.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;
use holdfast_protocol::{ChunkId, FrameRef};

use super::uses::Uses;
use crate::open_frame::OpenFrame;
use crate::scratch::{Scratch, Stay};
use crate::tree::{Slice, SlicedChunk};
use crate::{Error, Fetched, Reader, Result};

/// A frame that is last needed within this many bytes stays only for a short time.
const SHORT_STAY_BYTES: u64 = 64 << 20;

/// Where a chunk goes, and its checked bytes or the damage that has cost them.
pub(crate) type Delivered<'a, D> = (D, Result<Cow<'a, [u8]>>);

/// What takes the chunks, in any order and on any thread.
pub(crate) trait Sink: Send + Sync + 'static {
    type Destination: Send + 'static;

    /// It must take them all. Each is read and checked only as it is taken.
    fn take<'a>(&self, chunks: impl Iterator<Item = Delivered<'a, Self::Destination>>);

    /// Fails if the work should stop.
    fn check(&self) -> Result<()>;
}

/// Bytes that are wanted of one frame.
pub(super) struct Want<D> {
    pub slice: Slice,
    pub purpose: Purpose<D>,
}

pub(super) enum Purpose<D> {
    Whole(D),
    /// They go at this offset of a sliced chunk.
    Part(Arc<Mutex<Assembly<D>>>, usize),
}

/// A sliced chunk whose slices are arriving.
pub(super) struct Assembly<D> {
    /// `None` once the chunk has been handed over, or has failed.
    destination: Option<D>,
    id: ChunkId,
    length: usize,
    missing_slices: usize,
    /// It is empty until the first slice comes.
    bytes: Vec<u8>,
}

impl<D> Assembly<D> {
    pub fn new(destination: D, SlicedChunk { id, length, slices }: &SlicedChunk) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            destination: Some(destination),
            id: *id,
            length: *length as usize,
            missing_slices: slices.len(),
            bytes: Vec::new(),
        }))
    }

    /// Returns the chunk if this slice was its last, or the first to be damaged.
    fn add<'a>(&mut self, reader: &Reader, offset: usize, slice: Result<Cow<[u8]>>) -> Option<Delivered<'a, D>> {
        self.destination.as_ref()?;
        let whole = match slice {
            Ok(slice) => {
                if self.bytes.is_empty() {
                    self.bytes = vec![0; self.length];
                }
                self.bytes[offset..][..slice.len()].copy_from_slice(&slice);
                self.missing_slices -= 1;
                if self.missing_slices > 0 {
                    return None;
                }
                reader.check_assembled(self.id, &self.bytes)
            }
            Err(damage) => Err(damage),
        };
        let bytes = std::mem::take(&mut self.bytes);
        Some((self.destination.take()?, whole.map(|()| bytes.into())))
    }
}

/// What the work on all frames shares.
pub(super) struct Delivery<S> {
    pub reader: Arc<Reader>,
    pub scratch: Arc<Scratch>,
    pub uses: Uses,
    pub sink: S,
}

/// The chunks of a frame that are kept, and the position up to which they are needed.
pub(super) struct Remainder {
    pub frame: OpenFrame,
    pub until: u64,
}

type Wants<S> = VecDeque<Want<<S as Sink>::Destination>>;

impl<S: Sink> Delivery<S> {
    /// Delivers from a frame that has just been fetched, and keeps what is needed of it after `position`.
    pub fn deliver_fetched(&self, fetched: Fetched, mut wants: Wants<S>, position: u64) -> Option<Remainder> {
        let at = fetched.at;
        let frame = match self.reader.open(fetched) {
            Ok(chunks) => OpenFrame::new(chunks),
            Err(damage) => {
                self.deliver(&mut wants, |_| Some(Err(copy_of(&damage))));
                return None;
            }
        };
        self.deliver(&mut wants, |slice| self.reader.slice(&frame, slice));
        let (slots, until) = self.uses.after(position, at)?;
        let stay = if until - position <= SHORT_STAY_BYTES { Stay::Short } else { Stay::Long };
        Some(Remainder { frame: frame.keep_slots(slots, &self.scratch, stay)?, until })
    }

    /// Delivers from a frame that was kept. Should the scratch file be lost meanwhile, it fetches the frame.
    pub fn deliver_kept(&self, at: FrameRef, frame: &OpenFrame, mut wants: Wants<S>) -> Result<()> {
        self.deliver(&mut wants, |slice| self.reader.slice(frame, slice));
        if !wants.is_empty() {
            self.deliver_fetched(self.reader.fetch(at.pack, &[at.frame])?.swap_remove(0), wants, u64::MAX);
        }
        Ok(())
    }

    /// Stops at the first want that `read` cannot tell about, and leaves it and the rest.
    fn deliver<'a>(&self, wants: &mut Wants<S>, read: impl Fn(&Slice) -> Option<Result<Cow<'a, [u8]>>>) {
        self.sink.take(std::iter::from_fn(|| {
            loop {
                let bytes = read(&wants.front()?.slice)?;
                let delivered = match wants.pop_front()?.purpose {
                    Purpose::Whole(destination) => Some((destination, bytes)),
                    Purpose::Part(assembly, offset) => lock(&assembly).add(&self.reader, offset, bytes),
                };
                if delivered.is_some() {
                    return delivered;
                }
            }
        }));
    }
}

/// Each chunk of a frame that does not open gets the error for itself.
fn copy_of(damage: &Error) -> Error {
    match damage {
        Error::Format { object, cause } => Error::format(object, cause.clone()),
        other => Error::Refused(other.to_string()),
    }
}
