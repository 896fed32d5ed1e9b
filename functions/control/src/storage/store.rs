//! One vault's view of the ports, with retries and bounded concurrency.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_protocol::{Seconds, Timestamp, VaultId};

use super::keys::Key;
use super::partitions::{self, Query};
use super::rows::{Layout, VaultRow};
use super::table::{Rows, Table, decode, unreadable_row};
use crate::base::error::{About, Result};
use crate::base::options::Options;
use crate::base::ports::{
    self, Batch, Head, ListedVersion, MAX_BATCH_KEYS, ObjectKey, Page, PortError, Ports, Row, RowKey, RowPage, Version,
};

/// What belongs to no one vault, such as the list of vaults, is filed under this id.
pub const NO_VAULT: VaultId = VaultId([0; VaultId::LEN]);
const TRIES: u32 = 4;
/// No record is longer, so reading one never takes more memory, whatever has been put in its place.
pub const MAX_RECORD_BYTES: u64 = 320 << 10;
/// How long a signed request stays good.
pub const URL_LIFETIME: Seconds = Seconds(15 * 60);
/// A signed PUT may begin just before it expires, and is given as long again to end.
pub const UPLOAD_ARRIVES_WITHIN: Seconds = Seconds(2 * URL_LIFETIME.0);
pub const CATALOG: &str = "the catalog";
/// How often in a row a batch may come back with nothing done.
const IDLE_TRIES: u32 = 10;

/// The ports, as one vault uses them. The catalog need not know the vault.
#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub ports: &'a Ports,
    pub options: &'a Options,
    pub id: VaultId,
    /// When a step of a workflow must hand back how far it has got. A call has none.
    pub deadline: Option<Timestamp>,
    /// The vault's layout, if its row has been read.
    pub layout: Option<Layout>,
}

/// A row, and the key under which it lies.
pub struct Found {
    pub key: RowKey,
    pub row: Row,
}

