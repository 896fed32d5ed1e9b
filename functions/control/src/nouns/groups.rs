//! Groups, which hosts are in them, and the jobs of both. Each change is a log entry, so recovery comes to the same state.

use holdfast_protocol::api::{Group, GroupSetting};
use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::pushed::Audience;
use holdfast_protocol::{GroupId, HostId, Timestamp};

use super::{hosts, log};
use crate::base::error::{Result, conflict, not_found};
use crate::storage::rows::{GroupNameRow, GroupRow, HostJobsRow, HostRow, JobSetRow, Membership};
use crate::storage::{Store, Tx};

/// Logs a change to a group, a move or a push, and makes it.
pub fn log_and_apply(tx: &mut Tx, actor: &str, event: Event) -> Result<()> {
    let entry = log::append_entry(tx, actor, event)?;
    apply(tx, &entry)
}

/// Makes the change of an entry, if it is about a group, a move or a push.
pub fn apply(tx: &mut Tx, entry: &Entry) -> Result<()> {
    let time = entry.time;
    match entry.event.clone() {
        Event::GroupCreated { group } => edit(tx, &group, time, |_| {}),
        Event::GroupRemoved { group } => edit(tx, &group, time, |row| row.removed = Some(entry.date())),
        Event::GroupSet { group, setting } => edit(tx, &group, time, |row| match setting {
            GroupSetting::Policy(policy) => row.policy.set(policy, time),
            GroupSetting::Quota(quota) => row.quota.set(quota, time),
            GroupSetting::AlertRules(rules) => row.alert_rules.set(rules, time),
        }),
        Event::HostMoved { host, group, kept_policy, placement } => {
            // A replica's hosts are known only from their snapshots, which a recovery reads after the log.
            hosts::add_if_unknown(tx, &host, time)?;
            tx.edit(&host.id, |row: &mut HostRow| {
                if row.membership.changed < time {
                    row.membership = Membership { group: group.map(|group| group.id), kept_policy, changed: time };
                }
            })?;
            if placement.is_some() {
                edit_jobs_of(tx, host.id, |row| row.placement.set(placement, time))?;
            }
            Ok(())
        }
        Event::PlacementSigned { placement } => {
            edit_jobs_of(tx, placement.host.id, |row| row.placement.set(Some(placement), time))
        }
        Event::JobsPushed { jobs } => {
            let version = Some(jobs.version);
            match &jobs.audience {
                Audience::Host(host) => edit_jobs_of(tx, host.id, |row| row.own_jobs.set(version, time))?,
                Audience::Group(group) => edit(tx, group, time, |row| row.jobs.set(version, time))?,
            }
            let key = JobSetRow::key(&jobs.audience);
            let mut row = tx.get::<JobSetRow>(&key)?.unwrap_or_default();
            row.jobs.set(Some(jobs), time);
            tx.put(&key, &row);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Changes a group's row. It makes the row if need be, since the entry that created the group may have been lost.
fn edit(tx: &mut Tx, group: &Group, time: Timestamp, change: impl FnOnce(&mut GroupRow)) -> Result<()> {
    let mut row = match tx.get::<GroupRow>(&group.id)? {
        Some(row) => row,
        None => {
            if tx.get::<GroupNameRow>(&group.name)?.is_none_or(|other| other.created < time) {
                tx.put(&group.name, &GroupNameRow { group: group.id, created: time });
            }
            GroupRow { name: group.name.clone(), created: time, ..GroupRow::default() }
        }
    };
    change(&mut row);
    tx.put(&group.id, &row);
    Ok(())
}

pub fn edit_jobs_of(tx: &mut Tx, host: HostId, change: impl FnOnce(&mut HostJobsRow)) -> Result<()> {
    let mut row = tx.get::<HostJobsRow>(&host)?.unwrap_or_default();
    change(&mut row);
    tx.put(&host, &row);
    Ok(())
}

/// The row that was read for `group`, or an error if there was none.
pub fn known(row: Option<GroupRow>, group: GroupId) -> Result<GroupRow> {
    row.ok_or_else(|| not_found(format_args!("group {group}")))
}

/// A group that has not been removed. The transaction fails if it is changed meanwhile.
pub fn in_use(tx: &mut Tx, group: GroupId) -> Result<GroupRow> {
    match known(tx.guard(&group)?, group)? {
        GroupRow { removed: Some(_), name, .. } => Err(conflict(format!("the group {name} has been removed"))),
        row => Ok(row),
    }
}

/// Adds the name to a group's id.
pub fn named(tx: &mut Tx, group: Option<GroupId>) -> Result<Option<Group>> {
    group.map(|id| Ok(known(tx.get(&id)?, id)?.group(id))).transpose()
}

/// The row of the group that a host is in.
pub fn of_host(store: &Store, host: &HostRow) -> Result<Option<GroupRow>> {
    Ok(host.group().map(|group| store.get(&group)).transpose()?.flatten())
}
