//! Keeping all of a scratch vault's rows in one partition, so that they can be erased whatever tables there are.
//!
//! A row's own partition goes in front of its sort key. The rows of other vaults pass through as they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_protocol::VaultId;

use super::store::{CATALOG, Store};
use crate::base::error::{About, Result};
use crate::base::ports::{
    self, Batch, Catalog, Change, Condition, MAX_TRANSACTION_WRITES, Page, Row, RowKey, RowPage, Write,
};

/// The first byte of a scratch vault's one partition. No table has this tag.
const TAG: u8 = b'#';

/// The catalog, as the control plane uses it.
pub struct WithScratchRows(pub Arc<dyn Catalog>);

fn partition_of(vault: VaultId) -> Vec<u8> {
    [&[TAG][..], &vault.0].concat()
}

/// The scratch vault whose table this is a partition of. A partition is a tag, a vault's id, and perhaps more.
fn scratch_vault_of(partition: &[u8]) -> Option<VaultId> {
    let (&tag, rest) = partition.split_first()?;
    VaultId::from_slice(rest.get(..VaultId::LEN)?).filter(|vault| vault.is_scratch() && tag != TAG)
}

/// The length comes first, since one partition may be the start of another.
fn stored_sort(partition: &[u8], sort: &[u8]) -> Vec<u8> {
    [&[partition.len() as u8][..], partition, sort].concat()
}

fn stored_key(key: &RowKey) -> RowKey {
    match scratch_vault_of(&key.partition) {
        Some(vault) => RowKey { partition: partition_of(vault), sort: stored_sort(&key.partition, &key.sort) },
        None => key.clone(),
    }
}

fn is_scratch(key: &RowKey) -> bool {
    scratch_vault_of(&key.partition).is_some()
}

impl Catalog for WithScratchRows {
    fn get(&self, key: &RowKey) -> ports::Result<Option<Row>> {
        self.0.get(&stored_key(key))
    }

    fn get_many(&self, keys: &[RowKey]) -> ports::Result<Batch<RowKey, Row>> {
        if !keys.iter().any(is_scratch) {
            return self.0.get_many(keys);
        }
        let asked: BTreeMap<_, _> = keys.iter().map(|key| (stored_key(key), key)).collect();
        let Batch { found, unprocessed } = self.0.get_many(&Vec::from_iter(asked.keys().cloned()))?;
        Ok(Batch {
            found: found.into_iter().map(|(stored, row)| (asked[&stored].clone(), row)).collect(),
            unprocessed: unprocessed.iter().map(|stored| asked[stored].clone()).collect(),
        })
    }

    fn query(&self, partition: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> ports::Result<RowPage> {
        let Some(vault) = scratch_vault_of(partition) else { return self.0.query(partition, prefix, after, limit) };
        let after = after.map(|after| stored_sort(partition, after));
        let page = self.0.query(&partition_of(vault), &stored_sort(partition, prefix), after.as_deref(), limit)?;
        let own_sort = |stored: Vec<u8>| stored[1 + partition.len()..].to_vec();
        let items = page.items.into_iter().map(|(sort, row)| (own_sort(sort), row)).collect();
        Ok(Page { items, next: page.next.map(own_sort) })
    }

    fn transact(&self, writes: &[Write]) -> ports::Result<()> {
        if !writes.iter().any(|write| is_scratch(&write.key)) {
            return self.0.transact(writes);
        }
        let stored = |write: &Write| Write { key: stored_key(&write.key), ..write.clone() };
        self.0.transact(&Vec::from_iter(writes.iter().map(stored)))
    }

    fn commits_at_once(&self) -> bool {
        self.0.commits_at_once()
    }

    fn erase_history(&self) -> ports::Result<()> {
        self.0.erase_history()
    }
}

/// Deletes all the rows of a scratch vault. No other vault has a row in the partition that it empties.
pub fn erase_scratch_rows(store: &Store) -> Result<()> {
    let catalog = &store.ports.catalog;
    let partition = partition_of(store.id);
    let delete = |(sort, _): (Vec<u8>, Row)| Write {
        key: RowKey { partition: partition.clone(), sort },
        condition: Condition::Always,
        change: Change::Delete,
    };
    let mut after: Option<Vec<u8>> = None;
    loop {
        let page =
            store.retry(|| catalog.query(&partition, &[], after.as_deref(), MAX_TRANSACTION_WRITES)).about(CATALOG)?;
        let writes = Vec::from_iter(page.items.into_iter().map(delete));
        if !writes.is_empty() {
            store.retry(|| catalog.transact(&writes)).about(CATALOG)?;
        }
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}
