//! Making, listing and revoking tickets.

use std::sync::Arc;

use anyhow::Context as _;
use axum::http::StatusCode;
use holdfast_engine::share::{self, Options};
use holdfast_protocol::Seconds;
use holdfast_protocol::api::RevokeTicket;
use holdfast_session::tickets;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::vault::{OpenVault, SnapshotPath};

#[derive(Deserialize)]
pub struct ShareRequest {
    #[serde(flatten)]
    target: SnapshotPath,
    lifetime: Seconds,
    name: Option<String>,
}

/// A change to a temporary catalog would vanish with this process.
fn check_writable(vault: &OpenVault) -> Result<()> {
    vault.read_only.as_ref().map_or(Ok(()), |reason| Err(Failure::new(StatusCode::CONFLICT, reason)))
}

pub fn share(vault: &OpenVault, ShareRequest { target, lifetime, name }: ShareRequest) -> Result<Value> {
    check_writable(vault)?;
    tickets::check_location(&vault.location)
        .map_err(|refusal| Failure::new(StatusCode::CONFLICT, refusal.to_string()))?;
    let root = vault.root(&target)?;
    let reader = vault.reader_for_job(&Arc::default());
    let options = Options { path: target.path, lifetime, name, location: vault.location.clone() };
    let (ticket, info) = share::share(&reader, &vault.workers, &root, options).context("no ticket was made")?;
    let stats = reader.client.report.counters.stats();
    Ok(json!({"code": *ticket.code(), "expires": info.expires, "files": stats.files, "bytes": stats.bytes}))
}

pub fn list(vault: &OpenVault) -> Result<Value> {
    Ok(json!(tickets::all(vault.client())?))
}

pub fn revoke(vault: &OpenVault, call: RevokeTicket) -> Result<Value> {
    check_writable(vault)?;
    Ok(json!(vault.client().call(&call)?))
}
