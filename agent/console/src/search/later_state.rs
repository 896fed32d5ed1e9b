//! What became of a path after the last snapshot that has it.

use std::collections::BTreeSet;

use holdfast_engine::tree::{Cover, TreePath};
use holdfast_protocol::Timestamp;
use serde::Serialize;

use crate::snapshots::{OpenSnapshot, Trees};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum LaterState<'a> {
    /// No later backup set out to save it.
    Kept,
    /// The backup of that time would have saved it, and did not find it.
    Gone { since: Timestamp },
    /// The last backup that set out to save it could not read it.
    Unread { cause: &'a str },
    /// Later snapshots lack it, but they are incomplete or damaged, and do not say whether that is why.
    Unknown,
}

impl<'a> LaterState<'a> {
    /// `holders` are the positions of those snapshots of one host that have the path.
    pub fn of(path: &TreePath, trees: &'a Trees, holders: &BTreeSet<usize>) -> Self {
        let all = &trees.snapshots;
        let Some((&first, &last)) = holders.first().zip(holders.last()) else { return Self::Kept };
        let is_of_host = |snapshot: &&OpenSnapshot| snapshot.record.host == all[last].record.host;
        let series = |snapshot: &OpenSnapshot| snapshot.record.contents.source.0;
        let holding = BTreeSet::from_iter(holders.iter().map(|&position| series(&all[position])));
        // A series that ran while the path was there, and never held it, leaves it out on purpose.
        let ran_meanwhile = BTreeSet::from_iter(all[first..last].iter().filter(is_of_host).map(series));
        let would_have_it = |later: &&OpenSnapshot| {
            holding.contains(&series(later))
                || later.root.covers(path) == Some(Cover::Whole) && !ran_meanwhile.contains(&series(later))
        };
        let later = Vec::from_iter(all[last + 1..].iter().filter(is_of_host).filter(would_have_it));
        let Some(&newest) = later.last() else { return Self::Kept };
        if let Some(cause) = newest.why_missed(path) {
            return Self::Unread { cause };
        }
        let is_damaged = trees.report.counters.missed.get() > 0;
        let is_sure = |later: &&OpenSnapshot| later.why_missed(path).is_none() && later.unnamed_misses() == 0;
        match later.into_iter().find(is_sure) {
            Some(witness) if !is_damaged => Self::Gone { since: witness.record.time },
            _ => Self::Unknown,
        }
    }
}
