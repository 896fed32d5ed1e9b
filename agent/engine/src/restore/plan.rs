//! Takes entries in order: makes folders and links at once, and notes which frames the files need.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Run;
use super::file::{Output, Piece};
use super::schedule::{Closing, Schedule, Stretch};
use super::target::{Descent, replace};
use crate::Result;
use crate::platform::Subject;
use crate::tree::{Entry, Head, Key, Kind, TreePath};

/// The entries and chunks in a stretch. The first stretches are shorter, so that the workers start early.
const STRETCH_ITEMS: std::ops::RangeInclusive<usize> = 4096..=32_768;

pub(super) struct Planner {
    run: Arc<Run>,
    descent: Descent,
    schedule: Schedule,
    stretch: Stretch,
    items: usize,
    stretch_items: usize,
    /// The folders whose contents are still to come.
    folders: Vec<(TreePath, Head)>,
    /// The key at which a file goes on, and the file unless it is being skipped.
    unfinished: Option<(Key, Option<Arc<Output>>)>,
    /// The first name of each file that has several, and whether it has been restored.
    first_names: HashMap<((u64, u64), u64), (TreePath, Arc<AtomicBool>)>,
    hasher: RandomState,
}

impl Planner {
    pub fn new(run: &Arc<Run>) -> Self {
        Self {
            run: Arc::clone(run),
            descent: run.target.descent(),
            schedule: Schedule::new(run),
            stretch: Stretch::default(),
            items: 0,
            stretch_items: *STRETCH_ITEMS.start(),
            folders: Vec::new(),
            unfinished: None,
            first_names: HashMap::new(),
            hasher: RandomState::new(),
        }
    }

    pub fn take(&mut self, mut entry: Entry) -> Result<()> {
        self.items += 1 + entry.extents.len();
        if let Some((_, file)) = self.unfinished.take_if(|(next, _)| *next == entry.key) {
            self.add_part(file, &entry);
        } else {
            self.drop_unfinished();
            self.close_folders(Some(&entry.key.path));
            match entry.head.take().filter(|_| entry.key.offset == 0 && entry.key.stream.is_empty()) {
                Some(head) => self.add_path(&entry, head),
                None => self.skip_stray(&entry),
            }
        }
        if self.items >= self.stretch_items {
            (self.items, self.stretch_items) = (0, (2 * self.stretch_items).min(*STRETCH_ITEMS.end()));
            self.schedule.start(std::mem::take(&mut self.stretch))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.drop_unfinished();
        self.close_folders(None);
        self.schedule.start(self.stretch)?;
        self.schedule.finish()
    }

    fn add_path(&mut self, entry: &Entry, head: Head) {
        let path = &entry.key.path;
        if head.kind == Kind::Folder {
            match self.descent.make_folder(path) {
                Ok(_) => self.folders.push((path.clone(), head)),
                Err(error) => self.run.fail(path, error),
            }
            return;
        }
        // The folder exists already, unless its own entry was lost.
        if let Err(error) = self.descent.make_folder(&path.parent()) {
            self.run.fail(path, error);
            return self.add_part(None, entry);
        }
        let link = self.link_key(entry, &head);
        if let Some((first, done)) = link.and_then(|link| self.first_names.get(&link)).cloned() {
            self.stretch.closing.push(Closing::Link {
                path: path.clone(),
                is_file: head.kind == Kind::File,
                first,
                done,
            });
            return self.add_part(None, entry);
        }
        let done = if head.kind == Kind::File {
            let file = Output::new(path.clone(), head);
            self.add_part(Some(Arc::clone(&file)), entry);
            Arc::clone(&file.done)
        } else {
            Arc::new(self.add_special(path, &head).into())
        };
        self.first_names.extend(link.map(|link| (link, (path.clone(), done))));
    }

    /// A file may change, or its inode be reused, between the reading of two names. Those must not be joined.
    fn link_key(&self, entry: &Entry, Head { kind, meta }: &Head) -> Option<((u64, u64), u64)> {
        let link = meta.link?;
        let chunks: Vec<_> = entry.chunks().map(|(offset, chunk)| (offset, chunk.id)).collect();
        Some((link, self.hasher.hash_one((kind, meta.mtime, meta.mode, meta.uid, meta.gid, entry.end(), chunks))))
    }

    fn add_special(&mut self, path: &TreePath, head: &Head) -> bool {
        let made = self.descent.folder(&path.parent()).and_then(|dir| {
            replace(dir, path.name(), |name| dir.create(name, &head.kind))?;
            self.run.apply(Subject::Named(dir, path.name()), head);
            self.run.report().tally.others.add(1);
            Ok(())
        });
        made.map_err(|error| self.run.fail(path, error)).is_ok()
    }

    fn add_part(&mut self, file: Option<Arc<Output>>, entry: &Entry) {
        if let Some(file) = &file {
            let (chunks, bytes) =
                entry.chunks().fold((0, 0), |(n, bytes), (_, chunk)| (n + 1, bytes + u64::from(chunk.length)));
            self.run.report().tally.bytes.add((entry.end() - entry.key.offset).saturating_sub(bytes));
            // A last part with no chunks counts as one, so that exactly one write finishes the file.
            let bare = chunks == 0 && !entry.more;
            file.expect(chunks + usize::from(bare), (!entry.more).then(|| entry.end()));
            self.stretch.bare.extend(bare.then(|| Arc::clone(file)));
            for (offset, chunk) in entry.chunks() {
                let pieces = self.stretch.pieces.entry(chunk.place.frame_ref()).or_default();
                pieces.push(Piece { file: Arc::clone(file), offset, chunk });
            }
        }
        self.unfinished = entry.more.then(|| (entry.next_part().key, file));
    }

    /// An alternate stream, which this platform cannot hold, or a part of a file whose start was lost.
    fn skip_stray(&mut self, entry: &Entry) {
        if entry.key.stream.is_empty() {
            self.run.report().miss(&entry.key.path, "part of its list of contents is lost");
        } else {
            self.run.report().tally.unset_metadata.add(1);
        }
        self.add_part(None, entry);
    }

    fn drop_unfinished(&mut self) {
        if let Some((_, Some(file))) = self.unfinished.take()
            && file.give_up(&mut self.descent)
        {
            self.run.report().miss(&file.path, "the end of its list of contents is lost");
        }
    }

    /// Queues the metadata of the folders that `next` is not in, the deepest first.
    fn close_folders(&mut self, next: Option<&TreePath>) {
        while let Some((path, head)) =
            self.folders.pop_if(|(folder, _)| next.is_none_or(|next| !next.starts_with(folder)))
        {
            self.stretch.closing.push(Closing::Folder(path, head));
        }
    }
}
