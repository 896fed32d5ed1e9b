//! Threads that list the folders just ahead of the walk while the disk is cold, so that the walk finds them in memory.
//!
//! The walk uses nothing that they find, so they cannot change what a backup saves or reports. They keep out of
//! excluded folders and off other file systems.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use holdfast_plumbing::lock;

use crate::backup::read::ahead::DiskWatch;
use crate::backup::selection::Selection;
use crate::platform::Dir;
use crate::tree::{Kind, MAX_DEPTH, TreePath};

const THREADS: usize = 6;
/// The scouts stay this close to the walk. A spinning disk is then asked only for what lies near, and few folders are
/// held open.
const FOLDERS_AHEAD: usize = 64;
const MAX_WAITING_FOLDERS: usize = 4096;
/// A disk block has the metadata of many files, so looking at a few brings in most.
const STAT_ONE_IN: usize = 8;

/// An open folder, whose subfolders are to be listed.
pub struct Parent {
    pub dir: Arc<Dir>,
    pub device: u64,
    /// The source that it lies in.
    pub source: TreePath,
}

/// The folders ahead of the walk, in its order.
struct Route<P> {
    walk_at: TreePath,
    waiting: BTreeMap<TreePath, P>,
    taken: BTreeSet<TreePath>,
}

impl<P: Clone> Route<P> {
    fn new() -> Self {
        Self { walk_at: TreePath::root(), waiting: BTreeMap::new(), taken: BTreeSet::new() }
    }

    fn walk_to(&mut self, path: &TreePath) {
        self.walk_at.clone_from(path);
        while self.waiting.first_key_value().is_some_and(|(first, _)| first <= path) {
            self.waiting.pop_first();
        }
        while self.taken.first().is_some_and(|first| first <= path) {
            self.taken.pop_first();
        }
    }

    fn add(&mut self, parent: &P, folders: Vec<TreePath>) {
        for path in folders {
            if path > self.walk_at && !self.taken.contains(&path) {
                self.waiting.insert(path, parent.clone());
            }
            if self.waiting.len() > MAX_WAITING_FOLDERS {
                self.waiting.pop_last();
            }
        }
    }

    /// Folders that were taken for want of nearer ones must not stand in the way of those.
    fn has_work(&self) -> bool {
        let is_near = |next| self.taken.len() < FOLDERS_AHEAD || Some(next) < self.taken.last();
        self.waiting.keys().next().is_some_and(is_near)
    }

    fn take(&mut self) -> Option<(TreePath, P)> {
        let (path, parent) = self.has_work().then(|| self.waiting.pop_first())??;
        self.taken.insert(path.clone());
        if self.taken.len() > FOLDERS_AHEAD {
            self.taken.pop_last();
        }
        Some((path, parent))
    }
}

struct State {
    route: Route<Arc<Parent>>,
    watch: DiskWatch,
    is_cold: bool,
    has_ended: bool,
}

pub struct Scouts {
    state: Mutex<State>,
    changed: Condvar,
}

/// Sends the scouts home however the walk ends.
struct Recall<'a>(&'a Scouts);

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).has_ended = true;
        self.0.changed.notify_all();
    }
}

impl Scouts {
    /// `None` where the system does not say whether the disk is cold.
    pub fn new() -> Option<Self> {
        let state = State { route: Route::new(), watch: DiskWatch::new()?, is_cold: false, has_ended: false };
        Some(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    /// Keeps the threads for as long as `walk` runs.
    pub fn accompany<T>(&self, selection: &Selection, walk: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let _recall = Recall(self);
            for _ in 0..THREADS {
                // The walk can do without them.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || self.work(selection));
            }
            walk()
        })
    }

    /// The walk has come to `path`, and will enter these subfolders of it.
    pub fn follow(&self, path: &TreePath, parent: impl FnOnce() -> Parent, folders: impl Iterator<Item = TreePath>) {
        let folders = Vec::from_iter(folders.take(MAX_WAITING_FOLDERS));
        let mut state = lock(&self.state);
        state.is_cold = state.watch.is_cold();
        state.route.walk_to(path);
        if !folders.is_empty() {
            state.route.add(&Arc::new(parent()), folders);
        }
        // Waking a thread for each single folder would cost as much as listing it.
        let is_due = state.is_cold && state.route.has_work() && state.route.taken.len() < FOLDERS_AHEAD * 3 / 4;
        let is_urgent = state.is_cold && state.route.waiting.keys().next().is_some_and(|next| next.starts_with(path));
        drop(state);
        if is_due || is_urgent {
            self.changed.notify_one();
        }
    }

