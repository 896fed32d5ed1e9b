//! Objects in an S3 bucket.

pub mod download;
pub mod encoding;
pub mod list;
mod objects;
pub mod probe;
mod stream;
mod tiers;
pub mod upload;

use aws_sdk_s3::Client;
use holdfast_control::ports::{ObjectKey, PortError, Result, Version};
use holdfast_protocol::VaultId;

use self::encoding::version_of;
use crate::Aws;

pub(crate) const VAULTS: &str = "vaults/";

/// What a bucket can do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Versioned, with Object Lock, as the stack's always is.
    Locked,
    Versioned,
    /// It keeps no versions.
    Plain,
}

/// An S3 bucket that holds vaults, each below `vaults/<id>/`.
#[derive(Clone)]
pub struct Bucket {
    pub(crate) aws: Aws,
    pub(crate) client: Client,
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// Whether the store takes `If-None-Match`. Without it a PUT adds a version where it should fail, so the caller must
    /// look first and be the only writer, as `holdfast serve` does and is.
    pub(crate) takes_conditions: bool,
    /// Whether the machine that backs up uses it directly. It then signs uploads only for itself, and its link may be slow.
    pub(crate) is_direct: bool,
    /// The prefix of the one vault that is meant, when it need not be `vaults/<id>/`.
    pub(crate) root: Option<String>,
}

impl Bucket {
    /// A bucket that is known to have Object Lock. [`Self::open_and_probe`] opens any other.
    pub fn new(aws: &Aws, name: &str) -> Self {
        Self {
            aws: aws.clone(),
            client: aws.s3(),
            name: name.to_owned(),
            kind: Kind::Locked,
            takes_conditions: true,
            is_direct: false,
            root: None,
        }
    }

    fn root(&self, vault: VaultId) -> String {
        self.root.clone().unwrap_or_else(|| format!("{VAULTS}{vault}/"))
    }

    fn key(&self, key: &ObjectKey) -> String {
        self.root(key.vault) + &key.path
    }

    /// Words a request for an error's message, to follow "cannot".
    pub(crate) fn action(&self, verb: &str, key: &str) -> String {
        format!("{verb} s3://{}/{key}", self.name)
    }

    /// How a request names `version`. A bucket without versions has only the one that listings call `null`.
    fn version_id(&self, version: &Version) -> Result<Option<String>> {
        match self.kind {
            Kind::Plain if *version == version_of(None) => Ok(None),
            Kind::Plain => Err(PortError::Missing),
            Kind::Locked | Kind::Versioned => Ok(Some(version.0.clone())),
        }
    }

    /// Some stores without versions put an id in their replies, which no listing would match.
    fn version_in_reply(&self, id: Option<String>) -> Version {
        version_of(id.filter(|_| self.kind != Kind::Plain))
    }
}
