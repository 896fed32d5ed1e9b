//! The audit log: one locked record for each change that the other objects do not show. Recovery replays it.

use serde::{Deserialize, Serialize};

use crate::api::{Host, Role, SnapshotRef};
use crate::envelope::Record;
use crate::policy::Policy;
use crate::{Bytes, Digest, FrameSet, HostId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Later than that of the entry before, whatever the clocks say.
    pub time: Timestamp,
    /// Keeps entries apart even if a rolled-back catalog repeats a time.
    pub nonce: u64,
    /// The name of the token or workflow that made the change.
    pub actor: String,
    pub event: Event,
}

impl Record for Entry {
    const KIND: [u8; 2] = *b"lg";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Created,
    KeyringSet {
        serial: u32,
        digest: Digest,
    },
    TokenAdded {
        name: String,
        role: Role,
        token: Digest,
    },
    /// A host, new or not, got a backup token: from an administrator, or for the invitation with this proof.
    HostAdded {
        host: Host,
        token: Digest,
        invitation: Option<Digest>,
    },
    Invited {
        proof: Digest,
        parcel: Bytes,
        expires: Timestamp,
        name: Option<String>,
    },
    PolicySet {
        host: Option<HostId>,
        policy: Option<Policy>,
    },
    /// Someone moved them to the trash.
    Forgotten {
        snapshots: Vec<SnapshotRef>,
    },
    /// Retention moved them to the trash.
    Expired {
        snapshots: Vec<SnapshotRef>,
    },
    Undeleted {
        snapshot: SnapshotRef,
    },
    Held {
        snapshots: Vec<SnapshotRef>,
        held: bool,
    },
    /// A commit that may have written its record will never be listed.
    Discarded {
        snapshot: SnapshotRef,
    },
    /// A key holder found these frames damaged, or sound again.
    Judged {
        frames: FrameSet,
        damaged: bool,
    },
}
