//! restic's record of a snapshot.

use holdfast_engine::tree::{Time, TreePath};
use serde::Deserialize;

use super::id::{Id, hex, id_of};
use super::node::{System, parse_time};

pub struct Snapshot {
    pub time: Time,
    pub host: String,
    pub tags: Vec<String>,
    pub tree: Id,
    /// Absolute, even where the tree is not.
    pub paths: Vec<TreePath>,
    pub system: System,
    /// The id that it first had, if it has been tagged, rewritten or copied.
    original: Option<Id>,
}

#[derive(Deserialize)]
struct StoredSnapshot {
    time: String,
    hostname: Option<String>,
    tags: Option<Vec<String>>,
    tree: Id,
    paths: Option<Vec<String>>,
    original: Option<Id>,
}

impl Snapshot {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let stored: StoredSnapshot = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let given = stored.paths.unwrap_or_default();
        let of_windows: Option<Vec<_>> = given.iter().map(|path| TreePath::from_windows(path.as_bytes())).collect();
        let (paths, system) = match of_windows.filter(|paths| !paths.is_empty()) {
            Some(paths) => (paths, System::Windows),
            None => (given.iter().map(|path| TreePath::from_slashes(path.as_bytes())).collect(), System::Unix),
        };
        Ok(Self {
            time: parse_time(&stored.time).ok_or("its time is malformed")?,
            host: stored.hostname.unwrap_or_default(),
            tags: stored.tags.unwrap_or_default(),
            tree: stored.tree,
            paths,
            system,
            original: stored.original,
        })
    }

    /// What the vault knows it by. That outlasts `restic tag` and `restic copy`, which give it another `id`. A snapshot
    /// that was rewritten or repaired is a new one.
    pub fn lasting_id(&self, id: Id) -> String {
        let described = format!("{} {} {}", hex(self.tree), self.time.total_nanos(), self.host);
        format!("{}-{}", hex(self.original.unwrap_or(id)), hex(id_of(described.as_bytes())))
    }
}
