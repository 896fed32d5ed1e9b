//! An archive's items, which are gone through in two orders.
//!
//! They wait in a temporary SQLite database, which keeps a few megabytes in memory and the rest in a file without a name.

use std::io;

use holdfast_engine::tree::TreePath;
use holdfast_engine::{Error, Result};
use rusqlite::{Connection, params};

use super::item::Item;

const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -8192;
    CREATE TABLE items (path BLOB, item BLOB);
    CREATE INDEX items_by_path ON items (path);
    CREATE TABLE reused (path BLOB PRIMARY KEY) WITHOUT ROWID;
    BEGIN;
";
const LONE_IN_TREE_ORDER: &str = "SELECT item FROM items GROUP BY path HAVING count(*) = 1 ORDER BY path";
const REST_IN_BORGS_ORDER: &str = "SELECT item FROM items WHERE path NOT IN reused ORDER BY rowid";

pub struct Items(Connection);

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::io("keep the archive's list in the temporary folder (TMPDIR)", io::Error::other(cause))
}

/// Bytes that sort as the path does.
fn key(path: &TreePath) -> Vec<u8> {
    Vec::from_iter(path.names()).join(&0)
}

impl Items {
    pub fn new() -> Result<Self> {
        let database = Connection::open("").map_err(failed)?;
        database.execute_batch(SCHEMA).map_err(failed)?;
        Ok(Self(database))
    }

    pub fn push(&self, item: &Item) -> Result<()> {
        let mut insert = self.0.prepare_cached("INSERT INTO items VALUES (?, ?)").map_err(failed)?;
        let json = serde_json::to_vec(item).expect("an item is plain data");
        insert.execute(params![key(&item.path.to_path()), json]).map(drop).map_err(failed)
    }

    pub fn has(&self, path: &TreePath) -> Result<bool> {
        let mut find = self.0.prepare_cached("SELECT 1 FROM items WHERE path = ?").map_err(failed)?;
        find.exists([key(path)]).map_err(failed)
    }

    /// The paths that lie in no other item, in tree order.
    pub fn outermost(&self) -> Result<Vec<TreePath>> {
        let mut paths = self.0.prepare("SELECT path FROM items ORDER BY path").map_err(failed)?;
        let mut outermost = Vec::new();
        for key in paths.query_map([], |row| row.get::<_, Vec<u8>>(0)).map_err(failed)? {
            let path = TreePath::from_names(key.map_err(failed)?.split(|&byte| byte == 0));
            if outermost.last().is_none_or(|last| !path.starts_with(last)) {
                outermost.push(path);
            }
        }
        Ok(outermost)
    }

    /// Offers the items in tree order, but for a path that the archive has twice. Those that `reuse` takes are no longer
    /// among [`Self::each_of_the_rest`].
    pub fn offer_for_reuse(&self, reuse: &mut dyn FnMut(&Item) -> Result<bool>) -> Result<()> {
        self.0.execute("DELETE FROM reused", []).map_err(failed)?;
        let mut note = self.0.prepare("INSERT INTO reused VALUES (?)").map_err(failed)?;
        self.each(LONE_IN_TREE_ORDER, &mut |item| {
            if reuse(&item)? {
                note.execute([key(&item.path.to_path())]).map_err(failed)?;
            }
            Ok(())
        })
    }

    /// In borg's order, which is that of its export, and in which a hard link comes after its target.
    pub fn each_of_the_rest(&self, visit: &mut dyn FnMut(Item) -> Result<()>) -> Result<()> {
        self.each(REST_IN_BORGS_ORDER, visit)
    }

    fn each(&self, query: &str, visit: &mut dyn FnMut(Item) -> Result<()>) -> Result<()> {
        let mut query = self.0.prepare(query).map_err(failed)?;
        for json in query.query_map([], |row| row.get::<_, Vec<u8>>(0)).map_err(failed)? {
            visit(serde_json::from_slice(&json.map_err(failed)?).map_err(failed)?)?;
        }
        Ok(())
    }
}
