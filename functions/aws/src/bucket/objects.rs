//! The [`Objects`] port on a bucket.

use std::io::Read;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{ChecksumMode, ObjectLockRetention};
use holdfast_control::ports::{Head, ListedVersion, Lock, ObjectKey, Objects, Page, PortError, Result, Tiers, Version};
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::{Seconds, Timestamp, VaultId};

use super::download::download;
use super::encoding::{add_content_md5, mode_name, parse_checksum, presigning, signed, timestamp};
use super::stream::BodyReader;
use super::upload::{presign_put, put_request, send_put};
use super::{Bucket, Kind, VAULTS, list};
use crate::error::{failure, status};

fn locked_until(bucket: &Bucket, key: &ObjectKey, version: &Version) -> Result<Option<Timestamp>> {
    bucket.head(key, Some(version)).map(|head| head.locked_until)
}

impl Objects for Bucket {
    fn locks(&self) -> bool {
        self.kind == Kind::Locked
    }

    fn is_metered(&self) -> bool {
        true
    }

    fn put(&self, key: &ObjectKey, bytes: &[u8], lock: Lock) -> Result<Version> {
        send_put(self, put_request(self, key, bytes.len() as u64, Checksum::of(bytes), lock), key, bytes)
    }

    fn head(&self, key: &ObjectKey, version: Option<&Version>) -> Result<Head> {
        let request = self.client.head_object().bucket(&self.name).key(self.key(key));
        let request = request.set_version_id(version.map_or(Ok(None), |version| self.version_id(version))?);
        match self.aws.block_on(request.checksum_mode(ChecksumMode::Enabled).send()) {
            Ok(head) => Ok(Head {
                length: head.content_length.unwrap_or_default().unsigned_abs(),
                checksum: head.checksum_crc64_nvme().and_then(parse_checksum),
                locked_until: head.object_lock_retain_until_date.map(timestamp),
                version: self.version_in_reply(head.version_id),
            }),
            Err(error) if matches!(status(&error), Some(404 | 405)) => Err(PortError::Missing),
            Err(error) => Err(failure(&self.action("look at", &self.key(key)), &error)),
        }
    }

    fn get(&self, key: &ObjectKey, version: &Version, range: Option<Range<u64>>) -> Result<Vec<u8>> {
        // S3 answers a range that it cannot parse with the whole object.
        let last = |range: &Range<u64>| (range.end - 1).min(i64::MAX as u64);
        let range = match range {
            Some(range) if range.is_empty() => return Ok(Vec::new()),
            range => range.map(|range| format!("bytes={}-{}", range.start, last(&range))),
        };
        download(
            self,
            &self.key(key),
            self.client.get_object().set_version_id(self.version_id(version)?).set_range(range),
        )
    }

    fn stream(&self, key: &ObjectKey, version: &Version, range: Range<u64>) -> Result<Option<Box<dyn Read + '_>>> {
        Ok(Some(Box::new(BodyReader::open(self, key, version, range)?)))
    }

    fn extend_lock(&self, key: &ObjectKey, version: &Version, lock: Lock) -> Result<()> {
        if !self.locks() {
            return self.head(key, Some(version)).map(drop);
        }
        let retention = ObjectLockRetention::builder().mode(mode_name(lock.mode).into());
        let retention = retention.retain_until_date(DateTime::from_millis(lock.until.0)).build();
        let request = self.client.put_object_retention().bucket(&self.name).key(self.key(key)).version_id(&version.0);
        let request = request.retention(retention).customize().mutate_request(add_content_md5);
        let Err(error) = self.aws.block_on(request.send()) else { return Ok(()) };
        match failure(&self.action("extend the lock of", &self.key(key)), &error) {
            // S3 refuses to shorten a lock with the same error as for a missing permission, so look at the lock itself.
            PortError::Failed(_) if locked_until(self, key, version)? >= Some(lock.until) => Ok(()),
            // A lock of a few seconds can end before the request arrives. The next try will ask for a later one.
            PortError::Failed(cause) if lock.until <= SystemTime::now().into() => Err(PortError::Transient(cause)),
            error => Err(error),
        }
    }

    fn delete(&self, key: &ObjectKey, version: &Version) -> Result<()> {
        // Allows for S3's clock being behind this one.
        let asked = Timestamp::from(SystemTime::now() - Duration::from_secs(5));
        let Ok(id) = self.version_id(version) else { return Ok(()) };
        let request = self.client.delete_object().bucket(&self.name).key(self.key(key)).set_version_id(id);
        let Err(error) = self.aws.block_on(request.send()) else { return Ok(()) };
        // A lock has no code of its own: S3 answers as for a missing permission, and MinIO as for a bad request. Only the
        // message tells of a legal hold.
        let says_locked = error.message().is_some_and(|text| text.contains("object lock") || text.contains("WORM"));
        let is_locked = || says_locked || locked_until(self, key, version).is_ok_and(|until| until > Some(asked));
        match (status(&error), error.code()) {
            (_, Some("NoSuchKey" | "NoSuchVersion")) => Ok(()),
            (Some(400 | 403), _) if is_locked() => Err(PortError::Locked),
            // Some stores call a version that is gone an invalid argument.
            (Some(400), _) if self.head(key, Some(version)) == Err(PortError::Missing) => Ok(()),
            _ => Err(failure(&self.action("delete", &self.key(key)), &error)),
        }
    }

    fn list(&self, vault: VaultId, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        list::versions(self, &self.root(vault), prefix, after)
    }

    fn cursor_after(&self, key: &ObjectKey) -> Option<String> {
        Some(list::cursor_after(&self.key(key)))
    }

    fn vaults(&self) -> Result<Vec<VaultId>> {
        list::vaults_below(self, VAULTS)
    }

    fn sign_put(&self, key: &ObjectKey, length: u64, checksum: Checksum, lock: Lock, valid: Seconds) -> Result<Signed> {
        presign_put(self, put_request(self, key, length, checksum, lock), valid)
    }

    fn tiers(&self) -> Option<&dyn Tiers> {
        Some(self)
    }

    fn sign_get(&self, key: &ObjectKey, version: &Version, valid: Seconds) -> Result<Signed> {
        let request = self.client.get_object().bucket(&self.name).key(self.key(key));
        let request = request.set_version_id(self.version_id(version)?).presigned(presigning(valid)?);
        self.aws.block_on(request).map(signed).map_err(|error| failure("sign a download", &error))
    }
}
