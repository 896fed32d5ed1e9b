//! Opening a bucket that the user brings, which may lack Object Lock, or versions altogether.

use std::time::SystemTime;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::ObjectLockEnabled;
use holdfast_control::ports::{Clock, Lock, ObjectKey, Objects, PortError, Result, SystemClock, Version};
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Seconds, Timestamp, VaultId};

use super::upload::put_request;
use super::{Bucket, Kind};
use crate::error::{failure, status};
use crate::{Aws, FindError};

/// The prefix of the objects with which a bucket is tried out.
pub const PROBES: &str = "probes/";
const NO_SUCH_PUT: &str = "it does not take a PUT with a CRC64NVME checksum and, if it claims Object Lock, with a lock";
const CONTENTS: &[u8] = b"holdfast";
/// Long enough to outlast the probe, and a store's clock that is some minutes ahead.
const PROBE_LOCK: Seconds = Seconds(20 * 60);

/// Whether the store says that it lacks a feature. A refusal to tell is no such answer.
fn lacks_feature<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    matches!(status(error), Some(405 | 501))
        || matches!(
            error.code(),
            Some("ObjectLockConfigurationNotFoundError" | "NoSuchObjectLockConfiguration" | "NotImplemented")
        )
}

impl Bucket {
    /// Opens a bucket with the caller's AWS credentials, asks what it can do, and tries that out.
    pub fn open_and_probe(name: &str) -> std::result::Result<Self, FindError> {
        let bucket = Self::new(&Aws::sign_in()?, name);
        let bucket = Self { kind: find_kind(&bucket)?, ..bucket };
        let takes_conditions = probe(Self { root: Some(PROBES.to_owned()), ..bucket.clone() })?;
        Ok(Self { takes_conditions, ..bucket })
    }
}

pub fn find_kind(bucket: &Bucket) -> Result<Kind> {
    match bucket.aws.block_on(bucket.client.get_object_lock_configuration().bucket(&bucket.name).send()) {
        Ok(found) => {
            let enabled = found.object_lock_configuration.and_then(|lock| lock.object_lock_enabled);
            if enabled == Some(ObjectLockEnabled::Enabled) {
                return Ok(Kind::Locked);
            }
        }
        Err(error) if lacks_feature(&error) => {}
        Err(error) => return Err(failure(&bucket.action("read the Object Lock setting of", ""), &error)),
    }
    match bucket.aws.block_on(bucket.client.get_bucket_versioning().bucket(&bucket.name).send()) {
        Ok(found) if found.status.is_some() => Ok(Kind::Versioned),
        Err(error) if !lacks_feature(&error) => {
            Err(failure(&bucket.action("read the versioning setting of", ""), &error))
        }
        _ => Ok(Kind::Plain),
    }
}

fn unfit(bucket: &Bucket, fault: &str) -> PortError {
    PortError::Failed(format!("s3://{} cannot hold a vault: {fault}", bucket.name))
}

/// Stores, finds and reads a small object, and tries its lock. Returns whether the store takes a conditional PUT.
pub fn probe(mut bucket: Bucket) -> Result<bool> {
    let key = |path: &str| ObjectKey { vault: VaultId::default(), path: path.to_owned() };
    for old in bucket.list(VaultId::default(), "", None)?.items {
        // Those that are still locked wait for a later start.
        let _ = bucket.delete(&key(&old.path), &old.version);
    }
    let until = Timestamp(Timestamp::from(SystemTime::now()).0 / 1000 * 1000) + PROBE_LOCK;
    let lock = Lock { mode: LockMode::Compliance, until };
    let key = key(&format!("{:016x}", SystemClock.random()));
    let version = match put_if_supported(&bucket, &key, lock)? {
        Some(version) => version,
        None if !bucket.takes_conditions => return Err(unfit(&bucket, NO_SUCH_PUT)),
        None => {
            bucket.takes_conditions = false;
            put_without_condition(&bucket, &key, lock)?
        }
    };
    let head = bucket.head(&key, None)?;
    let listed = bucket.list(key.vault, &key.path, None)?.items;
    if head.version != version || !listed.iter().map(|stored| &stored.version).eq([&version]) {
        return Err(unfit(&bucket, "a new object is not listed at once under the version that it was given"));
    }
    if bucket.get(&key, &version, Some(4..8))? != CONTENTS[4..8] {
        return Err(unfit(&bucket, "it does not return the range of an object that is asked for"));
    }
    if bucket.locks() {
        probe_lock(&bucket, &key, &version, lock)?;
    } else {
        bucket.delete(&key, &version)?;
    }
    Ok(bucket.takes_conditions)
}

/// `None` if the store says that it lacks something that the request uses.
fn put_if_supported(bucket: &Bucket, key: &ObjectKey, lock: Lock) -> Result<Option<Version>> {
    let request = put_request(bucket, key, CONTENTS.len() as u64, Checksum::of(CONTENTS), lock);
    match bucket.aws.block_on(request.body(CONTENTS.to_vec().into()).send()) {
        Ok(stored) => Ok(Some(bucket.version_in_reply(stored.version_id))),
        Err(error) if lacks_feature(&error) => Ok(None),
        Err(error) => Err(failure(&bucket.action("write", &bucket.key(key)), &error)),
    }
}

/// The server looks before it writes, but a PUT that timed out may still arrive after a later one. With versions that
/// harms nothing, since the catalog names the version that it means.
fn put_without_condition(bucket: &Bucket, key: &ObjectKey, lock: Lock) -> Result<Version> {
    if bucket.kind == Kind::Plain {
        let fault = "it does not take If-None-Match and keeps no versions, so a late write could replace an object; \
                     turn versioning on";
        return Err(unfit(bucket, fault));
    }
    put_if_supported(bucket, key, lock)?.ok_or_else(|| unfit(bucket, NO_SUCH_PUT))
}

/// Fails unless the lock can be extended, and keeps the object from deletion.
fn probe_lock(bucket: &Bucket, key: &ObjectKey, version: &Version, lock: Lock) -> Result<()> {
    let deleted = bucket.delete(key, version);
    match bucket.head(key, Some(version)) {
        Ok(head) if head.locked_until >= Some(lock.until) => {}
        Ok(_) => {
            return Err(unfit(
                bucket,
                "it does not report an object's lock; check that s3:GetObjectRetention is allowed",
            ));
        }
        Err(PortError::Missing) if deleted.is_ok() => {
            let fault = "it claims Object Lock, and yet deleted a locked object; use a bucket without Object Lock";
            return Err(unfit(bucket, fault));
        }
        Err(error) => return Err(error),
    }
    bucket.extend_lock(key, version, Lock { until: lock.until + Seconds(1), ..lock })
}
