//! Recognising a snapshot in another vault, even if a purge has replaced it in one of them.

use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{HostId, Timestamp};

/// A purge gives a snapshot another id, and leaves these as they were.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotIdentity {
    host: HostId,
    time: Timestamp,
    source: [u8; 16],
    /// Imported snapshots may share all of the above.
    import: Option<(Timestamp, [u8; 16])>,
}

impl SnapshotIdentity {
    pub fn of(snapshot: &Snapshot) -> Self {
        let import = snapshot.imported.map(|imported| (imported.at, imported.mark.0));
        Self { host: snapshot.host, time: snapshot.time, source: snapshot.contents.source.0, import }
    }
}
