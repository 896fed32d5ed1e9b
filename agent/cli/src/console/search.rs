//! Finding files by name in many snapshots, and the versions of one.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use holdfast_engine::browse::{Browser, Query, Version, find};
use holdfast_engine::pattern::Patterns;
use holdfast_engine::tree::{ChunkRef, TreePath};
use holdfast_engine::{Error, Reader, Report};
use holdfast_protocol::HostId;
use holdfast_protocol::api::Listed;
use holdfast_protocol::records::Snapshot;
use serde::Deserialize;
use serde_json::{Value, json};

use super::names;
use super::reply::refusal;
use super::store::{Notes, Place, Store};
use crate::web::{self, Content, Response};

const MAX_RESULTS: usize = 500;
const HEARTBEAT: Duration = Duration::from_millis(300);

#[derive(Deserialize)]
pub struct Wanted {
    text: String,
    host: Option<HostId>,
}

/// Snapshots that are read side by side, oldest first, with a report of their own.
struct Trees {
    snapshots: Vec<Snapshot>,
    roots: Vec<ChunkRef>,
    browser: Browser,
    notes: Arc<Notes>,
}

impl Trees {
    fn open<'a>(reader: &Reader, browser: &Browser, all: impl Iterator<Item = &'a Listed>) -> Result<Self, Error> {
        let notes = Arc::new(Notes::default());
        let browser = browser.reporting_to(Report::new(notes.clone()));
        let (mut snapshots, mut roots) = (Vec::new(), Vec::new());
        for Listed { snapshot, .. } in all {
            match reader.root(snapshot) {
                Ok(root) => {
                    snapshots.push(snapshot.clone());
                    roots.push(root.tree);
                }
                Err(error) if error.is_damage() => browser.report().miss(&TreePath::root(), error),
                Err(error) => return Err(error),
            }
        }
        Ok(Self { snapshots, roots, browser, notes })
    }

    fn find(
        &self,
        folder: TreePath,
        name: &dyn Fn(&TreePath, bool) -> bool,
        visit: impl FnMut(Version) -> Result<(), Error>,
    ) -> Result<(), Error> {
        find(&self.browser, &self.roots, &Query { folder, name, head: &|_| true, size: 0..=u64::MAX }, visit)
    }
}

/// Each distinct version of a path on one host, the last seen first.
pub fn versions(store: &Store, place: Place) -> Result<Value> {
    let all = store.list(place.host)?;
    let listed = all.iter().filter(|listed| listed.trashed.is_none() || listed.snapshot.id == place.snapshot);
    let (trees, mut found) = (Trees::open(&store.reader, &store.browser, listed)?, Vec::new());
    trees.find(place.path.clone(), &|path, _| *path == place.path, |version| {
        found.push(version);
        Ok(())
    })?;
    found.sort_by_key(|version| std::cmp::Reverse(version.trees.last().copied()));
    let describe = |Version { path, head, size, trees: holders }: &Version| {
        let mut json = names::describe(path, head, *size);
        let holders = holders.iter().map(|&position| &trees.snapshots[position]);
        json["snapshots"] = holders.map(|snapshot| json!({"id": snapshot.id, "time": snapshot.time})).collect();
        json
    };
    Ok(json!({"versions": found.iter().map(describe).collect::<Value>(), "notes": trees.notes.all()}))
}

enum Matcher {
    Pattern(Patterns),
    PartOfName(String),
    PartOfPath(String),
}

impl Matcher {
    fn parse(text: &str) -> Result<Self> {
        if text.contains(['*', '?']) {
            return Patterns::ignoring_case([text]).map(Self::Pattern).map_err(|error| refusal(400, error.to_string()));
        }
        match names::fold(text.as_bytes()) {
            part if part.is_empty() => Err(refusal(400, "there is nothing to search for")),
            part if part.contains('/') => Ok(Self::PartOfPath(part)),
            part => Ok(Self::PartOfName(part)),
        }
    }

    fn matches(&self, path: &TreePath, is_folder: bool) -> bool {
        match self {
            Self::Pattern(patterns) => patterns.matches(path, is_folder),
            Self::PartOfName(part) => names::fold(path.name()).contains(part),
            Self::PartOfPath(part) => names::fold(&path.to_slashes()).contains(part),
        }
    }
}

