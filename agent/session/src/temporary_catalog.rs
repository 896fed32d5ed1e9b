//! Reading a vault that has no catalog to ask: a bucket without its stack, or a vault whose catalog is lost.
//!
//! Recovery builds a catalog for this process alone, from the objects. Nothing in the vault is changed.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use holdfast_aws::ReadOnlyBucket;
use holdfast_control::{Caller, Control, Options};
use holdfast_engine::{Client, Http, LinkLimits, Transport};
use holdfast_local::{Database, Folder};
use holdfast_protocol::api::{self, ApiError, Call, ErrorCode, Report, Signed, StartRun, Task};
use holdfast_protocol::{Token, VaultId};

use crate::in_process::InProcessTransport;
use crate::runs;
use crate::session::Session;

/// How many requests to S3 the control plane keeps under way.
pub const S3_REQUESTS: usize = 16;

const READING_CALLS: &[&str] = &[
    api::GetVault::NAME,
    api::GetKeyring::NAME,
    api::ListKeyrings::NAME,
    api::GetGrants::NAME,
    api::ListSnapshots::NAME,
    api::ListHosts::NAME,
    api::ListTokens::NAME,
    api::ListInvitations::NAME,
    api::GetQuota::NAME,
    api::ListGroups::NAME,
    api::GetJobs::NAME,
    api::ListHostJobs::NAME,
    api::ListJobSeries::NAME,
    api::ReadLog::NAME,
    api::Locate::NAME,
    api::ReadSegment::NAME,
    api::ReadFooter::NAME,
    api::GetPolicy::NAME,
    api::PreviewPolicy::NAME,
    api::ListAlerts::NAME,
    api::ListDamage::NAME,
    api::GetRun::NAME,
    api::GetPacks::NAME,
    api::ListPurges::NAME,
    api::IsKept::NAME,
    // It changes no object.
    api::Thaw::NAME,
];

pub struct TemporaryCatalog {
    pub vault: VaultId,
    /// Why the vault cannot be changed, and what to do about it.
    pub reason: String,
    /// Whether that reason is damage.
    pub is_damage: bool,
    control: Control,
    /// `None` for a bucket.
    folder: Option<Folder>,
    rebuilt: OnceCell<Report>,
}

impl TemporaryCatalog {
    pub fn for_bucket(objects: ReadOnlyBucket, reason: String, is_damage: bool) -> Result<Self> {
        let vault = objects.vault();
        let mut ports = holdfast_local::ports(Arc::new(objects), Database::temporary()?)?;
        ports.concurrency = S3_REQUESTS;
        let control = Control::new(ports, Options::default());
        Ok(Self { vault, reason, is_damage, control, folder: None, rebuilt: OnceCell::new() })
    }

    /// `folder` must have a temporary catalog.
    pub fn for_folder(folder: Folder, reason: String, is_damage: bool) -> Self {
        let control = Control::new(folder.ports(), Options::default());
        Self { vault: folder.vault(), reason, is_damage, control, folder: Some(folder), rebuilt: OnceCell::new() }
    }

    /// A client that has nothing to read until [`Self::rebuild`] has run.
    pub fn client(&self, session: &Session) -> Client {
        let storage: Box<dyn Transport> = match &self.folder {
            Some(folder) => Box::new(InProcessTransport::new(folder, None)),
            // Signed URLs need neither an API nor a token.
            None => Box::new(Http::new("", Token::new(""))),
        };
        let control = self.control.clone();
        let reason = self.reason.clone();
        session.client(ReadOnlyTransport { control, vault: self.vault, reason, storage })
    }

    /// Builds the catalog, the first time, and returns what that found.
    pub fn rebuild(&self, session: &Session) -> Result<&Report> {
        if let Some(report) = self.rebuilt.get() {
            return Ok(report);
        }
        if self.is_damage {
            session.report.warn(format!("{}; reading without it", self.reason));
        }
        let run = runs::run(&self.client(session), Task::Recover { read_only: true }).and_then(runs::completed);
        let report = run.context("cannot read the vault without its catalog")?;
        for damage in &report.damaged_objects {
            session.report.warn(format!("{damage}; the list of snapshots or their contents may be incomplete"));
        }
        Ok(self.rebuilt.get_or_init(|| report))
    }
}

/// Refuses every call that would change the vault, since the change would be lost with this process.
struct ReadOnlyTransport {
    control: Control,
    vault: VaultId,
    reason: String,
    storage: Box<dyn Transport>,
}

impl ReadOnlyTransport {
    fn refusal(&self) -> ApiError {
        ApiError::new(ErrorCode::Failed, &self.reason)
    }
}

impl Transport for ReadOnlyTransport {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        let only_reads =
            |StartRun { task, .. }| matches!(task, Task::Verify { .. } | Task::Recover { read_only: true });
        if READING_CALLS.contains(&name) || name == StartRun::NAME && serde_json::from_slice(body).is_ok_and(only_reads)
        {
            return self.control.call(self.vault, name, Caller::Owner, body);
        }
        Err(self.refusal())
    }

    fn put(&self, _: &Signed, _: &[&[u8]]) -> Result<(), ApiError> {
        Err(self.refusal())
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.storage.get(from, range)
    }

    fn use_limits(&mut self, link: &Arc<LinkLimits>) {
        self.storage.use_limits(link);
    }
}
