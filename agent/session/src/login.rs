//! Keeping an admin token on this machine, sealed under the vault's keyring, or else the way to a bucket.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_engine::keys::Keyring;
use holdfast_protocol::Token;
use holdfast_protocol::api::Role;
use holdfast_protocol::records::MAX_NAME_BYTES;

use crate::bucket::BucketVault;
use crate::error::Error;
use crate::home::Login;
use crate::session::Session;
use crate::tokens;
use crate::vault::{Vault, default, host_name};

/// Logs in with the token that the user gave, and returns the name of the tokens that are kept.
pub fn log_in(vault: &Vault) -> Result<String> {
    if !vault.takes_tokens() {
        return Err(Error::InvalidSetting(
            "only a vault's URL or a bucket takes a login: a folder needs no token".to_owned(),
        )
        .into());
    }
    let missing =
        || Error::InvalidSetting("give an admin token in HOLDFAST_TOKEN or --token-file, or use --stack".to_owned());
    let given = vault.session.given_token()?.ok_or_else(missing)?;
    vault.session.home.prepare()?;
    let client = vault.client_with(given.clone());
    let known = tokens::all(&client)?.into_iter().find(|token| token.digest == given.digest());
    let keyring = vault.keyring(&client)?;
    let name = match known {
        Some(token) => {
            save(vault, &client, &keyring, &token.name, &given)?;
            token.name
        }
        None => {
            let host = vault.enrolment()?.map_or_else(|| host_name(None), |found| Ok(found.host.name))?;
            as_owner(vault, &client, &keyring, &host)?
        }
    };
    default::offer(vault.session, vault.id, &vault.location)?;
    Ok(name)
}

/// Keeps the endpoint and the credentials that this process's variables give for a bucket.
pub fn log_in_to_bucket(session: &Session, url: &str) -> Result<()> {
    default::offer(session, BucketVault::log_in(session, url)?, url.as_ref())
}

/// The name of the tokens that the owner's login on a host has.
pub fn name_on(host: &str) -> String {
    let mut name = format!("admin@{host}");
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

/// The owner's secret opens every vault and cannot be revoked by one, so the machine gets a token of its own.
pub fn as_owner(vault: &Vault, owner: &Client, keyring: &Keyring, host: &str) -> Result<String> {
    let name = name_on(host);
    save(vault, owner, keyring, &name, &tokens::add(owner, &name, Role::Admin)?).map(|()| name)
}

/// Both tokens have one name, so they are revoked together.
fn save(vault: &Vault, client: &Client, keyring: &Keyring, name: &str, admin: &Token) -> Result<()> {
    let login = Login { unlock: tokens::add(client, name, Role::Unlock)?, admin: keyring.seal_token(admin)? };
    vault.session.home.save_login(vault.id, &login)
}
