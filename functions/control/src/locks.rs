//! How long locks are, and making them longer. A row never claims more than the bucket enforces.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_protocol::{PackId, Seconds, Timestamp, paths};

use crate::catalog::{CopyRow, Object, PackRow};
use crate::error::{About, Result, conflict, damaged, is_transient, unless_damaged};
use crate::ports::{Head, Lock, PortError, Version};
use crate::store::Vault;

/// How many pack rows one transaction changes, leaving room for two more rows with each.
pub const PACKS_PER_WRITE: usize = 32;

/// What became of a set of packs whose locks had to last.
#[derive(Default)]
pub struct Extended {
    /// When each lock now ends.
    pub until: BTreeMap<PackId, Timestamp>,
    /// Those that the bucket no longer has.
    pub missing: BTreeSet<PackId>,
    pub count: u64,
    /// Why a lock could not be extended. The other packs were seen to all the same.
    pub error: Option<ApiError>,
}

pub fn whole_second_after(time: Timestamp) -> Timestamp {
    Timestamp(time.0.saturating_add(999) / 1000 * 1000)
}

/// The pack's object, with the longer of the locks that its own row and its bundle's know of.
fn lock_of(row: &PackRow, bundles: &BTreeMap<PackId, PackRow>) -> Object {
    let mut object = row.object.clone();
    row.bundle.and_then(|berth| bundles.get(&berth.id)).into_iter().for_each(|bundle| object.raise(&bundle.object));
    object
}

impl From<Head> for Object {
    fn from(head: Head) -> Self {
        Self { version: head.version, locked_until: head.locked_until.unwrap_or_default() }
    }
}

