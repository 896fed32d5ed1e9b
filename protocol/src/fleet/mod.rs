//! A vault's whole status, and what follows from it. The command line, the console and the metrics all draw on this.

mod health;
mod problems;
mod prometheus;
mod verdict;

use serde::Serialize;

pub use self::health::{Concern, Health};
pub use self::problems::{Problem, UpkeepIntervals};
pub use self::verdict::{Level, Verdict};
use crate::api::{GetStatus, HostStatus, LastRun, RecentBackups, StatusPage, VaultCounts, VaultStatus};
use crate::{Seconds, Timestamp};

/// The status of a vault and of all its hosts.
#[derive(Clone, Debug, Serialize)]
pub struct Fleet {
    pub vault: VaultStatus,
    /// Sorted by name.
    pub hosts: Vec<HostStatus>,
}

/// Sums over all of a vault's hosts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct FleetTotals {
    pub hosts: u64,
    pub active_hosts: u64,
    pub overdue_hosts: u64,
    pub open_alerts: u64,
    pub snapshots: u64,
    /// Before dedup and compression.
    pub logical_bytes: u64,
    /// After dedup and compression: what `maintain` last counted, plus the uploads since.
    pub stored_bytes: u64,
    pub packs: u64,
    /// An estimate, unless nothing has been uploaded since the last count.
    pub chunks: u64,
    /// The recent rates of the active hosts.
    pub daily_backups: f64,
    pub daily_new_bytes: f64,
    pub daily_stored_bytes: f64,
    /// When the first lock ends among all that listed snapshots need.
    pub locked_until: Option<Timestamp>,
}

impl Fleet {
    /// Fetches every page of the status through `call`.
    pub fn gather<E>(mut call: impl FnMut(GetStatus) -> Result<StatusPage, E>) -> Result<Self, E> {
        let mut hosts = Vec::new();
        let mut after = None;
        loop {
            let page = call(GetStatus { after })?;
            hosts.extend(page.hosts);
            after = page.next;
            if after.is_none() {
                hosts.sort_by(|a, b| a.host.name.cmp(&b.host.name));
                return Ok(Self { vault: page.vault, hosts });
            }
        }
    }

    pub fn totals(&self) -> FleetTotals {
        // Hosts report some of these figures themselves, so a sum could overflow.
        let sum = |of: fn(&HostStatus) -> u64| self.hosts.iter().map(of).fold(0, u64::saturating_add);
        let daily = |of: fn(&RecentBackups) -> u64| {
            let recent = self.hosts.iter().filter(|host| host.active).map(|host| &host.backups.recent);
            let days = |recent: &RecentBackups| recent.period.0.max(1) as f64 / Seconds::days(1).0 as f64;
            recent.fold(0.0, |sum, recent| sum + of(recent) as f64 / days(recent))
        };
        let census = self.vault.census.unwrap_or_default();
        let new_bytes = sum(|host| host.uploaded_bytes).saturating_sub(census.uploaded_bytes);
        FleetTotals {
            hosts: self.hosts.len() as u64,
            active_hosts: sum(|host| host.active.into()),
            overdue_hosts: sum(|host| host.overdue.into()),
            open_alerts: sum(|host| host.alerts.len() as u64),
            snapshots: sum(|host| host.backups.snapshots),
            logical_bytes: sum(|host| host.backups.logical_bytes),
            stored_bytes: census.stored_bytes.saturating_add(new_bytes),
            packs: census.packs.saturating_add(sum(|host| host.uploaded_packs).saturating_sub(census.uploaded_packs)),
            chunks: census.chunks.saturating_add(new_bytes / self.stored_bytes_per_chunk(census).max(1)),
            daily_backups: daily(|recent| recent.backups),
            daily_new_bytes: daily(|recent| recent.new_bytes),
            daily_stored_bytes: daily(|recent| recent.stored_bytes),
            locked_until: self.hosts.iter().filter_map(|host| host.backups.locked_until).min(),
        }
    }

    fn stored_bytes_per_chunk(&self, census: VaultCounts) -> u64 {
        census.stored_bytes.checked_div(census.chunks).unwrap_or(self.vault.config.settings.chunk_bytes.into())
    }

    /// The last run of each workflow, by its name.
    pub fn runs(&self) -> [(&'static str, Option<LastRun>); 3] {
        [("renew", self.vault.renewed), ("maintain", self.vault.maintained), ("verify", self.vault.verified)]
    }
}
