//! What each path leads to.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::middleware::{from_fn, map_request_with_state, map_response};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use holdfast_web::{Exchange, Json, blocking, log_request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::access::Access;
use crate::changes::{self, SnapshotHosts};
use crate::downloads::{self, Downloads};
use crate::failure::{Failure, Result};
use crate::folders::Folders;
use crate::restores::{self, Restores};
use crate::vault::OpenVault;
use crate::{actions, assets, fleet, guards, history, preview, search, tickets, versions};

/// What all requests share.
struct App {
    vault: OpenVault,
    folders: Folders,
    downloads: Downloads,
    snapshot_hosts: SnapshotHosts,
    restores: Restores,
}

pub fn router(access: Arc<Access>, vault: OpenVault, restores: Restores) -> Router {
    let (folders, downloads, snapshot_hosts) = Default::default();
    let signed_in = Router::new()
        .route("/api/fleet", call_without_arguments(fleet::overview))
        .route("/api/setup", call_without_arguments(|vault| Ok(json!(vault.setup))))
        .route("/api/hosts", call_without_arguments(fleet::hosts))
        .route("/api/ended-alerts", call_without_arguments(fleet::ended_alerts))
        .route("/api/run-report", call(|app, request| fleet::run_report(&app.vault, request)))
        .route("/api/hold", call(|app, request| actions::hold(&app.vault, request)))
        .route("/api/undelete", call(|app, request| actions::undelete(&app.vault, request)))
        .route("/api/release", call(|app, request| actions::release(&app.vault, request)))
        .route("/api/preview-revoke", call(|app, request| actions::preview_revoke(&app.vault, request)))
        .route("/api/revoke", call(|app, request| actions::revoke(&app.vault, request)))
        .route("/api/groups", call_without_arguments(actions::group_names))
        .route("/api/open-invitations", call_without_arguments(actions::open_invitations))
        .route("/api/preview-invite", call(|app, request| actions::preview_invite(&app.vault, request)))
        .route("/api/invite", call(|app, request| actions::invite(&app.vault, request)))
        .route("/api/missed", call(|app, request| history::missed(&app.vault, request)))
        .route("/api/growth", call_without_arguments(fleet::growth))
        .route("/api/host", call(|app, request| history::snapshots(&app.vault, request)))
        .route("/api/folder", call(|app, request| app.folders.page(&app.vault, request)))
        .route("/api/versions", call(|app, request| versions::list(&app.vault, request)))
        .route("/api/preview", call(|app, request| preview::preview(&app.vault, request)))
        .route("/api/search", long_call(search::search))
        .route("/api/snapshot-hosts", call(|app, request| app.snapshot_hosts.find(&app.vault, request)))
        .route("/api/changes", long_call(changes::compare))
        .route("/api/restore-folder", call_without_arguments(restores::suggest_folder))
        .route("/api/start-restore", call(|app, request| app.restores.start(&app.vault, request)))
        .route("/api/cancel-restore", call(|app, request| app.restores.cancel(request)))
        .route("/api/restore", call(|app, request| app.restores.get(&app.vault, request)))
        .route("/api/restores", call(|app, _: Value| app.restores.list(&app.vault)))
        .route("/api/download", call(|app, request| app.downloads.prepare(&app.vault, request)))
        .route("/api/download-outcome", call(|app, request| app.downloads.outcome(request)))
        .route("/api/share", call(|app, request| tickets::share(&app.vault, request)))
        .route("/api/tickets", call_without_arguments(tickets::list))
        .route("/api/revoke-ticket", call(|app, request| tickets::revoke(&app.vault, request)))
        .route("/api/{*unknown}", post(unknown_call))
        .route("/api/", post(unknown_call))
        .route_layer(map_request_with_state(Arc::clone(&access), guards::check_key_and_read_body));
    Router::new()
        .merge(signed_in)
        .route("/api/sign-in", post(sign_in).with_state(Arc::clone(&access)))
        .route(&format!("{}{{*token}}", downloads::PREFIX), get(send_download))
        .route(downloads::PREFIX, get(send_download))
        .fallback(assets::file)
        .layer(map_request_with_state(access, guards::check_origin_and_method))
        .layer(map_response(guards::add_security_headers))
        .layer(from_fn(log_request))
        .with_state(Arc::new(App { vault, folders, downloads, snapshot_hosts, restores }))
}

/// A route that gives the request's JSON to `answer`, on a thread that may block.
fn call<T: DeserializeOwned + 'static>(answer: fn(&App, T) -> Result<Value>) -> MethodRouter<Arc<App>> {
    post(move |State(app): State<Arc<App>>, body: Bytes| blocking(move || answer(&app, parse(&body)?).map(Json)))
}

fn call_without_arguments(answer: fn(&OpenVault) -> Result<Value>) -> MethodRouter<Arc<App>> {
    post(move |State(app): State<Arc<App>>| blocking(move || answer(&app.vault).map(Json)))
}

/// Like [`call`], for an answer that is streamed.
fn long_call<T: DeserializeOwned + 'static>(
    answer: fn(&OpenVault, T, Exchange) -> Result<Response>,
) -> MethodRouter<Arc<App>> {
    post(move |State(app): State<Arc<App>>, exchange: Exchange, body: Bytes| {
        blocking(move || answer(&app.vault, parse(&body)?, exchange))
    })
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| Failure::bad_request(format!("the request makes no sense: {cause}")))
}

async fn unknown_call() -> Failure {
    Failure::not_found("there is no such call")
}

async fn sign_in(State(access): State<Arc<Access>>, headers: HeaderMap) -> Result<Json> {
    Ok(Json(json!({"key": access.sign_in(&headers)?.reveal()})))
}

async fn send_download(State(app): State<Arc<App>>, exchange: Exchange, uri: Uri) -> Result<Response> {
    app.downloads.send(uri.path().strip_prefix(downloads::PREFIX).unwrap_or_default(), exchange)
}