impl Store<'_> {
    /// The same ports, for another vault.
    pub fn for_vault(&self, id: VaultId) -> Self {
        Self { id, layout: None, ..*self }
    }

    pub fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    /// Whether the step must begin no more work. Ask only after some is done, so that every step gets further.
    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.now() >= deadline)
    }

    pub fn random(&self) -> u64 {
        self.ports.clock.random()
    }

    pub fn has_locks(&self) -> bool {
        self.ports.objects.locks()
    }

    pub fn rows_per_step(&self) -> usize {
        self.options.rows_per_step.max(1)
    }

    /// Waits a random while, up to 20 ms at first and up to 1.3 s in the end.
    pub fn back_off(&self, attempt: u32) {
        self.ports.clock.sleep(Duration::from_millis(1 + self.random() % (20 << attempt.min(6))));
    }

    /// Makes a port call, and repeats it a few times while its failure is transient.
    pub fn retry<T>(&self, mut call: impl FnMut() -> ports::Result<T>) -> ports::Result<T> {
        for attempt in 1..TRIES {
            match call() {
                Err(PortError::Transient(_)) => self.wait_to_retry(attempt),
                other => return other,
            }
        }
        call()
    }

    fn wait_to_retry(&self, attempt: u32) {
        // The error's text is left out, since it may hold a URL.
        tracing::info!(vault = %self.id, attempt, "the store failed for now; trying again");
        self.back_off(attempt);
    }

    /// Maps `items` in order, several at a time, and starts no more after an error.
    pub fn map_parallel<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
        let threads = self.ports.concurrency.min(items.len());
        if threads <= 1 {
            return items.iter().map(work).collect();
        }
        let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
        run_in_threads(self.ports, threads, items.len(), &|at| {
            let result = work(&items[at]);
            let succeeded = result.is_ok();
            *results[at].lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
            succeeded
        });
        // Items are started in order, so any that were left out come after the error.
        results.into_iter().filter_map(|result| result.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
    }

    /// For rows that held what must not linger, once they are deleted.
    pub fn erase_history(&self) -> Result<()> {
        self.retry(|| self.ports.catalog.erase_history()).about(CATALOG)
    }

    pub fn key(&self, path: &str) -> ObjectKey {
        ObjectKey { vault: self.id, path: path.to_owned() }
    }

    /// `None` if the version is not there.
    pub fn head(&self, path: &str, version: Option<&Version>) -> Result<Option<Head>> {
        match self.retry(|| self.ports.objects.head(&self.key(path), version)) {
            Err(PortError::Missing) => Ok(None),
            other => other.map(Some).about(path),
        }
    }

    /// Reads a range of a version. The result may be short. A version that is not there counts as damage.
    pub fn read(&self, path: &str, version: &Version, range: Range<u64>) -> Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        self.retry(|| self.ports.objects.get(&self.key(path), version, Some(range.clone()))).about(path)
    }

    pub fn read_record(&self, path: &str, version: &Version) -> Result<Vec<u8>> {
        self.read(path, version, 0..MAX_RECORD_BYTES)
    }

    pub fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        self.retry(|| self.ports.objects.list(self.id, prefix, after)).about(format_args!("listing {prefix}"))
    }

    /// The versions and delete markers of one path, oldest first.
    pub fn versions(&self, path: &str) -> Result<Vec<ListedVersion>> {
        let mut versions = Vec::new();
        let mut after = None;
        loop {
            let page = self.list(path, after.as_deref())?;
            let passed = page.items.iter().any(|stored| stored.path != path);
            versions.extend(page.items.into_iter().filter(|stored| stored.path == path));
            after = page.next;
            if passed || after.is_none() {
                versions.reverse();
                return Ok(versions);
            }
        }
    }

    fn partition<T: Table>(&self, part: &[u8]) -> Vec<u8> {
        [&[T::TAG][..], &self.id.0, part].concat()
    }

    pub(super) fn row_key<T: Table>(&self, key: &T::Key) -> RowKey {
        partitions::spread(RowKey { partition: self.partition::<T>(&key.part()), sort: key.sort() })
    }

    pub(super) fn layout(&self) -> Result<Layout> {
        match self.layout {
            Some(layout) => Ok(layout),
            None => Ok(self.get::<VaultRow>(&())?.map_or(Layout::Spread, |row| row.layout)),
        }
    }

    /// For each of `keys` whose row may lie in a single partition instead, its key there.
    pub(super) fn single_keys<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k RowKey>,
    ) -> Result<BTreeMap<RowKey, RowKey>> {
        let spread = Vec::from_iter(keys.into_iter().filter(|key| partitions::is_spread(key.partition[0])));
        if spread.is_empty() || self.layout()? == Layout::Spread {
            return Ok(BTreeMap::new());
        }
        Ok(spread.into_iter().filter_map(|key| Some((key.clone(), partitions::single(key)?))).collect())
    }

    pub(super) fn get_raw(&self, key: &RowKey) -> Result<Option<Found>> {
        let get = |key: RowKey| -> Result<Option<Found>> {
            Ok(self.retry(|| self.ports.catalog.get(&key)).about(CATALOG)?.map(|row| Found { key, row }))
        };
        match get(key.clone())? {
            None => self.single_keys([key])?.into_values().next().map_or(Ok(None), get),
            found => Ok(found),
        }
    }

    pub fn get<T: Table>(&self, key: &T::Key) -> Result<Option<T>> {
        self.get_raw(&self.row_key::<T>(key))?.map(|found| decode(&found.row)).transpose()
    }

    /// Reads distinct keys in batches. A key that stays unprocessed is an error, never an absent row.
    pub fn read_in_batches<K: Clone + Send + Sync, V: Send>(
        &self,
        keys: &[K],
        read: impl Fn(&[K]) -> ports::Result<Batch<K, V>> + Sync,
    ) -> Result<Vec<(K, V)>> {
        let batches: Vec<_> = keys.chunks(MAX_BATCH_KEYS).collect();
        let found = self.map_parallel(&batches, |batch| {
            let mut found = Vec::new();
            let mut left = batch.to_vec();
            let mut idle = 0;
            while idle < IDLE_TRIES {
                let reply = self.retry(|| read(&left)).about(CATALOG)?;
                found.extend(reply.found);
                if reply.unprocessed.is_empty() {
                    return Ok(found);
                }
                idle = if reply.unprocessed.len() < left.len() { 0 } else { idle + 1 };
                left = reply.unprocessed;
                self.back_off(idle);
            }
            Err(ApiError::new(ErrorCode::Unavailable, "the catalog is too busy to answer"))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub(super) fn get_many_raw(&self, keys: BTreeSet<RowKey>) -> Result<BTreeMap<RowKey, Found>> {
        let read = |keys: &[RowKey]| self.read_in_batches(keys, |keys| self.ports.catalog.get_many(keys));
        let keys = Vec::from_iter(keys);
        let mut rows =
            BTreeMap::from_iter(read(&keys)?.into_iter().map(|(key, row)| (key.clone(), Found { key, row })));
        let singles = self.single_keys(keys.iter().filter(|key| !rows.contains_key(key)))?;
        for (key, row) in read(&Vec::from_iter(singles.into_values()))? {
            rows.insert(partitions::spread(key.clone()), Found { key, row });
        }
        Ok(rows)
    }

    pub fn get_many<T: Table>(&self, keys: impl IntoIterator<Item = T::Key>) -> Result<BTreeMap<T::Key, T>> {
        self.get_many_by_row_key(keys.into_iter().map(|key| self.row_key::<T>(&key)).collect())
    }

    fn get_many_by_row_key<T: Table>(&self, keys: Vec<RowKey>) -> Result<BTreeMap<T::Key, T>> {
        let mut rows = BTreeMap::new();
        for (key, Found { row, .. }) in self.get_many_raw(BTreeSet::from_iter(keys))? {
            rows.insert(T::Key::parse(&key.sort).ok_or_else(unreadable_row)?, decode(&row)?);
        }
        Ok(rows)
    }

    /// One page of the rows in partition `part` whose sort keys start with `prefix`.
    pub fn page<T: Table>(&self, part: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Rows<T>> {
        let page = self.page_raw(&self.partition::<T>(part), prefix, after, limit.max(1))?;
        let typed = |(sort, row): &(Vec<u8>, Row)| Ok((T::Key::parse(sort).ok_or_else(unreadable_row)?, decode(row)?));
        Ok(Page { items: page.items.iter().map(typed).collect::<Result<_>>()?, next: page.next })
    }

    fn page_raw(&self, table: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<RowPage> {
        let read = |partition: &[u8], after: Option<&[u8]>, limit| {
            self.retry(|| self.ports.catalog.query(partition, prefix, after, limit)).about(CATALOG)
        };
        if !partitions::is_spread(table[0]) {
            return read(table, after, limit);
        }
        Query { table, prefix, after, limit, with_single: self.layout()? != Layout::Spread }.merge(read)
    }

    /// Shows `visit` every row under `prefix`, a page at a time.
    pub fn scan<T: Table>(&self, part: &[u8], prefix: &[u8], mut visit: impl FnMut(T::Key, T)) -> Result<()> {
        let mut after = None;
        loop {
            let page = self.page::<T>(part, prefix, after.as_deref(), 1000)?;
            for (key, row) in page.items {
                visit(key, row);
            }
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// Reads every row under `prefix`. It is for the tables that stay small.
    pub fn all<T: Table>(&self, prefix: &[u8]) -> Result<Vec<(T::Key, T)>> {
        let mut rows = Vec::new();
        self.scan(&[], prefix, |key, row| rows.push((key, row)))?;
        Ok(rows)
    }
}

/// Calls `work` with each number below `count`, and starts no more once it has returned false.
fn run_in_threads(ports: &Ports, threads: usize, count: usize, work: &(dyn Fn(usize) -> bool + Sync)) {
    let next = AtomicUsize::new(0);
    let stop = AtomicBool::new(false);
    let work_until_done = || {
        while !stop.load(Relaxed) {
            let at = next.fetch_add(1, Relaxed);
            if at >= count || !work(at) {
                stop.store(true, Relaxed);
            }
        }
    };
    ports.clock.in_parallel(threads, &work_until_done);
}
