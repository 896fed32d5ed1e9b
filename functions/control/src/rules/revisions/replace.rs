//! Putting a rewritten snapshot in the place of its original.

use holdfast_protocol::LeaseId;
use holdfast_protocol::api::{ChangedTags, SnapshotRef};
use holdfast_protocol::log::Event;
use holdfast_protocol::records::{Contents, Snapshot};

use crate::base::error::{Result, bad_request, conflict, not_found};
use crate::nouns::{log, snapshots};
use crate::rules::alerts;
use crate::storage::rows::{Replacement, RevisionsRow, SnapshotRow, SnapshotState, VaultRow};
use crate::storage::{Tx, Vault, transact};

pub fn guard_replaceable(tx: &mut Tx, snapshot: &SnapshotRef) -> Result<SnapshotRow> {
    let row = tx.guard::<SnapshotRow>(snapshot)?;
    let row = row.ok_or_else(|| not_found(format_args!("snapshot {}", snapshot.id)))?;
    if row.state.held || alerts::is_held(tx, &row)? {
        Err(conflict(format!("snapshot {} is held", snapshot.id)))
    } else {
        Ok(row)
    }
}

/// Rule 4: whoever expunges outside a run ends the epoch. A run that is reading the snapshots could otherwise miss
/// both this one and its replacement, or a lease that has just pinned it.
pub fn end_epoch(tx: &mut Tx) -> Result<()> {
    let vault = tx.get::<VaultRow>(&())?.filter(|vault| !vault.recovering);
    let mut vault = vault.ok_or_else(|| conflict("a recovery has begun"))?;
    vault.raise_epoch();
    tx.put(&(), &VaultRow { maintainer: None, ..vault });
    Ok(())
}

/// Lists `row` where the original was, in the trash or out of it, and expunges the original.
pub fn replace(tx: &mut Tx, Replacement { snapshot, actor }: &Replacement, mut row: SnapshotRow) -> Result<()> {
    let original = guard_replaceable(tx, snapshot)?;
    let by = row.snapshot.id;
    // This entry comes first, so that the log never has the replacement without its tags.
    if let Some(ChangedTags { tags, in_source, .. }) = original.retagged.clone() {
        let event = Event::Tagged { snapshot: SnapshotRef { id: by, ..*snapshot }, tags, in_source };
        row.apply(&log::append_entry(tx, actor, event)?);
    }
    let SnapshotState { trashed, undeleted, .. } = original.state;
    let changed = log::append(tx, actor, Event::Replaced { snapshot: *snapshot, by, trashed, undeleted })?;
    row.state = SnapshotState { changed, trashed, undeleted, ..SnapshotState::default() };
    if trashed.is_some() {
        row.locked_until = row.locked_until.min(original.locked_until);
    }
    tx.put(&SnapshotRef { id: by, ..*snapshot }, &row);
    end_epoch(tx)?;
    tx.edit(&(), |row: &mut RevisionsRow| row.replaced = Some(changed))?;
    snapshots::log_and_apply(tx, actor, Event::Expunged { snapshots: vec![*snapshot] })
}

/// The record of a replacement, which says all that the original did but for the id and the contents.
pub fn replacement_record(
    vault: &Vault,
    lease: LeaseId,
    original: &SnapshotRef,
    contents: &Contents,
) -> Result<Snapshot> {
    let original = transact(vault, |tx| guard_replaceable(tx, original))?.snapshot;
    if (contents.source, &contents.tags) != (original.contents.source, &original.contents.tags) {
        return Err(bad_request("a replacement must have the original's source and tags"));
    }
    Ok(Snapshot { id: lease.snapshot(), contents: contents.clone(), ..original })
}
