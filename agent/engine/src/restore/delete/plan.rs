//! What the first walk has found.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::platform::Stat;
use crate::tree::{Kind, TreePath};

#[derive(Default)]
pub(super) struct Plan {
    hasher: RandomState,
    /// A hash of each path to be deleted, with its state.
    doomed: HashSet<u64>,
    /// How many of the snapshot's paths the target has.
    pub common: u64,
    /// The folders that are to go, and whose names the snapshot needs for something else: their paths in the target,
    /// and in the snapshot.
    pub in_the_way: Vec<(TreePath, TreePath)>,
    /// A folder that is in the way too, but must stay.
    pub blocked: Option<TreePath>,
}

impl Plan {
    pub fn add(&mut self, path: &TreePath, stat: &Stat) {
        self.doomed.insert(self.key(path, stat));
    }

    /// Not if a file has been written to since it was added.
    pub fn has(&self, path: &TreePath, stat: &Stat) -> bool {
        self.doomed.contains(&self.key(path, stat))
    }

    pub fn deletions(&self) -> u64 {
        self.doomed.len() as u64
    }

    fn key(&self, path: &TreePath, stat: &Stat) -> u64 {
        let state = (stat.kind != Kind::Folder).then_some((stat.stamp.size, stat.stamp.mtime));
        self.hasher.hash_one((path, state))
    }
}
