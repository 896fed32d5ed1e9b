//! The calls that read a vault.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Alert, Host, SnapshotRef, call};
use crate::list::SegmentRef;
use crate::pack::{Footer, Frame};
use crate::records::{Config, Sealed, SealedKeyring, Snapshot};
use crate::{Bytes, Format, FrameSet, HostId, PackId, Timestamp};

/// A signed URL, with which anyone can make one kind of request to the store for a short while.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Signed {
    pub url: String,
    /// The signature covers these, so they must be sent as they are.
    pub headers: Vec<(String, String)>,
}

impl fmt::Debug for Signed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Signed(..)")
    }
}

/// Returns the vault's config and its clock.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetVault {}
call!(GetVault, "vault", VaultInfo);

/// A vault's config and its clock.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct VaultInfo {
    pub config: Config,
    pub now: Timestamp,
    /// Whether the store enforces locks. A folder does not.
    pub locks: bool,
    /// Set if the clock has jumped forward. Until this time, retention does not count the skipped time towards any
    /// snapshot's age.
    #[serde(default)]
    pub jump_believed_at: Option<Timestamp>,
    /// Set after a recovery. Data that no known snapshot needs stays until then, in case the recovery missed a
    /// snapshot's record.
    #[serde(default)]
    pub unclaimed_kept_until: Option<Timestamp>,
}

/// Returns the current keyring, which is encrypted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetKeyring {}
call!(GetKeyring, "keyring", SealedKeyring);

/// Returns one page of snapshots, those in the trash included, in no particular order.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListSnapshots {
    pub host: Option<HostId>,
    /// The `next` of the page before.
    pub after: Option<Bytes>,
    /// The newest format that the caller reads. The call fails with `NewerFormat` at a snapshot of a later one.
    #[serde(default)]
    pub format: Format,
}
call!(ListSnapshots, "snapshots", SnapshotPage);

impl Default for ListSnapshots {
    fn default() -> Self {
        Self::new(None, None)
    }
}

impl ListSnapshots {
    pub fn new(host: Option<HostId>, after: Option<Bytes>) -> Self {
        Self { host, after, format: Format::NEWEST }
    }
}

/// One page of snapshots.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotPage {
    pub snapshots: Vec<ListedSnapshot>,
    /// If the call names a host, its rewrite and collapse alerts, with those that were released. A backup token gets
    /// none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub incidents: Vec<Alert>,
    /// Null on the last page only. An earlier page may be empty.
    pub next: Option<Bytes>,
}

/// A snapshot, with the state of its lock, its hold and its time in the trash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListedSnapshot {
    pub snapshot: Snapshot,
    /// All that the snapshot needs is locked at least until then. Without locks it is the snapshot's own time.
    pub locked_until: Timestamp,
    /// When it was moved to the trash.
    pub trashed: Option<Timestamp>,
    /// For a snapshot in the trash: the first run of `maintain` after this removes it for good.
    pub trash_ends: Option<Timestamp>,
    pub held: bool,
    /// The hold came with a copy, and nobody has set it in this vault.
    #[serde(default)]
    pub held_by_copy: bool,
    /// Only an alert holds it, so the hold ends when that is released.
    #[serde(default)]
    pub held_by_alert: bool,
    /// The hold came with its import, and nobody has set it since.
    #[serde(default)]
    pub held_by_import: bool,
    /// Present if its tags have been changed since the backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retagged: Option<ChangedTags>,
}

/// The tags that stand in for those in a snapshot's record, which never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedTags {
    pub tags: Vec<String>,
    /// In a replica: the tags that the source had at the last copy, unless they were still the record's.
    pub in_source: Option<Vec<String>>,
    /// The time of the log's entry.
    pub changed: Timestamp,
}

impl ListedSnapshot {
    /// The tags that it has now. Those in its record are the ones that the backup gave it.
    pub fn tags(&self) -> &[String] {
        self.retagged.as_ref().map_or(&self.snapshot.contents.tags, |changed| &changed.tags)
    }

    pub fn reference(&self) -> SnapshotRef {
        SnapshotRef { host: self.snapshot.host, id: self.snapshot.id }
    }
}

/// Returns a location for each of up to [`super::MAX_SIGNED_PACKS`] packs, or null for one that the vault lacks.
/// Half as many always fit one reply; more fail with `TooLarge` if nearly all are full of tiny frames.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Locate {
    pub packs: Vec<PackId>,
}
call!(Locate, "locate", Vec<Option<Location>>);

/// A signed GET for one version of a pack, or of the bundle that it lies in, and where the frames are in that version.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub get: Signed,
    pub keys: Vec<Sealed>,
    pub frames: Vec<Frame>,
}

/// Returns the frames in one segment of a snapshot's frame list, checked against its hash.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadSegment {
    pub segment: SegmentRef,
}
call!(ReadSegment, "segment", FrameSet);

/// Returns a pack's footer or, if that is damaged, the manifest's copy. It fails with `Damaged` if both are lost.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadFooter {
    pub pack: PackId,
}
call!(ReadFooter, "footer", PackFooter);

/// A pack's footer, and the host that uploaded the pack.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PackFooter {
    pub footer: Footer,
    /// Who uploaded the pack. A rebuilt catalog does not know.
    pub host: Option<Host>,
}
