//! Walks one snapshot's tree after another, by the rules that a restore applies.
//!
//! What a sound node says is kept for the next snapshot, so a node that they share is not read again. Only two
//! snapshots' worth is held. A leaf with a hurt path is not kept, since each snapshot must name that path anew.

use std::collections::HashMap;
use std::rc::Rc;

use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{ChunkId, FrameRef, FrameSet, PackKind, Place};

use super::frames::Frames;
use super::lists::Lists;
use super::{Fault, Hurt, unless_damaged};
use crate::tree::{Child, ChunkRef, Entry, Key, Node, TreePath};
use crate::{Reader, Result};

const OUT_OF_ORDER: &str = "the tree repeats this name, or is out of order";
const PART_LOST: &str = "part of its list of contents is lost";

enum Known {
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

impl Known {
    fn fits(&self, level: u8, first: &Key) -> bool {
        match self {
            Self::Index { level: own, children } => {
                *own == level && children.first().is_some_and(|c| c.first == *first)
            }
            Self::Leaf(leaf) => level == 0 && leaf.as_ref().is_some_and(|leaf| leaf.first == *first),
        }
    }
}

type Nodes = HashMap<(ChunkId, u32, Place), Rc<Known>>;

pub struct Trees<'a, 'f> {
    reader: &'a Reader,
    frames: &'a mut Frames<'f>,
    lists: Lists,
    before: Nodes,
    current: Nodes,
}

/// How far one snapshot has come.
struct Walk<'a> {
    snapshot: &'a Snapshot,
    hurt: &'a mut dyn FnMut(Hurt),
    /// The path last reported, so that a long file is named once.
    named: Option<TreePath>,
    needed: FrameSet,
    last: Option<Key>,
    next: Option<Key>,
    /// Whether every node could be read.
    whole: bool,
}

impl Walk<'_> {
    fn fault(&mut self, cause: String) {
        (self.hurt)(Hurt { snapshot: self.snapshot, path: None, cause });
    }

    fn hurt(&mut self, path: &TreePath, cause: impl Into<String>) {
        if self.named.as_ref() != Some(path) {
            (self.hurt)(Hurt { snapshot: self.snapshot, path: Some(path), cause: cause.into() });
            self.named = Some(path.clone());
        }
    }

    fn lose(&mut self, from: &Key, cause: &str) {
        self.join(None);
        self.hurt(&from.path, format!("{cause}; what the tree lists from here on is lost"));
        (self.whole, self.last) = (false, self.last.take().max(Some(from.clone())));
    }

    /// Checks that a file which was to go on does, and that no other part comes without its start.
    fn join(&mut self, part: Option<&Key>) {
        let next = self.next.take();
        if next.as_ref() != part {
            next.iter().chain(part).for_each(|key| self.hurt(&key.path, PART_LOST));
        }
    }
}

fn is_later_part(entry: &Entry) -> bool {
    entry.key.offset > 0 || entry.head.is_none() && entry.key.stream.is_empty()
}

fn next_key(entry: &Entry) -> Option<Key> {
    entry.more.then(|| entry.next_part().key)
}

impl<'a, 'f> Trees<'a, 'f> {
    pub fn new(reader: &'a Reader, frames: &'a mut Frames<'f>) -> Self {
        Self { reader, frames, lists: Lists::default(), before: Nodes::new(), current: Nodes::new() }
    }

