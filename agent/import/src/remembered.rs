//! What a vault knows of earlier imports: from its snapshots' records and, for those that are gone, from its log.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_engine::{Client, Result};
use holdfast_protocol::Array;
use holdfast_protocol::api::ReadLog;
use holdfast_protocol::log::Event;

pub type Mark = Array<16>;

/// What has become of a snapshot that was imported. If it was imported more than once, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It is in the trash, or gone for good.
    Dropped,
    Incomplete,
    Complete,
}

/// The fates of the snapshots that have records.
pub fn of_listed(admin: &Client) -> Result<BTreeMap<Mark, Fate>> {
    let mut fates = BTreeMap::new();
    for listed in admin.snapshots()? {
        let Some(imported) = listed.snapshot.imported else { continue };
        let fate = match (listed.trashed, listed.snapshot.contents.stats.missed) {
            (Some(_), _) => Fate::Dropped,
            (None, 0) => Fate::Complete,
            (None, _) => Fate::Incomplete,
        };
        fates.entry(imported.mark).and_modify(|best: &mut Fate| *best = fate.max(*best)).or_insert(fate);
    }
    Ok(fates)
}

/// The fates of at least those of `wanted` that were ever imported. A snapshot that the vault has lost, and nobody has
/// removed, has none, and so is imported again.
pub fn fates(admin: &Client, wanted: &[Mark]) -> Result<BTreeMap<Mark, Fate>> {
    let mut fates = of_listed(admin)?;
    let unlisted = BTreeSet::from_iter(wanted.iter().copied().filter(|mark| !fates.contains_key(mark)));
    if unlisted.is_empty() {
        return Ok(fates);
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
                        fates.extend(
                            snapshots.iter().filter_map(|gone| Some((*released.get(&gone.id)?, Fate::Dropped))),
                        );
                    }
                    _ => {}
                }
            }
            Ok(page.next)
        },
    )?;
    Ok(fates)
}
