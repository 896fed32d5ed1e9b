//! Finds the files that need some frames, and how the files' sizes have changed.

use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{FrameSet, PackId};

use super::frames::SharedFrames;
use super::rows::{Figures, Rows, UsageQuery, UsageRow};
use crate::browse::Browser;
use crate::browse::merge::{Group, Merge};
use crate::fetch::prefetch_tree;
use crate::scratch::Scratch;
use crate::tree::{ChunkRef, Kind, Lost, TreePath};
use crate::{Result, frame_lists};

#[derive(Debug)]
pub struct Usage {
    /// Of the query's folder.
    pub total: Figures,
    /// Each folder comes before the rows in it, and otherwise the heaviest come first. What is unchanged has no row.
    pub rows: Vec<UsageRow>,
    /// How many rows did not fit.
    pub omitted: u64,
    /// The exact size of all the frames that were counted, in whatever folder. The tree and the padding are in it.
    pub vault_bytes: u64,
    /// Of those, the bytes that a backup stored again to give space back.
    pub stored_again_bytes: u64,
}

/// What `new` needs that `old` does not. What damage hides is reported as missed.
pub fn usage(browser: &Browser, old: Option<&Snapshot>, new: &Snapshot, query: &UsageQuery) -> Result<Usage> {
    let old_segments = old.map_or(&[][..], |old| &old.contents.segments);
    let new_segments = &new.contents.segments[..];
    // A pack is in only one segment of a list, so those that both have say nothing about the others.
    let frames_of = |own: &[_], other: &[_]| {
        let segments = Vec::from_iter(own.iter().copied().filter(|segment| !other.contains(segment)));
        let mut all = FrameSet::default();
        let mut merge = |_, frames: Result<FrameSet>| frames.map(|frames| all.merge(&frames));
        frame_lists::read_each(&browser.reader.client, &browser.workers, &segments, &mut merge).map(|()| all)
    };
    let frames = frames_of(new_segments, old_segments)?.without(&frames_of(old_segments, new_segments)?);
    let tree = |snapshot: &Snapshot| browser.reader.root(snapshot).map(|root| root.tree);
    measure(browser, old.map(tree).transpose()?, &[tree(new)?], &frames, query)
}

/// Shares out `frames` among the files of all the `new` trees, and compares the sizes in the last with those in `old`.
pub(super) fn measure(
    browser: &Browser,
    old: Option<ChunkRef>,
    new: &[ChunkRef],
    frames: &FrameSet,
    query: &UsageQuery,
) -> Result<Usage> {
    let Browser { reader, workers, .. } = browser;
    let roots = Vec::from_iter(old.iter().chain(new).copied());
    let mut frames = SharedFrames::new(browser, frames)?;
    let _kept_tree = reader.keep_tree(&Scratch::new(&reader.client, None, Scratch::USUAL_MEMORY_BYTES));
    if old.is_none() {
        prefetch_tree(reader, workers, &roots[0], &TreePath::root())?;
    }

    // Files outside the folder share its frames, so how well those were compressed shows only in the whole tree.
    for next in Merge::open(browser, &roots, &TreePath::root(), &|entry| !entry.extents.is_empty(), old.is_some())? {
        match next {
            Ok((_, group)) => {
                group.iter().flat_map(|(entry, _)| entry.stored_chunks()).for_each(|chunk| _ = frames.meet(&chunk));
            }
            Err(Lost { error, .. }) if error.is_damage() => {}
            Err(Lost { error, .. }) => return Err(error),
        }
    }
    frames.start_sharing();

    let sides = [old.map(|_| 0), Some(roots.len() - 1)];
    let mut rows = Rows::new(query);
    let mut file = FileSums::default();
    for next in Merge::open(browser, &roots, &query.folder, &|_| true, old.is_some())? {
        match next {
            Ok((key, group)) => {
                if key.path != file.path {
                    rows.add(&file.path, &file.figures());
                    file = FileSums { path: key.path, ..FileSums::default() };
                }
                file.add(&group, sides, &mut frames);
            }
            Err(Lost { from, error }) if error.is_damage() => {
                browser.report().miss(&from, format!("{error}; the figures for what it lists here are wrong"));
            }
            Err(Lost { error, .. }) => return Err(error),
        }
    }
    rows.add(&file.path, &file.figures());
    let (total, rows, omitted) = rows.finish();
    let vault_bytes = frames.stored_bytes(|_| true);
    Ok(Usage { total, rows, omitted, vault_bytes, stored_again_bytes: frames.stored_bytes(PackId::is_stored_again) })
}

/// One path, as far as its entries have been read. Those in nodes that all trees hold would add as much to both sides.
#[derive(Default)]
struct FileSums {
    path: TreePath,
    /// On the old side, and on the new.
    files: [u64; 2],
    bytes: [u64; 2],
    data_bytes: u64,
    stored_bytes: u64,
}

impl FileSums {
    /// `sides` are the positions of the old tree and of the last.
    fn add(&mut self, group: &Group, sides: [Option<usize>; 2], frames: &mut SharedFrames) {
        for (entry, trees) in group {
            for side in (0..2).filter(|&side| sides[side].is_some_and(|position| trees.contains(position))) {
                self.files[side] += u64::from(entry.head.as_ref().is_some_and(|head| head.kind == Kind::File));
                self.bytes[side] = self.bytes[side].saturating_add(entry.end() - entry.key.offset);
            }
            for (data_bytes, stored_bytes) in entry.stored_chunks().filter_map(|chunk| frames.meet(&chunk)) {
                self.data_bytes += data_bytes;
                self.stored_bytes += stored_bytes;
            }
        }
    }

    fn figures(&self) -> Figures {
        let ([old_files, new_files], [old_bytes, new_bytes]) = (self.files, self.bytes);
        Figures {
            added_files: new_files.saturating_sub(old_files),
            removed_files: old_files.saturating_sub(new_files),
            added_bytes: new_bytes.saturating_sub(old_bytes),
            removed_bytes: old_bytes.saturating_sub(new_bytes),
            data_bytes: self.data_bytes,
            stored_bytes: self.stored_bytes,
        }
    }
}
