//! The bucket as one of the machines sees it.

use std::ops::Range;
use std::sync::Arc;

use holdfast_control::ports::{Clock, Head, ListedVersion, Lock, ObjectKey, Objects, Page, PortError, Result, Version};
use holdfast_memory::Memory;
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::{Seconds, VaultId, paths};

use crate::actors::{Request, request, run_function};
use crate::faults::{labelled, scheduled_call};

/// Each request waits for the scheduler. A PUT that fails may arrive at any time later.
pub struct ScheduledStore(pub Memory);

pub fn new_bucket(seed: u64, locks: bool) -> Memory {
    let memory = if locks { Memory::new(seed) } else { Memory::without_locks(seed) };
    memory.bucket.ignore_conditions();
    memory
}

fn call<T>(verb: &str, path: &str, writes: bool, make: impl Fn() -> Result<T>) -> Result<T> {
    let label = format!("{verb} {}", path.split('/').next().unwrap_or_default());
    scheduled_call(labelled(&label, path.to_owned(), writes), |_| make())
}

fn is_claim(stored: &ListedVersion) -> bool {
    stored.path.matches('-').count() == 1
}

impl ScheduledStore {
    fn happens(&self, one_in: u64) -> bool {
        self.0.environment.random().is_multiple_of(one_in)
    }

    fn list_now(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        call("list", prefix, false, || self.0.bucket.list(vault, prefix, after))
    }
}

impl Objects for ScheduledStore {
    fn locks(&self) -> bool {
        self.0.bucket.locks()
    }

    fn put(&self, key: &ObjectKey, bytes: &[u8], lock: Lock) -> Result<Version> {
        let stored = call("put", &key.path, true, || self.0.bucket.put(key, bytes, lock));
        if matches!(stored, Err(PortError::Transient(_))) && self.happens(2) {
            let (bucket, key, bytes) = (Arc::clone(&self.0.bucket), key.clone(), bytes.to_vec());
            let arrive = move || call("put late", &key.path, true, || bucket.put(&key, &bytes, lock));
            request(Request::Spawn(Box::new(move || drop(run_function(arrive)))));
        }
        stored
    }

    fn head(&self, key: &ObjectKey, version: Option<&Version>) -> Result<Head> {
        call("head", &key.path, false, || self.0.bucket.head(key, version))
    }

    fn get(&self, key: &ObjectKey, version: &Version, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        call("read", &key.path, false, || self.0.bucket.get(key, version, range.clone()))
    }

    fn extend_lock(&self, key: &ObjectKey, version: &Version, lock: Lock) -> Result<()> {
        call("extend", &key.path, true, || self.0.bucket.extend_lock(key, version, lock))
    }

    fn delete(&self, key: &ObjectKey, version: &Version) -> Result<()> {
        call("delete", &key.path, true, || self.0.bucket.delete(key, version))
    }

    /// A listing need not be made in one moment, so some also show entries of the journal that came after a claim which
    /// they lack.
    fn list(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        let mut page = self.list_now(vault, prefix, after)?;
        if prefix == paths::JOURNAL && self.happens(3) {
            let later = self.list_now(vault, prefix, after)?;
            page.items.extend(later.items.into_iter().filter(|stored| !is_claim(stored)));
        }
        Ok(page)
    }

    fn cursor_after(&self, key: &ObjectKey) -> Option<String> {
        self.0.bucket.cursor_after(key)
    }

    fn vaults(&self) -> Result<Vec<VaultId>> {
        self.0.bucket.vaults()
    }

    fn sign_put(&self, key: &ObjectKey, length: u64, checksum: Checksum, lock: Lock, valid: Seconds) -> Result<Signed> {
        self.0.bucket.sign_put(key, length, checksum, lock, valid)
    }

    fn sign_get(&self, key: &ObjectKey, version: &Version, valid: Seconds) -> Result<Signed> {
        self.0.bucket.sign_get(key, version, valid)
    }
}
