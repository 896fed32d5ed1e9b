//! The opened vault, as all requests share it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_engine::browse::{Browser, Item, Tree};
use holdfast_engine::keys::Keyring;
use holdfast_engine::tree::{Root, TreePath};
use holdfast_engine::{Client, Reader, Report, Workers};
use holdfast_plumbing::lock;
use holdfast_protocol::api::{IsKept, ListSnapshots, ListedSnapshot, SnapshotRef};
use holdfast_protocol::{HostId, SnapshotId};
use holdfast_session::Session;
use holdfast_session::vault::Vault;
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::names;
use crate::notes::Notes;

/// Someone is looking at the page, and would rather see an error than wait.
const PAGE_RETRY_TIME: Duration = Duration::from_secs(10);

pub struct OpenVault {
    pub location: String,
    /// Why the vault can only be read, if so.
    pub read_only: Option<String>,
    pub reader: Arc<Reader>,
    pub browser: Browser,
    pub workers: Workers,
    /// How long the user lets a failing request be retried.
    retry_for: Duration,
    keyring: Keyring,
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
    pub fn open(session: &Session) -> anyhow::Result<Self> {
        let vault = Vault::open(session)?;
        let (mut client, read_only) = match vault.writer() {
            Ok(client) => (client, None),
            Err(reason) => (vault.admin()?, Some(reason.to_string())),
        };
        let keyring = vault.keyring(&client)?;
        let retry_for = client.retry_for;
        client.retry_for = retry_for.min(PAGE_RETRY_TIME);
        let workers = session.workers();
        let reader = Reader::new(client, keyring.clone());
        Ok(Self {
            location: vault.location.to_string_lossy().into_owned(),
            read_only,
            browser: Browser::new(&reader, &workers, Browser::DEFAULT_CACHE_BYTES),
            hosts: Mutex::default(),
            reader,
            workers,
            retry_for,
            keyring,
        })
    }

    pub fn client(&self) -> &Client {
        &self.reader.client
    }

    /// For a long job, which has its own counters and outlasts an outage as a command would.
    pub fn reader_for_job(&self, notes: &Arc<Notes>) -> Arc<Reader> {
        let mut client = self.client().clone();
        client.report = Report::new(notes.clone());
        client.retry_for = self.retry_for;
        Reader::new(client, self.keyring.clone())
    }

    /// A host's snapshots as they are now, oldest first, with those in the trash.
    pub fn snapshots_of(&self, host: HostId) -> Result<Arc<Vec<ListedSnapshot>>> {
        let call = |after| ListSnapshots::new(Some(host), after);
        let mut all = self.client().pages(call, |page| (page.snapshots, page.next))?;
        all.sort_by_key(|listed| (listed.snapshot.order(), listed.snapshot.id));
        let all = Arc::new(all);
        lock(&self.hosts).insert(host, Arc::clone(&all));
        Ok(all)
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
