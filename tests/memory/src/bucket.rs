//! Versioned objects under lock.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use holdfast_control::ports::{Clock, Head, Lock, ObjectKey, Objects, Page, PortError, Result, Stored, Tiers, Version};
use holdfast_protocol::api::{Signed, Upload};
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::tiers::{StorageClass, THAWED_DAYS, ThawSpeed, Warmth};
use holdfast_protocol::{PackId, Seconds, Timestamp, VaultId};
use serde_json::json;

use crate::{World, lock};

const PAGE_VERSIONS: usize = 1000;

/// A version, or with no bytes a delete marker.
struct Kept {
    number: u64,
    bytes: Option<Vec<u8>>,
    checksum: Checksum,
    written: Timestamp,
    locked_until: Option<Timestamp>,
    class: StorageClass,
    /// When its last thaw is done.
    thawed: Option<Timestamp>,
}

impl Kept {
    fn warmth(&self, now: Timestamp) -> Warmth {
        match self.thawed {
            _ if self.class != StorageClass::DeepArchive || now < self.written + Seconds::days(1) => Warmth::Readable,
            Some(thawed) if now < thawed => Warmth::Thawing,
            Some(thawed) if now < thawed + Seconds::days(THAWED_DAYS.into()) => Warmth::Readable,
            _ => Warmth::Frozen,
        }
    }
}

pub struct Bucket {
    world: Arc<World>,
    locks: bool,
    /// Each key's versions, oldest first.
    objects: Mutex<BTreeMap<ObjectKey, Vec<Kept>>>,
    numbers: AtomicU64,
    /// Whether frozen versions can be read all the same.
    peeking: AtomicBool,
}

/// What a signed request says: the key, its own end, and a version to get or the length, checksum, lock and class to put.
type Request = (VaultId, String, Timestamp, Option<Version>, Option<(u64, Checksum, Timestamp, StorageClass)>);

impl Bucket {
    pub(crate) fn new(world: Arc<World>, locks: bool) -> Self {
        Self { world, locks, objects: Mutex::default(), numbers: AtomicU64::new(0), peeking: AtomicBool::new(false) }
    }

    fn version(&self, kept: &Kept) -> Version {
        Version(if self.locks { kept.number.to_string() } else { String::new() })
    }

    fn stored(&self, key: &ObjectKey, kept: &Kept) -> Stored {
        let length = kept.bytes.as_ref().map(|bytes| bytes.len() as u64);
        Stored { path: key.path.clone(), version: self.version(kept), length, written: kept.written }
    }

    fn with<T>(&self, key: &ObjectKey, version: Option<&Version>, look: impl FnOnce(&mut Kept) -> T) -> Result<T> {
        let mut objects = lock(&self.objects);
        let mut versions = objects.get_mut(key).into_iter().flatten().rev();
        let kept = versions.find(|kept| version.is_none_or(|version| self.version(kept) == *version));
        kept.filter(|kept| kept.bytes.is_some()).map(look).ok_or(PortError::Missing)
    }

    fn check(&self, until: Timestamp) -> Result<()> {
        assert_eq!(until.0 % 1000, 0, "a lock ends on a whole second");
        if self.locks && until <= self.world.now() {
            Err(PortError::Failed("the lock ends in the past".to_owned()))
        } else {
            Ok(())
        }
    }

    fn create(&self, key: &ObjectKey, bytes: &[u8], until: Timestamp, class: StorageClass) -> Result<Version> {
        self.check(until)?;
        let mut objects = lock(&self.objects);
        let versions = objects.entry(key.clone()).or_default();
        if versions.last().is_some_and(|kept| kept.bytes.is_some()) {
            return Err(PortError::Conflict);
        }
        Ok(self.push(versions, Some(bytes), Some(until), class))
    }

    fn push(
        &self,
        versions: &mut Vec<Kept>,
        bytes: Option<&[u8]>,
        until: Option<Timestamp>,
        class: StorageClass,
    ) -> Version {
        let kept = Kept {
            number: self.numbers.fetch_add(1, Relaxed),
            bytes: bytes.map(<[u8]>::to_vec),
            checksum: Checksum::of(bytes.unwrap_or_default()),
            written: self.world.now(),
            locked_until: until.filter(|_| self.locks),
            class,
            thawed: None,
        };
        let version = self.version(&kept);
        versions.retain(|_| self.locks);
        versions.push(kept);
        version
    }

