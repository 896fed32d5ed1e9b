//! What an enrolled machine holds: enough to dedup and to encrypt, and nothing that decrypts.
//!
//! A stored keyring has a signed part, its [`KeyNotice`]. By that a host tells a true keyring from a planted one, and
//! gets the current key after a rotation.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use holdfast_protocol::pushed::Terms;
use holdfast_protocol::records::{KeyNotice, Sealed, SealedKeyring};
use holdfast_protocol::{Array, Bytes, ChunkId, Digest, KeyringId, PackId, SnapshotId};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::cipher::{self, PackKey, Secret, TAG_BYTES};
use super::piece::PieceKey;
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct HostKeys {
    pub keyring: KeyringId,
    pub(super) dedup: Secret,
    /// Ed25519. A host takes other keys than these only under its signature.
    pub(super) verifying_key: Array<32>,
    pub(super) number: u32,
    pub(super) public: Array<32>,
    pub(super) psk: Secret,
    #[serde(default)]
    pub terms: Terms,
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

    /// Which of the keyring's keys this host encrypts to.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The current key, encrypted for the other hosts.
    pub(super) fn parcel(&self, keyring: Digest) -> Bytes {
        let mut parcel = Vec::with_capacity(64 + TAG_BYTES);
        parcel.extend(self.public.0.iter().chain(&self.psk.0));
        self.parcel_key(keyring).encrypt_once(&[], &mut parcel);
        Bytes(parcel)
    }

    /// Each sealing of a keyring has a fresh salt, so no two notices share a key.
    fn parcel_key(&self, keyring: Digest) -> Secret {
        Secret(blake3::keyed_hash(&self.dedup.derive("holdfast 1 key notice").0, &keyring.0).into())
    }

    /// Checks the signature with the key that this host pinned, whichever key the notice names.
    fn is_signed(&self, notice: &KeyNotice) -> bool {
        let pinned = UnparsedPublicKey::new(&ED25519, &self.verifying_key.0);
        pinned.verify(&notice.message(self.keyring), &notice.signature.0).is_ok()
    }

    /// Whether a holder of this vault's keys stored the keyring, as it is and under this serial.
    pub fn is_genuine(&self, sealed: &SealedKeyring) -> bool {
        let notice = sealed.notice.as_ref().filter(|notice| notice.keyring == sealed.digest());
        sealed.id == self.keyring && notice.is_some_and(|notice| self.is_signed(notice))
    }

    /// The later keys that a notice brings, if any. A forged notice is damage, which leaves these keys as good as they
    /// were. A true one that lacks them is a refusal, since what they encrypt might never be read.
    pub fn follow(&self, notice: &KeyNotice) -> Result<Option<Self>> {
        let mut parcel = Zeroizing::new(notice.parcel.0.clone());
        let plain = self.parcel_key(notice.keyring).decrypt(&[], &mut parcel).filter(|_| self.is_signed(notice));
        let Some(([public, psk], [])) = plain.map(<[u8]>::as_chunks::<32>) else {
            return Err(Error::damaged("the vault's newest keyring", "it is not signed with the vault's key"));
        };
        if notice.key() > self.number {
            return Ok(Some(Self { number: notice.key(), public: Array(*public), psk: Secret(*psk), ..self.clone() }));
        }
        if (notice.key(), Array(*public)) == (self.number, self.public) {
            return Ok(None);
        }
        Err(Error::Refused(format!(
            "the vault's newest keyring lacks key {}, which this host encrypts to, so a later keyring was lost or is \
             hidden; an administrator must put it back in keys/ and run `holdfast recover`, or invite this host again",
            self.number
        )))
    }

    fn seal(&self, info: &[u8], plain: &[u8]) -> Result<Sealed> {
        cipher::seal(self.number, &self.public, Some(&self.psk), info, plain)
    }
}

/// The keys that derive from the dedup secret. They name chunks, nodes and sources, and decide where files and trees
/// are cut.
#[derive(Clone)]
pub struct DedupKeys {
    chunk: Secret,
    node: Secret,
    gear: Secret,
    boundary: Secret,
    source: Secret,
    piece: Secret,
}

impl DedupKeys {
    pub(super) fn new(dedup: &Secret) -> Self {
        Self {
            chunk: dedup.derive("holdfast 1 chunk id"),
            node: dedup.derive("holdfast 1 node id"),
            gear: dedup.derive("holdfast 1 gear table"),
            boundary: dedup.derive("holdfast 1 node boundary"),
            source: dedup.derive("holdfast 1 source id"),
            piece: dedup.derive("holdfast 1 piece hash"),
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

    /// A uniformly distributed number for a tree key, which decides whether a node ends there.
    pub(crate) fn boundary(&self, key: &[u8]) -> u32 {
        u32::from_be_bytes(first_bytes(blake3::keyed_hash(&self.boundary.0, key)))
    }

    pub(crate) fn piece_key(&self) -> PieceKey {
        PieceKey::new(&self.piece)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::Keyring;

    #[test]
    fn a_host_takes_only_signed_and_later_keys() {
        let (first, _) = Keyring::generate(Secret([1; 32]));
        let (second, fork) = (first.rotated(), first.rotated());
        let sealed = second.seal(2, "a passphrase").unwrap();
        let notice_of = |keyring: &Keyring| keyring.notice(sealed.digest());
        let (host, notice) = (first.host_keys(), notice_of(&second));

        let later = host.follow(&notice).unwrap().unwrap();
        let (pack, key) = (PackId::default(), later.new_pack_key(PackId::default()).unwrap().1);
        assert!(second.open_pack_key(pack, &key).is_some() && first.open_pack_key(pack, &key).is_none());
        assert!(later.follow(&notice).unwrap().is_none());
        for lacking in [&first, &fork] {
            assert!(matches!(later.follow(&notice_of(lacking)), Err(Error::Refused(_))));
        }

        // Another host has the secret that a parcel is under, but not the signing key.
        let (unsigned, stranger) = (notice_of(&fork), Keyring::generate(Secret([2; 32])).0);
        let unsigned = KeyNotice { signer: stranger.host_keys().verifying_key, ..unsigned };
        let forgeries = [
            KeyNotice { signature: stranger.sign(&unsigned.message(first.id)).1, ..unsigned.clone() },
            KeyNotice { signer: unsigned.signer, ..notice.clone() },
            KeyNotice { keys: notice.keys.repeat(2), ..notice.clone() },
            KeyNotice { parcel: unsigned.parcel, ..notice.clone() },
            KeyNotice { parcel: Bytes(vec![]), ..notice },
        ];
        for forged in forgeries {
            assert!(host.follow(&forged).is_err_and(|error| error.is_damage()));
        }
        assert!(host.is_genuine(&sealed) && !host.is_genuine(&SealedKeyring { serial: 3, ..sealed.clone() }));
    }
}
