//! The opened vault, as all requests share it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use holdfast_engine::browse::{Browser, Item, Tree};
use holdfast_engine::keys::ReadKeys;
use holdfast_engine::tree::{Root, TreePath};
use holdfast_engine::{Client, Reader, Report, Workers};
use holdfast_plumbing::location::is_bucket;
use holdfast_plumbing::lock;
use holdfast_protocol::api::{Alert, ErrorCode, GetVault, IsKept, ListSnapshots, ListedSnapshot, SnapshotRef};
use holdfast_protocol::{HostId, SnapshotId, Token, VaultId};
use holdfast_session::Session;
use holdfast_session::vault::Vault;
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::names;
use crate::notes::Notes;
use crate::reopening::{LatestTransport, open_again};
use crate::session_thread::SessionThread;
use crate::setup::Setup;

/// Someone is looking at the page, and would rather see an error than wait.
const PAGE_RETRY_TIME: Duration = Duration::from_secs(10);
/// Only opening a bucket compares its catalog with all its records.
const REOPEN_BUCKET_AFTER: Duration = Duration::from_secs(3600);

pub struct OpenVault {
    pub location: String,
    /// Why the vault can only be read, if so.
    pub read_only: Option<String>,
    pub reader: Arc<Reader>,
    pub browser: Browser,
    pub workers: Workers,
    pub setup: Setup,
    id: VaultId,
    path: PathBuf,
    session: SessionThread,
    /// `None` unless the control plane runs in this process.
    latest: Option<Arc<LatestTransport>>,
    /// When the vault was last opened, if it is a bucket whose own catalog has worked since.
    bucket_opened: Mutex<Option<Instant>>,
    /// The token of the limited key that the console was opened with, if it was.
    limited_token: Option<Token>,
    /// How long the user lets a failing request be retried.
    retry_for: Duration,
    keys: ReadKeys,
    /// The last listing of each host that has been looked at.
    hosts: Mutex<HashMap<HostId, Arc<Vec<ListedSnapshot>>>>,
}

/// A path in a snapshot.
#[derive(Deserialize)]
pub struct SnapshotPath {
    pub host: HostId,
    pub snapshot: SnapshotId,
    #[serde(deserialize_with = "names::deserialize_path")]
    pub path: TreePath,
}

impl OpenVault {
    pub fn open(session: &Session, thread: SessionThread) -> anyhow::Result<Self> {
        let vault = Vault::open(session)?;
        let (mut client, keys, limited_token) = match vault.limited_key()? {
            Some(key) => (key.client.clone(), key.keys.clone(), Some(key.token())),
            None => {
                let client = vault.admin()?;
                let keys = vault.keyring(&client)?.into();
                (client, keys, None)
            }
        };
        let read_only = vault.writer().err().map(|reason| reason.to_string());
        let location = vault.location.to_string_lossy().into_owned();
        let latest = (vault.folder().is_some() || is_bucket(&location)).then(|| LatestTransport::insert(&mut client));
        let setup = Setup::find(session, &vault, &client, read_only.as_deref())?;
        if let Some(link) = vault.ssh() {
            link.leave_alone();
        }
        let retry_for = client.retry_for;
        client.retry_for = retry_for.min(PAGE_RETRY_TIME);
        let workers = session.workers();
        let reader = Reader::new(client, keys.clone());
        Ok(Self {
            location,
            read_only,
            browser: Browser::new(&reader, &workers, Browser::DEFAULT_CACHE_BYTES),
            hosts: Mutex::default(),
            reader,
            workers,
            setup,
            id: vault.id,
            path: vault.location.clone(),
            session: thread,
            latest,
            bucket_opened: Mutex::new(vault.bucket().map(|_| Instant::now())),
            limited_token,
            retry_for,
            keys,
        })
    }

