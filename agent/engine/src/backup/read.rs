//! Reading one file consistently, while others may be writing it.
//!
//! A read is good if the file's stamp is the same after it as before. Otherwise the file is read again. One that keeps
//! changing is stored as last read, and reported.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use super::Run;
use super::batch::{Batch, Item};
use super::feed::Feed;
use crate::platform::{self, Dir, Stamp, Stat, Subject};
use crate::tree::{Entry, Head, Kind, Meta, Time, TreePath};
use crate::{Report, Result};

/// Up to this size a file is read whole by a worker.
pub(super) const SMALL_FILE_BYTES: u64 = 2 << 20;
const ATTEMPTS: usize = 3;
const SHORT: &str = "it ended before the size that it claims, so what is stored may be cut short";
const CHANGING: &str = "it kept changing while it was read, so what is stored may be inconsistent";

/// The longest tick of a kernel's clock, and of a file system that keeps hundredths of a second at best.
const FINE_TICK: Duration = Duration::from_millis(if cfg!(windows) { 16 } else { 10 });
const COARSE_TICK: Duration = Duration::from_secs(2);

/// The metadata that a stat holds, which is all but the extended attributes.
pub(super) fn head(run: &Run, stat: &Stat) -> Head {
    let meta = Meta {
        mode: stat.mode,
        uid: stat.uid,
        gid: stat.gid,
        user: run.owners.user(stat.uid),
        group: run.owners.group(stat.gid),
        mtime: stat.stamp.mtime,
        link: (stat.links > 1 && stat.kind != Kind::Folder).then(|| stat.identity()),
        xattrs: Vec::new(),
        native: stat.native,
    };
    Head { kind: stat.kind.clone(), meta }
}

/// For a folder on the way to a source. Without its ACL, its mode would give the group all that the mask allows.
pub(super) fn head_above(run: &Run, path: &TreePath, stat: &Stat) -> Head {
    let (mut head, dir) = (head(run, stat), Dir::open_to_search(&platform::local_path(path)));
    head.meta.xattrs = dir.and_then(|dir| platform::xattrs(Subject::Named(&dir, b"."))).unwrap_or_default();
    head.meta.xattrs.retain(|xattr| xattr.name.starts_with(b"system.posix_acl_"));
    head
}

/// Attributes that cannot be read are reported, and the rest is kept. The flag says whether all were read.
pub(super) fn full_head(run: &Run, path: &TreePath, stat: &Stat, subject: Subject) -> (Head, bool) {
    let mut head = head(run, stat);
    let read = platform::xattrs(subject).map(|xattrs| head.meta.xattrs = xattrs);
    let read =
        read.map_err(|error| run.report().miss(path, format!("its extended attributes are not stored: {error}")));
    (head, read.is_ok())
}

/// A path that has gone since it was listed is only counted.
pub(super) fn report_failure(report: &Report, path: &TreePath, error: &io::Error) {
    if platform::is_deleted(error) { report.tally.vanished.add(1) } else { report.miss(path, error) }
}

/// The stamp, if a write from now on is sure to change it. One in the same clock tick as the last would not, so a
/// short tick is waited out. Both times must have settled, since `ignore_inode` goes by mtime alone.
fn settled(stamp: Stamp) -> Option<Stamp> {
    let age = |time: Time| Time::now().total_nanos() - time.total_nanos();
    let tick =
        |time: Time| if time.nanos.is_multiple_of(10_000_000) { COARSE_TICK } else { FINE_TICK }.as_nanos() as i128;
    let (changed, fine) = (age(stamp.ctime), FINE_TICK.as_nanos() as i128);
    if (0..=fine).contains(&changed) {
        std::thread::sleep(Duration::from_nanos((fine - changed + 1) as u64));
    }
    (age(stamp.ctime) > tick(stamp.ctime) && age(stamp.mtime).abs() > tick(stamp.mtime)).then_some(stamp)
}

/// Appends up to `length` bytes, fewer only at the end, and returns how many.
pub(super) fn fill(reader: &mut impl Read, length: usize, to: &mut Vec<u8>) -> io::Result<usize> {
    reader.take(length as u64).read_to_end(to)
}

fn still_a_file(file: &File) -> io::Result<Stat> {
    let stat = platform::stat(file)?;
    if stat.kind == Kind::File { Ok(stat) } else { Err(io::Error::other("it stopped being a file while it was read")) }
}

