//! Measuring what a sampled chunk index loses of dedup, with the real agent and control plane over ports in memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use holdfast_control::{Options, Sampling};
use holdfast_engine::backup::{self, Saved, Source};
use holdfast_engine::tree::{Cursor, TreePath};
use holdfast_engine::{Result, Transport, Workers};
use holdfast_memory::Memory;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{ApiError, Call, Lookup, Signed};
use holdfast_protocol::records::Settings;

use crate::setup::{self, Connection, HOST_KEYS};

/// How often the lookups of one backup made each call on a port, such as `objects.get`. `lookup` counts themselves.
pub type Requests = BTreeMap<&'static str, u64>;

struct CountingLookups {
    connection: Connection,
    requests: Arc<Mutex<Requests>>,
}

impl Transport for CountingLookups {
    fn call(&self, name: &str, body: &[u8]) -> std::result::Result<Vec<u8>, ApiError> {
        let environment = &self.connection.memory.environment;
        environment.take_calls();
        let reply = self.connection.call(name, body);
        if name == Lookup::NAME {
            let mut requests = self.requests.lock().expect("no holder panics");
            for (call, count) in environment.take_calls().into_iter().chain([(Lookup::NAME, 1)]) {
                *requests.entry(call).or_default() += count;
            }
        }
        reply
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> std::result::Result<(), ApiError> {
        self.connection.put(to, parts)
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> std::result::Result<Vec<u8>, ApiError> {
        self.connection.get(from, range)
    }
}

/// A vault that hosts back up to, one after another.
pub struct SharedVault {
    pub owner: Connection,
}

impl SharedVault {
    pub fn new(sampling: Option<Sampling>, settings: Settings, hosts: usize) -> Result<Self> {
        let owner = Connection::owner(&Memory::new(1), Options { sampling, ..Options::default() });
        owner.create_vault(settings, hosts)?;
        Ok(Self { owner })
    }

    pub fn back_up(
        &self,
        host: usize,
        source: &mut dyn Source,
        options: &backup::Options,
    ) -> Result<(Saved, Requests)> {
        self.owner.memory.environment.advance(Seconds(1));
        let requests = Arc::<Mutex<Requests>>::default();
        let client =
            setup::client(CountingLookups { connection: self.owner.as_host(host), requests: requests.clone() });
        let saved = backup::backup(&client, &Workers::inline(), &HOST_KEYS, source, options)?;
        let requests = requests.lock().expect("no holder panics").clone();
        Ok((saved, requests))
    }

    pub fn index_rows(&self) -> usize {
        self.owner.memory.table.contents().chunks.len()
    }

    /// The size of a snapshot's distinct chunks, which is what its host would have stored in a vault of its own.
    pub fn distinct_bytes(&self, saved: &Saved) -> Result<u64> {
        let reader = self.owner.reader();
        let mut lengths = HashMap::new();
        for listed in reader.client.snapshots()?.iter().filter(|listed| listed.snapshot.id == saved.snapshot) {
            for entry in Cursor::open(&reader, &reader.root(&listed.snapshot)?.tree, &TreePath::root())? {
                let entry = entry.map_err(|lost| lost.error)?;
                lengths.extend(entry.stored_chunks().map(|chunk| (chunk.id, u64::from(chunk.length))));
            }
        }
        Ok(lengths.values().sum())
    }
}
