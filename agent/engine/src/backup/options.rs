//! What a backup is asked for, and what it returns.

use std::path::PathBuf;

use holdfast_protocol::api::Host;
use holdfast_protocol::records::Stats;
use holdfast_protocol::{SnapshotId, Timestamp};

use super::import::Import;
use super::pace::METERED_CHECKPOINT_PACKS;

#[derive(Clone, Debug)]
pub struct Options {
    pub tags: Vec<String>,
    /// The folder for this vault's caches.
    pub cache: Option<PathBuf>,
    /// What caches and retention know the source by, if not by its paths.
    pub name: Option<Vec<u8>>,
    /// Makes the snapshot a series of its own for retention, where the name cannot tell it from other sources.
    pub stands_alone: bool,
    /// Counts a snapshot without any file as incomplete.
    pub needs_a_file: bool,
    /// The zstd level.
    pub compression: i32,
    /// Whether the level may rise while the link or a disk is what limits the backup.
    pub raises_compression: bool,
    /// Leaves idle cores and disks to others: the level never rises, and nothing is read ahead.
    pub background: bool,
    /// The bytes a second to which the client keeps its uploads.
    pub upload_limit: Option<u64>,
    /// In place of the vault's pack size.
    pub pack_bytes: Option<u32>,
    /// Trusts size and modification time alone, for file systems whose inodes change at each mount.
    pub ignore_inode: bool,
    /// The most packs between checkpoints.
    pub checkpoint_packs: usize,
    /// Set if the source is a snapshot of another backup program.
    pub import: Option<Import>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tags: Vec::new(),
            cache: None,
            name: None,
            stands_alone: false,
            needs_a_file: false,
            compression: 3,
            raises_compression: false,
            background: false,
            upload_limit: None,
            pack_bytes: None,
            ignore_inode: false,
            checkpoint_packs: METERED_CHECKPOINT_PACKS,
            import: None,
        }
    }
}

/// A snapshot that is durable and listed.
#[derive(Clone, Debug)]
pub struct Saved {
    pub snapshot: SnapshotId,
    pub parent: Option<SnapshotId>,
    pub host: Host,
    pub time: Timestamp,
    pub stats: Stats,
}
