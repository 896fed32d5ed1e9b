//! The database that holds the catalog's rows.

use super::common::{Batch, Page, Result};

pub const MAX_BATCH_KEYS: usize = 100;
pub const MAX_TRANSACTION_WRITES: usize = 100;
pub const MAX_TRANSACTION_BYTES: usize = 3 << 20;
pub const MAX_ROW_BYTES: usize = 384 << 10;

/// Neither part is empty. Rows of one partition sort by the bytes of `sort`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowKey {
    /// Never starts with `c`, which the chunk index may use in the same table.
    pub partition: Vec<u8>,
    pub sort: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// Chosen by the writer, and compared by [`Condition::Stamp`].
    pub stamp: u64,
    /// At most [`MAX_ROW_BYTES`].
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    Stamp(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Put(Row),
    Delete,
    /// Changes nothing. Its condition is never `Always`.
    Check,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub key: RowKey,
    pub condition: Condition,
    pub change: Change,
}

/// Rows with their sort keys.
pub type RowPage = Page<(Vec<u8>, Row), Vec<u8>>;

/// Rows of opaque bytes. Every read is strongly consistent, row by row; a listing is not a snapshot.
///
/// Transactions are serializable among themselves, but reads are only read-committed. A transaction's writes may show
/// one by one, in any order and over any length of time, so a read may find one of them and a later read not yet
/// another. The same goes for a later transaction's writes, if it shares only rows that the earlier one is done with.
pub trait Catalog: Send + Sync {
    fn get(&self, key: &RowKey) -> Result<Option<Row>>;

    /// Reads 1 to [`MAX_BATCH_KEYS`] distinct keys.
    fn get_many(&self, keys: &[RowKey]) -> Result<Batch<RowKey, Row>>;

    /// A partition's rows whose sort keys start with `prefix` and come after `after`, in order. The cursor is a sort
    /// key. `after` starts with `prefix`, and need not name a row. A page has at most `limit` rows and about 1 MB.
    fn query(&self, partition: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<RowPage>;

    /// Makes all the writes, durably, or none. They have distinct keys, and stay within [`MAX_TRANSACTION_WRITES`] and
    /// [`MAX_TRANSACTION_BYTES`]. A failed condition is a `Conflict`; a clash with another transaction is `Transient`.
    ///
    /// Two transactions may clash if they share a row, even one that both only check. None goes through, even if it is
    /// a lone check, while one of its rows has a write that does not show yet. After `Ok` all the writes show, and after
    /// `Conflict` none is still to come. After any other error they may all have been made, and may show later.
    fn transact(&self, writes: &[Write]) -> Result<()>;

    /// Whether a transaction's writes all show at one moment, and transactions take turns instead of clashing. That
    /// spares the requests which make up for the lack of it.
    fn commits_at_once(&self) -> bool {
        false
    }

    /// Erases what the store still has of deleted rows, where it keeps a history of its own.
    fn erase_history(&self) -> Result<()> {
        Ok(())
    }
}
