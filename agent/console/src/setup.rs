//! What the console was started with: what its user may do, and the options with which a command reaches the same vault.

use std::path::Path;

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_protocol::api::{ErrorCode, ListInvitations};
use holdfast_session::Session;
use holdfast_session::vault::Vault;
use serde::Serialize;

use crate::names;

const LIMITED: &str = "this console was opened with a limited key, which only reads snapshots";
const NOT_ADMIN: &str = "this console was opened with a restore token, which reads backups and cannot change the vault";
const READ_ONLY: &str = "the vault's folder is read-only";

#[derive(Serialize)]
pub struct Setup {
    location: String,
    /// Why the user cannot act as an administrator, if so.
    pub refusal: Option<String>,
    /// Whether an administrator would need other credentials than these.
    lacks_rights: bool,
    is_limited: bool,
    looks_after_itself: bool,
    is_windows: bool,
    /// These are arguments, percent-encoded. None is a secret, so --password-command is not among them.
    vault: String,
    ssh_options: Vec<String>,
    credentials: Vec<String>,
}

impl Setup {
    pub fn find(session: &Session, vault: &Vault, client: &Client, read_only: Option<&str>) -> Result<Self> {
        let is_limited = vault.limited_key()?.is_some();
        let lacks_rights = is_limited || read_only.is_none() && !is_admin(client)?;
        let refusal = match read_only {
            _ if is_limited => Some(LIMITED),
            _ if lacks_rights => Some(NOT_ADMIN),
            None if vault.is_read_only() => Some(READ_ONLY),
            reason => reason,
        };
        Ok(Self {
            location: vault.location.to_string_lossy().into_owned(),
            refusal: refusal.map(str::to_owned),
            lacks_rights,
            is_limited,
            looks_after_itself: vault.looks_after_itself(),
            is_windows: cfg!(windows),
            vault: encode_path(&vault.location),
            ssh_options: if vault.ssh().is_some() { ssh_options(session) } else { Vec::new() },
            credentials: credentials(session)?,
        })
    }
}

/// No call tells a token its role, so this tries a harmless one that only an administrator may make.
fn is_admin(client: &Client) -> Result<bool> {
    match client.call(&ListInvitations::default()) {
        Err(error) if error.code() == Some(ErrorCode::Forbidden) => Ok(false),
        listed => Ok(listed.map(|_| true)?),
    }
}

fn ssh_options(session: &Session) -> Vec<String> {
    let ssh = &session.settings.ssh;
    let mut words = Vec::new();
    for (option, value) in [("--ssh-command", &ssh.command), ("--remote-program", &ssh.remote_program)] {
        if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
            words.extend([option.to_owned(), names::encode(value.as_bytes())]);
        }
    }
    words
}

fn credentials(session: &Session) -> Result<Vec<String>> {
    let settings = &session.settings;
    let mut words = Vec::new();
    if let Some(stack) = &settings.stack {
        words.extend(["--stack".to_owned(), names::encode(stack.as_bytes())]);
    }
    for (option, file) in [("--token-file", &settings.token_file), ("--password-file", &settings.password_file)] {
        // A pipe could not be read a second time.
        if let Some(file) = file.as_ref().filter(|file| file.is_file()) {
            words.extend([option.to_owned(), encode_path(&std::path::absolute(file)?)]);
        }
    }
    if settings.old_keyring {
        words.push("--old-keyring".to_owned());
    }
    Ok(words)
}

fn encode_path(path: &Path) -> String {
    names::encode(path.as_os_str().as_encoded_bytes())
}
