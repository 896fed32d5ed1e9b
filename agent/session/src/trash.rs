//! Bringing snapshots back from the trash.

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_protocol::api::{SnapshotRef, Undelete};

/// A large snapshot takes several calls, since each renews only so many locks.
pub fn undelete(admin: &Client, snapshot: SnapshotRef) -> Result<()> {
    while !admin.call(&Undelete { snapshot }).with_context(|| format!("cannot undelete {:.8}", snapshot.id))?.done {}
    Ok(())
}
