//! How locks, checksums, versions and signatures are spelled in S3's requests and replies.

use std::time::Duration;

use aws_sdk_s3::config::Builder;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder;
use aws_sdk_s3::presigning::{PresignedRequest, PresigningConfig};
use aws_sdk_s3::primitives::DateTime;
use data_encoding::BASE64;
use holdfast_control::ports::{Lock, ObjectKey, Objects, PortError, Result, Version};
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Array, Seconds, Timestamp};

use super::Bucket;
use crate::error::{failure, status};
use crate::sdk::{ATTEMPT_TIMEOUT, timeouts};

const SLOWEST_BYTES_PER_SECOND: u64 = 2 << 20;

impl Bucket {
    /// Presigning signs the headers that are set and computes none, so all that a PUT must not vary is set here.
    pub(super) fn put_request(
        &self,
        key: &ObjectKey,
        length: u64,
        sum: Checksum,
        lock: Lock,
    ) -> PutObjectFluentBuilder {
        let lock = self.locks().then_some(lock);
        (self.client.put_object().bucket(&self.name).key(self.key(key)))
            .content_length(length.cast_signed())
            .checksum_crc64_nvme(BASE64.encode(&sum.0.0))
            .if_none_match("*")
            .set_object_lock_mode(lock.map(|lock| mode_name(lock.mode).into()))
            .set_object_lock_retain_until_date(lock.map(|lock| DateTime::from_millis(lock.until.0)))
    }

    pub(super) fn send_put(&self, request: PutObjectFluentBuilder, key: &ObjectKey, bytes: &[u8]) -> Result<Version> {
        let request = request.body(bytes.to_vec().into());
        match self.aws.block_on(request.customize().config_override(time_to_send(bytes)).send()) {
            Ok(stored) => Ok(self.version_in_reply(stored.version_id)),
            Err(error) if status(&error) == Some(412) => Err(PortError::Conflict),
            Err(error) => Err(failure(&self.action("write", &self.key(key)), &error)),
        }
    }

    pub(super) fn presign_put(&self, request: PutObjectFluentBuilder, valid: Seconds) -> Result<Signed> {
        let request = request.presigned(presigning(valid)?);
        self.aws.block_on(request).map(signed).map_err(|error| failure("sign an upload", &error))
    }
}

pub fn time_to_send(bytes: &[u8]) -> Builder {
    let sending = Duration::from_secs(bytes.len() as u64 / SLOWEST_BYTES_PER_SECOND);
    Builder::default().timeout_config(timeouts(ATTEMPT_TIMEOUT + sending))
}

pub fn mode_name(mode: LockMode) -> &'static str {
    match mode {
        LockMode::Compliance => "COMPLIANCE",
        LockMode::Governance => "GOVERNANCE",
    }
}

pub fn parse_checksum(text: &str) -> Option<Checksum> {
    BASE64.decode(text.as_bytes()).ok()?.try_into().ok().map(|bytes| Checksum(Array(bytes)))
}

pub fn timestamp(time: DateTime) -> Timestamp {
    Timestamp(time.to_millis().unwrap_or(i64::MAX))
}

/// An object that was written without versioning has no id in replies, and `null` in listings and requests.
pub fn version_of(id: Option<String>) -> Version {
    Version(id.unwrap_or_else(|| "null".to_owned()))
}

pub fn presigning(valid: Seconds) -> Result<PresigningConfig> {
    let config = PresigningConfig::expires_in(Duration::from_secs(valid.0));
    config.map_err(|error| PortError::Failed(format!("cannot sign a request: {error}")))
}

pub fn signed(request: PresignedRequest) -> Signed {
    let headers = request.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    Signed { url: request.uri().to_owned(), headers }
}
