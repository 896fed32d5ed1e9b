//! A vault's objects, for a process whose catalog is shared.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use holdfast_control::ports::{Head, ListedVersion, Lock, ObjectKey, Objects, Page, PortError, Result, Version};
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::{Seconds, VaultId};

use crate::catalog::SharedCatalog;

/// It tells the catalog when to catch up, and does without conditional writes. Looking before a PUT does not keep two
/// processes from writing one path, so the control plane must be given `Options::is_shared`.
pub struct SharedObjects {
    /// A PUT may replace an object.
    pub store: Arc<dyn Objects>,
    pub catalog: Arc<SharedCatalog>,
}

impl SharedObjects {
    fn noted<T>(&self, result: Result<T>) -> Result<T> {
        self.catalog.note_look_at_objects();
        result
    }

    /// That a version can still be read tells nothing of what others have done.
    fn noted_if_failed<T>(&self, result: Result<T>) -> Result<T> {
        if result.is_err() { self.noted(result) } else { result }
    }
}

impl Objects for SharedObjects {
    fn locks(&self) -> bool {
        self.store.locks()
    }

    fn is_metered(&self) -> bool {
        self.store.is_metered()
    }

    fn put(&self, key: &ObjectKey, bytes: &[u8], lock: Lock) -> Result<Version> {
        self.catalog.check_may_write()?;
        self.noted(match self.store.head(key, None) {
            Err(PortError::Missing) => self.store.put(key, bytes, lock),
            Ok(_) => Err(PortError::Conflict),
            Err(error) => Err(error),
        })
    }

    fn head(&self, key: &ObjectKey, version: Option<&Version>) -> Result<Head> {
        self.noted(self.store.head(key, version))
    }

    fn get(&self, key: &ObjectKey, version: &Version, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        self.noted_if_failed(self.store.get(key, version, range))
    }

    fn stream(&self, key: &ObjectKey, version: &Version, range: Range<u64>) -> Result<Option<Box<dyn Read + '_>>> {
        self.noted_if_failed(self.store.stream(key, version, range))
    }

    fn extend_lock(&self, key: &ObjectKey, version: &Version, lock: Lock) -> Result<()> {
        self.noted(self.store.extend_lock(key, version, lock))
    }

    fn delete(&self, key: &ObjectKey, version: &Version) -> Result<()> {
        self.catalog.check_may_write()?;
        self.noted(self.store.delete(key, version))
    }

    fn list(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        self.noted(self.store.list(vault, prefix, after))
    }

    fn cursor_after(&self, key: &ObjectKey) -> Option<String> {
        self.store.cursor_after(key)
    }

    /// The bucket may hold others, of which this catalog knows nothing.
    fn vaults(&self) -> Result<Vec<VaultId>> {
        Ok(Vec::new())
    }

    fn sign_put(&self, key: &ObjectKey, length: u64, checksum: Checksum, lock: Lock, valid: Seconds) -> Result<Signed> {
        self.catalog.check_may_write()?;
        self.store.sign_put(key, length, checksum, lock, valid)
    }

    fn sign_get(&self, key: &ObjectKey, version: &Version, valid: Seconds) -> Result<Signed> {
        self.store.sign_get(key, version, valid)
    }
}
