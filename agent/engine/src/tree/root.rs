//! The sealed part of a snapshot. It repeats what the plain record says, so that the cloud cannot relabel it.

use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::records::{Sealed, Snapshot};
use holdfast_protocol::{Bytes, Digest, HostId, SnapshotId, Timestamp, list};
use serde::{Deserialize, Serialize};

use super::{ChunkRef, RecordedRules, TreePath};
use crate::keys::{HostKeys, ReadKeys};
use crate::missed::MissedPaths;
use crate::{Error, Result};

const PADDING_BYTES: usize = 512;
const MAX_PATHS_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    pub snapshot: SnapshotId,
    pub host: HostId,
    pub host_name: String,
    pub tags: Vec<String>,
    /// The control plane's time when the lease was opened, or the time of an imported snapshot.
    pub started: Timestamp,
    /// [`list::hash`] of the frame list.
    pub list: Digest,
    pub tree: ChunkRef,
    /// The sources as absolute paths, for display: as many as fit in 16 KiB.
    pub paths: Vec<Bytes>,
    #[serde(default, skip_serializing_if = "MissedPaths::is_empty")]
    pub missed: MissedPaths,
    /// `None` if it is not known what the backup left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<RecordedRules>,
}

/// How much of a path a backup set out to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    Whole,
    /// Some sources lie below it.
    Part,
    /// The root may not name all its sources, so only the tree can tell.
    Unknown,
}

impl Root {
    pub fn sources(&self) -> impl Iterator<Item = TreePath> {
        self.paths.iter().map(|source| TreePath::from_slashes(&source.0))
    }

    pub fn has_source(&self, path: &TreePath) -> bool {
        self.sources().any(|source| source == *path)
    }

    /// Whether some may not have fitted in `paths`.
    pub fn may_have_more_sources(&self) -> bool {
        let bytes: usize = self.paths.iter().map(|source| source.0.len() + 3).sum();
        self.paths.is_empty() || bytes > MAX_PATHS_BYTES / 2
    }

    /// `None` if the path has nothing to do with the sources.
    pub fn covers(&self, path: &TreePath) -> Option<Cover> {
        let sources = Vec::from_iter(self.sources());
        if sources.iter().any(|source| path.starts_with(source)) {
            return Some(Cover::Whole);
        }
        if sources.iter().any(|source| source.starts_with(path)) {
            return Some(Cover::Part);
        }
        self.may_have_more_sources().then_some(Cover::Unknown)
    }

    pub(crate) fn first_paths(sources: &[TreePath]) -> Vec<Bytes> {
        let mut total = 0;
        let fits = |path: &Vec<u8>| {
            total += path.len() + 3;
            total <= MAX_PATHS_BYTES
        };
        sources.iter().map(TreePath::to_slashes).take_while(fits).map(Bytes).collect()
    }

    pub fn seal(&self, keys: &HostKeys) -> Result<Sealed> {
        let mut plain = to_cbor(self);
        plain.resize(plain.len().next_multiple_of(PADDING_BYTES), 0);
        keys.seal_root(self.snapshot, &plain)
    }

    pub fn open(keys: &ReadKeys, snapshot: &Snapshot) -> Result<Self> {
        let Snapshot { id, host, host_name, contents, .. } = snapshot;
        let object = format!("snapshot {id}");
        let plain = keys.open_root(*id, &contents.root);
        let plain = plain.ok_or_else(|| Error::damaged(&object, "its root does not decrypt"))?;
        let root: Self = from_cbor(&plain).map_err(|cause| Error::format(&object, cause))?;
        let labels = (id, host, host_name, &contents.tags, list::hash(&contents.segments));
        if labels != (&root.snapshot, &root.host, &root.host_name, &root.tags, root.list) {
            return Err(Error::damaged(object, "its record and its sealed root disagree"));
        }
        Ok(root)
    }
}
