//! The history of the hosts' jobs.

use holdfast_protocol::api::{PastRun, SeriesDrill, SnapshotRead};
use serde::{Deserialize, Serialize};

use crate::storage::keys::JobDayKey;
use crate::storage::table::{Table, tables};

tables! {
    /// The runs of one host's jobs that started on one day, and have ended, with that day's drills and reads of its
    /// snapshots.
    #[derive(Default)]
    JobDayRow[b'Y', JobDayKey] {
        /// In days since 1970, in UTC.
        pub day: i64,
        pub runs: Vec<PastRun>,
        /// How many more there were than fit.
        pub dropped: u64,
        #[serde(default)]
        pub drills: Vec<SeriesDrill>,
        #[serde(default)]
        pub reads: Vec<SnapshotRead>,
        #[serde(default)]
        pub dropped_reads: u64,
    }
}
