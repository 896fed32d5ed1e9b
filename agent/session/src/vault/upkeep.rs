//! What a machine does for a vault beside a command's own work.

use anyhow::Result;
use holdfast_engine::Reader;
use holdfast_protocol::api::{DrillKind, RecordDrill};

use super::state::Vault;
use crate::bucket;

impl Vault<'_> {
    /// Sees to it that a scheduled run, which has no prompts and none of this shell's variables, can open the vault too.
    pub fn prepare_for_schedule(&self) -> Result<()> {
        self.session.check_scheduled_login(&self.location);
        bucket::login::keep_for_schedule(self.session, &self.location)
    }

    /// Follows a backup. No server renews the locks in a bucket, so whoever uses it does so when they run short.
    pub fn renew_short_locks(&self) {
        for failure in self.bucket().map(|bucket| bucket.control().renew_short_locks()).unwrap_or_default() {
            self.session.report.warn(format!("{failure}; run `holdfast maintain`"));
        }
    }

    /// Tells the vault of a restore drill that has succeeded, unless the vault can only be read.
    pub fn record_drill(&self, reader: &Reader, kind: DrillKind, snapshots: u64) {
        if !self.is_read_only()
            && !reader.is_limited()
            && snapshots > 0
            && let Err(error) = reader.client.call(&RecordDrill { kind, snapshots })
        {
            self.session.report.warn(format!("this could not be recorded as a restore drill: {error}"));
        }
    }
}
