//! The rows of a backup, a copy, an import or a rewrite that is in progress.

use holdfast_protocol::api::{Host, Progress, SnapshotRef};
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::records::{Contents, Imported};
use holdfast_protocol::{Array, Digest, HostId, LeaseId, PackId, SnapshotId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::storage::keys::JobKey;
use crate::storage::table::{Table, tables, version_for};

/// The host of every copy's lease. No real host has this id.
pub const COPIER: HostId = HostId([0; 8]);
/// The host of every lease under which a key holder rewrites a snapshot. It has no token and no quota.
pub const REWRITER: HostId = HostId([0xff; HostId::LEN]);
/// The host of every import's lease. It has no token and no quota.
pub const IMPORTER: HostId = HostId([0xfe; HostId::LEN]);

tables! {
    LeaseRow[b'l', LeaseId] {
        pub host: Host,
        pub incarnation: u64,
        pub epoch: u64,
        pub parent: Option<Parent>,
        /// Whether the vault had no packs when the lease was opened.
        pub first: bool,
        /// When it was committed, abandoned or expired. That is final.
        pub ended: Option<Timestamp>,
        pub committed: bool,
        /// The last fence that had been raised before it was written.
        #[serde(default)]
        pub fence: u64,
        /// Set if the lease is for a rewrite.
        pub replaces: Option<Replacement>,
        /// Set if the lease is for a copy from another vault.
        #[serde(default)]
        pub copy: Option<IncomingSnapshot>,
        /// Set if the lease is for an import from another backup program.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub import: Option<IncomingImport>,
    }

    /// A copied snapshot that has a [`ClaimRow`] and is not yet listed, with the last lease that set out to list it.
    PendingCopyRow[b'A', SnapshotId] {
        pub lease: LeaseId,
        pub host: HostId,
    }
}

/// One checkpoint of a lease, which is one job for the `ingest` workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRow {
    /// The digest of the request, which tells a repeat from another checkpoint with the same number.
    pub request: Digest,
    pub packs: Vec<PackId>,
    /// The snapshot to list, if this checkpoint is the commit. It is dropped when the job ends.
    pub commit: Option<Contents>,
    pub progress: Progress,
}

impl Table for JobRow {
    const TAG: u8 = b'j';
    type Key = JobKey;

    fn version(&self) -> u8 {
        self.commit.as_ref().map_or(1, |contents| version_for(contents.format))
    }
}

impl LeaseRow {
    /// The snapshot that a commit under the lease `id` lists.
    pub fn snapshot(&self, id: LeaseId) -> SnapshotRef {
        let host = self.import.as_ref().map_or(self.host.id, |import| import.host.id);
        let host = self.replaces.as_ref().map_or(host, |original| original.snapshot.host);
        self.copy.as_ref().map_or(SnapshotRef { host, id: id.snapshot() }, |copy| copy.snapshot)
    }
}

/// What a lease needs of its parent snapshot. It is a copy, since the parent's row may be deleted first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub segments: Vec<SegmentRef>,
    pub locked_until: Timestamp,
}

/// The snapshot that a copy's lease is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncomingSnapshot {
    pub snapshot: SnapshotRef,
    pub host_name: String,
    pub time: Timestamp,
    #[serde(default)]
    pub order: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// The tags that it has in the source, if they are not those in its record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    pub generation: u32,
}

/// The snapshot that an import's lease is for, and who ordered it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncomingImport {
    pub host: Host,
    pub time: Timestamp,
    pub mark: Array<16>,
    pub actor: String,
    /// Whether its commit has got as far as the log's entry.
    pub is_logged: bool,
}

/// What a lease's commit takes the place of, and who ordered that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub snapshot: SnapshotRef,
    pub actor: String,
}
