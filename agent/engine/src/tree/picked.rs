//! A choice among the entries of one folder.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::TreePath;

/// Some entries of a folder, each with all that it holds. With none, it stands for the whole folder.
///
/// A pattern could not do this job: a name is any bytes, and a pattern takes both ways to store an accent for one name.
#[derive(Clone, Debug, Default)]
pub struct Picked(Arc<BTreeSet<TreePath>>);

impl Picked {
    pub fn new<'a>(folder: &TreePath, names: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self(Arc::new(names.into_iter().map(|name| folder.join(name)).collect()))
    }

    pub fn is_whole_folder(&self) -> bool {
        self.0.is_empty()
    }

    /// In the tree's order.
    pub fn paths(&self) -> impl DoubleEndedIterator<Item = &TreePath> + ExactSizeIterator {
        self.0.iter()
    }

    /// The paths that were picked, or else `folder` itself.
    pub fn paths_or<'a>(&'a self, folder: &'a TreePath) -> impl Iterator<Item = &'a TreePath> {
        self.paths().chain(self.is_whole_folder().then_some(folder))
    }

    /// Whether a path of the folder is one that was picked, or lies below one.
    pub fn includes(&self, path: &TreePath) -> bool {
        self.is_whole_folder() || self.0.range(..=path).next_back().is_some_and(|picked| path.starts_with(picked))
    }

    pub(super) fn next_after(&self, path: &TreePath) -> Option<&TreePath> {
        self.0.range((Excluded(path), Unbounded)).next()
    }
}