    pub fn check(&mut self, snapshot: &Snapshot, hurt: &mut dyn FnMut(Hurt)) -> Result<()> {
        let needed = FrameSet::default();
        let mut walk = Walk { snapshot, hurt, named: None, needed, last: None, next: None, whole: true };
        match unless_damaged(self.reader.root(snapshot))? {
            Ok(root) => {
                self.before = std::mem::take(&mut self.current);
                self.visit(&mut walk, &root.tree, None)?;
                walk.join(None);
            }
            Err(cause) => walk.lose(&Key::default(), &cause),
        }
        let listed = match self.lists.of(self.reader, snapshot)? {
            Ok(listed) => listed,
            Err(cause) => {
                walk.fault(format!("its frame list cannot be read: {cause}"));
                return Ok(());
            }
        };
        let (unlisted, unneeded) = (walk.needed.without(&listed), listed.without(&walk.needed));
        if let Some(at) = unlisted.iter().next() {
            let (count, FrameRef { pack, frame }) = (unlisted.iter().count(), at);
            walk.fault(format!(
                "its frame list lacks {count} of the frames in its tree, such as frame {frame} of pack {pack}, \
                 so nothing keeps them"
            ));
        }
        if walk.whole && !unneeded.is_empty() {
            let (id, count) = (snapshot.id, unneeded.iter().count());
            self.reader.client.report.warn(format!("snapshot {id:.8} keeps {count} frames that its tree does not use"));
        }
        Ok(())
    }

    /// `expected` is the level and the first key that the parent gave.
    fn visit(&mut self, walk: &mut Walk, node: &ChunkRef, expected: Option<(u8, &Key)>) -> Result<()> {
        self.reader.client.report.check_interrupt()?;
        let (name, root) = ((node.id, node.length, node.place), Key::default());
        let first = expected.map_or(&root, |(_, first)| first);
        if walk.last.as_ref().is_some_and(|last| last >= first) {
            walk.lose(first, OUT_OF_ORDER);
            return Ok(());
        }
        walk.needed.insert(node.place.frame_ref());
        let (known, faults) = match self.before.remove(&name) {
            Some(known) => (known, Vec::new()),
            None => match self.read(node)? {
                Ok(Node::Index { level, children }) => (Rc::new(Known::Index { level, children }), Vec::new()),
                Ok(Node::Leaf(entries)) => (Rc::new(Known::Leaf(summarise(&entries))), self.faults(&entries)?),
                Err(cause) => {
                    walk.lose(first, &cause);
                    return Ok(());
                }
            },
        };
        if expected.is_some_and(|(level, first)| !known.fits(level, first)) {
            walk.lose(first, "a node of the tree does not fit its parent");
            return Ok(());
        }
        if faults.is_empty() {
            self.current.insert(name, Rc::clone(&known));
        }
        match &*known {
            Known::Index { level, children } => {
                children.iter().try_for_each(|child| self.visit(walk, &child.node, Some((level - 1, &child.first))))?;
            }
            Known::Leaf(Some(leaf)) => {
                walk.join(leaf.continues.then_some(&leaf.first));
                faults.into_iter().for_each(|(path, cause)| walk.hurt(&path, cause));
                walk.needed.extend(leaf.frames.iter().copied());
                (walk.last, walk.next) = (Some(leaf.last.clone()), leaf.next.clone());
            }
            Known::Leaf(None) => {}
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
            self.frames.acquit(at);
        }
        Ok(read)
    }

    /// The hurt paths of one leaf, whatever its neighbours hold.
    fn faults(&mut self, entries: &[Entry]) -> Result<Vec<(TreePath, String)>> {
        let (mut faults, mut before) = (Vec::new(), None::<&Entry>);
        for entry in entries {
            let mut hurt = |entry: &Entry, cause: &str| faults.push((entry.key.path.clone(), cause.to_owned()));
            if let Some(before) = before.replace(entry) {
                let (next, part) = (next_key(before), is_later_part(entry).then_some(&entry.key));
                if before.key >= entry.key {
                    hurt(entry, OUT_OF_ORDER);
                } else if next.as_ref() != part {
                    next.iter().for_each(|_| hurt(before, PART_LOST));
                    part.iter().for_each(|_| hurt(entry, PART_LOST));
                }
            }
            if !entry.key.path.is_safe() {
                hurt(entry, "this name could lead outside its folder");
            }
            for (_, chunk) in entry.chunks() {
                if let Some(cause) = self.frames.fault_of(&chunk)? {
                    hurt(entry, &cause);
                    break;
                }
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
