//! The rows of a snapshot.

use holdfast_protocol::api::{ChangedTags, ListedSnapshot, SnapshotRef};
use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Format, Seconds, SnapshotId, Timestamp};
use serde::{Deserialize, Serialize};

use super::objects::LockedVersion;
use crate::storage::table::{Table, tables, version_for};

/// So many rows of the largest size fit one transaction.
pub const SNAPSHOTS_PER_WRITE: usize = 10;

tables! {
    /// What recovery has read in the log about a snapshot. It lasts only until the recovery ends.
    #[derive(Default)]
    LoggedStateRow[b'z', SnapshotId] {
        #[serde(rename = "fate")]
        pub state: SnapshotState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub retagged: Option<ChangedTags>,
    }

    /// Written before a snapshot's record is, so a record without one shows that the catalog is behind the bucket.
    ClaimRow[b'k', SnapshotId] {
        /// When the snapshot was expunged or its commit discarded, which retires every version of its record.
        pub retired: Option<Timestamp>,
        /// The record was seen to be gone. The row stays a while longer, in case a late worker writes it again.
        pub deleted: bool,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotRow {
    pub snapshot: Snapshot,
    pub incarnation: u64,
    pub record: LockedVersion,
    /// All that it needs is locked at least until then.
    pub locked_until: Timestamp,
    #[serde(rename = "fate")]
    pub state: SnapshotState,
    /// How far an `undelete` has got with the locks.
    pub undeleting: Option<LockProgress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retagged: Option<ChangedTags>,
}

impl Table for SnapshotRow {
    const TAG: u8 = b's';
    type Key = SnapshotRef;

    fn version(&self) -> u8 {
        // The first release would judge it by the tags in its record, and could let it expire.
        version_for(if self.retagged.is_some() { Format::SECOND } else { self.snapshot.contents.format })
    }
}

impl SnapshotRow {
    pub fn new(snapshot: Snapshot, incarnation: u64, record: LockedVersion, locked_until: Timestamp) -> Self {
        // A replica holds an imported snapshot only while its source does.
        let is_new_import = snapshot.imported.is_some() && snapshot.copied.is_none();
        let state = SnapshotState { held: is_new_import, held_by_import: is_new_import, ..SnapshotState::default() };
        Self { snapshot, incarnation, record, locked_until, state, undeleting: None, retagged: None }
    }

    pub fn tags(&self) -> &[String] {
        self.retagged.as_ref().map_or(&self.snapshot.contents.tags, |changed| &changed.tags)
    }

    /// Applies a log entry about the snapshot.
    pub fn apply(&mut self, entry: &Entry) {
        self.state.apply(entry);
        apply_tags(&mut self.retagged, entry);
    }

    pub fn is_listed(&self) -> bool {
        self.state.trashed.is_none()
    }

    /// A snapshot stays in the trash until its lock ends, and for a lock period even if the lock had lapsed.
    pub fn trash_ends(&self, lock: Seconds) -> Option<Timestamp> {
        self.state.trashed.map(|trashed| self.locked_until.max(trashed + lock))
    }

    pub fn into_listed(self, lock: Seconds) -> ListedSnapshot {
        let trash_ends = self.trash_ends(lock);
        let Self { snapshot, locked_until, state, retagged, .. } = self;
        ListedSnapshot {
            snapshot,
            locked_until,
            trashed: state.trashed,
            trash_ends,
            held: state.held,
            held_by_copy: state.held_by_copy,
            held_by_alert: false,
            held_by_import: state.held_by_import,
            retagged,
        }
    }
}

impl LoggedStateRow {
    /// Applies a log entry about the snapshot.
    pub fn apply(&mut self, entry: &Entry) {
        self.state.apply(entry);
        apply_tags(&mut self.retagged, entry);
    }
}

/// An entry that is no later than the last change of the tags is a repeat, and changes nothing.
fn apply_tags(retagged: &mut Option<ChangedTags>, entry: &Entry) {
    if let Event::Tagged { tags, in_source, .. } = &entry.event
        && retagged.as_ref().is_none_or(|earlier| earlier.changed < entry.time)
    {
        *retagged = Some(ChangedTags { tags: tags.clone(), in_source: in_source.clone(), changed: entry.time });
    }
}

/// Whether a snapshot is listed, held, in the trash or gone. It follows from the log's entries about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotState {
    /// The time of the last entry that changed it.
    pub changed: Timestamp,
    pub trashed: Option<Timestamp>,
    pub undeleted: Option<Timestamp>,
    pub held: bool,
    #[serde(default)]
    pub held_by_copy: bool,
    /// It has the hold that an imported snapshot starts with. The first entry about its hold replaces that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held_by_import: bool,
    pub expunged: bool,
}

impl SnapshotState {
    /// Applies a log entry about the snapshot. One that is no later than the last is a repeat, and changes nothing.
    pub fn apply(&mut self, entry: &Entry) {
        let time = entry.time;
        let date = entry.date();
        let event = &entry.event;
        if time <= self.changed {
            return;
        }
        match event {
            Event::Forgotten { .. } | Event::Expired { .. } => self.trashed = Some(date),
            Event::Undeleted { .. } => (self.trashed, self.undeleted) = (None, Some(date)),
            Event::Held { held, by_copy, .. } => {
                self.held = *held;
                self.held_by_copy = *by_copy;
                self.held_by_import = false;
            }
            Event::Expunged { .. } => self.expunged = true,
            // A recovery takes any logged state for a later one than the record's, which would end an import's hold.
            _ => return,
        }
        self.changed = time;
    }
}

/// How far the work of locking all that a snapshot needs has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockProgress {
    /// The index of the next segment of its frame list.
    pub next: usize,
    /// The earliest end among the locks so far.
    pub until: Option<Timestamp>,
    /// How many times the work has begun again, because the first locks had run down by the end.
    pub passes: u32,
}

impl LockProgress {
    pub fn add_lock(&mut self, until: Timestamp) {
        self.until = Some(self.until.map_or(until, |earliest| earliest.min(until)));
    }
}
