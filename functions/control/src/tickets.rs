//! Whether a ticket still works, where its own packs are kept, and clearing up after it.
//!
//! A ticket belongs to one incarnation of the catalog. No recovery brings one back, so none can revive one that was
//! revoked, even if the record of that is lost.

use holdfast_protocol::api::{Signed, TicketInfo, TicketState, Upload};
use holdfast_protocol::{PackId, Seconds, TicketId, Timestamp, paths};

use crate::catalog::{GrantRow, SnapshotRow, TicketRow};
use crate::error::{About, Result};
use crate::ports::{Lock, MAX_TRANSACTION_WRITES, Page, PortError, Stored};
use crate::store::{SIGNED_FOR, Vault};

/// How long after its expiry a ticket is still listed.
const REMEMBERED: Seconds = Seconds::days(30);
/// One clearing makes at most this many transactions. The next does the rest.
const CLEARING_WRITES: usize = 50;

impl Vault<'_> {
    pub fn ticket_state(&self, row: &TicketRow) -> Result<TicketState> {
        Ok(if row.revoked {
            TicketState::Revoked
        } else if self.now() >= row.expires {
            TicketState::Expired
        } else if row.incarnation != self.row.incarnation || self.get::<SnapshotRow>(&row.snapshot)?.is_none() {
            TicketState::Void
        } else if row.root.is_none() {
            TicketState::Unfinished
        } else {
            TicketState::Active
        })
    }

    pub fn ticket_info(&self, row: TicketRow) -> Result<TicketInfo> {
        let (state, TicketRow { token, name, snapshot, by, created, expires, used, .. }) =
            (self.ticket_state(&row)?, row);
        Ok(TicketInfo { id: TicketId::of(token), name, snapshot, by, created, expires, used, state })
    }

    fn has_ended(&self, row: &TicketRow) -> Result<bool> {
        Ok(!matches!(self.ticket_state(row)?, TicketState::Unfinished | TicketState::Active))
    }

    fn scratch_name(&self, pack: PackId) -> String {
        format!("{}/{}", self.id, paths::ticket_pack(pack))
    }

    pub fn sign_ticket_put(&self, Upload { pack, length, checksum }: Upload) -> Result<Signed> {
        let path = paths::ticket_pack(pack);
        let until = Timestamp((self.now() + SIGNED_FOR).0 / 1000 * 1000 + 1000);
        let lock = Lock { mode: self.settings().lock_mode, until };
        self.retry(|| match self.ports.scratch.signer() {
            Some(signer) => signer.sign_put(&self.scratch_name(pack), length, checksum, SIGNED_FOR),
            None => self.ports.objects.sign_put(&self.key(&path), length, checksum, lock, SIGNED_FOR),
        })
        .about(&path)
    }

    /// `None` if the pack is known to be gone.
    pub fn sign_ticket_get(&self, pack: PackId, valid: Seconds) -> Result<Option<Signed>> {
        let path = paths::ticket_pack(pack);
        if let Some(signer) = self.ports.scratch.signer() {
            return self.retry(|| signer.sign_get(&self.scratch_name(pack), valid)).map(Some).about(path);
        }
        let Some(head) = self.head(&path, None)? else { return Ok(None) };
        self.retry(|| self.ports.objects.sign_get(&self.key(&path), &head.version, valid)).map(Some).about(&path)
    }

    pub fn list_ticket_packs(&self, after: Option<&str>) -> Result<Page<Stored, String>> {
        let Some(signer) = self.ports.scratch.signer() else { return self.list(paths::TICKETS, after) };
        self.retry(|| signer.list(&format!("{}/", self.id), paths::TICKETS, after)).about("listing tickets' packs")
    }

    /// Removes what tickets that have ended left behind.
    pub fn clear_tickets(&self) -> Result<()> {
        if self.ports.scratch.signer().is_none() {
            self.delete_ticket_packs()?;
        }
        let mut writes = 0..CLEARING_WRITES;
        for (id, row) in self.all::<TicketRow>(&[])? {
            if row.cleared && self.now() >= row.expires + REMEMBERED && writes.next().is_some() {
                self.update(|tx| {
                    tx.delete::<TicketRow>(&id);
                    Ok(())
                })?;
            } else if !row.cleared && self.has_ended(&row)? {
                while writes.next().is_some() && self.drop_grants(id)? {}
            }
        }
        Ok(())
    }

    /// Returns whether there are more.
    fn drop_grants(&self, ticket: TicketId) -> Result<bool> {
        let page = self.page::<GrantRow>(&ticket.0, &[], None, MAX_TRANSACTION_WRITES - 1)?;
        self.update(|tx| {
            page.items.iter().for_each(|(key, _)| tx.delete::<GrantRow>(key));
            tx.edit(&ticket, |row: &mut TicketRow| row.cleared |= page.next.is_none())
        })?;
        Ok(page.next.is_some())
    }

    /// A ticket's row is written before its packs and read after they are listed, so packs without one are litter.
    fn delete_ticket_packs(&self) -> Result<()> {
        let mut after = None;
        loop {
            let page = self.list(paths::TICKETS, after.as_deref())?;
            let packs: Vec<_> = page
                .items
                .iter()
                .filter_map(|stored| Some((paths::parse_ticket_pack(&stored.path)?, stored)))
                .collect();
            for packs in packs.chunk_by(|(a, _), (b, _)| a.lease() == b.lease()) {
                let row = self.get::<TicketRow>(&TicketId(packs[0].0.lease().0))?;
                if !row.map_or(Ok(true), |row| self.has_ended(&row))? {
                    continue;
                }
                for (_, stored) in packs {
                    match self.retry(|| self.ports.objects.delete(&self.key(&stored.path), &stored.version)) {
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
}
