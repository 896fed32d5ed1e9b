//! Where objects are, below a folder vault's root or a bucket's `vaults/<id>/`.
//!
//! Names are lower-case ASCII, and fan out over 256 folders where there are many.

use crate::log::Entry;
use crate::{PackId, SnapshotId, Timestamp};

pub const CONFIG: &str = "config";
/// Only a vault that is written straight to a bucket has these.
pub const JOURNAL: &str = "catalog/";
pub const KEYS: &str = "keys/";
pub const LOG: &str = "log/";
pub const LOG_CHECKPOINTS: &str = "log-checkpoints/";
pub const PACKS: &str = "packs/";
/// Only a scratch vault has this object.
pub const PROBE: &str = "probe";
pub const SNAPSHOTS: &str = "snapshots/";
pub const TICKETS: &str = "tickets/";

pub fn keyring(serial: u32) -> String {
    format!("{KEYS}{serial:08}")
}

/// The path of a log entry. Entries sort by path in the order in which they happened.
pub fn log(entry: &Entry) -> String {
    format!("{}-{:016x}", log_from(entry.time), entry.nonce)
}

/// A prefix that sorts just before the log's entries from that time on.
pub fn log_from(time: Timestamp) -> String {
    format!("{LOG}{:016x}", time.0)
}

/// The path of the checkpoint whose stretch of the log ends with the entry at this path.
pub fn log_checkpoint(last_entry: &str) -> String {
    last_entry.replacen(LOG, LOG_CHECKPOINTS, 1)
}

/// The inverse of [`log_checkpoint`].
pub fn last_entry_of(checkpoint: &str) -> String {
    checkpoint.replacen(LOG_CHECKPOINTS, LOG, 1)
}

pub fn snapshot(id: SnapshotId) -> String {
    format!("{SNAPSHOTS}{:02x}/{id}", id.0[0])
}

pub fn pack(id: PackId, generation: u32) -> String {
    // One byte is random for each lease, and the other counts its packs.
    format!("{PACKS}{:02x}/{id}-{generation}", id.0[11] ^ id.0[15])
}

/// One of a ticket's own packs.
pub fn ticket_pack(id: PackId) -> String {
    format!("{TICKETS}{id}")
}

/// The inverse of [`ticket_pack`].
pub fn parse_ticket_pack(path: &str) -> Option<PackId> {
    path.strip_prefix(TICKETS)?.parse().ok()
}

/// The inverse of [`keyring`].
pub fn parse_keyring(path: &str) -> Option<u32> {
    path.strip_prefix(KEYS)?.parse().ok().filter(|&serial| keyring(serial) == path)
}

/// The inverse of [`snapshot`].
pub fn parse_snapshot(path: &str) -> Option<SnapshotId> {
    path.rsplit_once('/')?.1.parse().ok().filter(|&id| snapshot(id) == path)
}

/// The inverse of [`pack`].
pub fn parse_pack(path: &str) -> Option<(PackId, u32)> {
    let (id, generation) = path.rsplit_once('/')?.1.split_once('-')?;
    Some((id.parse().ok()?, generation.parse().ok()?)).filter(|&(id, generation)| pack(id, generation) == path)
}
