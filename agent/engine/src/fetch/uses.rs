//! Up to which position the chunks of each frame are needed.
//!
//! The survey appends records to a log, whose full pages go to scratch space. A table of a fixed size has the newest
//! record for each hash of a frame, and each record names the one before it with the same hash. Records are appended in
//! the order of their positions, so a search goes back from the end of the tree, and stops at what has been passed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use holdfast_protocol::{FrameRef, PackId};

use crate::scratch::{Kept, Scratch, Stay};
use crate::tree::Entry;

const CHAINS: usize = 1 << 18;
const RECORD_BYTES: usize = PackId::LEN + 24;
const PAGE_BYTES: usize = 16_384 * RECORD_BYTES;
const SLOTS_PER_RECORD: u16 = u64::BITS as u16;
/// Uses that lie within this many bytes of each other share records, unless they would need more than so many.
const GROUP_BYTES: u64 = 8 << 20;
const GROUP_RECORDS: usize = 4096;

/// The position of `offset` in an entry that starts at the position `start`.
pub(crate) fn position_at(start: u64, entry: &Entry, offset: u64) -> u64 {
    start.saturating_add(offset - entry.key.offset)
}

/// Says that some slots of a frame are needed up to a position.
struct Record {
    frame: FrameRef,
    first_slot: u16,
    /// A bit for each slot from the first on.
    slots: u64,
    until: u64,
    /// The number of the record before it in its chain. Records count from 1, and 0 ends the chain.
    previous: u32,
}

impl Record {
    fn append_to(&self, page: &mut Vec<u8>) {
        page.extend(self.frame.pack.0);
        page.extend(self.frame.frame.to_le_bytes());
        page.extend(self.first_slot.to_le_bytes());
        page.extend(self.slots.to_le_bytes());
        page.extend(self.until.to_le_bytes());
        page.extend(self.previous.to_le_bytes());
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (pack, bytes) = bytes.split_first_chunk()?;
        let (frame, bytes) = bytes.split_first_chunk()?;
        let (first_slot, bytes) = bytes.split_first_chunk()?;
        let (slots, bytes) = bytes.split_first_chunk()?;
        let (until, bytes) = bytes.split_first_chunk()?;
        Some(Self {
            frame: FrameRef { pack: PackId(*pack), frame: u16::from_le_bytes(*frame) },
            first_slot: u16::from_le_bytes(*first_slot),
            slots: u64::from_le_bytes(*slots),
            until: u64::from_le_bytes(*until),
            previous: u32::from_le_bytes(*bytes.first_chunk()?),
        })
    }
}

/// What a survey has found.
pub(crate) struct Uses {
    /// The size of all the files.
    pub total_bytes: u64,
    hasher: RandomState,
    newest: Vec<u32>,
    /// `None` for one that found no room.
    full_pages: Vec<Option<Kept>>,
    last_page: Vec<u8>,
}

impl Uses {
    fn chain_of(&self, frame: FrameRef) -> usize {
        self.hasher.hash_one(frame) as usize % CHAINS
    }

    fn record(&self, number: u32) -> Option<Record> {
        let offset = u64::from(number.checked_sub(1)?) * RECORD_BYTES as u64;
        let start = (offset % PAGE_BYTES as u64) as usize;
        match self.full_pages.get((offset / PAGE_BYTES as u64) as usize) {
            Some(page) => Record::from_bytes(&page.as_ref()?.read(start..start + RECORD_BYTES)?),
            None => Record::from_bytes(self.last_page.get(start..)?),
        }
    }

    /// The slots of a frame that are needed after `position`, in rising order, and up to where. `None` if none is.
    pub fn after(&self, position: u64, frame: FrameRef) -> Option<(Vec<u16>, u64)> {
        let newest = self.record(self.newest[self.chain_of(frame)]);
        let chain = std::iter::successors(newest, |record| self.record(record.previous));
        let mut slots = BTreeSet::new();
        let mut until = None;
        for record in chain.take_while(|record| record.until > position).filter(|record| record.frame == frame) {
            until.get_or_insert(record.until);
            let bits = (0..SLOTS_PER_RECORD).filter(|bit| record.slots >> bit & 1 == 1);
            slots.extend(bits.map(|bit| record.first_slot + bit));
        }
        until.map(|until| (Vec::from_iter(slots), until))
    }
}

/// The first pass over the entries.
pub(crate) struct Survey {
    scratch: Arc<Scratch>,
    uses: Uses,
    records: u32,
    /// The slots and the position of each record that is not in the log yet, by its frame and its first slot.
    group: BTreeMap<(FrameRef, u16), (u64, u64)>,
    group_start: u64,
}

impl Survey {
    pub fn new(scratch: &Arc<Scratch>) -> Self {
        let uses = Uses {
            total_bytes: 0,
            hasher: RandomState::new(),
            newest: vec![0; CHAINS],
            full_pages: Vec::new(),
            last_page: Vec::new(),
        };
        Self { scratch: Arc::clone(scratch), uses, records: 0, group: BTreeMap::new(), group_start: 0 }
    }

    /// Takes the next entry, whose contents will be wanted.
    pub fn add(&mut self, entry: &Entry) {
        for (offset, extent) in entry.extents_with_offsets() {
            let until = position_at(self.uses.total_bytes, entry, offset).saturating_add(extent.length());
            for place in extent.slices().map(|slice| slice.chunk.place) {
                let bit = place.slot % SLOTS_PER_RECORD;
                let record = self.group.entry((place.frame_ref(), place.slot - bit)).or_default();
                *record = (record.0 | 1 << bit, until);
            }
            if until.saturating_sub(self.group_start) >= GROUP_BYTES || self.group.len() >= GROUP_RECORDS {
                self.close_group();
                self.group_start = until;
            }
        }
        self.pass(entry);
    }

    /// Takes the next entry, whose contents will not be wanted.
    pub fn pass(&mut self, entry: &Entry) {
        self.uses.total_bytes = position_at(self.uses.total_bytes, entry, entry.end());
    }

    pub fn finish(mut self) -> Uses {
        self.close_group();
        self.uses
    }

    fn close_group(&mut self) {
        let mut group = Vec::from_iter(std::mem::take(&mut self.group));
        group.sort_by_key(|&(_, (_, until))| until);
        for ((frame, first_slot), (slots, until)) in group {
            let Some(number) = self.records.checked_add(1) else { return };
            self.records = number;
            let chain = self.uses.chain_of(frame);
            let previous = std::mem::replace(&mut self.uses.newest[chain], number);
            Record { frame, first_slot, slots, until, previous }.append_to(&mut self.uses.last_page);
            if self.uses.last_page.len() == PAGE_BYTES {
                self.uses.full_pages.push(self.scratch.keep(self.uses.last_page[..].into(), Stay::Long));
                self.uses.last_page.clear();
            }
        }
    }
}
