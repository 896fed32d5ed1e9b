//! How calls name a snapshot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostId, SnapshotId};

/// Names a snapshot, by its host and its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotRef {
    pub host: HostId,
    pub id: SnapshotId,
}
