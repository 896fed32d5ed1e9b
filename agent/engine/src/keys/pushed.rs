//! Signing and encrypting what a key holder pushes to hosts, and checking it there.

use holdfast_protocol::api::{Group, Host};
use holdfast_protocol::pushed::{Audience, JobSet, JobsVersion, Placement};
use holdfast_protocol::{Array, Bytes, Timestamp, VaultId};

use super::cipher::Secret;
use super::host::HostKeys;
use super::keyring::Keyring;

const UNSIGNED: Array<64> = Array([0; 64]);

impl Keyring {
    pub fn seal_jobs(&self, vault: VaultId, audience: Audience, version: JobsVersion, text: &str) -> JobSet {
        let salt = Array(Secret::random().0);
        let mut ciphertext = text.as_bytes().to_vec();
        self.host_keys().jobs_key(salt).encrypt_once(&[], &mut ciphertext);
        self.sign_jobs(vault, JobSet { audience, version, salt, ciphertext: Bytes(ciphertext), signature: UNSIGNED })
    }

    pub fn sign_jobs(&self, vault: VaultId, jobs: JobSet) -> JobSet {
        JobSet { signature: self.sign(&jobs.message(vault)).1, ..jobs }
    }

    pub fn place(
        &self,
        vault: VaultId,
        host: Host,
        group: Option<Group>,
        issued: Timestamp,
        group_jobs: Option<Timestamp>,
    ) -> Placement {
        self.sign_placement(vault, Placement { host, group, issued, group_jobs, signature: UNSIGNED })
    }

    pub fn sign_placement(&self, vault: VaultId, placement: Placement) -> Placement {
        Placement { signature: self.sign(&placement.message(vault)).1, ..placement }
    }
}

impl HostKeys {
    /// The jobs file, if a key holder signed it for this vault. The caller must check whom it is for.
    pub fn open_jobs(&self, vault: VaultId, jobs: &JobSet) -> Option<String> {
        if !self.has_signed(&jobs.message(vault), jobs.signature) {
            return None;
        }
        let mut ciphertext = jobs.ciphertext.0.clone();
        String::from_utf8(self.jobs_key(jobs.salt).decrypt(&[], &mut ciphertext)?.to_vec()).ok()
    }

    /// Whether a key holder signed it for this vault. The caller must check whom it is for.
    pub fn trusts_placement(&self, vault: VaultId, placement: &Placement) -> bool {
        self.has_signed(&placement.message(vault), placement.signature)
    }

    /// Each set has a fresh salt, so no two share a key.
    fn jobs_key(&self, salt: Array<32>) -> Secret {
        Secret(blake3::keyed_hash(&self.dedup.derive("holdfast 1 pushed jobs").0, &salt.0).into())
    }
}
