//! Replacing a snapshot by one without the matching paths, or with its slices in trimmed chunks.
//!
//! Only the nodes that change are written anew, and what one snapshot's nodes became is kept for the next of the same
//! source. So replacements share nodes as their originals did, and only two snapshots' worth is remembered.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use holdfast_protocol::api::{MAX_CONFIRM_PACKS, OpenRewrite, RewriteLease, SnapshotRef};
use holdfast_protocol::records::{Contents, Stats};
use holdfast_protocol::{Array, ChunkId, FrameRef, FrameSet, HostId, Place, SnapshotId, list};

use super::replacement::ReplacementUpload;
use super::signer::Signer;
use super::target::Target;
use super::trim::{Trimmed, Trims};
use super::usage::ScannedSnapshot;
use crate::keys::DedupKeys;
use crate::tree::{Child, ChunkRef, Entry, Kind, Node, Root};
use crate::{Error, Reader, Result};

#[derive(Clone)]
enum Filtered {
    Same,
    Gone,
    New(Child),
}

enum FilteredNode {
    Index {
        level: u8,
        children: Vec<Child>,
    },
    /// With the data frames of the entries that stay, and the counts of those that go.
    Leaf {
        filtered: Filtered,
        frames: Vec<FrameRef>,
        removed: Stats,
    },
}

#[derive(Default)]
struct NodeMemory {
    source: Option<(HostId, Array<16>)>,
    nodes: HashMap<(ChunkId, Place), Rc<FilteredNode>>,
    /// The new nodes of the last replacement.
    stored: HashMap<ChunkId, ChunkRef>,
    /// The trimmed chunks of all the source's replacements.
    trimmed: Trimmed,
}

pub(super) struct Rewriter<'a> {
    signer: &'a Signer<'a>,
    target: &'a Target,
    trims: &'a Trims,
    reader: Arc<Reader>,
    memory: NodeMemory,
}

/// One snapshot's rewrite.
struct Walk<'a> {
    reader: &'a Arc<Reader>,
    target: &'a Target,
    trims: &'a Trims,
    root: &'a Root,
    ids: DedupKeys,
    upload: ReplacementUpload<'a>,
    before: NodeMemory,
    after: NodeMemory,
    frames: FrameSet,
    stats: Stats,
}

impl<'a> Rewriter<'a> {
    pub fn new(signer: &'a Signer<'a>, target: &'a Target, trims: &'a Trims) -> Self {
        Self { signer, target, trims, reader: signer.vault.reader(), memory: NodeMemory::default() }
    }

    /// Returns the replacement's id. After a failure nothing is remembered, since that may not have been stored.
    pub fn replace(&mut self, ScannedSnapshot { listed, root, .. }: ScannedSnapshot) -> Result<SnapshotId> {
        let snapshot = listed.reference();
        let original = listed.snapshot.contents;
        let source = Some((snapshot.host, original.source));
        let mut before = std::mem::take(&mut self.memory);
        if before.source != source {
            before = NodeMemory::default();
        }
        let remembered = before.stored.values().chain(before.trimmed.values());
        let opened = self.open(snapshot, &remembered.map(|stored| stored.place.frame_ref()).collect())?;
        if !opened.confirmed {
            before = NodeMemory::default();
        }
        // The replacement is for the same readers as the original.
        let scope = original.root.scope;
        let keys = self.signer.vault.keyring.host_keys_in(scope);
        let ids = keys.dedup();
        let mut upload = ReplacementUpload::new(self.signer, opened.lease, scope);
        let mut trimmed = std::mem::take(&mut before.trimmed);
        let is_done = |node: &ChunkRef| before.nodes.contains_key(&(node.id, node.place));
        self.trims.store(&self.reader, &ids, root.tree, is_done, &mut upload, &mut trimmed)?;
        let mut walk = Walk {
            ids,
            reader: &self.reader,
            target: self.target,
            trims: self.trims,
            root: &root,
            upload,
            before,
            after: NodeMemory { source, trimmed, ..NodeMemory::default() },
            frames: FrameSet::default(),
            stats: original.stats,
        };
        let tree = match walk.filter(&root.tree, None)? {
            Filtered::Same => root.tree,
            Filtered::Gone => walk.store(&Node::Leaf(Vec::new()))?,
            Filtered::New(top) => top.node,
        };
        let Walk { mut upload, after, mut frames, stats, .. } = walk;
        frames.insert(tree.place.frame_ref());
        let segments = upload.store_list(&frames, &original.segments)?;
        let id = opened.lease.snapshot();
        let paths = self.target.sources_left(&self.reader, &root)?;
        let missed = self.target.missed_left(&root);
        // The rules no longer explain all that the snapshot lacks, and they may name what is purged.
        let sealed =
            Root { snapshot: id, list: list::hash(&segments), tree, paths, missed, rules: None, ..root.clone() };
        upload.commit(Contents { stats, segments, root: sealed.seal(&keys)?, ..original })?;
        self.memory = after;
        Ok(id)
    }

