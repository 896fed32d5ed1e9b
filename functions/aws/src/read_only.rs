//! A vault that is read straight from its bucket, and from its objects alone.

use std::io::Read;
use std::ops::Range;

use holdfast_control::ports::{Head, ListedVersion, Lock, ObjectKey, Objects, Page, PortError, Result, Tiers, Version};
use holdfast_protocol::api::{Signed, Upload};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::records::Config;
use holdfast_protocol::tiers::{StorageClass, ThawSpeed, ThawState};
use holdfast_protocol::{FormatError, Seconds, VaultId, paths};

use crate::bucket::probe::find_kind;
use crate::bucket::{VAULTS, list};
use crate::{Bucket, BucketAccess, BucketPlace, FindError, WritableBucket};

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// One vault's objects, which it never changes. Like a folder it ignores locks, and reports none.
#[derive(Clone)]
pub struct ReadOnlyBucket {
    bucket: Bucket,
    vault: VaultId,
    /// Why the store would not say whether it has versions and locks.
    unknown_kind: Option<String>,
}

impl ReadOnlyBucket {
    /// Opens `s3://bucket/prefix` with the caller's AWS credentials. The prefix holds a vault's `config`, or a
    /// `vaults/` with one vault in it.
    pub fn open(url: &str) -> std::result::Result<Self, FindError> {
        Self::open_with(&BucketPlace::parse(url)?, &BucketAccess::from_environment()?)
    }

    pub fn open_with(place: &BucketPlace, access: &BucketAccess) -> std::result::Result<Self, FindError> {
        let bucket = access.bucket(&place.bucket)?;
        match find_kind(&bucket) {
            Ok(kind) => Self::find(&Bucket { kind, ..bucket }, place),
            // Credentials that can only list and read must do, and nearly every store lists by version.
            Err(PortError::Failed(cause)) => Ok(Self { unknown_kind: Some(cause), ..Self::find(&bucket, place)? }),
            Err(error) => Err(error.into()),
        }
    }

    fn find(bucket: &Bucket, place: &BucketPlace) -> std::result::Result<Self, FindError> {
        let no_vault = || FindError::NoVault(place.to_string());
        let BucketPlace { bucket: name, prefix } = place;
        if let Some(found) = Self::open_at(bucket, prefix)? {
            return Ok(found);
        }
        let vaults = format!("{}{VAULTS}", prefix.strip_suffix(VAULTS).unwrap_or(prefix));
        let mut found = list::vaults_below(bucket, &vaults)?;
        found.retain(|vault| !vault.is_scratch());
        match &found[..] {
            [] => Err(no_vault()),
            [vault] => Self::open_at(bucket, &format!("{vaults}{vault}/"))?.ok_or_else(no_vault),
            all => Err(FindError::SeveralVaults(all.iter().map(|id| format!("s3://{name}/{vaults}{id}")).collect())),
        }
    }

    pub fn vault(&self) -> VaultId {
        self.vault
    }

    /// Where the vault was found, which may be below the place that was given.
    pub fn place(&self) -> BucketPlace {
        BucketPlace { bucket: self.bucket.name.clone(), prefix: self.bucket.root.clone().unwrap_or_default() }
    }

    /// The same vault for writing, or why it must not be written by this route.
    pub fn writable(&self) -> std::result::Result<WritableBucket, String> {
        let place = self.place();
        if place.is_served() {
            let reason = "a vault of a stack or a server is read-only as s3://, since its catalog would not know of a \
                          change; use the vault's URL";
            return Err(reason.to_owned());
        }
        match &self.unknown_kind {
            Some(cause) => Err(format!("{cause}; so the vault is read-only with these credentials")),
            None => Ok(WritableBucket::new(self.bucket.clone(), place)),
        }
    }

