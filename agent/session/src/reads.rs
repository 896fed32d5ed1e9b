//! Telling the vault who reads which snapshot, for its reports.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use holdfast_engine::Client;
use holdfast_protocol::api::{ReadKind, RecordRead, SnapshotRef};

const PATIENCE: Duration = Duration::from_secs(2);

/// Nothing may stand in the way of a restore. So this cannot fail, and after [`PATIENCE`] the call goes on by itself.
pub fn record(client: &Client, snapshot: SnapshotRef, kind: ReadKind) {
    let mut client = client.clone();
    client.retry_for = client.retry_for.min(PATIENCE / 2);
    let (finished, wait) = mpsc::channel::<()>();
    let call = move || {
        if let Err(error) = client.call(&RecordRead { snapshot, kind }) {
            tracing::info!(code = ?error.code(), "the vault did not record the read");
        }
        drop(finished);
    };
    if thread::Builder::new().spawn(call).is_ok() {
        let _ = wait.recv_timeout(PATIENCE);
    }
}
