//! The calls with which a key holder revises frames and replaces snapshots. `docs/internals/collection-and-locks.md`
//! has the rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Checkpoint, Done, Host, Progress, SignUploads, Signed, SnapshotRef, Upload, call};
use crate::envelope::to_cbor;
use crate::pack::Frame;
use crate::{Array, Bytes, Digest, FrameSet, KeyringId, LeaseId, PackId, RunId, Scope, SlotSet, Timestamp, VaultId};

/// The most packs in one [`Withhold`] or [`GetPacks`].
pub const MAX_WITHHELD_PACKS: usize = 32;
/// The most packs in one [`Revise`].
pub const MAX_REVISED_PACKS: usize = 8;

/// A request, `order`, that a key holder has signed with the keyring's key. The control plane cannot see whether a
/// revision is honest, so a token alone must never be enough to make one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}SignedOrder")]
pub struct SignedOrder<T> {
    /// The id of this run of revisions. It is chosen at random for `take-turn`, and repeated in every request that
    /// follows.
    pub turn: RunId,
    pub order: T,
    /// The keyring's public Ed25519 key, from which the keyring's id derives.
    pub key: Array<32>,
    pub signature: Array<64>,
}

impl<T: Serialize> SignedOrder<T>
where
    Self: Call,
{
    /// The bytes that are signed.
    pub fn message(vault: VaultId, turn: RunId, order: &T) -> Vec<u8> {
        [&b"holdfast 1 order"[..], &to_cbor(&(vault, Self::NAME, turn, order))].concat()
    }
}

impl KeyringId {
    /// The id of the keyring that signs with this key. So the key needs no record that could be forged or lost.
    pub fn of(verifying_key: Array<32>) -> Self {
        Self::from_hash(blake3::derive_key("holdfast 1 keyring id", &verifying_key.0).into())
    }
}

/// Makes the caller the only key holder who may revise the vault. Every other signed request fails with `conflict`
/// unless its `turn` is that of the latest `take-turn`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BeginRevising {}
call!(SignedOrder<BeginRevising>, "take-turn", Done);

/// Marks slots that are to be emptied, so that no backup that begins after the next `fence` uses them. Each set
/// replaces the pack's last one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Withhold {
    pub packs: Vec<(PackId, SlotSet)>,
}
call!(SignedOrder<Withhold>, "withhold", Done);

/// Raises the fence if slots have been withheld since it was last raised, and returns the backups that began before it.
///
/// The fence is a counter in the vault. A backup that began before it was raised may still use the withheld slots, so
/// they can be emptied only once all such backups have ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RaiseFence {
    /// Raises it in any case.
    pub raise: bool,
    /// Ends the leases of those backups.
    pub interrupt: bool,
}
call!(SignedOrder<RaiseFence>, "fence", FenceState);

/// The fence's value, and the backups that a revision must wait for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FenceState {
    pub fence: u64,
    /// The highest value of the fence for which every earlier backup has ended.
    pub settled: u64,
    pub open: Vec<OpenBackup>,
}

/// A backup that is still running.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenBackup {
    pub lease: LeaseId,
    pub host: Host,
    /// The fence's value when it began.
    pub fence: u64,
}

/// Returns those of `frames` in which no slot is withheld or emptied. It takes the frames of up to 2,048 packs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FindIntactFrames {
    pub lease: LeaseId,
    pub frames: FrameSet,
}
call!(FindIntactFrames, "intact", FrameSet);

/// Returns one page of the vault's packs, in no particular order.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListPacks {
    /// The `next` of the page before.
    pub after: Option<Bytes>,
}
call!(ListPacks, "packs", PackPage);

/// One page of packs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PackPage {
    pub packs: Vec<PackState>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// Returns each of up to [`MAX_WITHHELD_PACKS`] packs that the vault has.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetPacks {
    pub packs: Vec<PackId>,
}
call!(GetPacks, "pack-states", Vec<PackState>);

/// What a key holder needs to know of a pack in order to revise it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PackState {
    pub id: PackId,
    pub generation: u32,
    /// The generation that a revision must have.
    pub next_generation: u32,
    pub length: u64,
    /// A data pack has at most this many slots.
    pub chunks: usize,
    /// The frames that a revision must keep.
    pub frames: Vec<Frame>,
    /// The size of the frames that have been collected, which a revision leaves out.
    pub swept_bytes: u64,
    /// `maintain` rewrites the pack once this many of its bytes are dead. If null, it waits until all of them are.
    #[serde(default)]
    pub compacted_from: Option<u64>,
    pub hollow: UnusableSlots,
    /// It came from another vault, whose later snapshots may need any of its slots.
    pub copied: bool,
    /// The bundle that it lies in. Its bytes stay there until all the bundle's members have left.
    pub bundle: Option<PackId>,
    /// The scope that its frames are sealed in.
    #[serde(default, skip_serializing_if = "Scope::is_vault")]
    pub scope: Scope,
}