    fn work(&self, selection: &Selection) {
        let mut state = lock(&self.state);
        while !state.has_ended {
            let Some((path, parent)) = state.is_cold.then(|| state.route.take()).flatten() else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let has_more = state.route.has_work();
            drop(state);
            if has_more {
                self.changed.notify_one();
            }
            let listed = list(selection, &path, &parent);
            state = lock(&self.state);
            if let Some((parent, folders)) = listed {
                state.route.add(&Arc::new(parent), folders);
            }
        }
    }
}

/// Brings a folder into memory. Returns its subfolders, as far as it is sure that the walk wants them.
fn list(selection: &Selection, path: &TreePath, parent: &Parent) -> Option<(Parent, Vec<TreePath>)> {
    let stat = parent.dir.stat(path.name()).ok()?;
    let is_plain = stat.kind == Kind::Folder && stat.device == parent.device && !stat.placeholder;
    if !is_plain || selection.is_own(&stat) || path.names().count() >= MAX_DEPTH {
        return None;
    }
    let dir = parent.dir.open_folder(path.name()).ok()?;
    let rules = selection.rules;
    // Only the walk knows what the ignore files say.
    let may_go_deeper = rules.ignore_files.is_empty() && rules.marked(&dir).is_none();
    let source = selection.origin(path).map_or(&parent.source, |origin| &origin.path);
    let mut folders = Vec::new();
    let mut files = 0usize;
    let each = |name: &[u8], is_folder: bool| {
        if !is_folder {
            if files.is_multiple_of(STAT_ONE_IN) {
                let _ = dir.stat(name);
            }
            files += 1;
        } else if may_go_deeper && folders.len() < MAX_WAITING_FOLDERS {
            let folder = path.join(name);
            if rules.by_name(source, &folder, true, || false).is_none() {
                folders.push(folder);
            }
        }
    };
    dir.list_kinds(each).ok()?;
    Some((Parent { dir: Arc::new(dir), device: stat.device, source: source.clone() }, folders))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::backup::{Expressions, Files, SourcePath};

    fn path(text: impl AsRef<str>) -> TreePath {
        TreePath::from_slashes(text.as_ref().as_bytes())
    }

    #[test]
    fn the_nearest_folders_go_first_and_only_so_many() {
        let mut route = Route::new();
        let taken = |route: &mut Route<()>| Vec::from_iter(std::iter::from_fn(|| route.take()).map(|(path, ())| path));
        let numbered = |numbers: std::ops::Range<usize>| Vec::from_iter(numbers.map(|n| path(format!("/{n:05}"))));
        route.add(&(), numbered(0..5000));
        assert_eq!(route.waiting.len(), MAX_WAITING_FOLDERS);
        assert_eq!(taken(&mut route), numbered(0..FOLDERS_AHEAD));

        route.walk_to(&path("/00001"));
        route.add(&(), ["/00000/passed", "/00002", "/00001/b", "/00001/a", "/00001/c"].map(path).into());
        assert_eq!(taken(&mut route), ["/00001/a", "/00001/b", "/00001/c"].map(path));

        route.walk_to(&path("/00099"));
        assert_eq!(taken(&mut route), numbered(100..100 + FOLDERS_AHEAD));
    }

    #[test]
    fn a_scout_keeps_out_of_what_the_walk_may_leave_out() {
        let top = tempfile::tempdir().unwrap();
        for folder in ["a/wanted", "a/excluded", "vault/packs", "cache/old"] {
            fs::create_dir_all(top.path().join(folder)).unwrap();
        }
        fs::write(top.path().join("cache/CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55").unwrap();
        let origin = SourcePath::new(top.path()).unwrap();
        let mut files = Files::new(vec![origin.clone()]).unwrap();
        files.rules.expressions = Expressions::new(&["/excluded$"]).unwrap();
        files.rules.caches = true;
        files.leave_out(&top.path().join("vault"));
        let dir = Arc::new(Dir::open(top.path()).unwrap());
        let device = dir.stat(b"a").unwrap().device;
        let found = |files: &Files, name: &str, device| {
            let parent = Parent { dir: Arc::clone(&dir), device, source: origin.path.clone() };
            list(&files.selection(), &origin.path.join(name.as_bytes()), &parent).map(|(_, folders)| folders)
        };
        assert_eq!(found(&files, "a", device), Some(vec![origin.path.join(b"a").join(b"wanted")]));
        assert_eq!(found(&files, "a", device ^ 1), None);
        assert_eq!(found(&files, "vault", device), None);
        assert_eq!(found(&files, "cache", device), Some(Vec::new()));
        files.rules.ignore_files.push(".gitignore".to_owned());
        assert_eq!(found(&files, "a", device), Some(Vec::new()));
    }
}
