//! Goes through a snapshot's trees in order, and reports what cannot be imported of them.

use std::vec;

use holdfast_engine::tree::{Head, TreePath};
use holdfast_engine::{Error, Report, Result};

use super::blobs::Blobs;
use super::id::{Id, short};
use super::node::{Body, Node, System, parse_tree};

/// Twice what a path of Linux's longest can have.
const MAX_DEPTH: usize = 4096;

pub fn read_tree(blobs: &mut Blobs, id: Id, system: System) -> Result<Vec<Node>> {
    parse_tree(&blobs.tree(id)?, system).map_err(|cause| Error::damaged(format!("restic's tree {}", short(id)), cause))
}

pub struct Walk {
    system: System,
    placed: vec::IntoIter<(TreePath, Node)>,
    /// The folders that have been entered, each with the nodes that are still to come.
    open: Vec<(TreePath, vec::IntoIter<Node>)>,
}

impl Walk {
    pub fn new(placed: Vec<(TreePath, Node)>, system: System) -> Self {
        Self { system, placed: placed.into_iter(), open: Vec::new() }
    }

    pub fn next(&mut self, blobs: &mut Blobs, report: &Report) -> Result<Option<(TreePath, Head, Body)>> {
        while let Some((path, Node { head, body, loss, .. })) = self.next_node() {
            match body {
                Body::Refused(cause) => {
                    report.miss(&path, cause);
                    continue;
                }
                Body::Folder(_) if path.names().count() >= MAX_DEPTH => {
                    report.miss(&path, format!("what it holds lies in more than {MAX_DEPTH} folders"));
                }
                Body::Folder(tree) => match read_tree(blobs, tree, self.system) {
                    Ok(nodes) => self.open.push((path.clone(), nodes.into_iter())),
                    Err(damage) if damage.is_damage() => report.miss(&path, format!("all that it holds: {damage}")),
                    Err(error) => return Err(error),
                },
                Body::Nothing | Body::File { .. } => {}
            }
            if let Some(loss) = loss {
                report.miss(&path, loss);
            }
            return Ok(Some((path, head, body)));
        }
        Ok(None)
    }

    fn next_node(&mut self) -> Option<(TreePath, Node)> {
        while let Some((folder, nodes)) = self.open.last_mut() {
            match nodes.next() {
                Some(node) => return Some((folder.join(&node.name), node)),
                None => drop(self.open.pop()),
            }
        }
        self.placed.next()
    }
}
