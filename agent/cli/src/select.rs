//! Choosing snapshots.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::{Result, bail};
use holdfast_engine::platform;
use holdfast_engine::tree::TreePath;
use holdfast_protocol::api::Listed;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{HostId, Timestamp};

use crate::exit::Exit;
use crate::parse;

#[derive(clap::Args)]
pub struct Filter {
    /// Only this host's snapshots
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only snapshots with this tag; if repeated, with all of them
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only snapshots from before this time, such as 2026-03-14, '2026-03-14 09:30' or '3d ago'
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    before: Option<Timestamp>,
}

impl Filter {
    pub fn admits(&self, snapshot: &Snapshot) -> bool {
        self.host.as_ref().is_none_or(|host| *host == snapshot.host_name)
            && self.tags.iter().all(|tag| snapshot.contents.tags.contains(tag))
            && self.before.is_none_or(|before| snapshot.time < before)
    }
}

/// `latest` or the start of an id, and perhaps `:/a/path`.
#[derive(Clone)]
pub struct Snap {
    /// `None` for the latest.
    prefix: Option<String>,
    pub path: TreePath,
}

impl Snap {
    pub fn parse(text: OsString) -> Result<Self, String> {
        let mut parts = platform::name_bytes(&text).splitn(2, |&byte| byte == b':');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).trim().to_ascii_lowercase();
        let path = parts.next().unwrap_or(b"/");
        if name != "latest" && (name.is_empty() || !name.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            return Err("expected `latest` or the start of a snapshot's id".to_owned());
        }
        let path = Some(TreePath::from_slashes(path)).filter(|parsed| path.starts_with(b"/") && parsed.is_safe());
        let path = path.ok_or("the path after the colon must start with / and have no `..` in it")?;
        Ok(Self { prefix: (name != "latest").then_some(name), path })
    }

    /// Picks from `all`, which is oldest first. An id also finds a snapshot in the trash.
    pub fn pick<'a>(&self, all: &'a [Listed], filter: &Filter, this_host: Option<HostId>) -> Result<&'a Listed> {
        let admitted = all.iter().filter(|listed| filter.admits(&listed.snapshot));
        let Some(prefix) = &self.prefix else {
            return latest(&admitted.filter(|listed| listed.trashed.is_none()).collect::<Vec<_>>(), this_host);
        };
        match admitted.filter(|listed| listed.snapshot.id.to_string().starts_with(prefix)).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => bail!("no snapshot's id starts with {prefix}; `holdfast snapshots` lists them"),
            ref several => {
                Err(Exit::Usage.with(format!("{} snapshots' ids start with {prefix}; give more digits", several.len())))
            }
        }
    }
}

fn latest<'a>(listed: &[&'a Listed], this_host: Option<HostId>) -> Result<&'a Listed> {
    let hosts: BTreeSet<_> = listed.iter().map(|listed| listed.snapshot.host_name.as_str()).collect();
    match listed.iter().rfind(|listed| hosts.len() == 1 || Some(listed.snapshot.host) == this_host) {
        Some(latest) => Ok(latest),
        None if hosts.is_empty() => bail!("there is no such snapshot; `holdfast snapshots` lists them"),
        None => {
            let choices = Vec::from_iter(hosts).join(", ");
            Err(Exit::Usage.with(format!("`latest` could mean several hosts; add --host with one of: {choices}")))
        }
    }
}
