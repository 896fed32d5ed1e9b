//! The SQLite file that holds a catalog and a chunk index.
//!
//! It uses a rollback journal: a write-ahead log needs shared memory, which network file systems and read-only media
//! lack. No lock outlasts a port call, so several processes can share the file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use holdfast_control::ports::{self, PortError};
use holdfast_protocol::api::DISK_FULL;
use holdfast_protocol::{Format, FormatError};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::OpenError;
use crate::layout::CATALOG;
use crate::reserve::{Purpose, Reserve};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"HFST");
/// The format version in which the schema last changed. Each row has a version of its own.
const VERSION: u16 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// `EXTRA` also syncs the journal's removal, which is what commits. What a purge removes must not linger in free pages.
const SETTINGS: &str =
    "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cache_size = -4096;";

/// Vaults and packs get small numbers, so that a chunk's row is little more than its id. SQLite has no
/// checksums, so each row carries its own in `sum`: a flipped bit must not pass for another place or another policy.
const SCHEMA: &str = "
    CREATE TABLE rows (
        partition BLOB, sort BLOB, stamp INTEGER, body BLOB, sum BLOB, PRIMARY KEY (partition, sort)
    ) STRICT;
    CREATE TABLE vaults (number INTEGER PRIMARY KEY, id BLOB UNIQUE) STRICT;
    CREATE TABLE packs (number INTEGER PRIMARY KEY, id BLOB UNIQUE, chunks INTEGER) STRICT;
    CREATE TABLE chunks (
        vault INTEGER, id BLOB, pack INTEGER, frame INTEGER, slot INTEGER, sum INTEGER, PRIMARY KEY (vault, id)
    ) STRICT, WITHOUT ROWID;";

/// A [`ports::Catalog`] and a [`ports::ChunkIndex`], for any number of vaults.
#[derive(Clone)]
pub struct Database {
    connection: Arc<Mutex<Connection>>,
    /// Empty for a temporary database.
    pub(crate) path: PathBuf,
    /// The reserve of the folder vault that the database belongs to, if any.
    pub(crate) reserve: Option<Arc<Reserve>>,
}

impl Database {
    pub fn create(path: &Path) -> Result<Self, OpenError> {
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
        Self::with_schema(path, &format!("{marks} {SCHEMA}"))
    }

