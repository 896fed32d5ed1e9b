//! What the vault is told of drills and of reads, which a report gives as evidence.
//!
//! The control plane has no key, so it cannot check these claims. It adds the time, and the name of the token.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, SnapshotRef, call};
use crate::{Array, HostId, SnapshotId, Timestamp};

/// Why a drill failed. The list is fixed, so that the vault learns no path and no command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DrillFailure {
    Damaged,
    Check,
    TooLarge,
    Scratch,
    /// Any other failure, including one that only a later release knows.
    #[serde(other)]
    Other,
}

impl fmt::Display for DrillFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Damaged => "some of its data is damaged or missing",
            Self::Check => "the check command failed",
            Self::TooLarge => "what the check command needs does not fit the budget",
            Self::Scratch => "the scratch space is full or faulty",
            Self::Other => "it could not be read from the vault",
        })
    }
}

/// How the drill of one snapshot ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DrillOutcome {
    Passed,
    /// It had no bytes to restore, so it proves nothing.
    Empty,
    Failed(DrillFailure),
}

impl DrillOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Empty => "empty",
            Self::Failed(_) => "failed",
        }
    }

    pub fn failure(self) -> Option<DrillFailure> {
        if let Self::Failed(cause) = self { Some(cause) } else { None }
    }
}

/// What the drill of one snapshot restored, and how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DrillResult {
    pub outcome: DrillOutcome,
    /// The files that were restored whole.
    pub files: u64,
    /// Their bytes, with those of a file that was restored in part.
    pub bytes: u64,
    /// Whether it had a check command.
    pub checked: bool,
}

/// A drill of one series, which is all the snapshots that a host has made of one source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesDrill {
    pub time: Timestamp,
    /// The name of the token.
    pub by: String,
    pub source: Array<16>,
    pub snapshot: SnapshotId,
    pub result: DrillResult,
}

/// Records the drill of one snapshot, whether it passed or not.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RecordSeriesDrill {
    pub snapshot: SnapshotRef,
    pub result: DrillResult,
}
call!(RecordSeriesDrill, "record-series-drill", Done);

/// Returns a host's watched jobs, with the series of each.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListJobSeries {
    pub host: HostId,
}
call!(ListJobSeries, "job-series", Vec<JobSeries>);

/// A job, and the series that it adds to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobSeries {
    pub job: String,
    /// The `source` of its snapshots. It is null until the job has saved one.
    pub source: Option<Array<16>>,
}

/// The command by which the contents of a snapshot's files were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReadKind {
    Restore,
    Cat,
    Export,
    Mount,
    Console,
    Drill,
    /// One that only a later release knows.
    #[serde(other)]
    Other,
}

impl ReadKind {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Restore => "restore",
            Self::Cat => "cat",
            Self::Export => "export",
            Self::Mount => "mount",
            Self::Console => "console",
            Self::Drill => "drill",
            Self::Other => "other",
        }
    }
}

/// Someone began to read files of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotRead {
    pub time: Timestamp,
    /// The name of the token.
    pub by: String,
    pub snapshot: SnapshotId,
    pub kind: ReadKind,
}

/// Records that the caller is about to read files of a snapshot. The same read is recorded at most once an hour.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RecordRead {
    pub snapshot: SnapshotRef,
    pub kind: ReadKind,
}
call!(RecordRead, "record-read", Done);
