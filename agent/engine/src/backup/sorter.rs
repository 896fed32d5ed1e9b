//! Puts entries that came in any order into tree order, as if they had been unpacked one after another.
//!
//! Their contents are stored already. The entries wait in a temporary SQLite database, which keeps a few megabytes in
//! memory and the rest in a file without a name.

use std::io;

use rusqlite::{Connection, OptionalExtension, params};

use crate::tree::{Entry, Head, Kind, TreePath};
use crate::{Error, Report, Result};

/// A `file` has one or more parts and any number of names.
const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -8192;
    CREATE TABLE parts (file INTEGER, entry BLOB);
    CREATE INDEX parts_by_file ON parts (file);
    CREATE TABLE names (path BLOB PRIMARY KEY, file INTEGER, is_folder INTEGER) WITHOUT ROWID;
    CREATE INDEX names_by_file ON names (file);
    BEGIN;
";
const IN_ORDER: &str = "
    SELECT path, file, EXISTS (SELECT 1 FROM names other WHERE other.file = names.file AND other.path != names.path)
    FROM names ORDER BY path
";

pub(super) struct Sorter {
    database: Connection,
    files: i64,
}

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::io("sort the archive's names in the temporary folder (TMPDIR)", io::Error::other(cause))
}

/// Bytes that sort as the path does.
fn key(path: &TreePath) -> Vec<u8> {
    path.names().collect::<Vec<_>>().join(&0)
}

impl Sorter {
    pub fn new() -> Result<Self> {
        let database = Connection::open("").map_err(failed)?;
        database.execute_batch(SCHEMA).map_err(failed)?;
        Ok(Self { database, files: 0 })
    }

    /// A file's parts come together. A later entry replaces an earlier one of the same path.
    pub fn push(&mut self, entry: &Entry) -> Result<()> {
        if let Some(head) = &entry.head {
            self.files += 1;
            self.name(&entry.key.path, self.files, head.kind == Kind::Folder)?;
        }
        let entry = minicbor::to_vec(entry).expect("plain data encodes into memory");
        let mut insert = self.database.prepare_cached("INSERT INTO parts VALUES (?, ?)").map_err(failed)?;
        insert.execute(params![self.files, entry]).map(drop).map_err(failed)
    }

    /// Gives another name to what `target` is at this moment.
    pub fn link(&mut self, path: &TreePath, target: &TreePath, report: &Report) -> Result<()> {
        let find = self.database.prepare_cached("SELECT file FROM names WHERE path = ? AND NOT is_folder");
        let file = find.and_then(|mut find| find.query_row([key(target)], |row| row.get(0)).optional());
        match file.map_err(failed)? {
            Some(file) => self.name(path, file, false)?,
            None => {
                let cause = "it is a hard link to a path that was left out or is no earlier file";
                let in_detail = format!("it is a hard link to {target}, which was left out or is no earlier file");
                report.miss_in_detail(path, cause, &in_detail)
            }
        }
        Ok(())
    }

    fn name(&self, path: &TreePath, file: i64, is_folder: bool) -> Result<()> {
        let mut insert = self.database.prepare_cached("REPLACE INTO names VALUES (?, ?, ?)").map_err(failed)?;
        insert.execute(params![key(path), file, is_folder]).map(drop).map_err(failed)
    }

    /// Gives `each` a whole tree: missing folders are made up, and what lies behind a file or a symlink is reported.
    pub fn finish(self, report: &Report, mut each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut names = self.database.prepare(IN_ORDER).map_err(failed)?;
        let mut parts =
            self.database.prepare("SELECT entry FROM parts WHERE file = ? ORDER BY rowid").map_err(failed)?;
        let mut last = TreePath::root();
        let mut last_is_folder = true;
        for row in names.query_map([], |row| <(Vec<u8>, i64, bool)>::try_from(row)).map_err(failed)? {
            report.check_interrupt()?;
            let (key, file, linked) = row.map_err(failed)?;
            let path = TreePath::from_names(key.split(|&byte| byte == 0));
            if !last_is_folder && path.starts_with(&last) {
                report.miss(&path, format!("it lies behind {last}, which is not a folder"));
                continue;
            }
            missing_folders(&last, &path).try_for_each(&mut each)?;
            for bytes in parts.query_map([file], |row| row.get::<_, Vec<u8>>(0)).map_err(failed)? {
                let mut entry: Entry = minicbor::decode(&bytes.map_err(failed)?).map_err(failed)?;
                entry.key.path = path.clone();
                if let Some(head) = &mut entry.head {
                    head.meta.link = linked.then_some((0, file as u64));
                    last_is_folder = head.kind == Kind::Folder;
                }
                each(entry)?;
            }
            last = path;
        }
        Ok(())
    }
}

/// The folders above `path` that are not at or above the path before it.
fn missing_folders<'a>(last: &'a TreePath, path: &'a TreePath) -> impl Iterator<Item = Entry> + 'a {
    let shared = last.names().zip(path.names()).take_while(|(a, b)| a == b).count();
    (shared + 1..path.names().count()).map(|depth| {
        let head = Head::placeholder();
        Entry::new(TreePath::from_names(path.names().take(depth)), head)
    })
}
