//! Which of the names in one folder of the target stand for entries of the snapshot.
//!
//! A file system that ignores case, or how an accent is stored, finds a restored file under the snapshot's name and yet
//! lists it under the spelling that it had before. That name must not pass for one that the snapshot lacks.

use std::collections::{BTreeSet, HashSet};
use std::io;

use crate::platform::{Dir, Stat};
use crate::restore::spelling::Folding;
use crate::restore::target::stat_if_exists;

#[derive(Default)]
pub(super) struct Claims {
    unclaimed: BTreeSet<Vec<u8>>,
    last: Option<Vec<u8>>,
    /// What was found under a name that is not listed. It is known both by that name and by its inode, since a file
    /// system may fold names in a way not foreseen here, or may make its inodes up.
    folded_names: HashSet<Vec<u8>>,
    identities: HashSet<(u64, u64)>,
}

impl Claims {
    pub fn list(dir: &Dir) -> io::Result<Self> {
        let mut claims = Self::default();
        dir.list(|name| _ = claims.unclaimed.insert(name.to_vec()))?;
        Ok(claims)
    }

    /// Returns what the folder has under a name of the snapshot's, unless that name was the last to be claimed too.
    pub fn claim(&mut self, dir: &Dir, name: &[u8]) -> Option<io::Result<Stat>> {
        if self.last.as_deref() == Some(name) {
            return None;
        }
        self.last = Some(name.to_vec());
        let is_listed = self.unclaimed.remove(name);
        let found = stat_if_exists(dir, name).transpose()?;
        if !is_listed {
            self.folded_names.insert(Folding::BOTH.fold(name));
            self.identities.extend(found.as_ref().ok().map(Stat::identity));
        }
        Some(found)
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// Ask [`Self::is_other_spelling`] before taking it for an extra.
    pub fn next_unclaimed(&mut self) -> Option<Vec<u8>> {
        self.unclaimed.pop_first()
    }

    pub fn is_other_spelling(&self, name: &[u8], stat: &Stat) -> bool {
        self.identities.contains(&stat.identity()) || self.folded_names.contains(&Folding::BOTH.fold(name))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A name that is made after the listing is found and yet not listed, as on a file system that folds names.
    #[test]
    fn a_name_that_is_listed_under_another_spelling_is_no_extra() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for name in ["caf\u{e9}", "dotted", "extra", "kept"] {
            fs::write(path(name), name).unwrap();
        }
        let dir = Dir::open(folder.path()).unwrap();
        let mut claims = Claims::list(&dir).unwrap();
        fs::write(path("CAFE\u{301}"), "under an inode of its own").unwrap();
        fs::hard_link(path("dotted"), path("dotted-alias")).unwrap();
        for name in ["CAFE\u{301}", "dotted-alias", "kept"] {
            claims.claim(&dir, name.as_bytes()).unwrap().unwrap();
        }
        let mut extras = Vec::from_iter(std::iter::from_fn(|| claims.next_unclaimed()));
        extras.retain(|name| !claims.is_other_spelling(name, &dir.stat(name).unwrap()));
        assert_eq!(extras, [b"extra"]);
    }
}
