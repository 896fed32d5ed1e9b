//! The paths that a backup missed, and why, as its sealed root keeps them.

use holdfast_protocol::Bytes;
use serde::{Deserialize, Serialize};

use crate::tree::TreePath;

/// Each snapshot's row in the catalog holds its root, so the list must stay small.
const MAX_BYTES: usize = 16 << 10;
const MAX_CAUSE_BYTES: usize = 300;
/// What CBOR adds at most to each path, and to each cause.
const PATH_OVERHEAD: usize = 3;
const CAUSE_OVERHEAD: usize = 20;

/// As many of the paths as fit. The cause that takes the most room gives way first, so that thousands of unreadable
/// files cannot hide one disk that was not mounted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MissedPaths(Vec<SameCause>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SameCause {
    cause: String,
    paths: Vec<Bytes>,
}

impl SameCause {
    fn bytes(&self) -> usize {
        self.cause.len() + CAUSE_OVERHEAD + self.paths.iter().map(|path| path.0.len() + PATH_OVERHEAD).sum::<usize>()
    }
}

impl MissedPaths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, path: &TreePath, cause: &str) {
        let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
        let path = Bytes(path.to_slashes());
        match self.0.iter_mut().find(|group| group.cause == cause) {
            Some(group) => group.paths.push(path),
            None => self.0.push(SameCause { cause: cause.to_owned(), paths: vec![path] }),
        }
        while self.0.iter().map(SameCause::bytes).sum::<usize>() > MAX_BYTES {
            if let Some(largest) = self.0.iter_mut().max_by_key(|group| group.bytes()) {
                largest.paths.pop();
            }
            self.0.retain(|group| !group.paths.is_empty());
        }
    }

    /// Each path and its cause, in the order of the tree.
    pub fn sorted(&self) -> Vec<(TreePath, &str)> {
        let mut all = Vec::new();
        for SameCause { cause, paths } in &self.0 {
            all.extend(paths.iter().map(|path| (TreePath::from_slashes(&path.0), cause.as_str())));
        }
        all.sort();
        all
    }

    pub(crate) fn without(&self, goes: impl Fn(&TreePath) -> bool) -> Self {
        let mut left = self.clone();
        left.0.retain_mut(|group| {
            let before = group.paths.len();
            group.paths.retain(|path| !goes(&TreePath::from_slashes(&path.0)));
            before == 0 || !group.paths.is_empty()
        });
        left
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::envelope::{from_cbor, to_cbor};

    use super::*;

    fn path(text: &str) -> TreePath {
        TreePath::from_slashes(text.as_bytes())
    }

    #[test]
    fn a_flood_of_one_cause_stays_within_the_limit_and_leaves_room_for_the_others() {
        let mut missed = MissedPaths::default();
        for number in 0..2000 {
            missed.add(&path(&format!("/home/me/file-{number:04}")), "permission denied");
        }
        missed.add(&path(&"/long".repeat(5000)), "its name is too long");
        missed.add(&path("/mnt/disk"), &"é".repeat(1000));
        let bytes = to_cbor(&missed);
        assert!(bytes.len() <= MAX_BYTES, "{}", bytes.len());
        let read: MissedPaths = from_cbor(&bytes).unwrap();
        let all = read.sorted();
        assert!(all.len() > 600, "{}", all.len());
        assert_eq!(all[0], (path("/home/me/file-0000"), "permission denied"));
        assert_eq!(all[all.len() - 1], (path("/mnt/disk"), &*"é".repeat(150)));
        assert_eq!(read.without(|missed| missed.starts_with(&path("/home"))).sorted(), all[all.len() - 1..]);
    }
}
