//! The page's files, inside the binary.

use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::failure::{Failure, Result};

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../page", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "/actions/button.js",
    "/actions/invite.js",
    "/actions/release.js",
    "/actions/revoke.js",
    "/actions/snapshots.js",
    "/api.js",
    "/changes/report.js",
    "/changes/view.js",
    "/clicks.js",
    "/dom.js",
    "/files/actions.js",
    "/files/crumbs.js",
    "/files/details.js",
    "/files/download.js",
    "/files/folder.js",
    "/files/grid.js",
    "/files/keeper.js",
    "/files/pages.js",
    "/files/picker.js",
    "/files/preview.js",
    "/files/restore.js",
    "/files/rows.js",
    "/files/selection.js",
    "/files/series.js",
    "/files/share.js",
    "/files/target.js",
    "/files/versions.js",
    "/files/view.js",
    "/format.js",
    "/icon.svg",
    "/index.html",
    "/lines.js",
    "/main.js",
    "/parts/blocks.js",
    "/parts/chart.js",
    "/parts/command.js",
    "/parts/confirm.js",
    "/parts/dialog.js",
    "/parts/icons.js",
    "/parts/position.js",
    "/parts/remarks.js",
    "/parts/states.js",
    "/parts/table.js",
    "/redraw.js",
    "/refresh.js",
    "/restores/list.js",
    "/restores/outcome.js",
    "/restores/result.js",
    "/routes.js",
    "/runbooks/backups.js",
    "/runbooks/incident.js",
    "/runbooks/steps.js",
    "/runbooks/vault.js",
    "/setup.js",
    "/shortcuts.js",
    "/style/base.css",
    "/style/chart.css",
    "/style/dialog.css",
    "/style/files.css",
    "/style/parts.css",
    "/style/results.css",
    "/style/runbook.css",
    "/style/table.css",
    "/theme.js",
    "/views/alerts.js",
    "/views/concern.js",
    "/views/health.js",
    "/views/host.js",
    "/views/marks.js",
    "/views/missed.js",
    "/views/overview.js",
    "/views/problem.js",
    "/views/search.js",
    "/views/tickets.js",
];

pub async fn file(uri: Uri) -> Result<impl IntoResponse> {
    let path = uri.path();
    let wanted = if path == "/" { "/index.html" } else { path };
    let (_, text) =
        FILES.iter().find(|(path, _)| *path == wanted).ok_or_else(|| Failure::not_found("there is no such page"))?;
    let content_type = match wanted.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, content_type)], *text))
}
