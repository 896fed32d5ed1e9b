//! Alerts, and the rules that raise them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Host, call};
use crate::{Bytes, HostId, Seconds, SnapshotId, Timestamp};

/// A host has at most one of each kind. It is raised once, and not again until it has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub host: Host,
    pub cause: Cause,
    pub raised: Timestamp,
    /// When the cause went away or, for a rewrite, an administrator released it.
    pub ended: Option<Timestamp>,
    /// When every channel had taken it.
    pub delivered: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// `last` is the time of its last backup, if it has made any.
    Overdue {
        last: Option<Timestamp>,
    },
    /// So many backups of one source in a row missed some paths.
    Incomplete {
        backups: u32,
    },
    Rewrite(Rewrite),
}

/// A backup replaced much of its source with bytes that do not compress.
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

impl Cause {
    pub const REWRITE: &str = "rewrite";

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Overdue { .. } => "overdue",
            Self::Incomplete { .. } => "incomplete",
            Self::Rewrite(_) => Self::REWRITE,
        }
    }
}

/// What to say after the host's name.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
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
        }
    }
}

/// One page of the alerts, in no useful order. It may be empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListAlerts {
    /// Also each host's last of each kind that has ended.
    pub ended: bool,
    pub after: Option<Bytes>,
}
call!(ListAlerts, "alerts", AlertPage);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AlertPage {
    pub alerts: Vec<Alert>,
    pub next: Option<Bytes>,
}

/// Ends a host's rewrite alert, and with it the hold. A host that has none is no error.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseAlert {
    pub host: HostId,
}
call!(ReleaseAlert, "release-alert", Done);

/// Zero turns off `overdue`, `incomplete` or `rewrite_percent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AlertRules {
    /// How long a host may go without a backup.
    pub overdue: Seconds,
    /// How many incomplete backups in a row raise an alert.
    pub incomplete: u32,
    /// How much of a source must be replaced, as a share and in bytes.
    pub rewrite_percent: u8,
    pub rewrite_bytes: u64,
    /// New bytes count as not compressing if they keep this much of their size. At zero, all do.
    pub incompressible_percent: u8,
}

impl Default for AlertRules {
    fn default() -> Self {
        Self {
            overdue: Seconds::days(3),
            incomplete: 3,
            rewrite_percent: 25,
            rewrite_bytes: 1 << 20,
            incompressible_percent: 70,
        }
    }
}

impl AlertRules {
    pub fn check(&self) -> Result<(), String> {
        if self.rewrite_percent.max(self.incompressible_percent) > 100 {
            return Err("a percentage must be from 0 to 100".to_owned());
        }
        Ok(())
    }
}

/// The rules of a host, or of the vault.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetAlertRules {
    pub host: Option<HostId>,
}
call!(GetAlertRules, "alert-rules", AlertRulesInForce);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AlertRulesInForce {
    pub rules: AlertRules,
    /// The host follows the vault, or the vault follows the default.
    pub inherited: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetAlertRules {
    pub host: Option<HostId>,
    /// Null goes back to inheriting.
    pub rules: Option<AlertRules>,
}
call!(SetAlertRules, "set-alert-rules", Done);
