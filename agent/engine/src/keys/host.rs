//! What an enrolled machine holds: enough to dedup and to encrypt, and nothing that decrypts.

use holdfast_protocol::records::Sealed;
use holdfast_protocol::{Array, ChunkId, KeyringId, PackId, SnapshotId};
use serde::{Deserialize, Serialize};

use super::cipher::{self, PackKey, Secret};
use crate::Result;

#[derive(Clone, Serialize, Deserialize)]
pub struct HostKeys {
    pub keyring: KeyringId,
    pub(super) dedup: Secret,
    /// Ed25519. A host takes other keys than these only under its signature.
    pub(super) verifying_key: Array<32>,
    pub(super) number: u32,
    pub(super) public: Array<32>,
    pub(super) psk: Secret,
}

/// HPKE's `info`, which ties a message to its place.
pub(super) fn pack_info(keyring: KeyringId, pack: PackId) -> Vec<u8> {
    [b"holdfast 1 pack key", &keyring.0[..], &pack.0].concat()
}

pub(super) fn root_info(keyring: KeyringId, snapshot: SnapshotId) -> Vec<u8> {
    [b"holdfast 1 snapshot root", &keyring.0[..], &snapshot.0].concat()
}

impl HostKeys {
    pub fn dedup(&self) -> DedupKeys {
        DedupKeys::new(&self.dedup)
    }

    /// A fresh key, and the same sealed for the pack's footer.
    pub fn new_pack_key(&self, pack: PackId) -> Result<(PackKey, Sealed)> {
        let secret = Secret::random();
        let sealed = self.seal(&pack_info(self.keyring, pack), &secret.0)?;
        Ok((PackKey { keyring: self.keyring, secret }, sealed))
    }

    pub fn seal_root(&self, snapshot: SnapshotId, root: &[u8]) -> Result<Sealed> {
        self.seal(&root_info(self.keyring, snapshot), root)
    }

    fn seal(&self, info: &[u8], plain: &[u8]) -> Result<Sealed> {
        cipher::seal(self.number, &self.public, Some(&self.psk), info, plain)
    }
}

/// What the dedup secret yields.
#[derive(Clone)]
pub struct DedupKeys {
    chunk: Secret,
    node: Secret,
    gear: Secret,
    boundary: Secret,
    source: Secret,
}

impl DedupKeys {
    pub(super) fn new(dedup: &Secret) -> Self {
        Self {
            chunk: dedup.derive("holdfast 1 chunk id"),
            node: dedup.derive("holdfast 1 node id"),
            gear: dedup.derive("holdfast 1 gear table"),
            boundary: dedup.derive("holdfast 1 node boundary"),
            source: dedup.derive("holdfast 1 source id"),
        }
    }

    pub fn chunk_id(&self, chunk: &[u8]) -> ChunkId {
        ChunkId::from_hash(blake3::keyed_hash(&self.chunk.0, chunk))
    }

    pub fn node_id(&self, node: &[u8]) -> ChunkId {
        ChunkId::from_hash(blake3::keyed_hash(&self.node.0, node))
    }

    pub fn source_id(&self, name: &[u8]) -> Array<16> {
        Array(first_bytes(blake3::keyed_hash(&self.source.0, name)))
    }

    /// An even-handed number for a tree key, which decides whether a node ends there.
    pub(crate) fn boundary(&self, key: &[u8]) -> u32 {
        u32::from_be_bytes(first_bytes(blake3::keyed_hash(&self.boundary.0, key)))
    }

    pub(crate) fn gear(&self) -> [u64; 256] {
        let mut stream = blake3::Hasher::new_keyed(&self.gear.0).finalize_xof();
        std::array::from_fn(|_| {
            let mut bytes = [0; 8];
            stream.fill(&mut bytes);
            u64::from_be_bytes(bytes)
        })
    }
}

fn first_bytes<const N: usize>(hash: blake3::Hash) -> [u8; N] {
    std::array::from_fn(|i| hash.as_bytes()[i])
}
