//! The rows in which the workflows record their runs.

use std::collections::BTreeSet;

use holdfast_protocol::api::{DeepEstimate, Delivery, Drill, LastRun, Run, VaultCounts};
use holdfast_protocol::{PackId, RunId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::storage::table::{Table, tables};

tables! {
    RunRow[b'w', RunId] {
        pub run: Run,
    }

    /// The run that has a workflow's turn in the vault, filed under the workflow's name. It may have ended or died.
    TurnRow[b'J', String] {
        pub run: RunId,
        pub started: Timestamp,
        /// The first scheduled run that has passed over the vault since a run last ended there.
        pub passed_over_by: Option<RunId>,
    }

    /// How far `verify` has got with reading each object in its turn.
    VerifiedRow[b'e', ()] {
        /// It has read every object that was due to be read before this time.
        pub until: Timestamp,
        /// What runs that did not wholly succeed have done since. Each entry moves `until` on for that pack, and for
        /// the packs before it in its partition.
        #[serde(default)]
        pub passed: Vec<(PackId, Timestamp)>,
        /// The packs that every run reads, because they could not be checked or have a flaw that no quarantine shows.
        #[serde(default)]
        pub doubtful: BTreeSet<PackId>,
    }

    /// When `renew`, `maintain` and `verify` last ran, how each ended, and the other figures that `status` shows.
    #[derive(Default)]
    LastRunsRow[b'H', ()] {
        pub renewed: Option<LastRun>,
        pub maintained: Option<LastRun>,
        pub verified: Option<LastRun>,
        pub drill: Option<Drill>,
        pub drill_logged: Option<Timestamp>,
        #[serde(rename = "census")]
        pub size: Option<VaultCounts>,
        pub deep_estimate: Option<DeepEstimate>,
        /// When the catalog was found behind the stored objects. The next `verify` that passes clears it.
        #[serde(default)]
        pub rolled_back: Option<Timestamp>,
        #[serde(default)]
        pub shortened: Option<ShortenedLock>,
        #[serde(default)]
        pub delivery: Option<Delivery>,
        /// The vault's problems that have been sent, and have lasted.
        #[serde(default)]
        pub sent_problems: Vec<SentProblem>,
    }

    /// The vault's size as it was last measured on each day, oldest first.
    #[derive(Default)]
    GrowthRow[b'G', ()] {
        pub days: Vec<VaultCounts>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SentProblem {
    pub channel: String,
    pub message: String,
    pub time: Timestamp,
}

/// `verify` has found a lock that is shorter than it should be. No snapshot's own date can be trusted until a renewal
/// has gone through them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortenedLock {
    /// The earliest end among such locks.
    pub until: Timestamp,
    /// It changes with each one that is found.
    pub nonce: u64,
}

impl ShortenedLock {
    /// What can still be promised of a snapshot that claims to be locked until then.
    pub fn limit(found: Option<Self>, claimed: Timestamp) -> Timestamp {
        found.map_or(claimed, |found| claimed.min(found.until))
    }
}
