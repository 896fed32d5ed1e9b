//! Opening the vault, and the least credential that a command needs for it.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use holdfast_engine::keys::Keyring;
use holdfast_engine::revise::KeyHolder;
use holdfast_engine::{Client, Http, Reader};
use holdfast_local::{Folder, OpenError};
use holdfast_plumbing::location::{as_ssh_url, as_url, is_bucket};
use holdfast_protocol::api::{DrillKind, RecordDrill};
use holdfast_protocol::{Digest, HostId, Token, VaultId};

use super::default::{self, chosen_location};
use super::kind::Kind;
use super::location::{check_location, parse_url};
use super::rollback;
use crate::error::Error;
use crate::home::Enrolment;
use crate::in_process::InProcessTransport;
use crate::keyring::{self, OpenedKeyring};
use crate::personal::LimitedKey;
use crate::session::Session;
use crate::ssh::{Access, Link, SshTransport};
use crate::temporary_catalog::TemporaryCatalog;

pub struct Vault<'a> {
    pub(crate) session: &'a Session,
    pub id: VaultId,
    /// An absolute path or a URL.
    pub location: PathBuf,
    pub kind: Kind,
    /// What is read in place of the vault's own catalog, once it is known whether that can be trusted.
    temporary: OnceCell<Option<TemporaryCatalog>>,
    opened: OnceCell<OpenedKeyring>,
    pub(super) limited: OnceCell<Option<LimitedKey>>,
    token_source: TokenSource,
}

enum TokenSource {
    Session,
    /// For a command's second vault, which must not be sent the token for the first.
    Own(Option<Token>),
}

