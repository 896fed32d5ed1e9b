//! A vault that is open: where it is, and whether its own catalog can be used.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Result;
use holdfast_local::{Folder, OpenError};
use holdfast_protocol::{HostId, Token, VaultId};

use super::kind::Kind;
use crate::bucket::BucketVault;
use crate::home::Enrolment;
use crate::keyring::OpenedKeyring;
use crate::personal::LimitedKey;
use crate::session::Session;
use crate::ssh::{Access, Link};
use crate::temporary_catalog::TemporaryCatalog;

pub struct Vault<'a> {
    pub(crate) session: &'a Session,
    pub id: VaultId,
    /// An absolute path or a URL.
    pub location: PathBuf,
    pub kind: Kind,
    /// What is read in place of the vault's own catalog, once it is known whether that can be trusted.
    pub(super) temporary: OnceCell<Option<TemporaryCatalog>>,
    pub(super) opened: OnceCell<OpenedKeyring>,
    pub(super) limited: OnceCell<Option<LimitedKey>>,
    pub(super) token_source: TokenSource,
}

pub(super) enum TokenSource {
    Session,
    /// For a command's second vault, which must not be sent the token for the first.
    Own(Option<Token>),
}

impl<'a> Vault<'a> {
    pub(super) fn new(session: &'a Session, id: VaultId, location: PathBuf, kind: Kind) -> Self {
        let (temporary, opened, limited) = Default::default();
        Self { session, id, location, kind, temporary, opened, limited, token_source: TokenSource::Session }
    }

    /// Its folder, if that is on this machine.
    pub fn folder(&self) -> Option<&Folder> {
        if let Kind::Folder(folder) = &self.kind { Some(folder) } else { None }
    }

    pub fn ssh(&self) -> Option<&Link> {
        if let Kind::Ssh(link) = &self.kind { Some(link) } else { None }
    }

    /// Its bucket, if it is written straight to one.
    pub fn bucket(&self) -> Option<&BucketVault> {
        if let Kind::Bucket(bucket) = &self.kind { Some(bucket) } else { None }
    }

    /// Otherwise whoever can open it is its owner.
    pub fn takes_tokens(&self) -> bool {
        match &self.kind {
            Kind::Folder(_) | Kind::Bucket(_) | Kind::ReadOnlyBucket => false,
            Kind::Ssh(link) => link.access() != Access::Full,
            Kind::Api => true,
        }
    }

    /// Whether something runs its upkeep and its checks for alerts without being asked.
    pub fn looks_after_itself(&self) -> bool {
        matches!(self.kind, Kind::Api)
    }

    /// The first time, `check` says whether a folder's own catalog will do.
    pub(super) fn temporary_catalog(
        &self,
        check: impl FnOnce(&Folder) -> Result<(), OpenError>,
    ) -> Result<Option<&TemporaryCatalog>> {
        if let (None, Some(folder)) = (self.temporary.get(), self.folder()) {
            let replace = |error: OpenError| {
                let reason = error.to_string();
                let is_damage = matches!(error, OpenError::Catalog { .. });
                Folder::open_with_temporary_catalog(&self.location)
                    .map(|folder| TemporaryCatalog::for_folder(folder, reason, is_damage))
            };
            let temporary = check(folder).err().map(replace).transpose()?;
            self.temporary.get_or_init(|| temporary);
        }
        Ok(self.temporary.get().and_then(Option::as_ref))
    }

    /// Gets ready for `verify`, which needs a catalog that it can write, and returns the damage seen on the way.
    pub fn inspect(&self) -> Result<Vec<String>> {
        if let (None, Some(bucket)) = (self.temporary.get(), self.bucket()) {
            let temporary = bucket.temporary_if_read_only()?;
            self.temporary.get_or_init(|| temporary);
        }
        let check = |folder: &Folder| match folder.check_catalog() {
            Ok(()) if folder.is_read_only() => Err(OpenError::Failed("the vault's folder is read-only".to_owned())),
            checked => checked,
        };
        let Some(temporary) = self.temporary_catalog(check)? else { return Ok(Vec::new()) };
        let mut damage = temporary.rebuild(self.session)?.damaged_objects.clone();
        if temporary.is_damage {
            damage.push(temporary.reason.clone());
        }
        Ok(damage)
    }

    pub fn enrolment(&self) -> Result<Option<Enrolment>> {
        self.session.home.enrolment(self.id)
    }

    /// The host that this machine is enrolled as.
    pub fn this_host(&self) -> Result<Option<HostId>> {
        Ok(self.enrolment()?.map(|enrolment| enrolment.host.id))
    }

    /// Whether it is read from its objects alone. That is known only once a client has been made.
    pub fn has_temporary_catalog(&self) -> bool {
        matches!(self.temporary.get(), Some(Some(_)))
    }

    /// This too is known only once a client has been made.
    pub fn is_read_only(&self) -> bool {
        self.has_temporary_catalog()
            || self.folder().is_some_and(Folder::is_read_only)
            || self.bucket().is_some_and(BucketVault::is_read_only)
    }
}
