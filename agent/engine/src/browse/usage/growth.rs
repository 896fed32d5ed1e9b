//! What some backups, such as those of one day, have added to the vault.
//!
//! A frame counts once, for the backup that uploaded it. A pack's id says which that was. If that snapshot has expired
//! or was never finished, the frame counts for the first snapshot that needs it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use holdfast_protocol::api::{ErrorCode, ListedSnapshot};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{FrameRef, FrameSet, HostId};

use super::measure::{Usage, measure};
use super::rows::UsageQuery;
use crate::browse::Browser;
use crate::tree::{Root, TreePath};
use crate::{Result, frame_lists};

/// What the chosen backups of one source of one host have added.
pub struct SourceGrowth<'a> {
    /// The snapshot that came before them.
    pub before: Option<&'a Snapshot>,
    /// Oldest first.
    pub snapshots: Vec<&'a Snapshot>,
    /// The paths that the last of them was asked to save.
    pub paths: Vec<TreePath>,
    /// A file that came and went between them has stored bytes, and no change in size.
    pub usage: Usage,
}

type SeriesId = (HostId, [u8; 16]);

#[derive(Default)]
struct Series<'a> {
    before: Option<&'a Snapshot>,
    chosen: Vec<&'a Snapshot>,
    frames: FrameSet,
}

fn series_id(snapshot: &Snapshot) -> SeriesId {
    (snapshot.host, snapshot.contents.source.0)
}

/// `all` is oldest first, with the trash. The sources that have added most to the query's folder come first.
pub fn growth<'a>(
    browser: &Browser,
    all: &'a [ListedSnapshot],
    is_chosen: &dyn Fn(&ListedSnapshot) -> bool,
    query: &UsageQuery,
) -> Result<Vec<SourceGrowth<'a>>> {
    let mut grown = Vec::new();
    for series in series_with_frames(browser, all, is_chosen)?.into_values() {
        match measure_series(browser, series, query) {
            Err(error) if error.is_damage() => browser.report().miss(&TreePath::root(), error),
            measured => grown.extend(measured?),
        }
    }
    let is_whole = query.folder.is_root();
    grown.sort_by_key(|it| Reverse(if is_whole { it.usage.vault_bytes } else { it.usage.total.stored_bytes }));
    Ok(grown)
}

/// `None` if the series has nothing to do with the query's folder.
fn measure_series<'a>(browser: &Browser, series: Series<'a>, query: &UsageQuery) -> Result<Option<SourceGrowth<'a>>> {
    let Series { before, chosen, frames } = series;
    let roots = chosen.iter().map(|snapshot| browser.reader.root(snapshot)).collect::<Result<Vec<Root>>>()?;
    let Some(last) = roots.iter().rfind(|root| root.covers(&query.folder).is_some()) else { return Ok(None) };
    let paths = last.sources().collect();
    let old = before.map(|snapshot| browser.reader.root(snapshot)).transpose()?.map(|root| root.tree);
    let usage = measure(browser, old, &Vec::from_iter(roots.iter().map(|root| root.tree)), &frames, query)?;
    Ok(Some(SourceGrowth { before, snapshots: chosen, paths, usage }))
}

fn series_with_frames<'a>(
    browser: &Browser,
    all: &'a [ListedSnapshot],
    is_chosen: &dyn Fn(&ListedSnapshot) -> bool,
) -> Result<BTreeMap<SeriesId, Series<'a>>> {
    let mut series = BTreeMap::<SeriesId, Series>::new();
    let (Some(first), Some(last)) = (all.iter().position(is_chosen), all.iter().rposition(is_chosen)) else {
        return Ok(series);
    };
    // Each source's last snapshot before the first chosen one stands for what the vault had by then.
    let mut latest = BTreeMap::from_iter(all[..first].iter().map(|listed| (series_id(&listed.snapshot), listed)));
    let in_order = Vec::from_iter(latest.values().copied().chain(&all[first..=last]));
    let mut seen = BTreeSet::new();
    let (mut segments, mut owners) = (Vec::new(), Vec::new());
    for listed @ ListedSnapshot { snapshot, .. } in in_order {
        let before = latest.insert(series_id(snapshot), listed).map(|before| &before.snapshot);
        if is_chosen(listed) {
            series
                .entry(series_id(snapshot))
                .or_insert_with(|| Series { before, ..Series::default() })
                .chosen
                .push(snapshot);
        }
        for segment in snapshot.contents.segments.iter().filter(|segment| seen.insert(**segment)) {
            segments.push(*segment);
            owners.push(listed);
        }
    }

    let listed_ids = HashSet::<_>::from_iter(all.iter().map(|listed| listed.snapshot.id));
    let mut known = FrameSet::default();
    frame_lists::read_each(&browser.reader.client, &browser.workers, &segments, &mut |position, frames| {
        let owner = owners[position];
        let frames = match frames {
            Err(error) if error.code() == Some(ErrorCode::Damaged) => {
                let cause = format!("{error}; the figures around snapshot {:.8} are wrong", owner.snapshot.id);
                browser.report().miss(&TreePath::root(), cause);
                return Ok(());
            }
            frames => frames?,
        };
        if let Some(series) = series.get_mut(&series_id(&owner.snapshot)).filter(|_| is_chosen(owner)) {
            for pack in frames.packs() {
                let maker = pack.lease().snapshot();
                let counts =
                    |at: &FrameRef| maker == owner.snapshot.id || !listed_ids.contains(&maker) && !known.contains(*at);
                series.frames.extend(frames.frames_in(pack).map(|frame| FrameRef { pack, frame }).filter(counts));
            }
        }
        known.merge(&frames);
        Ok(())
    })?;
    Ok(series)
}
