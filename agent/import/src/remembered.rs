//! What a vault knows of earlier imports: from its snapshots' records and, for those that are gone, from its log.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_engine::{Client, Result};
use holdfast_protocol::Array;
use holdfast_protocol::api::ReadLog;
use holdfast_protocol::log::Event;

pub type Mark = Array<16>;

/// What has become of a snapshot that was imported. If it was imported more than once, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImportState {
    /// It is in the trash, or gone for good.
    Dropped,
    Incomplete,
    Complete,
}

/// The states of the snapshots that have records.
pub fn of_listed(admin: &Client) -> Result<BTreeMap<Mark, ImportState>> {
    let mut states = BTreeMap::new();
    for listed in admin.snapshots()? {
        let Some(imported) = listed.snapshot.imported else { continue };
        let state = match (listed.trashed, listed.snapshot.contents.stats.missed) {
            (Some(_), _) => ImportState::Dropped,
            (None, 0) => ImportState::Complete,
            (None, _) => ImportState::Incomplete,
        };
        states.entry(imported.mark).and_modify(|best: &mut ImportState| *best = state.max(*best)).or_insert(state);
    }
    Ok(states)
}

/// The states of at least those of `wanted` that were ever imported. A snapshot that the vault has lost, and nobody has
/// removed, has none, and so is imported again.
pub fn states(admin: &Client, wanted: &[Mark]) -> Result<BTreeMap<Mark, ImportState>> {
    let mut states = of_listed(admin)?;
    let unlisted = BTreeSet::from_iter(wanted.iter().copied().filter(|mark| !states.contains_key(mark)));
    if unlisted.is_empty() {
        return Ok(states);
    }
    // A commit that never finished is expunged too. What was let go had to be released first.
    let (mut held, mut released) = (BTreeMap::new(), BTreeMap::new());
    admin.each_page(
        |after| ReadLog { after },
        |page| {
            admin.report.check_interrupt()?;
            for entry in page.entries {
                match entry.event {
                    Event::Imported { snapshot, mark, .. } if unlisted.contains(&mark) => {
                        held.insert(snapshot.id, mark);
                    }
                    Event::Held { snapshots, held: false, .. } => {
                        released.extend(snapshots.iter().filter_map(|snapshot| held.remove_entry(&snapshot.id)));
                    }
                    Event::Expunged { snapshots } => {
                        states.extend(
                            snapshots.iter().filter_map(|gone| Some((*released.get(&gone.id)?, ImportState::Dropped))),
                        );
                    }
                    _ => {}
                }
            }
            Ok(page.next)
        },
    )?;
    Ok(states)
}
