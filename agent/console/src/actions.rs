//! What an administrator can change in the page. Each does what the command of that name does.

use axum::http::StatusCode;
use holdfast_engine::Client;
use holdfast_protocol::api::{GetVault, Hold, HostInfo, HostState, InvitationState, ReleaseAlert, Undelete};
use holdfast_protocol::{HostId, Seconds, Timestamp};
use holdfast_session::invitations::Invitee;
use holdfast_session::{alerts, groups, hosts, revocation, trash};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::history::HostRequest;
use crate::vault::OpenVault;

#[derive(Deserialize)]
pub struct ReleaseRequest {
    host: HostId,
    /// The `holds_before` of each alert that the administrator was shown.
    seen: Vec<Timestamp>,
}

#[derive(Deserialize)]
pub struct RevokeRequest {
    host: HostId,
    /// How far back its uploads go into quarantine.
    quarantine: Seconds,
}

#[derive(Deserialize)]
pub struct InviteeRequest {
    name: Option<String>,
    group: Option<String>,
}

#[derive(Deserialize)]
pub struct InviteRequest {
    #[serde(flatten)]
    invitee: InviteeRequest,
    lifetime: Seconds,
    uses: u32,
}

/// Whoever has a folder is its owner, so the vault alone would not refuse a limited key there.
fn admin(vault: &OpenVault) -> Result<&Client> {
    if let Some(refusal) = &vault.setup.refusal {
        return Err(Failure::new(StatusCode::FORBIDDEN, refusal));
    }
    vault.catch_up()?;
    Ok(vault.client())
}

fn names(hosts: &[HostInfo]) -> Value {
    hosts.iter().map(|host| host.name.as_str()).collect()
}

pub fn hold(vault: &OpenVault, call: Hold) -> Result<Value> {
    Ok(json!(admin(vault)?.call(&call)?))
}

pub fn undelete(vault: &OpenVault, Undelete { snapshot }: Undelete) -> Result<Value> {
    trash::undelete(admin(vault)?, snapshot)?;
    Ok(json!({}))
}

/// A release ends all of the host's holds, so it must not end one that began while the page was being read.
pub fn release(vault: &OpenVault, ReleaseRequest { host, seen }: ReleaseRequest) -> Result<Value> {
    let admin = admin(vault)?;
    let open = alerts::holding(admin, host, false)?;
    if open.iter().filter_map(|alert| alert.cause.holds_before()).any(|time| !seen.contains(&time)) {
        let message = "the host has rewritten or lost more since this page was loaded; look at its snapshots again";
        return Err(Failure::new(StatusCode::CONFLICT, message));
    }
    Ok(json!(admin.call(&ReleaseAlert { host })?))
}

/// Who else a revocation would shut out.
pub fn preview_revoke(vault: &OpenVault, HostRequest { host }: HostRequest) -> Result<Value> {
    let admin = admin(vault)?;
    let host = hosts::find(admin, &host.to_string())?;
    let mut relatives = revocation::relatives(admin, &host)?;
    relatives.retain(|relative| relative.state == HostState::Active);
    Ok(json!({"relatives": names(&relatives), "logins": revocation::logins(admin, &host, &relatives)?}))
}

pub fn revoke(vault: &OpenVault, RevokeRequest { host, quarantine }: RevokeRequest) -> Result<Value> {
    let admin = admin(vault)?;
    let done = revocation::revoke(admin, host, admin.call(&GetVault {})?.now - quarantine)?;
    Ok(json!({
        "relatives": names(&done.relatives), "logins": done.logins, "quarantined_bytes": done.quarantined.bytes,
        "open_invitations": done.open_invitations,
    }))
}

pub fn group_names(vault: &OpenVault) -> Result<Value> {
    let all = groups::all(admin(vault)?)?.into_iter();
    Ok(all.filter(|found| found.removed.is_none()).map(|found| found.group.name).collect())
}

pub fn open_invitations(vault: &OpenVault) -> Result<Value> {
    let open = hosts::invitations(admin(vault)?)?.into_iter().filter(|it| it.state == InvitationState::Open);
    Ok(open.map(|it| json!({"id": it.proof, "name": it.name, "expires": it.expires})).collect())
}

pub fn preview_invite(vault: &OpenVault, InviteeRequest { name, group }: InviteeRequest) -> Result<Value> {
    let Invitee { host, clones, group, .. } = Invitee::find(admin(vault)?, name, group.as_deref())?;
    let replaces = host.map(|host| if host.state == HostState::Active { "active" } else { "inactive" });
    Ok(json!({"replaces": replaces, "clones": clones, "group": group.map(|group| group.name)}))
}

/// The keyring is opened anew, since the code must carry the current keys.
pub fn invite(vault: &OpenVault, InviteRequest { invitee, lifetime, uses }: InviteRequest) -> Result<Value> {
    admin(vault)?;
    let issued = vault.with_fresh_vault(move |vault| {
        let admin = vault.writer()?;
        Invitee::find(&admin, invitee.name, invitee.group.as_deref())?.invite(vault, &admin, lifetime, uses)
    })?;
    Ok(json!({"code": *issued.code, "id": issued.id, "expires": issued.expires}))
}
