//! How the tree names stored bytes.

use holdfast_protocol::{ChunkId, Place};

/// A chunk or a tree node: what it must hash to, and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ChunkRef {
    pub id: ChunkId,
    pub length: u32,
    pub place: Place,
}
