//! Summing up one host's snapshots.

use std::collections::BTreeMap;

use holdfast_protocol::api::{Backup, Backups, RecentBackups, SnapshotRef};
use holdfast_protocol::records::Stats;
use holdfast_protocol::{Array, HostId, Seconds, SnapshotId, Timestamp};

use super::review::{review, watched_host};
use crate::base::error::Result;
use crate::nouns::clock;
use crate::storage::rows::{HostStatusRow, SnapshotRow};
use crate::storage::{Store, Tx, Vault, transact};

const RECENT: Seconds = Seconds::days(30);

/// The part of a snapshot that alerts look at. It is small, so that a flood of snapshots takes little memory.
pub struct SnapshotSummary {
    pub id: SnapshotId,
    pub time: Timestamp,
    pub order: Timestamp,
    pub source: Array<16>,
    pub stats: Stats,
    pub listed: bool,
    is_imported: bool,
    locked_until: Timestamp,
}

impl SnapshotSummary {
    fn of(row: &SnapshotRow) -> Self {
        let snapshot = &row.snapshot;
        Self {
            id: snapshot.id,
            time: snapshot.time,
            order: snapshot.order(),
            source: snapshot.contents.source,
            stats: snapshot.contents.stats,
            listed: row.is_listed(),
            is_imported: snapshot.imported.is_some(),
            locked_until: row.locked_until,
        }
    }

    fn backup(&self) -> Backup {
        let Stats { files, bytes, missed, .. } = self.stats;
        Backup { id: self.id, time: self.time, files, bytes, missed }
    }
}

/// The order that puts a snapshot after all of `history`, unless its `time` does.
pub fn order_after(history: &[SnapshotSummary], time: Timestamp) -> Option<Timestamp> {
    history.last().map(|last| Timestamp(last.order.0.saturating_add(1))).filter(|&order| order > time)
}

/// Adds up one figure of the snapshots. The sum saturates, since a host may claim any figures.
pub fn total<'a>(summaries: impl IntoIterator<Item = &'a SnapshotSummary>, of: fn(&Stats) -> u64) -> u64 {
    summaries.into_iter().map(|summary| of(&summary.stats)).fold(0, u64::saturating_add)
}

fn summarise(history: &[SnapshotSummary], job_sources: &[Array<16>], now: Timestamp, locks: bool) -> Backups {
    let listed = || history.iter().filter(|summary| summary.listed);
    // An imported snapshot takes space, but says nothing of whether the host's backups work.
    let own = Vec::from_iter(history.iter().filter(|summary| !summary.is_imported));
    let own_listed = || own.iter().copied().filter(|summary| summary.listed);
    let mut sources = BTreeMap::<_, Vec<&SnapshotSummary>>::new();
    for &summary in &own {
        sources.entry(summary.source).or_default().push(summary);
    }
    // A source that is no longer backed up must not keep an alert open for ever.
    let is_current = |source: &&Vec<&SnapshotSummary>| {
        source.last().zip(own.last()).is_some_and(|(last, newest)| {
            last.listed && newest.time < last.time + RECENT && !job_sources.contains(&last.source)
        })
    };
    let incomplete =
        |source: &Vec<&SnapshotSummary>| source.iter().rev().take_while(|summary| summary.stats.missed > 0).count();
    // The age is in whole days, so that the row changes only once a day when nothing else does.
    let age = own.first().map(|first| ((now.0 - first.time.0) / Seconds::days(1).millis()).max(1) as u64);
    // A source's first backup uploads everything, so it is left out.
    let later =
        || sources.values().flat_map(|source| &source[1..]).copied().filter(|summary| now < summary.time + RECENT);
    Backups {
        snapshots: listed().count() as u64,
        logical_bytes: total(listed(), |stats| stats.bytes),
        last: own_listed().next_back().map(SnapshotSummary::backup),
        last_good: own_listed()
            .rfind(|summary| summary.stats.missed == 0 && !summary.stats.is_empty())
            .map(SnapshotSummary::backup),
        incomplete: sources.values().filter(is_current).map(incomplete).max().unwrap_or(0) as u32,
        locked_until: listed().map(|summary| summary.locked_until).min().filter(|_| locks),
        recent: RecentBackups {
            period: Seconds::days(age.unwrap_or(0)).min(RECENT),
            backups: later().count() as u64,
            new_bytes: total(later(), |stats| stats.new_bytes),
            stored_bytes: total(later(), |stats| stats.stored_bytes),
        },
    }
}

/// A host's snapshots, oldest first, including those in the trash.
pub fn history(store: &Store, host: HostId) -> Result<Vec<SnapshotSummary>> {
    let mut history = Vec::new();
    store.scan::<SnapshotRow>(&[], &host.0, |_, row| history.push(SnapshotSummary::of(&row)))?;
    history.sort_by_key(|summary| (summary.order, summary.id));
    Ok(history)
}

/// Brings a host's status row up to date with its snapshots, including the one that this transaction is `listing`. The
/// row is read before they are, and every commit writes it, so a summary never replaces a later one.
pub fn refresh_status(tx: &mut Tx, host: HostId, listing: Option<&SnapshotRow>) -> Result<Backups> {
    let store = tx.store;
    let before = tx.get::<HostStatusRow>(&host)?.unwrap_or_default();
    let mut row = before.clone();
    let mut history = history(store, host)?;
    // A commit may show in the summary before its snapshot does.
    if let Some(last) = before.backups.last.filter(|last| history.iter().all(|summary| summary.id != last.id))
        && tx.guard::<SnapshotRow>(&SnapshotRef { host, id: last.id })?.is_some()
    {
        history = self::history(store, host)?;
    }
    if let Some(new) = listing.filter(|new| history.iter().all(|summary| summary.id != new.snapshot.id)) {
        let position = history.partition_point(|summary| summary.order <= new.snapshot.order());
        history.insert(position, SnapshotSummary::of(new));
    }
    let now = clock::date(store)?;
    row.backups = summarise(&history, &row.job_sources, now, store.has_locks());
    if let Some(watched) = watched_host(store, host)? {
        review(&mut row, &watched, now);
    }
    if row != before {
        tx.put(&host, &row);
    }
    Ok(row.backups)
}

/// Call it when hosts' snapshots have changed in any way but by a commit.
pub fn refresh_statuses(vault: &Vault, hosts: &[HostId]) -> Result<Vec<Backups>> {
    vault.map_parallel(hosts, |&host| transact(vault, |tx| refresh_status(tx, host, None)))
}
