//! Versioned objects under lock.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use holdfast_control::ports::{
    Clock, Head, ListedVersion, Lock, ObjectKey, Objects, Page, PortError, Result, Tiers, Version,
};
use holdfast_protocol::api::{Signed, Upload};
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::tiers::{StorageClass, THAWED_DAYS, ThawSpeed, ThawState};
use holdfast_protocol::{PackId, Seconds, Timestamp, VaultId, paths};
use serde_json::json;

use crate::body::Body;
use crate::signed::{Action, SignedRequest, mismatch};
use crate::{Environment, lock};

const PAGE_VERSIONS: usize = 1000;

/// A version, or with no bytes a delete marker.
struct ObjectVersion {
    number: u64,
    bytes: Option<Body>,
    checksum: Checksum,
    written: Timestamp,
    locked_until: Option<Timestamp>,
    class: StorageClass,
    /// When its last thaw is done.
    thawed: Option<Timestamp>,
}

impl ObjectVersion {
    fn thaw_state(&self, now: Timestamp) -> ThawState {
        match self.thawed {
            _ if self.class != StorageClass::DeepArchive || now < self.written + Seconds::days(1) => {
                ThawState::Readable
            }
            Some(thawed) if now < thawed => ThawState::Thawing,
            Some(thawed) if now < thawed + Seconds::days(THAWED_DAYS.into()) => ThawState::Readable,
            _ => ThawState::Frozen,
        }
    }
}

pub struct Bucket {
    environment: Arc<Environment>,
    locks: bool,
    /// Each key's versions, oldest first.
    objects: Mutex<BTreeMap<ObjectKey, Vec<ObjectVersion>>>,
    next_number: AtomicU64,
    /// Whether frozen versions can be read all the same.
    ignores_freezing: AtomicBool,
    /// The error that every read of these objects meets.
    refused: Mutex<BTreeMap<ObjectKey, PortError>>,
    /// Whether a PUT replaces an object, or adds a version to it, where it should fail.
    ignores_conditions: AtomicBool,
    /// The paths at which that has brought other bytes.
    replaced: Mutex<Vec<String>>,
}

impl Bucket {
    pub(crate) fn new(environment: Arc<Environment>, locks: bool) -> Self {
        Self {
            environment,
            locks,
            objects: Mutex::default(),
            next_number: AtomicU64::new(0),
            ignores_freezing: AtomicBool::new(false),
            refused: Mutex::default(),
            ignores_conditions: AtomicBool::new(false),
            replaced: Mutex::default(),
        }
    }

    fn version(&self, entry: &ObjectVersion) -> Version {
        Version(if self.locks { entry.number.to_string() } else { String::new() })
    }

    fn stored(&self, key: &ObjectKey, entry: &ObjectVersion) -> ListedVersion {
        let length = entry.bytes.as_ref().map(Body::length);
        ListedVersion { path: key.path.clone(), version: self.version(entry), length, written: entry.written }
    }

    fn with_version<T>(
        &self,
        key: &ObjectKey,
        version: Option<&Version>,
        action: impl FnOnce(&mut ObjectVersion) -> T,
    ) -> Result<T> {
        let mut objects = lock(&self.objects);
        let mut versions = objects.get_mut(key).into_iter().flatten().rev();
        let entry = versions.find(|entry| version.is_none_or(|version| self.version(entry) == *version));
        entry.filter(|entry| entry.bytes.is_some()).map(action).ok_or(PortError::Missing)
    }

    fn check_lock_end(&self, until: Timestamp) -> Result<()> {
        assert_eq!(until.0 % 1000, 0, "a lock ends on a whole second");
        if self.locks && until <= self.environment.now() {
            Err(PortError::Failed("the lock ends in the past".to_owned()))
        } else {
            Ok(())
        }
    }

    fn create(&self, key: &ObjectKey, bytes: &[u8], until: Timestamp, class: StorageClass) -> Result<Version> {
        // A journal is written through a view of the bucket that sets no locks.
        let until = Some(until).filter(|_| !key.path.starts_with(paths::JOURNAL));
        until.map(|until| self.check_lock_end(until)).transpose()?;
        let mut objects = lock(&self.objects);
        let versions = objects.entry(key.clone()).or_default();
        if let Some(current) = versions.last().filter(|entry| entry.bytes.is_some()) {
            if !self.ignores_conditions.load(Relaxed) {
                return Err(PortError::Conflict);
            }
            lock(&self.replaced).extend((current.checksum != Checksum::of(bytes)).then(|| key.path.clone()));
        }
        Ok(self.push(versions, Some(bytes), until, class))
    }

    pub fn ignore_conditions(&self) {
        self.ignores_conditions.store(true, Relaxed);
    }

    /// The paths that were written again with other bytes, because the condition was ignored.
    pub fn replaced(&self) -> Vec<String> {
        lock(&self.replaced).clone()
    }

