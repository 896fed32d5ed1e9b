//! The keyring, which opens everything in a vault.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use data_encoding::BASE32_NOPAD;
use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::records::{KeyNotice, Sealed, SealedKeyring};
use holdfast_protocol::{Array, Digest, KeyringId, PackId, SnapshotId, Token};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::cipher::{self, PackKey, Secret};
use super::host::{DedupKeys, HostKeys, pack_info, root_info};
use super::passphrase::{open_with_passphrase, seal_with_passphrase};
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    pub id: KeyringId,
    dedup: Secret,
    /// The seed of an Ed25519 key.
    signing: Secret,
    /// The recovery key's public half. An old keyring thus gives no way into a newer one.
    recovery: Array<32>,
    /// Numbered from 0. Hosts encrypt to the last.
    keys: Vec<Generation>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Generation {
    /// The input of HPKE's `DeriveKeyPair`.
    seed: Secret,
    psk: Secret,
}

/// A second way into the keyring, to be printed and put away.
pub struct RecoveryKey(Secret);

const TOKEN_CONTEXT: &str = "holdfast 1 admin token";

fn keyring_info(id: KeyringId) -> Vec<u8> {
    [&b"holdfast 1 keyring"[..], &id.0].concat()
}

/// The signing key pair, and its public half as bytes.
fn key_pair(signing: &Secret) -> (Array<32>, Ed25519KeyPair) {
    let pair = Ed25519KeyPair::from_seed_unchecked(&signing.0).expect("any 32 bytes are a seed");
    (Array(std::array::from_fn(|i| pair.public_key().as_ref()[i])), pair)
}

impl Keyring {
    /// Derives a new vault's keys from `seed`, which is then of no further use.
    pub fn generate(seed: Secret) -> (Self, RecoveryKey) {
        let recovery = seed.derive("holdfast 1 new recovery key");
        let signing = seed.derive("holdfast 1 new signing key");
        let keyring = Self {
            id: KeyringId::of(key_pair(&signing).0),
            dedup: seed.derive("holdfast 1 new dedup secret"),
            signing,
            recovery: recovery.public_key(),
            keys: vec![Generation {
                seed: seed.derive("holdfast 1 new key pair"),
                psk: seed.derive("holdfast 1 new psk"),
            }],
        };
        (keyring, RecoveryKey(recovery))
    }

    pub fn seal(&self, serial: u32, passphrase: &str) -> Result<SealedKeyring> {
        let plain = Zeroizing::new(to_cbor(self));
        let info = keyring_info(self.id);
        let sealed = SealedKeyring {
            id: self.id,
            serial,
            by_passphrase: seal_with_passphrase(passphrase, &info, &plain)?,
            by_recovery_key: cipher::seal(0, &self.recovery, None, &info, &plain)?,
            notice: None,
        };
        Ok(SealedKeyring { notice: Some(self.notice(sealed.digest())), ..sealed })
    }

    /// The signed notice for the sealed keyring with this digest.
    pub(super) fn notice(&self, keyring: Digest) -> KeyNotice {
        let fingerprint = |key: &Generation| {
            let hash = key.seed.derive("holdfast 1 key fingerprint");
            Array(std::array::from_fn(|i| hash.0[i]))
        };
        let host = self.host_keys();
        let keys = self.keys.iter().map(fingerprint).collect();
        let signer = host.verifying_key;
        let parcel = host.parcel(keyring);
        let notice = KeyNotice { keyring, signer, keys, parcel, signature: Array([0; 64]) };
        KeyNotice { signature: self.sign(&notice.message(self.id)).1, ..notice }
    }

    /// A copy with one more key, which cannot be derived from anything in this keyring.
    pub fn rotated(&self) -> Self {
        let mut rotated = self.clone();
        rotated.keys.push(Generation { seed: Secret::random(), psk: Secret::random() });
        rotated
    }

    pub fn with_recovery_key(self, key: &RecoveryKey) -> Self {
        Self { recovery: key.0.public_key(), ..self }
    }

    pub fn is_recovery_key(&self, text: &str) -> bool {
        RecoveryKey::parse(text).is_some_and(|key| key.0.public_key() == self.recovery)
    }

