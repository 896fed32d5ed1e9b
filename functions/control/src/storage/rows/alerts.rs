//! The rows behind status and alerts.

use holdfast_protocol::api::{Alert, AlertRules, Backups, Cause, Host, SeriesDrill, WatchedJob};
use holdfast_protocol::{Array, HostId, SnapshotId, Timestamp};
use serde::{Deserialize, Serialize};

use super::snapshots::SnapshotRow;
use crate::storage::table::{Table, tables};

const MAX_EARLIER_INCIDENTS: usize = 16;

tables! {
    /// All that `status` needs of a host, so that it reads no snapshots. The vault's own rules are filed under the host
    /// whose id is all zeros.
    #[derive(Default)]
    HostStatusRow[b'W', HostId] {
        /// A summary of the host's snapshots.
        pub backups: Backups,
        /// The last alert of each kind, for the host and for its jobs.
        pub alerts: Vec<RaisedAlert>,
        /// The last snapshot that was an incident, which means a rewrite or a collapse.
        #[serde(rename = "rewriter")]
        pub last_incident: Option<SnapshotId>,
        /// The time of the last log entry that began, extended or released the hold.
        pub hold_changed: Timestamp,
        /// Where the incidents whose alert is still open lie in the order of the host's snapshots.
        #[serde(default)]
        pub incidents: Vec<Timestamp>,
        /// The same for those that were released. Retention keeps the last good snapshots from before each.
        #[serde(default)]
        pub released_incidents: Vec<Timestamp>,
        /// The released alerts of incidents that have given way to later ones in `alerts`, oldest first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub earlier_incidents: Vec<Alert>,
        /// `None` while the host inherits the vault's rules.
        pub rules: Option<AlertRules>,
        /// The time of the log entry that set the rules.
        pub rules_changed: Timestamp,
        /// Sorted by name. The log does not have these, so they start anew with a lost catalog.
        #[serde(default)]
        pub jobs: Vec<WatchedJob>,
        /// The sources that are judged by their jobs, even by one that has been removed, and not by their snapshots.
        #[serde(default)]
        pub job_sources: Vec<Array<16>>,
        /// The drill that stands for each job, and for each other series whose drill has failed. Oldest first.
        #[serde(default)]
        pub drills: Vec<SeriesDrill>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RaisedAlert {
    pub alert: Alert,
    /// The names of the channels that have taken it.
    pub sent: Vec<String>,
}

impl RaisedAlert {
    pub fn has_reached(&self, channel: &str) -> bool {
        self.sent.iter().any(|name| name == channel)
    }

    pub fn is_of_job_and_ended(&self) -> bool {
        self.alert.job.is_some() && self.alert.ended.is_some()
    }
}

impl HostStatusRow {
    /// Opens an alert, in place of the last one of its kind.
    pub fn raise(&mut self, host: &Host, job: Option<String>, cause: Cause, raised: Timestamp) {
        let is_replaced = |old: &mut RaisedAlert| old.alert.job == job && old.alert.cause.kind() == cause.kind();
        let replaced = self.alerts.extract_if(.., is_replaced).map(|old| old.alert);
        self.earlier_incidents.extend(replaced.filter(|old| old.cause.holds_before().is_some()));
        self.earlier_incidents.drain(..self.earlier_incidents.len().saturating_sub(MAX_EARLIER_INCIDENTS));
        let alert = Alert { host: host.clone(), job, cause, raised, ended: None, delivered: None };
        self.alerts.push(RaisedAlert { alert, sent: Vec::new() });
    }

    pub fn open_mut(&mut self, job: Option<&str>, kind: &str) -> Option<&mut Alert> {
        let mut alerts = self.alerts.iter_mut().map(|raised| &mut raised.alert);
        alerts.find(|alert| alert.ended.is_none() && alert.job.as_deref() == job && alert.cause.kind() == kind)
    }

    pub fn open_alerts(&self) -> impl Iterator<Item = &Alert> {
        self.alerts.iter().map(|raised| &raised.alert).filter(|alert| alert.ended.is_none())
    }

    /// Its rewrite and collapse alerts, open or released.
    pub fn incident_alerts(&self) -> Vec<Alert> {
        let latest =
            self.alerts.iter().map(|raised| &raised.alert).filter(|alert| alert.cause.holds_before().is_some());
        self.earlier_incidents.iter().chain(latest).cloned().collect()
    }

    pub fn is_overdue(&self) -> bool {
        self.open_alerts().any(|alert| matches!(alert.cause, Cause::Overdue { .. }))
    }

    /// An open alert holds the host's snapshots from before this time.
    pub fn holds_before(&self) -> Option<Timestamp> {
        self.open_alerts().filter_map(|alert| alert.cause.holds_before()).max()
    }

    /// Like [`Self::holds_before`], but it counts a hold that has been released too.
    pub fn last_hold(&self) -> Option<Timestamp> {
        self.alerts.iter().filter_map(|raised| raised.alert.cause.holds_before()).max()
    }

    pub fn holds(&self, row: &SnapshotRow) -> bool {
        Some(row.snapshot.order()) < self.holds_before()
    }
}
