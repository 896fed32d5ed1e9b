//! How a replica's keyring follows its source's.

use holdfast_protocol::api::{KeyringOffered, OfferKeyring};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::Event;
use holdfast_protocol::records::{KeyNotice, SealedKeyring};
use holdfast_protocol::{Digest, paths};

use crate::catalog::{LogHeadRow, TokenRow};
use crate::error::{Result, bad_request, conflict};
use crate::keyrings::signed_notice;
use crate::store::Vault;

pub fn offer(vault: &Vault, who: &TokenRow, OfferKeyring { keyring }: OfferKeyring) -> Result<KeyringOffered> {
    keyring.check().map_err(bad_request)?;
    vault.update_logged(|tx| {
        // Every change of keyring is logged, so this makes the transaction fail if one comes between.
        tx.guard::<LogHeadRow>(&())?;
        let own = vault.keyring()?;
        if own == keyring || !supersedes(&keyring, &own)? {
            return Ok(KeyringOffered { current: own == keyring });
        }
        let (bytes, key) = (keyring.to_bytes(), keyring.notice.as_ref().map(KeyNotice::key));
        tx.log(&who.name, Event::KeyringSet { serial: keyring.serial, digest: Digest::of(&bytes), key })?;
        tx.post(&paths::keyring(keyring.serial), bytes);
        Ok(KeyringOffered { current: true })
    })
}

/// Fails if neither keyring can stand for the other.
fn supersedes(offered: &SealedKeyring, own: &SealedKeyring) -> Result<bool> {
    let signed = signed_notice(offered)
        .zip(own.notice.as_ref())
        .filter(|(theirs, ours)| offered.id == own.id && theirs.signer == ours.signer);
    let Some((theirs, ours)) = signed else {
        return Err(conflict("the source's keyring is not signed by a holder of the replica's keys"));
    };
    match (theirs.keys.starts_with(&ours.keys), ours.keys.starts_with(&theirs.keys)) {
        (true, _) if offered.serial > own.serial => Ok(true),
        (_, true) => Ok(false),
        (true, _) => Err(conflict(format!(
            "the replica's own keyring {} lacks the source's newest key; run `holdfast key passwd` on the source until \
             its keyring, now {}, is the later",
            own.serial, offered.serial
        ))),
        _ => Err(conflict("the source and the replica have each rotated their keys; copy to a new replica")),
    }
}