impl Vault<'_> {
    /// `from`, and so many eighths of the lock period.
    fn eighths(&self, from: Timestamp, eighths: i64) -> Timestamp {
        Timestamp(from.0 + self.settings().lock.millis() / 8 * eighths)
    }

    /// A commit extends the locks that end before this. It is below [`Self::renewal_floor`], so that it seldom has to.
    pub fn commit_floor(&self) -> Timestamp {
        self.eighths(self.now(), 9)
    }

    /// A renewal that began at `started` extends the locks that end before this.
    pub fn renewal_floor(&self, started: Timestamp) -> Timestamp {
        self.eighths(started, 10)
    }

    /// One and a half periods from now, on a whole second.
    pub fn full_lock(&self) -> Lock {
        let now = self.now();
        let until = Timestamp(self.eighths(now, 12).0 / 1000 * 1000);
        self.lock_until(until.max(self.renewal_floor(now)))
    }

    pub fn lock_until(&self, until: Timestamp) -> Lock {
        Lock { mode: self.settings().lock_mode, until: whole_second_after(until) }
    }

    /// The time that a reader or a late worker gets to finish with a version.
    pub fn grace(&self) -> Seconds {
        self.settings().lock.min(Seconds::hours(1))
    }

    /// What to record of a version that was just stored under `lock`.
    pub fn locked(&self, version: Version, lock: Lock) -> Object {
        Object { version, locked_until: if self.locks() { lock.until } else { Timestamp::default() } }
    }

    /// Stores an object under a full lock. If the path is taken, `adopt` says whether that is an earlier try's work.
    pub fn put_or_adopt<T>(
        &self,
        path: &str,
        bytes: &[u8],
        adopt: impl FnOnce(&Version) -> Result<Option<T>>,
    ) -> Result<(Object, Option<T>)> {
        let lock = self.full_lock();
        match self.write(path, bytes, lock) {
            Err(PortError::Conflict) => {}
            other => return Ok((self.locked(other.about(path)?, lock), None)),
        }
        let current = self.head(path, None)?;
        if let Some(head) = current
            && let Ok(Some(found)) = unless_damaged(adopt(&head.version))?
        {
            return Ok((self.extend(path, &head.into(), self.commit_floor())?, Some(found)));
        }
        Err(conflict(format!("{path} exists already, with other contents")))
    }

    /// Stores an object, unless an earlier try has.
    pub fn put(&self, path: &str, bytes: &[u8]) -> Result<Object> {
        let same =
            |version: &Version| Ok((self.read(path, version, 0..bytes.len() as u64 + 1)? == bytes).then_some(()));
        Ok(self.put_or_adopt(path, bytes, same)?.0)
    }

    /// Gives a version a full lock if its own ends before `floor`.
    pub fn extend(&self, path: &str, object: &Object, floor: Timestamp) -> Result<Object> {
        if !self.locks() || object.locked_until >= floor {
            return Ok(object.clone());
        }
        self.extend_to(path, &object.version, self.lock_until(self.full_lock().until.max(floor)))
    }

    pub fn extend_to(&self, path: &str, version: &Version, lock: Lock) -> Result<Object> {
        self.retry(|| self.ports.objects.extend_lock(&self.key(path), version, lock)).about(path)?;
        Ok(self.locked(version.clone(), lock))
    }

    /// Extends the lock of the config, a keyring or a log entry, and returns when it ends.
    pub fn extend_copy(&self, path: &String, object: &Object, floor: Timestamp) -> Result<Timestamp> {
        let longer = self.extend(path, object, floor)?;
        if longer != *object {
            self.update(|tx| {
                tx.edit(path, |row: &mut CopyRow| row.object.iter_mut().for_each(|old| old.raise(&longer)))
            })?;
        }
        Ok(longer.locked_until)
    }

    /// Extends the locks of the config and the keyrings that snapshots need. Returns the earliest end.
    pub fn extend_essentials(&self, floor: Timestamp) -> Result<Timestamp> {
        let config = paths::CONFIG.to_owned();
        let config = self.get::<CopyRow>(&config)?.map(|row| (config, row));
        let mut until = Timestamp(i64::MAX);
        for (path, row) in config.into_iter().chain(self.stored_keyrings()?.needed) {
            let object = row.object.ok_or_else(|| damaged(&path, "it has not been stored"))?;
            until = until.min(self.extend_copy(&path, &object, floor)?);
        }
        Ok(until)
    }

    /// Extends the locks that end before `floor`. Manifests go first, so that each is locked as long as its packs.
    pub fn extend_packs(&self, rows: BTreeMap<PackId, PackRow>, floor: Timestamp) -> Result<Extended> {
        let bundles = self.bundles_of(&rows, floor)?;
        let short = rows.values().filter(|row| lock_of(row, &bundles).locked_until < floor);
        let manifests = self.get_many::<PackRow>(short.filter_map(|row| Some(row.manifest?.pack)))?;
        let lock = self.lock_until(self.full_lock().until.max(floor));
        // Recovery can do without a manifest, so a missing one is left for `verify` to report.
        let first = self.extend_rows(manifests, lock.until, lock)?;
        // Members find the lock in their bundle's row, whichever run or shard comes to them. One that does not, because
        // the bundle is missing or cannot be locked, asks the bucket itself, and so reports that.
        let bundles = self.extend_rows(bundles, floor, lock)?;
        let then = self.extend_rows(rows, floor, lock)?;
        Ok(Extended { count: first.count + bundles.count + then.count, error: then.error.or(first.error), ..then })
    }

    /// The bundles of those packs whose locks end before `floor`.
    fn bundles_of(&self, rows: &BTreeMap<PackId, PackRow>, floor: Timestamp) -> Result<BTreeMap<PackId, PackRow>> {
        let short = rows.values().filter(|row| row.object.locked_until < floor);
        self.get_many(short.filter_map(|row| Some(row.bundle?.id)))
    }

    fn extend_rows(&self, mut rows: BTreeMap<PackId, PackRow>, floor: Timestamp, lock: Lock) -> Result<Extended> {
        let mut done = Extended::default();
        while !rows.is_empty() {
            let bundles = self.bundles_of(&rows, floor)?;
            let known = |row: &PackRow| Some(lock_of(row, &bundles)).filter(|object| object.locked_until >= floor);
            let extend = |id: PackId, row: &PackRow| {
                known(row).map_or_else(|| self.extend_to(&row.path(id), &row.object.version, lock), Ok)
            };
            let (short, long): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|(_, row)| row.object.locked_until < floor);
            done.until.extend(long.iter().map(|(id, row)| (*id, row.object.locked_until)));
            let results = self.each(&short, |(id, row)| match extend(*id, row) {
                Err(error) if is_transient(&error) => Err(error),
                other => Ok(other),
            })?;
            let mut tried = Vec::new();
            for ((id, row), result) in short.iter().zip(results) {
                match result {
                    Err(error) if error.code != ErrorCode::Damaged => done.error = Some(error),
                    longer => tried.push((*id, row, longer.ok())),
                }
            }
            rows = BTreeMap::new();
            for batch in tried.chunks(PACKS_PER_WRITE) {
                for ((id, old, longer), now) in batch.iter().zip(self.record_locks(batch)?) {
                    match (now, longer) {
                        // Compaction switched to another version meanwhile, and that one needs the lock.
                        (Some(now), _) if !now.is_same_version(old) => drop(rows.insert(*id, now)),
                        (Some(now), Some(_)) => {
                            done.until.insert(*id, now.object.locked_until);
                            done.count += u64::from(known(old).is_none());
                        }
                        _ => drop(done.missing.insert(*id)),
                    }
                }
            }
        }
        Ok(done)
    }

    /// Notes the longer locks in the rows that still name the same versions, and returns the rows as they now are.
    fn record_locks(&self, batch: &[(PackId, &PackRow, Option<Object>)]) -> Result<Vec<Option<PackRow>>> {
        self.update(|tx| {
            tx.load::<PackRow>(batch.iter().map(|(id, ..)| id))?;
            let raise = |(id, old, longer): &(PackId, &PackRow, Option<Object>)| {
                tx.edit(id, |row: &mut PackRow| {
                    if let Some(longer) = longer.as_ref().filter(|_| row.is_same_version(old)) {
                        row.object.raise(longer);
                    }
                    row.clone()
                })
            };
            batch.iter().map(raise).collect()
        })
    }
}

impl Object {
    pub fn raise(&mut self, longer: &Self) {
        if self.version == longer.version {
            self.locked_until = self.locked_until.max(longer.locked_until);
        }
    }
}
