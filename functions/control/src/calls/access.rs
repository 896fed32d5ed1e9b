//! Tokens, hosts and invitations.

use holdfast_protocol::api::{AddHost, AddToken, ApiError, Done, Enroll, Enrolled, Host, Invite, Invited, Role};
use holdfast_protocol::log::Event;
use holdfast_protocol::records::{MAX_NAME_BYTES, check_name};
use holdfast_protocol::{Digest, HostId, Seconds};

use super::unauthorized;
use crate::catalog::{HostNameRow, HostRow, InvitationRow, TokenRow, Tx};
use crate::error::{Result, at_most, bad_request, conflict};
use crate::store::Vault;

const MAX_PARCEL_BYTES: usize = 128 << 10;
const MAX_LIFETIME: Seconds = Seconds::days(366);
/// After so many machines of one name, the next gets a random number, so that enrolling stays quick.
const MAX_COUNTED: u64 = 20;

fn token_taken() -> ApiError {
    conflict("this token is in use for something else; make a new one")
}

pub fn add_token(vault: &Vault, who: &TokenRow, AddToken { name, role, token }: AddToken) -> Result<Done> {
    check_name("token name", &name).map_err(bad_request)?;
    if role == Role::Backup {
        return Err(bad_request("a backup token belongs to a host; add or invite the host"));
    }
    let row = TokenRow { name: name.clone(), role, host: None };
    vault.update_logged(|tx| match tx.get::<TokenRow>(&token)? {
        Some(found) if found == row => Ok(Done {}),
        Some(_) => Err(token_taken()),
        None => {
            tx.put(&token, &row);
            tx.log(&who.name, Event::TokenAdded { name: name.clone(), role, token }).map(|_| Done {})
        }
    })
}

pub fn add_host(vault: &Vault, who: &TokenRow, AddHost { name, token }: AddHost) -> Result<Host> {
    check_name("host name", &name).map_err(bad_request)?;
    vault.update_logged(|tx| match tx.get::<TokenRow>(&token)? {
        Some(found) => found.host.filter(|host| host.name == name).ok_or_else(token_taken),
        None => admit(tx, &who.name, &name, token, None),
    })
}

/// Gives a backup token to the host of this name, which is created if need be.
fn admit(tx: &mut Tx, actor: &str, name: &String, token: Digest, invitation: Option<Digest>) -> Result<Host> {
    // No host has the id of all zeros, which stands for the vault.
    let id =
        tx.get::<HostNameRow>(name)?.map_or_else(|| HostId(tx.store.random().max(1).to_be_bytes()), |row| row.host);
    let host = Host { id, name: name.clone() };
    tx.put_host(&host);
    tx.put(&token, &TokenRow::of_host(&host));
    tx.log(actor, Event::HostAdded { host: host.clone(), token, invitation })?;
    Ok(host)
}

impl Tx<'_> {
    pub fn put_host(&mut self, host: &Host) {
        self.put(&host.id, &HostRow { name: host.name.clone() });
        self.put(&host.name, &HostNameRow { host: host.id });
    }
}

impl TokenRow {
    pub fn of_host(host: &Host) -> Self {
        Self { name: host.name.clone(), role: Role::Backup, host: Some(host.clone()) }
    }
}

pub fn invite(vault: &Vault, who: &TokenRow, Invite { proof, parcel, lifetime, name }: Invite) -> Result<Invited> {
    name.iter().try_for_each(|name| check_name("host name", name)).map_err(bad_request)?;
    at_most(MAX_PARCEL_BYTES, parcel.0.len(), "bytes in a parcel")?;
    if !(Seconds(1)..=MAX_LIFETIME).contains(&lifetime) {
        return Err(bad_request("an invitation must last from 1 second to a year"));
    }
    let expires = vault.now() + lifetime;
    vault.update_logged(|tx| match tx.get::<InvitationRow>(&proof)? {
        Some(found) if found.parcel == parcel && found.name == name => Ok(Invited { expires: found.expires }),
        Some(_) => Err(conflict("another invitation has this code; make a new one")),
        None => {
            tx.put(&proof, &InvitationRow { parcel: parcel.clone(), expires, name: name.clone(), used_by: None });
            tx.log(&who.name, Event::Invited { proof, parcel: parcel.clone(), expires, name: name.clone() })?;
            Ok(Invited { expires })
        }
    })
}

pub fn enroll(vault: &Vault, proof: Digest, Enroll { name, token }: Enroll) -> Result<Enrolled> {
    let refused = || unauthorized("the invitation is unknown, used or expired; ask for a new one");
    vault.update_logged(|tx| {
        let invitation = tx.get::<InvitationRow>(&proof)?.ok_or_else(refused)?;
        let host = match (invitation.used_by, tx.get::<TokenRow>(&token)?) {
            (Some(used_by), Some(found)) if used_by == token => found.host.ok_or_else(refused)?,
            (Some(_), _) => return Err(refused()),
            (None, _) if vault.now() >= invitation.expires => return Err(refused()),
            (None, Some(_)) => return Err(token_taken()),
            (None, None) => {
                let name = invitation.name.clone().map_or_else(|| free_name(tx, &name), Ok)?;
                tx.put(&proof, &InvitationRow { used_by: Some(token), ..invitation.clone() });
                admit(tx, &name, &name, token, Some(proof))?
            }
        };
        Ok(Enrolled { host, parcel: invitation.parcel })
    })
}

fn free_name(tx: &mut Tx, proposed: &str) -> Result<String> {
    check_name("host name", proposed).map_err(bad_request)?;
    let stem = &proposed[..proposed.floor_char_boundary(MAX_NAME_BYTES - 10)];
    let (mut name, mut count) = (proposed.to_owned(), 1);
    while tx.get::<HostNameRow>(&name)?.is_some() {
        count += 1;
        name = format!("{stem}-{}", if count <= MAX_COUNTED { count } else { tx.store.random() % 1_000_000_000 });
    }
    Ok(name)
}
