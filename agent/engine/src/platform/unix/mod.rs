//! Linux and other Unix systems. Paths are followed one name at a time from a folder's handle, so their length has
//! no limit and a symlink on the way is never followed.

mod attributes;
mod memory;
mod owners;
mod priority;
mod read;
mod write;

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path};

pub use attributes::{Subject, apply, has_owner, has_xattrs, xattrs};
pub use memory::share_heaps;
pub use owners::Owners;
pub use priority::lower_priority;
pub use read::{data_after, stat, stat_path};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use write::{close, forget_cached, is_unfinished, read_at, write_at};

use crate::tree::TreePath;

/// An open folder.
#[derive(Debug)]
pub struct Dir(File);

impl Dir {
    pub fn as_file(&self) -> &File {
        &self.0
    }
}

pub fn name_bytes(name: &OsStr) -> &[u8] {
    name.as_bytes()
}

/// The snapshot's name for an absolute path that has no `..` in it.
pub fn tree_path(absolute: &Path) -> TreePath {
    TreePath::from_names(absolute.components().filter_map(|component| match component {
        Component::Normal(name) => Some(name.as_bytes()),
        _ => None,
    }))
}

/// Where [`tree_path`] would have come from.
pub fn local_path(path: &TreePath) -> std::path::PathBuf {
    OsStr::from_bytes(&path.to_slashes()).into()
}

/// The user and group that this process acts as.
pub fn own_ids() -> (u32, u32) {
    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}

/// Creates a folder, and any above it, for its owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a folder's list of names durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// A deep tree holds one handle for each level, which can pass the usual soft limit of 1,024.
pub fn raise_open_file_limit() {
    const WANTED: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < WANTED) {
        // If this fails, the paths that it affects are reported one by one.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(WANTED).min(WANTED)), maximum });
    }
}
