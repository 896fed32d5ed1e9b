//! Forgetting, holding and undeleting snapshots.

use std::collections::BTreeSet;

use holdfast_protocol::api::{
    ApiError, Done, ErrorCode, Forget, ForgetNow, Hold, MAX_NAMED_SNAPSHOTS, SnapshotRef, Undelete, Undeleted,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{HostId, paths};

use crate::base::error::{Result, check_limit, conflict, not_found};
use crate::nouns::frame_lists::LockOutcome;
use crate::nouns::{frame_lists, locks, log, snapshots};
use crate::rules::{alerts, revisions};
use crate::storage::rows::{ClaimRow, HostStatusRow, RevisionsRow, SnapshotRow, TokenRow};
use crate::storage::{Tx, Vault, transact};

/// This is few enough that their locks are extended well before an API request times out.
const PACKS_PER_UNDELETE: usize = 1000;

/// Checks every named snapshot before any is changed, and returns each once.
fn check_each(
    vault: &Vault,
    snapshots: Vec<SnapshotRef>,
    check: impl Fn(&SnapshotRow) -> Result<bool>,
) -> Result<Vec<SnapshotRef>> {
    check_limit(MAX_NAMED_SNAPSHOTS, snapshots.len(), "snapshots in a call")?;
    let snapshots = Vec::from_iter(BTreeSet::from_iter(snapshots));
    for batch in snapshots.chunks(100) {
        let rows = vault.get_many::<SnapshotRow>(batch.iter().copied())?;
        for key in batch {
            check(rows.get(key).ok_or_else(|| not_found(format_args!("snapshot {}", key.id)))?)?;
        }
    }
    Ok(snapshots)
}

fn held_by_alert(row: &SnapshotRow) -> ApiError {
    let Snapshot { id, host_name, .. } = &row.snapshot;
    conflict(format!(
        "snapshot {id} is held by an alert on {host_name}; see `holdfast alerts`, and end it with `holdfast alerts release`"
    ))
}

fn held_by_user(row: &SnapshotRow) -> ApiError {
    let id = row.snapshot.id;
    if row.state.held_by_import {
        let next = "`holdfast hold --release` releases it, and `holdfast import release` all that were imported";
        return conflict(format!("snapshot {id} is held since its import; {next}"));
    }
    conflict(format!("snapshot {id} is held; release it first"))
}

fn hosts_of(snapshots: &[SnapshotRef]) -> Vec<HostId> {
    Vec::from_iter(BTreeSet::from_iter(snapshots.iter().map(|snapshot| snapshot.host)))
}

/// Returns a check that refuses the listed snapshots that an alert holds now.
fn alert_check(vault: &Vault, snapshots: &[SnapshotRef]) -> Result<impl Fn(&SnapshotRow) -> Result<()> + use<>> {
    check_limit(MAX_NAMED_SNAPSHOTS, snapshots.len(), "snapshots in a call")?;
    let rows = vault.get_many::<HostStatusRow>(hosts_of(snapshots))?;
    Ok(move |row: &SnapshotRow| match rows.get(&row.snapshot.host) {
        Some(status) if row.is_listed() && status.holds(row) => Err(held_by_alert(row)),
        _ => Ok(()),
    })
}

pub fn forget(vault: &Vault, who: &TokenRow, Forget { snapshots }: Forget) -> Result<Done> {
    let qualifies = |row: &SnapshotRow| if row.state.held { Err(held_by_user(row)) } else { Ok(row.is_listed()) };
    let check_alerts = alert_check(vault, &snapshots)?;
    let snapshots = check_each(vault, snapshots, |row| check_alerts(row).and(qualifies(row)))?;
    let still_qualifies = |tx: &mut Tx, row: &SnapshotRow| {
        if row.is_listed() && alerts::is_held(tx, row)? {
            return Err(held_by_alert(row));
        }
        qualifies(row)
    };
    snapshots::change_each(vault, &who.name, &snapshots, still_qualifies, |snapshots| Event::Forgotten { snapshots })?;
    alerts::refresh_statuses(vault, &hosts_of(&snapshots))?;
    Ok(Done {})
}

pub fn forget_now(vault: &Vault, who: &TokenRow, ForgetNow { mut snapshots }: ForgetNow) -> Result<Done> {
    if vault.has_locks() && !snapshots.is_empty() {
        return Err(conflict(
            "Object Lock keeps this vault's snapshots until their locks end; forget them without --now",
        ));
    }
    check_limit(MAX_NAMED_SNAPSHOTS, snapshots.len(), "snapshots in a call")?;
    let hosts = hosts_of(&snapshots);
    // The call may be a repeat of one whose reply was lost.
    let claims = vault.get_many::<ClaimRow>(BTreeSet::from_iter(snapshots.iter().map(|snapshot| snapshot.id)))?;
    snapshots.retain(|snapshot| claims.get(&snapshot.id).is_none_or(|claim| claim.retired.is_none()));
    // An alert holds what is in the trash too.
    let unheld = |tx: &mut Tx, row: &SnapshotRow| {
        let is_held_by_alert = alerts::is_held(tx, row)?;
        if row.state.held {
            return Err(held_by_user(row));
        }
        if is_held_by_alert {
            return Err(held_by_alert(row));
        }
        Ok(true)
    };
    let snapshots = check_each(vault, snapshots, |row| transact(vault, |tx| unheld(tx, row)))?;
    let may_go = |tx: &mut Tx, row: &SnapshotRow| {
        revisions::end_epoch(tx)?;
        let before = tx.get::<RevisionsRow>(&())?.unwrap_or_default();
        tx.put(&(), &RevisionsRow { skipped_trash: before.skipped_trash.max(Some(vault.now())), ..before });
        unheld(tx, row)
    };
    snapshots::change_each(vault, &who.name, &snapshots, may_go, |snapshots| Event::Expunged { snapshots })?;
    alerts::refresh_statuses(vault, &hosts)?;
    Ok(Done {})
}

pub fn hold(vault: &Vault, who: &TokenRow, Hold { snapshots, held }: Hold) -> Result<Done> {
    let qualifies = |row: &SnapshotRow| {
        if held && !row.is_listed() {
            return Err(conflict(format!("snapshot {} is in the trash; undelete it first", row.snapshot.id)));
        }
        // A hold that a copy or an import brought becomes the user's own.
        Ok(row.state.held != held || row.state.held_by_copy || row.state.held_by_import)
    };
    // An alert's hold is not this call's to end, and it must not seem to have ended.
    let check_alerts = alert_check(vault, &snapshots)?;
    let snapshots =
        check_each(vault, snapshots, |row| if held { qualifies(row) } else { check_alerts(row).and(qualifies(row)) })?;
    let event = |snapshots| Event::Held { snapshots, held, by_copy: false };
    snapshots::change_each(vault, &who.name, &snapshots, |_, row| qualifies(row), event)?;
    Ok(Done {})
}

fn gone(snapshot: SnapshotRef) -> ApiError {
    not_found(format_args!("snapshot {}, in the trash or out of it", snapshot.id))
}

pub fn undelete(vault: &Vault, who: &TokenRow, Undelete { snapshot }: Undelete) -> Result<Undeleted> {
    match relist(vault, who, snapshot) {
        Err(error) if error.code == ErrorCode::Damaged && snapshots::is_expunged(vault, &snapshot)? => {
            Err(gone(snapshot))
        }
        Ok(undeleted) if undeleted.done => alerts::refresh_statuses(vault, &[snapshot.host]).map(|_| undeleted),
        other => other,
    }
}

/// Takes a snapshot out of the trash. Runs mark what the trash needs too, so all of that is still there, and only its
/// locks have run down.
fn relist(vault: &Vault, who: &TokenRow, snapshot: SnapshotRef) -> Result<Undeleted> {
    let gone = || gone(snapshot);
    let row = vault.get::<SnapshotRow>(&snapshot)?.ok_or_else(gone)?;
    if row.is_listed() {
        log::flush(vault)?;
        return Ok(Undeleted { done: true });
    }
    let segments = &row.snapshot.contents.segments;
    let budget = vault.rows_per_step().min(PACKS_PER_UNDELETE);
    let progress = row.undeleting.unwrap_or_default();
    let until = match frame_lists::ensure_present_and_locked(vault, segments, None, progress, budget)? {
        LockOutcome::LockedUntil(until) => until,
        LockOutcome::Unfinished(progress) => {
            transact(vault, |tx| tx.edit(&snapshot, |row: &mut SnapshotRow| row.undeleting = Some(progress)))?;
            return Ok(Undeleted { done: false });
        }
    };
    let record = locks::extend(vault, &paths::snapshot(snapshot.id), &row.record, locks::commit_floor(vault))?;
    log::transact_and_flush(vault, |tx| {
        let mut row = tx.get::<SnapshotRow>(&snapshot)?.ok_or_else(gone)?;
        if !row.is_listed() {
            row.record.keep_longer_lock(&record);
            row.locked_until = until.min(record.locked_until);
            tx.put(&snapshot, &SnapshotRow { undeleting: None, ..row });
            snapshots::log_and_apply(tx, &who.name, Event::Undeleted { snapshot })?;
        }
        Ok(Undeleted { done: true })
    })
}
