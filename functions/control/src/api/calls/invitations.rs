//! Inviting machines, and enrolling them.

use holdfast_protocol::api::{
    Enroll, Enrolled, Host, InvitationInfo, InvitationPage, InvitationState, Invite, Invited, ListInvitations,
    MAX_INVITATION_USES, RevokeInvitation,
};
use holdfast_protocol::log::{Event, check_actor_name};
use holdfast_protocol::{Bytes, Digest, Seconds, Timestamp};

use crate::api::paging::page;
use crate::base::error::{Result, bad_request, check_limit, conflict, not_found, unauthorized};
use crate::nouns::{access, groups, hosts, log, policies};
use crate::storage::rows::{HostNameRow, HostRow, InvitationRow, TokenRow};
use crate::storage::{Tx, Vault};

const MAX_PARCEL_BYTES: usize = 128 << 10;
const MAX_LIFETIME: Seconds = Seconds::days(366);

pub fn invite(vault: &Vault, who: &TokenRow, call: Invite) -> Result<Invited> {
    let Invite { proof, parcel, lifetime, name, uses, group } = call;
    if let Some(name) = &name {
        check_actor_name("host name", name).map_err(bad_request)?;
    }
    check_limit(MAX_PARCEL_BYTES, parcel.0.len(), "bytes in a parcel")?;
    if !(Seconds(1)..=MAX_LIFETIME).contains(&lifetime) {
        return Err(bad_request("an invitation must last from 1 second to a year"));
    }
    if !(1..=MAX_INVITATION_USES).contains(&uses) || name.is_some() && uses > 1 {
        let rule = format!("an invitation is for 1 to {MAX_INVITATION_USES} machines, and for one if it has a name");
        return Err(bad_request(rule));
    }
    let expires = vault.now() + lifetime;
    log::transact_and_flush(vault, |tx| match tx.get::<InvitationRow>(&proof)? {
        Some(found) if (&found.parcel, &found.name, found.uses, found.group) == (&parcel, &name, uses, group) => {
            Ok(Invited { expires: found.expires })
        }
        Some(_) => Err(conflict("another invitation has this code; make a new one")),
        None => {
            group.map(|id| groups::in_use(tx, id)).transpose()?;
            let event = Event::Invited { proof, parcel: parcel.clone(), expires, name: name.clone(), uses, group };
            access::log_and_apply(tx, &who.name, event)?;
            Ok(Invited { expires })
        }
    })
}

pub fn list(vault: &Vault, _: &TokenRow, ListInvitations { after }: ListInvitations) -> Result<InvitationPage> {
    let page = page::<InvitationRow>(vault, &[], after)?;
    let invitations = page.items.into_iter().map(|(proof, row)| row.info(proof, vault.now())).collect();
    Ok(InvitationPage { invitations, next: page.next.map(Bytes) })
}

pub fn revoke(vault: &Vault, who: &TokenRow, call: RevokeInvitation) -> Result<InvitationInfo> {
    let RevokeInvitation { proof } = call;
    log::transact_and_flush(vault, |tx| {
        let row = tx.get::<InvitationRow>(&proof)?.ok_or_else(|| not_found("such invitation"))?;
        if !row.revoked {
            access::log_and_apply(tx, &who.name, Event::InvitationRevoked { proof })?;
        }
        Ok(InvitationRow { revoked: true, ..row }.info(proof, vault.now()))
    })
}

pub fn enroll(vault: &Vault, proof: Digest, Enroll { name, token }: Enroll) -> Result<Enrolled> {
    let refused = |cause: &str| unauthorized(&format!("the invitation {cause}; ask for a new one"));
    access::check_log_replayed(vault)?;
    log::transact_and_flush(vault, |tx| {
        let invitation = tx.get::<InvitationRow>(&proof)?.ok_or_else(|| refused("is unknown, or has expired"))?;
        let host = match (invitation.state(vault.now()), tx.get::<TokenRow>(&token)?) {
            (_, Some(found)) if found.invitation == Some(proof) => access::already_admitted(tx, found)?,
            (InvitationState::Revoked, _) => return Err(refused("has been revoked")),
            (InvitationState::Used, _) => return Err(refused("has been used up")),
            (InvitationState::Expired, _) => return Err(refused("has expired")),
            (InvitationState::Open, Some(_)) => return Err(access::token_taken()),
            (InvitationState::Open, None) => {
                let name = match &invitation.name {
                    Some(name) => invited_name(tx, name, invitation.created)?,
                    None if awaits_machine(tx, &name, &invitation)? => name.clone(),
                    None => hosts::unused_name(tx, &name)?,
                };
                let host = access::admit_host(tx, &name, &name, token, Some(proof))?;
                join_group(tx, &host, &invitation)?;
                host
            }
        };
        Ok(Enrolled { host, parcel: invitation.parcel })
    })
}

/// Whether imported snapshots wait under this name for their machine. An invitation does not lead into another group
/// than its own, and only the first machine of the name gets the host.
fn awaits_machine(tx: &mut Tx, name: &String, invitation: &InvitationRow) -> Result<bool> {
    Ok(host_named(tx, name)?.is_some_and(|row| {
        row.never_enrolled && row.ended.is_none() && row.group().is_none_or(|group| Some(group) == invitation.group)
    }))
}

fn host_named(tx: &mut Tx, name: &String) -> Result<Option<HostRow>> {
    Ok(tx.get::<HostNameRow>(name)?.map(|row| tx.get::<HostRow>(&row.host)).transpose()?.flatten())
}

/// A move that was made after the invitation overrules it, as it will on the machine.
fn join_group(tx: &mut Tx, host: &Host, invitation: &InvitationRow) -> Result<()> {
    let Some(id) = invitation.group else { return Ok(()) };
    let row = hosts::known(tx.get(&host.id)?, host.id)?;
    if row.membership.changed > invitation.created {
        return Ok(());
    }
    let group = groups::in_use(tx, id)?.group(id);
    if row.group() == Some(id) {
        return Ok(());
    }
    let kept_policy = policies::to_keep_after_move(tx, host.id, Some(id))?;
    let event = Event::HostMoved { host: host.clone(), group: Some(group), kept_policy, placement: None };
    groups::log_and_apply(tx, &host.name, event)
}

/// An invitation from before a host was shut out does not bring it back. Nor does one join a host that took the name
/// later, since any machine with another code can do that.
fn invited_name(tx: &mut Tx, name: &String, invited: Timestamp) -> Result<String> {
    let host = host_named(tx, name)?;
    if let Some(row) = &host {
        hosts::check_accepts_token(row, invited)?;
    }
    if host.is_some_and(|row| row.enrolled > invited && !row.never_enrolled) {
        let cause = format!("another machine has enrolled as {name} since this invitation was made");
        return Err(conflict(format!("{cause}; ask for a new one")));
    }
    Ok(name.clone())
}
