//! Narrowing a repository's snapshots to those that were asked for.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use holdfast_session::Error;

use crate::options::Selection;
use crate::repository::Listing;

/// The chosen snapshots, oldest first. An unreadable one stays unless others were named, since its host and its tags
/// are not known. A choice that finds nothing is an error, so that a slip of the finger is no success.
pub fn choose(Listing { mut snapshots, mut unreadable }: Listing, selection: &Selection) -> Result<Listing> {
    ensure!(!(snapshots.is_empty() && unreadable.is_empty()), "there are no snapshots to import");
    let hosts = BTreeSet::from_iter(snapshots.iter().map(|snapshot| snapshot.host.clone()));
    snapshots.retain(|snapshot| selection.admits(snapshot));
    if !selection.snapshots.is_empty() {
        let mut ids = BTreeSet::new();
        unreadable.retain(|damaged| selection.snapshots.contains(&damaged.name));
        for given in selection.snapshots.iter().filter(|&given| unreadable.iter().all(|found| found.name != *given)) {
            let mut found = Vec::from_iter(snapshots.iter().filter(|snapshot| snapshot.name == *given));
            if found.is_empty() {
                found.extend(snapshots.iter().filter(|snapshot| snapshot.id.starts_with(given)));
            }
            match found[..] {
                [only] => ids.insert(only.id.clone()),
                [] => bail!("there is no snapshot {given} to import; --dry-run without it lists them"),
                _ => bail!(Error::Ambiguous(format!("{given} could mean {} snapshots; give more of it", found.len()))),
            };
        }
        snapshots.retain(|snapshot| ids.contains(&snapshot.id));
    }
    ensure!(
        !(snapshots.is_empty() && unreadable.is_empty()),
        "no snapshot has that host and those tags; the hosts are: {}",
        Vec::from_iter(hosts).join(", ")
    );
    snapshots.sort_by(|a, b| (a.time, &a.id).cmp(&(b.time, &b.id)));
    Ok(Listing { snapshots, unreadable })
}
