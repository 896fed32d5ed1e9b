//! The keyring, which opens everything in a vault, and signs for it.

use data_encoding::BASE32_NOPAD;
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{Array, Digest, KeyringId, PackId, Scope, Token};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::cipher::{self, PackKey, Secret};
use super::host::{DedupKeys, HostKeys};
use super::person::People;
use super::scopes::{Generation, Held, ReadKeys, dedup_in};
use crate::Result;

#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    pub id: KeyringId,
    pub(super) dedup: Secret,
    /// The seed of the first Ed25519 key.
    pub(super) signing: Secret,
    /// The recovery key's public half. An old keyring thus gives no way into a newer one.
    pub(super) recovery: Array<32>,
    /// Numbered from 0. Hosts encrypt to the last.
    pub(super) keys: Vec<Generation>,
    /// The seeds of the signing keys that have replaced the first, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) successors: Vec<Secret>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) people: Option<People>,
}

/// A second way into the keyring, to be printed and put away.
pub struct RecoveryKey(pub(super) Secret);

const TOKEN_CONTEXT: &str = "holdfast 1 admin token";

impl Keyring {
    /// Derives a new vault's keys from `seed`, which is then of no further use.
    pub fn generate(seed: Secret) -> (Self, RecoveryKey) {
        let recovery = seed.derive("holdfast 1 new recovery key");
        let signing = seed.derive("holdfast 1 new signing key");
        let keyring = Self {
            id: KeyringId::of(signing.signer()),
            dedup: seed.derive("holdfast 1 new dedup secret"),
            signing,
            recovery: recovery.public_key(),
            keys: vec![Generation {
                seed: seed.derive("holdfast 1 new key pair"),
                psk: seed.derive("holdfast 1 new psk"),
            }],
            successors: Vec::new(),
            people: None,
        };
        (keyring, RecoveryKey(recovery))
    }

    /// The number of the key that hosts encrypt to.
    pub fn number(&self) -> u32 {
        self.keys.len() as u32 - 1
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

    /// Oldest first.
    pub(super) fn signing_keys(&self) -> impl Iterator<Item = &Secret> {
        std::iter::once(&self.signing).chain(&self.successors)
    }

    fn signing_key(&self) -> &Secret {
        self.successors.last().unwrap_or(&self.signing)
    }

    /// Seals an administrator's token. Any later keyring of the vault opens it again, so it outlasts a change of
    /// passphrase.
    pub fn seal_token(&self, token: &Token) -> Result<Sealed> {
        let public = self.signing_key().derive(TOKEN_CONTEXT).public_key();
        cipher::seal(0, &public, None, TOKEN_CONTEXT.as_bytes(), token.reveal().as_bytes())
    }

    pub fn open_token(&self, sealed: &Sealed) -> Option<Token> {
        let open = |key: &Secret| key.derive(TOKEN_CONTEXT).unseal(None, TOKEN_CONTEXT.as_bytes(), sealed);
        std::str::from_utf8(&self.signing_keys().find_map(open)?).ok().map(Token::new)
    }

    /// Those of the vault's own scope.
    pub fn dedup(&self) -> DedupKeys {
        DedupKeys::new(&self.dedup)
    }

    /// What a machine is given when it enrols.
    pub fn host_keys(&self) -> HostKeys {
        self.host_keys_in(Scope::VAULT)
    }

    /// What writes in one scope.
    pub(crate) fn host_keys_in(&self, scope: Scope) -> HostKeys {
        let key = self.keys[self.number() as usize].in_scope(scope);
        HostKeys {
            keyring: self.id,
            dedup: dedup_in(&self.dedup, scope),
            first_signer: self.signing.signer(),
            later_signer: self.successors.last().map(Secret::signer),
            number: self.number(),
            public: key.seed.public_key(),
            psk: key.psk,
            scope,
            scope_keys: Vec::new(),
            terms: Default::default(),
        }
    }

    pub fn read_keys(&self) -> ReadKeys {
        ReadKeys { keyring: self.id, held: Held::Vault { dedup: self.dedup.clone(), keys: self.keys.clone() } }
    }

    /// The current signing key's public half, and its signature.
    pub(crate) fn sign(&self, message: &[u8]) -> (Array<32>, Array<64>) {
        (self.signing_key().signer(), self.signing_key().sign(message))
    }

    /// Names a purge by its patterns. It is keyed, so that no host can test a guess at the patterns against it.
    pub(crate) fn purge_mark(&self, patterns: &[u8]) -> Digest {
        Digest::from_hash(blake3::keyed_hash(&self.signing.derive("holdfast 1 purge mark").0, patterns))
    }

    /// Names a snapshot of another backup program by its id there. It is keyed, so that the vault learns nothing of it.
    pub fn import_mark(&self, id: &[u8]) -> Array<16> {
        let hash = blake3::keyed_hash(&self.signing.derive("holdfast 2 import mark").0, id);
        Array(*hash.as_bytes().first_chunk().expect("the hash is longer than a mark"))
    }

    pub fn open_pack_key(&self, pack: PackId, sealed: &Sealed) -> Option<PackKey> {
        self.read_keys().open_pack_key(pack, sealed)
    }
}

impl From<Keyring> for ReadKeys {
    fn from(keyring: Keyring) -> Self {
        keyring.read_keys()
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
    pub(super) fn parse(text: &str) -> Option<Self> {
        let letters = text.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_uppercase());
        let bytes = Zeroizing::new(BASE32_NOPAD.decode(&Zeroizing::new(letters.collect::<Vec<_>>())).ok()?);
        Some(Self(Secret(bytes[..].try_into().ok()?)))
    }
}
