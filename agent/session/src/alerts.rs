//! Reading a vault's alerts.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_protocol::HostId;
use holdfast_protocol::api::{Alert, ListAlerts};

/// Oldest first. With `ended`, each host's last ended alert of each kind is among them.
pub fn list(client: &Client, ended: bool) -> Result<Vec<Alert>> {
    let mut all = client.pages(|after| ListAlerts { ended, after }, |page| (page.alerts, page.next))?;
    all.sort_by_key(|alert| alert.raised);
    Ok(all)
}

/// Like [`list`], for only the rewrite and collapse alerts of one host, which are those that a release ends.
pub fn holding(client: &Client, host: HostId, ended: bool) -> Result<Vec<Alert>> {
    let mut all = list(client, ended)?;
    all.retain(|alert| alert.host.id == host && alert.cause.holds_before().is_some());
    Ok(all)
}
