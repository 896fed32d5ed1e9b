//! The calls by which a replica takes in another vault's snapshots, in the order in which a copy makes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Abandon, Checkpoint, Done, Poll, Progress, Signed, SnapshotRef, Undeleted, Upload, call};
use crate::records::{Imported, SealedKeyring};
use crate::{Bytes, Format, FrameSet, LeaseId, PackId, SlotSet, SnapshotId, Timestamp};

/// The most packs in one [`ClaimFrames`], which must write to each of them well before a request times out.
pub const MAX_CLAIMED_PACKS: usize = 1024;
/// The most packs, members included, in a checkpoint that has a bundle. One transaction takes them all in.
pub const MAX_BUNDLED_CHECKPOINT_PACKS: usize = 47;

/// Offers the source's keyring. The vault takes it if it is later than its own, is signed by the same key, and has
/// all the same keys. It fails with `Conflict` unless the vault then has every key of the one on offer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OfferKeyring {
    pub keyring: SealedKeyring,
}
call!(OfferKeyring, "offer-keyring", KeyringOffered);

/// The reply to `offer-keyring`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyringOffered {
    /// Whether the offered keyring is now the vault's. Otherwise the vault keeps its own, which may have another
    /// passphrase.
    pub current: bool,
}

/// Returns one page of the snapshots that the vault has removed for good, and will not take again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListDropped {
    /// The `through` of the page before.
    pub after: Option<Bytes>,
}
call!(ListDropped, "dropped", DroppedPage);

/// One page of the snapshots that were removed for good.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DroppedPage {
    pub snapshots: Vec<SnapshotId>,
    /// How far the log has been read.
    pub through: Option<Bytes>,
    pub more: bool,
}

/// Opens a lease for the copy of one snapshot. Returns null if the vault has that snapshot, or has had it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BeginCopy {
    pub snapshot: SnapshotRef,
    pub host_name: String,
    pub time: Timestamp,
    /// The `order` in the snapshot's record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Timestamp>,
    /// The `imported` in the snapshot's record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// The tags that it has in the source, if they are not those in its record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// The last `through` of [`ListDropped`], which spares the vault reading that part of its log again.
    pub through: Option<Bytes>,
}
call!(BeginCopy, "begin-copy", Option<CopyLease>);

/// The lease under which one snapshot is copied.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CopyLease {
    pub id: LeaseId,
    /// The generation of the packs that this lease uploads under their own ids. No other lease has the same.
    pub generation: u32,
    /// The newest format that the snapshot may have.
    #[serde(default)]
    pub format: Format,
}

/// Keeps from collection those of `frames` that the vault has, in up to [`MAX_CLAIMED_PACKS`] packs, and replies with
/// the rest.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClaimFrames {
    pub lease: LeaseId,
    pub frames: FrameSet,
}
call!(ClaimFrames, "claim-frames", MissingFrames);

/// The frames that a replica cannot offer to a copy, by reason.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MissingFrames {
    /// The vault lacks their packs.
    pub absent: FrameSet,
    /// The vault has their packs, but has collected these frames, found them damaged, or never had them.
    pub lacking: FrameSet,
    /// The vault has them and cannot rely on them, and a copy cannot change that.
    pub unusable: FrameSet,
    /// Slots of the other frames that the vault has emptied, or may. The snapshot must need none of them.
    pub withheld: Vec<(PackId, SlotSet)>,
}

/// Records a pack and signs its PUT. If another copy is bringing the same pack, that copy's lease ends.
/// In a vault that takes bundles, it fails with `Conflict` for data once a later copy has begun.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignCopy {
    pub lease: LeaseId,
    pub upload: Upload,
    /// Set to a pack that the vault has, if the upload only carries frames to add to that pack. The upload then has an
    /// id of this lease's, and generation 0. Otherwise the upload is a pack that the vault lacks, under its own id and
    /// the lease's generation.
    pub carries_for: Option<PackId>,
    /// If the upload is a bundle, which has an id of this lease's: the packs in it, all of which the vault lacks.
    #[serde(default)]
    pub members: Vec<PackId>,
}
call!(SignCopy, "sign-copy", Signed);

/// Like `checkpoint`, for a copy. A commit must come by itself, with no packs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointCopy(pub Checkpoint);
call!(CheckpointCopy, "checkpoint-copy", Progress);

/// Like `poll`, for a copy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PollCopy(pub Poll);
call!(PollCopy, "poll-copy", Progress);

/// Like `abandon`, for a copy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AbandonCopy(pub Abandon);
call!(AbandonCopy, "abandon-copy", Done);

/// Holds snapshots that the source holds, and brings back any that are in the trash. Repeat the call until it is `done`.
/// Only an administrator of this vault can release them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HoldCopies {
    pub snapshots: Vec<SnapshotRef>,
}
call!(HoldCopies, "hold-copies", Undeleted);
