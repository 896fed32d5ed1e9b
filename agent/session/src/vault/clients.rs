//! The least credential that a command needs for the vault, and a client that has it.

use anyhow::{Context as _, Result, bail};
use holdfast_engine::{Client, Http};
use holdfast_local::Folder;
use holdfast_protocol::{Digest, Token};

use super::kind::Kind;
use super::state::{TokenSource, Vault};
use crate::error::Error;
use crate::in_process::InProcessTransport;
use crate::ssh::{Access, SshTransport};

impl Vault<'_> {
    /// Makes this a command's second vault, which never sees the token that was given for the first.
    pub fn with_token(self, token: Option<Token>) -> Self {
        Self { token_source: TokenSource::Own(token), ..self }
    }

    pub fn client_with(&self, token: Token) -> Client {
        if let Some(Some(temporary)) = self.temporary.get() {
            return temporary.client(self.session);
        }
        match &self.kind {
            Kind::Folder(folder) => self.session.client(InProcessTransport::new(folder, Some(token))),
            Kind::Ssh(link) => self.session.client(SshTransport::new(link, self.id, Some(token))),
            Kind::Bucket(bucket) => bucket.client(self.session, Some(token)),
            Kind::ReadOnlyBucket | Kind::Api => self.session.client(Http::new(&self.location.to_string_lossy(), token)),
        }
    }

    /// As the owner of a folder or a bucket, or with the token that the user gave.
    pub(super) fn given_client(&self) -> Result<Option<Client>> {
        if let Some(temporary) = self.temporary_catalog(Folder::check_rows)? {
            return temporary.rebuild(self.session).map(|_| Some(temporary.client(self.session)));
        }
        match &self.kind {
            Kind::Folder(folder) => Ok(Some(self.session.client(InProcessTransport::new(folder, None)))),
            Kind::Bucket(bucket) => Ok(Some(bucket.client(self.session, None))),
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
}

fn denied(reason: &str) -> anyhow::Error {
    Error::NoCredentials(format!("{reason}; give a token in HOLDFAST_TOKEN or --token-file, or use --stack")).into()
}
