//! Looking up a vault's hosts and invitations, and what revoking a host takes.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use holdfast_engine::Client;
use holdfast_engine::keys::Invitation;
use holdfast_protocol::api::{
    HostInfo, HostState, InvitationInfo, InvitationState, ListInvitations, QuarantineUploads,
};
use holdfast_protocol::{Digest, HostId, Timestamp};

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

/// The other revoked hosts that share this one's enrolment.
pub fn revoked_with(admin: &Client, host: &HostInfo) -> Result<Vec<HostInfo>> {
    let original = |host: &HostInfo| host.clone_of.unwrap_or(host.id);
    let mut hosts = admin.hosts()?;
    hosts.retain(|other| {
        other.id != host.id && original(other) == original(host) && matches!(other.state, HostState::Revoked { .. })
    });
    Ok(hosts)
}

#[derive(Default)]
pub struct Quarantined {
    pub frames: u64,
    pub bytes: u64,
}

/// Stops trusting what these hosts have uploaded since a time, until a check with the key has read it.
pub fn quarantine_uploads(admin: &Client, hosts: &[HostId], since: Timestamp) -> Result<Quarantined> {
    let mut total = Quarantined::default();
    for &host in hosts {
        admin.each_page(
            |after| QuarantineUploads { host, since, after },
            |page| {
                total.frames += page.frames;
                total.bytes += page.bytes;
                Ok(page.next)
            },
        )?;
    }
    Ok(total)
}

/// Oldest first.
pub fn invitations(admin: &Client) -> Result<Vec<InvitationInfo>> {
    let mut invitations = admin.pages(|after| ListInvitations { after }, |page| (page.invitations, page.next))?;
    invitations.sort_by_key(|invitation| invitation.created);
    Ok(invitations)
}

/// The ids of the open invitations that are for several machines.
pub fn open_invitations(admin: &Client) -> Result<BTreeSet<Digest>> {
    let open = invitations(admin)?.into_iter().filter(|found| found.state == InvitationState::Open && found.uses > 1);
    Ok(open.map(|found| found.proof).collect())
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
