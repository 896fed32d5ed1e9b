//! What backups cost, with their lookups and the chunk index.

use holdfast_protocol::api::STACK_LOOKUP_BYTES;
use holdfast_protocol::tiers::StorageClass;

use crate::bill::{Bill, Cause};
use crate::prices::{self, S3_READ, S3_WRITE, SECRET_CALL, TABLE_BYTE};
use crate::usage::{COMPACTED, MONTH_DAYS, Usage};

/// What DynamoDB adds to each row when it bills storage.
const ROW_OVERHEAD_BYTES: f64 = 100.0;
const INDEX_ROW_BYTES: f64 = 54.0 + ROW_OVERHEAD_BYTES;
/// Writes to the index are paced.
const INDEX_WRITES_A_SECOND: f64 = 250.0;
/// A lookup reads the rows of this share of its chunks, and a backup's first lookup those of all.
const LOOKED_UP_SHARE: f64 = 0.15;
/// So many of a backup's first lookups also search the manifests of the parent's newest packs.
const HINTED_LOOKUPS: f64 = 8.0;
const HINTED_PACKS: f64 = 64.0;
const MOST_HINTED_MANIFESTS: f64 = 32.0;

pub fn backups(bill: &mut Bill, usage: &Usage) {
    let overhead = (usage.packs + usage.snapshots_with_trash()) * ROW_OVERHEAD_BYTES;
    bill.charges(Cause::Backups, 1.0).add(usage.pack_row_bytes() + usage.snapshot_row_bytes() + overhead, TABLE_BYTE);
    let backups = MONTH_DAYS * usage.daily_backups;

    // A backup checks in, asks about the key and opens a lease.
    let mut backup = bill.charges(Cause::Backups, backups);
    backup.api_calls(3.0).add(1.0, SECRET_CALL).table_reads(27.0).table_writes(9.0).add(3.0, S3_READ).seconds(0.5);
    // It asks whether it has been moved to another group, and reports its job's start and end.
    backup.api_calls(3.0).table_reads(27.0).table_writes(9.0).add(3.0, S3_READ).seconds(0.2);
    // Its commit reads the lists, and the host's snapshots twice, and stores the record and a note of it.
    backup.table_reads(20.0).table_writes(8.0).add(3.0, S3_READ).add(2.0, S3_WRITE).seconds(0.4);
    backup.scans(2.0 * usage.snapshot_row_bytes() / usage.hosts.max(1.0));

    // A checkpoint is a call, a poll or two, an execution of one step, and a manifest.
    let mut checkpoint = bill.charges(Cause::Backups, backups * usage.checkpoints_per_backup());
    checkpoint.api_calls(2.4).transitions(5.0).invocations(1.0).add(1.0, S3_WRITE).add(1.0, S3_READ);
    checkpoint.table_reads(33.0).table_writes(16.0).seconds(0.6);

    // A pack is signed, uploaded, looked at and accepted. Only data is in the vault's own class.
    let data = (usage.data_packs_per_backup(), usage.settings.storage_class);
    for (packs, class) in [data, (2.0, StorageClass::Standard)] {
        let mut pack = bill.charges(Cause::Backups, backups * packs);
        pack.api_calls(1.0).add(1.0, prices::s3_write(class)).add(2.0, prices::s3_read(class)).add(1.0, S3_READ);
        pack.table_reads(17.0).table_writes(8.0).seconds(0.14);
    }
}

pub fn chunk_index(bill: &mut Bill, usage: &Usage) {
    let rows = usage.index_rows(usage.stored_bytes, usage.data_packs(), usage.snapshots_with_trash());
    bill.charges(Cause::Index, 1.0).add(rows * INDEX_ROW_BYTES, TABLE_BYTE);
    let (bytes, packs) = (usage.bytes_per_backup(), usage.data_packs_per_backup());
    if bytes == 0.0 {
        return;
    }

    // Each row is written, and in the end deleted.
    let mut backup = bill.charges(Cause::Index, MONTH_DAYS * usage.daily_backups);
    let writes = 2.0 * usage.index_rows(bytes, packs, 1.0);
    backup.table_writes(writes).seconds(writes / INDEX_WRITES_A_SECOND);

    // The index is read at half price.
    let lookups = (bytes / STACK_LOOKUP_BYTES as f64).ceil();
    let chunks_read = usage.chunks_in(bytes) / lookups * (1.0 + (lookups - 1.0) * LOOKED_UP_SHARE);
    backup.api_calls(lookups).table_reads(5.0 * lookups + chunks_read / 2.0).seconds(0.06 * lookups);

    // Of an earlier backup's packs, a snapshot still needs only those that will be compacted.
    let hinted = lookups.min(HINTED_LOOKUPS);
    let searches = hinted * (HINTED_PACKS / (COMPACTED * packs)).min(MOST_HINTED_MANIFESTS).ceil();
    backup.table_writes(hinted).table_reads(HINTED_PACKS + searches).requests(searches, S3_READ);
}
