//! An opened frame, or those of its chunks that are still needed, in memory or in scratch space.
//!
//! A chunk is checked against its id before any of it is read. A large one is checked only once, since it may be read
//! in hundreds of slices, and neither memory nor the scratch file lets it change unnoticed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;
use holdfast_protocol::ChunkId;

use crate::frame::Chunks;
use crate::scratch::{Kept, Scratch, Stay};
use crate::tree::Slice;

/// A smaller chunk is quick to check again, and a frame may have too many of them to remember.
const REMEMBERED_FROM_BYTES: usize = 8 << 10;

pub(crate) struct OpenFrame {
    /// The slots that it holds, in rising order, unless it holds all.
    slots: Option<Vec<u16>>,
    /// Where each chunk ends in `bytes`.
    ends: Vec<u32>,
    bytes: Kept,
    checked: Mutex<BTreeMap<u16, ChunkId>>,
}

/// Why a chunk cannot be read.
pub(crate) enum Unread {
    /// It was not kept, or the scratch file has been given up. The vault may still have it.
    NotHeld,
    Mismatch,
}

impl OpenFrame {
    pub fn new(chunks: Chunks) -> Self {
        let (bytes, ends) = chunks.into_parts();
        Self { slots: None, ends, bytes: Kept::uncounted(bytes), checked: Mutex::default() }
    }

    /// The size of its chunks.
    pub fn bytes(&self) -> usize {
        self.ends.last().map_or(0, |&end| end as usize)
    }

    /// About how much memory it takes besides.
    pub fn overhead_bytes(&self) -> usize {
        256 + 6 * self.ends.len()
    }

    /// Whether [`Self::read`] can tell about this slot.
    pub fn holds(&self, slot: u16) -> bool {
        self.slots.as_ref().is_none_or(|slots| slots.binary_search(&slot).is_ok())
    }

    pub fn is_lost(&self) -> bool {
        self.bytes.is_lost()
    }

    fn range_of(&self, slot: u16) -> Option<Range<usize>> {
        let index = match &self.slots {
            Some(slots) => slots.binary_search(&slot).ok()?,
            None => usize::from(slot),
        };
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(start as usize..end as usize)
    }

    /// `has_id` says whether bytes have the id of the slice's chunk.
    pub fn read(&self, slice: &Slice, has_id: impl FnOnce(&[u8]) -> bool) -> Result<Cow<'_, [u8]>, Unread> {
        let (chunk, slot) = (&slice.chunk, slice.chunk.place.slot);
        if !self.holds(slot) {
            return Err(Unread::NotHeld);
        }
        let fits = |whole: &Range<usize>| whole.len() == chunk.length as usize && slice.range().end <= whole.len();
        let whole = self.range_of(slot).filter(fits).ok_or(Unread::Mismatch)?;
        let read = |range| self.bytes.read(range).ok_or(Unread::NotHeld);
        let is_large = whole.len() >= REMEMBERED_FROM_BYTES;
        if is_large && lock(&self.checked).get(&slot) == Some(&chunk.id) {
            return read(whole.start + slice.range().start..whole.start + slice.range().end);
        }
        let bytes = read(whole)?;
        if !has_id(&bytes) {
            return Err(Unread::Mismatch);
        }
        if is_large {
            lock(&self.checked).insert(slot, chunk.id);
        }
        Ok(match bytes {
            Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[slice.range()]),
            Cow::Owned(bytes) if bytes.len() == slice.range().len() => Cow::Owned(bytes),
            Cow::Owned(bytes) => Cow::Owned(bytes[slice.range()].to_vec()),
        })
    }

    /// A copy in scratch space, if there is room.
    pub fn keep_all(&self, scratch: &Arc<Scratch>, stay: Stay) -> Option<Self> {
        let bytes = scratch.keep(self.bytes.read(0..self.bytes())?, stay)?;
        let checked = Mutex::new(lock(&self.checked).clone());
        Some(Self { slots: self.slots.clone(), ends: self.ends.clone(), bytes, checked })
    }

    /// A copy of these slots, which are in rising order.
    pub fn keep_slots(&self, mut slots: Vec<u16>, scratch: &Arc<Scratch>, stay: Stay) -> Option<Self> {
        slots.retain(|&slot| self.range_of(slot).is_some());
        let ranges = || slots.iter().filter_map(|&slot| self.range_of(slot));
        let mut bytes = Vec::with_capacity(ranges().map(|range| range.len()).sum());
        let mut ends = Vec::with_capacity(slots.len());
        for range in ranges() {
            bytes.extend_from_slice(&self.bytes.read(range)?);
            ends.push(bytes.len() as u32);
        }
        let mut checked = lock(&self.checked).clone();
        checked.retain(|slot, _| slots.binary_search(slot).is_ok());
        Some(Self { slots: Some(slots), ends, bytes: scratch.keep(bytes.into(), stay)?, checked: Mutex::new(checked) })
    }
}