    fn open(&self, signed: &Signed) -> Result<(ObjectKey, Request)> {
        let request: Request =
            serde_json::from_str(&signed.url).map_err(|error| PortError::Failed(error.to_string()))?;
        if request.2 < self.world.now() {
            return Err(PortError::Failed("the signature has expired".to_owned()));
        }
        Ok((ObjectKey { vault: request.0, path: request.1.clone() }, request))
    }

    fn sign(&self, request: &Request) -> Result<Signed> {
        Ok(Signed { url: json!(request).to_string(), headers: Vec::new() })
    }

    /// What a host does with a signed PUT.
    pub fn put_signed(&self, signed: &Signed, bytes: &[u8]) -> Result<()> {
        self.world.call("signed.put", || match self.open(signed)? {
            (key, (.., Some((length, checksum, until, class))))
                if (length, checksum) == (bytes.len() as u64, Checksum::of(bytes)) =>
            {
                self.create(&key, bytes, until, class).map(drop)
            }
            _ => Err(PortError::Failed("the signature does not match".to_owned())),
        })
    }

    /// What a host does with a signed GET.
    pub fn get_signed(&self, signed: &Signed, range: Range<u64>) -> Result<Vec<u8>> {
        match self.open(signed)? {
            (key, (.., Some(version), _)) => self.get(&key, &version, Some(range)),
            _ => Err(PortError::Failed("the signature does not match".to_owned())),
        }
    }

    /// What an administrator can do whatever the locks: add a version, or with no bytes a delete marker.
    pub fn overwrite(&self, key: &ObjectKey, bytes: Option<&[u8]>) {
        self.push(lock(&self.objects).entry(key.clone()).or_default(), bytes, None, StorageClass::Standard);
    }

    /// Rot: changes a version's bytes, and not its stored checksum.
    pub fn damage(&self, key: &ObjectKey, version: &Version, change: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.with(key, Some(version), |kept| kept.bytes.iter_mut().next().map(change)).map(drop)
    }

    pub fn class(&self, key: &ObjectKey, version: &Version) -> StorageClass {
        self.with(key, Some(version), |kept| kept.class).expect("the version is there")
    }

    /// Lets `look` read what is frozen, and leaves it frozen.
    pub fn as_if_thawed<T>(&self, look: impl FnOnce() -> T) -> T {
        let before = self.peeking.swap(true, Relaxed);
        let seen = look();
        self.peeking.store(before, Relaxed);
        seen
    }

    /// Loses a version, locked or not.
    pub fn lose(&self, key: &ObjectKey, version: &Version) {
        let mut objects = lock(&self.objects);
        objects.get_mut(key).into_iter().for_each(|versions| versions.retain(|kept| self.version(kept) != *version));
        if objects.get(key).is_some_and(Vec::is_empty) {
            objects.remove(key);
        }
    }