    /// Seals the administrator's token. Any keyring of the vault opens it again, so it outlasts a change of passphrase.
    pub fn seal_token(&self, token: &Token) -> Result<Sealed> {
        let public = self.signing.derive(TOKEN_CONTEXT).public_key();
        cipher::seal(0, &public, None, TOKEN_CONTEXT.as_bytes(), token.reveal().as_bytes())
    }

    pub fn open_token(&self, sealed: &Sealed) -> Option<Token> {
        let plain = self.signing.derive(TOKEN_CONTEXT).unseal(None, TOKEN_CONTEXT.as_bytes(), sealed)?;
        std::str::from_utf8(&plain).ok().map(Token::new)
    }

    /// `passphrase` may also be the recovery key, as it was printed.
    pub fn open(sealed: &SealedKeyring, passphrase: &str) -> Result<Self> {
        let info = keyring_info(sealed.id);
        let recovered =
            RecoveryKey::parse(passphrase).and_then(|key| key.0.unseal(None, &info, &sealed.by_recovery_key));
        let plain = recovered.map_or_else(|| open_with_passphrase(passphrase, &info, &sealed.by_passphrase), Ok)?;
        let keyring: Self = from_cbor(&plain).map_err(|cause| Error::format("the keyring", cause))?;
        if keyring.id != sealed.id || keyring.keys.is_empty() {
            return Err(Error::damaged("the keyring", "it has another id, or no keys"));
        }
        Ok(keyring)
    }

    pub fn dedup(&self) -> DedupKeys {
        DedupKeys::new(&self.dedup)
    }

    pub fn host_keys(&self) -> HostKeys {
        let number = self.keys.len() - 1;
        HostKeys {
            keyring: self.id,
            dedup: self.dedup.clone(),
            verifying_key: key_pair(&self.signing).0,
            number: number as u32,
            public: self.keys[number].seed.public_key(),
            psk: self.keys[number].psk.clone(),
            terms: Default::default(),
        }
    }

    /// The public key, and the signature of a notice or of an order to the control plane.
    pub(crate) fn sign(&self, message: &[u8]) -> (Array<32>, Array<64>) {
        let (key, pair) = key_pair(&self.signing);
        let signature = pair.sign(message);
        (key, Array(std::array::from_fn(|i| signature.as_ref()[i])))
    }

    /// Names a purge by its patterns. It is keyed, so that no host can test a guess at the patterns against it.
    pub(crate) fn purge_mark(&self, patterns: &[u8]) -> Digest {
        Digest::from_hash(blake3::keyed_hash(&self.signing.derive("holdfast 1 purge mark").0, patterns))
    }

    pub fn open_pack_key(&self, pack: PackId, sealed: &Sealed) -> Option<PackKey> {
        let plain = self.unseal(&pack_info(self.id, pack), sealed)?;
        Some(PackKey { keyring: self.id, secret: Secret(plain[..].try_into().ok()?) })
    }

    pub(crate) fn open_root(&self, snapshot: SnapshotId, sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        self.unseal(&root_info(self.id, snapshot), sealed)
    }

    fn unseal(&self, info: &[u8], sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        let key = self.keys.get(sealed.key as usize)?;
        key.seed.unseal(Some(&key.psk), info, sealed)
    }
}

impl RecoveryKey {
    pub fn random() -> Self {
        Self(Secret::random())
    }

    /// Base32, in groups of four.
    pub fn reveal(&self) -> Zeroizing<String> {
        let text = Zeroizing::new(BASE32_NOPAD.encode(&self.0.0));
        Zeroizing::new((0..text.len()).step_by(4).map(|at| &text[at..at + 4]).collect::<Vec<_>>().join("-"))
    }

    /// Takes either letter case, and any spacing between the groups.
    fn parse(text: &str) -> Option<Self> {
        let letters = text.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_uppercase());
        let bytes = Zeroizing::new(BASE32_NOPAD.decode(&Zeroizing::new(letters.collect::<Vec<_>>())).ok()?);
        Some(Self(Secret(bytes[..].try_into().ok()?)))
    }
}
