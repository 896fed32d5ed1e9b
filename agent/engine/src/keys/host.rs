//! What an enrolled machine holds: enough to dedup and to encrypt, and nothing that decrypts.
//!
//! A stored keyring has a signed part, its [`KeyNotice`]. By that a host tells a true keyring from a planted one, and
//! gets the current key after a rotation.

use holdfast_protocol::api::Host;
use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::notice::KeyNotice;
use holdfast_protocol::pushed::Terms;
use holdfast_protocol::records::{Sealed, SealedKeyring};
use holdfast_protocol::{Array, Bytes, ChunkId, Digest, KeyringId, PackId, Scope, SnapshotId};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::cipher::{self, PackKey, Secret};
use super::person::NamedScope;
use super::piece::PieceKey;
use super::scopes::{dedup_in, pack_info, root_info};
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct HostKeys {
    pub keyring: KeyringId,
    pub(super) dedup: Secret,
    /// The vault's first Ed25519 key, under the name by which agents of the first release know it.
    #[serde(rename = "verifying_key")]
    pub(super) first_signer: Array<32>,
    /// The last of those that have replaced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) later_signer: Option<Array<32>>,
    pub(super) number: u32,
    pub(super) public: Array<32>,
    pub(super) psk: Secret,
    /// Whose `dedup`, `public` and `psk` these are. Only the vault's own are ever saved.
    #[serde(skip)]
    pub(crate) scope: Scope,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) scope_keys: Vec<ScopeKey>,
    #[serde(default)]
    pub terms: Terms,
}

/// What encrypts to the current key of a group or a machine.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ScopeKey {
    pub of: NamedScope,
    pub public: Array<32>,
    pub psk: Secret,
}

const VAULT_PARCEL: &str = "holdfast 1 key notice";
const SCOPE_PARCEL: &str = "holdfast 2 scope keys";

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

    /// The keys that a backup of this host writes with: its own if it has any, or else its group's, or else these.
    ///
    /// The vault names a clone as it likes, so a clone takes no machine's keys.
    pub fn for_backup(&self, host: &Host) -> Self {
        let find = |host: Option<&Host>| {
            let wanted = NamedScope { group: self.terms.group.clone(), host: host.cloned() };
            self.scope_keys.iter().find(|key| key.of == wanted)
        };
        let own = find(Some(host)).filter(|_| self.terms.original.is_none());
        let Some(ScopeKey { of, public, psk }) = own.or_else(|| find(None)).cloned() else { return self.clone() };
        let scope = of.scope();
        Self { dedup: dedup_in(&self.dedup, scope), public, psk, scope, scope_keys: Vec::new(), ..self.clone() }
    }

    /// The current key, encrypted for the other hosts.
    pub(super) fn parcel(&self, keyring: Digest) -> Bytes {
        self.parcel_key(VAULT_PARCEL, keyring).seal_once(&[], &Zeroizing::new([self.public.0, self.psk.0].concat()))
    }

    pub(super) fn scope_parcel(&self, keyring: Digest, keys: &[ScopeKey]) -> Bytes {
        self.parcel_key(SCOPE_PARCEL, keyring).seal_once(&[], &Zeroizing::new(to_cbor(&keys)))
    }

    /// Each sealing of a keyring has a digest of its own, so no two notices share a key.
    fn parcel_key(&self, context: &str, keyring: Digest) -> Secret {
        self.dedup.derive(context).keyed(&keyring.0)
    }

    /// The signing key that this host has pinned.
    pub fn signer(&self) -> Array<32> {
        self.later_signer.unwrap_or(self.first_signer)
    }

    /// Whether a key holder has signed this, with the latest signing key that this host has seen.
    pub(super) fn has_signed(&self, message: &[u8], signature: Array<64>) -> bool {
        cipher::verify(self.signer(), message, signature)
    }

    /// Whether someone who has held this vault's keys made it, though perhaps one who has since been removed.
    fn is_signed(&self, notice: &KeyNotice) -> bool {
        notice.signer == self.first_signer && notice.is_signed(self.keyring, cipher::verify)
    }

    /// Whether a holder of this vault's keys stored the keyring, as it is and under this serial.
    pub fn is_genuine(&self, sealed: &SealedKeyring) -> bool {
        let is_trusted = |notice: &KeyNotice| self.is_signed(notice) && notice.signers().contains(&self.signer());
        sealed.id == self.keyring && sealed.own_notice().is_some_and(is_trusted)
    }

    /// The keys that a signed notice brings.
    fn keys_in(&self, notice: &KeyNotice) -> Option<Self> {
        let parcel = self.parcel_key(VAULT_PARCEL, notice.keyring).open_once(&[], &notice.parcel)?;
        let ([public, psk], []) = parcel.as_chunks::<32>() else { return None };
        let scope_keys = match &notice.addendum {
            None => Vec::new(),
            Some(addendum) => {
                from_cbor(&self.parcel_key(SCOPE_PARCEL, notice.keyring).open_once(&[], &addendum.scopes)?).ok()?
            }
        };
        let later_signer = Some(notice.last_signer()).filter(|&signer| signer != self.first_signer);
        let (public, psk) = (Array(*public), Secret(*psk));
        Some(Self { later_signer, number: notice.key(), public, psk, scope_keys, ..self.clone() })
    }

    /// The later keys that a notice brings, if any. A forged notice is damage, which leaves these keys as good as they
    /// were. A true one that lacks them is a refusal, since what they encrypt might never be read.
    pub fn follow(&self, notice: &KeyNotice) -> Result<Option<Self>> {
        let Some(next) = self.keys_in(notice).filter(|_| self.is_signed(notice)) else {
            return Err(Error::damaged("the vault's newest keyring", "it is not signed with the vault's key"));
        };
        let is_same_key = (next.number, next.public) == (self.number, self.public);
        if !notice.signers().contains(&self.signer()) || !is_same_key && next.number <= self.number {
            return Err(Error::Refused(format!(
                "the vault's newest keyring lacks key {}, which this host encrypts to, so a later keyring was lost or \
                 is hidden; an administrator must put it back in keys/ and run `holdfast recover`, or invite this host \
                 again",
                self.number
            )));
        }
        let same_scopes = next.scope_keys.iter().map(|key| &key.of).eq(self.scope_keys.iter().map(|key| &key.of));
        Ok(if is_same_key && same_scopes { None } else { Some(next) })
    }

    fn seal(&self, info: &[u8], plain: &[u8]) -> Result<Sealed> {
        Ok(Sealed { scope: self.scope, ..cipher::seal(self.number, &self.public, Some(&self.psk), info, plain)? })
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
        let unsigned = KeyNotice { signer: stranger.host_keys().first_signer, ..unsigned };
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
