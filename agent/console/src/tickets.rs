//! Making, listing and revoking tickets.

use std::sync::Arc;

use anyhow::Context as _;
use axum::http::StatusCode;
use holdfast_engine::share::{self, Options, Subject};
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{RevokeTicket, TicketInfo, TicketState};
use holdfast_session::tickets;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::names;
use crate::selection::{Selection, SelectionRequest};
use crate::vault::OpenVault;

#[derive(Deserialize)]
pub struct ShareRequest {
    #[serde(flatten)]
    selection: SelectionRequest,
    lifetime: Seconds,
    name: Option<String>,
}

/// A change to a temporary catalog would vanish with this process.
fn check_writable(vault: &OpenVault) -> Result<()> {
    vault.read_only.as_ref().map_or(Ok(()), |reason| Err(Failure::new(StatusCode::CONFLICT, reason)))
}

pub fn share(vault: &OpenVault, ShareRequest { selection, lifetime, name }: ShareRequest) -> Result<Value> {
    check_writable(vault)?;
    tickets::check_location(&vault.location)
        .map_err(|refusal| Failure::new(StatusCode::CONFLICT, refusal.to_string()))?;
    let selection = Selection::open(vault, &selection)?;
    let notes = Arc::default();
    let reader = vault.reader_for_job(&notes);
    selection.report_gaps(&reader.client.report);
    let Selection { snapshot, item, only, .. } = selection;
    let options = Options { path: item.path, only, lifetime, name, location: vault.location.clone() };
    let (ticket, info) =
        share::share(&reader, &vault.workers, &snapshot.root, options).context("no ticket was made")?;
    let stats = reader.client.report.counters.stats();
    Ok(json!({
        "code": *ticket.code(), "expires": info.expires, "files": stats.files, "bytes": stats.bytes,
        "missed": notes.remarks().missed,
    }))
}

/// Without those that are unfinished, which nobody has been given.
pub fn list(vault: &OpenVault) -> Result<Value> {
    let describe = |ticket: &TicketInfo| {
        let mut json = json!(ticket);
        json["subject"] = json!(Subject::open(&vault.reader, ticket).map(|subject| {
            let paths = Vec::from_iter(subject.paths().map(|path| names::encode(&path.to_slashes())));
            json!({"paths": paths, "count": subject.count, "files": subject.files, "bytes": subject.bytes})
        }));
        json
    };
    let all = tickets::all(vault.client())?;
    Ok(all.iter().filter(|ticket| ticket.state != TicketState::Unfinished).map(describe).collect())
}

pub fn revoke(vault: &OpenVault, call: RevokeTicket) -> Result<Value> {
    check_writable(vault)?;
    Ok(json!(vault.client().call(&call)?))
}
