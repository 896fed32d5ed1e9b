//! What the `key` commands have in common: opening the current keyring, and storing the next.

use std::path::Path;

use anyhow::{Result, ensure};
use holdfast_engine::Client;
use holdfast_engine::keys::{Keyring, Limit, Person, RecoveryKey};
use holdfast_protocol::Reach;
use holdfast_session::keyring::{self, OpenedKeyring};
use holdfast_session::replica;
use holdfast_session::vault::Vault;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct InReplica {
    /// Do it although the vault is a replica, which can then take no later key from its source
    #[arg(long)]
    leave_source: bool,
}

/// The vault's current keyring, opened with a full key or the recovery key.
pub struct Unlocked<'a> {
    pub client: Client,
    pub opened: &'a OpenedKeyring,
    /// What opened it.
    pub given: &'a str,
}

impl<'a> Unlocked<'a> {
    pub fn to_read(context: &'a Context, vault: &'a Vault) -> Result<Self> {
        let given = context.session.passphrase.get_or_recovery_key()?;
        Self::with(vault, vault.admin()?, given)
    }

    pub fn to_change(context: &'a Context, vault: &'a Vault, replica: &InReplica) -> Result<Self> {
        let given = context.session.passphrase.get_or_recovery_key()?;
        let unlocked = Self::with(vault, vault.writer()?, given)?;
        if !replica.leave_source && replica::is_replica(&unlocked.client)? {
            return Err(Exit::Usage.with(
                "this vault is a replica, whose keys follow its source's: run this on the source, and then `holdfast \
                 copy`. If the source is gone for good, add --leave-source",
            ));
        }
        Ok(unlocked)
    }

    fn with(vault: &'a Vault, client: Client, given: &'a str) -> Result<Self> {
        let opened = vault.opened(&client)?;
        // A keyring made from an earlier one would lack the keys that were added since.
        ensure!(opened.is_current, "this may not be the vault's current keyring, so nothing was done");
        Ok(Self { client, opened, given })
    }

    /// A keyring that is not shared can be stored again only under its passphrase.
    pub fn refuse_recovery_key_if_unshared(&self) -> Result<()> {
        if self.opened.holder.is_none() && !self.opened.keyring.is_shared() {
            return Err(Exit::Usage.with("this needs the passphrase; if it is lost, run `holdfast key passwd`"));
        }
        Ok(())
    }

    pub fn new_passphrase(&self, context: &Context, file: Option<&Path>) -> Result<Zeroizing<String>> {
        let new = context.session.passphrase.replacement(file)?;
        if self.opened.keyring.is_recovery_key(&new) {
            return Err(Exit::Usage.with("the new passphrase is the recovery key; choose another"));
        }
        Ok(new)
    }

    /// Stores the next keyring, and describes it.
    pub fn store(&self, keyring: &Keyring, passphrase: &str) -> Result<Value> {
        let sealed = keyring::seal_next(self.opened, keyring, passphrase)?;
        let json = json!({"serial": sealed.serial, "key": keyring.number()});
        keyring::store(&self.client, sealed).map(|()| json)
    }
}

pub fn added_key(keyring: &Keyring) -> String {
    format!("Added key {}, which each host takes at the start of its next backup", keyring.number())
}

/// The line that shows a new recovery key. It goes in `json` too.
pub fn show_recovery_key(key: &RecoveryKey, json: &mut Value) -> String {
    json["recovery_key"] = json!(*key.reveal());
    format!("  {}", *key.reveal())
}

/// What a person's key reads, in words.
pub fn reads(person: &Person) -> String {
    match &person.limit {
        None => "everything".to_owned(),
        Some(Limit { reach: Reach::Group(_), name }) => format!("the group {name}"),
        Some(Limit { reach: Reach::Host(_), name }) => format!("the host {name}"),
    }
}