    fn push(
        &self,
        versions: &mut Vec<ObjectVersion>,
        bytes: Option<&[u8]>,
        until: Option<Timestamp>,
        class: StorageClass,
    ) -> Version {
        let entry = ObjectVersion {
            number: self.next_number.fetch_add(1, Relaxed),
            bytes: bytes.map(Body::new),
            checksum: Checksum::of(bytes.unwrap_or_default()),
            written: self.environment.now(),
            locked_until: until.filter(|_| self.locks),
            class,
            thawed: None,
        };
        let version = self.version(&entry);
        if !self.locks {
            versions.clear();
        }
        versions.push(entry);
        version
    }

    fn parse_unexpired(&self, signed: &Signed) -> Result<SignedRequest> {
        let request = SignedRequest::parse(signed)?;
        if request.expires < self.environment.now() {
            return Err(PortError::Failed("the signature has expired".to_owned()));
        }
        Ok(request)
    }

    fn sign(&self, key: &ObjectKey, valid: Seconds, action: Action) -> Signed {
        SignedRequest { key: key.clone(), expires: self.environment.now() + valid, action }.to_signed()
    }

    /// What a host does with a signed PUT.
    pub fn put_signed(&self, signed: &Signed, bytes: &[u8]) -> Result<()> {
        self.environment.call("signed.put", || {
            let request = self.parse_unexpired(signed)?;
            let Action::Put { length, checksum, locked_until, class } = request.action else { return Err(mismatch()) };
            if length != bytes.len() as u64 || checksum != Checksum::of(bytes) {
                return Err(mismatch());
            }
            self.create(&request.key, bytes, locked_until, class).map(drop)
        })
    }

    /// What a host does with a signed GET.
    pub fn get_signed(&self, signed: &Signed, range: Range<u64>) -> Result<Vec<u8>> {
        let request = self.parse_unexpired(signed)?;
        let Action::Get(version) = request.action else { return Err(mismatch()) };
        self.get(&request.key, &version, Some(range))
    }

    /// What an administrator can do whatever the locks: add a version, or with no bytes a delete marker.
    pub fn overwrite(&self, key: &ObjectKey, bytes: Option<&[u8]>) {
        self.push(lock(&self.objects).entry(key.clone()).or_default(), bytes, None, StorageClass::Standard);
    }

    /// Changes a version's bytes, and not its stored checksum.
    pub fn damage(&self, key: &ObjectKey, version: &Version, change: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.with_version(key, Some(version), |entry| entry.bytes.as_mut().map(|body| body.edit(change))).map(drop)
    }

    pub fn class(&self, key: &ObjectKey, version: &Version) -> StorageClass {
        self.with_version(key, Some(version), |entry| entry.class).expect("the version is there")
    }

    /// Lets `action` read what is frozen, and leaves it frozen.
    pub fn as_if_thawed<T>(&self, action: impl FnOnce() -> T) -> T {
        let before = self.ignores_freezing.swap(true, Relaxed);
        let seen = action();
        self.ignores_freezing.store(before, Relaxed);
        seen
    }

    /// Makes every read of the object fail with `error`, or with `None` work again.
    pub fn refuse_reads(&self, key: &ObjectKey, error: Option<PortError>) {
        let mut refused = lock(&self.refused);
        refused.remove(key);
        refused.extend(error.map(|error| (key.clone(), error)));
    }

    /// Sets a lock's end, as an administrator may in governance mode.
    pub fn shorten_lock(&self, key: &ObjectKey, until: Timestamp) {
        self.with_version(key, None, |entry| entry.locked_until = Some(until)).expect("the object is there");
    }

    /// Loses a version, locked or not.
    pub fn lose(&self, key: &ObjectKey, version: &Version) {
        let mut objects = lock(&self.objects);
        if let Some(versions) = objects.get_mut(key) {
            versions.retain(|entry| self.version(entry) != *version);
        }
        if objects.get(key).is_some_and(Vec::is_empty) {
            objects.remove(key);
        }
    }

    /// Every version and delete marker of a vault with its lock, by path and oldest first. It is not a counted call.
    pub fn all_versions(&self, vault: VaultId) -> Vec<(ListedVersion, Option<Timestamp>)> {
        let objects = lock(&self.objects);
        let own = objects.iter().filter(|(key, _)| key.vault == vault);
        own.flat_map(|(key, versions)| versions.iter().map(|entry| (self.stored(key, entry), entry.locked_until)))
            .collect()
    }
}

impl Objects for Bucket {
    fn locks(&self) -> bool {
        self.locks
    }

    fn put(&self, key: &ObjectKey, bytes: &[u8], lock: Lock) -> Result<Version> {
        self.put_in(StorageClass::Standard, key, bytes, lock)
    }

    fn head(&self, key: &ObjectKey, version: Option<&Version>) -> Result<Head> {
        let head = |entry: &mut ObjectVersion| Head {
            version: self.version(entry),
            length: entry.bytes.as_ref().map_or(0, Body::length),
            checksum: self.locks.then_some(entry.checksum),
            locked_until: entry.locked_until,
        };
        self.environment.call("objects.head", || self.with_version(key, version, head))
    }

