//! A vault's snapshots, with the key to look inside them.

use std::sync::Arc;

use anyhow::{Result, bail};
use holdfast_engine::tree::{Cover, Cursor, Entry, Escaped, Head, Kind, Root, TreePath};
use holdfast_engine::{Reader, Untrusted};
use holdfast_plumbing::format::local_time;
use holdfast_protocol::HostId;
use holdfast_protocol::api::{ListedSnapshot, ReadKind, SnapshotRef};
use holdfast_protocol::records::Snapshot;

use super::filter::Filter;
use super::spec::SnapshotSpec;
use crate::error::Error;
use crate::reads;
use crate::vault::{CloneCheck, Vault};

/// The snapshots of a vault, and the means to read them.
pub struct History {
    pub reader: Arc<Reader>,
    /// Oldest first.
    pub all: Vec<ListedSnapshot>,
    pub this_host: Option<HostId>,
    clone_check: Option<CloneCheck>,
    is_read_only: bool,
}

impl History {
    pub fn open(vault: &Vault) -> Result<Self> {
        let reader = vault.reader()?;
        let mut all = reader.client.snapshots()?;
        all.retain(|listed| reader.covers(&listed.snapshot));
        let this_host = vault.this_host()?;
        Ok(Self { reader, all, this_host, clone_check: CloneCheck::new(vault)?, is_read_only: vault.is_read_only() })
    }

    /// Tells the vault that files of this snapshot are about to be read.
    pub fn record_read(&self, snapshot: &Snapshot, kind: ReadKind) {
        if !self.is_read_only {
            reads::record(&self.reader.client, SnapshotRef { host: snapshot.host, id: snapshot.id }, kind);
        }
    }

    /// Those outside the trash that `filter` admits, oldest first.
    pub fn listed(&self, filter: &Filter) -> Vec<&ListedSnapshot> {
        self.all.iter().filter(|listed| listed.trashed.is_none() && filter.admits(listed)).collect()
    }

    /// [`Self::listed`], opened. One that is damaged is reported as missed.
    pub fn roots(&self, filter: &Filter) -> Result<Vec<(&Snapshot, Root)>> {
        let mut roots = Vec::new();
        for ListedSnapshot { snapshot, .. } in self.listed(filter) {
            match self.reader.root(snapshot) {
                Ok(root) => roots.push((snapshot, root)),
                Err(error) if error.is_damage() => self.reader.client.report.miss(&TreePath::root(), error),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(roots)
    }

    /// Why the snapshot's privileged files are withheld, unless the user has `allowed` them.
    pub fn untrusted(&self, snapshot: &Snapshot, allowed: bool) -> Result<Option<Untrusted>> {
        Ok(if allowed { None } else { Untrusted::of_snapshot(&self.reader.client, snapshot.host, snapshot.time)? })
    }

    /// Whether the backup set out to save `path`, or something below it.
    pub fn touches(&self, snapshot: &Snapshot, path: &TreePath) -> Result<bool> {
        let root = self.reader.root(snapshot)?;
        match root.covers(path) {
            Some(Cover::Unknown) => self.holds(&root, path),
            cover => Ok(cover.is_some()),
        }
    }

    /// Damage counts as yes, so that it is met and named, not passed over.
    pub fn holds(&self, root: &Root, path: &TreePath) -> Result<bool> {
        match Cursor::open(&self.reader, &root.tree, path) {
            Ok(mut entries) => Ok(entries.next().is_some()),
            Err(error) if error.is_damage() => Ok(true),
            Err(error) => Err(error.into()),
        }
    }

    /// Like [`SnapshotSpec::pick`], but `latest:/path` is the host's newest snapshot that covers the path.
    pub fn pick(&self, spec: &SnapshotSpec, filter: &Filter) -> Result<(&Snapshot, Root)> {
        let newest = self.pick_ignoring_path(spec, filter)?;
        if spec.is_latest()
            && !spec.path.is_root()
            && let Some(covering) = self.newest_covering(&newest.host_name, &spec.path, filter)?
        {
            return Ok(covering);
        }
        Ok((newest, self.reader.root(newest)?))
    }

    pub(super) fn pick_ignoring_path(&self, spec: &SnapshotSpec, filter: &Filter) -> Result<&Snapshot> {
        if spec.is_latest()
            && filter.host.is_none()
            && let Some(check) = &self.clone_check
        {
            check.refuse_if_displaced()?;
        }
        Ok(&spec.pick(&self.all, filter, self.this_host).map_err(|error| self.explain(error))?.snapshot)
    }

    /// Says why a snapshot may not be among those that were picked from.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if self.reader.is_limited() && !error.is::<Error>() {
            return error.context("this key reads only what its hosts have stored since it was given");
        }
        error
    }