    /// Opens a lease, and asks whether it may use `frames`. One call confirms only so many, and a later call's answer
    /// holds for the first one's lease too. The next fence ends the leases that go unused.
    fn open(&self, snapshot: SnapshotRef, frames: &FrameSet) -> Result<RewriteLease> {
        let mut parts = frames.split(|_, packs| packs == MAX_CONFIRM_PACKS).into_iter();
        let mut opened = self.signer.call(OpenRewrite { snapshot, frames: parts.next().unwrap_or_default() })?;
        for frames in parts {
            opened.confirmed &= self.signer.call(OpenRewrite { snapshot, frames })?.confirmed;
        }
        Ok(opened)
    }
}

impl Walk<'_> {
    /// Notes the frames of all that stays below the node. Its own is for its parent to note.
    fn filter(&mut self, node: &ChunkRef, expected: Option<u8>) -> Result<Filtered> {
        self.reader.client.report.check_interrupt()?;
        let name = (node.id, node.place);
        let known = self.before.nodes.remove(&name).map_or_else(|| self.read(node).map(Rc::new), Ok)?;
        let level = if let FilteredNode::Index { level, .. } = *known { level } else { 0 };
        if self.after.nodes.insert(name, Rc::clone(&known)).is_some() || expected.is_some_and(|other| other != level) {
            return Err(Error::damaged("the tree", "a node is repeated, or does not fit its parent"));
        }
        match &*known {
            FilteredNode::Leaf { filtered, frames, removed } => {
                self.frames.extend(frames.iter().copied());
                subtract(&mut self.stats, removed);
                if let Filtered::New(Child { node, .. }) = filtered {
                    self.after.stored.insert(node.id, *node);
                }
                Ok(filtered.clone())
            }
            FilteredNode::Index { children, .. } => {
                let mut left = Vec::new();
                for child in children {
                    match self.filter(&child.node, Some(level - 1))? {
                        Filtered::Same => left.push(child.clone()),
                        Filtered::Gone => {}
                        Filtered::New(child) => left.push(child),
                    }
                }
                self.frames.extend(left.iter().map(|child| child.node.place.frame_ref()));
                if left == *children {
                    Ok(Filtered::Same)
                } else {
                    self.changed(&Node::Index { level, children: left })
                }
            }
        }
    }

    fn read(&mut self, node: &ChunkRef) -> Result<FilteredNode> {
        let entries = match self.reader.node(node)? {
            Node::Index { level, children } => return Ok(FilteredNode::Index { level, children }),
            Node::Leaf(entries) => entries,
        };
        let mut is_same = true;
        let mut left = Vec::new();
        let mut removed = Stats::default();
        for mut entry in entries {
            if self.target.matches(self.reader, self.root, &entry)? {
                add(&mut removed, &entry);
                is_same = false;
                continue;
            }
            if self.trims.concern(&entry) {
                self.trims.apply(&self.after.trimmed, &mut entry)?;
                is_same = false;
            }
            left.push(entry);
        }
        let frames = left.iter().flat_map(Entry::frames).collect::<FrameSet>().iter().collect();
        let filtered = if is_same { Filtered::Same } else { self.changed(&Node::Leaf(left))? };
        Ok(FilteredNode::Leaf { filtered, frames, removed })
    }

    fn changed(&mut self, node: &Node) -> Result<Filtered> {
        let Some(first) = node.first().cloned() else { return Ok(Filtered::Gone) };
        Ok(Filtered::New(Child { first, node: self.store(node)? }))
    }

    fn store(&mut self, node: &Node) -> Result<ChunkRef> {
        let bytes = node.to_bytes();
        // What is about to take the place of the only copy must read back.
        if Node::from_bytes(&bytes).as_ref() != Ok(node) {
            return Err(Error::damaged("the tree", "a node cannot be written again as it was"));
        }
        let id = self.ids.node_id(&bytes);
        let stored = self.before.stored.get(&id).copied().map_or_else(|| self.upload.add_node(id, &bytes), Ok)?;
        self.after.stored.insert(id, stored);
        Ok(stored)
    }
}

fn add(stats: &mut Stats, entry: &Entry) {
    stats.bytes = stats.bytes.saturating_add(entry.end() - entry.key.offset);
    match entry.head.as_ref().map(|head| &head.kind) {
        Some(Kind::File) => stats.files += 1,
        Some(Kind::Folder) => stats.folders += 1,
        Some(_) => stats.others += 1,
        None => {}
    }
}

fn subtract(stats: &mut Stats, removed: &Stats) {
    stats.files = stats.files.saturating_sub(removed.files);
    stats.folders = stats.folders.saturating_sub(removed.folders);
    stats.others = stats.others.saturating_sub(removed.others);
    stats.bytes = stats.bytes.saturating_sub(removed.bytes);
}
