//! Which snapshots have a path.

use super::Browser;
use super::errors::error_for_path;
use super::merge::Merge;
use crate::Result;
use crate::tree::{ChunkRef, Lost, TreePath};

/// The position of the first of the trees that has `path`. Damage on the way to it is an error, since it may hide one.
pub fn first_with(browser: &Browser, roots: &[ChunkRef], path: &TreePath) -> Result<Option<usize>> {
    let first = Merge::open(browser, roots, path, &|entry| entry.key.path == *path, false)?.next();
    let first = first.transpose().map_err(|Lost { error, .. }| error_for_path(path, error))?;
    Ok(first.and_then(|(_, group)| group.iter().flat_map(|(_, trees)| trees.positions()).min()))
}
