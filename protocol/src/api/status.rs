//! The status of a vault and of its hosts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Alert, DiskSpace, Done, Host, HostState, JobStatus, SeriesDrill, WatchedJob, call};
use crate::records::Config;
use crate::{Bytes, RunId, Seconds, SnapshotId, Timestamp};

/// Returns the vault's status, and that of one page of its hosts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetStatus {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(GetStatus, "status", StatusPage);

/// The vault's status, and that of one page of its hosts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatusPage {
    pub vault: VaultStatus,
    pub hosts: Vec<HostStatus>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// The state of a vault as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VaultStatus {
    pub now: Timestamp,
    pub config: Config,
    /// Whether the store enforces locks. A folder does not.
    pub locks: bool,
    /// A recovery has begun and not finished.
    pub recovering: bool,
    /// Some frames are quarantined as damaged.
    pub quarantine: bool,
    /// The last run of each kind that ended. Dry runs do not count.
    pub renewed: Option<LastRun>,
    pub maintained: Option<LastRun>,
    pub verified: Option<LastRun>,
    /// The last restore drill.
    pub drill: Option<Drill>,
    /// What the last `maintain` or `recover` counted.
    pub census: Option<VaultCounts>,
    pub deep_estimate: Option<DeepEstimate>,
    /// A time that the vault has seen, if its clock is now more than a day behind that.
    #[serde(default)]
    pub clock_behind: Option<Timestamp>,
    /// When the catalog was found behind the stored objects and rebuilt, if no `verify` has passed since.
    #[serde(default)]
    pub rolled_back: Option<Timestamp>,
    /// Null for a bucket, and for a folder whose file system does not tell.
    pub disk: Option<DiskSpace>,
    /// Null until something has checked for alerts.
    #[serde(default)]
    pub delivery: Option<Delivery>,
}

/// Where alerts go, as the last check for them found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// When that check was, to within an hour.
    pub checked: Timestamp,
    /// The channels that reach people, such as `mail` and `webhook`.
    pub channels: Vec<String>,
    /// The channels that did not take what was waiting for them.
    pub failing: Vec<String>,
}

/// Declares that the last recovery saw every snapshot, so that the data which none of them needs may be freed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FreeUnclaimed {}
call!(FreeUnclaimed, "free-unclaimed", Done);

/// Declares that the vault's clock is right, however far it has moved.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrustClock {}
call!(TrustClock, "trust-clock", Done);

/// When the last run of a workflow ended, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    pub id: RunId,
    pub ended: Timestamp,
    pub failed: bool,
    pub found_damage: bool,
}

/// A restore drill: a key holder read snapshots or samples of them back, and found nothing missing or damaged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drill {
    pub time: Timestamp,
    /// The name of the token.
    pub by: String,
    pub kind: DrillKind,
    pub snapshots: u64,
}

/// The command by which a restore drill read the snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DrillKind {
    Restore,
    DeepVerify,
    /// The command `drill`, which restores a sample of each.
    Sample,
}

/// Records a restore drill. The control plane has no key, so it cannot check the claim.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RecordDrill {
    pub kind: DrillKind,
    pub snapshots: u64,
}
call!(RecordDrill, "record-drill", Done);

/// What `maintain --deep` would have freed when a key holder last looked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeepEstimate {
    pub time: Timestamp,
    pub bytes: u64,
}

/// Records how much `maintain --deep` would free. The control plane has no key, so it cannot check the figure.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RecordEstimate {
    pub bytes: u64,
}
call!(RecordEstimate, "record-estimate", Done);

/// Counts of all that the vault held at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VaultCounts {
    pub time: Timestamp,
    pub hosts: u64,
    /// Those outside the trash.
    pub snapshots: u64,
    /// The files of those snapshots, before dedup and compression.
    pub logical_bytes: u64,
    /// The packs in the catalog. Those that only wait for their locks to end are not among them.
    pub stored_bytes: u64,
    pub packs: u64,
    /// The chunks that those packs were stored with, which is about the number of index rows.
    pub chunks: u64,
    /// The sums of [`HostStatus::uploaded_bytes`] and [`HostStatus::uploaded_packs`].
    pub uploaded_bytes: u64,
    pub uploaded_packs: u64,
}

impl VaultCounts {
    /// Adds the counts of another part of the vault.
    pub fn add(&mut self, part: Self) {
        self.hosts += part.hosts;
        self.snapshots += part.snapshots;
        self.logical_bytes = self.logical_bytes.saturating_add(part.logical_bytes);
        self.stored_bytes += part.stored_bytes;
        self.packs += part.packs;
        self.chunks += part.chunks;
        self.uploaded_bytes += part.uploaded_bytes;
        self.uploaded_packs += part.uploaded_packs;
    }
}

/// Returns each day's last counts of what the vault held, oldest first, for up to 400 days on which `maintain` ran.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetGrowth {}
call!(GetGrowth, "growth", Vec<VaultCounts>);

/// The state of one host's backups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    pub host: Host,
    /// It has enrolled and is neither revoked nor retired, so backups are expected.
    pub active: bool,
    /// Left out for an active host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<HostState>,
    /// Whether it or one of its jobs is overdue now, even if its alert has not been raised yet.
    pub overdue: bool,
    pub backups: Backups,
    /// All that it has uploaded, after dedup and compression, since the catalog was made.
    pub uploaded_bytes: u64,
    pub uploaded_packs: u64,
    /// Its alerts that have not ended.
    pub alerts: Vec<Alert>,
    /// Sorted by name.
    #[serde(default)]
    pub jobs: Vec<JobStatus>,
    /// The drill that stands for each job, and for each other series whose drill has failed.
    #[serde(default)]
    pub drills: Vec<SeriesDrill>,
}

impl HostStatus {
    pub fn drill_of(&self, job: &WatchedJob) -> Option<&SeriesDrill> {
        self.drills.iter().find(|drill| job.source == Some(drill.source))
    }
}

/// A summary of one host's snapshots outside the trash. The sizes are as the host reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Backups {
    pub snapshots: u64,
    /// Their files, before dedup and compression.
    pub logical_bytes: u64,
    pub last: Option<Backup>,
    /// The newest that is complete and has files.
    pub last_good: Option<Backup>,
    /// The longest run of incomplete backups with which one of its sources ends, other than those of its jobs.
    pub incomplete: u32,
    /// All that they need is locked at least until then. Null without locks or snapshots.
    pub locked_until: Option<Timestamp>,
    pub recent: RecentBackups,
}

/// The time and the size of one snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    pub id: SnapshotId,
    pub time: Timestamp,
    pub files: u64,
    pub bytes: u64,
    /// How many paths it should have saved and could not.
    pub missed: u64,
}

/// Totals of a host's backups of up to 30 days, those in the trash included, without the first of each source. Divide
/// by `period` for rates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentBackups {
    /// At least a day, unless the host has no snapshots.
    pub period: Seconds,
    pub backups: u64,
    /// What the vault lacked, before compression, and what was uploaded.
    pub new_bytes: u64,
    pub stored_bytes: u64,
}
