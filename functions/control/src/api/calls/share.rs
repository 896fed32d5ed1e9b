//! Making, listing and revoking tickets.

use holdfast_protocol::api::{
    BeginTicket, Done, GrantPacks, Granted, IssueTicket, ListTickets, MAX_GRANTS, MAX_TICKET_LIFETIME, RevokeTicket,
    Role, SignTicketUpload, Signed, TicketInfo, TicketPage, TicketState,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::pack::{MAX_FRAMES, MAX_PACK_BYTES};
use holdfast_protocol::records::check_name;
use holdfast_protocol::{Bytes, Seconds, TicketId};

use crate::api::paging::page;
use crate::base::error::{Result, bad_request, check_limit, conflict, not_found};
use crate::nouns::{log, reach, tickets};
use crate::storage::rows::{GrantRow, PackRow, SnapshotRow, TicketRow, TokenRow};
use crate::storage::{GrantKey, Vault, transact};

const MAX_SEALED_BYTES: usize = 64 << 10;
const MAX_SUBJECT_BYTES: usize = 8 << 10;

fn may_manage(who: &TokenRow, row: &TicketRow) -> bool {
    who.role == Role::Admin || who.name == row.by
}

fn managed(who: &TokenRow, id: TicketId, row: Option<TicketRow>) -> Result<TicketRow> {
    row.filter(|row| may_manage(who, row)).ok_or_else(|| not_found(format_args!("ticket {id} of yours")))
}

fn check_unfinished(vault: &Vault, row: &TicketRow) -> Result<()> {
    match tickets::state(vault, row)? {
        TicketState::Unfinished => Ok(()),
        _ => Err(conflict("the ticket has been issued or has ended, and cannot change; share again")),
    }
}

pub fn begin(vault: &Vault, who: &TokenRow, call: BeginTicket) -> Result<Done> {
    let BeginTicket { token, snapshot, lifetime, name } = call;
    if let Some(name) = &name {
        check_name("ticket name", name).map_err(bad_request)?;
    }
    if !(Seconds(1)..=MAX_TICKET_LIFETIME).contains(&lifetime) {
        return Err(bad_request("a ticket must last from 1 second to 14 days, after which its packs are deleted"));
    }
    if vault.row.recovering {
        return Err(conflict("nothing can be shared until the recovery has finished"));
    }
    let shared = vault.get::<SnapshotRow>(&snapshot)?.filter(|row| reach::may_open(who, &row.snapshot.contents.root));
    shared.ok_or_else(|| not_found(format_args!("snapshot {}", snapshot.id)))?;
    tickets::clear_ended(vault)?;
    let id = TicketId::of(token);
    let created = vault.now();
    let row = TicketRow {
        token,
        name,
        snapshot,
        by: who.name.clone(),
        incarnation: vault.row.incarnation,
        lifetime,
        created,
        expires: created + MAX_TICKET_LIFETIME,
        root: None,
        subject: None,
        used: None,
        revoked: false,
        cleared: false,
    };
    transact(vault, |tx| match tx.get::<TicketRow>(&id)? {
        Some(found) if (found.token, found.snapshot, &found.by) == (token, snapshot, &who.name) => Ok(Done {}),
        Some(_) => Err(conflict("another ticket has this id; share again")),
        None => {
            tx.put(&id, &row);
            Ok(Done {})
        }
    })
}

pub fn sign_upload(vault: &Vault, who: &TokenRow, call: SignTicketUpload) -> Result<Signed> {
    let SignTicketUpload { ticket, upload } = call;
    check_unfinished(vault, &managed(who, ticket, vault.get(&ticket)?)?)?;
    if !ticket.owns(upload.pack) || upload.length > MAX_PACK_BYTES {
        return Err(bad_request("the pack is not the ticket's own, or is longer than 512 MiB"));
    }
    tickets::sign_put(vault, upload)
}

pub fn grant(vault: &Vault, who: &TokenRow, GrantPacks { ticket, grants }: GrantPacks) -> Result<Done> {
    check_limit(MAX_GRANTS, grants.len(), "packs to grant")?;
    for grant in &grants {
        let frames = match &grant.frames {
            Granted::Vault(numbers) if !ticket.owns(grant.pack) => numbers.len(),
            Granted::Own(frames) if ticket.owns(grant.pack) => frames.len(),
            _ => return Err(bad_request("a ticket's own packs are those whose ids start with its id")),
        };
        check_limit(MAX_FRAMES, frames, "frames in a pack")?;
        check_limit(MAX_SEALED_BYTES, grant.keys.ciphertext.0.len(), "bytes of keys for a pack")?;
    }
    if who.role.reach().is_some() {
        let packs = Vec::from_iter(grants.iter().map(|grant| grant.pack).filter(|&pack| !ticket.owns(pack)));
        let rows = vault.get_many::<PackRow>(packs.iter().copied())?;
        packs.iter().try_for_each(|id| reach::check_pack(who, *id, rows.get(id)))?;
    }
    transact(vault, |tx| {
        check_unfinished(vault, &managed(who, ticket, tx.guard(&ticket)?)?)?;
        for grant in &grants {
            tx.put(&GrantKey { ticket, pack: grant.pack }, &GrantRow { grant: grant.clone() });
        }
        Ok(Done {})
    })
}

pub fn issue(vault: &Vault, who: &TokenRow, call: IssueTicket) -> Result<TicketInfo> {
    let IssueTicket { ticket, root, subject } = call;
    let subject_bytes = subject.as_ref().map_or(0, |subject| subject.ciphertext.0.len());
    check_limit(MAX_SUBJECT_BYTES, subject_bytes, "bytes in a ticket's subject")?;
    check_limit(MAX_SEALED_BYTES, root.ciphertext.0.len(), "bytes in a ticket's root")?;
    let row = log::transact_and_flush(vault, |tx| {
        let row = managed(who, ticket, tx.get(&ticket)?)?;
        if row.root.as_ref() == Some(&root) {
            return Ok(row);
        }
        check_unfinished(vault, &row)?;
        let expires = row.expires.min(vault.now() + row.lifetime);
        let event = Event::TicketIssued { ticket, name: row.name.clone(), snapshot: row.snapshot, expires };
        log::append(tx, &who.name, event)?;
        let row = TicketRow { root: Some(root.clone()), subject: subject.clone(), expires, ..row };
        tx.put(&ticket, &row);
        Ok(row)
    })?;
    tickets::info(vault, row)
}

pub fn revoke(vault: &Vault, who: &TokenRow, RevokeTicket { ticket }: RevokeTicket) -> Result<TicketInfo> {
    let row = log::transact_and_flush(vault, |tx| {
        let mut row = managed(who, ticket, tx.get(&ticket)?)?;
        if !row.revoked {
            row.revoked = true;
            tx.put(&ticket, &row);
            log::append(tx, &who.name, Event::TicketRevoked { ticket })?;
        }
        Ok(row)
    })?;
    tickets::clear_ended(vault)?;
    tickets::info(vault, row)
}

pub fn list(vault: &Vault, who: &TokenRow, ListTickets { after }: ListTickets) -> Result<TicketPage> {
    let page = page::<TicketRow>(vault, &[], after)?;
    let rows: Vec<_> = page.items.into_iter().map(|(_, row)| row).filter(|row| may_manage(who, row)).collect();
    let listed = vault.map_parallel(&rows, |row| {
        // A share that failed gave nobody a ticket.
        let is_listed = |info: &TicketInfo| row.root.is_some() || info.state == TicketState::Unfinished;
        Ok(Some(tickets::info(vault, row.clone())?).filter(is_listed))
    })?;
    Ok(TicketPage { tickets: listed.into_iter().flatten().collect(), next: page.next.map(Bytes) })
}
