//! `key test`, `key passwd` and `key rotate`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use holdfast_engine::keys::{Keyring, RecoveryKey};
use holdfast_protocol::api::GetKeyNotice;
use holdfast_session::keyring::OpenedKeyring;
use holdfast_session::personal::LimitedKey;
use holdfast_session::vault::Vault;
use serde_json::json;

use super::unlocked::{InReplica, Unlocked, added_key, reads, show_recovery_key};
use crate::context::Context;
use crate::exit::Exit;

pub fn test(context: &Context, vault: &Vault) -> Result<()> {
    context.session.passphrase.get_or_recovery_key()?;
    if let Some(LimitedKey { person, .. }) = vault.limited_key()? {
        let line = format!("The passphrase opens the key of {}, which reads {}", person.name, reads(person));
        return context.terminal.summary(json!({"opened_by": "limited_key", "name": person.name}), vec![line]);
    }
    let Unlocked { client, opened, .. } = Unlocked::to_read(context, vault)?;
    let OpenedKeyring { keyring, holder, sealed, last_serial, .. } = opened;
    // The notice is that of the newest keyring that would outlast the catalog.
    ensure!(
        sealed.serial != *last_serial
            || vault.has_temporary_catalog()
            || client.call(&GetKeyNotice {})? == sealed.notice,
        "this opens keyring {}, but a change was cut off and only the catalog has that keyring; keep the earlier \
         passphrase and recovery key, and run `holdfast key passwd` with this one",
        sealed.serial
    );
    let (opened_by, given) = match holder {
        None => ("recovery_key", "recovery key".to_owned()),
        Some(name) if keyring.is_shared() => ("passphrase", format!("passphrase of {name}")),
        Some(_) => ("passphrase", "passphrase".to_owned()),
    };
    let (key, serial) = (keyring.number(), sealed.serial);
    let line = format!("The {given} opens the vault's keyring (serial {serial}). Hosts encrypt to key {key}");
    context.terminal.summary(json!({"opened_by": opened_by, "name": holder, "serial": serial, "key": key}), vec![line])
}

pub fn rotate(context: &Context, vault: &Vault, replica: &InReplica) -> Result<()> {
    let unlocked = Unlocked::to_change(context, vault, replica)?;
    unlocked.refuse_recovery_key_if_unshared()?;
    let json = unlocked.store(&unlocked.opened.keyring.rotated(), unlocked.given)?;
    let line = format!("Added key {}. Each host takes it at the start of its next backup", json["key"]);
    context.terminal.summary(json, vec![line])
}

/// Change your passphrase, and rotate the key. If the passphrase is lost, give the recovery key in its place
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast key passwd\n  \
                        holdfast key passwd --password-file recovery-key.txt --new-password-file new.txt")]
pub struct Passwd {
    /// Read the new passphrase from this file's first line, instead of HOLDFAST_NEW_PASSWORD or a prompt
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
    /// Change this person's passphrase instead of your own
    #[arg(long)]
    name: Option<String>,
    /// Also print a new recovery key, which replaces the old one
    #[arg(long)]
    new_recovery_key: bool,
    #[command(flatten)]
    replica: InReplica,
}

impl Passwd {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        context.session.passphrase.get_or_recovery_key()?;
        if let Some(key) = vault.limited_key()? {
            return self.change_limited(context, vault, key);
        }
        let unlocked = Unlocked::to_change(context, vault, &self.replica)?;
        let name = self.whose(unlocked.opened)?;
        let new = unlocked.new_passphrase(context, self.new_password_file.as_deref())?;
        let recovery_key = self.new_recovery_key.then(RecoveryKey::random);
        // The old keyring opens for ever for whoever has a copy, so new data needs a key that it lacks.
        let mut keyring = recovery_key.iter().fold(unlocked.opened.keyring.rotated(), Keyring::with_recovery_key);
        keyring.set_passphrase(&name, &new)?;
        let mut json = unlocked.store(&keyring, &new)?;
        let whose = if keyring.is_shared() { format!(" of {name}") } else { String::new() };
        let Some(recovery_key) = recovery_key else {
            let changed = format!("Changed the passphrase{whose}. The recovery key is the same");
            return context.terminal.summary(json, vec![changed, added_key(&keyring)]);
        };
        let heading =
            format!("Changed the passphrase{whose} and the recovery key. Print the new key and keep it safe:");
        let shown = show_recovery_key(&recovery_key, &mut json);
        context.terminal.result(json, [heading, shown, added_key(&keyring)])
    }

    fn whose(&self, opened: &OpenedKeyring) -> Result<String> {
        if let Some(name) = self.name.as_ref().or(opened.holder.as_ref()) {
            return Ok(name.clone());
        }
        let full = opened.keyring.people().into_iter().filter(|person| person.limit.is_none());
        match &Vec::from_iter(full.map(|person| person.name))[..] {
            [only] => Ok(only.clone()),
            several => Err(Exit::Usage.with(format!("say whose passphrase with --name: {}", several.join(", ")))),
        }
    }

    fn change_limited(&self, context: &Context, vault: &Vault, key: &LimitedKey) -> Result<()> {
        if self.name.is_some() || self.new_recovery_key {
            return Err(Exit::Denied.with("a limited key can change only its own passphrase"));
        }
        let new = context.session.passphrase.replacement(self.new_password_file.as_deref())?;
        key.set_passphrase(&context.session, vault.id, &new)?;
        let name = &key.person.name;
        context.terminal.summary(json!({"name": name}), vec![format!("Changed the passphrase of {name}")])
    }
}