/// The slots of a pack that no backup may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnusableSlots {
    /// The slots whose chunks a revision has removed.
    pub emptied: SlotSet,
    /// The slots that are emptied, and those that may be emptied once every backup from before `fence` has ended.
    pub withheld: SlotSet,
    pub fence: u64,
}

/// Claims a generation of a pack, and signs its PUT.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignRevision {
    pub generation: u32,
    pub upload: Upload,
}
call!(SignedOrder<SignRevision>, "sign-revision", Signed);

/// A new generation of a pack, which a key holder has uploaded.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// The generation that it was made from.
    pub from: u32,
    pub generation: u32,
    pub upload: Upload,
    /// The hash of the footer's record.
    pub footer: Digest,
    /// Frames that are whole again, and so leave quarantine.
    pub mended: Vec<u16>,
}

/// Switches up to [`MAX_REVISED_PACKS`] packs to their uploaded revisions, and retires the generations before.
/// Returns the packs that it switched. The others have changed meanwhile, and need a new revision.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revise {
    pub revisions: Vec<Revision>,
}
call!(SignedOrder<Revise>, "revise", Vec<PackId>);

/// Rewrites a manifest without its copies of footers that are out of date. Returns whether it is now free of them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrimManifest {
    pub pack: PackId,
}
call!(SignedOrder<TrimManifest>, "trim-manifest", bool);

/// Opens a lease whose commit takes the place of a snapshot, with the same host, time, source and tags.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenRewrite {
    pub snapshot: SnapshotRef,
    /// Frames of up to [`super::MAX_CONFIRM_PACKS`] packs that it would like to use besides that snapshot's.
    pub frames: FrameSet,
}
call!(SignedOrder<OpenRewrite>, "open-rewrite", RewriteLease);
call!(SignedOrder<SignUploads>, "sign-rewrite", Vec<Signed>);
call!(SignedOrder<Checkpoint>, "checkpoint-rewrite", Progress);

/// The lease under which a key holder replaces a snapshot.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RewriteLease {
    pub lease: LeaseId,
    /// Whether the lease may use all the frames that were asked for.
    pub confirmed: bool,
}

/// How far a purge has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PurgeStage {
    /// Snapshots may still name the paths, and so may backups that began before this fence.
    Rewriting {
        fence: u64,
    },
    /// The snapshots are rewritten, and every slot that none of them needed then is withheld.
    Emptying,
    /// The slots are emptied. The objects that still hold their data had all been retired by this time, and wait to be
    /// deleted.
    Deleting {
        retired: Timestamp,
    },
    Complete,
}

/// Records a purge's stage, and logs its beginning and its completion.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrackPurge {
    /// Identifies the purge: a hash of its patterns, under a key that only the keyring yields.
    pub mark: Digest,
    pub stage: PurgeStage,
}
call!(SignedOrder<TrackPurge>, "track-purge", Done);

/// Returns one page of all the purges that have ever begun, in no particular order.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListPurges {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListPurges, "purges", PurgePage);

/// One page of purges.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PurgePage {
    pub purges: Vec<PurgeInfo>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// A purge, and how far it has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PurgeInfo {
    pub mark: Digest,
    pub begun: Timestamp,
    pub stage: PurgeStage,
    /// When its stage was last recorded.
    pub changed: Timestamp,
    /// A snapshot may have come and gone since then, and left chunks that the purge has not withheld.
    pub lapsed: bool,
}

impl PurgeStage {
    /// Whether all the purged data is out of the snapshots and their frames.
    pub fn has_emptied(self) -> bool {
        matches!(self, Self::Deleting { .. } | Self::Complete)
    }
}

/// Returns whether the snapshot is listed or in the trash. If so, no slot that it needs has been emptied.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IsKept {
    pub snapshot: SnapshotRef,
}
call!(IsKept, "is-kept", bool);

/// Deletes the files of a folder vault that are not objects, but may still hold purged data: half-written files,
/// damaged catalogs and snapshot records that were set aside, and the parity of missing objects.
///
/// Returns a message, with the next step, for each thing that it had to leave.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeleteStrayFiles {}
call!(SignedOrder<DeleteStrayFiles>, "clear-litter", Vec<String>);

/// Counts, a page at a time, the objects that were retired by the time `retired` and are still stored, or may yet be. A
/// purge is complete only when there are none.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CountRetiredObjects {
    pub retired: Timestamp,
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(CountRetiredObjects, "remnants", RetiredObjects);

/// One page's count of the retired objects that are not yet deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RetiredObjects {
    pub objects: u64,
    /// When the last of them can be deleted.
    pub until: Option<Timestamp>,
    /// A message, with the next step, for each other thing that may still hold their data.
    pub obstacles: Vec<String>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}
