//! Adds up files' figures by folder, and keeps only the heaviest rows.

use std::cmp::Reverse;

use crate::tree::TreePath;

/// What lies deeper than this below the folder counts towards the folder at that depth.
const DEEPEST: usize = 128;

pub struct UsageQuery {
    pub folder: TreePath,
    /// How many levels below the folder get rows. With `None` all do, but a folder whose figures all come from one
    /// thing in it is passed over.
    pub depth: Option<usize>,
    /// The most rows.
    pub rows: usize,
}

/// With no older snapshot to compare with, everything counts as added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Figures {
    pub added_files: u64,
    pub removed_files: u64,
    /// How much files have grown and shrunk. Holes count, and so does each name of a hard-linked file.
    pub added_bytes: u64,
    pub removed_bytes: u64,
    /// The new chunks before compression. Each counts once, for the first path that needs all or part of it.
    pub data_bytes: u64,
    /// Those chunks as they are stored, which is an estimate.
    pub stored_bytes: u64,
}

impl Figures {
    /// A host can store any sizes, so the sums may not fit.
    pub fn add(&mut self, other: &Self) {
        self.added_files += other.added_files;
        self.removed_files += other.removed_files;
        self.added_bytes = self.added_bytes.saturating_add(other.added_bytes);
        self.removed_bytes = self.removed_bytes.saturating_add(other.removed_bytes);
        self.data_bytes = self.data_bytes.saturating_add(other.data_bytes);
        self.stored_bytes += other.stored_bytes;
    }

    /// A folder weighs at least as much as anything in it.
    fn weight(&self) -> [u64; 4] {
        let bytes = self.added_bytes.saturating_add(self.removed_bytes);
        [self.stored_bytes, self.data_bytes, bytes, self.added_files + self.removed_files]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsageRow {
    pub path: TreePath,
    pub is_folder: bool,
    /// How many of the other rows it lies in.
    pub level: usize,
    pub figures: Figures,
}

/// A row to which more may still be added.
struct OpenRow {
    row: UsageRow,
    /// How many things have added to it: those that it holds, and twice itself if it is or was a file.
    parts: u64,
}

pub(super) struct Rows<'a> {
    query: &'a UsageQuery,
    /// From the query's folder down to the last path.
    open: Vec<OpenRow>,
    heaviest: Vec<UsageRow>,
    omitted: u64,
}

impl<'a> Rows<'a> {
    pub fn new(query: &'a UsageQuery) -> Self {
        let mut rows = Self { query, open: Vec::new(), heaviest: Vec::new(), omitted: 0 };
        rows.open(query.folder.clone());
        rows
    }

    /// Files must come in the tree's order.
    pub fn add(&mut self, file: &TreePath, figures: &Figures) {
        if *figures == Figures::default() {
            return;
        }
        while self.open.len() > 1 && !file.starts_with(&self.last().row.path) {
            self.close();
        }
        let depth = self.query.depth.unwrap_or(DEEPEST).min(DEEPEST);
        for name in file.names_below(&self.query.folder).take(depth).skip(self.open.len() - 1) {
            self.last().row.is_folder = true;
            let path = self.last().row.path.join(name);
            self.open(path);
        }
        let last = self.last();
        last.row.is_folder |= last.row.path != *file;
        last.row.figures.add(figures);
        last.parts += 2;
    }

    /// The folder's total, the rows, and how many rows did not fit.
    pub fn finish(mut self) -> (Figures, Vec<UsageRow>, u64) {
        while self.open.len() > 1 {
            self.close();
        }
        self.drop_lightest();
        (self.last().row.figures, nested(self.heaviest), self.omitted)
    }

    fn last(&mut self) -> &mut OpenRow {
        self.open.last_mut().expect("the folder's own row stays open")
    }

    fn open(&mut self, path: TreePath) {
        let row = UsageRow { path, is_folder: false, level: 0, figures: Figures::default() };
        self.open.push(OpenRow { row, parts: 0 });
    }

    fn close(&mut self) {
        let Some(OpenRow { row, parts }) = self.open.pop() else { return };
        let parent = self.last();
        parent.row.figures.add(&row.figures);
        parent.parts += 1;
        if parts > 1 || self.query.depth.is_some() {
            self.heaviest.push(row);
        }
        if self.heaviest.len() / 2 > self.query.rows {
            self.drop_lightest();
        }
    }

    /// Among equals a folder comes before what it holds, so no row stays without those above it.
    fn drop_lightest(&mut self) {
        self.heaviest
            .sort_by(|a, b| (Reverse(a.figures.weight()), &a.path).cmp(&(Reverse(b.figures.weight()), &b.path)));
        self.omitted += self.heaviest.len().saturating_sub(self.query.rows) as u64;
        self.heaviest.truncate(self.query.rows);
    }
}

/// Takes rows by weight, and puts each folder directly before those in it.
fn nested(rows: Vec<UsageRow>) -> Vec<UsageRow> {
    let mut by_path = Vec::from_iter(rows.into_iter().enumerate());
    by_path.sort_by(|(_, a), (_, b)| a.path.cmp(&b.path));
    let mut above: Vec<(usize, TreePath)> = Vec::new();
    let mut ranked = Vec::new();
    for (rank, row) in by_path {
        above.retain(|(_, folder)| row.path.starts_with(folder));
        let level = above.len();
        above.push((rank, row.path.clone()));
        ranked.push((Vec::from_iter(above.iter().map(|(rank, _)| *rank)), UsageRow { level, ..row }));
    }
    ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
    ranked.into_iter().map(|(_, row)| row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(depth: Option<usize>, most: usize) -> (Vec<String>, u64) {
        let query = UsageQuery { folder: TreePath::root(), depth, rows: most };
        let mut rows = Rows::new(&query);
        let small = (0..1000).map(|number| (format!("/home/me/mail/{number:04}"), 1));
        let large = [("/home/me/videos/2026/trip.mov", 5000), ("/home/me/zero", 0), ("/var/log/syslog", 20)];
        for (path, stored_bytes) in small.chain(large.map(|(path, bytes)| (path.to_owned(), bytes))) {
            rows.add(&TreePath::from_slashes(path.as_bytes()), &Figures { stored_bytes, ..Figures::default() });
            assert!(rows.heaviest.len() <= 2 * most + 2);
        }
        let (total, rows, omitted) = rows.finish();
        assert_eq!(total.stored_bytes, 6020);
        let line = |row: &UsageRow| {
            format!("{} {}{} {}", row.level, row.path, if row.is_folder { "/" } else { "" }, row.figures.stored_bytes)
        };
        (rows.iter().map(line).collect(), omitted)
    }

    #[test]
    fn the_heaviest_rows_lead_down_to_the_file_in_bounded_memory() {
        let (heaviest, omitted) = rows(None, 4);
        let expected = [
            "0 /home/me/ 6000",
            "1 /home/me/videos/2026/trip.mov 5000",
            "1 /home/me/mail/ 1000",
            "0 /var/log/syslog 20",
        ];
        assert_eq!((heaviest, omitted), (expected.map(String::from).to_vec(), 1000));
        assert_eq!(rows(Some(1), 4).0, ["0 /home/ 6000", "0 /var/ 20"]);
        assert_eq!(rows(Some(2), 3).0, ["0 /home/ 6000", "1 /home/me/ 6000", "0 /var/ 20"]);
        assert_eq!(rows(Some(0), 3), (Vec::new(), 0));
    }
}
