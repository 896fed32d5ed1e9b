//! Fetches the frames of a tree side by side. A cursor meets them one at a time, and nothing else can be done while a
//! survey waits for it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use holdfast_protocol::Place;

use crate::tree::{Child, ChunkRef, Key, Node, TreePath};
use crate::{Reader, Result, Task, Workers};

const FRAMES_AT_ONCE: usize = 8;
/// The children of this many nodes are fetched together.
const NODES_AT_ONCE: usize = 8;
/// A real tree is far lower than this. It bounds the memory that a crafted one can take.
const MOST_LEVELS: usize = 6;

/// Has the reader keep the nodes that list `path` and all below it. Damage is left for a cursor to report.
pub(crate) fn prefetch_tree(reader: &Arc<Reader>, workers: &Workers, root: &ChunkRef, path: &TreePath) -> Result<()> {
    let (start, end) = (path.clone().into(), path.after_subtree().map(Key::from));
    Prefetch { reader, workers, start, end, seen: HashSet::new() }.fetch_below(&[*root], MOST_LEVELS)
}

struct Prefetch<'a> {
    reader: &'a Arc<Reader>,
    workers: &'a Workers,
    start: Key,
    end: Option<Key>,
    /// The nodes above the leaves. A crafted tree could name one again and again.
    seen: HashSet<Place>,
}

impl Prefetch<'_> {
    fn fetch_below(&mut self, nodes: &[ChunkRef], levels: usize) -> Result<()> {
        for nodes in nodes.chunks(NODES_AT_ONCE).filter(|_| levels > 0) {
            self.reader.client.report.check_interrupt()?;
            let (mut leaves, mut higher) = (Vec::new(), Vec::new());
            for node in nodes {
                if self.seen.insert(node.place)
                    && let Some(Node::Index { level, children }) = unless_damaged(self.reader.node(node))?
                {
                    let below = if level == 1 { &mut leaves } else { &mut higher };
                    below.extend(self.wanted(&children));
                }
            }
            self.fetch(leaves.iter().chain(&higher))?;
            self.fetch_below(&higher, levels - 1)?;
        }
        Ok(())
    }

    fn wanted<'a>(&'a self, children: &'a [Child]) -> impl Iterator<Item = ChunkRef> + 'a {
        let first = children.partition_point(|child| child.first <= self.start).saturating_sub(1);
        let is_before_end = |child: &&Child| self.end.as_ref().is_none_or(|end| child.first < *end);
        children[first..].iter().take_while(is_before_end).map(|child| child.node)
    }

    fn fetch<'a>(&self, nodes: impl Iterator<Item = &'a ChunkRef>) -> Result<()> {
        let frames = BTreeSet::from_iter(nodes.map(|node| node.place.frame_ref()));
        let frames = Vec::from_iter(frames.into_iter().filter(|&at| !self.reader.has_tree_frame(at)));
        let mut packs = Vec::from_iter(frames.iter().map(|at| at.pack));
        packs.dedup();
        self.reader.locate(&packs)?;
        for frames in frames.chunks(FRAMES_AT_ONCE) {
            self.reader.client.report.check_interrupt()?;
            let start = |&at| {
                let reader = Arc::clone(self.reader);
                self.workers.io.spawn(move || unless_damaged(reader.kept_tree_frame(at)).map(drop))
            };
            Vec::from_iter(frames.iter().map(start)).into_iter().try_for_each(Task::wait)?;
        }
        Ok(())
    }
}

fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => Ok(None),
        result => result.map(Some),
    }
}
