//! The journal's objects in the bucket.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use holdfast_control::ports::{Clock, ListedVersion, Lock, ObjectKey, Objects, PortError};
use holdfast_plumbing::lock;
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Seconds, Timestamp, VaultId, paths};

use crate::cache;
use crate::error::{Error, Result, Unusable};
use crate::name::Name;

/// A base is written after [`Journal::entries_per_base`] entries, and one more for every so many bytes of the last
/// base. So on average it adds no more than this to each transaction.
const BASE_BYTES_PER_ENTRY: usize = 32 << 10;

/// Where a journal is.
pub struct Journal {
    /// The vault's objects, in a form that sets no locks. A PUT may replace an object.
    pub objects: Arc<dyn Objects>,
    pub vault: VaultId,
    /// The vault's address, by which a copy of the journal is told from the original.
    pub place: String,
    /// A folder for copies of the entries. It need not exist, and processes may share it.
    pub cache: Option<PathBuf>,
    pub clock: Arc<dyn Clock>,
    /// How far `clock` may be from the store's before this process must not write.
    pub clock_tolerance: Seconds,
    /// How many requests may be under way.
    pub concurrency: usize,
    pub entries_per_base: usize,
}

/// Names, each with its versions. A PUT that was repeated leaves several.
pub(crate) struct Listing(BTreeMap<Name, Vec<ListedVersion>>);

impl Listing {
    pub fn last(&self) -> Option<Name> {
        self.0.keys().next_back().copied()
    }

    /// When the last name was stored, by the store's clock.
    pub fn last_written(&self) -> Option<Timestamp> {
        Some(self.0.values().next_back()?.first()?.written)
    }

    pub fn newest_entry(&self) -> Option<Name> {
        self.0.keys().rfind(|name| name.is_entry()).copied()
    }

    /// The entries that a replica at `head` probably needs.
    fn entries_after(&self, head: Option<Name>) -> Vec<Name> {
        let base = self.0.keys().rfind(|name| name.is_base()).copied();
        self.0.keys().copied().filter(|&name| name.is_entry() && Some(name) > head && Some(name) >= base).collect()
    }
}

impl Journal {
    fn key(&self, name: impl std::fmt::Display) -> ObjectKey {
        ObjectKey { vault: self.vault, path: format!("{}{name}", paths::JOURNAL) }
    }

    pub(crate) fn is_base_due(&self, entries: usize, base_bytes: usize) -> bool {
        entries > self.entries_per_base + base_bytes / BASE_BYTES_PER_ENTRY
    }

    /// Lists at least the names from `first` on.
    pub(crate) fn list(&self, first: Option<Name>) -> Result<Listing> {
        let mut names = BTreeMap::<Name, Vec<ListedVersion>>::new();
        let mut after = first.and_then(|first| self.objects.cursor_after(&self.key(first.stem())));
        loop {
            let page = self.objects.list(self.vault, paths::JOURNAL, after.as_deref())?;
            for stored in page.items.into_iter().filter(|stored| stored.length.is_some()) {
                if let Some(name) = stored.path.strip_prefix(paths::JOURNAL).and_then(Name::parse) {
                    names.entry(name).or_default().push(stored);
                }
            }
            after = page.next;
            if after.is_none() {
                return Ok(Listing(names));
            }
        }
    }

    pub(crate) fn put(&self, name: Name, bytes: &[u8]) -> Result<()> {
        let unused = Lock { mode: LockMode::Governance, until: Timestamp(0) };
        match self.objects.put(&self.key(name), bytes, unused) {
            // A name is only ever written with the same bytes.
            Ok(_) | Err(PortError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn keep_copy(&self, name: Name, bytes: &[u8]) {
        if let Some(folder) = &self.cache {
            cache::write(folder, name, bytes);
        }
    }

    pub(crate) fn remove_copies_before(&self, base: Name) {
        if let Some(folder) = &self.cache {
            cache::remove_before(folder, base);
        }
    }

    pub(crate) fn read(&self, listing: &Listing, name: Name) -> Result<Vec<u8>> {
        if let Some(bytes) = self.cache.as_ref().and_then(|folder| cache::read(folder, name)) {
            return Ok(bytes);
        }
        let key = self.key(name);
        for stored in listing.0.get(&name).into_iter().flatten() {
            match self.objects.get(&key, &stored.version, None) {
                Ok(bytes) if name.matches(&bytes) => {
                    self.keep_copy(name, &bytes);
                    return Ok(bytes);
                }
                Ok(_) | Err(PortError::Missing | PortError::Unreadable(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(Unusable::Damaged(format!("{} is missing, or does not match its name", key.path)).into())
    }

    /// Reads at once what a walk from the newest entry back to `head` would read one by one. What fails is left to it.
    pub(crate) fn read_ahead(&self, listing: &Listing, head: Option<Name>) -> BTreeMap<Name, Vec<u8>> {
        let found = Mutex::new(BTreeMap::new());
        let _ = self.for_each(listing.entries_after(head), &|name| {
            self.read(listing, name).map(|bytes| drop(lock(&found).insert(name, bytes)))
        });
        std::mem::take(&mut lock(&found))
    }

    /// Deletes all that comes before a base that has been agreed.
    pub(crate) fn delete_before(&self, base: Name) -> Result<()> {
        let listing = self.list(None)?;
        self.for_each(listing.0.keys().copied().filter(|&name| name < base).rev().collect(), &|name| {
            let key = self.key(name);
            listing.0[&name].iter().try_for_each(|stored| match self.objects.delete(&key, &stored.version) {
                Err(PortError::Locked) => Err(Error::Failed(format!(
                    "the bucket's default retention keeps {} from being deleted; turn that off, since Holdfast sets its \
                     own locks",
                    key.path
                ))),
                deleted => Ok(deleted?),
            })
        })
    }

    /// Works through the names from the last, several at a time, and starts on no more after an error.
    fn for_each(&self, names: Vec<Name>, work: &(dyn Fn(Name) -> Result<()> + Sync)) -> Result<()> {
        let threads = self.concurrency.min(names.len());
        let left = Mutex::new(names);
        let result = Mutex::new(Ok(()));
        let next = || lock(&left).pop();
        let work_through = || {
            if let Err(error) = std::iter::from_fn(next).try_for_each(work) {
                lock(&left).clear();
                *lock(&result) = Err(error);
            }
        };
        if threads > 1 {
            self.clock.in_parallel(threads, &work_through)
        } else {
            work_through()
        }
        std::mem::replace(&mut lock(&result), Ok(()))
    }
}
