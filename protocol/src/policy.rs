//! Which snapshots a vault or a host keeps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::records::check_tags;
use crate::{Seconds, Timestamp};

/// A snapshot stays while any rule keeps it. Each source of each host is judged by itself.
///
/// The periods are ages. `all` keeps every snapshot that is younger, and the others keep the *first* snapshot of each
/// hour, day, week, month or year, so that no new snapshot can take an older one's place. Zero turns a rule off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub all: Seconds,
    pub hourly: Seconds,
    pub daily: Seconds,
    /// Weeks start on Monday.
    pub weekly: Seconds,
    pub monthly: Seconds,
    pub yearly: Seconds,
    /// Also keeps this many of the newest.
    pub last: u32,
    /// Also keeps those with any of these tags.
    pub tags: Vec<String>,
    /// The IANA time zone in which days begin.
    pub zone: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            all: Seconds::days(2),
            hourly: Seconds(0),
            daily: Seconds::days(30),
            weekly: Seconds::days(12 * 7),
            monthly: Seconds::days(366),
            yearly: Seconds(0),
            last: 0,
            tags: Vec::new(),
            zone: "UTC".to_owned(),
        }
    }
}

impl Policy {
    /// The greatest age at which a period keeps a snapshot.
    pub fn longest_period(&self) -> Seconds {
        [self.hourly, self.daily, self.weekly, self.monthly, self.yearly].into_iter().fold(self.all, Seconds::max)
    }

    /// The policy that has the longer of each rule, in this one's zone.
    pub fn keeping_both(&self, other: &Self) -> Self {
        let mut tags = self.tags.clone();
        tags.extend(other.tags.iter().filter(|tag| !self.tags.contains(tag)).cloned());
        Self {
            all: self.all.max(other.all),
            hourly: self.hourly.max(other.hourly),
            daily: self.daily.max(other.daily),
            weekly: self.weekly.max(other.weekly),
            monthly: self.monthly.max(other.monthly),
            yearly: self.yearly.max(other.yearly),
            last: self.last.max(other.last),
            tags,
            zone: self.zone.clone(),
        }
    }

    /// Whether it keeps every snapshot that `other` keeps. In another zone, other snapshots are the first of their days.
    pub fn covers(&self, other: &Self) -> bool {
        self.zone == other.zone && self.keeping_both(other) == *self
    }

    /// Checks all but the zone, for which only the control plane has the time zone database.
    pub fn check(&self) -> Result<(), String> {
        if self.longest_period() == Seconds(0) {
            return Err("a policy must keep snapshots for some period: with counts and tags alone, \
                        new snapshots could push out all the old ones"
                .to_owned());
        }
        check_tags(&self.tags)
    }
}

/// Why retention keeps a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Held,
    /// The newest of its source, or the newest that is complete, has files, or both.
    Newest,
    /// The last good one from before a rewrite or a collapse.
    BeforeAlert {
        until: Timestamp,
    },
    /// It is younger than the policy's `all`.
    Recent {
        until: Timestamp,
    },
    /// The first of its span, or the first that is complete, has files, or both.
    First {
        of: Span,
        until: Timestamp,
    },
    /// It is among the policy's `last` newest.
    Last,
    Tagged {
        tag: String,
    },
    /// It came back from the trash less than a lock period ago.
    Undeleted {
        until: Timestamp,
    },
    /// Its host was revoked, and the freeze lasts.
    Revoked,
    /// Its host is retired.
    Retired {
        until: Timestamp,
    },
}

/// A calendar period, of which retention keeps the first snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    Hour,
    Day,
    Week,
    Month,
    Year,
}
