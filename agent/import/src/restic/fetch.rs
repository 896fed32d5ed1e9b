//! Fetches the blobs of files ahead of their use, and hands them out in the order in which they were asked for.
//!
//! A few megabytes of blobs make a *load*. Those that are neighbours in a pack are read with one request, and opened on
//! any core. Whatever that fails to give is left to [`Blobs`].

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use holdfast_engine::{Result, Task};
use zstd::bulk::Decompressor;

use super::blobs::Blobs;
use super::id::Id;
use super::index::Place;
use super::pack;

const LOAD_BYTES: u64 = 4 << 20;
const LOAD_BLOBS: usize = 2048;
const BYTES_UNDER_WAY: u64 = 24 << 20;
const LOADS_UNDER_WAY: usize = 8;
/// A gap of this size is cheaper to read than another request is.
const MAX_GAP_BYTES: u64 = 64 << 10;
const MAX_REQUEST_BYTES: u64 = 2 << 20;

/// A blob's bytes, or the damage that has cost them.
pub type Fetched = std::result::Result<Arc<Vec<u8>>, String>;

/// It gives those of its blobs that are sound.
type Request = Task<Vec<(Id, Vec<u8>)>>;

#[derive(Default)]
struct Load {
    /// In the order of their use. One may come many times.
    ids: VecDeque<Id>,
    /// Each blob once, until the load is started.
    places: HashMap<Id, Place>,
    plain_bytes: u64,
    requests: Vec<Request>,
}

#[derive(Default)]
pub struct Fetcher {
    /// What is in no load yet.
    wanted: VecDeque<Id>,
    filling: Load,
    under_way: VecDeque<Load>,
    /// The rest of the load that is being handed out, and its blobs.
    arrived_ids: VecDeque<Id>,
    arrived: HashMap<Id, Fetched>,
}

impl Fetcher {
    pub fn want(&mut self, blobs: &Blobs, ids: impl IntoIterator<Item = Id>) -> Result<()> {
        self.wanted.extend(ids);
        self.start_loads(blobs)
    }

    /// Whether more is wanted than can be under way.
    pub fn is_full(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Call it once for each id that was wanted.
    pub fn next(&mut self, blobs: &mut Blobs) -> Result<Fetched> {
        if self.arrived_ids.is_empty() {
            self.arrived.clear();
            let load = self.under_way.pop_front().unwrap_or_else(|| std::mem::take(&mut self.filling).started(blobs));
            self.start_loads(blobs)?;
            self.receive(blobs, load)?;
        }
        let id = self.arrived_ids.pop_front().expect("a blob is wanted before it is taken");
        Ok(self.arrived[&id].clone())
    }

    fn start_loads(&mut self, blobs: &Blobs) -> Result<()> {
        while self.under_way.len() < LOADS_UNDER_WAY
            && self.under_way.iter().map(|load| load.plain_bytes).sum::<u64>() < BYTES_UNDER_WAY
            && let Some(id) = self.wanted.pop_front()
        {
            let load = &mut self.filling;
            load.ids.push_back(id);
            if !load.places.contains_key(&id)
                && let Some(place) = blobs.index.places(id)?.pop()
            {
                load.places.insert(id, place);
                load.plain_bytes += place.plain_bytes();
            }
            if load.plain_bytes >= LOAD_BYTES || load.ids.len() >= LOAD_BLOBS {
                self.under_way.push_back(std::mem::take(load).started(blobs));
            }
        }
        Ok(())
    }

    fn receive(&mut self, blobs: &mut Blobs, load: Load) -> Result<()> {
        let read = load.requests.into_iter().flat_map(Task::wait);
        self.arrived.extend(read.map(|(id, bytes)| (id, Ok(Arc::new(bytes)))));
        let mut lacking = Vec::from_iter(load.ids.iter().copied().filter(|id| !self.arrived.contains_key(id)));
        lacking.sort_unstable();
        lacking.dedup();
        for (&id, result) in lacking.iter().zip(blobs.contents(&lacking)?) {
            self.arrived.insert(id, result.map(Arc::new).map_err(|damage| damage.to_string()));
        }
        self.arrived_ids = load.ids;
        Ok(())
    }
}

impl Load {
    fn started(mut self, blobs: &Blobs) -> Self {
        let mut places = Vec::from_iter(self.places.drain());
        places.sort_unstable_by_key(|&(_, place)| place);
        let mut rest = &places[..];
        while let Some(neighbours) = rest.split_off(..count_neighbours(rest)).filter(|taken| !taken.is_empty()) {
            self.requests.push(request(blobs, neighbours.to_vec()));
        }
        self
    }
}

/// How many of the sorted blobs share a request with the first.
fn count_neighbours(blobs: &[(Id, Place)]) -> usize {
    let Some((_, first)) = blobs.first() else { return 0 };
    let goes_on = |pair: &&[(Id, Place)]| {
        let (last, next) = (pair[0].1, pair[1].1);
        next.pack == first.pack
            && next.range().start <= last.range().end + MAX_GAP_BYTES
            && next.range().end <= first.range().start + MAX_REQUEST_BYTES
    };
    1 + blobs.windows(2).take_while(goes_on).count()
}

fn request(blobs: &Blobs, neighbours: Vec<(Id, Place)>) -> Request {
    let (files, cpu) = (Arc::clone(&blobs.files), blobs.workers.cpu.clone());
    blobs.workers.io.spawn(move || {
        let (first, last) = (neighbours[0].1, neighbours[neighbours.len() - 1].1);
        let start = first.range().start;
        let Ok(Some(mut read)) = pack::read_range(&files, first.pack, start..last.range().end) else {
            return Vec::new();
        };
        let open_all = move || {
            let mut zstd = Decompressor::default();
            let open = |(id, place)| {
                pack::open_blob(&files.key, &mut zstd, (id, place), &mut read, start).ok().map(|bytes| (id, bytes))
            };
            neighbours.into_iter().filter_map(open).collect()
        };
        cpu.spawn(open_all).wait()
    })
}
