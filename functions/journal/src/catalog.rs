//! The [`Catalog`] port on the journal.
//!
//! A request for every read would be far too slow, so reads come from memory. A process that has learnt nothing new of
//! the bucket since it last caught up behaves as if it had made all those reads at that moment, and then stood still.
//! The control plane allows for any such pause. So it is enough to catch up after each look at the objects (rule 6).

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};

use holdfast_control::ports::{self, Batch, Catalog, Clock, PortError, Row, RowKey, RowPage, Write};
use holdfast_plumbing::lock;
use holdfast_protocol::{Seconds, Timestamp};

use crate::error::{Error, Result, Unusable};
use crate::store::Journal;
use crate::turns::Member;

/// Rows that are older than this are not read, so that a command which runs for long sees what others do.
const FRESH_FOR: Seconds = Seconds(2);

pub struct SharedCatalog {
    state: Mutex<State>,
    /// Whether this process may have seen the work of an entry that it has not read.
    is_behind: AtomicBool,
    clock: Arc<dyn Clock>,
}

struct State {
    member: Member,
    /// When the rows were last known to be agreed and current.
    caught_up: Option<Timestamp>,
}

impl SharedCatalog {
    /// It makes no request yet.
    pub fn new(journal: Journal) -> Self {
        let clock = Arc::clone(&journal.clock);
        let state = Mutex::new(State { member: Member::new(journal), caught_up: None });
        Self { state, is_behind: AtomicBool::new(false), clock }
    }

    /// Reads the journal, and returns what is wrong with it.
    pub fn load(&self) -> ports::Result<Option<Unusable>> {
        match self.update(&mut lock(&self.state), Member::catch_up) {
            Err(Error::Unusable(cause)) => Ok(Some(cause)),
            loaded => Ok(loaded.map(|_| None)?),
        }
    }

    /// Has the next use begin an empty catalog, in place of the one that [`Self::load`] found, or where there is none.
    /// That use fails if another process has written since.
    pub fn begin_anew(&self) {
        let mut state = lock(&self.state);
        state.member.begins_anew = true;
        state.caught_up = None;
    }

    /// Why this process must not write. That is known only once it has tried.
    pub fn refusal(&self) -> Option<String> {
        lock(&self.state).member.refusal.clone()
    }

    /// Makes a write that changes nothing.
    pub fn try_writing(&self) -> ports::Result<()> {
        Ok(self.update(&mut lock(&self.state), Member::append_nothing).map(drop)?)
    }

    /// Call it after learning anything of the bucket that another process could have changed.
    pub fn note_look_at_objects(&self) {
        self.is_behind.store(true, SeqCst);
    }

    /// Fails unless this process may change objects. One that has slept finds here that the catalog was begun anew.
    pub(crate) fn check_may_write(&self) -> ports::Result<()> {
        Ok(self.current(false)?.member.check_not_refused()?)
    }

    /// Runs `work`, which must begin by catching up.
    fn update<T>(&self, state: &mut State, work: impl FnOnce(&mut Member) -> Result<T>) -> Result<T> {
        state.caught_up = None;
        self.is_behind.store(false, SeqCst);
        let done = work(&mut state.member)?;
        state.caught_up = Some(self.clock.now());
        Ok(done)
    }

    fn current(&self, is_for_reading: bool) -> Result<MutexGuard<'_, State>> {
        let mut state = lock(&self.state);
        let is_fresh = state.caught_up.is_some_and(|time| (time..time + FRESH_FOR).contains(&self.clock.now()));
        if !is_fresh || is_for_reading && self.is_behind.load(SeqCst) {
            self.update(&mut state, Member::catch_up)?;
        }
        Ok(state)
    }
}

impl Catalog for SharedCatalog {
    fn commits_at_once(&self) -> bool {
        true
    }

    fn get(&self, key: &RowKey) -> ports::Result<Option<Row>> {
        Ok(self.current(true)?.member.rows().get(key))
    }

    fn get_many(&self, keys: &[RowKey]) -> ports::Result<Batch<RowKey, Row>> {
        let state = self.current(true)?;
        let found = keys.iter().filter_map(|key| Some((key.clone(), state.member.rows().get(key)?))).collect();
        Ok(Batch { found, unprocessed: Vec::new() })
    }

    fn query(&self, partition: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> ports::Result<RowPage> {
        Ok(self.current(true)?.member.rows().query(partition, prefix, after, limit))
    }

    fn transact(&self, writes: &[Write]) -> ports::Result<()> {
        let mut state = lock(&self.state);
        if !self.update(&mut state, |member| member.transact(writes))? {
            return Err(PortError::Conflict);
        }
        if state.member.is_base_due() && self.update(&mut state, Member::write_base).is_err() {
            tracing::info!("the catalog's journal was not shortened; a later transaction will do that");
        }
        Ok(())
    }

    fn erase_history(&self) -> ports::Result<()> {
        Ok(self.update(&mut lock(&self.state), Member::write_base)?)
    }
}
