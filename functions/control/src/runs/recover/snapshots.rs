//! Listing again the snapshots whose records check out.

use holdfast_protocol::api::{Host, SnapshotRef};

use super::note_ignored;
use crate::catalog::{ClaimRow, FateRow, SnapshotRow, Tx};
use crate::error::Result;
use crate::runs::shard::{Cursor, Outcome, Pass};
use crate::snapshots::SNAPSHOTS_PER_WRITE;

impl Pass<'_> {
    pub(in crate::runs) fn read_snapshots(&self, prefix: &str, at: &mut Cursor, out: &mut Outcome) -> Result<bool> {
        self.listed(prefix, at, |page| {
            for batch in page.chunks(SNAPSHOTS_PER_WRITE) {
                let found = self.each(batch, |versions| self.oldest_snapshot(versions))?;
                batch.iter().zip(&found).for_each(|(versions, found)| note_ignored(versions, found.is_some(), out));
                let rows: Vec<_> = found
                    .into_iter()
                    .flatten()
                    .map(|found| {
                        let time = found.record.time;
                        (
                            SnapshotRef { host: found.record.host, id: found.record.id },
                            SnapshotRow::new(found.record, 0, found.object, time),
                        )
                    })
                    .collect();
                out.report.totals.snapshots += self.settle_all(&rows)?;
            }
            Ok(())
        })
    }

    /// Returns how many are listed or in the trash.
    fn settle_all(&self, rows: &[(SnapshotRef, SnapshotRow)]) -> Result<u64> {
        self.fenced(|tx| {
            tx.load::<SnapshotRow>(rows.iter().map(|(key, _)| key))?;
            tx.load::<ClaimRow>(rows.iter().map(|(key, _)| &key.id))?;
            tx.load::<FateRow>(rows.iter().map(|(key, _)| &key.id))?;
            rows.iter().map(|(key, row)| self.settle(tx, *key, row).map(u64::from)).sum()
        })
    }

    /// Brings together what was found, what the catalog has, and what the log says. Returns whether it is kept.
    fn settle(&self, tx: &mut Tx, key: SnapshotRef, found: &SnapshotRow) -> Result<bool> {
        let mut row = tx.get::<SnapshotRow>(&key)?.unwrap_or_else(|| found.clone());
        let logged = tx.get::<FateRow>(&key.id)?.unwrap_or_default().fate;
        if logged.expunged || tx.get::<ClaimRow>(&key.id)?.is_some_and(|claim| claim.retired.is_some()) {
            tx.expunge(key);
            return Ok(false);
        }
        if logged.changed >= row.fate.changed {
            row.fate = logged;
        }
        if row.record.version != found.record.version {
            row.record = found.record.clone();
        }
        tx.know_host(&Host { id: key.host, name: row.snapshot.host_name.clone() }, row.snapshot.time)?;
        tx.put(&key, &SnapshotRow { incarnation: self.context.incarnation, ..row });
        tx.put(&key.id, &ClaimRow { retired: None, deleted: false });
        Ok(true)
    }

    /// A row whose record is gone is the only copy left of that snapshot, so it stays unless the log says otherwise.
    pub(in crate::runs) fn prune_snapshots(&self, at: &mut Cursor) -> Result<bool> {
        let more = match at.index {
            0 => self.rows::<SnapshotRow>(&[], at, |mut page| {
                page.retain(|(_, row)| row.incarnation != self.context.incarnation);
                page.chunks(SNAPSHOTS_PER_WRITE).try_for_each(|batch| self.settle_all(batch).map(drop))
            })?,
            _ => self.rows::<FateRow>(&[], at, |page| self.remove::<FateRow>(page.into_iter().map(|(key, _)| key)))?,
        };
        Ok(at.stage(more, 2))
    }
}
