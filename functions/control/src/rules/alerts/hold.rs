//! The hold of a rewrite or a collapse, and the other changes that go through the log.

use holdfast_protocol::api::{Cause, Collapse, Drill, Host, Rewrite};
use holdfast_protocol::log::Event;
use holdfast_protocol::{HostId, SnapshotId, Timestamp};

use crate::base::error::Result;
use crate::nouns::log;
use crate::storage::rows::{HostStatusRow, LastRunsRow, SnapshotRow};
use crate::storage::{Store, Tx};

/// A host can raise alerts at will, so it must not be able to push an earlier incident off the list. Only an
/// administrator's release makes room.
const MAX_OPEN_INCIDENTS: usize = 8;
const MAX_RELEASED_INCIDENTS: usize = 256;

/// Raises the alert of a rewrite or a collapse, or has the open one hold more.
fn hold(row: &mut HostStatusRow, host: &Host, cause: Cause, snapshot: SnapshotId, time: Timestamp) {
    let before = cause.holds_before().unwrap_or(time);
    match row.open_mut(None, cause.kind()).map(|alert| &mut alert.cause) {
        Some(Cause::Rewrite(Rewrite { holds_before, .. }) | Cause::Collapse(Collapse { holds_before, .. })) => {
            *holds_before = before.max(*holds_before)
        }
        _ => row.raise(host, None, cause, time),
    }
    if row.incidents.len() < MAX_OPEN_INCIDENTS {
        row.incidents.push(before);
    }
    row.last_incident = Some(snapshot);
    row.hold_changed = time;
}

/// Ends the alerts that hold snapshots. Whoever releases an alert knows of it, so it need no longer be sent.
fn release(row: &mut HostStatusRow, time: Timestamp) {
    let alerts = row.alerts.iter_mut().map(|raised| &mut raised.alert);
    for alert in alerts.filter(|alert| alert.ended.is_none() && alert.cause.holds_before().is_some()) {
        alert.ended = Some(time);
        alert.delivered = alert.delivered.or(Some(time));
        // A catalog from Holdfast's first version has the alert, but no list of incidents.
        if row.incidents.is_empty() {
            row.incidents.extend(alert.cause.holds_before().min(Some(alert.raised)));
        }
    }
    row.released_incidents.append(&mut row.incidents);
    row.released_incidents.drain(..row.released_incidents.len().saturating_sub(MAX_RELEASED_INCIDENTS));
    row.hold_changed = time;
}

pub fn status_row(store: &Store, host: HostId) -> Result<HostStatusRow> {
    Ok(store.get(&host)?.unwrap_or_default())
}

/// Whether an alert holds the snapshot. The transaction fails if a hold begins meanwhile.
pub fn is_held(tx: &mut Tx, row: &SnapshotRow) -> Result<bool> {
    Ok(tx.guard::<HostStatusRow>(&row.snapshot.host)?.is_some_and(|status| status.holds(row)))
}

/// Logs one of the events that [`apply`] knows, and applies it.
pub fn log_and_apply(tx: &mut Tx, actor: &str, event: Event) -> Result<()> {
    let time = log::append(tx, actor, event.clone())?;
    apply(tx, time, actor, &event)
}

/// Applies an event about alerts, their rules, a job or a drill. Recovery may come upon an entry after a later one,
/// which then stands.
pub fn apply(tx: &mut Tx, time: Timestamp, actor: &str, event: &Event) -> Result<()> {
    let host = match event {
        Event::Rewrote { host, .. } | Event::Collapsed { host, .. } => host.id,
        Event::Released { host } | Event::JobUnwatched { host, .. } => *host,
        Event::AlertRulesSet { host, .. } => host.unwrap_or_default(),
        &Event::Drilled { kind, snapshots } => {
            let mut last_runs = tx.get::<LastRunsRow>(&())?.unwrap_or_default();
            if last_runs.drill.as_ref().is_none_or(|drill| drill.time <= time) {
                last_runs.drill = Some(Drill { time, by: actor.to_owned(), kind, snapshots });
                tx.put(&(), &LastRunsRow { drill_logged: Some(time), ..last_runs });
            }
            return Ok(());
        }
        _ => return Ok(()),
    };
    let mut row = tx.get::<HostStatusRow>(&host)?.unwrap_or_default();
    match event {
        Event::Rewrote { host, rewrite } if row.hold_changed < time => {
            hold(&mut row, host, Cause::Rewrite(*rewrite), rewrite.snapshot, time)
        }
        Event::Collapsed { host, collapse } if row.hold_changed < time => {
            hold(&mut row, host, Cause::Collapse(*collapse), collapse.snapshot, time)
        }
        Event::Released { .. } if row.hold_changed < time => release(&mut row, time),
        Event::JobUnwatched { job, .. } => row.jobs.retain(|watched| watched.name != *job || watched.since > time),
        Event::AlertRulesSet { rules, .. } if row.rules_changed < time => {
            row.rules = *rules;
            row.rules_changed = time;
        }
        _ => {}
    }
    tx.put(&host, &row);
    Ok(())
}