    /// A database in the system's temporary folder, of which nothing outlives the process.
    pub fn temporary() -> Result<Self, OpenError> {
        Self::create(Path::new(""))
    }

    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unusable = |cause: &str| OpenError::Catalog { path: path.to_owned(), cause: cause.to_owned() };
        if !path.try_exists().map_err(OpenError::io(path))? {
            return Err(unusable("it is missing"));
        }
        let database = Self::connect(path, OpenFlags::empty())?;
        let marks = "SELECT * FROM pragma_application_id, pragma_user_version";
        match database
            .with_connection(|sql| sql.query_row(marks, [], |row| Ok((row.get(0)?, row.get::<_, i32>(1)?))))?
        {
            (APPLICATION_ID, version) if version == i32::from(VERSION) => Ok(database),
            (APPLICATION_ID, version) if version > i32::from(Format::NEWEST.0) => {
                let cause = FormatError::Newer(version.try_into().unwrap_or(u16::MAX));
                Err(OpenError::Newer { path: path.to_owned(), cause })
            }
            _ => Err(unusable("it is empty, or is not a catalog")),
        }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.with_connection(|sql| sql.is_readonly(rusqlite::MAIN_DB)).unwrap_or(true)
    }

    pub(crate) fn with_schema(path: &Path, schema: &str) -> Result<Self, OpenError> {
        let database = Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        database.with_connection(|sql| {
            database.with_reserve(|| {
                let transaction = sql.unchecked_transaction()?;
                transaction.execute_batch(&format!("PRAGMA auto_vacuum = FULL; {schema}"))?;
                transaction.commit()
            })
        })?;
        Ok(database)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self, OpenError> {
        // SQLite would take a relative path that starts with `file:` for a URI.
        let name = if path.as_os_str().is_empty() { path.to_owned() } else { Path::new(".").join(path) };
        // It falls back to reading if the file cannot be written.
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(name, flags).map_err(|error| to_open_error(path, &error))?;
        let folder = path.parent().filter(|_| path.ends_with(CATALOG));
        let reserve = folder.map(|folder| Arc::new(Reserve::new(folder)));
        let database = Self { connection: Arc::new(Mutex::new(connection)), path: path.to_owned(), reserve };
        database.with_connection(|sql| sql.busy_timeout(BUSY_TIMEOUT).and_then(|()| sql.execute_batch(SETTINGS)))?;
        Ok(database)
    }

    /// Runs `work` outside any transaction, for opening and checking the database.
    pub(crate) fn with_connection<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, OpenError> {
        work(&self.connection.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|error| to_open_error(&self.path, &error))
    }

    pub(crate) fn read<T>(&self, work: impl Fn(&Transaction) -> rusqlite::Result<T>) -> ports::Result<T> {
        self.run(|connection| transact(connection, TransactionBehavior::Deferred, &work))
    }

    pub(crate) fn write<T>(&self, work: impl Fn(&Transaction) -> rusqlite::Result<T>) -> ports::Result<T> {
        self.run(|connection| self.with_reserve(|| transact(connection, TransactionBehavior::Immediate, &work)))
    }

    fn with_reserve<T>(&self, mut transaction: impl FnMut() -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        match &self.reserve {
            Some(reserve) => reserve.retry(Purpose::Record, may_lack_space, transaction),
            None => transaction(),
        }
    }

    fn run<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> ports::Result<T> {
        // A panic rolls its transaction back, so a poisoned connection is still sound.
        let result = work(&mut self.connection.lock().unwrap_or_else(PoisonError::into_inner));
        result.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => PortError::Transient(to_open_error(&self.path, &error).to_string()),
            Some(ErrorCode::DiskFull) => PortError::Full(to_open_error(&self.path, &error).to_string()),
            _ => PortError::Failed(to_open_error(&self.path, &error).to_string()),
        })
    }
}

fn transact<T>(
    connection: &mut Connection,
    behavior: TransactionBehavior,
    work: impl Fn(&Transaction) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let transaction = connection.transaction_with_behavior(behavior)?;
    let value = work(&transaction)?;
    transaction.commit().map(|()| value)
}

/// Whether the error may mean that the disk is full. SQLite has other codes for a quota, for a journal that it cannot
/// create, and for a network share that reports a full disk only at a sync. None of these comes after the commit.
fn may_lack_space(error: &rusqlite::Error) -> bool {
    use rusqlite::ffi::{SQLITE_CANTOPEN, SQLITE_FULL, SQLITE_IOERR_FSYNC, SQLITE_IOERR_WRITE};
    let codes = [SQLITE_FULL, SQLITE_CANTOPEN, SQLITE_IOERR_WRITE, SQLITE_IOERR_FSYNC];
    error.sqlite_error().is_some_and(|error| codes.contains(&error.extended_code.get()))
}

fn to_open_error(path: &Path, error: &rusqlite::Error) -> OpenError {
    let advice = match error.sqlite_error_code() {
        _ if path.as_os_str().is_empty() => {
            return OpenError::Failed(format!("cannot use a database in the temporary folder: {error}"));
        }
        // The queries are fixed, so a missing table or a value of the wrong type is damage too.
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
            return OpenError::Catalog { path: path.to_owned(), cause: format!("it is damaged ({error})") };
        }
        Some(ErrorCode::DiskFull) => DISK_FULL,
        Some(ErrorCode::DatabaseBusy) => "another process has held it for a minute; resume or end that one",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "check that this user may write to the vault",
        _ => "check the vault's disk and its free space",
    };
    OpenError::Failed(format!("cannot use the vault's catalog {path:?}: {error}; {advice}"))
}
