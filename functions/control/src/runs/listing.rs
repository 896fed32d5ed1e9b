//! Going through the bucket's versions, and telling which of them are records.

use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::Entry;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Digest, FormatError, paths};

use super::shard::{Cursor, Pass};
use crate::catalog::Object;
use crate::error::{About, Result};
use crate::ports::Stored;
use crate::store::Store;

/// The versions and delete markers of a pack, in all its generations, or of any other path. Oldest first.
pub struct Versions {
    /// The path, without a pack's generation.
    pub name: String,
    pub stored: Vec<Stored>,
}

fn name_of(path: &str) -> &str {
    match paths::parse_pack(path) {
        Some(_) => path.trim_end_matches(|digit: char| digit.is_ascii_digit()),
        None => path,
    }
}

impl Versions {
    fn new(name: &str, newest_first: impl DoubleEndedIterator<Item = Stored>) -> Self {
        let mut stored: Vec<_> = newest_first.rev().collect();
        // Within a path the listing's own order stands, since times may tie or go backwards.
        let generation = |stored: &Stored| paths::parse_pack(&stored.path).map(|(_, generation)| generation);
        stored.sort_by_key(generation);
        let mut paths: Vec<Vec<Stored>> =
            stored.chunk_by(|a, b| a.path == b.path).map(|path| path.iter().rev().cloned().collect()).collect();
        let mut stored = Vec::new();
        while let Some(path) =
            paths.iter_mut().filter(|path| !path.is_empty()).min_by_key(|path| path.last().map(|next| next.written))
        {
            stored.extend(path.pop());
        }
        Self { name: name.to_owned(), stored }
    }

    /// How many are not delete markers.
    pub fn objects(&self) -> u64 {
        self.stored.iter().filter(|stored| stored.length.is_some()).count() as u64
    }
}

impl Pass<'_> {
    /// Shows `visit` a step's share of the listing, a page at a time. Returns whether any is left.
    pub fn listed(
        &self,
        prefix: &str,
        at: &mut Cursor,
        mut visit: impl FnMut(&[Versions]) -> Result<()>,
    ) -> Result<bool> {
        let mut left = self.rows_per_step();
        while left > 0 {
            let page = self.list(prefix, at.listing.as_deref())?;
            left = left.saturating_sub(page.items.len().max(1));
            let groups = page.items.chunk_by(|a, b| name_of(&a.path) == name_of(&b.path));
            let groups = groups.filter(|group| name_of(&group[0].path) != at.path);
            let mut groups: Vec<_> =
                groups.map(|group| Versions::new(name_of(&group[0].path), group.iter().cloned())).collect();
            if let Some(last) = groups.last_mut().filter(|_| page.next.is_some()) {
                // It may go on in the next page.
                *last = self.all_of(&last.name)?;
                at.path.clone_from(&last.name);
            }
            visit(&groups)?;
            at.listing = page.next;
            if at.listing.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn all_of(&self, name: &str) -> Result<Versions> {
        let (mut found, mut after) = (Vec::new(), None);
        loop {
            let page = self.list(name, after.as_deref())?;
            found.extend(page.items.into_iter().filter(|stored| name_of(&stored.path) == name));
            after = page.next;
            if after.is_none() {
                return Ok(Versions::new(name, found.into_iter()));
            }
        }
    }
}

/// A record, its bytes, and the version that holds them.
pub struct Sound<R> {
    pub record: R,
    pub bytes: Vec<u8>,
    pub object: Object,
}

impl Store<'_> {
    /// The oldest version that checks out and `belongs` under its path.
    pub fn oldest_record<R: Record>(
        &self,
        stored: &[Stored],
        belongs: impl Fn(&R) -> bool,
    ) -> Result<Option<Sound<R>>> {
        let found = self.oldest_sound(stored, |bytes| match R::from_bytes(bytes) {
            // A later release's record must stop the run, but a flipped bit in the header must not pass for one.
            Err(error @ FormatError::Newer(_)) if is_intact(bytes) => Err(error).about(&stored[0].path),
            read => Ok(read.ok().filter(&belongs).map(|record| (record, bytes.to_vec()))),
        })?;
        Ok(found.map(|(object, (record, bytes))| Sound { record, bytes, object }))
    }

    pub fn oldest_entry(&self, versions: &Versions) -> Result<Option<Sound<Entry>>> {
        self.oldest_record(&versions.stored, |entry| paths::log(entry) == versions.name)
    }

    pub fn oldest_snapshot(&self, versions: &Versions) -> Result<Option<Sound<Snapshot>>> {
        self.oldest_record(&versions.stored, |snapshot: &Snapshot| paths::snapshot(snapshot.id) == versions.name)
    }
}

fn is_intact(record: &[u8]) -> bool {
    record.split_last_chunk().is_some_and(|(body, sum)| Digest::of(body) == Digest(*sum))
}
