//! The scratch vault: making it, reaching it and erasing it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use holdfast_control::ports::{Clock, PortError, SystemClock};
use holdfast_engine::keys::{Keyring, Secret};
use holdfast_engine::{Client, Http, Transport};
use holdfast_local::{Folder, ScratchFolder};
use holdfast_protocol::api::{
    self, ApiError, Call, CreateScratchVault, EraseScratchVault, ErrorCode, GetVault, ScratchErased, Signed,
};
use holdfast_protocol::{Token, VaultId, paths};
use holdfast_session::Session;
use holdfast_session::ssh::{Link, SshTransport};
use holdfast_session::vault::{Vault, disk};

use crate::deadline::WithDeadline;
use crate::finding::Outcome;

/// Whoever runs this is waiting for the answer, and a failure is an answer.
const MOST_RETRY: Duration = Duration::from_secs(20);
/// A run that Ctrl-C left going has this many pauses to end in, so that its vault can be erased at once.
const ERASE_TRIES: u32 = 20;
const ERASE_PAUSE: Duration = Duration::from_millis(250);

enum Place<'a> {
    Remote { url: String, owner: Token },
    Ssh(Arc<Link>),
    Folder { vault: Box<Vault<'a>>, folder: Folder, scratch: ScratchFolder },
}

/// The place for a scratch vault. Its keys never leave this process.
pub struct Scratch<'a> {
    pub session: &'a Session,
    pub id: VaultId,
    pub keyring: Keyring,
    place: Place<'a>,
}

impl<'a> Scratch<'a> {
    fn new(session: &'a Session, id: VaultId, place: Place<'a>) -> Self {
        Self { session, id, keyring: Keyring::generate(Secret::random()).0, place }
    }

    /// On a stack or a server. Nothing is sent yet.
    pub fn at_url(session: &'a Session, server: &str, owner: Token) -> Result<Self> {
        let id = VaultId::scratch(SystemClock.random());
        let url = api::vault_url(server, id);
        Vault::open_at(session, url.as_ref())?;
        Ok(Self::new(session, id, Place::Remote { url, owner }))
    }

    pub fn over_ssh(session: &'a Session, link: Arc<Link>) -> Self {
        Self::new(session, VaultId::scratch(SystemClock.random()), Place::Ssh(link))
    }

    pub fn in_folder(session: &'a Session, path: &Path) -> Result<Self> {
        if !path.join(paths::CONFIG).exists() {
            // Otherwise this could pass on the disk that holds an empty mount point.
            disk::check_mounted(&session.home, path, "init")?;
        }
        if let Err(error) = ScratchFolder::remove_old(path) {
            session.report.warn(format!("cannot look for earlier scratch vaults in {}: {error}", path.display()));
        }
        let id = VaultId::scratch(SystemClock.random());
        let (scratch, folder) = ScratchFolder::create(path, id)?;
        let vault = Box::new(Vault::in_folder(session, &scratch.path, folder.clone())?);
        Ok(Self::new(session, id, Place::Folder { vault, folder, scratch }))
    }

    /// A client for one check, which it gives a limited time.
    pub fn client_with(&self, token: Token) -> Client {
        let mut client = match &self.place {
            Place::Remote { url, .. } => self.session.client(WithDeadline::new(Http::new(url, token))),
            Place::Ssh(link) => self.session.client(SshTransport::new(link, self.id, Some(token))),
            Place::Folder { vault, .. } => vault.client_with(token),
        };
        client.retry_for = client.retry_for.min(MOST_RETRY);
        client
    }

    pub fn owner(&self) -> Result<Client> {
        match &self.place {
            Place::Remote { owner, .. } => Ok(self.client_with(owner.clone())),
            Place::Ssh(link) => Ok(self.session.client(SshTransport::new(link, self.id, None))),
            Place::Folder { vault, .. } => vault.admin(),
        }
    }

    pub fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        Ok(self.owner()?.call(call)?)
    }

    /// Creates the vault, and returns whether its store has locks.
    pub fn create(&self) -> Result<bool> {
        if let Place::Ssh(link) = &self.place
            && link.open().is_err_and(|error| error.code() == Some(ErrorCode::NoVault))
        {
            // Otherwise this could pass on the disk that holds an empty mount point.
            link.check_new(false)?;
        }
        self.call(&CreateScratchVault { keyring: self.keyring.seal(1, Token::random().reveal())? })?;
        Ok(self.call(&GetVault {})?.locks)
    }

    /// Makes a signed PUT once, as a host would. To a host, finding the object there already is no error.
    pub fn put(&self, signed: &Signed, bytes: &[u8]) -> Result<(), ApiError> {
        match &self.place {
            Place::Remote { url, owner } => Http::new(url, owner.clone()).put(signed, &[bytes]),
            Place::Ssh(link) => SshTransport::new(link, self.id, None).put(signed, &[bytes]),
            Place::Folder { folder, .. } => match folder.put(signed, &[bytes]) {
                Ok(()) | Err(PortError::Conflict) => Ok(()),
                Err(error) => Err(ApiError::new(ErrorCode::Failed, error.to_string())),
            },
        }
    }

    /// Erases what can be erased now. It works after an interrupt too.
    pub fn erase(self, has_locks: bool) -> Result<Outcome> {
        match self.place {
            Place::Folder { vault, folder, scratch } => {
                drop((vault, folder));
                scratch.remove().with_context(|| format!("cannot remove {}", scratch.path.display()))?;
            }
            Place::Remote { .. } if has_locks => {
                return Ok(Outcome::skipped(
                    "the scratch vault is still locked; nothing else sees it, and the scheduled upkeep erases it once \
                     it is an hour old",
                ));
            }
            Place::Ssh(link) => erase_remote(&SshTransport::new(&link, self.id, None))?,
            Place::Remote { url, owner } => erase_remote(&Http::new(&url, owner))?,
        }
        Ok(Outcome::passed("the scratch vault is erased"))
    }
}

/// The session's clients hang up after an interrupt, so this uses the bare transport.
fn erase_remote(transport: &dyn Transport) -> Result<()> {
    for _ in 0..ERASE_TRIES {
        let erased: ScratchErased = serde_json::from_slice(&transport.call(EraseScratchVault::NAME, b"{}")?)?;
        if erased.gone {
            return Ok(());
        }
        std::thread::sleep(ERASE_PAUSE);
    }
    bail!("a run is still under way in the scratch vault")
}
