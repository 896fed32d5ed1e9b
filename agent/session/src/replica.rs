//! Finding or creating the vault that a copy goes to.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_engine::Client;
use holdfast_local::Folder;
use holdfast_plumbing::location::{as_ssh_url, as_url, is_bucket, is_folder};
use holdfast_plumbing::text;
use holdfast_protocol::api::{self, CreateVault, GetKeyring, GetPolicy, GetVault};
use holdfast_protocol::records::{LockMode, Settings};
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{Seconds, Token, VaultId};

use crate::create;
use crate::error::{Error, is_no_vault};
use crate::session::Session;
use crate::vault::{self, Vault};

const NO_TOKEN: &str = "give a token for the replica in HOLDFAST_TO_TOKEN or --to-token-file, or use --to-stack";
const BUNDLE_BYTES: u32 = 128 << 20;

pub struct Replica {
    /// A folder or a URL. A new replica on a stack needs none.
    pub location: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub stack: Option<String>,
    /// Whether to create it if it is not there. The other fields are only for that.
    pub may_create: bool,
    /// Create it even where a disk seems to be missing.
    pub on_this_disk: bool,
    /// `None` takes the source's.
    pub lock: Option<Seconds>,
    /// `None` takes the source's.
    pub lock_mode: Option<LockMode>,
    pub storage_class: Option<StorageClass>,
    /// The size of the objects in which Deep Archive's packs are joined.
    pub pack_size: Option<u32>,
    /// In per cent.
    pub parity: Option<u8>,
}

impl Replica {
    /// The source's credentials are never sent to the replica, which may be another's server.
    pub fn open<'a>(
        &self,
        session: &'a Session,
        source: &Client,
        on_created: impl FnOnce(&Vault) -> Result<()>,
    ) -> Result<Vault<'a>> {
        let stack = self.stack.as_deref().map(holdfast_aws::find_stack).transpose()?;
        let token = match (&self.token_file, &stack) {
            (Some(path), _) => Some(Token::new(&text::read_secret(path)?)),
            (None, Some(stack)) => Some(Token::new(&stack.token)),
            (None, None) => text::variable("HOLDFAST_TO_TOKEN")?.map(|token| Token::new(&token)),
        };
        let to =
            self.location.as_deref().or(stack.as_ref().map(|stack| Path::new(&stack.api))).unwrap_or(Path::new(""));
        let url = as_url(to);
        let needs_no_token = is_folder(to) || url.is_some_and(is_bucket);
        if needs_no_token && (stack.is_some() || to.as_os_str().is_empty()) {
            return Err(Error::InvalidSetting(
                "--to takes a folder, s3://BUCKET/PREFIX or a vault's URL, and with --to-stack only a URL".to_owned(),
            )
            .into());
        }
        let has_credentials = |vault: &Vault| {
            Ok::<_, anyhow::Error>(token.is_some() || !vault.takes_tokens() || session.home.login(vault.id)?.is_some())
        };
        let is_new = |error: &anyhow::Error| self.may_create && is_no_vault(error);
        let opened = match Vault::open_at(session, to) {
            Ok(vault) if has_credentials(&vault)? => Ok(vault.with_token(token)),
            Ok(_) => Err(Error::NoCredentials(NO_TOKEN.to_owned()).into()),
            Err(error) if is_new(&error) && !needs_no_token && token.is_none() => {
                Err(Error::NoCredentials(NO_TOKEN.to_owned()).into())
            }
            Err(error) if is_new(&error) => {
                let vault = self.create(session, source, to, token)?;
                on_created(&vault).map(|()| vault)
            }
            Err(error) if is_folder(to) && is_no_vault(&error) => Err(Error::NoVault(format!(
                "there is no replica at {to:?}; check the path and that its disk is mounted, or add --init to make one"
            ))
            .into()),
            Err(error) => Err(error).context("cannot open the replica"),
        }?;
        if opened.folder().is_some() {
            vault::disk::remember(&session.home, &opened.location);
        }
        Ok(opened)
    }

    /// A new replica's settings, given the source's `own`.
    fn settings(&self, own: Settings) -> Result<Settings> {
        let lock_mode = self.lock_mode.unwrap_or(own.lock_mode);
        let storage_class = self.storage_class.unwrap_or_default();
        let mut settings = Settings { lock: self.lock.unwrap_or(own.lock), lock_mode, storage_class, ..own };
        settings.pack_bytes = match self.pack_size {
            size if settings.takes_bundles() => size.unwrap_or(BUNDLE_BYTES),
            Some(_) => {
                return Err(Error::InvalidSetting(
                    "--pack-size is for deep-archive; in other classes a copy joins no packs".to_owned(),
                )
                .into());
            }
            None if own.takes_bundles() => Settings::default().pack_bytes,
            None => own.pack_bytes,
        };
        settings.check().map_err(Error::InvalidSetting)?;
        Ok(settings)
    }

    /// `to` is a folder, a bucket, or the URL of a stack's or a server's API.
    fn create<'a>(&self, session: &'a Session, source: &Client, to: &Path, token: Option<Token>) -> Result<Vault<'a>> {
        let own = source.call(&GetVault {})?.config.settings;
        let keyring = source.call(&GetKeyring {})?;
        let policy = source.call(&GetPolicy { host: None })?;
        let settings = self.settings(own)?;
        create::check_class(session, &settings, is_folder(to))?;
        let id = VaultId(SystemClock.random().to_be_bytes());
        let vault = match as_url(to) {
            Some(url) if as_ssh_url(to).is_some() => Vault::new_over_ssh(session, url, id, self.on_this_disk)?,
            Some(_) if self.parity.is_some() => {
                return Err(Error::InvalidSetting("--parity needs a folder as --to".to_owned()).into());
            }
            Some(url) if is_bucket(url) => create::in_bucket(session, url, id, &settings)?,
            Some(api) => Vault::open_at(session, api::vault_url(api, id).as_ref())?,
            None => {
                if !self.on_this_disk {
                    vault::disk::check_mounted(&session.home, to, "copy --init")?;
                }
                Vault::in_folder(session, to, Folder::create(to, id)?)?
            }
        };
        if let (Some(percent), Some(_)) = (self.parity, vault.folder()) {
            Folder::keep_parity(to, percent)?;
        }
        if self.stack.is_some() {
            create::warn_of_locks(session, &settings);
        }
        let vault = vault.with_token(token);
        let owner = vault.admin().context("cannot create the replica")?;
        owner.call(&CreateVault { settings, keyring, policy: (!policy.inherited).then_some(policy.policy) })?;
        if let (Some(_), Some(link)) = (self.parity, vault.ssh()) {
            link.repair(self.parity)?;
        }
        create::finish(&vault)?;
        Ok(vault)
    }
}

/// The vault that a repair or a purge reads from. It is never sent the token that was given for the one being changed.
pub fn open_other(session: &Session, location: &Path) -> Result<Client> {
    let token = text::variable("HOLDFAST_FROM_TOKEN")?.map(|token| Token::new(&token));
    Vault::open_at(session, location)?.with_token(token).admin()
}

/// A vault is a replica if its last snapshot came by a copy, or if it has never had a host.
pub fn is_replica(client: &Client) -> Result<bool> {
    let snapshots = client.snapshots()?.into_iter().map(|listed| listed.snapshot);
    Ok(match snapshots.max_by_key(|snapshot| snapshot.copied.unwrap_or(snapshot.time)) {
        Some(last) => last.copied.is_some(),
        None => client.hosts()?.is_empty(),
    })
}