    /// Like [`Self::pick`], for a command that hands over contents.
    pub fn pick_contents(&self, spec: &SnapshotSpec, filter: &Filter) -> Result<(&Snapshot, Root)> {
        let (snapshot, root) = self.pick(spec, filter)?;
        self.refuse_link_to_source(&root, &spec.path).map(|()| (snapshot, root))
    }

    /// A source that lay in another was saved as a link, and that alone would pass for the data.
    pub fn refuse_link_to_source(&self, root: &Root, path: &TreePath) -> Result<()> {
        if root.has_source(path)
            && let Ok(mut entries) = Cursor::open(&self.reader, &root.tree, path)
            && let Some(Ok(Entry { head: Some(Head { kind: Kind::Symlink(target), .. }), .. })) = entries.next()
        {
            bail!(
                "{path} is saved as a symlink to {}; name the path that it leads to, or restore its folder for the link",
                Escaped(&target)
            );
        }
        Ok(())
    }

    /// Only each source's newest snapshot counts, so that a file that has been deleted does not come back unasked.
    /// If an older source has more of the path than the newest, only the user knows which is meant.
    fn newest_covering(&self, host: &str, path: &TreePath, filter: &Filter) -> Result<Option<(&Snapshot, Root)>> {
        let mut sources = Vec::new();
        let mut newest: Option<(&Snapshot, Root, Presence)> = None;
        let snapshots = self.listed(filter).into_iter().rev().map(|listed| &listed.snapshot);
        for snapshot in snapshots.filter(|snapshot| snapshot.host_name == host) {
            if sources.contains(&snapshot.contents.source) {
                continue;
            }
            let root = self.reader.root(snapshot)?;
            let Some(cover) = root.covers(path) else { continue };
            sources.push(snapshot.contents.source);
            let presence = match (self.holds(&root, path)?, cover) {
                (false, Cover::Unknown) => continue,
                (false, _) => Presence::Nothing,
                (true, Cover::Part) => Presence::Part,
                (true, _) => Presence::All,
            };
            match &newest {
                None if presence == Presence::All => return Ok(Some((snapshot, root))),
                None => newest = Some((snapshot, root, presence)),
                Some((newer, _, less)) if *less < presence => {
                    return Err(ambiguous_latest(path, newer, *less, snapshot));
                }
                Some(_) => {}
            }
        }
        Ok(newest.map(|(snapshot, root, _)| (snapshot, root)))
    }
}

/// How much a snapshot has of a path that its backup set out to save.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Nothing,
    Part,
    All,
}

fn ambiguous_latest(path: &TreePath, newer: &Snapshot, presence: Presence, older: &Snapshot) -> anyhow::Error {
    let name = |snapshot: &Snapshot| format!("{:.8} of {}", snapshot.id, local_time(snapshot.time));
    let (lacks, has) = if presence == Presence::Part { ("has only part of", "more of it") } else { ("lacks", "it") };
    Error::Ambiguous(format!(
        "`latest` could mean two snapshots: {} {lacks} {path}, and the older {} has {has}; \
         give an id in place of `latest`, or narrow it with --tag",
        name(newer),
        name(older)
    ))
    .into()
}
