//! Every call that differs between operating systems. The rest of the agent sees names as bytes and folders as handles.

#[cfg(unix)]
mod unix;

#[cfg(unix)]
pub use unix::*;

use crate::tree::{Kind, Time};

/// What the file system says of a file, without opening it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// A symlink's target is left empty.
    pub kind: Kind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub links: u64,
    pub device: u64,
    /// Whether it takes less space than its size, and so may have holes.
    pub sparse: bool,
    pub stamp: Stamp,
}

/// What changes whenever a file's contents do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, minicbor::Encode, minicbor::Decode)]
pub struct Stamp {
    #[n(0)]
    pub size: u64,
    #[n(1)]
    pub mtime: Time,
    #[n(2)]
    pub ctime: Time,
    #[n(3)]
    pub inode: u64,
}

impl Stat {
    /// The same for every path to one file.
    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.stamp.inode)
    }
}

/// What could not be set on a restored file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unset {
    pub owner: bool,
    pub other: bool,
}
