//! Scratch objects, in a bucket with no versions and no locks.

use holdfast_control::ports::{Result, Scratch};

use crate::Bucket;
use crate::bucket::time_to_send;
use crate::error::failure;

pub struct ScratchBucket(pub Bucket);

impl Scratch for ScratchBucket {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let request = self.0.client.put_object().bucket(self.bucket()).key(name).body(bytes.to_vec().into());
        let stored = self.0.aws.block_on(request.customize().config_override(time_to_send(bytes)).send());
        stored.map(drop).map_err(|error| failure(&self.0.action("write", name), &error))
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.0.download(name, self.0.client.get_object())
    }

    fn bucket(&self) -> &str {
        &self.0.name
    }
}
