//! Alerts, and the rules that raise them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, FailureCause, Host, call};
use crate::{Bytes, HostId, Seconds, SnapshotId, Timestamp};

/// A warning about one host, or one of its jobs. Each has at most one of each kind, which is not raised again until it
/// has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub host: Host,
    /// Null if it is about the host as a whole.
    #[serde(default)]
    pub job: Option<String>,
    pub cause: Cause,
    pub raised: Timestamp,
    /// When the cause went away or, for a rewrite or a collapse, an administrator released it.
    pub ended: Option<Timestamp>,
    /// When it had been sent on every channel, such as mail and the webhook.
    pub delivered: Option<Timestamp>,
}

impl Alert {
    /// What to say after the host's name.
    pub fn text(&self) -> String {
        let Some(job) = &self.job else { return self.cause.to_string() };
        match self.cause {
            Cause::Overdue { last: None } => format!("has a job \"{job}\" that has never run"),
            cause => format!("has a job \"{job}\" that {cause}"),
        }
    }

    pub fn message(&self) -> String {
        format!("{} {}", self.host.name, self.text())
    }

    /// Whether the two are the same alert, perhaps as it was at different times.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.host.id, &self.job, self.cause.kind(), self.raised)
            == (other.host.id, &other.job, other.cause.kind(), other.raised)
    }
}

/// Why an alert was raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// This many runs of a job in a row have failed, the last of them for this cause.
    Failing {
        cause: FailureCause,
        runs: u32,
    },
    /// The host has not backed up for too long, or the job is late by its schedule. `last` is the time of the host's
    /// last backup or of the job's last run, if there has been any.
    Overdue {
        last: Option<Timestamp>,
    },
    /// This many backups of one source or job in a row missed some paths.
    Incomplete {
        backups: u32,
    },
    Rewrite(Rewrite),
    Collapse(Collapse),
    /// The host's last backup is dated `last`, which is in the future, so it is unknown whether the host is overdue.
    Clock {
        last: Timestamp,
    },
}

/// A backup replaced much of its source with bytes that do not compress, as ransomware does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rewrite {
    pub snapshot: SnapshotId,
    /// The snapshot that it was compared with.
    pub baseline: SnapshotId,
    pub rewritten_bytes: u64,
    pub of_bytes: u64,
    /// The host's snapshots from before this time are held. A further rewrite moves it on.
    pub holds_before: Timestamp,
}

/// A backup has far fewer files or bytes than an earlier one of the same source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Collapse {
    pub snapshot: SnapshotId,
    /// The snapshot that it was compared with.
    pub baseline: SnapshotId,
    /// The snapshot has `files` and `bytes`, and the baseline had `of_files` and `of_bytes`.
    pub files: u64,
    pub of_files: u64,
    pub bytes: u64,
    pub of_bytes: u64,
    /// The host's snapshots from before this time are held. A further collapse moves it on.
    pub holds_before: Timestamp,
}

impl Cause {
    pub const FAILING: &str = "failing";
    pub const REWRITE: &str = "rewrite";

    /// If this alert holds the host's earlier snapshots until it is released, the time before which it does so.
    pub fn holds_before(&self) -> Option<Timestamp> {
        match self {
            Self::Rewrite(Rewrite { holds_before, .. }) | Self::Collapse(Collapse { holds_before, .. }) => {
                Some(*holds_before)
            }
            Self::Failing { .. } | Self::Overdue { .. } | Self::Incomplete { .. } | Self::Clock { .. } => None,
        }
    }

    /// The name of the kind, as in JSON.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Failing { .. } => Self::FAILING,
            Self::Overdue { .. } => "overdue",
            Self::Incomplete { .. } => "incomplete",
            Self::Rewrite(_) => Self::REWRITE,
            Self::Collapse(_) => "collapse",
            Self::Clock { .. } => "clock",
        }
    }
}

