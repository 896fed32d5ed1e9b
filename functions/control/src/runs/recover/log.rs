//! Replaying the log.

use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::paths;

use super::note_ignored;
use crate::catalog::{FateRow, InvitationRow, LogHeadRow, PolicyRow, TicketRow, TokenRow, Tx};
use crate::error::Result;
use crate::runs::shard::{Cursor, Outcome, Pass};

impl Pass<'_> {
    pub(in crate::runs) fn read_log(&self, at: &mut Cursor, out: &mut Outcome) -> Result<bool> {
        self.listed(paths::LOG, at, |page| {
            for batch in page.chunks(100) {
                for (versions, found) in batch.iter().zip(self.each(batch, |versions| self.oldest_entry(versions))?) {
                    note_ignored(versions, found.is_some(), out);
                    let Some(found) = found else { continue };
                    self.fenced(|tx| {
                        if tx.keep_copy(&versions.name, &found)? {
                            tx.replay(&found.record)?;
                        }
                        tx.note_fates(&found.record)
                    })?;
                }
            }
            Ok(())
        })
    }
}

impl Tx<'_> {
    /// Makes the change of an entry that the catalog did not know.
    fn replay(&mut self, Entry { time, event, .. }: &Entry) -> Result<()> {
        if self.get::<LogHeadRow>(&())?.is_none_or(|head| head.time < *time) {
            self.put(&(), &LogHeadRow { time: *time });
        }
        match event.clone() {
            Event::TokenAdded { name, role, token } => self.put(&token, &TokenRow { name, role, host: None }),
            Event::HostAdded { host, token, invitation } => {
                self.put_host(&host);
                self.put(&token, &TokenRow::of_host(&host));
                invitation.iter().try_for_each(|proof| {
                    self.edit(proof, |row: &mut InvitationRow| row.used_by = Some(token)).map(drop)
                })?;
            }
            Event::Invited { proof, parcel, expires, name } => {
                self.put(&proof, &InvitationRow { parcel, expires, name, used_by: None })
            }
            Event::PolicySet { host, policy } => {
                if self.get::<PolicyRow>(&host.unwrap_or_default())?.is_none_or(|row| row.changed < *time) {
                    self.put(&host.unwrap_or_default(), &PolicyRow { policy, changed: *time });
                }
            }
            Event::Judged { frames, damaged } => drop(self.judge(&frames, damaged)?),
            // No ticket outlives a recovery. This only keeps the list right.
            Event::TicketRevoked { ticket } => drop(self.edit(&ticket, |row: &mut TicketRow| row.revoked = true)?),
            Event::Created
            | Event::TicketIssued { .. }
            | Event::TicketUsed { .. }
            | Event::KeyringSet { .. }
            | Event::Forgotten { .. }
            | Event::Expired { .. }
            | Event::Undeleted { .. }
            | Event::Held { .. }
            | Event::Expunged { .. } => {}
        }
        Ok(())
    }

    /// Snapshots come in a later round, and find here what became of them.
    fn note_fates(&mut self, Entry { time, event, .. }: &Entry) -> Result<()> {
        self.load::<FateRow>(event.snapshots().iter().map(|snapshot| &snapshot.id))?;
        for snapshot in event.snapshots() {
            let mut row = self.get::<FateRow>(&snapshot.id)?.unwrap_or_default();
            row.fate.apply(*time, event);
            self.put(&snapshot.id, &row);
        }
        Ok(())
    }
}
