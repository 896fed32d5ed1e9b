//! The signed part of a stored keyring.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Array, Bytes, Digest, KeyringId};

/// A key holder's signed statement of which keys a keyring has. The control plane can check it with no secret key, and
/// a host without opening the keyring.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeyNotice {
    /// The digest of the sealed keyring that it came with.
    pub keyring: Digest,
    /// The public half of the vault's first Ed25519 key. Agents of the first release know no other.
    pub signer: Array<32>,
    /// A fingerprint of each of its numbered keys.
    pub keys: Vec<Array<16>>,
    /// The last key's public half and its pre-shared key, encrypted for hosts.
    pub parcel: Bytes,
    pub signature: Array<64>,
    /// Present once people have keys of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub addendum: Option<Addendum>,
}

/// What a notice says of later signing keys, and of the keys of groups and machines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Addendum {
    /// The signing keys that have replaced the first, in order.
    pub successors: Vec<Successor>,
    /// The current public key and pre-shared key of each scope, encrypted for hosts.
    pub scopes: Bytes,
    /// By the last signing key, of the whole notice.
    pub signature: Array<64>,
}

/// A signing key, and the signature with which the one before handed over to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Successor {
    pub signer: Array<32>,
    pub signature: Array<64>,
}

impl Successor {
    /// The bytes that are signed.
    pub fn message(id: KeyringId, signer: Array<32>) -> Vec<u8> {
        [&b"holdfast 2 next signer"[..], &id.0, &signer.0].concat()
    }
}

impl Addendum {
    /// The bytes that are signed, given those that the notice's own signature covers.
    pub fn message(&self, notice: &[u8]) -> Vec<u8> {
        let signers = Vec::from_iter(self.successors.iter().flat_map(|next| next.signer.0));
        [&b"holdfast 2 addendum"[..], &Digest::of(notice).0, &Digest::of(&self.scopes.0).0, &signers].concat()
    }
}

impl KeyNotice {
    /// The number of the key that hosts encrypt to.
    pub fn key(&self) -> u32 {
        self.keys.len().saturating_sub(1) as u32
    }

    /// The bytes that are signed.
    pub fn message(&self, id: KeyringId) -> Vec<u8> {
        let context = &b"holdfast 1 key notice"[..];
        let parcel = Digest::of(&self.parcel.0);
        let keys = Vec::from_iter(self.keys.iter().flat_map(|key| key.0));
        [context, &id.0, &self.keyring.0, &self.signer.0, &parcel.0, &keys].concat()
    }

    /// Every signing key that the vault has had, in order.
    pub fn signers(&self) -> Vec<Array<32>> {
        let successors = self.addendum.iter().flat_map(|addendum| &addendum.successors);
        std::iter::once(self.signer).chain(successors.map(|next| next.signer)).collect()
    }

    /// The signing key that counts from this notice on.
    pub fn last_signer(&self) -> Array<32> {
        self.signers().pop().unwrap_or(self.signer)
    }

    /// Whether all its signatures are sound. `verify` takes an Ed25519 public key, a message and a signature.
    pub fn is_signed(&self, id: KeyringId, verify: impl Fn(Array<32>, &[u8], Array<64>) -> bool) -> bool {
        let message = self.message(id);
        let hands_over = |(before, next): (Array<32>, &Successor)| {
            verify(before, &Successor::message(id, next.signer), next.signature)
        };
        verify(self.signer, &message, self.signature)
            && self.addendum.as_ref().is_none_or(|addendum| {
                self.signers().into_iter().zip(&addendum.successors).all(hands_over)
                    && verify(self.last_signer(), &addendum.message(&message), addendum.signature)
            })
    }

    /// Whether its keyring has all that the earlier one has: every key, every signing key, and people's own keys.
    pub fn can_replace(&self, earlier: &Self) -> bool {
        self.keys.starts_with(&earlier.keys)
            && self.signers().starts_with(&earlier.signers())
            && (self.addendum.is_some() || earlier.addendum.is_none())
    }
}
