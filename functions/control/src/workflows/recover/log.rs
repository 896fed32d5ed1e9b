//! Replaying the log.

use holdfast_protocol::api::PurgeStage;
use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::{Timestamp, paths};

use super::checkpoints::EntryReader;
use super::found::{count_ignored, keep_record_copy};
use super::survey::{SURVEY_STAGES, Survey, survey_snapshots};
use crate::base::error::Result;
use crate::nouns::records::SoundRecord;
use crate::nouns::{access, groups, quarantine};
use crate::rules::alerts;
use crate::storage::Tx;
use crate::storage::rows::{
    LogHeadRow, LoggedGenerationRow, LoggedStateRow, PolicyRow, PurgeRow, RecordRow, ReplayRow, SnapshotState,
    TicketRow,
};
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::run_step::RunStep;
use crate::workflows::shards::{epoch, listing};

/// How many entries that change nothing share a transaction, and how long each may be for them all to fit.
const SPENT_ENTRIES_PER_WRITE: usize = 90;
const MAX_SPENT_ENTRY_BYTES: usize = 16 << 10;

/// An entry that was found, and its path.
type Found<'a> = (&'a String, SoundRecord<Entry>);

pub fn read_log(step: &RunStep, cursor: &mut Cursor, outcome: &mut Outcome) -> Result<bool> {
    if cursor.index < SURVEY_STAGES {
        survey_snapshots(step, cursor, outcome)?;
        return Ok(true);
    }
    let survey = Survey::load(step, &outcome.surveyed)?;
    let mut reader = EntryReader::new(step.vault);
    let more = listing::pages(step.vault, paths::LOG, cursor, |page| {
        let mut found = Vec::new();
        for (versions, entry) in page.iter().zip(reader.read(page)?) {
            count_ignored(versions, entry.is_some(), outcome);
            found.extend(entry.map(|entry| (&versions.name, entry)));
        }
        hold_off_tokens(step, &found)?;
        let is_spent =
            |(_, entry): &Found| entry.bytes.len() <= MAX_SPENT_ENTRY_BYTES && is_spent(&entry.record.event, &survey);
        for alike in found.chunk_by(|a, b| is_spent(a) && is_spent(b)) {
            if is_spent(&alike[0]) {
                alike.chunks(SPENT_ENTRIES_PER_WRITE).try_for_each(|batch| keep_copies(step, batch))?;
            } else {
                take_in(step, &alike[0])?;
            }
        }
        Ok(())
    })?;
    if !more {
        epoch::delete_rows::<ReplayRow>(step, [()])?;
    }
    Ok(more)
}

/// Whether replaying the event would change nothing. The catalog still needs a copy of its entry, for `log` to show.
fn is_spent(event: &Event, survey: &Survey) -> bool {
    match event {
        Event::Forgotten { .. }
        | Event::Expired { .. }
        | Event::Undeleted { .. }
        | Event::Held { .. }
        | Event::Tagged { .. }
        | Event::Expunged { .. } => !event.snapshots().iter().any(|snapshot| survey.has(snapshot.id)),
        Event::Replaced { by, .. } => !survey.has(*by),
        Event::Created
        | Event::Imported { .. }
        | Event::KeyringSet { .. }
        | Event::TicketIssued { .. }
        | Event::TicketUsed { .. } => true,
        _ => false,
    }
}

/// Lets only the owner in from before the first token comes back, since its revocation may be yet to come. It is a
/// transaction of its own, or a reader could see the token and not yet this row.
fn hold_off_tokens(step: &RunStep, found: &[Found]) -> Result<()> {
    let is_grant =
        |event: &Event| matches!(event, Event::TokenAdded { .. } | Event::HostAdded { .. } | Event::Invited { .. });
    let grants = Vec::from_iter(found.iter().filter(|(_, entry)| is_grant(&entry.record.event)).map(|(path, _)| *path));
    let known = step.vault.get_many::<RecordRow>(grants.iter().map(|&path| path.clone()))?;
    let Some(unknown) = grants.into_iter().rfind(|&path| !known.contains_key(path)) else { return Ok(()) };
    epoch::transact_if_current(step, |tx| {
        // Another try of this step may have finished the log meanwhile.
        if tx.guard::<RecordRow>(unknown)?.is_none() {
            tx.put(&(), &ReplayRow {});
        }
        Ok(())
    })
}

fn keep_copies(step: &RunStep, batch: &[Found]) -> Result<()> {
    epoch::transact_if_current(step, |tx| {
        tx.prefetch::<RecordRow>(batch.iter().map(|(path, _)| *path))?;
        for (path, entry) in batch {
            if keep_record_copy(tx, path, entry)? {
                raise_head(tx, entry.record.time)?;
            }
        }
        Ok(())
    })
}

