//! Every table of the catalog, and the types that are stored in its rows.
//!
//! The tags, and the stored names and the order of the fields, can never change. Where a stored name is obscure,
//! `serde(rename)` gives the field a plainer one. A method here never reads or writes the catalog.

mod access;
mod alerts;
mod announcements;
mod clock;
mod groups;
mod hints;
mod hosts;
mod job_days;
mod leases;
mod log;
mod objects;
mod packs;
mod quarantine;
mod revisions;
mod runs;
mod snapshots;
mod tickets;
mod vaults;

pub use self::access::{InvitationRow, ReplayRow, TokenRow};
pub use self::alerts::{HostStatusRow, RaisedAlert};
pub use self::announcements::AnnouncementRow;
pub use self::clock::{ClockRow, Jump, Lag};
pub use self::groups::{GroupNameRow, GroupRow, HostJobsRow, JobSetRow};
pub use self::hints::{HintsKey, HintsRow};
pub use self::hosts::{
    CheckInsRow, Cloned, Deactivation, HostNameRow, HostRow, LastCheckIn, Membership, PolicyRow, QuotaRow, UsageRow,
};
pub use self::job_days::JobDayRow;
pub use self::leases::{
    COPIER, IMPORTER, IncomingImport, IncomingSnapshot, JobRow, LeaseRow, Parent, PendingCopyRow, REWRITER, Replacement,
};
pub use self::log::{LogAuditRow, LogHeadRow, OutboxRow, RecordRow};
pub use self::objects::{LockedVersion, RetiredRow};
pub use self::packs::{
    FrameRow, FrameState, GenerationRow, LoggedGenerationRow, ManifestFooterRow, PACKS_PER_WRITE, PackRow, UploadKind,
    UploadRow,
};
pub use self::quarantine::QuarantineRow;
pub use self::revisions::{PurgeRow, RevisionsRow};
pub use self::runs::{GrowthRow, LastRunsRow, RunRow, SentProblem, ShortenedLock, TurnRow, VerifiedRow};
pub use self::snapshots::{ClaimRow, LockProgress, LoggedStateRow, SNAPSHOTS_PER_WRITE, SnapshotRow, SnapshotState};
pub use self::tickets::{GrantRow, TicketRow};
pub use self::vaults::{HasPacksRow, Layout, RegistryRow, VaultRow};
