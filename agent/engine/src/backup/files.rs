//! Files and folders on this machine, as the source of a backup.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::read::{self, SMALL_FILE_BYTES, SmallFile, full_head, head, report_failure};
use super::walk::Found;
use super::{Feed, Reused, Rules, Source, ahead};
use crate::platform::{self, Dir, Stat, Subject};
use crate::tree::{Head, Kind, TreePath};
use crate::{Error, Result};

/// A path that was asked for.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its name in the snapshot.
    pub path: TreePath,
    /// The folder that holds it, and its name there.
    pub(super) folder: PathBuf,
    pub(super) name: Vec<u8>,
}

impl Origin {
    /// A symlink is stored as a link, unless a slash follows it.
    pub fn new(given: &Path) -> io::Result<Self> {
        let mut absolute = platform::absolute(given)?;
        let slash = match given.as_os_str().as_encoded_bytes() {
            [.., last, b'.'] | [.., last] => std::path::is_separator(char::from(*last)),
            [] => false,
        };
        // What `..` leads to depends on the links before it, so that much is resolved, if it exists.
        if let Some(up) =
            absolute.ancestors().find(|start| start.components().next_back() == Some(Component::ParentDir))
        {
            absolute = up.canonicalize()?.join(absolute.strip_prefix(up).map_err(io::Error::other)?);
        }
        let (folder, name) = match absolute.parent().zip(absolute.file_name()).filter(|_| !slash) {
            Some((folder, name)) => (folder.to_owned(), platform::name_bytes(name).to_vec()),
            None => (absolute.clone(), b".".to_vec()),
        };
        Ok(Self { path: platform::tree_path(&absolute), folder, name })
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Dir::open_to_search(&self.folder)?.stat(&self.name)
    }
}

#[derive(Clone)]
pub struct Files {
    /// Sorted and distinct.
    pub(super) origins: Arc<Vec<Origin>>,
    pub rules: Rules,
    /// The identities of folders that are never backed up.
    own_folders: Vec<(u64, u64)>,
}

impl Files {
    /// Refuses sources of which none exists, since an empty snapshot would look like a backup.
    pub fn new(mut origins: Vec<Origin>) -> Result<Self> {
        origins.sort_by(|a, b| a.path.cmp(&b.path));
        origins.dedup_by(|a, b| a.path == b.path);
        let first = origins.first().ok_or_else(|| Error::Refused("there is nothing to back up".to_owned()))?;
        if let Err(cause) = first.stat()
            && origins.iter().all(|origin| origin.stat().is_err())
        {
            return Err(Error::io(format!("back up {}", first.path), cause));
        }
        Ok(Self { origins: Arc::new(origins), rules: Rules::default(), own_folders: Vec::new() })
    }

    /// Leaves out an existing folder, such as the vault or the cache, by whatever path it is reached.
    pub fn leave_out(&mut self, folder: &Path) {
        // Some network file systems give every file the number 0.
        self.own_folders
            .extend(platform::stat_path(folder).ok().map(|stat| stat.identity()).filter(|(_, inode)| *inode != 0));
    }

    pub(super) fn is_own(&self, stat: &Stat) -> bool {
        stat.kind == Kind::Folder && self.own_folders.contains(&stat.identity())
    }
}

impl Source for Files {
    fn paths(&self) -> Vec<TreePath> {
        self.origins.iter().map(|origin| origin.path.clone()).collect()
    }

    fn feed(&mut self, feed: &mut Feed) -> Result<()> {
        let report = Arc::clone(&feed.run.client.report);
        let is_disk = |origin: &&Origin| origin.stat().is_ok_and(|stat| matches!(stat.kind, Kind::BlockDevice(..)));
        // A long list of sources comes from a search, not from someone who means a disk.
        if let Some(disk) = self.origins.iter().take(64).find(is_disk) {
            report.warn(format!("{}: only the device's node is saved; for its contents, use --stdin", disk.path));
        }
        ahead::walk(self, &report, &mut |path, found| add(feed, path, found))
    }

    fn can_repeat(&self) -> bool {
        true
    }
}

fn add(feed: &mut Feed, path: &TreePath, found: Found) -> Result<()> {
    let head = match found {
        Found::LeftOut(_) => return Ok(()),
        Found::Above(None) => Head::placeholder(),
        Found::Above(Some(stat)) => read::head_above(&feed.run, path, &stat),
        Found::Folder(stat, None) => head(&feed.run, &stat),
        Found::Folder(stat, Some(dir)) => full_head(&feed.run, path, &stat, Subject::Open(dir.as_file())).0,
        Found::Other { dir, name, stat } if stat.kind == Kind::File => return add_file(feed, path, dir, name, stat),
        Found::Other { dir, name, mut stat } => {
            if let Kind::Symlink(target) = &mut stat.kind
                && let Err(error) = dir.read_link(name).map(|read| *target = read)
            {
                report_failure(feed.report(), path, &error);
                return Ok(());
            }
            full_head(&feed.run, path, &stat, Subject::Named(dir, name)).0
        }
    };
    feed.entry(path.clone(), head)
}

fn add_file(feed: &mut Feed, path: &TreePath, dir: &Arc<Dir>, name: &[u8], stat: Stat) -> Result<()> {
    let run = Arc::clone(&feed.run);
    let resume = match feed.reuse(path, || head(&run, &stat), stat.stamp)? {
        Reused::All => return Ok(()),
        Reused::Nothing if stat.stamp.size <= SMALL_FILE_BYTES && !stat.sparse => {
            return feed.small_file(SmallFile { dir: Arc::clone(dir), name: name.to_vec(), path: path.clone(), stat });
        }
        Reused::Nothing => None,
        Reused::Until(offset) => Some(offset),
    };
    match dir.open_file(name) {
        Ok(file) => read::large_file(feed, &file, path, stat, resume),
        Err(error) => read::give_up(feed, path, &error),
    }
}
