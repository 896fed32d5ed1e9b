//! Opening a folder or a bucket again, as each command does.
//!
//! Its control plane runs in this process, and would otherwise go on answering from a catalog that has been deleted,
//! replaced, unplugged or left behind.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use holdfast_engine::{Client, Transport};
use holdfast_plumbing::lock;
use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ApiError, Signed};
use holdfast_session::Session;
use holdfast_session::vault::Vault;

/// It fails if another vault has taken the place of the one with this id.
pub fn open_again<'a>(session: &'a Session, location: &Path, id: VaultId) -> Result<Vault<'a>> {
    let vault = Vault::open_at(session, location)?;
    ensure!(
        vault.id == id,
        "{} now holds another vault than this console opened; check which disk is mounted there",
        location.display()
    );
    Ok(vault)
}

/// The transport of the latest opening.
pub struct LatestTransport(Mutex<Arc<dyn Transport>>);

impl LatestTransport {
    /// Puts itself between `client` and its transport.
    pub fn insert(client: &mut Client) -> Arc<Self> {
        let latest = Arc::new(Self(Mutex::new(client.transport())));
        let mut following = Client::new(latest.clone(), Arc::clone(&client.report));
        following.retry_for = client.retry_for;
        following.scratch_folder = client.scratch_folder.take();
        *client = following;
        latest
    }

    pub fn follow(&self, client: &Client) {
        *lock(&self.0) = client.transport();
    }

    fn current(&self) -> Arc<dyn Transport> {
        Arc::clone(&lock(&self.0))
    }
}

impl Transport for LatestTransport {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        self.current().call(name, body)
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        self.current().put(to, parts)
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.current().get(from, range)
    }

    fn is_local(&self) -> bool {
        self.current().is_local()
    }
}
