//! The kinds of place that a vault can be in.

use std::sync::Arc;

use holdfast_local::Folder;

use crate::bucket::BucketVault;
use crate::ssh::Link;

pub enum Kind {
    /// A folder on this machine.
    Folder(Folder),
    /// A folder on another machine.
    Ssh(Arc<Link>),
    /// A bucket that has the vault's catalog too.
    Bucket(Box<BucketVault>),
    /// A bucket that is read from its objects alone, such as a stack's.
    ReadOnlyBucket,
    /// The API of a stack or a server.
    Api,
}
