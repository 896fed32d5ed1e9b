//! Who is let in: tokens, hosts and invitations. Each change is a log entry, so recovery comes to the same state.
//!
//! A catalog that was rolled back may meet old entries after new ones, so a host's state follows from the entries'
//! times, and not from the order in which they are applied.

use holdfast_protocol::api::{ApiError, ErrorCode, Host, Role};
use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::{Digest, Reach};

use super::{hosts, log};
use crate::base::error::{Result, conflict, unauthorized};
use crate::storage::rows::{Cloned, Deactivation, HostNameRow, HostRow, InvitationRow, QuotaRow, ReplayRow, TokenRow};
use crate::storage::{Tx, Vault};

/// Logs a change to who is let in, and makes it.
pub fn log_and_apply(tx: &mut Tx, actor: &str, event: Event) -> Result<()> {
    let entry = log::append_entry(tx, actor, event)?;
    apply(tx, &entry)
}

/// Makes the change of an entry, if it is about tokens, hosts, invitations or quotas.
pub fn apply(tx: &mut Tx, entry: &Entry) -> Result<()> {
    let time = entry.time;
    let date = entry.date;
    let actor = &entry.actor;
    match entry.event.clone() {
        Event::TokenAdded { name, role, token } => tx.put(&token, &TokenRow::new(&name, role, time, actor)),
        Event::TokensRevoked { tokens, .. } => {
            tx.prefetch::<TokenRow>(&tokens)?;
            for token in &tokens {
                tx.edit(token, |row: &mut TokenRow| row.revoked = row.revoked.or(Some(time)))?;
            }
        }
        Event::HostAdded { host, token, invitation, replaces, clone_of } => {
            hosts::put(tx, &host, time)?;
            tx.edit(&host.id, |row: &mut HostRow| {
                row.replaced = row.replaced.max(replaces.then_some(time));
                row.cloned = row.cloned.or(clone_of.map(|of| Cloned { of, at: time }));
            })?;
            let row = TokenRow::new(&host.name, Role::Backup, time, actor);
            tx.put(&token, &TokenRow { host: Some(host), invitation, ..row });
            if let Some(proof) = invitation {
                tx.edit(&proof, |row: &mut InvitationRow| row.used = row.used.saturating_add(1))?;
            }
        }
        Event::HostImported { host } => hosts::add_for_import(tx, &host, time)?,
        Event::HostRevoked { host } => hosts::deactivate(tx, &host, Deactivation { at: time, until: None, date })?,
        Event::HostRetired { host, until } => {
            hosts::deactivate(tx, &host, Deactivation { at: time, until: Some(until), date })?
        }
        Event::HostUnfrozen { host } => {
            tx.edit(&host.id, |row: &mut HostRow| row.unfrozen = row.unfrozen.max(Some(time)))?;
        }
        Event::Invited { proof, parcel, expires, name, uses, group } => {
            let created = time;
            let by = actor.to_owned();
            tx.put(&proof, &InvitationRow { parcel, created, by, expires, name, uses, used: 0, revoked: false, group });
        }
        Event::InvitationRevoked { proof } => {
            tx.edit(&proof, |row: &mut InvitationRow| row.revoked = true)?;
        }
        Event::QuotaSet { host, quota } => {
            let key = host.unwrap_or_default();
            if tx.get::<QuotaRow>(&key)?.is_none_or(|row| row.changed < time) {
                tx.put(&key, &QuotaRow { quota, changed: time });
            }
        }
        _ => {}
    }
    Ok(())
}

/// Returns the token's row, if the token still works.
pub fn authenticate(vault: &Vault, token: Digest) -> Result<TokenRow> {
    let who = vault.get::<TokenRow>(&token)?;
    check_log_replayed(vault)?;
    let who = who.ok_or_else(|| unauthorized("this vault does not know the token"))?;
    if who.revoked.is_some() {
        return Err(unauthorized("the token has been revoked; ask an administrator for a new one"));
    }
    if let Some(host) = &who.host
        && let Some(row) = vault.get::<HostRow>(&host.id)?
    {
        hosts::check_accepts_token(&row, who.created)?;
    }
    // A machine's key is kept on that machine, so a thief has it to guess at.
    if let Some(Reach::Host(host)) = who.role.reach()
        && vault.get::<HostRow>(&host)?.is_some_and(|row| row.info(host).last_revoked >= Some(who.created))
    {
        return Err(unauthorized("the key's host has been revoked; ask an administrator for a new key"));
    }
    Ok(who)
}

/// A log that is only partly replayed may have a token and lack its revocation, so until it is whole only the owner
/// gets in.
pub fn check_log_replayed(vault: &Vault) -> Result<()> {
    if vault.row.recovering && vault.get::<ReplayRow>(&())?.is_some() {
        let message = "a recovery is reading the vault's log; if it has stopped, run it again as the owner";
        return Err(ApiError::new(ErrorCode::Unavailable, message));
    }
    Ok(())
}

pub fn token_taken() -> ApiError {
    conflict("this token is in use for something else, or was revoked; make a new one")
}

/// Gives a backup token to the host of this name, which is created if need be. An invitation ends its other tokens.
pub fn admit_host(tx: &mut Tx, actor: &str, name: &String, token: Digest, invitation: Option<Digest>) -> Result<Host> {
    let known = tx.get::<HostNameRow>(name)?.map(|row| row.host);
    let host = Host { id: known.unwrap_or_else(|| hosts::new_id(tx)), name: name.clone() };
    let replaces = known.is_some() && invitation.is_some();
    log_and_apply(tx, actor, Event::HostAdded { host: host.clone(), token, invitation, replaces, clone_of: None })?;
    Ok(host)
}

/// The answer to a repeated request for this token. It fails if the host has been shut out since the first request.
pub fn already_admitted(tx: &mut Tx, token: TokenRow) -> Result<Host> {
    let host = token.host.ok_or_else(token_taken)?;
    if let Some(row) = tx.get::<HostRow>(&host.id)? {
        hosts::check_accepts_token(&row, token.created)?;
    }
    Ok(host)
}
