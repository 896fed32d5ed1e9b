//! Finding the packs that lie in bundles.
//!
//! A pack may be met under its own name and in several bundles, by any shards in any order. Each offers its row, and
//! the best stays.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdfast_protocol::PackId;

use super::packs::unlocked;
use crate::catalog::{FloorRow, GenerationRow, HintRow, PackRow, Tx};
use crate::error::{Result, unless_damaged};
use crate::runs::shard::Pass;

/// The log's `floor` comes first, and then the highest generation that `ingest` took in, as its manifest shows. Nobody
/// may have checked a bundle with no manifest, so what it claims to hold is a last resort.
pub(super) fn better_of(first: &PackRow, second: &PackRow, floor: u32) -> PackRow {
    if first.bundle == second.bundle {
        return first.clone();
    }
    let rank = |row: &PackRow| {
        let accepted = row.manifest.map(|_| row.generation);
        (row.generation >= floor, accepted, row.bundle.is_none(), Reverse(row.written))
    };
    let best = if rank(second) > rank(first) { second } else { first };
    PackRow { claimed: first.claimed.max(second.claimed), ..best.clone() }
}

impl Pass<'_> {
    pub(super) fn take_in_members(&self, id: PackId, bundle: &PackRow) -> Result<()> {
        let ids = || bundle.describes.iter().copied();
        let old = self.get_many::<PackRow>(ids())?;
        // Hints are pruned before floors, so in this order even a late worker has no hint without its floor.
        let floors = self.get_many::<FloorRow>(ids())?;
        let hints = self.get_many::<HintRow>(ids())?;
        let mut rows = BTreeMap::new();
        for (member, frame) in bundle.members() {
            let is_of_this_bundle = |hint: &&PackRow| {
                let manifest = |row: &PackRow| row.manifest.map(|at| at.pack);
                (manifest(hint), hint.generation, hint.length)
                    == (manifest(bundle), bundle.generation, frame.length.into())
            };
            let row = match (old.get(&member), hints.get(&member).map(|hint| &hint.row).filter(is_of_this_bundle)) {
                (Some(old), _) if old.lies_in(id) => PackRow { object: bundle.object.clone(), ..old.clone() },
                // The catalog may be all that is left to describe that generation.
                (Some(old), _) if old.incarnation != self.context.incarnation && old.generation > bundle.generation => {
                    continue;
                }
                (_, Some(hint)) => hint.clone().placed_in(id, bundle, frame),
                _ => {
                    let Ok(footer) = unless_damaged(self.member_footer(id, bundle, member, frame))? else { continue };
                    PackRow::new(&footer, unlocked(&bundle.object.version), frame.length.into(), 0)
                        .placed_in(id, bundle, frame)
                }
            };
            rows.insert(member, row);
        }
        self.write_packs(&rows, &floors)
    }

    /// Copies in quick succession get generations ahead of the clock, and the next must be higher all the same.
    pub(super) fn note_generations(&self, tx: &mut Tx, rows: &BTreeMap<PackId, PackRow>) -> Result<()> {
        let accepted = rows.values().filter(|row| row.manifest.is_some() && self.settings().takes_bundles());
        if let Some(last) = accepted.map(|row| row.generation).max()
            && tx.get::<GenerationRow>(&())?.is_none_or(|row| row.last < last)
        {
            tx.put(&(), &GenerationRow { last });
        }
        Ok(())
    }
}
