//! Looking up a vault's hosts and invitations.

use anyhow::{Result, bail};
use holdfast_engine::Client;
use holdfast_engine::keys::Invitation;
use holdfast_protocol::Digest;
use holdfast_protocol::api::{HostInfo, InvitationInfo, ListInvitations};

use crate::error::Error;

/// The host with this name or id.
pub fn find(client: &Client, given: &str) -> Result<HostInfo> {
    find_among(&client.hosts()?, given)
}

pub fn find_among(hosts: &[HostInfo], given: &str) -> Result<HostInfo> {
    let is_meant = |host: &&HostInfo| host.name == given || given.parse().is_ok_and(|id| host.id == id);
    match Vec::from_iter(hosts.iter().filter(is_meant))[..] {
        [only] => Ok(only.clone()),
        [] => bail!("the vault has no host called {given}; `holdfast host list` lists them"),
        _ => {
            Err(Error::Ambiguous(format!("several hosts are called {given}; give an id from `holdfast host list`"))
                .into())
        }
    }
}

/// Oldest first.
pub fn invitations(admin: &Client) -> Result<Vec<InvitationInfo>> {
    let mut invitations = admin.pages(|after| ListInvitations { after }, |page| (page.invitations, page.next))?;
    invitations.sort_by_key(|invitation| invitation.created);
    Ok(invitations)
}

/// The id of the invitation that `given` names by its code or the start of its id. No error repeats `given`, which may be
/// most of a code.
pub fn find_invitation(admin: &Client, given: &str) -> Result<Digest> {
    let prefix =
        Invitation::parse(given).map_or_else(|_| given.trim().to_lowercase(), |code| code.proof().digest().to_string());
    let mut found = invitations(admin)?;
    found.retain(|invitation| !prefix.is_empty() && invitation.proof.to_string().starts_with(&prefix));
    match &found[..] {
        [only] => Ok(only.proof),
        [] => bail!("there is no such invitation; `holdfast host invitations` lists them"),
        _ => {
            Err(Error::Ambiguous(format!("{} invitations' ids start like that; give more digits", found.len())).into())
        }
    }
}
