//! Writing an object, or signing a request with which a host writes it.

use std::time::Duration;

use aws_sdk_s3::config::Builder;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::ChecksumAlgorithm;
use data_encoding::BASE64;
use holdfast_control::ports::{Lock, ObjectKey, PortError, Result, Version};
use holdfast_protocol::Seconds;
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;

use super::encoding::{mode_name, presigning, signed};
use super::{Bucket, Kind};
use crate::error::{failure, status};
use crate::sdk::{ATTEMPT_TIMEOUT, timeouts};

const SLOWEST_BYTES_PER_SECOND: u64 = 2 << 20;
/// For a home or a phone's link, which several uploads share. The connector ends one that stands still.
const SLOWEST_DIRECT_BYTES_PER_SECOND: u64 = 2 << 10;

/// Presigning signs the headers that are set and computes none, so all that a PUT must not vary is set here.
pub fn put_request(bucket: &Bucket, key: &ObjectKey, length: u64, sum: Checksum, lock: Lock) -> PutObjectFluentBuilder {
    let lock = (bucket.kind == Kind::Locked).then_some(lock);
    (bucket.client.put_object().bucket(&bucket.name).key(bucket.key(key)))
        .content_length(length.cast_signed())
        // S3 documents that a PUT with a lock must name the algorithm as well as give the value.
        .checksum_algorithm(ChecksumAlgorithm::Crc64Nvme)
        .checksum_crc64_nvme(BASE64.encode(&sum.0.0))
        .set_if_none_match(bucket.takes_conditions.then(|| "*".to_owned()))
        .set_object_lock_mode(lock.map(|lock| mode_name(lock.mode).into()))
        .set_object_lock_retain_until_date(lock.map(|lock| DateTime::from_millis(lock.until.0)))
}

pub fn send_put(bucket: &Bucket, request: PutObjectFluentBuilder, key: &ObjectKey, bytes: &[u8]) -> Result<Version> {
    let request = request.body(bytes.to_vec().into());
    match bucket.aws.block_on(request.customize().config_override(upload_timeouts(bucket, bytes)).send()) {
        Ok(stored) => Ok(bucket.version_in_reply(stored.version_id)),
        Err(error) if status(&error) == Some(412) => Err(PortError::Conflict),
        Err(error) => Err(failure(&bucket.action("write", &bucket.key(key)), &error)),
    }
}

pub fn presign_put(bucket: &Bucket, request: PutObjectFluentBuilder, valid: Seconds) -> Result<Signed> {
    if !bucket.takes_conditions && !bucket.is_direct {
        return Err(PortError::Failed("cannot sign an upload: the store would let it replace an object".to_owned()));
    }
    let request = request.presigned(presigning(valid)?);
    bucket.aws.block_on(request).map(signed).map_err(|error| failure("sign an upload", &error))
}

/// The SDK's settings for one upload, with timeouts that grow with its size.
pub fn upload_timeouts(bucket: &Bucket, bytes: &[u8]) -> Builder {
    let slowest = if bucket.is_direct { SLOWEST_DIRECT_BYTES_PER_SECOND } else { SLOWEST_BYTES_PER_SECOND };
    let sending = Duration::from_secs(bytes.len() as u64 / slowest);
    Builder::default().timeout_config(timeouts(ATTEMPT_TIMEOUT + sending))
}

#[cfg(test)]
mod tests {
    use aws_config::{BehaviorVersion, Region, SdkConfig};
    use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider};
    use holdfast_control::ports::Objects;
    use holdfast_protocol::records::LockMode;
    use holdfast_protocol::{Timestamp, VaultId};

    use super::*;
    use crate::Aws;
    use crate::connector::Connector;

    /// An agent sends the headers that come with a URL and no others, so all that is signed must be among them.
    #[test]
    fn a_signed_put_names_its_checksums_algorithm_and_comes_with_every_header_that_it_signs() {
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-1"))
            .endpoint_url("http://127.0.0.1:1")
            .http_client(Connector::new())
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")));
        let bucket = Bucket::new(&Aws::with_config(config.build()).unwrap(), "bucket");
        let key = ObjectKey { vault: VaultId::default(), path: "config".to_owned() };
        let lock = Lock { mode: LockMode::Compliance, until: Timestamp(1000) };
        let Signed { url, headers } = bucket.sign_put(&key, 1, Checksum::of(b"x"), lock, Seconds(60)).unwrap();

        assert!(headers.contains(&("x-amz-sdk-checksum-algorithm".to_owned(), "CRC64NVME".to_owned())));
        let signed = url.split('&').find_map(|field| field.strip_prefix("X-Amz-SignedHeaders=")).unwrap();
        let mut given = Vec::from_iter(headers.iter().map(|(name, _)| name.as_str()).chain(["host"]));
        given.sort_unstable();
        assert_eq!(signed, given.join("%3B"));
    }
}
