//! Large and sparse files, which the batcher's thread sees through from start to end.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::checksum::{Checksum, data_ranges};
use super::head::full_head;
use super::{ATTEMPTS, ENDED_EARLY, KEPT_CHANGING, report_failure, stamps, still_a_file};
use crate::Result;
use crate::backup::batcher::{Batcher, DISCARD_EXTENTS};
use crate::backup::run::Run;
use crate::platform::{Stat, Subject};
use crate::tree::{Time, TreePath};

/// A file that has not changed for so long is not expected to while it is read.
const IDLE_SECONDS: i64 = 24 * 60 * 60;
/// How one read of a large file went.
enum ReadOutcome {
    Unchanged,
    /// It grew, and what was read is all that it held at one moment.
    Grown,
    Short,
    Changed(Stat),
}

/// Reads a large or sparse file. With `resume`, all before that offset has come from the cache already.
pub fn add_large_file(
    batcher: &mut Batcher,
    file: &File,
    path: &TreePath,
    mut stat: Stat,
    mut resume: Option<u64>,
) -> Result<()> {
    let mut attempt = 1;
    loop {
        if resume.is_none() {
            let cached_stamp = stamps::before_read(&batcher.run, &stat);
            let (head, complete) = full_head(&batcher.run, path, &stat, Subject::Open(file));
            batcher.begin_with(path.clone(), head, cached_stamp.filter(|_| complete))?;
        }
        // A checksum costs time, so it is kept only of a file that may need a second read to confirm the first.
        let may_change =
            attempt > 1 || is_busy_and_huge(&batcher.run, &stat) || stamps::may_change_unseen(&batcher.run, &stat);
        let checksum = (may_change && resume.is_none()).then(Checksum::new);
        let cause = match read_once(batcher, file, &stat, resume.take().unwrap_or(0), checksum)? {
            Ok(ReadOutcome::Unchanged) => return batcher.end(),
            Ok(ReadOutcome::Grown) => return batcher.end_early(),
            Ok(ReadOutcome::Changed(after)) if attempt < ATTEMPTS && batcher.discard()? => {
                (stat, attempt) = (after, attempt + 1);
                continue;
            }
            Ok(ReadOutcome::Changed(_)) => KEPT_CHANGING,
            Ok(ReadOutcome::Short) => ENDED_EARLY,
            Err(error) => return give_up(batcher, path, &error),
        };
        batcher.report().miss(path, cause);
        return batcher.end_early();
    }
}

/// Whether the file may well change, and may be too long to be taken back and read again.
fn is_busy_and_huge(run: &Run, stat: &Stat) -> bool {
    let usual_chunk_bytes = u64::from(run.lease.settings.chunk_bytes);
    stat.stamp.size > usual_chunk_bytes * DISCARD_EXTENTS as u64 / 2
        && Time::now().seconds.saturating_sub(stat.stamp.mtime.seconds) < IDLE_SECONDS
}

/// Reads the file from `start`, and tells whether it changed meanwhile. The inner error is the file's, and does not end
/// the backup.
fn read_once(
    batcher: &mut Batcher,
    file: &File,
    stat: &Stat,
    start: u64,
    mut checksum: Option<Checksum>,
) -> Result<io::Result<ReadOutcome>> {
    let run = Arc::clone(&batcher.run);
    let size = stat.stamp.size;
    let read = add_range(batcher, file, stat.sparse, start..size, checksum.as_mut())?;
    let (is_whole, after) = match read.and_then(|is_whole| Ok((is_whole, still_a_file(file)?))) {
        Ok(read) => read,
        Err(error) => return Ok(Err(error)),
    };
    let is_same = after.stamp == stat.stamp;
    let (is_good, outcome) = match checksum {
        _ if is_same && !is_whole => (Ok(true), ReadOutcome::Short),
        Some(checksum) if is_same && stamps::may_change_unseen(&run, stat) => {
            (checksum.still_matches(&run, file, stat.sparse, size), ReadOutcome::Unchanged)
        }
        Some(mut checksum) if is_whole && after.stamp.size > size => {
            let is_good = match add_range(batcher, file, stat.sparse, size..after.stamp.size, Some(&mut checksum))? {
                Ok(true) => checksum.still_matches(&run, file, stat.sparse, after.stamp.size),
                short_or_failed => short_or_failed,
            };
            (is_good, ReadOutcome::Grown)
        }
        _ => (Ok(is_same), ReadOutcome::Unchanged),
    };
    Ok(is_good.and_then(|is_good| if is_good { Ok(outcome) } else { still_a_file(file).map(ReadOutcome::Changed) }))
}

/// Reports a file that has been begun and cannot be read. It is dropped if that is still possible, and otherwise its
/// start is kept.
pub fn give_up(batcher: &mut Batcher, path: &TreePath, error: &io::Error) -> Result<()> {
    if batcher.discard()? {
        report_failure(batcher.report(), path, error);
        return Ok(());
    }
    batcher.report().miss(path, format!("only its start is stored: {error}"));
    batcher.end_early()
}

/// Adds a range of the file. Returns whether the file had all of it.
fn add_range(
    batcher: &mut Batcher,
    file: &File,
    sparse: bool,
    within: Range<u64>,
    mut checksum: Option<&mut Checksum>,
) -> Result<io::Result<bool>> {
    let mut offset = within.start;
    for data in data_ranges(file, sparse, within) {
        if data.start > offset {
            batcher.hole(data.start - offset)?;
        }
        match batcher.file_contents(file, data.clone(), checksum.as_deref_mut())? {
            Ok(read) if read == data.end - data.start => offset = data.end,
            result => return Ok(result.map(|_| false)),
        }
    }
    Ok(Ok(true))
}
