//! When a command uses the limited key that this machine's user has.

use anyhow::Result;
use holdfast_engine::keys::PersonalKey;
use holdfast_protocol::api::ListedSnapshot;

use super::state::Vault;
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
        let takes_no_token = !self.takes_tokens();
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

    /// The snapshots that this machine may list or, with a limited key and its passphrase, those that the key reads.
    pub fn snapshots(&self) -> Result<Vec<ListedSnapshot>> {
        let needs_no_key = self.is_privileged()? || self.enrolment()?.is_some();
        let key = if needs_no_key && !self.session.passphrase.is_at_hand() { Ok(None) } else { self.limited_key() };
        let key = match key {
            // A request that is not answered yet must not stand in the way.
            Err(error) if needs_no_key && matches!(error.downcast_ref(), Some(Error::NoCredentials(_))) => None,
            key => key?,
        };
        let Some(key) = key else { return Ok(self.lister()?.snapshots()?) };
        let mut all = key.client.snapshots()?;
        all.retain(|listed| key.keys.covers(listed.snapshot.contents.root.scope));
        Ok(all)
    }
}
