//! The control plane over a bucket's journal, and the transport to it.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use holdfast_aws::WritableBucket;
use holdfast_control::ports::{Objects, Ports, SystemClock};
use holdfast_control::{Caller, Control, Options};
use holdfast_engine::{Client, Http, LinkLimits, Transport};
use holdfast_journal::{Journal, SharedCatalog, SharedObjects};
use holdfast_local::{IndexCache, TempScratch};
use holdfast_protocol::api::{ApiError, Signed};
use holdfast_protocol::{Digest, Seconds, Token, VaultId};

use crate::session::Session;
use crate::temporary_catalog::S3_REQUESTS;

/// That is about four backups, after which a machine with no cache reads one base in their place.
const ENTRIES_PER_BASE: usize = 64;
/// Signed uploads fail well before a clock is this far off.
const CLOCK_TOLERANCE: Seconds = Seconds::hours(1);

#[derive(Clone)]
pub struct SharedPlane {
    pub vault: VaultId,
    pub control: Control,
    pub catalog: Arc<SharedCatalog>,
    pub has_locks: bool,
}

impl SharedPlane {
    /// It makes no request yet.
    pub fn new(session: &Session, bucket: WritableBucket, vault: VaultId) -> Result<Self> {
        let place = bucket.place.to_string();
        let cache = session.home.cache.join(format!("bucket-{vault}-{:.8}", Digest::of(place.as_bytes())));
        let catalog = Arc::new(SharedCatalog::new(Journal {
            objects: Arc::new(bucket.journal),
            vault,
            place,
            cache: Some(cache.join("catalog")),
            clock: Arc::new(SystemClock),
            clock_tolerance: CLOCK_TOLERANCE,
            concurrency: S3_REQUESTS,
            entries_per_base: ENTRIES_PER_BASE,
        }));
        let has_locks = bucket.objects.locks();
        let objects = Arc::new(SharedObjects { store: Arc::new(bucket.objects), catalog: Arc::clone(&catalog) });
        let index = Arc::new(IndexCache::new(&cache));
        let ports = holdfast_local::ports_with(objects, catalog.clone(), index, TempScratch::new()?);
        let options = Options { is_shared: true, ..Options::default() };
        Ok(Self {
            vault,
            control: Control::new(Ports { concurrency: S3_REQUESTS, ..ports }, options),
            catalog,
            has_locks,
        })
    }

    /// Without a token the caller is the owner: whoever can write to the bucket could delete the vault anyway.
    pub fn client(&self, session: &Session, token: Option<Token>) -> Client {
        // Signed URLs need neither an API nor a token.
        session.client(SharedTransport { plane: self.clone(), token, storage: Http::new("", Token::new("")) })
    }
}

struct SharedTransport {
    plane: SharedPlane,
    token: Option<Token>,
    storage: Http,
}

impl Transport for SharedTransport {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        let caller = self.token.as_ref().map_or(Caller::Owner, |token| Caller::Bearer(token.reveal()));
        self.plane.control.call(self.plane.vault, name, caller, body)
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        self.storage.put(to, parts)
    }

    fn put_stream(&self, to: &Signed, length: u64, body: &mut dyn Read) -> Result<(), ApiError> {
        self.storage.put_stream(to, length, body)
    }

    /// If another machine has moved the pack, the next call must know where to.
    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.storage.get(from, range).inspect_err(|_| self.plane.catalog.note_look_at_objects())
    }

    fn use_limits(&mut self, link: &Arc<LinkLimits>) {
        self.storage.use_limits(link);
    }
}
