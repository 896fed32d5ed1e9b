//! One of restic's snapshots, as the source of a backup.
//!
//! The walk runs ahead of the entries that are added, so that the blobs of many files can be fetched together. It asks
//! the cache which files the last import had, and fetches nothing for those.

use std::collections::VecDeque;

use holdfast_engine::Result;
use holdfast_engine::backup::{Batcher, Reused, Source};
use holdfast_engine::platform::Stamp;
use holdfast_engine::tree::{Head, Time, TreePath};

use super::blobs::Blobs;
use super::contents::{self, Start};
use super::fetch::Fetcher;
use super::id::{Id, id_of};
use super::node::{Body, System};
use super::placement::Placement;
use super::walk::Walk;

/// How much memory the entries may take by which the walk is ahead.
const AHEAD_BYTES: usize = 8 << 20;
/// About what one takes, apart from its path, its attributes and its blobs' ids.
const STEP_BYTES: usize = 400;

pub struct SnapshotSource<'a> {
    pub blobs: &'a mut Blobs,
    pub placement: Placement,
    pub system: System,
}

/// An entry that waits for its turn.
struct Step {
    path: TreePath,
    head: Head,
    file: Option<File>,
    bytes_in_memory: usize,
}

struct File {
    ids: Vec<Id>,
    stamp: Stamp,
    is_cached: bool,
}

impl Source for SnapshotSource<'_> {
    fn paths(&self) -> Vec<TreePath> {
        self.placement.paths.clone()
    }

    fn add_entries(&mut self, batcher: &mut Batcher) -> Result<()> {
        let mut walk = Walk::new(self.placement.entries.clone(), self.system);
        let mut fetcher = Fetcher::default();
        let (mut ahead, mut ahead_bytes) = (VecDeque::new(), 0);
        loop {
            while (ahead.is_empty() || ahead_bytes < AHEAD_BYTES && !fetcher.is_full())
                && let Some((path, head, body)) = walk.next(self.blobs, batcher.report())?
            {
                let step = Step::new(batcher, path, head, body);
                if let Some(file) = step.file.as_ref().filter(|file| !file.is_cached) {
                    fetcher.want(self.blobs, contents::to_fetch(&file.ids))?;
                }
                ahead_bytes += step.bytes_in_memory;
                ahead.push_back(step);
            }
            let Some(step) = ahead.pop_front() else { return Ok(()) };
            ahead_bytes -= step.bytes_in_memory;
            self.add(batcher, &mut fetcher, step)?;
        }
    }

    fn can_repeat(&self) -> bool {
        true
    }
}

impl SnapshotSource<'_> {
    fn add(&mut self, batcher: &mut Batcher, fetcher: &mut Fetcher, Step { path, head, file, .. }: Step) -> Result<()> {
        let Some(File { ids, stamp, is_cached }) = file else { return batcher.entry(path, head) };
        if !is_cached {
            batcher.begin(path.clone(), head, Some(stamp))?;
            return contents::add(batcher, (self.blobs, fetcher), &path, &ids, Start::default());
        }
        let (ids, start) = match batcher.reuse(&path, || head.clone(), stamp)? {
            Reused::All => return Ok(()),
            // An import was interrupted within this file, or the vault has lost a part of it.
            Reused::Until(offset) => contents::skip_to(self.blobs, &ids, offset)?,
            Reused::Nothing => {
                batcher.begin(path.clone(), head, Some(stamp))?;
                (&ids[..], Start::default())
            }
        };
        let mut own_fetcher = Fetcher::default();
        own_fetcher.want(self.blobs, contents::to_fetch(ids))?;
        contents::add(batcher, (self.blobs, &mut own_fetcher), &path, ids, start)
    }
}

impl Step {
    fn new(batcher: &mut Batcher, path: TreePath, head: Head, body: Body) -> Self {
        let xattrs_bytes: usize = head.meta.xattrs.iter().map(|xattr| xattr.name.len() + xattr.value.len()).sum();
        let mut bytes_in_memory = STEP_BYTES + path.names().map(<[u8]>::len).sum::<usize>() + xattrs_bytes;
        let Body::File { size, blobs: ids } = body else { return Self { path, head, file: None, bytes_in_memory } };
        bytes_in_memory += size_of_val(&ids[..]);
        let stamp = stamp_of(size, &ids, &head);
        let is_cached = batcher.will_reuse(&path, stamp);
        Self { path, head, file: Some(File { ids, stamp, is_cached }), bytes_in_memory }
    }
}

/// A hash of all that the cache supplies for a file, which is its contents and its extended attributes. So a file whose
/// times, mode or owner have changed is not read again.
fn stamp_of(size: u64, ids: &[Id], head: &Head) -> Stamp {
    let mut described = ids.len().to_be_bytes().to_vec();
    ids.iter().for_each(|id| described.extend_from_slice(&id.0));
    for part in head.meta.xattrs.iter().flat_map(|xattr| [&xattr.name, &xattr.value]) {
        described.extend_from_slice(&part.len().to_be_bytes());
        described.extend_from_slice(part);
    }
    let hash = id_of(&described).0;
    let numbers = hash.as_chunks().0;
    let time = |number| Time { seconds: i64::from_be_bytes(number), nanos: 0 };
    Stamp { size, mtime: time(numbers[0]), ctime: time(numbers[1]), inode: u64::from_be_bytes(numbers[2]) }
}
