//! Telling a backup whether it pays to store data again. `docs/internals/space.md` gives the reasons.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::{FindUnshared, GetSpaceTerms, Host, MAX_UNSHARED_PACKS, SnapshotRef, SpaceTerms};
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::{Array, FrameRef, FrameSet, Seconds};

use crate::base::error::{Result, catch_damage, check_limit};
use crate::nouns::{packs, quotas};
use crate::rules::{alerts, retention};
use crate::storage::Vault;
use crate::storage::rows::{HostStatusRow, PackRow, SnapshotRow};

/// Data is stored again only within the first of this many parts of a day's quota.
const QUOTA_PARTS: u64 = 4;
/// How many of the host's other sources are looked at, and how many hosts. What a large fleet has in common shows in a
/// few of its hosts.
const SAMPLED_SOURCES: usize = 16;
const SAMPLED_HOSTS: usize = 16;
/// The most segments of their frame lists that one call reads.
const MAX_SEGMENTS_READ: usize = 64;

pub fn terms(vault: &Vault, host: &Host, GetSpaceTerms { source }: GetSpaceTerms) -> Result<SpaceTerms> {
    let spare_bytes = match quotas::in_force(vault, Some(host.id))?.quota.upload_bytes {
        Some(limit) => Some((limit / QUOTA_PARTS).saturating_sub(quotas::used_today(vault, host.id)?.day_bytes)),
        None => None,
    };
    Ok(SpaceTerms { kept_for: kept_for(vault, host, source)?, spare_bytes })
}

fn kept_for(vault: &Vault, host: &Host, source: Array<16>) -> Result<Seconds> {
    let by_policy = retention::policy_in_force(vault, Some(host.id))?.policy.longest_period();
    // Counts, tags and holds name no period, and `maintain` may not be running at all. The list shows what they do.
    let history = alerts::history(vault, host.id)?;
    let times = || history.iter().filter(|summary| summary.listed && summary.source == source).map(|own| own.time);
    let span_ms = times().max().zip(times().min()).map_or(0, |(newest, oldest)| newest.0.abs_diff(oldest.0));
    let listed_for = by_policy.max(Seconds(span_ms / 1000));

    let settings = vault.settings();
    // The trash takes a lock period. Under Object Lock, a compacted pack's old generation takes about another.
    let lock_periods = if vault.has_locks() { 2 } else { 1 };
    let stored_for = Seconds(listed_for.0.saturating_add(settings.lock.0 * lock_periods));
    Ok(stored_for.max(settings.storage_class.prices().minimum))
}

pub fn unshared(vault: &Vault, host: &Host, FindUnshared { source, frames }: FindUnshared) -> Result<FrameSet> {
    check_limit(MAX_UNSHARED_PACKS, frames.packs().len(), "packs to ask about")?;
    let rows = vault.get_many::<PackRow>(frames.packs())?;
    // After a recovery, nobody knows who uploaded a pack.
    let is_own = |at: &FrameRef| rows.get(&at.pack).is_some_and(|row| row.host.is_none_or(|id| id == host.id));
    let own: FrameSet = frames.iter().filter(is_own).collect();
    if own.is_empty() {
        return Ok(own);
    }
    let shared = vault.map_parallel(&segments_of_others(vault, host, source)?, |segment| {
        let needed = catch_damage(packs::read_segment(vault, segment))?.unwrap_or_default();
        Ok(Vec::from_iter(own.iter().filter(|&at| needed.contains(at))))
    })?;
    Ok(own.without(&shared.into_iter().flatten().collect()))
}

/// The frame lists of the newest snapshots of other sources, those of the same host first.
fn segments_of_others(vault: &Vault, host: &Host, source: Array<16>) -> Result<Vec<SegmentRef>> {
    let history = alerts::history(vault, host.id)?;
    let mut seen = BTreeSet::from([source]);
    let newest = history.iter().rev().filter(|summary| summary.listed && seen.insert(summary.source));
    let mut others = Vec::from_iter(newest.take(SAMPLED_SOURCES).map(|own| SnapshotRef { host: host.id, id: own.id }));
    let hosts = vault.page::<HostStatusRow>(&[], &[], None, SAMPLED_HOSTS)?.items;
    let other_hosts = hosts.into_iter().filter(|(id, _)| *id != host.id);
    others.extend(other_hosts.filter_map(|(host, row)| Some(SnapshotRef { host, id: row.backups.last?.id })));

    let mut rows: BTreeMap<_, SnapshotRow> = vault.get_many(others.iter().copied())?;
    let lists = others.iter().filter_map(|other| rows.remove(other)).map(|row| row.snapshot.contents.segments);
    Ok(lists.flatten().take(MAX_SEGMENTS_READ).collect())
}
