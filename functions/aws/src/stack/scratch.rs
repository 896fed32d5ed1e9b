//! Scratch objects, in a bucket with no versions and no locks.

use data_encoding::BASE64;
use holdfast_control::ports::{ListedVersion, Page, Result, Scratch, ScratchSigner};
use holdfast_protocol::Seconds;
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;

use crate::Bucket;
use crate::bucket::download::download;
use crate::bucket::encoding::{presigning, signed};
use crate::bucket::upload::upload_timeouts;
use crate::bucket::{Kind, list};
use crate::error::failure;

pub struct ScratchBucket(pub Bucket);

impl Scratch for ScratchBucket {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let request = self.0.client.put_object().bucket(self.bucket()).key(name).body(bytes.to_vec().into());
        let stored = self.0.aws.block_on(request.customize().config_override(upload_timeouts(&self.0, bytes)).send());
        stored.map(drop).map_err(|error| failure(&self.0.action("write", name), &error))
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        download(&self.0, name, self.0.client.get_object())
    }

    fn bucket(&self) -> &str {
        &self.0.name
    }

    fn signer(&self) -> Option<&dyn ScratchSigner> {
        Some(self)
    }
}

impl ScratchSigner for ScratchBucket {
    fn sign_put(&self, name: &str, length: u64, checksum: Checksum, valid: Seconds) -> Result<Signed> {
        let request = (self.0.client.put_object().bucket(self.bucket()).key(name))
            .content_length(length.cast_signed())
            .checksum_crc64_nvme(BASE64.encode(&checksum.0.0))
            .if_none_match("*")
            .presigned(presigning(valid)?);
        self.0.aws.block_on(request).map(signed).map_err(|error| failure("sign an upload", &error))
    }

    fn sign_get(&self, name: &str, valid: Seconds) -> Result<Signed> {
        let request = self.0.client.get_object().bucket(self.bucket()).key(name).presigned(presigning(valid)?);
        self.0.aws.block_on(request).map(signed).map_err(|error| failure("sign a download", &error))
    }

    fn list(&self, root: &str, prefix: &str, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
        list::versions(&Bucket { kind: Kind::Plain, ..self.0.clone() }, root, prefix, after)
    }
}
