//! The catalog's rows, in memory.

use std::collections::BTreeMap;

use holdfast_control::ports::{Change, Condition, Page, Row, RowKey, RowPage, Write};
use holdfast_protocol::Bytes;

use crate::entry::RowChange;

const PAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Rows(BTreeMap<RowKey, Row>);

fn row_change(key: &RowKey, row: Option<&Row>) -> RowChange {
    (Bytes(key.partition.clone()), Bytes(key.sort.clone()), row.map(|row| (row.stamp, Bytes(row.body.clone()))))
}

pub fn changes_of(writes: &[Write]) -> Vec<RowChange> {
    let change = |write: &Write| match &write.change {
        Change::Put(row) => Some(row_change(&write.key, Some(row))),
        Change::Delete => Some(row_change(&write.key, None)),
        Change::Check => None,
    };
    writes.iter().filter_map(change).collect()
}

impl Rows {
    pub fn get(&self, key: &RowKey) -> Option<Row> {
        self.0.get(key).cloned()
    }

    pub fn query(&self, partition: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> RowPage {
        let sort = after.map_or_else(|| prefix.to_vec(), |after| [after, &[0]].concat());
        let rows = self.0.range(RowKey { partition: partition.to_vec(), sort }..);
        let mut items: Vec<(Vec<u8>, Row)> = Vec::new();
        let mut bytes = 0;
        for (key, row) in rows.take_while(|(key, _)| key.partition == partition && key.sort.starts_with(prefix)) {
            if let Some((last, _)) = items.last().filter(|_| items.len() >= limit || bytes >= PAGE_BYTES) {
                return Page { next: Some(last.clone()), items };
            }
            bytes += key.sort.len() + row.body.len();
            items.push((key.sort.clone(), row.clone()));
        }
        Page { items, next: None }
    }

    pub fn meet_conditions(&self, writes: &[Write]) -> bool {
        writes.iter().all(|write| match write.condition {
            Condition::Always => true,
            Condition::Absent => !self.0.contains_key(&write.key),
            Condition::Stamp(stamp) => self.0.get(&write.key).is_some_and(|row| row.stamp == stamp),
        })
    }

    pub fn apply(&mut self, changes: Vec<RowChange>) {
        for (Bytes(partition), Bytes(sort), row) in changes {
            let key = RowKey { partition, sort };
            match row {
                Some((stamp, Bytes(body))) => self.0.insert(key, Row { stamp, body }),
                None => self.0.remove(&key),
            };
        }
    }

    pub fn all(&self) -> Vec<RowChange> {
        self.0.iter().map(|(key, row)| row_change(key, Some(row))).collect()
    }
}
