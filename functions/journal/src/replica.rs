//! The rows as they are after one entry of the journal, and moving on to its newest.

use holdfast_protocol::envelope::Record;
use holdfast_protocol::{FormatError, Timestamp};

use crate::entry::Entry;
use crate::error::{Error, Result, Unusable};
use crate::name::Name;
use crate::rows::Rows;
use crate::store::{Journal, Listing};

/// How often a listing is tried whose entries are deleted before they can be read.
const TRIES: usize = 8;

#[derive(Default)]
pub struct Replica {
    pub rows: Rows,
    /// The last base, and the entries since.
    pub chain: Vec<Name>,
    pub base_bytes: usize,
    pub origin: Option<u64>,
    /// The newest entry in the last listing, whether or not it could be read.
    pub newest_listed: Option<Name>,
}

impl Replica {
    pub fn head(&self) -> Option<Name> {
        self.chain.last().copied()
    }

    /// Moves to the newest entry, which may not be agreed yet. Returns the journal's last name, which is that entry's or
    /// a later claim's, and when that was stored.
    pub fn follow(&mut self, journal: &Journal) -> Result<(Name, Timestamp)> {
        let mut first = self.head();
        let mut failed_on = None;
        for _ in 0..TRIES {
            let listing = journal.list(first)?;
            self.newest_listed = listing.newest_entry();
            let followed = match self.newest_listed.zip(listing.last().zip(listing.last_written())) {
                Some((newest, last)) => self.move_to(journal, &listing, newest).map(|()| last),
                None => Err(Unusable::Absent.into()),
            };
            match followed {
                // A base may have replaced the entries meanwhile. It is damage only if a whole listing shows it twice.
                Err(Error::Unusable(_)) if failed_on != Some(self.newest_listed) => {
                    failed_on = first.take().is_none().then_some(self.newest_listed);
                }
                done => return done,
            }
        }
        Err(Error::overtaken())
    }

    /// Goes back from `newest` by the entries' parents, to this replica's head or to a base, and applies what it found.
    fn move_to(&mut self, journal: &Journal, listing: &Listing, newest: Name) -> Result<()> {
        let mut read_ahead = journal.read_ahead(listing, self.head());
        let mut found = Vec::new();
        let mut next = Some(newest);
        while let Some(name) = next.filter(|&name| Some(name) != self.head()) {
            let bytes = read_ahead.remove(&name).map_or_else(|| journal.read(listing, name), Ok)?;
            let entry = self.parse(journal, name, &bytes)?;
            next = entry.parent.as_deref().and_then(Name::parse);
            if next.is_none() != name.is_base() {
                return Err(Unusable::Damaged(format!("{name} names no entry before it")).into());
            }
            found.push((name, entry, bytes.len()));
        }
        for (name, entry, length) in found.into_iter().rev() {
            self.apply(journal, name, entry, length);
        }
        Ok(())
    }

    fn parse(&self, journal: &Journal, name: Name, bytes: &[u8]) -> Result<Entry> {
        let entry = Entry::from_bytes(bytes).map_err(|error| match error {
            FormatError::Newer(_) => Error::Failed(format!("cannot read the catalog in the bucket: {error}")),
            FormatError::Damaged(cause) => Unusable::Damaged(format!("{name}: {cause}")).into(),
        })?;
        if entry.vault != journal.vault || entry.place != journal.place {
            return Err(Unusable::CopiedFrom(entry.place).into());
        }
        // What this process has decided rests on rows of which the new catalog knows nothing.
        if self.origin.is_some_and(|origin| origin != entry.origin) {
            return Err(Error::Failed("the catalog was rebuilt while this command ran; run it again".to_owned()));
        }
        Ok(entry)
    }

    pub fn apply(&mut self, journal: &Journal, name: Name, entry: Entry, length: usize) {
        if name.is_base() {
            *self = Self { base_bytes: length, origin: Some(entry.origin), ..Self::default() };
            journal.remove_copies_before(name);
        }
        self.rows.apply(entry.rows);
        self.chain.push(name);
    }
}
