//! Putting in tree order the entries that a source gave in another.

use std::io;

use rusqlite::{Connection, params};

use super::files::{CachedPart, FilesReader, FilesWriter, encode};

/// The entries wait in a temporary database, so memory stays flat. Those of one path keep their order.
pub fn sort(entries: FilesReader, mut sorted: FilesWriter) -> io::Result<()> {
    let database = Connection::open("").map_err(io::Error::other)?;
    let schema = "PRAGMA journal_mode = OFF; CREATE TABLE parts (path BLOB, part BLOB); BEGIN";
    database.execute_batch(schema).map_err(io::Error::other)?;
    let mut insert = database.prepare("INSERT INTO parts VALUES (?, ?)").map_err(io::Error::other)?;
    for CachedPart { entry, xattrs, cached_stamp, pieces } in entries.map_while(Result::ok) {
        let mut part = Vec::new();
        encode(&mut part, &entry, &xattrs, cached_stamp, &pieces);
        insert.execute(params![entry.key.path.as_bytes(), part]).map_err(io::Error::other)?;
    }
    let mut in_order = database.prepare("SELECT part FROM parts ORDER BY path, rowid").map_err(io::Error::other)?;
    for part in in_order.query_map([], |row| row.get::<_, Vec<u8>>(0)).map_err(io::Error::other)? {
        sorted.copy(minicbor::decode(&part.map_err(io::Error::other)?).map_err(io::Error::other)?)?;
    }
    sorted.flush()
}
