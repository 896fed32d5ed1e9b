//! A machine's check-in before a backup, at which a clone becomes a host of its own.

use holdfast_protocol::HostId;
use holdfast_protocol::api::{CheckIn, CheckedIn, Host, HostState, IsDisplaced, MAX_CLONES};
use holdfast_protocol::log::Event;
use holdfast_protocol::records::{MAX_NAME_BYTES, check_name};

use crate::base::error::{Result, bad_request, conflict, not_found};
use crate::nouns::{access, clones, groups, hosts, log};
use crate::rules::alerts;
use crate::storage::rows::{CheckInsRow, HostRow, HostStatusRow, LogHeadRow, PolicyRow, TokenRow};
use crate::storage::{Tx, Vault, transact};

pub fn check_in(vault: &Vault, who: &TokenRow, call: CheckIn) -> Result<CheckedIn> {
    check_name("host name", &call.machine.name).map_err(bad_request)?;
    let host = who.host.as_ref().ok_or_else(|| bad_request("the token has no host"))?;
    let as_clone = |host| CheckedIn { count: 1, new_host: Some(host) };
    let checked = transact(vault, |tx| {
        if let Some(found) = tx.get::<TokenRow>(&call.token)? {
            return access::already_admitted(tx, found).map(as_clone);
        }
        let mut row = tx.get::<CheckInsRow>(&host.id)?.unwrap_or_default();
        let Some(count) = clones::check_in(&mut row, who.created, &call) else {
            return add_clone(tx, who, host, &call).map(as_clone);
        };
        tx.put(&host.id, &row);
        Ok(CheckedIn { count, new_host: None })
    })?;
    if checked.new_host.is_some() {
        log::flush(vault)?;
    }
    Ok(checked)
}

pub fn is_displaced(vault: &Vault, who: &TokenRow, IsDisplaced { machine, count }: IsDisplaced) -> Result<bool> {
    let row = who.host.as_ref().map(|host| vault.get::<CheckInsRow>(&host.id)).transpose()?.flatten();
    let last = row.as_ref().and_then(|row| clones::last_check_in(row, who.created));
    Ok(last.is_some_and(|last| clones::has_displaced(last, &machine, count)))
}

fn add_clone(tx: &mut Tx, who: &TokenRow, from: &Host, call: &CheckIn) -> Result<Host> {
    // Every new host moves the log's head, so none can come between the count of the clones and the entry.
    tx.get::<LogHeadRow>(&())?;
    let row = tx.guard::<HostRow>(&from.id)?.ok_or_else(|| not_found(format_args!("host {}", from.id)))?;
    hosts::check_accepts_token(&row, who.created)?;
    let original = row.clone_of().unwrap_or(from.id);
    let original_name = tx.get::<HostRow>(&original)?.map_or(row.name.clone(), |row| row.name);
    let clones = clones::all_of(tx.store, original)?;
    if clones.iter().filter(|(_, row)| !matches!(row.state(), HostState::Retired { .. })).count() >= MAX_CLONES {
        return Err(conflict(format!(
            "this machine is a clone of {original_name}, which has reached the limit of {MAX_CLONES} clones; run \
             `holdfast enroll --replace` with an invitation, or have an administrator retire the clones that are gone"
        )));
    }

    let name = hosts::unused_name(tx, &clone_name(&original_name, &call.machine.name))?;
    let host = Host { id: hosts::new_id(tx), name };
    let token = call.token;
    let clone_of = Some(original);
    let event = Event::HostAdded { host: host.clone(), token, invitation: None, replaces: false, clone_of };
    let entry = log::append_entry(tx, &who.name, event)?;
    access::apply(tx, &entry)?;
    tx.put(&host.id, &clones::first_check_in(entry.time, call));
    copy_settings(tx, &who.name, from.id, host.id)?;
    join_same_group(tx, &who.name, (from.id, &row), &host)?;
    Ok(host)
}

/// A clone's name starts with the original's, so that a token cannot take a name that is meant for another machine.
fn clone_name(original: &str, machine: &str) -> String {
    let mut name = if machine.starts_with(original) { machine.to_owned() } else { format!("{original}-{machine}") };
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

/// A clone keeps the policy and the thresholds under which it has been backing up.
fn copy_settings(tx: &mut Tx, actor: &str, from: HostId, to: HostId) -> Result<()> {
    if let Some(policy) = tx.get::<PolicyRow>(&from)?.and_then(|row| row.policy) {
        let changed = log::append(tx, actor, Event::PolicySet { host: Some(to), policy: Some(policy.clone()) })?;
        tx.put(&to, &PolicyRow { policy: Some(policy), changed });
    }
    if let Some(rules) = tx.get::<HostStatusRow>(&from)?.and_then(|row| row.rules) {
        alerts::log_and_apply(tx, actor, Event::AlertRulesSet { host: Some(to), rules: Some(rules) })?;
    }
    Ok(())
}

fn join_same_group(tx: &mut Tx, actor: &str, (from, row): (HostId, &HostRow), clone: &Host) -> Result<()> {
    let group = groups::named(tx, row.group())?;
    let kept_policy = row.kept_policy(tx.get::<PolicyRow>(&from)?.as_ref());
    if group.is_none() && kept_policy.is_none() {
        return Ok(());
    }
    groups::log_and_apply(tx, actor, Event::HostMoved { host: clone.clone(), group, kept_policy, placement: None })
}