/// What to say after the name of the host or the job.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Failing { cause, runs: 1 } => write!(f, "failed: {cause}"),
            Self::Failing { cause, runs } => write!(f, "failed {runs} times in a row: {cause}"),
            Self::Overdue { last: None } => f.write_str("is overdue: it has no backup"),
            Self::Overdue { last: Some(_) } => f.write_str("is overdue"),
            Self::Incomplete { backups: 1 } => f.write_str("finished its last backup incomplete"),
            Self::Incomplete { backups } => write!(f, "finished {backups} backups in a row incomplete"),
            Self::Rewrite(Rewrite { rewritten_bytes, of_bytes, baseline, .. }) => {
                let percent = (rewritten_bytes.saturating_mul(100) / of_bytes.max(&1)).min(100);
                write!(
                    f,
                    "rewrote {percent}% of its data with bytes that do not compress, as ransomware does, since \
                     snapshot {baseline:.8}"
                )
            }
            Self::Collapse(Collapse { files, of_files, bytes, of_bytes, baseline, .. }) => {
                let percent = u128::from(*bytes) * 100 / u128::from(*of_bytes).max(1);
                write!(
                    f,
                    "lost most of a source: it saved {files} of the {of_files} files in snapshot {baseline:.8}, and \
                     {percent}% of the bytes"
                )
            }
            Self::Clock { .. } => f.write_str("has its last backup dated in the future, so a clock is or was wrong"),
        }
    }
}

/// Returns one page of alerts, in no particular order. A page may be empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListAlerts {
    /// Whether to include each host's last ended alert of each kind.
    pub ended: bool,
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListAlerts, "alerts", AlertPage);

/// One page of alerts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AlertPage {
    pub alerts: Vec<Alert>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// Ends a host's rewrite and collapse alerts, and with them the hold on its snapshots. It succeeds if there are none.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseAlert {
    pub host: HostId,
}
call!(ReleaseAlert, "release-alert", Done);

/// The thresholds at which alerts are raised. Zero turns off `overdue`, `failing`, `incomplete`, `rewrite_percent`
/// or `collapse_percent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AlertRules {
    /// How long a host may go without a backup.
    pub overdue: Seconds,
    /// How late a scheduled job may be. If null, that follows from its schedule.
    #[serde(default)]
    pub late: Option<Seconds>,
    /// How many failed runs of a job in a row raise an alert.
    #[serde(default = "default_failing")]
    pub failing: u32,
    /// How many incomplete backups in a row raise an alert.
    pub incomplete: u32,
    /// How much of a source must be replaced, as a share and in bytes.
    pub rewrite_percent: u8,
    pub rewrite_bytes: u64,
    /// New bytes count as not compressing if they keep this much of their size. At zero, all do.
    pub incompressible_percent: u8,
    /// How much of a source's files or bytes must go at once.
    #[serde(default = "default_collapse_percent")]
    pub collapse_percent: u8,
}

fn default_failing() -> u32 {
    1
}

fn default_collapse_percent() -> u8 {
    75
}

impl Default for AlertRules {
    fn default() -> Self {
        Self {
            overdue: Seconds::days(3),
            late: None,
            failing: default_failing(),
            incomplete: 3,
            rewrite_percent: 25,
            rewrite_bytes: 1 << 20,
            incompressible_percent: 70,
            collapse_percent: default_collapse_percent(),
        }
    }
}

impl AlertRules {
    pub fn check(&self) -> Result<(), String> {
        if self.rewrite_percent.max(self.incompressible_percent).max(self.collapse_percent) > 100 {
            return Err("a percentage must be from 0 to 100".to_owned());
        }
        Ok(())
    }
}

/// Returns the alert rules of a host or, if `host` is null, of the vault.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetAlertRules {
    pub host: Option<HostId>,
}
call!(GetAlertRules, "alert-rules", AlertRulesInForce);

/// The alert rules that apply to a host or to the vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AlertRulesInForce {
    pub rules: AlertRules,
    /// Whether it is inherited: by a host from the vault, or by the vault from the default.
    pub inherited: bool,
    /// The name of the host's group, if the rules are that group's.
    #[serde(default)]
    pub group: Option<String>,
}

/// Sets the alert rules of a host or, if `host` is null, of the vault.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetAlertRules {
    pub host: Option<HostId>,
    /// If null, a host goes back to its group's or the vault's setting, and the vault to the default.
    pub rules: Option<AlertRules>,
}
call!(SetAlertRules, "set-alert-rules", Done);
