//! How far each purge has come, and what is still stored of all that it retired.

use holdfast_protocol::api::{
    ByKey, CountRemnants, Done, IsKept, ListPurges, PurgeInfo, PurgePage, Remnants, Stage, TrackPurge,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::{Bytes, Seconds, TicketId, Timestamp, paths};

use super::Turn;
use crate::calls::page;
use crate::catalog::{ClaimRow, PurgeRow, RetiredRow, SnapshotRow, TicketRow, TokenRow};
use crate::error::{Result, bad_request};
use crate::store::Vault;

/// The scratch bucket drops a ticket's packs after 14 days, counted from the midnight after their upload.
const TICKET_PACKS_KEPT: Seconds = Seconds::days(16);

impl Vault<'_> {
    pub fn is_purging(&self) -> Result<bool> {
        Ok(self.all::<PurgeRow>(&[])?.iter().any(|(_, row)| row.stage != Stage::Complete))
    }
}

pub fn track(vault: &Vault, who: &TokenRow, call: ByKey<TrackPurge>) -> Result<Done> {
    let (turn, TrackPurge { mark, stage }) = Turn::of(vault, who, call)?;
    turn.in_turn(|tx, _| {
        let old = tx.get::<PurgeRow>(&mark)?;
        let begun = match (&old, stage) {
            (Some(old), Stage::Complete) if old.stage == Stage::Complete => return Ok(()),
            (Some(old), _) if old.stage != Stage::Complete => old.begun,
            _ => tx.log(turn.actor, Event::PurgeBegun { mark })?,
        };
        if stage == Stage::Complete {
            tx.log(turn.actor, Event::PurgeCompleted { mark })?;
        }
        tx.put(&mark, &PurgeRow { begun, stage, changed: turn.now(), incarnation: turn.row.incarnation });
        Ok(())
    })?;
    turn.flush().map(|()| Done {})
}

pub fn list(vault: &Vault, _: &TokenRow, ListPurges { after }: ListPurges) -> Result<PurgePage> {
    let page = page::<PurgeRow>(vault, &[], after)?;
    let info = |(mark, PurgeRow { begun, stage, changed, incarnation })| {
        // The recovery ended every lease, so there is no backup to wait for.
        let void = incarnation != vault.row.incarnation && stage != Stage::Complete;
        PurgeInfo { mark, begun, changed, stage: if void { Stage::Rewriting { fence: 0 } } else { stage } }
    };
    Ok(PurgePage { purges: page.items.into_iter().map(info).collect(), next: page.next.map(Bytes) })
}

pub fn is_kept(vault: &Vault, _: &TokenRow, IsKept { snapshot }: IsKept) -> Result<bool> {
    vault.is_expunged(&snapshot).map(|gone| !gone)
}

/// When each can be deleted, and where the table goes on.
type Found = (Vec<Timestamp>, Option<Vec<u8>>);

pub fn remnants(vault: &Vault, _: &TokenRow, CountRemnants { retired, after }: CountRemnants) -> Result<Remnants> {
    let cursor = after.map_or(vec![0], |after| after.0);
    let (table, after) = cursor.split_first().map_or((u8::MAX, &[][..]), |(table, after)| (*table, after));
    let after = (!after.is_empty()).then(|| Bytes(after.to_vec()));
    let (ends, next) = match table {
        0 => versions(vault, retired, after)?,
        1 => records(vault, retired, after)?,
        2 => tickets(vault, retired, after)?,
        _ => return Err(bad_request("`after` is not the `next` of an earlier page")),
    };
    let next = next.map(|next| [&[table][..], &next].concat()).or((table < 2).then(|| vec![table + 1]));
    let until = ends.iter().max().map(|&until| until.max(vault.now()));
    Ok(Remnants { objects: ends.len() as u64, until, next: next.map(Bytes) })
}

fn versions(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let page = page::<RetiredRow>(vault, &[], after)?;
    Ok((page.items.iter().filter(|(_, row)| row.retired <= by).map(|(_, row)| row.not_before).collect(), page.next))
}

/// The sealed root of an expunged snapshot names its sources.
fn records(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let mut page = page::<ClaimRow>(vault, &[], after)?;
    page.items.retain(|(_, claim)| !claim.deleted && claim.retired.is_some_and(|retired| retired <= by));
    let heads = vault.each(&page.items, |(id, _)| vault.head(&paths::snapshot(*id), None))?;
    Ok((heads.into_iter().map(|head| head.and_then(|head| head.locked_until).unwrap_or_default()).collect(), page.next))
}

/// A ticket's own packs hold names and copied chunks. Only one whose snapshot is gone can hold what was purged.
fn tickets(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let page = page::<TicketRow>(vault, &[], after)?;
    let ends = vault.each(&page.items, |(id, row)| {
        let is_suspect = row.created <= by && vault.get::<SnapshotRow>(&row.snapshot)?.is_none();
        if is_suspect { packs_kept_until(vault, *id, row) } else { Ok(None) }
    })?;
    Ok((ends.into_iter().flatten().collect(), page.next))
}

fn packs_kept_until(vault: &Vault, id: TicketId, row: &TicketRow) -> Result<Option<Timestamp>> {
    if vault.ports.scratch.signer().is_some() {
        return Ok(Some(row.created + TICKET_PACKS_KEPT).filter(|&until| until > vault.now()));
    }
    let page = vault.list(&format!("{}{id}", paths::TICKETS), None)?;
    Ok((!page.items.is_empty() || page.next.is_some()).then(|| vault.now()))
}
