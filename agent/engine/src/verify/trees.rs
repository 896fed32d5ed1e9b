//! Walks one snapshot's tree after another, by the rules that a restore applies.
//!
//! A summary of each sound node is kept for the next snapshot, so a node that they share is not read again. Only two
//! snapshots' worth is held. A leaf with a damaged path is not kept, since that path must be reported for each
//! snapshot.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{ChunkId, FrameRef, FrameSet, PackKind, Place};

use super::frames::FrameChecker;
use super::lists::ListReader;
use super::outcome::{Fault, Unrestorable, unless_damaged};
use super::slices::WrongSlices;
use crate::tree::{Child, ChunkRef, Entry, Key, Node, TreePath};
use crate::{Reader, Result};

const OUT_OF_ORDER: &str = "the tree repeats this name, or is out of order";
const PART_LOST: &str = "part of its list of contents is lost";

enum NodeSummary {
    Index { level: u8, children: Vec<Child> },
    Leaf(Option<Box<Leaf>>),
}

/// All that must be checked against a leaf's neighbours and against each list.
struct Leaf {
    first: Key,
    /// Whether the first entry is a later part of a file.
    continues: bool,
    last: Key,
    /// The key at which the last file goes on.
    next: Option<Key>,
    frames: Vec<FrameRef>,
}

impl NodeSummary {
    fn fits(&self, level: u8, first: &Key) -> bool {
        match self {
            Self::Index { level: own, children } => {
                *own == level && children.first().is_some_and(|c| c.first == *first)
            }
            Self::Leaf(leaf) => level == 0 && leaf.as_ref().is_some_and(|leaf| leaf.first == *first),
        }
    }
}

type Nodes = HashMap<(ChunkId, u32, Place), Rc<NodeSummary>>;

pub struct TreeChecker<'a, 'f> {
    reader: &'a Reader,
    frames: &'a mut FrameChecker<'f>,
    wrong_slices: WrongSlices,
    lists: ListReader,
    before: Nodes,
    current: Nodes,
}

/// How far one snapshot has come.
struct Walk<'a> {
    snapshot: &'a Snapshot,
    on_problem: &'a mut dyn FnMut(Unrestorable),
    /// The path last reported, so that a long file is named once.
    named: Option<TreePath>,
    needed: FrameSet,
    last: Option<Key>,
    next: Option<Key>,
    /// Whether every node could be read.
    whole: bool,
}

impl Walk<'_> {
    fn report_snapshot(&mut self, cause: String) {
        (self.on_problem)(Unrestorable { snapshot: self.snapshot, path: None, cause });
    }

    fn report_path(&mut self, path: &TreePath, cause: impl Into<String>) {
        if self.named.as_ref() != Some(path) {
            (self.on_problem)(Unrestorable { snapshot: self.snapshot, path: Some(path), cause: cause.into() });
            self.named = Some(path.clone());
        }
    }

    fn report_lost_from(&mut self, from: &Key, cause: &str) {
        self.check_continuation(None);
        self.report_path(&from.path, format!("{cause}; what the tree lists from here on is lost"));
        self.whole = false;
        self.last = self.last.take().max(Some(from.clone()));
    }

    /// Checks that a file which was to go on does, and that no other part comes without its start.
    fn check_continuation(&mut self, part: Option<&Key>) {
        let next = self.next.take();
        if next.as_ref() != part {
            for key in next.iter().chain(part) {
                self.report_path(&key.path, PART_LOST);
            }
        }
    }
}

fn is_later_part(entry: &Entry) -> bool {
    entry.key.offset > 0 || entry.head.is_none() && entry.key.stream.is_empty()
}

fn next_key(entry: &Entry) -> Option<Key> {
    entry.more.then(|| entry.next_part().key)
}

impl<'a, 'f> TreeChecker<'a, 'f> {
    pub fn new(reader: &'a Reader, frames: &'a mut FrameChecker<'f>, wrong_slices: WrongSlices) -> Self {
        Self { reader, frames, wrong_slices, lists: ListReader::default(), before: Nodes::new(), current: Nodes::new() }
    }

    pub fn check(&mut self, snapshot: &Snapshot, on_problem: &mut dyn FnMut(Unrestorable)) -> Result<()> {
        let needed = FrameSet::default();
        let mut walk = Walk { snapshot, on_problem, named: None, needed, last: None, next: None, whole: true };
        match unless_damaged(self.reader.root(snapshot))? {
            Ok(root) => {
                self.before = std::mem::take(&mut self.current);
                self.visit(&mut walk, &root.tree, None)?;
                walk.check_continuation(None);
            }
            Err(cause) => walk.report_lost_from(&Key::default(), &cause),
        }
        let listed = match self.lists.of(self.reader, snapshot)? {
            Ok(listed) => listed,
            Err(cause) => {
                walk.report_snapshot(format!("its frame list cannot be read: {cause}"));
                return Ok(());
            }
        };
        let unlisted = walk.needed.without(&listed);
        let unneeded = listed.without(&walk.needed);
        if let Some(at) = unlisted.iter().next() {
            let count = unlisted.iter().count();
            let FrameRef { pack, frame } = at;
            walk.report_snapshot(format!(
                "its frame list lacks {count} of the frames in its tree, such as frame {frame} of pack {pack}, \
                 so nothing keeps them"
            ));
        }
        if walk.whole && !unneeded.is_empty() {
            let id = snapshot.id;
            let count = unneeded.iter().count();
            self.reader.client.report.warn(format!("snapshot {id:.8} keeps {count} frames that its tree does not use"));
        }
        Ok(())
    }

