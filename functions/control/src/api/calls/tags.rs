//! Changing a snapshot's tags. Retention keeps by tag, so no host may do that, and no copy may take such a tag away.

use holdfast_protocol::api::{ChangeTags, CopyTags, Done, SnapshotRef, TagChange, TagsCopied};
use holdfast_protocol::log::Event;
use holdfast_protocol::records::check_tags;

use crate::base::error::{Result, bad_request, conflict, not_found};
use crate::nouns::{log, snapshots};
use crate::rules::retention;
use crate::storage::rows::{SnapshotRow, TokenRow};
use crate::storage::{Tx, Vault};

fn guard_row(tx: &mut Tx, snapshot: SnapshotRef) -> Result<SnapshotRow> {
    tx.guard::<SnapshotRow>(&snapshot)?.ok_or_else(|| not_found(format_args!("snapshot {}", snapshot.id)))
}

pub fn change(vault: &Vault, who: &TokenRow, ChangeTags { snapshot, change }: ChangeTags) -> Result<Done> {
    check_tags(&change.add).map_err(bad_request)?;
    log::transact_and_flush(vault, |tx| {
        let row = guard_row(tx, snapshot)?;
        // A tag would not bring it back, though it would seem to keep it.
        if !row.is_listed() {
            return Err(conflict(format!("snapshot {} is in the trash; undelete it first", snapshot.id)));
        }
        let tags = change.applied_to(row.tags());
        check_tags(&tags).map_err(bad_request)?;
        if tags != row.tags() {
            let in_source = row.retagged.and_then(|earlier| earlier.in_source);
            snapshots::log_and_apply(tx, &who.name, Event::Tagged { snapshot, tags, in_source })?;
        }
        Ok(Done {})
    })
}

pub fn copy(vault: &Vault, who: &TokenRow, CopyTags { snapshot, in_source }: CopyTags) -> Result<TagsCopied> {
    check_tags(&in_source).map_err(bad_request)?;
    let keeping = retention::policy_in_force(vault, Some(snapshot.host))?.policy.tags;
    log::transact_and_flush(vault, |tx| {
        let row = guard_row(tx, snapshot)?;
        let last_copied = row.retagged.as_ref().and_then(|earlier| earlier.in_source.as_ref());
        let before = last_copied.unwrap_or(&row.snapshot.contents.tags);
        let removed = before.iter().filter(|tag| !in_source.contains(tag) && row.tags().contains(tag));
        let (kept, remove) = removed.cloned().partition(|tag| keeping.contains(tag));
        let add = in_source.iter().filter(|tag| !before.contains(tag)).cloned().collect();
        let tags = TagChange { clear: false, remove, add }.applied_to(row.tags());
        check_tags(&tags).map_err(bad_request)?;
        if *before != in_source {
            let event = Event::Tagged { snapshot, tags, in_source: Some(in_source.clone()) };
            snapshots::log_and_apply(tx, &who.name, event)?;
        }
        Ok(TagsCopied { kept })
    })
}
