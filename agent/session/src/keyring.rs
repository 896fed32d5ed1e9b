//! Choosing among a vault's keyrings. Whoever can write to the bucket can plant a later one, which must not lock the
//! owner out. A later one that is signed is the owner's own, and ends the passphrases before it.

use anyhow::{Context as _, Result, ensure};
use holdfast_engine::Client;
use holdfast_engine::keys::{HostKeys, Keyring, Unlocker};
use holdfast_protocol::api::{GetKeyring, Group, Host, ListKeyrings, SetKeyring};
use holdfast_protocol::envelope::to_cbor;
use holdfast_protocol::records::{MAX_KEYRING_BYTES, SealedKeyring};

use crate::error::Error;
use crate::session::Session;

pub struct OpenedKeyring {
    pub keyring: Keyring,
    /// The name of the key that opened it, or `None` for the recovery key.
    pub holder: Option<String>,
    pub sealed: SealedKeyring,
    /// The highest serial in the vault, forged or not.
    pub last_serial: u32,
    /// No genuine keyring comes after it, so it has every key.
    pub is_current: bool,
}

/// `pinned` are this machine's keys, if it is a host. Someone whose key was removed can still make a keyring that opens
/// for the others, and only a machine that has seen the removal can tell it from a true one.
pub(crate) fn open(session: &Session, client: &Client, pinned: Option<&HostKeys>) -> Result<OpenedKeyring> {
    let newest = client.call(&GetKeyring {})?;
    let unlocker = Unlocker::new(session.passphrase.get()?);
    let last_serial = newest.serial;
    let try_open = |sealed: &SealedKeyring| {
        let (keyring, holder) = Keyring::unlock(sealed, &unlocker)?;
        let sealed = sealed.clone();
        Ok::<_, holdfast_engine::Error>(OpenedKeyring { keyring, holder, sealed, last_serial, is_current: true })
    };
    let keys_of = |opened: &OpenedKeyring| pinned.cloned().unwrap_or_else(|| opened.keyring.host_keys());
    let first_try = match try_open(&newest) {
        Ok(opened) if keys_of(&opened).is_genuine(&newest) => return Ok(opened),
        other => other,
    };
    let mut older = client.call(&ListKeyrings {})?;
    let all_seen = older.iter().any(|sealed| sealed.serial >= last_serial);
    older.retain(|sealed| sealed.serial < last_serial);
    let opened = match first_try {
        Ok(opened) => opened,
        Err(refusal) => older.iter().rev().find_map(|sealed| try_open(sealed).ok()).ok_or(refusal)?,
    };
    let keys = keys_of(&opened);
    let opened = match older.iter().chain([&newest]).rfind(|sealed| keys.is_genuine(sealed)) {
        None if pinned.is_some() => {
            session.report.warn("no keyring in the vault has the signing key that this machine knows");
            OpenedKeyring { is_current: false, ..opened }
        }
        None => OpenedKeyring { is_current: all_seen, ..opened },
        Some(current) => match try_open(current) {
            Ok(opened) => OpenedKeyring { is_current: all_seen, ..opened },
            Err(_) if session.settings.old_keyring => OpenedKeyring { is_current: false, ..opened },
            Err(_) => return Err(Error::ReplacedPassphrase.into()),
        },
    };
    if opened.sealed.serial != last_serial {
        let cause = if opened.is_current { "is forged; `holdfast key passwd` replaces it" } else { "does not open" };
        session.report.warn(format!("using an earlier keyring, since the newest {cause}"));
    }
    Ok(opened)
}

/// Seals `keyring` as the one that follows `before`. Unless it is shared, it goes under `passphrase`.
pub fn seal_next(before: &OpenedKeyring, keyring: &Keyring, passphrase: &str) -> Result<SealedKeyring> {
    let serial = before.last_serial.checked_add(1).context("the vault's keyrings have run out of serials")?;
    let sealed = keyring.seal(serial, passphrase)?;
    let bytes = to_cbor(&sealed).len();
    ensure!(
        bytes <= MAX_KEYRING_BYTES,
        "the keyring is full; remove several limited keys in one `holdfast key remove`"
    );
    // Each rotation adds to every limited key, and a removal must find room for one.
    let adds_a_key = keyring.people().len() > before.keyring.people().len();
    ensure!(
        !adds_a_key || bytes <= MAX_KEYRING_BYTES / 2,
        "the keyring has no room for another key; remove some that are unused, or give a whole group one"
    );
    Ok(sealed)
}

pub fn store(client: &Client, keyring: SealedKeyring) -> Result<()> {
    let stored = client.call(&SetKeyring { keyring }).map(drop);
    stored.context("the change may be unfinished; run this again, with the new passphrase if the old one is refused")
}

/// Call this before hosts move to a group, so that those with keys of their own find keys there.
pub fn prepare_move(client: &Client, opened: &OpenedKeyring, hosts: &[Host], group: Option<&Group>) -> Result<()> {
    let mut keyring = opened.keyring.clone();
    let mut has_changed = false;
    for host in hosts {
        has_changed |= keyring.move_host(host, group)?;
    }
    if !has_changed {
        return Ok(());
    }
    ensure!(opened.is_current, "this may not be the vault's current keyring, so nothing was done");
    // A keyring with such keys is shared, and so takes no passphrase.
    store(client, seal_next(opened, &keyring, "")?)
}