    /// `expected` is the level and the first key that the parent gave.
    fn visit(&mut self, walk: &mut Walk, node: &ChunkRef, expected: Option<(u8, &Key)>) -> Result<()> {
        self.reader.client.report.check_interrupt()?;
        let name = (node.id, node.length, node.place);
        let root = Key::default();
        let first = expected.map_or(&root, |(_, first)| first);
        if walk.last.as_ref().is_some_and(|last| last >= first) {
            walk.report_lost_from(first, OUT_OF_ORDER);
            return Ok(());
        }
        walk.needed.insert(node.place.frame_ref());
        let (known, faults) = match self.before.remove(&name) {
            Some(known) => (known, Vec::new()),
            None => match self.read(node)? {
                Ok(Node::Index { level, children }) => (Rc::new(NodeSummary::Index { level, children }), Vec::new()),
                Ok(Node::Leaf(entries)) => (Rc::new(NodeSummary::Leaf(summarise(&entries))), self.faults(&entries)?),
                Err(cause) => {
                    walk.report_lost_from(first, &cause);
                    return Ok(());
                }
            },
        };
        if expected.is_some_and(|(level, first)| !known.fits(level, first)) {
            walk.report_lost_from(first, "a node of the tree does not fit its parent");
            return Ok(());
        }
        if faults.is_empty() {
            self.current.insert(name, Rc::clone(&known));
        }
        match &*known {
            NodeSummary::Index { level, children } => {
                children.iter().try_for_each(|child| self.visit(walk, &child.node, Some((level - 1, &child.first))))?;
            }
            NodeSummary::Leaf(Some(leaf)) => {
                walk.check_continuation(leaf.continues.then_some(&leaf.first));
                for (path, cause) in faults {
                    walk.report_path(&path, cause);
                }
                walk.needed.extend(leaf.frames.iter().copied());
                walk.last = Some(leaf.last.clone());
                walk.next = leaf.next.clone();
            }
            NodeSummary::Leaf(None) => {}
        }
        Ok(())
    }

    fn read(&mut self, node: &ChunkRef) -> Result<std::result::Result<Node, String>> {
        let at = node.place.frame_ref();
        if let Some(fault) = self.frames.outcome.damaged.get(&at).filter(|fault| !fault.planted) {
            return Ok(Err(fault.cause.clone()));
        }
        // A node that is wrong in a frame that opens is the fault of this tree, and not of the frame.
        if let Err(cause) = unless_damaged(self.reader.tree_frame(at))? {
            self.frames.outcome.damaged.entry(at).or_insert(Fault { cause: cause.clone(), planted: false, host: None });
            return Ok(Err(cause));
        }
        self.frames.outcome.nodes_read += 1;
        let read = unless_damaged(self.reader.node(node))?;
        if read.is_ok() && at.pack.kind() == Some(PackKind::Tree) {
            self.frames.note_sound(at);
        }
        Ok(read)
    }

    /// The paths of one leaf that cannot be restored, whatever its neighbours hold.
    fn faults(&mut self, entries: &[Entry]) -> Result<Vec<(TreePath, String)>> {
        let mut faults = Vec::new();
        let mut before = None::<&Entry>;
        for entry in entries {
            let mut on_problem = |entry: &Entry, cause: &str| faults.push((entry.key.path.clone(), cause.to_owned()));
            if let Some(before) = before.replace(entry) {
                let next = next_key(before);
                let part = is_later_part(entry).then_some(&entry.key);
                if before.key >= entry.key {
                    on_problem(entry, OUT_OF_ORDER);
                } else if next.as_ref() != part {
                    if next.is_some() {
                        on_problem(before, PART_LOST);
                    }
                    if part.is_some() {
                        on_problem(entry, PART_LOST);
                    }
                }
            }
            if !entry.key.path.is_safe() {
                on_problem(entry, "this name could lead outside its folder");
            }
            let mut seen = HashSet::new();
            for chunk in entry.stored_chunks().filter(|chunk| seen.insert((chunk.id, chunk.length, chunk.place))) {
                if let Some(cause) = self.frames.fault_of(&chunk)? {
                    on_problem(entry, &cause);
                    break;
                }
            }
            if let Some(cause) = self.wrong_slices.fault_of(entry) {
                on_problem(entry, cause);
            }
        }
        Ok(faults)
    }
}

fn summarise(entries: &[Entry]) -> Option<Box<Leaf>> {
    let (first, last) = entries.first().zip(entries.last())?;
    Some(Box::new(Leaf {
        first: first.key.clone(),
        continues: is_later_part(first),
        last: last.key.clone(),
        next: next_key(last),
        frames: entries.iter().flat_map(Entry::frames).collect::<FrameSet>().iter().collect(),
    }))
}
