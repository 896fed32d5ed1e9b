//! Finds out which chunks the vault has, many at a time and with several lookups under way.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use holdfast_protocol::api::{Call, Lookup, MAX_LOOKUP_CHUNKS, STACK_LOOKUP_BYTES};
use holdfast_protocol::{ChunkId, Place};

use super::batch::{Batch, Item, ReadChunk};
use super::run::Run;
use super::space::Leaving;
use crate::client::bad_reply;
use crate::tree::{ChunkRef, Extent};
use crate::{Result, Task};

/// A folder's calls cost nothing and take no time, so nothing is gathered for them.
const FOR_A_FOLDER: Limits = Limits { group_bytes: 0, held_bytes: 16 << 20 };
const BESIDE_PACKS_IN_MEMORY: Limits = Limits { group_bytes: 8 << 20, held_bytes: 24 << 20 };
/// This takes 16 MiB more, which is less than packs free by waiting on the disk.
const BESIDE_PACKS_ON_DISK: Limits = Limits { group_bytes: STACK_LOOKUP_BYTES, held_bytes: 40 << 20 };
const LOOKUPS_UNDER_WAY: usize = 2;
/// How many answered batches are passed on for each that comes. If a large group went all at once, the source would
/// stand still meanwhile.
const BATCHES_AT_ONCE: usize = 2;
/// What a table of 2^17 slots holds without growing.
const RECENT_CHUNKS: usize = 114_688;
const FORGOTTEN_BITS: usize = 1 << 24;

/// Gathering batches saves calls, and costs memory.
struct Limits {
    /// How much is gathered for one lookup.
    group_bytes: usize,
    /// How much may wait in all. Reading goes on up to this while a group waits for its answer.
    held_bytes: usize,
}

/// The places of the chunks last seen. Older ones have been checkpointed by then, so the index has them.
#[derive(Default)]
pub(super) struct RecentChunks {
    newer: HashMap<ChunkId, Place>,
    older: HashMap<ChunkId, Place>,
    /// A Bloom filter of the chunks that have left both tables. If the vault was empty at the start, it can have no
    /// others.
    forgotten: Vec<u8>,
}

/// Two bits of the filter, as bytes and masks. An id is a keyed hash already.
fn filter_bits(ChunkId(id): ChunkId) -> [(usize, u8); 2] {
    [4, 8].map(|at| {
        let bit = u32::from_be_bytes([id[at], id[at + 1], id[at + 2], id[at + 3]]) as usize % FORGOTTEN_BITS;
        (bit / 8, 1 << (bit % 8))
    })
}

impl RecentChunks {
    pub fn get(&self, id: ChunkId) -> Option<Place> {
        self.newer.get(&id).or_else(|| self.older.get(&id)).copied()
    }

    pub fn insert(&mut self, id: ChunkId, place: Place) {
        if self.newer.len() == RECENT_CHUNKS {
            self.forgotten.resize(FORGOTTEN_BITS / 8, 0);
            for (byte, mask) in self.older.drain().flat_map(|(id, _)| filter_bits(id)) {
                self.forgotten[byte] |= mask;
            }
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        self.newer.insert(id, place);
    }

    fn may_have_forgotten(&self, id: ChunkId) -> bool {
        filter_bits(id).into_iter().all(|(byte, mask)| self.forgotten.get(byte).is_some_and(|byte| byte & mask != 0))
    }
}

type FoundChunks = Vec<(ChunkId, Place)>;
type LookupTask = Task<Result<FoundChunks>>;

/// A batch, and where the vault has chunks of it or of the batches that follow.
pub(super) struct LookedUp {
    pub batch: Batch,
    pub found: FoundChunks,
}

/// The batches that one lookup is about.
struct Group {
    batches: VecDeque<Batch>,
    /// `None` if there was nothing to ask, or the answer has been passed on.
    lookup: Option<LookupTask>,
}

pub(super) struct Lookups {
    run: Arc<Run>,
    gathered: VecDeque<Batch>,
    gathered_bytes: usize,
    unknown: Vec<ChunkId>,
    groups: VecDeque<Group>,
    /// The memory that all the batches here take.
    held_bytes: usize,
    /// How many batches in a row have been passed on.
    passed_on: usize,
}

impl Lookups {
    pub fn new(run: &Arc<Run>) -> Self {
        Self {
            run: Arc::clone(run),
            gathered: VecDeque::new(),
            gathered_bytes: 0,
            unknown: Vec::new(),
            groups: VecDeque::new(),
            held_bytes: 0,
            passed_on: 0,
        }
    }

    fn limits(&self) -> Limits {
        if self.run.client.is_local() {
            FOR_A_FOLDER
        } else if self.run.data_packs.are_spooled() {
            BESIDE_PACKS_ON_DISK
        } else {
            BESIDE_PACKS_IN_MEMORY
        }
    }

