//! Opening the vault at a location.

use std::path::Path;

use anyhow::Result;
use holdfast_local::{Folder, OpenError};
use holdfast_plumbing::location::{as_ssh_url, as_url, is_bucket};
use holdfast_protocol::VaultId;

use super::default::{self, chosen_location};
use super::kind::Kind;
use super::location::{check_location, parse_url};
use super::rollback;
use super::state::Vault;
use crate::bucket::{BucketVault, Opened};
use crate::session::Session;
use crate::temporary_catalog::TemporaryCatalog;

impl<'a> Vault<'a> {
    pub fn open(session: &'a Session) -> Result<Self> {
        let vault = Self::open_at(session, &chosen_location(session)?)?;
        if vault.ssh().is_some() || vault.bucket().is_some() {
            default::check_still_there(session, vault.id)?;
        }
        Ok(vault)
    }

    pub fn open_at(session: &'a Session, location: &Path) -> Result<Self> {
        check_location(location)?;
        if let Some(url) = as_ssh_url(location) {
            let link = session.ssh_link(url)?;
            return Ok(Self::new(session, link.open()?, url.into(), Kind::Ssh(link)));
        }
        let Some(url) = as_url(location) else { return Self::open_folder(session, location) };
        if !is_bucket(url) {
            return Ok(Self::new(session, parse_url(url)?, url.into(), Kind::Api));
        }
        match BucketVault::open(session, url)? {
            Opened::Writable(bucket) => Ok(Self::in_bucket(session, url, bucket)),
            Opened::ReadOnly(temporary) => {
                let vault = Self::new(session, temporary.vault, url.into(), Kind::ReadOnlyBucket);
                Ok(Self { temporary: Some(temporary).into(), ..vault })
            }
        }
    }

    pub(crate) fn in_bucket(session: &'a Session, url: &str, bucket: BucketVault) -> Self {
        Self::new(session, bucket.id(), url.into(), Kind::Bucket(Box::new(bucket)))
    }

    /// The place for a new vault at an `ssh://` URL, which is ready for the call that creates it.
    pub(crate) fn new_over_ssh(session: &'a Session, url: &str, id: VaultId, on_this_disk: bool) -> Result<Self> {
        let link = session.ssh_link(url)?;
        link.check_new(on_this_disk)?;
        Ok(Self::new(session, id, url.into(), Kind::Ssh(link)))
    }

    /// A folder can do without its config or without its catalog.
    fn open_folder(session: &'a Session, path: &Path) -> Result<Self> {
        match Folder::open(path) {
            Err(error @ OpenError::Config { .. }) => {
                let Ok(folder) = Folder::open_by_catalog(path) else { return Err(error.into()) };
                session.report.warn(error);
                Self::in_folder(session, path, folder)
            }
            Err(error @ (OpenError::Catalog { .. } | OpenError::Failed(_))) => {
                let Ok(folder) = Folder::open_with_temporary_catalog(path) else { return Err(error.into()) };
                let temporary = TemporaryCatalog::for_folder(folder.clone(), error.to_string(), folder.had_catalog());
                Ok(Self { temporary: Some(temporary).into(), ..Self::in_folder(session, path, folder)? })
            }
            opened => {
                let folder = opened?;
                let Err(reason) = rollback::catch_up(&folder, &session.report) else {
                    return Self::in_folder(session, path, folder);
                };
                let folder = Folder::open_with_temporary_catalog(path)?;
                let temporary = TemporaryCatalog::for_folder(folder.clone(), reason, true);
                Ok(Self { temporary: Some(temporary).into(), ..Self::in_folder(session, path, folder)? })
            }
        }
    }

    pub fn in_folder(session: &'a Session, path: &Path, folder: Folder) -> Result<Self> {
        Ok(Self::new(session, folder.vault(), std::path::absolute(path)?, Kind::Folder(folder)))
    }
}
