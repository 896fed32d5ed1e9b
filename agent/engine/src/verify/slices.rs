//! Checks that the slices of each sliced chunk make the bytes of its id, which no check of the stored chunks shows.
//!
//! The versions of one part of a file need nearly the same frames. So a source's snapshots are read side by side, and
//! not one after another, which would fetch a large file again for each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Digest, FrameRef};

use super::outcome::unless_damaged;
use crate::browse::{Browser, each_distinct_entry};
use crate::joiner::Joiner;
use crate::tree::{Entry, Extent, SlicedChunk, append};
use crate::{Reader, Result, Workers};

/// Each of them has a leaf in memory, and a frame of its tree.
const SNAPSHOTS_SIDE_BY_SIDE: usize = 32;
/// Versions that share a chunk meet it at nearly the same offset, so it need not be remembered for long.
const MAX_REMEMBERED: usize = 65_536;

/// The sliced chunks that cannot be put together, and why.
#[derive(Default)]
pub struct WrongSlices(HashMap<Digest, String>);

fn digest(sliced: &SlicedChunk) -> Digest {
    let mut bytes = Vec::new();
    append(&mut bytes, sliced);
    Digest::of(&bytes)
}

fn sliced_chunks(entry: &Entry) -> impl Iterator<Item = &SlicedChunk> {
    entry.extents.iter().filter_map(|extent| if let Extent::Sliced(sliced) = extent { Some(sliced) } else { None })
}

impl WrongSlices {
    /// `snapshots` are in the order of their sources. It passes over a chunk that needs a frame which is `left_out`.
    /// Damage to a tree is left for the check of the trees to report.
    pub fn find(
        reader: &Arc<Reader>,
        workers: &Workers,
        snapshots: &[&Snapshot],
        left_out: impl Fn(FrameRef) -> bool,
    ) -> Result<Self> {
        let mut wrong = Self::default();
        let mut joiner = Joiner::new(reader);
        let mut checked = HashSet::new();
        let snapshots = Vec::from_iter(snapshots.iter().filter(|snapshot| !snapshot.contents.format.is_first()));
        let sources = snapshots.chunk_by(|a, b| (a.host, a.contents.source) == (b.host, b.contents.source));
        for snapshots in sources.flat_map(|source| source.chunks(SNAPSHOTS_SIDE_BY_SIDE)) {
            let mut roots = Vec::new();
            for snapshot in snapshots {
                roots.extend(unless_damaged(reader.root(snapshot))?.ok().map(|root| root.tree));
            }
            let browser = Browser::new(reader, workers, Browser::DEFAULT_CACHE_BYTES);
            each_distinct_entry(&browser, &roots, &Entry::has_slices, |entry| {
                for sliced in sliced_chunks(entry) {
                    if checked.len() == MAX_REMEMBERED {
                        checked.clear();
                    }
                    let is_left_out = sliced.slices.iter().any(|slice| left_out(slice.chunk.place.frame_ref()));
                    if !is_left_out
                        && checked.insert(digest(sliced))
                        && let Err(cause) = unless_damaged(joiner.join(sliced))?
                    {
                        wrong.0.insert(digest(sliced), cause);
                    }
                }
                Ok(())
            })?;
        }
        Ok(wrong)
    }

    /// Why the entry cannot be restored, if one of its sliced chunks is the reason.
    pub fn fault_of(&self, entry: &Entry) -> Option<&str> {
        if self.0.is_empty() {
            return None;
        }
        sliced_chunks(entry).find_map(|sliced| self.0.get(&digest(sliced))).map(String::as_str)
    }
}