    fn get(&self, key: &ObjectKey, version: &Version, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        let range = range.unwrap_or(0..u64::MAX);
        assert!(!range.is_empty());
        if let Some(error) = lock(&self.refused).get(key) {
            return Err(error.clone());
        }
        let read = |entry: &mut ObjectVersion| {
            let is_readable =
                self.ignores_freezing.load(Relaxed) || entry.thaw_state(self.environment.now()) == ThawState::Readable;
            entry.bytes.as_ref().filter(|_| is_readable).map(|body| body.read(range)).ok_or(PortError::Archived)
        };
        self.environment.call("objects.get", || self.with_version(key, Some(version), read)?)
    }

    fn extend_lock(&self, key: &ObjectKey, version: &Version, lock: Lock) -> Result<()> {
        self.environment.call("objects.extend_lock", || {
            self.check_lock_end(lock.until)?;
            self.with_version(key, Some(version), |entry| {
                entry.locked_until = entry.locked_until.max(self.locks.then_some(lock.until))
            })
        })
    }

    fn delete(&self, key: &ObjectKey, version: &Version) -> Result<()> {
        self.environment.call("objects.delete", || {
            if self.with_version(key, Some(version), |entry| entry.locked_until > Some(self.environment.now()))
                == Ok(true)
            {
                return Err(PortError::Locked);
            }
            self.lose(key, version);
            Ok(())
        })
    }

    fn list(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        self.environment.call("objects.list", || {
            let after =
                after.map(|after| serde_json::from_str::<(String, u64)>(after).expect("a cursor from this bucket"));
            let (path, below) = after.unwrap_or((prefix.to_owned(), u64::MAX));
            let limit = self.environment.shorten(1, PAGE_VERSIONS);
            let objects = lock(&self.objects);
            let keys = objects.range(ObjectKey { vault, path: path.clone() }..);
            let keys = keys.take_while(|(key, _)| key.vault == vault && key.path.starts_with(prefix));
            let versions = keys.flat_map(|(key, versions)| versions.iter().rev().map(move |entry| (key, entry)));
            let page: Vec<_> =
                versions.filter(|(key, entry)| key.path != path || entry.number < below).take(limit).collect();
            let next = page.get(limit - 1).map(|(key, entry)| json!((&key.path, entry.number)).to_string());
            Ok(Page { items: page.into_iter().map(|(key, entry)| self.stored(key, entry)).collect(), next })
        })
    }

    fn cursor_after(&self, key: &ObjectKey) -> Option<String> {
        Some(json!((&key.path, 0)).to_string())
    }

    fn vaults(&self) -> Result<Vec<VaultId>> {
        let vaults = || BTreeSet::from_iter(lock(&self.objects).keys().map(|key| key.vault));
        self.environment.call("objects.vaults", || Ok(Vec::from_iter(vaults())))
    }

    fn sign_put(&self, key: &ObjectKey, length: u64, checksum: Checksum, lock: Lock, valid: Seconds) -> Result<Signed> {
        let upload = Upload { pack: PackId::default(), length, checksum };
        self.sign_put_in(StorageClass::Standard, key, &upload, lock, valid)
    }

    fn tiers(&self) -> Option<&dyn Tiers> {
        if self.locks { Some(self) } else { None }
    }

    fn sign_get(&self, key: &ObjectKey, version: &Version, valid: Seconds) -> Result<Signed> {
        Ok(self.sign(key, valid, Action::Get(version.clone())))
    }
}

impl Tiers for Bucket {
    fn put_in(&self, class: StorageClass, key: &ObjectKey, bytes: &[u8], lock: Lock) -> Result<Version> {
        self.environment.call("objects.put", || self.create(key, bytes, lock.until, class))
    }

    fn sign_put_in(
        &self,
        class: StorageClass,
        key: &ObjectKey,
        upload: &Upload,
        lock: Lock,
        valid: Seconds,
    ) -> Result<Signed> {
        let put = Action::Put { length: upload.length, checksum: upload.checksum, locked_until: lock.until, class };
        Ok(self.sign(key, valid, put))
    }

    fn thaw_state(&self, key: &ObjectKey, version: &Version) -> Result<ThawState> {
        self.environment.call("objects.warmth", || {
            self.with_version(key, Some(version), |entry| entry.thaw_state(self.environment.now()))
        })
    }

    fn thaw(&self, key: &ObjectKey, version: &Version, speed: ThawSpeed) -> Result<()> {
        let now = self.environment.now();
        let thaw = |entry: &mut ObjectVersion| {
            if entry.thaw_state(now) == ThawState::Frozen {
                entry.thawed = Some(now + Seconds::hours(speed.hours()));
            }
        };
        self.environment.call("objects.thaw", || self.with_version(key, Some(version), thaw))
    }
}
