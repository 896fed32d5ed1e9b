//! What becomes of a path that the target has and the snapshot lacks.

use std::fmt;

use crate::Result;
use crate::backup::Reason;
use crate::tree::TreePath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Deleted,
    /// With all that it holds. The folders above it stay too, and are not named.
    Spared(Spared),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spared {
    Own,
    Mounted,
    Missed,
    LeftOut(Reason),
    OlderThanBackup,
    /// Without it, the next run would delete what it has kept now.
    IgnoreFileInUse,
    NotPlanned,
}

/// Is told each path as the snapshot would name it, and whether it is a folder.
pub type OnDecision<'a> = &'a mut dyn FnMut(&TreePath, bool, Decision) -> Result<()>;

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::LeftOut(reason) => return write!(f, "the backup's rules leave it out ({reason})"),
            Self::Own => "it is a vault, or Holdfast needs it",
            Self::Mounted => "it is another mount",
            Self::Missed => "the backup could not read it",
            Self::OlderThanBackup => "it was there before the backup, which did not save it",
            Self::IgnoreFileInUse => "it is an ignore file, and something in its folder is spared",
            Self::NotPlanned => "it has changed since the restore began, or could not be seen then",
        })
    }
}
