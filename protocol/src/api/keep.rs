//! The calls that decide which snapshots stay.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, SnapshotRef, call};
use crate::policy::{Policy, Reason};
use crate::{HostId, SnapshotId, Timestamp};

/// The most snapshots that one call may name.
pub const MAX_NAMED_SNAPSHOTS: usize = 1000;

/// Returns the retention policy of a host or, if `host` is null, of the vault.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetPolicy {
    pub host: Option<HostId>,
}
call!(GetPolicy, "policy", PolicyInForce);

/// The retention policy that applies to a host or to the vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyInForce {
    pub policy: Policy,
    /// Whether it is inherited: by a host from the vault, or by the vault from the default.
    pub inherited: bool,
    /// The name of the host's group, if the policy is that group's.
    #[serde(default)]
    pub group: Option<String>,
}

/// Sets the retention policy of a host or, if `host` is null, of the vault.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetPolicy {
    pub host: Option<HostId>,
    /// If null, a host goes back to its group's setting or the vault's, and the vault to the default.
    pub policy: Option<Policy>,
}
call!(SetPolicy, "set-policy", Done);

/// Returns what retention would do now with one host's snapshots outside the trash. It changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PreviewPolicy {
    pub host: HostId,
    /// Null for the policy in force.
    pub policy: Option<Policy>,
    /// The `next` of the page before.
    pub after: Option<(Timestamp, SnapshotId)>,
}
call!(PreviewPolicy, "preview-policy", Preview);

/// One page of what retention would do.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    /// Oldest first.
    pub verdicts: Vec<Verdict>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<(Timestamp, SnapshotId)>,
}

/// Whether retention would keep one snapshot, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub id: SnapshotId,
    pub time: Timestamp,
    /// Empty when no rule keeps it, so that it goes to the trash.
    pub reasons: Vec<Reason>,
}

/// Moves up to 1,000 snapshots to the trash. It changes nothing if any is held or unknown at the start.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Forget {
    pub snapshots: Vec<SnapshotRef>,
}
call!(Forget, "forget", Done);

/// Removes up to 1,000 snapshots for good, from the list or from the trash, so that `maintain` can free their space. It
/// changes nothing if any is held or unknown at the start, or if the store has Object Lock.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ForgetNow {
    pub snapshots: Vec<SnapshotRef>,
}
call!(ForgetNow, "forget-now", Done);

/// Takes a snapshot out of the trash, after locking all that it needs. Repeat the call until it is `done`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Undelete {
    pub snapshot: SnapshotRef,
}
call!(Undelete, "undelete", Undeleted);

/// Whether the snapshots are back from the trash, or the call must be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Undeleted {
    pub done: bool,
}

/// Holds snapshots, so that neither retention nor `forget` can remove them, or releases them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub snapshots: Vec<SnapshotRef>,
    pub held: bool,
}
call!(Hold, "hold", Done);
