//! The calls that carry a key holder's jobs and moves to hosts, and that say what has become of them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, HostInfo, call};
use crate::pushed::{Audience, JobSet, JobsVersion, Placement};
use crate::{Bytes, GroupId, HostId, Timestamp};

/// Puts a host and its clones in a group, or in none. The placement must be signed, and be later than the last.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MoveHost {
    pub placement: Placement,
    /// Whether the host is to follow the group's policy even if that keeps less than the one that it has followed.
    #[serde(default)]
    pub may_thin: bool,
}
call!(MoveHost, "move-host", Moved);

/// The reply to `move-host`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    /// The host has been left with a policy of its own, so that the move thins nothing.
    pub kept_policy: bool,
}

/// Returns a host's last placement.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetPlacement {
    pub host: HostId,
}
call!(GetPlacement, "placement", Option<Placement>);

/// A host asks for its last placement before each backup. A clone gets its original's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FetchPlacement {}
call!(FetchPlacement, "fetch-placement", Option<Placement>);

/// Replaces the jobs of a host or a group. They must be signed, and be later than the last.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PushJobs {
    pub jobs: JobSet,
}
call!(PushJobs, "push-jobs", Done);

/// Returns the jobs that were last pushed to a host or a group.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetJobs {
    pub audience: Audience,
}
call!(GetJobs, "jobs", Option<JobSet>);

/// Why a host does not run what was pushed to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobsProblem {
    /// What it was offered lacks a key holder's signature for this vault.
    NotSigned,
    /// It was signed for another host, or for a group that no key holder has put the host in.
    ForAnother,
    /// The host has, or knows of, something later.
    Older,
    /// Its invitation or its move names jobs that the vault has not given it.
    Withheld,
    /// Its release of Holdfast does not understand the jobs.
    Unreadable,
    /// A job would run a program or send data elsewhere, and the host does not allow that.
    NoConsent,
    /// The system's scheduler did not take the schedules.
    NotScheduled,
    /// Someone on the host has turned pushed jobs off.
    Unsubscribed,
    /// A problem that only a later release knows.
    #[serde(other)]
    Other,
}

/// What to say after naming the jobs or the move.
impl fmt::Display for JobsProblem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NotSigned => "lacks the signature of the vault's current keyring",
            Self::ForAnother => "is for another host, or for a group that no key holder has put the host in",
            Self::Older => "is older than one that the host knows of",
            Self::Withheld => "has not reached the host, though a key holder has said that it exists",
            Self::Unreadable => "is not understood by the host's release of Holdfast",
            Self::NoConsent => "runs commands or sends data elsewhere, which the host does not allow",
            Self::NotScheduled => "was not taken by the host's scheduler",
            Self::Unsubscribed => "is not wanted: someone has run `holdfast job unsubscribe` on the host",
            Self::Other => "has a problem that only a later release of Holdfast knows",
        })
    }
}

/// What a host says that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobsHeld {
    /// The group that a key holder has told it that it is in.
    pub group: Option<GroupId>,
    /// When its last placement was issued.
    pub moved: Option<Timestamp>,
    pub group_jobs: Option<JobsVersion>,
    pub own_jobs: Option<JobsVersion>,
    pub allows_commands: bool,
    pub problem: Option<JobsProblem>,
}

/// A host says what it has, and gets whatever the vault has for it that differs. A clone gets its original's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FetchJobs {
    pub held: JobsHeld,
}
call!(FetchJobs, "fetch-jobs", JobsOffer);

/// The reply to `fetch-jobs`. Null means that there is nothing new, and never that something was removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobsOffer {
    pub placement: Option<Placement>,
    pub group_jobs: Option<JobSet>,
    pub own_jobs: Option<JobSet>,
}

/// Returns one page of hosts, with what was pushed to each and what it has.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListHostJobs {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListHostJobs, "host-jobs", HostJobsPage);

/// One page of hosts and their jobs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostJobsPage {
    pub hosts: Vec<HostJobs>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// What was pushed to one host, and what it has. Its group's jobs are listed with the group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostJobs {
    pub host: HostInfo,
    /// The jobs that were pushed to the host itself.
    pub own_jobs: Option<JobsVersion>,
    /// When its last placement was issued.
    pub moved: Option<Timestamp>,
    /// What it said at its last fetch, if it has made one.
    pub held: Option<JobsHeld>,
    /// The time of a fetch that was at most a day before its last.
    pub fetched: Option<Timestamp>,
}
