//! Listing a snapshot from another backup program under its own host and time.
//!
//! It is no backup of today, so it is compared with none and raises no alert. Its hold follows from its record, and so
//! there is no moment at which retention or a recovery could find it without one.

use holdfast_protocol::log::Event;
use holdfast_protocol::records::{Contents, Imported, Snapshot};
use holdfast_protocol::{Format, LeaseId};

use crate::base::error::{Result, bad_request, conflict};
use crate::nouns::{leases, log};
use crate::storage::rows::{IncomingImport, LeaseRow, SnapshotRow};
use crate::storage::{Vault, transact};

/// Logs the import, and returns the snapshot's record. It fails if another import has brought the same one meanwhile.
pub fn record(vault: &Vault, lease: LeaseId, import: &IncomingImport, contents: &Contents) -> Result<Snapshot> {
    if contents.format < Format::SECOND {
        return Err(bad_request("an imported snapshot needs format version 2, or an older release would not hold it"));
    }
    let mut twin = None;
    vault.scan::<SnapshotRow>(&[], &import.host.id.0, |key, row| {
        let is_same = row.snapshot.imported.is_some_and(|imported| imported.mark == import.mark);
        if is_same && row.is_listed() && row.snapshot.contents.stats.missed == 0 && key.id != lease.snapshot() {
            twin = Some(key.id);
        }
    })?;
    if let Some(twin) = twin {
        return Err(conflict(format!("another import has brought this snapshot already, as {twin}")));
    }
    log_once(vault, lease)?;
    Ok(Snapshot {
        id: lease.snapshot(),
        host: import.host.id,
        host_name: import.host.name.clone(),
        time: import.time,
        order: None,
        copied: None,
        imported: Some(Imported { at: lease.opened(), mark: import.mark }),
        contents: contents.clone(),
    })
}

/// The entry outlasts the snapshot, so that a later import does not bring back what has been let go. It is stored before
/// the record is, since a recovery lists a record whose commit was cut off.
fn log_once(vault: &Vault, lease: LeaseId) -> Result<()> {
    transact(vault, |tx| {
        let row = leases::guard_open(vault, tx, lease)?;
        let snapshot = row.snapshot(lease);
        if let Some(import) = row.import.clone().filter(|import| !import.is_logged) {
            log::append(tx, &import.actor, Event::Imported { snapshot, time: import.time, mark: import.mark })?;
            tx.put(&lease, &LeaseRow { import: Some(IncomingImport { is_logged: true, ..import }), ..row });
        }
        Ok(())
    })?;
    log::flush_entries(vault)
}
