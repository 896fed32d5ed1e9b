//! The vault's keyring, and what it takes to read or to revise with it.

use std::sync::Arc;

use anyhow::Result;
use holdfast_engine::keys::Keyring;
use holdfast_engine::revise::KeyHolder;
use holdfast_engine::{Client, Reader};

use super::state::Vault;
use crate::keyring::{self, OpenedKeyring};

impl Vault<'_> {
    /// Opens the keyring. The passphrase is asked for and stretched only the first time.
    pub fn opened(&self, client: &Client) -> Result<&OpenedKeyring> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        // A damaged enrolment must not stand in the way of a restore.
        let pinned = self.enrolment().ok().flatten().map(|enrolment| enrolment.keys);
        keyring::open(self.session, client, pinned.as_ref()).map(|opened| self.opened.get_or_init(|| opened))
    }

    pub fn keyring(&self, admin: &Client) -> Result<Keyring> {
        Ok(self.opened(admin)?.keyring.clone())
    }

    pub fn reader(&self) -> Result<Arc<Reader>> {
        if let Some(key) = self.limited_key()? {
            return Ok(Reader::new(key.client.clone(), key.keys.clone()));
        }
        let client = self.admin()?;
        let keyring = self.keyring(&client)?;
        Ok(Reader::new(client, keyring))
    }

    /// The means to rewrite stored frames, which takes the passphrase.
    pub fn key_holder(&self, admin: &Client) -> Result<KeyHolder> {
        Ok(KeyHolder::new(admin.clone(), self.keyring(admin)?, self.session.workers())?)
    }
}
