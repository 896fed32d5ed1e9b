//! When a command uses the limited key that this machine's user has.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_engine::keys::PersonalKey;

use super::open::Vault;
use crate::error::Error;
use crate::personal::LimitedKey;

impl Vault<'_> {
    /// The limited key to read with, if this machine has one and the user has nothing better. It takes the passphrase.
    pub fn limited_key(&self) -> Result<Option<&LimitedKey>> {
        if self.limited.get().is_none() {
            let key = self.open_limited_key()?;
            self.limited.get_or_init(|| key);
        }
        Ok(self.limited.get().and_then(Option::as_ref))
    }

    fn open_limited_key(&self) -> Result<Option<LimitedKey>> {
        let Some(locked) = self.session.home.personal_key(self.id)? else { return Ok(None) };
        let is_privileged = self.is_privileged()?;
        // A folder or a bucket takes no token, so there only the passphrase tells which key is meant.
        let takes_no_token = self.folder.is_some() || self.has_temporary_catalog();
        if is_privileged && !takes_no_token {
            return Ok(None);
        }
        let key = match PersonalKey::unlock(&locked, self.session.passphrase.get()?) {
            Err(holdfast_engine::Error::WrongPassphrase) if takes_no_token => return Ok(None),
            key => key?,
        };
        let client = self.client_with(key.token());
        LimitedKey::open(key, client).map(Some)
    }

    fn is_privileged(&self) -> Result<bool> {
        Ok(self.given_client()?.is_some() || self.session.home.login(self.id)?.is_some())
    }

    /// Like [`Self::lister`], but with a limited key and its passphrase it lists what that key reads.
    pub fn snapshot_lister(&self) -> Result<Client> {
        let is_enrolled = self.enrolment()?.is_some();
        if self.is_privileged()? || is_enrolled && !self.session.passphrase.is_at_hand() {
            return self.lister();
        }
        match self.limited_key() {
            Ok(Some(key)) => Ok(key.client.clone()),
            Ok(None) => self.lister(),
            Err(error) if is_enrolled && matches!(error.downcast_ref(), Some(Error::NoCredentials(_))) => self.lister(),
            Err(error) => Err(error),
        }
    }
}
