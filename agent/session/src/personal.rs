//! The limited key that this machine's user has, for one group's snapshots or one machine's.

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_engine::keys::{KeyRequest, Person, PersonalKey, ReadKeys};
use holdfast_protocol::api::{ErrorCode, GetGrants};
use holdfast_protocol::{Token, VaultId};

use crate::error::Error;
use crate::session::Session;

/// A limited key that the vault knows.
pub struct LimitedKey {
    pub person: Person,
    pub keys: ReadKeys,
    /// It has the key's token.
    pub client: Client,
    key: PersonalKey,
}

impl LimitedKey {
    /// `client` has the key's token, unless the vault is read from its objects alone.
    pub(crate) fn open(key: PersonalKey, client: Client) -> Result<Self> {
        let advice = "the vault does not accept this machine's key. If it is new, send an administrator what `holdfast \
                      key request` prints. If it was taken back, add --replace to ask for another";
        let grants = match client.call(&GetGrants {}) {
            Err(error) if error.code() == Some(ErrorCode::Unauthorized) => Vec::new(),
            grants => grants?,
        };
        let (person, keys) = key.open_grant(&grants)?.ok_or_else(|| Error::NoCredentials(advice.to_owned()))?;
        Ok(Self { person, keys, client, key })
    }

    pub fn token(&self) -> Token {
        self.key.token()
    }

    /// Locks it under another passphrase. The vault has no part in that.
    pub fn set_passphrase(&self, session: &Session, vault: VaultId, passphrase: &str) -> Result<()> {
        session.home.save_personal_key(vault, &self.key.lock(passphrase)?)
    }
}

/// The request for this machine's key, and whether that key is new.
pub fn request(session: &Session, vault: VaultId, replace: bool) -> Result<(KeyRequest, bool)> {
    session.home.prepare()?;
    let host = session.home.enrolment(vault)?.map(|enrolment| enrolment.host.id);
    if !replace && let Some(locked) = session.home.personal_key(vault)? {
        let key = PersonalKey::unlock(&locked, session.passphrase.get()?);
        let key = key.context("this machine has a key already; if its passphrase is lost, add --replace")?;
        return Ok((key.request(vault, host), false));
    }
    let key = PersonalKey::random();
    session.home.save_personal_key(vault, &key.lock(session.passphrase.choose()?)?)?;
    Ok((key.request(vault, host), true))
}
