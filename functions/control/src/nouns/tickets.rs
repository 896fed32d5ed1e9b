//! Whether a ticket still works, where its own packs are kept, and clearing up after it.
//!
//! A ticket belongs to one incarnation of the catalog. No recovery brings one back, so none can revive one that was
//! revoked, even if the record of that is lost.

use holdfast_protocol::api::{Signed, TicketInfo, TicketState, Upload};
use holdfast_protocol::{PackId, Seconds, TicketId, Timestamp, paths};

use crate::base::error::{About, Result};
use crate::base::ports::{ListedVersion, Lock, MAX_TRANSACTION_WRITES, Page, PortError};
use crate::storage::rows::{GrantRow, SnapshotRow, TicketRow};
use crate::storage::{URL_LIFETIME, Vault, transact};

/// How long after its expiry a ticket is still listed.
const REMEMBERED: Seconds = Seconds::days(30);
/// One clearing makes at most this many transactions. The next does the rest.
const CLEARING_WRITES: usize = 50;

pub fn state(vault: &Vault, row: &TicketRow) -> Result<TicketState> {
    Ok(if row.revoked {
        TicketState::Revoked
    } else if vault.now() >= row.expires {
        TicketState::Expired
    } else if row.incarnation != vault.row.incarnation || vault.get::<SnapshotRow>(&row.snapshot)?.is_none() {
        TicketState::Void
    } else if row.root.is_none() {
        TicketState::Unfinished
    } else {
        TicketState::Active
    })
}

pub fn info(vault: &Vault, row: TicketRow) -> Result<TicketInfo> {
    let state = state(vault, &row)?;
    let subject = if state != TicketState::Active && has_stale_subject(vault, &row)? { None } else { row.subject };
    let TicketRow { token, name, snapshot, by, created, expires, used, .. } = row;
    Ok(TicketInfo { id: TicketId::of(token), name, snapshot, by, created, expires, used, state, subject })
}

/// Whether it still names paths of a snapshot that has gone, which a purge may have been meant to erase.
pub fn has_stale_subject(vault: &Vault, row: &TicketRow) -> Result<bool> {
    Ok(row.subject.is_some() && vault.get::<SnapshotRow>(&row.snapshot)?.is_none())
}

fn has_ended(vault: &Vault, row: &TicketRow) -> Result<bool> {
    Ok(!matches!(state(vault, row)?, TicketState::Unfinished | TicketState::Active))
}

fn scratch_name(vault: &Vault, pack: PackId) -> String {
    format!("{}/{}", vault.id, paths::ticket_pack(pack))
}

pub fn sign_put(vault: &Vault, Upload { pack, length, checksum }: Upload) -> Result<Signed> {
    let path = paths::ticket_pack(pack);
    let until = Timestamp((vault.now() + URL_LIFETIME).0 / 1000 * 1000 + 1000);
    let lock = Lock { mode: vault.settings().lock_mode, until };
    vault
        .retry(|| match vault.ports.scratch.signer() {
            Some(signer) => signer.sign_put(&scratch_name(vault, pack), length, checksum, URL_LIFETIME),
            None => vault.ports.objects.sign_put(&vault.key(&path), length, checksum, lock, URL_LIFETIME),
        })
        .about(&path)
}

/// `None` if the pack is known to be gone.
pub fn sign_get(vault: &Vault, pack: PackId, valid: Seconds) -> Result<Option<Signed>> {
    let path = paths::ticket_pack(pack);
    if let Some(signer) = vault.ports.scratch.signer() {
        return vault.retry(|| signer.sign_get(&scratch_name(vault, pack), valid)).map(Some).about(path);
    }
    let Some(head) = vault.head(&path, None)? else { return Ok(None) };
    vault.retry(|| vault.ports.objects.sign_get(&vault.key(&path), &head.version, valid)).map(Some).about(&path)
}

pub fn list_packs(vault: &Vault, after: Option<&str>) -> Result<Page<ListedVersion, String>> {
    let Some(signer) = vault.ports.scratch.signer() else { return vault.list(paths::TICKETS, after) };
    vault.retry(|| signer.list(&format!("{}/", vault.id), paths::TICKETS, after)).about("listing tickets' packs")
}

/// Removes what tickets that have ended left behind.
pub fn clear_ended(vault: &Vault) -> Result<()> {
    if vault.ports.scratch.signer().is_none() {
        delete_packs(vault)?;
    }
    let mut writes = 0..CLEARING_WRITES;
    for (id, row) in vault.all::<TicketRow>(&[])? {
        if has_stale_subject(vault, &row)? && writes.next().is_some() {
            transact(vault, |tx| tx.edit(&id, |row: &mut TicketRow| row.subject = None))?;
        }
        if row.cleared && vault.now() >= row.expires + REMEMBERED && writes.next().is_some() {
            transact(vault, |tx| {
                tx.delete::<TicketRow>(&id);
                Ok(())
            })?;
        } else if !row.cleared && has_ended(vault, &row)? {
            while writes.next().is_some() && drop_grants(vault, id)? {}
        }
    }
    Ok(())
}

/// Deletes one transaction's worth of a ticket's grants, and returns whether there are more.
fn drop_grants(vault: &Vault, ticket: TicketId) -> Result<bool> {
    let page = vault.page::<GrantRow>(&ticket.0, &[], None, MAX_TRANSACTION_WRITES - 1)?;
    transact(vault, |tx| {
        for (key, _) in &page.items {
            tx.delete::<GrantRow>(key);
        }
        tx.edit(&ticket, |row: &mut TicketRow| row.cleared |= page.next.is_none())
    })?;
    Ok(page.next.is_some())
}

/// Deletes the packs of tickets that have ended. A ticket's row is written before its packs, and is read here after
/// they are listed, so packs without a row can go too.
fn delete_packs(vault: &Vault) -> Result<()> {
    let mut after = None;
    loop {
        let page = vault.list(paths::TICKETS, after.as_deref())?;
        let packs: Vec<_> =
            page.items.iter().filter_map(|stored| Some((paths::parse_ticket_pack(&stored.path)?, stored))).collect();
        for packs in packs.chunk_by(|(a, _), (b, _)| a.lease() == b.lease()) {
            let row = vault.get::<TicketRow>(&TicketId(packs[0].0.lease().0))?;
            if !row.map_or(Ok(true), |row| has_ended(vault, &row))? {
                continue;
            }
            for (_, stored) in packs {
                match vault.retry(|| vault.ports.objects.delete(&vault.key(&stored.path), &stored.version)) {
                    Err(PortError::Locked) => {}
                    deleted => deleted.about(&stored.path)?,
                }
            }
        }
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}
