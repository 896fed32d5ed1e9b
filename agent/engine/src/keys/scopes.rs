//! The keys that read: the vault's, and those that derive from them for a group or a machine.
//!
//! Derivation goes one way only, from the vault to a group to a machine. Each `Sealed` names its scope, so whoever has
//! the keys above it works out the ones that it needs.

use holdfast_protocol::records::Sealed;
use holdfast_protocol::{KeyringId, PackId, Scope, SnapshotId, TicketId};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::cipher::{self, PackKey, Secret};
use crate::{Error, Result};

const SEED_CONTEXT: &str = "holdfast 2 scope seed";
const DEDUP_CONTEXT: &str = "holdfast 2 scope dedup";

/// HPKE's `info`, which ties a message to its place.
pub(super) fn pack_info(keyring: KeyringId, pack: PackId) -> Vec<u8> {
    [b"holdfast 1 pack key", &keyring.0[..], &pack.0].concat()
}

pub(super) fn root_info(keyring: KeyringId, snapshot: SnapshotId) -> Vec<u8> {
    [b"holdfast 1 snapshot root", &keyring.0[..], &snapshot.0].concat()
}

fn subject_info(keyring: KeyringId, ticket: TicketId) -> Vec<u8> {
    [b"holdfast 2 ticket subject", &keyring.0[..], &ticket.0].concat()
}

/// The steps from the vault down to a scope.
fn path(scope: Scope) -> Vec<Vec<u8>> {
    let group = scope.group.map(|group| [&b"g"[..], &group.0].concat());
    let host = scope.host.map(|host| [&b"h"[..], &host.0].concat());
    group.into_iter().chain(host).collect()
}

/// What a secret becomes further down.
fn descend(secret: &Secret, context: &str, steps: &[Vec<u8>]) -> Secret {
    steps.iter().fold(secret.clone(), |above, step| above.derive(context).keyed(step))
}

/// A scope's dedup secret, from the vault's.
pub(super) fn dedup_in(vault: &Secret, scope: Scope) -> Secret {
    descend(vault, DEDUP_CONTEXT, &path(scope))
}

/// One of the numbered keys.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Generation {
    /// The input of HPKE's `DeriveKeyPair`.
    pub seed: Secret,
    pub psk: Secret,
}

impl Generation {
    fn of_scope(seed: Secret) -> Self {
        Self { psk: seed.derive("holdfast 2 scope psk"), seed }
    }

    /// A scope's key of the same number as this one, which is the vault's.
    pub fn in_scope(&self, scope: Scope) -> Self {
        if scope.is_vault() { self.clone() } else { Self::of_scope(descend(&self.seed, SEED_CONTEXT, &path(scope))) }
    }
}

/// The secrets of a group or a machine, which also open the scopes below it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Branch {
    pub scope: Scope,
    pub dedup: Secret,
    /// The number of the first of `seeds`. The scope had no key before that.
    pub first: u32,
    pub seeds: Vec<Secret>,
}

impl Branch {
    /// `None` if the scope is not this one or below it.
    fn steps_to(&self, scope: Scope) -> Option<Vec<Vec<u8>>> {
        path(scope).strip_prefix(&path(self.scope)[..]).map(<[_]>::to_vec)
    }

    fn key(&self, scope: Scope, number: u32) -> Option<Generation> {
        let seed = self.seeds.get(number.checked_sub(self.first)? as usize)?;
        Some(Generation::of_scope(descend(seed, SEED_CONTEXT, &self.steps_to(scope)?)))
    }

    fn dedup(&self, scope: Scope) -> Option<Secret> {
        Some(descend(&self.dedup, DEDUP_CONTEXT, &self.steps_to(scope)?))
    }
}

/// What decrypts all of a vault, or a part of it. It cannot sign.
#[derive(Clone)]
pub struct ReadKeys {
    pub(super) keyring: KeyringId,
    pub(super) held: Held,
}

#[derive(Clone)]
pub(super) enum Held {
    Vault { dedup: Secret, keys: Vec<Generation> },
    Branches(Vec<Branch>),
}

impl ReadKeys {
    /// Whether they are for a group or a machine.
    pub fn is_limited(&self) -> bool {
        matches!(self.held, Held::Branches(_))
    }

    /// Whether they are meant to open what is sealed in this scope.
    pub fn covers(&self, scope: Scope) -> bool {
        self.dedup(scope).is_some()
    }

    pub(super) fn dedup(&self, scope: Scope) -> Option<Secret> {
        match &self.held {
            Held::Vault { dedup, .. } => Some(dedup_in(dedup, scope)),
            Held::Branches(branches) => branches.iter().find_map(|branch| branch.dedup(scope)),
        }
    }

    pub fn open_pack_key(&self, pack: PackId, sealed: &Sealed) -> Option<PackKey> {
        let plain = self.unseal(&pack_info(self.keyring, pack), sealed)?;
        Some(PackKey { keyring: self.keyring, secret: Secret(plain[..].try_into().ok()?) })
    }

    pub(crate) fn open_root(&self, snapshot: SnapshotId, sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        self.unseal(&root_info(self.keyring, snapshot), sealed)
    }

    /// To the newest of these keys, so that their holder and whoever has the keys above them can open it.
    pub(crate) fn seal_ticket_subject(&self, ticket: TicketId, plain: &[u8]) -> Result<Sealed> {
        let (scope, number, key) = self.newest().ok_or_else(|| Error::damaged("the keyring", "it has no key"))?;
        let info = subject_info(self.keyring, ticket);
        Ok(Sealed { scope, ..cipher::seal(number, &key.seed.public_key(), Some(&key.psk), &info, plain)? })
    }

    pub(crate) fn open_ticket_subject(&self, ticket: TicketId, sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        self.unseal(&subject_info(self.keyring, ticket), sealed)
    }

    /// The key with the highest number, with its scope and that number.
    fn newest(&self) -> Option<(Scope, u32, Generation)> {
        match &self.held {
            Held::Vault { keys, .. } => keys.last().map(|key| (Scope::VAULT, keys.len() as u32 - 1, key.clone())),
            Held::Branches(branches) => {
                let end = |branch: &Branch| branch.first + branch.seeds.len() as u32;
                let branch = branches.iter().max_by_key(|branch| end(branch))?;
                let number = end(branch).checked_sub(1)?;
                Some((branch.scope, number, branch.key(branch.scope, number)?))
            }
        }
    }

    fn unseal(&self, info: &[u8], sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        let key = match &self.held {
            Held::Vault { keys, .. } => keys.get(sealed.key as usize)?.in_scope(sealed.scope),
            Held::Branches(branches) => branches.iter().find_map(|branch| branch.key(sealed.scope, sealed.key))?,
        };
        key.seed.unseal(Some(&key.psk), info, sealed)
    }
}