impl<'a> Vault<'a> {
    pub fn open(session: &'a Session) -> Result<Self> {
        let vault = Self::open_at(session, &chosen_location(session)?)?;
        if vault.ssh().is_some() {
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
        let temporary = TemporaryCatalog::for_bucket(url)?;
        let vault = Self::new(session, temporary.vault, url.into(), Kind::Bucket);
        Ok(Self { temporary: Some(temporary).into(), ..vault })
    }

    fn new(session: &'a Session, id: VaultId, location: PathBuf, kind: Kind) -> Self {
        let (temporary, opened, limited) = Default::default();
        Self { session, id, location, kind, temporary, opened, limited, token_source: TokenSource::Session }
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

    /// Its folder, if that is on this machine.
    pub fn folder(&self) -> Option<&Folder> {
        if let Kind::Folder(folder) = &self.kind { Some(folder) } else { None }
    }

    pub fn ssh(&self) -> Option<&Link> {
        if let Kind::Ssh(link) = &self.kind { Some(link) } else { None }
    }

    /// Otherwise whoever can open it is its owner.
    pub fn takes_tokens(&self) -> bool {
        match &self.kind {
            Kind::Folder(_) | Kind::Bucket => false,
            Kind::Ssh(link) => link.access() != Access::Full,
            Kind::Api => true,
        }
    }

    /// Whether something runs its upkeep and its checks for alerts without being asked.
    pub fn looks_after_itself(&self) -> bool {
        matches!(self.kind, Kind::Api)
    }

    /// Makes this a command's second vault, which never sees the token that was given for the first.
    pub fn with_token(self, token: Option<Token>) -> Self {
        Self { token_source: TokenSource::Own(token), ..self }
    }

    /// The first time, `check` says whether a folder's own catalog will do.
    fn temporary_catalog(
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

    pub fn client_with(&self, token: Token) -> Client {
        if let Some(Some(temporary)) = self.temporary.get() {
            return temporary.client(self.session);
        }
        match &self.kind {
            Kind::Folder(folder) => self.session.client(InProcessTransport::new(folder, Some(token))),
            Kind::Ssh(link) => self.session.client(SshTransport::new(link, self.id, Some(token))),
            Kind::Bucket | Kind::Api => self.session.client(Http::new(&self.location.to_string_lossy(), token)),
        }
    }

    /// As the folder's owner, or with the token that the user gave.
    pub(super) fn given_client(&self) -> Result<Option<Client>> {
        if let Some(temporary) = self.temporary_catalog(Folder::check_rows)? {
            return temporary.rebuild(self.session).map(|_| Some(temporary.client(self.session)));
        }
        match &self.kind {
            Kind::Folder(folder) => Ok(Some(self.session.client(InProcessTransport::new(folder, None)))),
            Kind::Ssh(link) if !self.takes_tokens() => {
                Ok(Some(self.session.client(SshTransport::new(link, self.id, None))))
            }
            _ => Ok(self.given_token()?.map(|token| self.client_with(token))),
        }
    }

    fn given_token(&self) -> Result<Option<Token>> {
        match &self.token_source {
            TokenSource::Session => self.session.given_token(),
            TokenSource::Own(token) => Ok(token.clone()),
        }
    }

    /// The admin token of this machine's login, which takes the passphrase.
    fn login_token(&self) -> Result<Option<Token>> {
        let Some(login) = self.session.home.login(self.id)? else { return Ok(None) };
        let token = self.opened(&self.client_with(login.unlock))?.keyring.open_token(&login.admin);
        token.map(Some).context("this machine's login does not open; run `holdfast login` again")
    }

    /// The digest of the token that an administrator's calls are made with. A folder takes none.
    pub fn token_in_use(&self) -> Result<Option<Digest>> {
        if !self.takes_tokens() {
            return Ok(None);
        }
        let token = self.given_token()?.map_or_else(|| self.login_token(), |given| Ok(Some(given)))?;
        Ok(token.map(|token| token.digest()))
    }

    pub fn enrolment(&self) -> Result<Option<Enrolment>> {
        self.session.home.enrolment(self.id)
    }

    /// The host that this machine is enrolled as.
    pub fn this_host(&self) -> Result<Option<HostId>> {
        Ok(self.enrolment()?.map(|enrolment| enrolment.host.id))
    }

    /// A client that can list snapshots, without the passphrase.
    pub fn lister(&self) -> Result<Client> {
        if let Some(client) = self.given_client()? {
            return Ok(client);
        }
        if let Some(login) = self.session.home.login(self.id)? {
            return Ok(self.client_with(login.unlock));
        }
        let enrolment = self.enrolment()?.ok_or_else(|| denied("this machine is not enrolled in the vault"))?;
        Ok(self.client_with(enrolment.token))
    }

    /// A client that can read or manage the vault, as far as its token's role allows.
    pub fn admin(&self) -> Result<Client> {
        if let Some(client) = self.privileged()? {
            return Ok(client);
        }
        match self.limited_key()? {
            Some(key) => Ok(key.client.clone()),
            None if self.ssh().is_some_and(|link| link.access() == Access::WriteOnly) => {
                let refusal =
                    "this machine's SSH key may only add backups; use one that has full access to the account";
                Err(Error::NoCredentials(refusal.to_owned()).into())
            }
            None if self.enrolment()?.is_some() => Err(denied("this machine may only add backups")),
            None => Err(denied("this machine is not enrolled in the vault")),
        }
    }

    /// With the rights that the user gave, or else those of this machine's login.
    pub(crate) fn privileged(&self) -> Result<Option<Client>> {
        if let Some(client) = self.given_client()? {
            return Ok(Some(client));
        }
        Ok(self.login_token()?.map(|token| self.client_with(token)))
    }

    /// Like [`Self::admin`], but it fails at once if the vault can only be read.
    pub fn writer(&self) -> Result<Client> {
        if let Some(temporary) = self.temporary_catalog(Folder::check_rows)? {
            bail!("{}", temporary.reason);
        }
        self.admin()
    }

    /// Whether it is read from its objects alone. That is known only once a client has been made.
    pub fn has_temporary_catalog(&self) -> bool {
        matches!(self.temporary.get(), Some(Some(_)))
    }

    /// This too is known only once a client has been made.
    pub fn is_read_only(&self) -> bool {
        self.has_temporary_catalog() || self.folder().is_some_and(Folder::is_read_only)
    }

    /// Tells the vault of a restore drill that has succeeded, unless the vault can only be read.
    pub fn record_drill(&self, reader: &Reader, kind: DrillKind, snapshots: u64) {
        if !self.is_read_only()
            && !reader.is_limited()
            && snapshots > 0
            && let Err(error) = reader.client.call(&RecordDrill { kind, snapshots })
        {
            self.session.report.warn(format!("this could not be recorded as a restore drill: {error}"));
        }
    }

    /// Opens the keyring. The passphrase is asked for and stretched only the first time.
    pub fn opened(&self, client: &Client) -> Result<&OpenedKeyring> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        // A damaged enrolment must not stand in the way of a restore.
        let pinned = self.enrolment().ok().flatten().map(|enrolment| enrolment.keys);
        keyring::open(self.session, client, pinned.as_ref()).map(|opened| self.opened.get_or_init(|| opened))
    }

    pub fn keyring(&self, admin: &Client) -> Result<Keyring> {
        Ok(self.opened(admin)?.keyring.clone())
    }

    pub fn reader(&self) -> Result<Arc<Reader>> {
        if let Some(key) = self.limited_key()? {
            return Ok(Reader::new(key.client.clone(), key.keys.clone()));
        }
        let client = self.admin()?;
        let keyring = self.keyring(&client)?;
        Ok(Reader::new(client, keyring))
    }

    /// The means to rewrite stored frames, which takes the passphrase.
    pub fn key_holder(&self, admin: &Client) -> Result<KeyHolder> {
        Ok(KeyHolder::new(admin.clone(), self.keyring(admin)?, self.session.workers())?)
    }
}

fn denied(reason: &str) -> anyhow::Error {
    Error::NoCredentials(format!("{reason}; give a token in HOLDFAST_TOKEN or --token-file, or use --stack")).into()
}
