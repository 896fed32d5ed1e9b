//! The kinds of place that a vault can be in.

use std::sync::Arc;

use holdfast_local::Folder;

use crate::ssh::Link;

pub enum Kind {
    /// A folder on this machine.
    Folder(Folder),
    /// A folder on another machine.
    Ssh(Arc<Link>),
    /// A bucket that is read without its stack.
    Bucket,
    /// The API of a stack or a server.
    Api,
}
