//! Shutting out a stolen or infected machine: its tokens, its clones, its uploads, its invitations and its login.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_protocol::api::{HostInfo, HostState, InvitationState, QuarantineUploads, RevokeHost, RevokeTokens};
use holdfast_protocol::{Digest, HostId, Timestamp};

use crate::{hosts, login, tokens};

/// What a revocation did.
pub struct Revocation {
    pub host: HostInfo,
    /// The other revoked hosts that share its enrolment.
    pub relatives: Vec<HostInfo>,
    pub quarantined: Quarantined,
    /// The invitations for several machines that it closed, and those that are still open.
    pub closed_invitations: Vec<Digest>,
    pub open_invitations: BTreeSet<Digest>,
    /// The names of the logins that it revoked.
    pub logins: Vec<String>,
}

#[derive(Default)]
pub struct Quarantined {
    pub frames: u64,
    pub bytes: u64,
}

/// What the host and its clones have uploaded `since` is not trusted until a check with the key has read it. It may be
/// repeated.
pub fn revoke(admin: &Client, host: HostId, since: Timestamp) -> Result<Revocation> {
    let open_before = open_invitations(admin)?;
    let finish = || -> Result<Revocation> {
        let host = admin.call(&RevokeHost { host })?;
        let mut relatives = relatives(admin, &host)?;
        relatives.retain(|relative| matches!(relative.state, HostState::Revoked { .. }));
        let quarantined = quarantine_uploads(admin, relatives.iter().chain([&host]), since)?;
        let open_invitations = open_invitations(admin)?;
        let closed_invitations = open_before.difference(&open_invitations).copied().collect();
        // This comes last, since it may end the token that is in use here.
        let logins = logins(admin, &host, &relatives)?;
        for name in &logins {
            admin.call(&RevokeTokens { name: name.clone() })?;
        }
        Ok(Revocation { host, relatives, quarantined, closed_invitations, open_invitations, logins })
    };
    finish().context("the revocation did not finish; run it again")
}

/// The other hosts that share this one's enrolment.
pub fn relatives(admin: &Client, host: &HostInfo) -> Result<Vec<HostInfo>> {
    let original = |host: &HostInfo| host.clone_of.unwrap_or(host.id);
    let mut hosts = admin.hosts()?;
    hosts.retain(|other| other.id != host.id && original(other) == original(host));
    Ok(hosts)
}

/// The names of the live logins on these machines. The original's is last, since its clones have that one too.
pub fn logins(admin: &Client, host: &HostInfo, relatives: &[HostInfo]) -> Result<Vec<String>> {
    let original = relatives.iter().find(|relative| Some(relative.id) == host.clone_of).unwrap_or(host);
    let machines = relatives.iter().chain([host]).filter(|other| other.id != original.id).chain([original]);
    let tokens = tokens::all(admin)?;
    let is_live = |name: &String| tokens.iter().any(|token| token.name == *name && token.revoked.is_none());
    Ok(machines.map(|machine| login::name_on(&machine.name)).filter(is_live).collect())
}

fn quarantine_uploads<'a>(
    admin: &Client,
    hosts: impl Iterator<Item = &'a HostInfo>,
    since: Timestamp,
) -> Result<Quarantined> {
    let mut total = Quarantined::default();
    for host in hosts {
        admin.each_page(
            |after| QuarantineUploads { host: host.id, since, after },
            |page| {
                total.frames += page.frames;
                total.bytes += page.bytes;
                Ok(page.next)
            },
        )?;
    }
    Ok(total)
}

/// The ids of the open invitations that are for several machines.
fn open_invitations(admin: &Client) -> Result<BTreeSet<Digest>> {
    let all = hosts::invitations(admin)?.into_iter();
    Ok(all.filter(|found| found.state == InvitationState::Open && found.uses > 1).map(|found| found.proof).collect())
}
