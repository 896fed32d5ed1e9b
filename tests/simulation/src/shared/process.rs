//! A machine, and one command on it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdfast_control::ports::{Clock, Objects, Ports};
use holdfast_control::{Control, Options};
use holdfast_engine::{Client, Transport};
use holdfast_journal::{Journal, SharedCatalog, SharedObjects};
use holdfast_memory::{Environment, Memory, Table};
use holdfast_protocol::api::{ApiError, Signed};
use holdfast_protocol::{Seconds, Timestamp};

use super::store::ScheduledStore;
use crate::cloud::Network;
use crate::setup::{self, Connection, VAULT};

/// Few, so that bases are written and entries deleted all the time.
const ENTRIES_PER_BASE: usize = 6;
/// Wide, so that some wrong clocks are refused and others show that no safety rests on that.
const CLOCK_TOLERANCE: Seconds = Seconds::days(35);

#[derive(Clone)]
pub struct Machine {
    /// The bucket, and the true time.
    pub world: Memory,
    /// Where it keeps the journal's entries and its backups' cache.
    pub home: Option<PathBuf>,
    pub index: Arc<Table>,
    /// How far its clock is ahead, in milliseconds.
    pub clock_error: i64,
}

struct MachineClock(Arc<Environment>, i64);

impl Clock for MachineClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.0.now().0 + self.1)
    }

    fn sleep(&self, period: Duration) {
        self.0.sleep(period);
    }

    fn random(&self) -> u64 {
        self.0.random()
    }
}

/// It shares nothing with other processes but the bucket and its machine's caches.
pub struct Process {
    pub catalog: Arc<SharedCatalog>,
    pub objects: Arc<SharedObjects>,
    pub owner: Connection,
    is_scheduled: bool,
}

impl Machine {
    /// One that has no caches, and the right time.
    pub fn new(world: &Memory) -> Self {
        Self { world: world.clone(), home: None, index: Memory::new(0).table, clock_error: 0 }
    }

    /// Only an actor can use a process that `is_scheduled`. Nothing goes wrong for any other.
    pub fn start(&self, is_scheduled: bool) -> Process {
        let world = &self.world;
        let store: Arc<dyn Objects> =
            if is_scheduled { Arc::new(ScheduledStore(world.clone())) } else { world.bucket.clone() };
        let clock = Arc::new(MachineClock(world.environment.clone(), self.clock_error));
        let catalog = Arc::new(SharedCatalog::new(Journal {
            objects: store.clone(),
            vault: VAULT,
            place: "s3://bucket".to_owned(),
            cache: self.home.as_ref().map(|home| home.join("journal")),
            clock: clock.clone(),
            clock_tolerance: CLOCK_TOLERANCE,
            concurrency: 1,
            entries_per_base: ENTRIES_PER_BASE,
        }));
        let objects = Arc::new(SharedObjects { store, catalog: catalog.clone() });
        let ports = Ports {
            objects: objects.clone(),
            catalog: catalog.clone(),
            index: self.index.clone(),
            clock,
            ..Memory::new(0).ports()
        };
        let options = Options { is_shared: true, min_compaction_bytes: 1, ..Options::default() };
        let owner = Connection { control: Control::new(ports, options.clone()), ..Connection::owner(world, options) };
        Process { catalog, objects, owner, is_scheduled }
    }
}

impl Process {
    /// As a host, or as the owner.
    pub fn client(&self, host: Option<usize>) -> Client {
        let connection = host.map_or_else(|| self.owner.clone(), |host| self.owner.as_host(host));
        if self.is_scheduled {
            return setup::client(Direct(Network::new(connection), self.catalog.clone()));
        }
        setup::client(connection)
    }
}

/// The agent's own transfers, which go past the control plane.
struct Direct(Network, Arc<SharedCatalog>);

impl Transport for Direct {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        self.0.call(name, body)
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        self.0.put(to, parts)
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.0.get(from, range).inspect_err(|_| self.1.note_look_at_objects())
    }

    fn pause(&self, _: Duration) {}
}
