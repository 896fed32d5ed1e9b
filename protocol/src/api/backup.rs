//! The calls of a backup, in the order in which it makes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, Done, Host, Signed, call};
use crate::pack::{Checksum, Pack};
use crate::records::{Contents, Settings};
use crate::{ChunkId, Digest, Format, FrameSet, LeaseId, PackId, Place, SnapshotId, Timestamp};

/// The most chunks in one [`Lookup`].
pub const MAX_LOOKUP_CHUNKS: usize = 4096;
/// How much file data an agent asks about in one [`Lookup`] on a stack, where each call is paid for.
pub const STACK_LOOKUP_BYTES: usize = 32 << 20;
/// The most packs whose frames one [`Confirm`] may name.
pub const MAX_CONFIRM_PACKS: usize = 2048;
/// The most packs that one call signs URLs for.
pub const MAX_SIGNED_PACKS: usize = 64;
/// The most packs in one [`Checkpoint`].
pub const MAX_CHECKPOINT_PACKS: usize = 64;

/// Begins a backup. The lease keeps the data that the backup relies on from being collected while it runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenLease {
    /// One of this host's snapshots, whose frames the backup would like to use without confirming each.
    pub parent: Option<SnapshotId>,
}
call!(OpenLease, "open-lease", Lease);

/// The record of a backup in progress, with what the backup needs to know of the vault.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    pub id: LeaseId,
    pub host: Host,
    pub settings: Settings,
    /// Whether the parent was still kept after the lease was written, so that the lease protects its frames. Otherwise
    /// they need `confirm`.
    pub parent_pinned: bool,
    /// Frames that the backup must not take over from its parent. It has at least all of the pinned parent's
    /// quarantined frames, those of its frame list included.
    pub quarantined: FrameSet,
    /// The vault has no packs yet, so a lookup could only find what this backup itself stores.
    pub empty: bool,
    /// Changes whenever slots may have been withheld. A host whose cache has another value must call `intact` before it
    /// uses the cached places.
    pub fence: Digest,
    /// Each request is paid for, so the backup should make large packs and few checkpoints.
    #[serde(default)]
    pub metered: bool,
    /// The newest format that the snapshot may have. The control plane would store a later one under a false version.
    #[serde(default)]
    pub format: Format,
}

impl Lease {
    /// The size of the backup's data packs, if its disk and its link allow.
    pub fn pack_bytes(&self) -> u32 {
        if self.metered { self.settings.metered_pack_bytes() } else { self.settings.pack_bytes }
    }
}

/// Returns the place of each chunk, or null if the vault finds none to offer. It offers only frames that a consistent
/// read showed to be live. A stack finds most chunks by their neighbours, so ask about chunks that were read together.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lookup {
    pub lease: LeaseId,
    #[serde(with = "crate::bytes::joined")]
    #[schemars(with = "crate::Bytes")]
    pub chunks: Vec<ChunkId>,
}
call!(Lookup, "lookup", Vec<Option<Place>>);

/// Returns those of `frames` that the backup may use: a consistent read showed them to be live and not quarantined.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Confirm {
    pub lease: LeaseId,
    pub frames: FrameSet,
}
call!(Confirm, "confirm", FrameSet);

/// The id, length and checksum of a pack that is about to be uploaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub pack: PackId,
    pub length: u64,
    pub checksum: Checksum,
}

impl Upload {
    pub fn of(pack: &Pack) -> Self {
        Self { pack: pack.footer.pack, length: pack.length(), checksum: pack.checksum() }
    }
}

/// Records the packs and signs a PUT for each. A pack can be signed again only with the same length and checksum,
/// so a PUT that finds the object there has already succeeded.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignUploads {
    pub lease: LeaseId,
    pub packs: Vec<Upload>,
}
call!(SignUploads, "sign-uploads", Vec<Signed>);

/// Starts the `ingest` workflow, which checks and indexes uploaded packs. If `commit` is given, it then lists the
/// snapshot and closes the lease.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    pub lease: LeaseId,
    /// Counts from 0 in each lease. A commit comes after all earlier checkpoints are done.
    pub number: u32,
    pub packs: Vec<PackId>,
    pub commit: Option<Contents>,
}
call!(Checkpoint, "checkpoint", Progress);

/// Returns how far a checkpoint has come.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Poll {
    pub lease: LeaseId,
    pub number: u32,
}
call!(Poll, "poll", Progress);

/// How far a checkpoint has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Running,
    /// The packs are durable and their frames live. Indexing may go on.
    Accepted,
    /// The snapshot is durable, locked and listed.
    Committed {
        time: Timestamp,
    },
    Failed(ApiError),
}

/// Closes one of this host's leases without a snapshot. It succeeds if the lease has already ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Abandon {
    pub lease: LeaseId,
}
call!(Abandon, "abandon", Done);
