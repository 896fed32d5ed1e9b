//! The last snapshot that had a path.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use holdfast_engine::Workers;
use holdfast_engine::browse::{Browser, first_with};
use holdfast_engine::tree::{Cover, Root, TreePath};
use holdfast_plumbing::format::local_time;
use holdfast_protocol::api::ListedSnapshot;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{HostId, SnapshotId};

use super::filter::Filter;
use super::history::History;
use super::spec::SnapshotSpec;
use crate::error::Error;
use crate::marks::in_doubt;

/// This many snapshots are searched side by side.
const BATCH_SNAPSHOTS: usize = 64;
/// A quarter of it is for trees, which is what a reader keeps anyway.
const CACHE_BYTES: usize = 32 << 20;

/// A search back from the snapshot that a spec names, through all of its host's sources.
pub struct LastSeen<'a> {
    history: &'a History,
    browser: Browser,
    spec: &'a SnapshotSpec,
    start: &'a Snapshot,
    /// Newest first.
    earlier: Vec<&'a ListedSnapshot>,
}

impl<'a> LastSeen<'a> {
    pub fn new(history: &'a History, workers: &Workers, spec: &'a SnapshotSpec, filter: &Filter) -> Result<Self> {
        let start = history.pick_ignoring_path(spec, filter)?;
        let is_earlier = |listed: &&ListedSnapshot| {
            listed.snapshot.host_name == start.host_name
                && listed.snapshot.order() <= start.order()
                && filter.admits(listed)
        };
        let earlier = history.all.iter().rev().filter(is_earlier).collect();
        Ok(Self { history, browser: Browser::new(&history.reader, workers, CACHE_BYTES), spec, start, earlier })
    }

    /// Refuses one that is in the trash or in doubt, unless the user has named it.
    pub fn pick(&self) -> Result<(&'a Snapshot, Root)> {
        let path = &self.spec.path;
        let is_named = |snapshot: &Snapshot| !self.spec.is_latest() && snapshot.id == self.start.id;
        let Some((snapshot, root)) = self.search(&|listed| listed.trashed.is_none() || is_named(&listed.snapshot))?
        else {
            return Err(match self.search(&|listed| listed.trashed.is_some())? {
                Some((trashed, _)) => anyhow!("only the trash has it; give the id of snapshot {}", named(trashed)),
                None => anyhow!("no earlier snapshot of {} has it; `holdfast find` searches all", self.start.host_name),
            });
        };
        let doubted = self.doubted(snapshot.host)?;
        if is_named(snapshot) || !doubted.contains(&snapshot.id) {
            return Ok((snapshot, root));
        }
        let advice = match self.search(&|listed| listed.trashed.is_none() && !doubted.contains(&listed.snapshot.id))? {
            Some((good, _)) => {
                format!("the last that had it and is not in doubt is {}. Give the id that you want", named(good))
            }
            None => "no other had it. If you want it all the same, give its id".to_owned(),
        };
        let doubted = named(snapshot);
        let message =
            format!("the last snapshot that had {path} is {doubted}, which an alert has put in doubt; {advice}");
        Err(Error::Ambiguous(message).into())
    }

    /// The error for a snapshot that lacks the path.
    pub fn explain_absence(&self, lacking: &Snapshot) -> anyhow::Error {
        let next_step = match self.pick() {
            Ok((last, _)) => {
                format!("the last snapshot that had it is {}, and --last-seen takes it from there", named(last))
            }
            Err(error) if error.is::<Error>() => format!("--last-seen will not take it, since {error}"),
            Err(error) => format!("{error:#}"),
        };
        anyhow!("snapshot {:.8} has no {}; {next_step}", lacking.id, self.spec.path)
    }

    /// A snapshot that has the path only as the way to a source counts only if no other has it.
    fn search(&self, is_wanted: &dyn Fn(&ListedSnapshot) -> bool) -> Result<Option<(&'a Snapshot, Root)>> {
        let path = &self.spec.path;
        let wanted = Vec::from_iter(self.earlier.iter().copied().filter(|listed| is_wanted(listed)));
        let mut partial = None;
        for batch in wanted.chunks(BATCH_SNAPSHOTS) {
            let (mut whole, mut parts) = (Vec::new(), Vec::new());
            for ListedSnapshot { snapshot, .. } in batch.iter().copied() {
                let root = self.history.reader.root(snapshot)?;
                match root.covers(path) {
                    Some(Cover::Part) => parts.push((snapshot, root)),
                    Some(Cover::Whole | Cover::Unknown) => whole.push((snapshot, root)),
                    None => {}
                }
            }
            if let Some(found) = self.first_with(whole, path)? {
                return Ok(Some(found));
            }
            if partial.is_none() {
                partial = self.first_with(parts, path)?;
            }
        }
        Ok(partial)
    }

    fn first_with(
        &self,
        mut opened: Vec<(&'a Snapshot, Root)>,
        path: &TreePath,
    ) -> Result<Option<(&'a Snapshot, Root)>> {
        let trees = Vec::from_iter(opened.iter().map(|(_, root)| root.tree));
        Ok(first_with(&self.browser, &trees, path)?.map(|position| opened.swap_remove(position)))
    }

    fn doubted(&self, host: HostId) -> Result<HashSet<SnapshotId>> {
        let own = Vec::from_iter(self.history.all.iter().map(|listed| &listed.snapshot).filter(|it| it.host == host));
        Ok(in_doubt(&self.history.reader.client, host, &own)?)
    }
}

fn named(snapshot: &Snapshot) -> String {
    format!("{:.8} of {}", snapshot.id, local_time(snapshot.time))
}