    pub fn push(&mut self, mut batch: Batch, recent: &RecentChunks) {
        place_known_chunks(&mut batch, recent, &self.run.leaving);
        let may_be_stored = |&id: &ChunkId| !self.run.lease.empty || recent.may_have_forgotten(id);
        let unknown = Vec::from_iter(batch.chunk_ids().filter(may_be_stored));
        // A stack finds chunks by their neighbours, so those that were read together go in the same call.
        if self.unknown.len() + unknown.len() > MAX_LOOKUP_CHUNKS {
            self.start_lookup();
        }
        self.unknown.extend(unknown);
        let bytes = batch.bytes_in_memory();
        self.gathered_bytes += bytes;
        self.held_bytes += bytes;
        self.gathered.push_back(batch);
        if self.unknown.is_empty() || self.gathered_bytes >= self.limits().group_bytes {
            self.start_lookup();
        }
    }

    /// Looks up the chunks that have been gathered, however few.
    pub fn start_lookup(&mut self) {
        if self.gathered.is_empty() {
            return;
        }
        let run = Arc::clone(&self.run);
        let mut unknown = std::mem::take(&mut self.unknown);
        unknown.sort_unstable();
        unknown.dedup();
        let lookup = (!unknown.is_empty()).then(|| self.run.workers.io.spawn(move || look_up(&run, &unknown)));
        self.groups.push_back(Group { batches: std::mem::take(&mut self.gathered), lookup });
        self.gathered_bytes = 0;
    }

    /// The oldest batch, if its lookup has finished and it is its turn. It waits for the lookup when too much is held
    /// or under way, or with `drain`.
    pub fn pop(&mut self, drain: bool) -> Result<Option<LookedUp>> {
        let under_way = self.groups.iter().filter(|group| group.lookup.is_some()).count();
        let must_wait = drain || under_way > LOOKUPS_UNDER_WAY || self.held_bytes > self.limits().held_bytes;
        let has_turn = self.passed_on < BATCHES_AT_ONCE;
        let may_go = |group: &&mut Group| must_wait || has_turn && group.lookup.as_ref().is_none_or(Task::is_ready);
        let Some(group) = self.groups.front_mut().filter(may_go) else {
            self.passed_on = 0;
            return Ok(None);
        };
        let found = group.lookup.take().map_or(Ok(Vec::new()), Task::wait)?;
        let batch = group.batches.pop_front().expect("no group is empty");
        self.groups.pop_front_if(|group| group.batches.is_empty());
        self.held_bytes -= batch.bytes_in_memory();
        self.passed_on += 1;
        Ok(Some(LookedUp { batch, found }))
    }
}

/// Settles the chunks whose places are known already. If that is all of them, the batch need not hold its data.
fn place_known_chunks(batch: &mut Batch, recent: &RecentChunks, leaving: &Leaving) {
    for item in &mut batch.items {
        if let Item::Chunk(ReadChunk { id, range, remembered, .. }) = item
            && let Some(place) = recent.get(*id)
            && !leaving.contains(place.frame_ref())
        {
            let chunk = ChunkRef { id: *id, length: range.len() as u32, place };
            *item = Item::Stored(Extent::Chunk(chunk), std::mem::take(remembered));
        }
    }
    if !batch.needs_data() {
        batch.data = Vec::new();
    }
}

fn look_up(run: &Run, ids: &[ChunkId]) -> Result<FoundChunks> {
    let mut found = Vec::new();
    for chunks in ids.chunks(MAX_LOOKUP_CHUNKS) {
        let places = run.client.call(&Lookup { lease: run.lease.id, chunks: chunks.to_vec() })?;
        if places.len() != chunks.len() {
            return Err(bad_reply(Lookup::NAME, "it has the wrong number of places"));
        }
        found.extend(chunks.iter().zip(places).filter_map(|(&id, place)| Some((id, place?))));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::PackId;

    use super::*;

    #[test]
    fn a_forgotten_chunk_is_always_asked_about_and_a_new_one_seldom() {
        let id = |number: usize| ChunkId::from_hash(blake3::hash(&number.to_be_bytes()));
        let mut recent = RecentChunks::default();
        for number in 0..=2 * RECENT_CHUNKS {
            recent.insert(id(number), Place { pack: PackId::default(), frame: 0, slot: 0 });
        }
        assert!((0..RECENT_CHUNKS).map(id).all(|id| recent.get(id).is_none() && recent.may_have_forgotten(id)));
        assert!((0..10_000).filter(|number| recent.may_have_forgotten(id(usize::MAX - number))).count() < 20);
    }
}
