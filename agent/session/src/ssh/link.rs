//! The way to one folder on another machine, over however many connections it takes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use holdfast_engine::Error;
use holdfast_local::{Mended, ParityCheck};
use holdfast_plumbing::lock;
use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_ssh::{Access, Request, Welcome, greeting};
use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::process::{Launcher, Login};

/// So many may go missing before a connection counts as dead.
const HEARTBEATS_IN_A_STALL: u32 = 4;

pub struct Link {
    pub(super) launcher: Arc<Launcher>,
    /// What the far end said the first time.
    pub welcome: Welcome,
    /// How the last try to connect went, and how many have followed the first.
    latest: Mutex<Result<Arc<Connection>, ApiError>>,
    tries: AtomicU64,
    is_left_alone: AtomicBool,
}

/// The far end's own errors name paths on its machine.
fn ask<T: DeserializeOwned>(launcher: &Launcher, connection: &Connection, request: &Request) -> Result<T, ApiError> {
    let host = &launcher.address.host;
    let reply = connection.request(request, &[]).map_err(|error| match error.code {
        ErrorCode::Unavailable => error,
        code => ApiError::new(code, format!("on {host}: {error}")),
    })?;
    let senseless = |cause| ApiError::new(ErrorCode::Failed, format!("the reply from {host} makes no sense: {cause}"));
    serde_json::from_slice(&reply).map_err(senseless)
}

fn connect(launcher: &Arc<Launcher>, login: Login) -> Result<(Arc<Connection>, Welcome), ApiError> {
    let connection = Connection::open(launcher, login)?;
    let heartbeat_ms = (launcher.stall / HEARTBEATS_IN_A_STALL).as_millis() as u64;
    let hello = Request::Hello { version: greeting::VERSION, folder: launcher.address.folder.clone(), heartbeat_ms };
    let welcome = ask(launcher, &connection, &hello)?;
    Ok((Arc::new(connection), welcome))
}

impl Link {
    /// The first connection gets one try, as `ssh` itself gives it.
    pub(crate) fn connect(launcher: Launcher) -> Result<Self, Error> {
        let launcher = Arc::new(launcher);
        let (connection, welcome) = connect(&launcher, launcher.login)?;
        let (tries, is_left_alone) = Default::default();
        Ok(Self { launcher, welcome, latest: Mutex::new(Ok(connection)), tries, is_left_alone })
    }

    /// For a command that goes on asking while nobody watches its terminal. Later connections show no prompt, and none
    /// follows a refused login, since many servers shut out an address that keeps failing.
    pub fn leave_alone(&self) {
        self.is_left_alone.store(true, Relaxed);
    }

    pub fn host(&self) -> &str {
        &self.launcher.address.host
    }

    pub fn access(&self) -> Access {
        self.welcome.access
    }

    /// Connects again if need be. All who wait for that share its result, so that a dead peer is waited for only once.
    pub(super) fn connection(&self) -> Result<Arc<Connection>, ApiError> {
        let tries_before = self.tries.load(Relaxed);
        let mut latest = lock(&self.latest);
        let is_left_alone = self.is_left_alone.load(Relaxed);
        let needs_another = match &*latest {
            Ok(open) => open.has_ended(),
            Err(error) => !is_left_alone || error.code != ErrorCode::Unauthorized,
        };
        if needs_another && self.tries.load(Relaxed) == tries_before {
            let login = if is_left_alone { Login::Unattended } else { self.launcher.login };
            *latest = connect(&self.launcher, login).map(|(connection, _)| connection);
            self.tries.fetch_add(1, Relaxed);
        }
        latest.clone()
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        ask(&self.launcher, &*self.connection()?, request).map_err(Error::from)
    }

    /// The id of the folder's vault.
    pub fn open(&self) -> Result<VaultId, Error> {
        self.ask(&Request::Open)
    }

    /// Fails if the folder is no place for a new vault.
    pub fn check_new(&self, on_this_disk: bool) -> Result<(), Error> {
        self.ask(&Request::CheckNew { on_this_disk })
    }

    /// Mends the folder's records and replaces a damaged catalog, and keeps other recoveries waiting.
    pub fn prepare_recovery(&self) -> Result<Mended, Error> {
        self.ask(&Request::PrepareRecovery)
    }

    /// Has the far end mend its files from their parity. Also returns the paths that it mended, with the causes.
    pub fn repair(&self, parity: Option<u8>) -> Result<(ParityCheck, Vec<(String, String)>), Error> {
        self.ask(&Request::Repair { parity })
    }
}