fn take_in(step: &RunStep, (path, entry): &Found) -> Result<()> {
    epoch::transact_if_current(step, |tx| {
        if keep_record_copy(tx, path, entry)? {
            raise_head(tx, entry.record.time)?;
            replay(tx, &entry.record)?;
        }
        record_generations(tx, &entry.record.event);
        record_snapshot_states(tx, &entry.record)
    })
}

fn raise_head(tx: &mut Tx, time: Timestamp) -> Result<()> {
    if tx.get::<LogHeadRow>(&())?.is_none_or(|head| head.time < time) {
        tx.put(&(), &LogHeadRow { time });
    }
    Ok(())
}

/// Makes the change of an entry that the catalog did not know.
fn replay(tx: &mut Tx, entry @ Entry { time, actor, event, .. }: &Entry) -> Result<()> {
    match event.clone() {
        Event::TokenAdded { .. }
        | Event::TokensRevoked { .. }
        | Event::HostAdded { .. }
        | Event::HostImported { .. }
        | Event::HostRevoked { .. }
        | Event::HostRetired { .. }
        | Event::HostUnfrozen { .. }
        | Event::Invited { .. }
        | Event::InvitationRevoked { .. }
        | Event::QuotaSet { .. } => {
            tx.put(&(), &ReplayRow {});
            access::apply(tx, entry)?;
        }
        Event::GroupCreated { .. }
        | Event::GroupRemoved { .. }
        | Event::GroupSet { .. }
        | Event::HostMoved { .. }
        | Event::PlacementSigned { .. }
        | Event::JobsPushed { .. } => groups::apply(tx, entry)?,
        Event::Suspected { frames, .. } => {
            quarantine::add_suspect(tx, &frames)?;
        }
        Event::PolicySet { host, policy } => {
            if tx.get::<PolicyRow>(&host.unwrap_or_default())?.is_none_or(|row| row.changed < *time) {
                tx.put(&host.unwrap_or_default(), &PolicyRow { policy, changed: *time });
            }
        }
        Event::Judged { frames, damaged } => {
            quarantine::set_reported(tx, &frames, damaged)?;
        }
        // No ticket outlives a recovery. This only keeps the list right.
        Event::TicketRevoked { ticket } => {
            tx.edit(&ticket, |row: &mut TicketRow| row.revoked = true)?;
        }
        Event::Rewrote { .. }
        | Event::Collapsed { .. }
        | Event::Released { .. }
        | Event::AlertRulesSet { .. }
        | Event::JobUnwatched { .. }
        | Event::Drilled { .. } => alerts::apply(tx, *time, actor, event)?,
        Event::PurgeBegun { mark } => tx.put(
            &mark,
            &PurgeRow { begun: *time, changed: *time, stage: PurgeStage::Rewriting { fence: 0 }, incarnation: 0 },
        ),
        Event::PurgeCompleted { mark } => {
            tx.edit(&mark, |row: &mut PurgeRow| (row.stage, row.changed) = (PurgeStage::Complete, *time))?;
        }
        Event::Created
        | Event::Restocked { .. }
        | Event::Revised { .. }
        | Event::Replaced { .. }
        | Event::Imported { .. }
        | Event::TicketIssued { .. }
        | Event::TicketUsed { .. }
        | Event::KeyringSet { .. }
        | Event::Forgotten { .. }
        | Event::Expired { .. }
        | Event::Undeleted { .. }
        | Event::Held { .. }
        | Event::Tagged { .. }
        | Event::Expunged { .. } => {}
    }
    Ok(())
}

/// Records the generations that an entry names, for the later round that reads the packs. Entries are read in order, so
/// the last one about a pack stands.
fn record_generations(tx: &mut Tx, event: &Event) {
    if let Event::Restocked { packs } | Event::Revised { packs } = event {
        for &(pack, generation) in packs {
            tx.put(&pack, &LoggedGenerationRow { generation });
        }
    }
}

/// Records what an entry says became of snapshots, for the later round that reads their records.
fn record_snapshot_states(tx: &mut Tx, entry @ Entry { time, event, .. }: &Entry) -> Result<()> {
    if let Event::Replaced { by, trashed, undeleted, .. } = *event
        && tx.get::<LoggedStateRow>(&by)?.is_none_or(|row| row.state.changed < *time)
    {
        let state = SnapshotState { changed: *time, trashed, undeleted, ..SnapshotState::default() };
        let retagged = tx.get::<LoggedStateRow>(&by)?.and_then(|row| row.retagged);
        tx.put(&by, &LoggedStateRow { state, retagged });
    }
    tx.prefetch::<LoggedStateRow>(event.snapshots().iter().map(|snapshot| &snapshot.id))?;
    for snapshot in event.snapshots() {
        let mut row = tx.get::<LoggedStateRow>(&snapshot.id)?.unwrap_or_default();
        row.apply(entry);
        tx.put(&snapshot.id, &row);
    }
    Ok(())
}
