//! Which keyrings a vault still needs.
//!
//! A superseded keyring is deleted in the end, so a forged one would lock the owner out. The control plane cannot open
//! a keyring, but it can check that a key holder signed it.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::notice::KeyNotice;
use holdfast_protocol::records::SealedKeyring;
use holdfast_protocol::{Array, KeyringId, paths};

use crate::base::error::{About, Result, conflict, damaged};
use crate::storage::Vault;
use crate::storage::rows::RecordRow;

/// The keyrings that have reached the bucket, newest first.
#[derive(Default)]
pub struct Keyrings {
    /// The newest, and each earlier one that no later one can replace.
    pub needed: Vec<(String, RecordRow)>,
    pub superseded: Vec<(String, RecordRow)>,
}

pub fn verify(key: Array<32>, message: &[u8], signature: Array<64>) -> bool {
    UnparsedPublicKey::new(&ED25519, key.0).verify(message, &signature.0).is_ok()
}

/// The keyring's notice, if the signers that it names made it for this keyring.
pub fn signed_notice(keyring: &SealedKeyring) -> Option<&KeyNotice> {
    keyring.own_notice().filter(|notice| notice.is_signed(keyring.id, verify))
}

fn notice_in(copy: &RecordRow) -> Option<KeyNotice> {
    signed_notice(&SealedKeyring::from_bytes(&copy.bytes.0).ok()?).cloned()
}

impl Keyrings {
    /// Whether `keyring` can replace one that is needed. It need not replace them all, or a keyring that an intruder
    /// planted would stop the owner.
    pub fn accepts(&self, keyring: &SealedKeyring) -> bool {
        let known: Vec<_> = self.needed.iter().filter_map(|(_, copy)| notice_in(copy)).collect();
        known.is_empty() || signed_notice(keyring).is_some_and(|new| known.iter().any(|old| new.can_replace(old)))
    }
}

pub fn stored(vault: &Vault) -> Result<Keyrings> {
    let mut keyrings = Keyrings::default();
    let mut later = Vec::<KeyNotice>::new();
    let copies = vault.all::<RecordRow>(paths::KEYS.as_bytes())?;
    for (path, copy) in copies.into_iter().rev().filter(|(_, copy)| copy.object.is_some()) {
        let unmatched = notice_in(&copy).filter(|old| !later.iter().any(|new| new.can_replace(old)));
        if keyrings.needed.is_empty() || unmatched.is_some() {
            later.extend(unmatched);
            keyrings.needed.push((path, copy));
        } else {
            keyrings.superseded.push((path, copy));
        }
    }
    Ok(keyrings)
}

/// The signing keys that count: the last of each keyring that is needed and is this vault's.
pub fn signers(vault: &Vault) -> Result<Vec<Array<32>>> {
    let notices = stored(vault)?.needed.into_iter().filter_map(|(_, copy)| notice_in(&copy));
    let own = notices.filter(|notice| KeyringId::of(notice.signer) == vault.row.config.keyring);
    Ok(own.map(|notice| notice.last_signer()).collect())
}

/// Whether this is the vault's signing key. If no keyring says which that is, it is the first.
pub fn is_signer(vault: &Vault, key: Array<32>) -> Result<bool> {
    let signers = signers(vault)?;
    Ok(if signers.is_empty() { KeyringId::of(key) == vault.row.config.keyring } else { signers.contains(&key) })
}

/// The newest keyring, from the catalog's copy, which serves even if the object is damaged.
pub fn newest(vault: &Vault) -> Result<SealedKeyring> {
    let newest = vault.all::<RecordRow>(paths::KEYS.as_bytes())?.pop();
    let (path, copy) = newest.ok_or_else(|| damaged(paths::KEYS, "there is no sound keyring"))?;
    SealedKeyring::from_bytes(&copy.bytes.0).about(path)
}

/// Fails unless the keyring has this key. A replica must restore by itself, so it takes nothing that its own keyring
/// cannot open.
pub fn check_has_key(vault: &Vault, key: u32) -> Result<()> {
    if key == 0 || newest(vault)?.notice.is_none_or(|notice| key <= notice.key()) {
        return Ok(());
    }
    Err(conflict(format!("this vault's keyring has no key {key}; the source's keyring must come first")))
}
