//! Which paths a past backup may have left out, given its rules. Where that is in doubt, the answer is that it may have.
//!
//! Ignore files and markers count both as the snapshot has them and as they are on the disk. What git tracks, and
//! where its repositories begin, is not looked at: either could only have had more saved.

use holdfast_plumbing::text;

use super::name_filter::{GITIGNORE, MAX_FILE_BYTES};
use super::repository::{DOT_GIT, GIT_LETTERS};
use super::{CACHE_TAG, Reason, Rules, read_start};
use crate::Result;
use crate::pattern::{Letters, Patterns};
use crate::platform::{Dir, Stat};
use crate::tree::{Kind, TreePath};

/// Gives up to so many bytes of a file in the snapshot, or `None` if it has no such path.
pub(crate) type ReadStored<'a> = Box<dyn Fn(&TreePath, usize) -> Result<Option<Vec<u8>>> + 'a>;

/// A repository's settings, which may have changed, say which of these its `.gitignore` files were read with.
const GIT_READINGS: [Letters; 2] = [GIT_LETTERS, Letters { are_bytes: true, compose: true, ignore_case: true }];

pub(crate) struct PastRules<'a> {
    rules: Rules,
    read_stored: ReadStored<'a>,
    /// From the root down.
    open: Vec<Folder>,
    /// How many of those have been looked up in the snapshot. That waits until there is a path to judge.
    looked_up: usize,
}

struct Folder {
    path: TreePath,
    /// The nearest source that is at or above it.
    source: Option<TreePath>,
    /// Its ignore files on the disk, and in the snapshot, each in both of git's readings.
    lists: [Vec<[Patterns; 2]>; 2],
    /// Why all that it holds is left out.
    reason: Option<Reason>,
}

impl<'a> PastRules<'a> {
    pub fn new(rules: Rules, read_stored: ReadStored<'a>) -> Self {
        Self { rules, read_stored, open: Vec::new(), looked_up: 0 }
    }

    pub fn stayed_on_one_file_system(&self) -> bool {
        self.rules.one_file_system
    }

    pub fn is_ignore_file(&self, name: &[u8]) -> bool {
        self.rules.ignore_files.iter().any(|obeyed| obeyed.as_bytes() == name)
    }

    /// Opens the root, or a folder in the innermost open one.
    pub fn enter(&mut self, path: &TreePath, is_source: bool, on_disk: Option<&Dir>) {
        let source = if is_source { Some(path.clone()) } else { self.open.last().and_then(|it| it.source.clone()) };
        let read =
            |name: &String| parse(path, name, &read_start(on_disk?, name.as_bytes(), MAX_FILE_BYTES as u64).ok()?);
        let lists = [self.rules.ignore_files.iter().filter_map(read).collect(), Vec::new()];
        let reason = on_disk.and_then(|dir| self.rules.marked(dir)).map(|marked| marked.reason);
        self.open.push(Folder { path: path.clone(), source, lists, reason });
    }

    pub fn leave(&mut self) {
        self.open.pop();
        self.looked_up = self.looked_up.min(self.open.len());
    }

    /// For a path in the innermost open folder.
    pub fn why_left_out(&mut self, path: &TreePath, stat: &Stat) -> Result<Option<Reason>> {
        while self.looked_up < self.open.len() {
            self.look_up(self.looked_up)?;
            self.looked_up += 1;
        }
        let by_name = self.by_name(&self.open, path, stat.kind == Kind::Folder);
        Ok(by_name.or(self.rules.by_size(&stat.kind, stat.stamp.size)))
    }

    fn look_up(&mut self, depth: usize) -> Result<()> {
        let Folder { path, source: Some(source), reason, .. } = &self.open[depth] else { return Ok(()) };
        // A folder that was left out is in the snapshot all the same if it leads to another source.
        let inherited = if source == path { None } else { self.by_name(&self.open[..depth], path, true) };
        let reason = reason.or(inherited).or(self.stored_marker(path)?);
        let mut stored = Vec::new();
        for name in &self.rules.ignore_files {
            let bytes = (self.read_stored)(&path.join(name.as_bytes()), MAX_FILE_BYTES)?;
            stored.extend(bytes.and_then(|bytes| parse(path, name, &bytes)));
        }
        self.open[depth].reason = reason;
        self.open[depth].lists[1] = stored;
        Ok(())
    }

    fn stored_marker(&self, folder: &TreePath) -> Result<Option<Reason>> {
        let tag = self.rules.caches.then_some((CACHE_TAG, Reason::CacheTag));
        let markers = self.rules.markers.iter().map(|marker| (marker.name.as_bytes(), Reason::Marker));
        for (name, reason) in tag.into_iter().chain(markers) {
            if (self.read_stored)(&folder.join(name), 0)?.is_some() {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn by_name(&self, above: &[Folder], path: &TreePath, is_folder: bool) -> Option<Reason> {
        let parent = above.last()?;
        let is_ignored_by = |(side, reading): (usize, usize)| {
            let mut lists = above.iter().flat_map(|folder| &folder.lists[side]).rev();
            lists.find_map(|list| list[reading].verdict(path, is_folder)) == Some(true)
        };
        let is_git_data = || path.names().any(|name| name == DOT_GIT.as_bytes());
        let is_ignored = || [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().any(is_ignored_by) && !is_git_data();
        parent.reason.or(self.rules.by_name(parent.source.as_ref()?, path, is_folder, is_ignored))
    }
}

/// `None` for a file that a backup would not have obeyed.
fn parse(folder: &TreePath, name: &str, bytes: &[u8]) -> Option<[Patterns; 2]> {
    if name == GITIGNORE {
        let [exact, loose] = GIT_READINGS.map(|letters| Patterns::from_gitignore(folder, bytes, letters).ok());
        return Some([exact?, loose?]);
    }
    let patterns = Patterns::from_ignore_file(folder, &text::decode(bytes).ok()?).ok()?;
    Some([patterns.clone(), patterns])
}