    /// Runs a short task on the thread that has the session.
    pub fn with_session<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Session) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.session.run(task)?)
    }

    /// Runs a short task on the vault as a command would find it now.
    pub fn with_fresh_vault<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Vault) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (path, id) = (self.path.clone(), self.id);
        self.with_session(move |session| task(&open_again(session, &path, id)?))
    }

    /// Fails where a command would fail to open the vault. Otherwise later calls see what a command would see.
    pub fn catch_up(&self) -> Result<()> {
        let Some(latest) = &self.latest else { return Ok(()) };
        if self.is_bucket_current()? {
            return Ok(());
        }
        *lock(&self.bucket_opened) = None;
        let token = self.limited_token.clone();
        let (client, is_bucket) = self.with_fresh_vault(move |vault| {
            let owner = vault.writer()?;
            Ok((token.map_or(owner, |token| vault.client_with(token)), vault.bucket().is_some()))
        })?;
        latest.follow(&client);
        *lock(&self.bucket_opened) = is_bucket.then(Instant::now);
        Ok(())
    }

    /// A bucket's catalog follows its journal by itself, and fails once that is lost, begun anew or another vault's.
    fn is_bucket_current(&self) -> Result<bool> {
        let Some(opened) = *lock(&self.bucket_opened) else { return Ok(false) };
        match self.client().call(&GetVault {}) {
            Ok(_) => Ok(opened.elapsed() < REOPEN_BUCKET_AFTER),
            // Opening it would wait out the outage, and hold up the session's thread.
            Err(error) if error.code() == Some(ErrorCode::Unavailable) => Err(error.into()),
            Err(_) => Ok(false),
        }
    }

    pub fn client(&self) -> &Client {
        &self.reader.client
    }

    /// For a long job, which has its own counters and outlasts an outage as a command would.
    pub fn reader_for_job(&self, notes: &Arc<Notes>) -> Arc<Reader> {
        let mut client = self.client().clone();
        client.report = Report::new(notes.clone());
        client.retry_for = self.retry_for;
        Reader::new(client, self.keys.clone())
    }

    /// A host's snapshots as they are now, oldest first, with those in the trash.
    pub fn snapshots_of(&self, host: HostId) -> Result<Arc<Vec<ListedSnapshot>>> {
        Ok(self.history_of(host)?.0)
    }

    /// Like [`Self::snapshots_of`], with the host's rewrite and collapse alerts, open or released.
    pub fn history_of(&self, host: HostId) -> Result<(Arc<Vec<ListedSnapshot>>, Vec<Alert>)> {
        let (mut all, mut incidents) = (Vec::new(), Vec::new());
        self.client().each_page(
            |after| ListSnapshots::new(Some(host), after),
            |page| {
                all.extend(page.snapshots);
                if !page.incidents.is_empty() {
                    incidents = page.incidents;
                }
                Ok(page.next)
            },
        )?;
        all.retain(|listed| !self.reader.is_limited() || self.reader.covers(&listed.snapshot));
        all.sort_by_key(|listed| (listed.snapshot.order(), listed.snapshot.id));
        let all = Arc::new(all);
        lock(&self.hosts).insert(host, Arc::clone(&all));
        Ok((all, incidents))
    }

    /// The host's last listing will do for a snapshot that the vault still keeps. A purge may have replaced it since.
    pub fn root(&self, target: &SnapshotPath) -> Result<Root> {
        let snapshot = SnapshotRef { host: target.host, id: target.snapshot };
        let last = lock(&self.hosts).get(&target.host).cloned();
        let all = match last.filter(|all| all.iter().any(|listed| listed.snapshot.id == target.snapshot)) {
            Some(all) if self.client().call(&IsKept { snapshot })? => all,
            _ => self.snapshots_of(target.host)?,
        };
        let listed = all.iter().find(|listed| listed.snapshot.id == target.snapshot);
        let listed = listed
            .ok_or_else(|| Failure::not_found("this host has no such snapshot; it may have expired, or been purged"))?;
        Ok(self.reader.root(&listed.snapshot)?)
    }
}

pub fn stat(tree: &Tree, path: &TreePath) -> Result<Item> {
    tree.stat(path)?.ok_or_else(|| Failure::not_found(format!("this snapshot has no {path}")))
}
