//! The folders above the snapshots: `hosts/HOST/TIME_ID`, and the `latest` links.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_engine::browse::{Browser, Item, Tree};
use holdfast_engine::tree::{Head, Kind, Meta, Time, TreePath};
use holdfast_plumbing::format::local_time;
use holdfast_protocol::Timestamp;
use holdfast_protocol::api::{ReadKind, SnapshotRef};
use holdfast_protocol::records::Snapshot;
use holdfast_session::reads;
use holdfast_session::select::{self, Filter, History};

/// Something in the mount.
#[derive(Clone)]
pub struct Node {
    /// The snapshot that it is in, or `None` above them, where the item's path is from the mount's root.
    pub tree: Option<usize>,
    pub item: Arc<Item>,
}

pub struct Layout {
    pub root: Node,
    /// With the name of each snapshot, for messages.
    pub trees: Vec<(String, Tree)>,
    /// The snapshot of each tree, and whether the vault has been told that it is read.
    reads: Vec<(SnapshotRef, Once)>,
    client: Client,
    /// What the folders above the snapshots hold.
    folders: BTreeMap<TreePath, BTreeMap<Vec<u8>, Node>>,
}

fn node(tree: Option<usize>, path: TreePath, kind: Kind, time: Timestamp) -> Node {
    let mode = if kind == Kind::Folder { 0o755 } else { 0o777 };
    let meta = Meta { mode, mtime: Time { seconds: time.0.div_euclid(1000), nanos: 0 }, ..Meta::default() };
    Node { tree, item: Arc::new(Item::bare(path, Head { kind, meta })) }
}

/// One harmless name for each host name, and never the same for two.
fn host_folder(name: &str) -> String {
    let escaped = |(at, letter): (usize, char)| {
        let reorders = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if matches!((at, letter), (_, '/' | '%') | (0, '.' | '-')) || letter.is_control() || reorders {
            letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
        } else {
            letter.to_string()
        }
    };
    name.char_indices().map(escaped).collect()
}

/// With no colon, which rsync and scp would take for a host.
fn snapshot_folder(snapshot: &Snapshot) -> String {
    format!("{}_{:.8}", local_time(snapshot.time).replace(' ', "_").replace(':', "."), snapshot.id)
}

impl Layout {
    pub fn new(history: &History, filter: &Filter, browser: &Browser) -> Result<Self> {
        let top = TreePath::root();
        let now = Timestamp::from(std::time::SystemTime::now());
        let root = node(None, top.clone(), Kind::Folder, now);
        let client = history.reader.client.clone();
        let mut layout = Self { root, trees: Vec::new(), reads: Vec::new(), client, folders: BTreeMap::new() };
        layout.add(&top, "hosts", Kind::Folder, now);
        let hosts = top.join(b"hosts");
        let latest = select::latest(&history.listed(filter), history.this_host).ok();
        for (snapshot, root) in history.roots(filter)? {
            let host = host_folder(&snapshot.host_name);
            let name = snapshot_folder(snapshot);
            let time = snapshot.time;
            let folder = hosts.join(host.as_bytes());
            layout.add(&hosts, &host, Kind::Folder, time);
            layout.add(&folder, "latest", Kind::Symlink(name.clone().into()), time);
            if latest.is_some_and(|latest| latest.snapshot.id == snapshot.id) {
                layout.add(&top, "latest", Kind::Symlink(format!("hosts/{host}/{name}").into()), time);
            }
            let inside = node(Some(layout.trees.len()), TreePath::root(), Kind::Folder, time);
            layout.folders.entry(folder).or_default().insert(name.into(), inside);
            layout.trees.push((format!("{:.8}", snapshot.id), browser.tree(root.tree)));
            layout.reads.push((SnapshotRef { host: snapshot.host, id: snapshot.id }, Once::new()));
        }
        Ok(layout)
    }

    /// Tells the vault, the first time that a file in this tree is opened.
    pub fn record_read(&self, tree: usize) {
        let (snapshot, told) = &self.reads[tree];
        told.call_once(|| reads::record(&self.client, *snapshot, ReadKind::Mount));
    }

    fn add(&mut self, folder: &TreePath, name: &str, kind: Kind, time: Timestamp) {
        let node = node(None, folder.join(name.as_bytes()), kind, time);
        self.folders.entry(folder.clone()).or_default().insert(name.into(), node);
    }

    /// What a folder above the snapshots holds.
    pub fn children(&self, folder: &TreePath) -> Option<&BTreeMap<Vec<u8>, Node>> {
        self.folders.get(folder)
    }
}