    /// Every version and delete marker of a vault with its lock, by path and oldest first. It is not a counted call.
    pub fn everything(&self, vault: VaultId) -> Vec<(Stored, Option<Timestamp>)> {
        let objects = lock(&self.objects);
        let own = objects.iter().filter(|(key, _)| key.vault == vault);
        own.flat_map(|(key, versions)| versions.iter().map(|kept| (self.stored(key, kept), kept.locked_until)))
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
        let head = |kept: &mut Kept| Head {
            version: self.version(kept),
            length: kept.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64),
            checksum: self.locks.then_some(kept.checksum),
            locked_until: kept.locked_until,
        };
        self.world.call("objects.head", || self.with(key, version, head))
    }

    fn get(&self, key: &ObjectKey, version: &Version, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        let range = range.unwrap_or(0..u64::MAX);
        assert!(!range.is_empty());
        let read = |kept: &mut Kept| {
            let bytes = kept.bytes.as_deref().unwrap_or_default();
            let clamp = |at: u64| at.min(bytes.len() as u64) as usize;
            let is_readable = self.peeking.load(Relaxed) || kept.warmth(self.world.now()) == Warmth::Readable;
            is_readable.then(|| bytes[clamp(range.start)..clamp(range.end)].to_vec()).ok_or(PortError::Archived)
        };
        self.world.call("objects.get", || self.with(key, Some(version), read)?)
    }

    fn extend_lock(&self, key: &ObjectKey, version: &Version, lock: Lock) -> Result<()> {
        self.world.call("objects.extend_lock", || {
            self.check(lock.until)?;
            self.with(key, Some(version), |kept| {
                kept.locked_until = kept.locked_until.max(self.locks.then_some(lock.until))
            })
        })
    }

    fn delete(&self, key: &ObjectKey, version: &Version) -> Result<()> {
        self.world.call("objects.delete", || {
            if self.with(key, Some(version), |kept| kept.locked_until > Some(self.world.now())) == Ok(true) {
                return Err(PortError::Locked);
            }
            self.lose(key, version);
            Ok(())
        })
    }

    fn list(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<Stored, String>> {
        self.world.call("objects.list", || {
            let after =
                after.map(|after| serde_json::from_str::<(String, u64)>(after).expect("a cursor from this bucket"));
            let (path, below) = after.unwrap_or((prefix.to_owned(), u64::MAX));
            let (limit, objects) = (self.world.shorten(1, PAGE_VERSIONS), lock(&self.objects));
            let keys = objects.range(ObjectKey { vault, path: path.clone() }..);
            let keys = keys.take_while(|(key, _)| key.vault == vault && key.path.starts_with(prefix));
            let versions = keys.flat_map(|(key, versions)| versions.iter().rev().map(move |kept| (key, kept)));
            let page: Vec<_> =
                versions.filter(|(key, kept)| key.path != path || kept.number < below).take(limit).collect();
            let next = page.get(limit - 1).map(|(key, kept)| json!((&key.path, kept.number)).to_string());
            Ok(Page { items: page.into_iter().map(|(key, kept)| self.stored(key, kept)).collect(), next })
        })
    }

    fn vaults(&self) -> Result<Vec<VaultId>> {
        let vaults = || BTreeSet::from_iter(lock(&self.objects).keys().map(|key| key.vault));
        self.world.call("objects.vaults", || Ok(Vec::from_iter(vaults())))
    }

    fn sign_put(&self, key: &ObjectKey, length: u64, checksum: Checksum, lock: Lock, valid: Seconds) -> Result<Signed> {
        let upload = Upload { pack: PackId::default(), length, checksum };
        self.sign_put_in(StorageClass::Standard, key, &upload, lock, valid)
    }

    fn tiers(&self) -> Option<&dyn Tiers> {
        if self.locks { Some(self) } else { None }
    }

    fn sign_get(&self, key: &ObjectKey, version: &Version, valid: Seconds) -> Result<Signed> {
        self.sign(&(key.vault, key.path.clone(), self.world.now() + valid, Some(version.clone()), None))
    }
}

impl Tiers for Bucket {
    fn put_in(&self, class: StorageClass, key: &ObjectKey, bytes: &[u8], lock: Lock) -> Result<Version> {
        self.world.call("objects.put", || self.create(key, bytes, lock.until, class))
    }

    fn sign_put_in(
        &self,
        class: StorageClass,
        key: &ObjectKey,
        upload: &Upload,
        lock: Lock,
        valid: Seconds,
    ) -> Result<Signed> {
        let put = (upload.length, upload.checksum, lock.until, class);
        self.sign(&(key.vault, key.path.clone(), self.world.now() + valid, None, Some(put)))
    }

    fn warmth(&self, key: &ObjectKey, version: &Version) -> Result<Warmth> {
        self.world.call("objects.warmth", || self.with(key, Some(version), |kept| kept.warmth(self.world.now())))
    }

    fn thaw(&self, key: &ObjectKey, version: &Version, speed: ThawSpeed) -> Result<()> {
        let now = self.world.now();
        let thaw = |kept: &mut Kept| {
            if kept.warmth(now) == Warmth::Frozen {
                kept.thawed = Some(now + Seconds::hours(speed.hours()));
            }
        };
        self.world.call("objects.thaw", || self.with(key, Some(version), thaw))
    }
}
