//! The control plane's calls. Each is `POST /v1/vaults/<vault id>/<name>` with a JSON body and a bearer token.
//!
//! Any call may be repeated after a lost reply. Clients therefore choose the tokens and send only their hashes.

mod access;
mod alerts;
mod audit;
mod backup;
mod copy;
mod disk;
mod error;
mod evidence;
mod groups;
mod hosts;
mod import;
mod job_health;
mod keep;
mod pushed;
mod read;
mod revise;
mod runs;
mod scratch;
mod snapshot_ref;
mod space;
mod status;
mod tags;
mod thaw;
mod tickets;

pub use access::{
    AddHost, AddToken, CreateVault, Enroll, Enrolled, GetGrants, GetKeyNotice, Group, Host, InvitationInfo,
    InvitationPage, InvitationState, Invite, Invited, ListInvitations, ListKeyrings, ListTokens, MAX_INVITATION_USES,
    MAX_LISTED_KEYRINGS, RevokeInvitation, RevokeTokens, Role, SetKeyring, TokenInfo, TokenPage,
};
pub use alerts::{
    Alert, AlertPage, AlertRules, AlertRulesInForce, Cause, Collapse, GetAlertRules, ListAlerts, ReleaseAlert, Rewrite,
    SetAlertRules,
};
pub use audit::{LogPage, ReadLog, ReadTicketLog};
pub use backup::{
    Abandon, Checkpoint, Confirm, Lease, Lookup, MAX_CHECKPOINT_PACKS, MAX_CONFIRM_PACKS, MAX_LOOKUP_CHUNKS,
    MAX_SIGNED_PACKS, OpenLease, Poll, Progress, STACK_LOOKUP_BYTES, SignUploads, Upload,
};
pub use copy::{
    AbandonCopy, BeginCopy, CheckpointCopy, ClaimFrames, CopyLease, DroppedPage, HoldCopies, KeyringOffered,
    ListDropped, MAX_BUNDLED_CHECKPOINT_PACKS, MAX_CLAIMED_PACKS, MissingFrames, OfferKeyring, PollCopy, SignCopy,
};
pub use disk::{DISK_FULL, DiskSpace};
pub use error::{ApiError, ErrorCode};
pub use evidence::{
    DrillFailure, DrillOutcome, DrillResult, JobSeries, ListJobSeries, ReadKind, RecordRead, RecordSeriesDrill,
    SeriesDrill, SnapshotRead,
};
pub use groups::{CreateGroup, GroupInfo, GroupPage, GroupSetting, ListGroups, RemoveGroup, SetGroup};
pub use hosts::{
    CheckIn, CheckedIn, GetQuota, HostInfo, HostPage, HostState, IsDisplaced, ListHosts, MAX_CLONES, Machine,
    QuarantineUploads, Quarantined, Quota, QuotaInForce, RetireHost, RevokeHost, SetQuota, UnfreezeHost,
};
pub use import::{AddImportedHost, BeginImport, check_import_time};
pub use job_health::{
    FailureCause, JOB_HISTORY_DAYS, JobEvent, JobOutcome, JobReport, JobRun, JobRunPage, JobSchedule, JobState,
    JobStatus, JobsReported, ListJobRuns, MAX_JOB_REPORTS, MAX_WATCHED_JOBS, MAX_WATCHED_NAME_BYTES, PastRun,
    ReportJobs, ScheduledJob, UnwatchJob, WatchedJob, check_watched_name,
};
pub use keep::{
    Forget, ForgetNow, GetPolicy, Hold, MAX_NAMED_SNAPSHOTS, PolicyInForce, Preview, PreviewPolicy, SetPolicy,
    Undelete, Undeleted, Verdict,
};
pub use pushed::{
    FetchJobs, FetchPlacement, GetJobs, GetPlacement, HostJobs, HostJobsPage, JobsHeld, JobsOffer, JobsProblem,
    ListHostJobs, MoveHost, Moved, PushJobs,
};
pub use read::{
    ChangedTags, GetKeyring, GetVault, ListSnapshots, ListedSnapshot, Locate, Location, PackFooter, ReadFooter,
    ReadSegment, Signed, SnapshotPage, VaultInfo,
};
pub use revise::{
    BeginRevising, CountRetiredObjects, DeleteStrayFiles, FenceState, FindIntactFrames, GetPacks, IsKept, ListPacks,
    ListPurges, MAX_REVISED_PACKS, MAX_WITHHELD_PACKS, OpenBackup, OpenRewrite, PackPage, PackState, PurgeInfo,
    PurgePage, PurgeStage, RaiseFence, RetiredObjects, Revise, Revision, RewriteLease, SignRevision, SignedOrder,
    TrackPurge, TrimManifest, UnusableSlots, Withhold,
};
pub use runs::{
    ClearDamage, Damage, DamagePage, Freeable, GetRun, ListDamage, ListRuns, MAX_REPORTED, MAX_REPORTED_PACKS,
    MendPack, PackMended, Report, ReportDamage, Run, RunPage, RunStatus, StartRun, Task, Totals,
};
use schemars::JsonSchema;
pub use scratch::{
    ChannelTested, CreateScratchVault, EraseScratchVault, LockAttempt, LockProbed, MAX_PROBE_BYTES, ProbeLock,
    ProbeVersion, ReadProbe, SCRATCH_LIFETIME, SCRATCH_LOCK, ScratchErased, SignProbe, TestAlerts,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use snapshot_ref::SnapshotRef;
pub use space::{FindUnshared, GetSpaceTerms, MAX_UNSHARED_PACKS, SpaceTerms};
pub use status::{
    Backup, Backups, DeepEstimate, Delivery, Drill, DrillKind, FreeUnclaimed, GetGrowth, GetStatus, HostStatus,
    LastRun, RecentBackups, RecordDrill, RecordEstimate, StatusPage, TrustClock, VaultCounts, VaultStatus,
};
pub use tags::{ChangeTags, CopyTags, TagChange, TagsCopied};
pub use thaw::{PackThawState, Thaw};
pub use tickets::{
    BeginTicket, Grant, GrantPacks, Granted, IssueTicket, ListTickets, LocateGranted, MAX_GRANTS, MAX_TICKET_LIFETIME,
    OpenTicket, RevokeTicket, SignTicketUpload, TicketInfo, TicketPage, TicketState,
};

use crate::VaultId;

/// The largest request or reply, which keeps clear of Lambda's 6 MB once it is escaped.
pub const MAX_BODY_BYTES: usize = 4 << 20;
const PREFIX: &str = "/v1/vaults/";

/// A request to the control plane. The type's value is the request's body.
pub trait Call: Serialize + DeserializeOwned + JsonSchema {
    /// The last part of the call's URL. It never changes.
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + JsonSchema;
}

macro_rules! call {
    ($call:ty, $name:literal, $reply:ty) => {
        impl $crate::api::Call for $call {
            const NAME: &'static str = $name;
            type Reply = $reply;
        }
    };
}
pub(crate) use call;

/// The empty reply of a call that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
pub struct Done {}

/// A vault's URL, given the API's.
pub fn vault_url(api: &str, vault: VaultId) -> String {
    format!("{}{PREFIX}{vault}", api.trim_end_matches('/'))
}

/// Splits a URL or a path into the API's part, the vault, and the call's name, which may be empty.
pub fn split_url(url: &str) -> Option<(&str, VaultId, &str)> {
    let (api, rest) = url.rsplit_once(PREFIX)?;
    let (vault, name) = rest.split_once('/').unwrap_or((rest, ""));
    Some((api, vault.parse().ok()?, name))
}
