//! The versions of one path.

use std::cmp::Reverse;

use holdfast_engine::browse::Version;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::names;
use crate::snapshots::Trees;
use crate::vault::{OpenVault, SnapshotPath};

/// Each distinct version of a path on one host, the last seen first.
pub fn list(vault: &OpenVault, target: SnapshotPath) -> Result<Value> {
    let all = vault.snapshots_of(target.host)?;
    let listed = all.iter().filter(|listed| listed.trashed.is_none() || listed.snapshot.id == target.snapshot);
    let trees = Trees::open(vault, &Vec::from_iter(listed))?;
    let mut found = Vec::new();
    trees.find(target.path.clone(), &|path, _| *path == target.path, &mut |version| {
        found.push(version);
        Ok(())
    })?;
    found.sort_by_key(|version| Reverse(version.trees.last().copied()));
    let describe = |Version { path, head, size, trees: holders }: &Version| {
        let mut json = names::describe(path, head, *size);
        let holders = holders.iter().map(|&position| &trees.snapshots[position].record);
        json["snapshots"] = holders.map(|snapshot| json!({"id": snapshot.id, "time": snapshot.time})).collect();
        json
    };
    Ok(json!({"versions": found.iter().map(describe).collect::<Value>(), "missed": trees.notes.remarks().missed}))
}
