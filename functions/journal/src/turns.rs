//! Agreeing with all other processes on the journal's next entry. This is Paxos, with the bucket as its one acceptor.
//!
//! A turn is not a lock. Anyone may begin a later one at any moment, and all that its holder loses is an entry that
//! was not agreed yet. So no safety rests on a clock, or on knowing whether another process is dead.

use std::time::Duration;

use holdfast_control::ports::Write;
use holdfast_plumbing::format::json_time;
use holdfast_protocol::Timestamp;
use holdfast_protocol::envelope::{Record, header};

use crate::entry::{Entry, RowChange};
use crate::error::{Error, Result};
use crate::name::{Name, Turn};
use crate::replica::Replica;
use crate::rows::{Rows, changes_of};
use crate::store::Journal;

/// How often a process waits for another's first entry before it takes a later turn. That makes about three seconds.
const WAITS: u32 = 7;
const CLAIM: [u8; 8] = header(*b"ct");

/// One process's part in the journal.
pub struct Member {
    journal: Journal,
    replica: Replica,
    /// The last entry that is known to be agreed.
    agreed: Option<Name>,
    /// This process's turn, while it has no entry that may still arrive.
    turn: Option<Turn>,
    /// An entry that it sent, and that may or may not count.
    unsure: Option<Name>,
    /// Why it must not write. It then reads entries that may not be agreed, so this lasts for good.
    pub refusal: Option<String>,
    /// Whether it is to begin a new journal before anything else.
    pub begins_anew: bool,
}

impl Member {
    pub fn new(journal: Journal) -> Self {
        let replica = Replica::default();
        Self { journal, replica, agreed: None, turn: None, unsure: None, refusal: None, begins_anew: false }
    }

    /// After any error they may not be agreed, until [`Self::catch_up`] succeeds.
    pub fn rows(&self) -> &Rows {
        &self.replica.rows
    }