pub(super) struct SmallFile {
    pub dir: Arc<Dir>,
    pub name: Vec<u8>,
    pub path: TreePath,
    pub stat: Stat,
}

impl SmallFile {
    pub fn read(mut self, run: &Run, batch: &mut Batch) {
        let mut start = batch.data.len();
        let (head, stamp) = match self.read_into(run, &mut batch.data) {
            Ok(read) => read,
            Err(error) => return report_failure(run.report(), &self.path, &error),
        };
        run.report().tally.read_files.add(1);
        batch.items.push(Item::Begin(Box::new(Entry::new(self.path, head)), stamp));
        while start < batch.data.len() {
            let range = start..start + run.chunker.cut(&batch.data[start..]);
            start = range.end;
            batch.items.push(Item::Chunk(run.keys.chunk_id(&batch.data[range.clone()]), range));
        }
        batch.items.push(Item::End);
    }

    fn read_into(&mut self, run: &Run, data: &mut Vec<u8>) -> io::Result<(Head, Option<Stamp>)> {
        let (mut file, start) = (self.dir.open_file(&self.name)?, data.len());
        let mut attempt = 1;
        loop {
            let stamp = settled(self.stat.stamp);
            let read = fill(&mut file, self.stat.stamp.size as usize, data)?;
            run.report().tally.read_bytes.add(read as u64);
            let (head, complete) = full_head(run, &self.path, &self.stat, Subject::Open(&file));
            let after = still_a_file(&file)?;
            if after.stamp == self.stat.stamp && (read as u64) < after.stamp.size {
                run.report().miss(&self.path, SHORT);
                return Ok((head, None));
            }
            if after.stamp == self.stat.stamp {
                return Ok((head, stamp.filter(|_| complete)));
            }
            if attempt == ATTEMPTS || after.stamp.size > 8 * SMALL_FILE_BYTES {
                run.report().miss(&self.path, CHANGING);
                return Ok((head, None));
            }
            (self.stat, attempt) = (after, attempt + 1);
            data.truncate(start);
            file.rewind()?;
        }
    }
}

/// Reads a large or sparse file. With `resume`, the feed has its start already, from the cache.
pub(super) fn large_file(
    feed: &mut Feed,
    file: &File,
    path: &TreePath,
    mut stat: Stat,
    mut resume: Option<u64>,
) -> Result<()> {
    for attempt in 1.. {
        if resume.is_none() {
            let stamp = settled(stat.stamp);
            let (head, complete) = full_head(&feed.run, path, &stat, Subject::Open(file));
            feed.begin(path.clone(), head, stamp.filter(|_| complete))?;
        }
        let read = contents(feed, file, &stat, resume.take().unwrap_or(0))?;
        match read.and_then(|whole| Ok((whole, still_a_file(file)?))) {
            Ok((true, after)) if after.stamp == stat.stamp => break,
            Ok((_, after)) if after.stamp != stat.stamp && attempt < ATTEMPTS && feed.discard()? => stat = after,
            Ok((_, after)) => {
                feed.report().miss(path, if after.stamp == stat.stamp { SHORT } else { CHANGING });
                return feed.end_early();
            }
            Err(error) => return give_up(feed, path, &error),
        }
    }
    feed.end()
}

/// Drops a file that has been begun, or else keeps its start.
pub(super) fn give_up(feed: &mut Feed, path: &TreePath, error: &io::Error) -> Result<()> {
    if feed.discard()? {
        report_failure(feed.report(), path, error);
        return Ok(());
    }
    feed.report().miss(path, format!("only its start is stored: {error}"));
    feed.end_early()
}

/// Returns whether the file was as long as `stat` says.
fn contents(feed: &mut Feed, mut file: &File, stat: &Stat, mut offset: u64) -> Result<io::Result<bool>> {
    let size = stat.stamp.size;
    while offset < size {
        let data =
            if stat.sparse { platform::data_after(file, offset..size).unwrap_or(size..size) } else { offset..size };
        if data.start > offset {
            feed.hole(data.start - offset)?;
        }
        if let Err(error) = file.seek(SeekFrom::Start(data.start)) {
            return Ok(Err(error));
        }
        match feed.contents(file.take(data.end - data.start))? {
            Ok(read) if read == data.end - data.start => offset = data.end,
            result => return Ok(result.map(|_| false)),
        }
    }
    Ok(Ok(true))
}
