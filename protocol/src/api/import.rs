//! The calls by which a key holder brings in the snapshots of another backup program.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Host, Lease, SignedOrder, call};
use crate::{Array, HostId, Seconds, SnapshotId, Timestamp};

/// The start of 1980. An earlier time comes from a clock that was never set, or from a field that was left empty.
const EARLIEST: Timestamp = Timestamp(315_532_800_000);
/// How far the clock of the machine that made a snapshot may be ahead of the vault's.
const MAX_SKEW: Seconds = Seconds(300);

/// Checks the time of a snapshot that is to be imported. One in the future would stay its host's latest until then.
pub fn check_import_time(time: Timestamp, now: Timestamp) -> Result<(), String> {
    if time < EARLIEST {
        Err("its time is before 1980, so it cannot be right".to_owned())
    } else if time > now + MAX_SKEW {
        Err("its time is in the future by the vault's clock".to_owned())
    } else {
        Ok(())
    }
}

/// Returns the host of this name, and adds it if there is none. A host that is added has no token, and no backups are
/// expected of it until a machine enrols under its name.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddImportedHost {
    pub name: String,
}
call!(AddImportedHost, "add-imported-host", Host);

/// Opens a lease whose commit lists a held snapshot under `host` and `time`. An administrator then makes the calls of a
/// backup with it, and no quota applies. It does not depend on the order's `turn`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BeginImport {
    pub host: HostId,
    pub time: Timestamp,
    /// A keyed hash of the snapshot's id in the other program, by which a later import recognises it.
    pub mark: Array<16>,
    /// As in `open-lease`.
    pub parent: Option<SnapshotId>,
}
call!(SignedOrder<BeginImport>, "begin-import", Lease);
