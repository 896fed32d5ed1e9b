//! Looking up a vault's groups.

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_protocol::api::{ErrorCode, GroupInfo, ListGroups};

/// By name, removed ones included. A stack or a server from before there were groups has none.
pub fn all(client: &Client) -> Result<Vec<GroupInfo>> {
    let mut groups = match client.pages(|after| ListGroups { after }, |page| (page.groups, page.next)) {
        Err(error) if error.code() == Some(ErrorCode::NotFound) => Vec::new(),
        groups => groups?,
    };
    groups.sort_by(|a, b| a.group.name.cmp(&b.group.name));
    Ok(groups)
}

/// The group that has this name, and has not been removed.
pub fn find(client: &Client, name: &str) -> Result<GroupInfo> {
    let found = all(client)?.into_iter().find(|found| found.group.name == name && found.removed.is_none());
    found.with_context(|| format!("the vault has no group called {name}; `holdfast group list` lists them"))
}