    /// Opens the vault whose objects are below `root`, if there is one. It uses the oldest valid config, since later
    /// versions can only have been written over it.
    fn open_at(bucket: &Bucket, root: &str) -> std::result::Result<Option<Self>, FindError> {
        let mut configs = Vec::new();
        let mut after = None;
        loop {
            let page = list::versions(bucket, root, paths::CONFIG, after.as_deref())?;
            let is_past_configs = page.items.last().is_some_and(|last| last.path != paths::CONFIG);
            configs.extend(page.items.into_iter().filter(|item| item.path == paths::CONFIG && item.length.is_some()));
            after = page.next;
            if is_past_configs || after.is_none() {
                break;
            }
        }
        let bucket = Bucket { root: Some(root.to_owned()), ..bucket.clone() };
        let key = ObjectKey { vault: VaultId::default(), path: paths::CONFIG.to_owned() };
        let mut fault: Option<FormatError> = None;
        for stored in configs.iter().rev() {
            match Config::from_bytes(&bucket.get(&key, &stored.version, Some(0..MAX_CONFIG_BYTES))?) {
                Ok(config) => return Ok(Some(Self { bucket, vault: config.vault, unknown_kind: None })),
                Err(cause) => fault = fault.or(Some(cause)),
            }
        }
        fault.map_or(Ok(None), |cause| Err(FindError::Config { url: format!("s3://{}/{root}", bucket.name), cause }))
    }

    fn bucket(&self, vault: VaultId) -> Result<&Bucket> {
        if vault == self.vault { Ok(&self.bucket) } else { Err(PortError::Missing) }
    }
}

fn read_only<T>() -> Result<T> {
    Err(PortError::Failed("the vault is read-only".to_owned()))
}

impl Objects for ReadOnlyBucket {
    fn locks(&self) -> bool {
        false
    }

    fn put(&self, _: &ObjectKey, _: &[u8], _: Lock) -> Result<Version> {
        read_only()
    }

    fn head(&self, key: &ObjectKey, version: Option<&Version>) -> Result<Head> {
        self.bucket(key.vault)?.head(key, version).map(|head| Head { locked_until: None, ..head })
    }

    fn get(&self, key: &ObjectKey, version: &Version, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        self.bucket(key.vault)?.get(key, version, range)
    }

    fn stream(&self, key: &ObjectKey, version: &Version, range: Range<u64>) -> Result<Option<Box<dyn Read + '_>>> {
        self.bucket(key.vault)?.stream(key, version, range)
    }

    fn extend_lock(&self, _: &ObjectKey, _: &Version, _: Lock) -> Result<()> {
        Ok(())
    }

    fn delete(&self, _: &ObjectKey, _: &Version) -> Result<()> {
        read_only()
    }

    fn list(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        self.bucket(vault)?.list(vault, prefix, after)
    }

    fn cursor_after(&self, key: &ObjectKey) -> Option<String> {
        self.bucket.cursor_after(key)
    }

    fn vaults(&self) -> Result<Vec<VaultId>> {
        Ok(vec![self.vault])
    }

    fn sign_put(&self, _: &ObjectKey, _: u64, _: Checksum, _: Lock, _: Seconds) -> Result<Signed> {
        read_only()
    }

    fn tiers(&self) -> Option<&dyn Tiers> {
        Some(self)
    }

    fn sign_get(&self, key: &ObjectKey, version: &Version, valid: Seconds) -> Result<Signed> {
        self.bucket(key.vault)?.sign_get(key, version, valid)
    }
}

/// A thaw changes no object.
impl Tiers for ReadOnlyBucket {
    fn put_in(&self, _: StorageClass, _: &ObjectKey, _: &[u8], _: Lock) -> Result<Version> {
        read_only()
    }

    fn sign_put_in(&self, _: StorageClass, _: &ObjectKey, _: &Upload, _: Lock, _: Seconds) -> Result<Signed> {
        read_only()
    }

    fn thaw_state(&self, key: &ObjectKey, version: &Version) -> Result<ThawState> {
        self.bucket(key.vault)?.thaw_state(key, version)
    }

    fn thaw(&self, key: &ObjectKey, version: &Version, speed: ThawSpeed) -> Result<()> {
        self.bucket(key.vault)?.thaw(key, version, speed)
    }
}