/// Replies with a line of JSON for each result, as it is found.
pub fn search(store: &Store, Wanted { text, host }: Wanted) -> Result<Response> {
    let matcher = Matcher::parse(text.trim())?;
    let all = match host {
        Some(host) => store.list(host)?,
        None => Arc::new(store.client().snapshots()?),
    };
    let trees = Trees::open(&store.reader, &store.browser, all.iter().filter(|listed| listed.trashed.is_none()))?;
    let stream = move |out: &mut dyn Write| Search::new(&trees, out).run(&matcher);
    Ok(web::reply(200, "application/x-ndjson", Content::Streamed(Box::new(stream))))
}

struct Search<'a> {
    trees: &'a Trees,
    /// The position of the newest snapshot of each host's each set of sources.
    newest: HashMap<(HostId, [u8; 16]), usize>,
    out: RefCell<&'a mut dyn Write>,
    results: Cell<usize>,
}

fn series(snapshot: &Snapshot) -> (HostId, [u8; 16]) {
    (snapshot.host, snapshot.contents.source.0)
}

impl<'a> Search<'a> {
    fn new(trees: &'a Trees, out: &'a mut dyn Write) -> Self {
        let newest = trees.snapshots.iter().map(series).zip(0..).collect();
        Self { trees, newest, out: RefCell::new(out), results: Cell::new(0) }
    }

    fn run(&self, matcher: &Matcher) -> io::Result<()> {
        let (names, last_beat) = (Cell::new(0_u64), Cell::new(Instant::now()));
        let name = |path: &TreePath, is_folder| {
            names.set(names.get() + 1);
            // Only a write shows that the page has stopped listening.
            if last_beat.get().elapsed() > HEARTBEAT {
                last_beat.set(Instant::now());
                if self.send(json!({"type": "progress", "names": names.get()})).is_err() {
                    self.trees.browser.report().interrupt();
                }
            }
            matcher.matches(path, is_folder)
        };
        let mut of_path = Vec::<Version>::new();
        let ended = self.trees.find(TreePath::root(), &name, |version| {
            if of_path.last().is_some_and(|last| last.path != version.path) {
                self.send_path(&std::mem::take(&mut of_path))?;
            }
            of_path.push(version);
            Ok(())
        });
        let (more, error) = match ended.and_then(|()| self.send_path(&of_path)) {
            Ok(()) => (false, None),
            Err(Error::Interrupted) => (true, None),
            Err(error) => (false, Some(error.to_string())),
        };
        let (snapshots, notes) = (self.trees.snapshots.len(), self.trees.notes.all());
        self.send(json!({"type": "end", "more": more, "error": error, "snapshots": snapshots, "notes": notes}))
    }

    /// One result for each host that has the path, with its last version there.
    fn send_path(&self, versions: &[Version]) -> Result<(), Error> {
        let mut hosts = BTreeMap::<_, (usize, usize, &Version)>::new();
        for version in versions {
            let host = |position: usize| &self.trees.snapshots[position];
            let last: BTreeMap<_, _> =
                version.trees.iter().map(|&at| ((&host(at).host_name, host(at).host), at)).collect();
            for (host, position) in last {
                let (count, newest, shown) = hosts.entry(host).or_insert((0, position, version));
                *count += 1;
                if position > *newest {
                    (*newest, *shown) = (position, version);
                }
            }
        }
        for (count, position, version) in hosts.into_values() {
            if self.results.replace(self.results.get() + 1) == MAX_RESULTS {
                return Err(Error::Interrupted);
            }
            let snapshot = &self.trees.snapshots[position];
            let found = json!({
                "type": "found", "entry": names::describe(&version.path, &version.head, version.size),
                "host": snapshot.host, "host_name": snapshot.host_name, "snapshot": snapshot.id, "time": snapshot.time,
                "versions": count, "gone": self.newest.get(&series(snapshot)) != Some(&position),
            });
            self.send(found).map_err(|_| Error::Interrupted)?;
        }
        Ok(())
    }

    fn send(&self, line: Value) -> io::Result<()> {
        let mut out = self.out.borrow_mut();
        out.write_all(format!("{line}\n").as_bytes()).and_then(|()| out.flush())
    }
}
