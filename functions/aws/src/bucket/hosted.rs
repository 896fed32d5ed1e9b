//! A bucket that the user brings, which may lack Object Lock, or versions altogether.

use std::time::SystemTime;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::ObjectLockEnabled;
use holdfast_control::ports::{Clock, Lock, ObjectKey, Objects, Page, PortError, Result, Stored, SystemClock, Version};
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Seconds, Timestamp, VaultId};

use super::request::{timestamp, version_of};
use super::{Bucket, Kind};
use crate::error::{failure, status};
use crate::{Aws, FindError};

const PROBES: &str = "probes/";
/// Long enough to outlast the probe, and a store's clock that is some minutes ahead.
const PROBE_LOCK: Seconds = Seconds(20 * 60);

/// Whether the store says that it lacks a feature. A refusal to tell is no such answer.
fn lacks<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    matches!(status(error), Some(405 | 501))
        || matches!(
            error.code(),
            Some("ObjectLockConfigurationNotFoundError" | "NoSuchObjectLockConfiguration" | "NotImplemented")
        )
}

impl Bucket {
    /// Opens a bucket with the caller's AWS credentials, asks what it can do, and tries that out.
    pub fn probed(name: &str) -> std::result::Result<Self, FindError> {
        let bucket = Self::new(&Aws::sign_in()?, name);
        let bucket = Self { kind: bucket.ask_kind()?, ..bucket };
        Self { root: Some(PROBES.to_owned()), ..bucket.clone() }.probe()?;
        Ok(bucket)
    }

    fn ask_kind(&self) -> Result<Kind> {
        match self.aws.block_on(self.client.get_object_lock_configuration().bucket(&self.name).send()) {
            Ok(found) => {
                let enabled = found.object_lock_configuration.and_then(|lock| lock.object_lock_enabled);
                if enabled == Some(ObjectLockEnabled::Enabled) {
                    return Ok(Kind::Locked);
                }
            }
            Err(error) if lacks(&error) => {}
            Err(error) => return Err(failure(&self.action("read the Object Lock setting of", ""), &error)),
        }
        match self.aws.block_on(self.client.get_bucket_versioning().bucket(&self.name).send()) {
            Ok(found) if found.status.is_some() => Ok(Kind::Versioned),
            Err(error) if !lacks(&error) => Err(failure(&self.action("read the versioning setting of", ""), &error)),
            _ => Ok(Kind::Plain),
        }
    }

    /// Stores, finds and reads a small object, and fails unless a lock that is promised keeps it from deletion.
    fn probe(&self) -> Result<()> {
        let key = |path: &str| ObjectKey { vault: VaultId::default(), path: path.to_owned() };
        for old in self.list(VaultId::default(), "", None)?.items {
            // Those that are still locked wait for a later start.
            let _ = self.delete(&key(&old.path), &old.version);
        }
        let until = Timestamp(Timestamp::from(SystemTime::now()).0 / 1000 * 1000) + PROBE_LOCK;
        let key = key(&format!("{:016x}", SystemClock.random()));
        let unfit = |fault: &str| PortError::Failed(format!("s3://{} cannot hold a vault: {fault}", self.name));
        let version = self.put(&key, b"holdfast", Lock { mode: LockMode::Compliance, until })?;
        let (head, listed) = (self.head(&key, None)?, self.list(key.vault, &key.path, None)?.items);
        if head.version != version || !listed.iter().map(|stored| &stored.version).eq([&version]) {
            return Err(unfit("a new object is not listed at once under the version that it was given"));
        }
        if self.get(&key, &version, Some(4..8))? != b"fast" {
            return Err(unfit("it does not return the range of an object that is asked for"));
        }
        if !self.locks() {
            return self.delete(&key, &version);
        }
        let deleted = self.delete(&key, &version);
        match self.head(&key, Some(&version)) {
            Ok(head) if head.locked_until >= Some(until) => Ok(()),
            Ok(_) => Err(unfit("it does not report an object's lock; check that s3:GetObjectRetention is allowed")),
            Err(PortError::Missing) if deleted.is_ok() => {
                Err(unfit("it claims Object Lock, and yet deleted a locked object; use a bucket without Object Lock"))
            }
            Err(error) => Err(error),
        }
    }

    /// How a request names `version`. A bucket without versions has only the one that listings call `null`.
    pub(super) fn version_id(&self, version: &Version) -> Result<Option<String>> {
        match self.kind {
            Kind::Plain if *version == version_of(None) => Ok(None),
            Kind::Plain => Err(PortError::Missing),
            Kind::Locked | Kind::Versioned => Ok(Some(version.0.clone())),
        }
    }

    /// Some stores without versions put an id in their replies, which no listing would match.
    pub(super) fn version_in_reply(&self, id: Option<String>) -> Version {
        version_of(id.filter(|_| self.kind != Kind::Plain))
    }

    /// A page of a bucket without versions: the objects below `root`, and with a delimiter the folders.
    pub(super) fn plain_page(
        &self,
        root: &str,
        prefix: &str,
        delimiter: Option<&str>,
        after: Option<&str>,
    ) -> Result<(Page<Stored, String>, Vec<String>)> {
        let request = (self.client.list_objects_v2().bucket(&self.name).prefix(format!("{root}{prefix}")))
            .set_delimiter(delimiter.map(str::to_owned))
            .set_continuation_token(after.map(str::to_owned));
        let action = self.action("list", root);
        let page = self.aws.block_on(request.send()).map_err(|error| failure(&action, &error))?;
        let malformed = || PortError::Failed(format!("cannot {action}: the reply is malformed"));
        let stored = |object: &aws_sdk_s3::types::Object| {
            let (path, written) = (object.key()?.strip_prefix(root)?.to_owned(), timestamp(object.last_modified?));
            Some(Stored { path, version: version_of(None), length: Some(object.size?.unsigned_abs()), written })
        };
        let items = page.contents().iter().map(stored).collect::<Option<_>>().ok_or_else(malformed)?;
        let next = match (page.is_truncated, page.next_continuation_token()) {
            (Some(false), _) => None,
            (_, Some(next)) if Some(next) != after => Some(next.to_owned()),
            _ => return Err(malformed()),
        };
        let folders = page.common_prefixes().iter().filter_map(|folder| folder.prefix.clone()).collect();
        Ok((Page { items, next }, folders))
    }
}