    pub fn check_not_refused(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), |refusal| Err(Error::Failed(refusal)))
    }

    /// Brings the rows up to an entry that is agreed, and to all that were agreed before this call. Returns the last
    /// turn that anyone has begun.
    pub fn catch_up(&mut self) -> Result<Turn> {
        if self.begins_anew {
            return self.begin_anew();
        }
        let mut waits = 0;
        loop {
            let (last, _) = self.replica.follow(&self.journal)?;
            if self.is_agreed(last)? {
                (self.agreed, self.unsure) = (Some(last), None);
                return Ok(last.turn);
            }
            if self.refusal.is_some() && self.unsure.is_none() {
                return Ok(last.turn);
            }
            if waits >= WAITS {
                // An empty entry in a later turn decides whatever was open.
                match self.take_turn(last.turn).and_then(|turn| self.append(turn, false, Vec::new())) {
                    Err(_) if self.refusal.is_some() && self.unsure.is_none() => continue,
                    appended => return appended.map(|name| name.turn),
                }
            }
            let ms = 16 << waits;
            self.journal.clock.sleep(Duration::from_millis(ms + self.journal.clock.random() % ms));
            waits += 1;
        }
    }

    /// Rule 4: an entry is agreed if no later turn had begun at some time after it was stored. A listing is not made in
    /// one moment, so it takes a second one to show that.
    fn is_agreed(&self, last: Name) -> Result<bool> {
        if !last.is_entry() || self.unsure > Some(last) {
            return Ok(false);
        }
        Ok(self.agreed == Some(last) || self.journal.list(Some(last))?.last().is_some_and(|now| now.turn == last.turn))
    }

    /// Rule 1: stores a claim that sorts after all that was listed.
    fn claim(&mut self, last: u64) -> Result<Turn> {
        self.check_not_refused()?;
        let number = last.checked_add(1).ok_or_else(|| Error::Failed("the catalog has run out of turns".to_owned()))?;
        let turn = Turn { number, nonce: self.journal.clock.random() };
        match self.journal.put(Name::of_claim(turn), &CLAIM) {
            Err(Error::Failed(cause)) => {
                Err(self.refuse(format!("{cause}; so the vault is read-only with these credentials")))
            }
            stored => stored.map(|()| turn),
        }
    }

    /// Rule 2: a turn goes on from the newest entry that is listed once its claim is stored.
    fn take_turn(&mut self, last: Turn) -> Result<Turn> {
        if let Some(own) = self.turn.filter(|&own| own == last) {
            return Ok(own);
        }
        let began = self.journal.clock.now();
        let turn = self.claim(last.number)?;
        let (listed, written) = self.replica.follow(&self.journal)?;
        if listed.turn != turn {
            return Err(Error::overtaken());
        }
        self.check_clock(began, written).map(|()| turn)
    }

    /// The agreement needs no clock, but one that is years ahead would set locks that nobody can shorten. The store's
    /// clock said `written` at some moment since this one said `began`.
    fn check_clock(&mut self, began: Timestamp, written: Timestamp) -> Result<()> {
        let now = self.journal.clock.now();
        let tolerance = self.journal.clock_tolerance;
        if (began - tolerance..now + tolerance).contains(&written) {
            return Ok(());
        }
        let (own, stores) = (json_time(now), json_time(written));
        Err(self.refuse(format!(
            "this machine's clock says {own} and the store's {stores}; correct it to change the vault"
        )))
    }

    fn refuse(&mut self, reason: String) -> Error {
        Error::Failed(self.refusal.insert(reason).clone())
    }

    /// Rule 3: an entry counts once it is stored, and a listing after that ends with it. Any failure ends the turn, so
    /// that no turn has two entries with one number.
    fn append(&mut self, turn: Turn, is_base: bool, rows: Vec<RowChange>) -> Result<Name> {
        let journal = &self.journal;
        let head = self.replica.head();
        let entry = Entry {
            vault: journal.vault,
            place: journal.place.clone(),
            origin: self.replica.origin.unwrap_or_else(|| journal.clock.random()),
            parent: head.filter(|_| !is_base).map(|head| head.to_string()),
            rows,
        };
        let bytes = entry.to_bytes();
        let name = Name::of_entry(turn, head, is_base, &bytes);
        (self.turn, self.unsure) = (None, Some(name));
        journal.put(name, &bytes)?;
        if journal.list(Some(name))?.last() != Some(name) {
            return Err(Error::overtaken());
        }
        journal.keep_copy(name, &bytes);
        self.replica.apply(journal, name, entry, bytes.len());
        (self.turn, self.unsure, self.agreed) = (Some(turn), None, Some(name));
        Ok(name)
    }

    /// Makes the writes if their conditions hold, and returns whether they did.
    pub fn transact(&mut self, writes: &[Write]) -> Result<bool> {
        let last = self.catch_up()?;
        let changes = changes_of(writes);
        let holds = self.rows().meet_conditions(writes);
        if !holds || changes.is_empty() {
            return Ok(holds);
        }
        let turn = self.take_turn(last)?;
        // Taking the turn may have brought more entries. Others wait for its first, so that is written in any case.
        let holds = self.rows().meet_conditions(writes);
        match self.append(turn, false, if holds { changes } else { Vec::new() }) {
            Err(error @ Error::Transient(_)) => {
                // The next turn has most likely gone on from this entry.
                let sent = self.unsure;
                self.catch_up()?;
                if sent.is_some_and(|sent| self.replica.chain.contains(&sent)) { Ok(holds) } else { Err(error) }
            }
            appended => appended.map(|_| holds),
        }
    }

    pub fn is_base_due(&self) -> bool {
        self.turn.is_some() && self.journal.is_base_due(self.replica.chain.len(), self.replica.base_bytes)
    }

    /// Shows that the store lets this process write.
    pub fn append_nothing(&mut self) -> Result<Turn> {
        let last = self.catch_up()?;
        let turn = self.take_turn(last)?;
        self.append(turn, false, Vec::new()).map(|name| name.turn)
    }

    /// Rule 5: writes all the rows as one entry and, once that is agreed, deletes what came before.
    pub fn write_base(&mut self) -> Result<()> {
        // A base takes a while to send, and others would not wait that long for a turn's first entry.
        let turn = self.append_nothing()?;
        let base = self.append(turn, true, self.rows().all())?;
        self.journal.delete_before(base)
    }

    /// Begins an empty journal, unless another process has written to the one that this process found unusable.
    fn begin_anew(&mut self) -> Result<Turn> {
        // By the time, the new turns come after those of a journal that was deleted, and whose writers may still wake.
        let began = self.journal.clock.now();
        let least = began.0.max(0).cast_unsigned();
        let turn = self.claim(self.journal.list(None)?.last().map_or(0, |last| last.turn.number).max(least))?;
        let listing = self.journal.list(None)?;
        if listing.last() != Some(Name::of_claim(turn)) {
            return Err(Error::overtaken());
        }
        listing.last_written().map_or(Ok(()), |written| self.check_clock(began, written))?;
        if ![self.replica.newest_listed, self.unsure].contains(&listing.newest_entry()) {
            return Err(Error::Failed("another command has just created or recovered a vault here".to_owned()));
        }
        self.replica = Replica { newest_listed: listing.newest_entry(), ..Replica::default() };
        let base = self.append(turn, true, Vec::new())?;
        self.begins_anew = false;
        // The next base tries again.
        let _ = self.journal.delete_before(base);
        Ok(turn)
    }
}
