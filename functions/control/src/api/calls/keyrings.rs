//! Reading and replacing the keyring. A replica's keyring follows its source's.

use holdfast_protocol::api::{
    Done, GetGrants, GetKeyNotice, GetKeyring, KeyringOffered, ListKeyrings, MAX_LISTED_KEYRINGS, OfferKeyring,
    SetKeyring,
};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::Event;
use holdfast_protocol::notice::KeyNotice;
use holdfast_protocol::records::{Sealed, SealedKeyring};
use holdfast_protocol::{Digest, paths};

use crate::base::error::{About, Result, bad_request, conflict};
use crate::nouns::{keyrings, log, reach};
use crate::storage::Vault;
use crate::storage::rows::{LogHeadRow, RecordRow, TokenRow};

/// So many bytes of keyrings fit one reply, once they are text.
const MAX_LISTED_BYTES: usize = 2 << 20;

pub fn get(vault: &Vault, _: &TokenRow, _: GetKeyring) -> Result<SealedKeyring> {
    keyrings::newest(vault)
}

pub fn list(vault: &Vault, _: &TokenRow, _: ListKeyrings) -> Result<Vec<SealedKeyring>> {
    let mut bytes = 0;
    let fits = |(_, copy): &(String, RecordRow)| {
        bytes += copy.bytes.0.len();
        bytes <= MAX_LISTED_BYTES
    };
    let copies = vault.all::<RecordRow>(paths::KEYS.as_bytes())?.into_iter().take(MAX_LISTED_KEYRINGS);
    copies.take_while(fits).map(|(path, copy)| SealedKeyring::from_bytes(&copy.bytes.0).about(path)).collect()
}

pub fn grants(vault: &Vault, who: &TokenRow, _: GetGrants) -> Result<Vec<Sealed>> {
    let mut entries = keyrings::newest(vault)?.people;
    entries.retain(|entry| !entry.scope.is_vault() && reach::may_open(who, entry));
    Ok(entries)
}

/// The notice of the newest keyring that is in the bucket. No host may encrypt to a key that only the catalog has.
pub fn key_notice(vault: &Vault, _: &TokenRow, _: GetKeyNotice) -> Result<Option<KeyNotice>> {
    let stored = vault.all::<RecordRow>(paths::KEYS.as_bytes())?.into_iter().rfind(|(_, copy)| copy.object.is_some());
    stored.map_or(Ok(None), |(path, copy)| Ok(SealedKeyring::from_bytes(&copy.bytes.0).about(path)?.notice))
}

pub fn set(vault: &Vault, who: &TokenRow, SetKeyring { keyring }: SetKeyring) -> Result<Done> {
    keyring.check().map_err(bad_request)?;
    let current: SealedKeyring = keyrings::newest(vault)?;
    if keyring != current && (keyring.id != current.id || Some(keyring.serial) != current.serial.checked_add(1)) {
        return Err(conflict(format!("the keyring must be this vault's, and follow serial {}", current.serial)));
    }
    if !keyrings::stored(vault)?.accepts(&keyring) {
        return Err(conflict("the keyring must be signed by a holder of this vault's keys, and have all of them"));
    }
    let path = paths::keyring(keyring.serial);
    let bytes = keyring.to_bytes();
    // A row is written before its object is, so in this order an object with no row is not this catalog's.
    let taken = vault.head(&path, None)?.is_some();
    let key = keyring.notice.as_ref().map(KeyNotice::key);
    log::transact_and_flush(vault, |tx| match tx.get::<RecordRow>(&path)? {
        Some(copy) if copy.bytes.0 == bytes => Ok(Done {}),
        Some(_) => Err(conflict("someone else has just changed the keyring; try again")),
        None if taken => Err(conflict(format!(
            "the vault has a {path} that its catalog does not know; run `holdfast recover`, and if that finds it \
             damaged, put back a sound copy or move it away"
        ))),
        None => {
            log::add_to_outbox(tx, &path, bytes.clone());
            log::append(tx, &who.name, Event::KeyringSet { serial: keyring.serial, digest: Digest::of(&bytes), key })?;
            Ok(Done {})
        }
    })
}

/// A copy offers its source's keyring, which the replica takes if it supersedes its own.
pub fn offer(vault: &Vault, who: &TokenRow, OfferKeyring { keyring }: OfferKeyring) -> Result<KeyringOffered> {
    keyring.check().map_err(bad_request)?;
    log::transact_and_flush(vault, |tx| {
        // Every change of keyring is logged, so this makes the transaction fail if one comes between.
        tx.guard::<LogHeadRow>(&())?;
        let own = keyrings::newest(vault)?;
        if own == keyring || !supersedes(&keyring, &own)? {
            return Ok(KeyringOffered { current: own == keyring });
        }
        let bytes = keyring.to_bytes();
        let key = keyring.notice.as_ref().map(KeyNotice::key);
        log::append(tx, &who.name, Event::KeyringSet { serial: keyring.serial, digest: Digest::of(&bytes), key })?;
        log::add_to_outbox(tx, &paths::keyring(keyring.serial), bytes);
        Ok(KeyringOffered { current: true })
    })
}

/// Whether `offered` is to replace `own`. It fails if neither can replace the other.
fn supersedes(offered: &SealedKeyring, own: &SealedKeyring) -> Result<bool> {
    let signed = keyrings::signed_notice(offered)
        .zip(own.notice.as_ref())
        .filter(|(theirs, ours)| offered.id == own.id && theirs.signer == ours.signer);
    let Some((theirs, ours)) = signed else {
        return Err(conflict("the source's keyring is not signed by a holder of the replica's keys"));
    };
    match (theirs.can_replace(ours), ours.can_replace(theirs)) {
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
