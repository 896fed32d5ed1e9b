//! A folder's entries, a page at a time. A folder is read once, and its last order is kept for the pages that follow.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use holdfast_engine::browse::Tree;
use holdfast_engine::tree::{Head, Kind, Lost, Meta, TreePath};
use holdfast_plumbing::lock;
use holdfast_protocol::ChunkId;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::names;
use crate::vault::{OpenVault, SnapshotPath, stat};

/// As many rows as browsers let an element be tall.
const MAX_ENTRIES: usize = 500_000;
const PAGE_ENTRIES: usize = 200;
const KEPT_FOLDERS: usize = 4;

#[derive(Deserialize)]
pub struct PageRequest {
    #[serde(flatten)]
    target: SnapshotPath,
    #[serde(flatten)]
    view: View,
    #[serde(default)]
    page: usize,
    /// The name of an entry. If the view has it, its page is given instead.
    around: Option<String>,
    /// The names that the page has selected. It gets those that the folder has, whether or not the view shows them.
    #[serde(default)]
    selected: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct View {
    sort: Sort,
    descending: bool,
    filter: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sort {
    #[default]
    Name,
    Size,
    Modified,
}

struct Entry {
    name: Vec<u8>,
    head: Head,
    size: u64,
}

struct Listing {
    tree: ChunkId,
    path: TreePath,
    /// In the order of [`natural_key`].
    entries: Vec<Entry>,
    /// Why entries may be missing.
    warning: Option<String>,
    /// The view that was last asked for, with its order.
    last_view: Mutex<Option<(View, Arc<Vec<usize>>)>>,
}

/// The folders that were read last, with the most recently used at the back.
#[derive(Default)]
pub struct Folders(Mutex<VecDeque<Arc<Listing>>>);

impl Folders {
    pub fn page(&self, vault: &OpenVault, request: PageRequest) -> Result<Value> {
        let PageRequest { target, view, page, around, selected } = request;
        let listing = self.listing(vault, &target)?;
        let order = listing.order(view);
        let file = (listing.path != target.path).then_some(target.path);
        let decode = |name: &String| names::decode(name).name().to_vec();
        let file = file.map(|path| path.name().to_vec());
        let selected = file.clone().map_or_else(|| selected.iter().map(decode).collect(), |name| HashSet::from([name]));
        let selected = listing.entries.iter().filter(|entry| selected.contains(&entry.name));
        let name = file.or(around.as_ref().map(decode));
        let found = name.and_then(|name| order.iter().position(|&index| listing.entries[index].name == name));
        let page = found.map_or(page, |position| position / PAGE_ENTRIES);
        let describe = |Entry { name, head, size }: &Entry| names::describe(&listing.path.join(name), head, *size);
        let shown = order.chunks(PAGE_ENTRIES).nth(page).unwrap_or_default();
        Ok(json!({
            "folder": names::encode(&listing.path.to_slashes()),
            "entries": shown.iter().map(|&index| describe(&listing.entries[index])).collect::<Value>(),
            "selected": selected.map(describe).collect::<Value>(),
            "page": page, "page_entries": PAGE_ENTRIES, "found": found, "matching": order.len(),
            "total": listing.entries.len(), "warning": listing.warning,
        }))
    }

    /// The folder at that path, or the one that holds the file there.
    fn listing(&self, vault: &OpenVault, target: &SnapshotPath) -> Result<Arc<Listing>> {
        let root = vault.root(target)?.tree;
        let tree = vault.browser.tree(root);
        let folder = if stat(&tree, &target.path)?.is_folder() { target.path.clone() } else { target.path.parent() };
        let is_wanted = |kept: &Arc<Listing>| kept.tree == root.id && kept.path == folder;
        let kept = lock(&self.0).iter().find(|kept| is_wanted(kept)).cloned();
        let read = || Listing::read(&tree, root.id, &folder).map(Arc::new);
        let listing = kept.map_or_else(read, Ok)?;
        let mut kept = lock(&self.0);
        kept.retain(|kept| !is_wanted(kept));
        kept.push_back(Arc::clone(&listing));
        if kept.len() > KEPT_FOLDERS {
            kept.pop_front();
        }
        Ok(listing)
    }
}

impl Listing {
    fn read(tree: &Tree, id: ChunkId, path: &TreePath) -> Result<Self> {
        let mut entries = Vec::new();
        let mut warning = None;
        for item in tree.list(path)? {
            match item {
                Ok(_) if entries.len() == MAX_ENTRIES => {
                    warning =
                        Some("this folder has over 500,000 entries; search finds those that are not shown".into());
                    break;
                }
                Ok(item) => {
                    let head = Head { meta: Meta { xattrs: Vec::new(), ..item.head.meta }, ..item.head };
                    entries.push(Entry { name: item.path.name().to_vec(), head, size: item.size });
                }
                Err(Lost { from, error }) if error.is_damage() => {
                    warning.get_or_insert_with(|| format!("names from {from} on may be missing: {error}"));
                }
                Err(Lost { error, .. }) => return Err(error.into()),
            }
        }
        entries.sort_by_cached_key(|entry| natural_key(&entry.name));
        Ok(Self { tree: id, path: path.clone(), entries, warning, last_view: Mutex::default() })
    }

    /// The positions of the entries that the view shows, folders first.
    fn order(&self, view: View) -> Arc<Vec<usize>> {
        let mut last_view = lock(&self.last_view);
        if let Some((_, order)) = last_view.as_ref().filter(|(last, _)| *last == view) {
            return Arc::clone(order);
        }
        let part = names::fold(view.filter.trim().as_bytes());
        let matches = |&index: &usize| part.is_empty() || names::fold(&self.entries[index].name).contains(&part);
        let mut order: Vec<_> = (0..self.entries.len()).filter(matches).collect();
        order.sort_unstable_by(|&a, &b| {
            let (first, second) = (&self.entries[a], &self.entries[b]);
            let ascending = match view.sort {
                Sort::Name => Ordering::Equal,
                Sort::Size => first.size.cmp(&second.size),
                Sort::Modified => first.head.meta.mtime.cmp(&second.head.meta.mtime),
            };
            let ascending = ascending.then(a.cmp(&b));
            let is_folder = |entry: &Entry| entry.head.kind == Kind::Folder;
            is_folder(second).cmp(&is_folder(first)).then(if view.descending { ascending.reverse() } else { ascending })
        });
        let order = Arc::new(order);
        *last_view = Some((view, Arc::clone(&order)));
        order
    }
}

/// Puts `file9` before `File10`, and `Éclair` before `zebra`. Each run of digits is led by its length.
fn natural_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 4);
    for run in names::fold(name).as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(run.len() - zeros).unwrap_or(u8::MAX)]);
        }
        key.extend(&run[zeros..]);
    }
    key
}
