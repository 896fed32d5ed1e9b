//! Adding hosts, naming them, and revoking or retiring them.

use holdfast_protocol::api::Host;
use holdfast_protocol::log::check_actor_name;
use holdfast_protocol::pushed::name_before_number;
use holdfast_protocol::records::{Snapshot, check_name};
use holdfast_protocol::{HostId, Timestamp};

use crate::base::error::{Result, bad_request, not_found, unauthorized};
use crate::storage::rows::{Deactivation, HostNameRow, HostRow};
use crate::storage::{Tx, Vault};

/// After so many machines of one name, the next gets a random number, so that enrolling stays quick.
const MAX_NUMBERED_NAMES: u64 = 20;

/// Notes that a host, new or not, was let in at `time`.
pub fn put(tx: &mut Tx, host: &Host, time: Timestamp) -> Result<()> {
    let row = tx.get::<HostRow>(&host.id)?.unwrap_or_else(|| HostRow::new(host.name.clone(), time));
    let enrolled = if row.never_enrolled { time } else { row.enrolled.min(time) };
    tx.put(&host.id, &HostRow { enrolled, admitted: row.admitted.max(time), never_enrolled: false, ..row });
    tx.put(&host.name, &HostNameRow { host: host.id });
    Ok(())
}

/// Adds a host that has no token here. If another host has its name, that one keeps it.
pub fn add_if_unknown(tx: &mut Tx, host: &Host, time: Timestamp) -> Result<()> {
    if tx.get::<HostRow>(&host.id)?.is_none() {
        match tx.get::<HostNameRow>(&host.name)? {
            None => put(tx, host, time)?,
            Some(_) => tx.put(&host.id, &HostRow::new(host.name.clone(), time)),
        }
    }
    Ok(())
}

/// Adds a host for imported snapshots, unless it is known.
pub fn add_for_import(tx: &mut Tx, host: &Host, time: Timestamp) -> Result<()> {
    if tx.get::<HostRow>(&host.id)?.is_none() {
        add_if_unknown(tx, host, time)?;
        tx.edit(&host.id, |row: &mut HostRow| row.never_enrolled = true)?;
    }
    Ok(())
}

/// Adds the host of a snapshot that was copied or recovered. A backup of its own shows that it has enrolled somewhere.
pub fn add_from_snapshot(tx: &mut Tx, snapshot: &Snapshot) -> Result<()> {
    let host = Host { id: snapshot.host, name: snapshot.host_name.clone() };
    if snapshot.imported.is_some() {
        return add_for_import(tx, &host, snapshot.time);
    }
    if let Some(row) = tx.get::<HostRow>(&host.id)?.filter(|row| row.never_enrolled) {
        tx.put(&host.id, &HostRow { never_enrolled: false, ..row });
    }
    add_if_unknown(tx, &host, snapshot.time)
}

/// Revokes or retires a host. Entries may be applied in any order, so the latest stands.
pub fn deactivate(tx: &mut Tx, host: &Host, deactivation: Deactivation) -> Result<()> {
    // The entry that added the host may have been lost.
    if tx.get::<HostRow>(&host.id)?.is_none() {
        put(tx, host, deactivation.at)?;
    }
    tx.edit(&host.id, |row: &mut HostRow| {
        let earlier = row.ended.min(Some(deactivation));
        row.revoked_earlier = row.revoked_earlier.max(earlier.and_then(Deactivation::revocation));
        row.ended = row.ended.max(Some(deactivation));
    })?;
    Ok(())
}

/// Fails, with the reason, unless a token or an invitation from `made` still counts.
pub fn check_accepts_token(host: &HostRow, made: Timestamp) -> Result<()> {
    if host.accepts_token_from(made) {
        return Ok(());
    }
    let how = match host.ended.filter(|ended| ended.at >= made) {
        Some(Deactivation { until: Some(_), .. }) => "retired",
        Some(Deactivation { until: None, .. }) => "revoked",
        None => "enrolled again by a later invitation",
    };
    let name = &host.name;
    Err(unauthorized(&format!("the host {name} has been {how}; ask an administrator for a new invitation")))
}

/// No host has the id of all zeros, which stands for the vault.
pub fn new_id(tx: &Tx) -> HostId {
    HostId(tx.store.random().max(1).to_be_bytes())
}

/// The proposed name, with a number added if it is taken. Commands take a host's name or its id, so a name that reads
/// as an id counts as taken, as does one that the log keeps for the control plane's own entries.
pub fn unused_name(tx: &mut Tx, proposed: &str) -> Result<String> {
    check_name("host name", proposed).map_err(bad_request)?;
    let stem = name_before_number(proposed);
    let mut name = proposed.to_owned();
    let mut count = 1;
    let is_reserved = |name: &str| name.parse::<HostId>().is_ok() || check_actor_name("host name", name).is_err();
    while is_reserved(&name) || tx.get::<HostNameRow>(&name)?.is_some() {
        count += 1;
        let number = if count <= MAX_NUMBERED_NAMES { count } else { tx.store.random() % 1_000_000_000 };
        name = format!("{stem}-{number}");
    }
    Ok(name)
}

pub fn check_exists(vault: &Vault, host: Option<HostId>) -> Result<()> {
    match host {
        Some(host) if vault.get::<HostRow>(&host)?.is_none() => Err(not_found(format_args!("host {host}"))),
        _ => Ok(()),
    }
}

/// The row that was read for `host`, or an error if there was none.
pub fn known(row: Option<HostRow>, host: HostId) -> Result<HostRow> {
    row.ok_or_else(|| not_found(format_args!("host {host}")))
}
