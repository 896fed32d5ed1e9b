//! A snapshot as the user names it: `latest` or the start of an id, perhaps with a path.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::{Result, bail};
use holdfast_engine::platform;
use holdfast_engine::tree::TreePath;
use holdfast_protocol::HostId;
use holdfast_protocol::api::ListedSnapshot;

use super::filter::Filter;
use crate::error::Error;

/// `latest` or the start of an id, and perhaps `:/a/path`.
#[derive(Clone)]
pub struct SnapshotSpec {
    /// `None` for the latest.
    prefix: Option<String>,
    pub path: TreePath,
    /// Tells `latest:/` from `latest`.
    pub has_path: bool,
}

impl SnapshotSpec {
    pub fn parse(text: OsString) -> Result<Self, String> {
        let mut parts = platform::name_bytes(&text).splitn(2, |&byte| byte == b':');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).trim().to_ascii_lowercase();
        let path = parts.next();
        let has_path = path.is_some();
        if name != "latest" && (name.is_empty() || !name.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            return Err("expected `latest` or the start of a snapshot's id; a path comes after it, as in latest:/home"
                .to_owned());
        }
        let path = absolute(path.unwrap_or(b"/"));
        let path = path.ok_or("the path after the colon must start with / or a drive, and have no `..` in it")?;
        Ok(Self { prefix: (name != "latest").then_some(name), path, has_path })
    }

    /// Like [`Self::parse`], where a path would mean nothing.
    pub fn parse_whole(text: OsString) -> Result<Self, String> {
        let spec = Self::parse(text)?;
        if spec.path.is_root() { Ok(spec) } else { Err("this acts on whole snapshots: leave out the path".to_owned()) }
    }

    pub fn latest(path: TreePath) -> Self {
        Self { prefix: None, has_path: !path.is_root(), path }
    }

    pub fn is_latest(&self) -> bool {
        self.prefix.is_none()
    }

    /// Picks from `all`, which is oldest first. An id also finds a snapshot in the trash.
    pub fn pick<'a>(
        &self,
        all: &'a [ListedSnapshot],
        filter: &Filter,
        this_host: Option<HostId>,
    ) -> Result<&'a ListedSnapshot> {
        let admitted = all.iter().filter(|listed| filter.admits(listed));
        let Some(prefix) = &self.prefix else {
            // A time, or the trash, must not turn this host's `latest` into another's.
            let own = all.iter().find(|own| Some(own.snapshot.host) == this_host && filter.admits_at_any_time(own));
            let is_meant = |listed: &&ListedSnapshot| {
                listed.trashed.is_none() && own.is_none_or(|own| own.snapshot.host_name == listed.snapshot.host_name)
            };
            return latest(&admitted.filter(is_meant).collect::<Vec<_>>(), this_host);
        };
        match admitted.filter(|listed| listed.snapshot.id.to_string().starts_with(prefix)).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => bail!("no snapshot's id starts with {prefix}; `holdfast snapshots` lists them"),
            ref several => {
                Err(Error::Ambiguous(format!("{} snapshots' ids start with {prefix}; give more digits", several.len()))
                    .into())
            }
        }
    }
}

/// The newest of the only host, or else of this one.
pub fn latest<'a>(listed: &[&'a ListedSnapshot], this_host: Option<HostId>) -> Result<&'a ListedSnapshot> {
    let hosts: BTreeSet<_> = listed.iter().map(|listed| listed.snapshot.host_name.as_str()).collect();
    match listed.iter().rfind(|listed| hosts.len() == 1 || Some(listed.snapshot.host) == this_host) {
        Some(latest) => Ok(latest),
        None if hosts.is_empty() => bail!("there is no such snapshot; `holdfast snapshots` lists them"),
        None => {
            let choices = Vec::from_iter(hosts).join(", ");
            Err(Error::Ambiguous(format!("`latest` could mean several hosts; add --host with one of: {choices}"))
                .into())
        }
    }
}

/// An absolute path in a snapshot.
pub fn tree_path(text: OsString) -> Result<TreePath, &'static str> {
    absolute(platform::name_bytes(&text)).ok_or("the path must start with / or a drive, and have no `..` in it")
}

fn absolute(path: &[u8]) -> Option<TreePath> {
    let parsed = if path.starts_with(b"/") { Some(TreePath::from_slashes(path)) } else { TreePath::from_windows(path) };
    parsed.filter(TreePath::is_safe)
}
