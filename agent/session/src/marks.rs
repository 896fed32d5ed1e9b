//! Which of a host's snapshots a rewrite or a collapse has put in doubt, and which are the last good ones.
//!
//! Doubt covers what was saved from the incident until its release, and stays with those snapshots for good.

use std::collections::{HashMap, HashSet};

use holdfast_engine::{Client, Result};
use holdfast_protocol::api::{Alert, Cause, ListSnapshots};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{HostId, SnapshotId, Timestamp};
use serde::Serialize;

/// The part of a snapshot that marks go by.
pub struct Facts {
    id: SnapshotId,
    time: Timestamp,
    order: Timestamp,
    source: [u8; 16],
    files: u64,
    bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    LastGood,
    /// These two are the snapshots that raised an alert.
    Rewrite,
    Collapse,
    InDoubt,
}

pub struct Marking {
    pub mark: Option<Mark>,
    /// For a snapshot in doubt: the last one of its series before it that is not.
    pub last_good: Option<SnapshotId>,
}

impl Facts {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (source, stats) = (snapshot.contents.source.0, snapshot.contents.stats);
        Self {
            id: snapshot.id,
            time: snapshot.time,
            order: snapshot.order(),
            source,
            files: stats.files,
            bytes: stats.bytes,
        }
    }

    /// Whether it lacks over a tenth of the files or the bytes.
    fn is_smaller_than(&self, before: &Self) -> bool {
        self.files < before.files - before.files / 10 || self.bytes < before.bytes - before.bytes / 10
    }
}

/// A marking for each of `history`, which is oldest first.
pub fn mark(history: &[Facts], incidents: &[Alert]) -> Vec<Marking> {
    let mut doubts = vec![None; history.len()];
    for alert in incidents {
        cast_doubt(history, alert, &mut doubts);
    }
    let mut markings = Vec::from_iter(doubts.iter().map(|&mark| Marking { mark, last_good: None }));
    let mut last_good = HashMap::new();
    for (position, facts) in history.iter().enumerate() {
        if doubts[position].is_none() {
            last_good.insert(facts.source, position);
        } else if let Some(&good) = last_good.get(&facts.source) {
            markings[good].mark = Some(Mark::LastGood);
            markings[position].last_good = Some(history[good].id);
        }
    }
    markings
}

/// Those of a host's snapshots, which are oldest first, that a rewrite or a collapse has put in doubt.
pub fn in_doubt(client: &Client, host: HostId, own: &[&Snapshot]) -> Result<HashSet<SnapshotId>> {
    let incidents = client.call(&ListSnapshots::new(Some(host), None))?.incidents;
    let markings = mark(&Vec::from_iter(own.iter().map(|snapshot| Facts::of(snapshot))), &incidents);
    let doubted = own.iter().zip(markings).filter(|(_, it)| it.mark.is_some_and(|mark| mark != Mark::LastGood));
    Ok(doubted.map(|(snapshot, _)| snapshot.id).collect())
}

/// Ransomware reaches all of a machine's sources, and a later backup cannot show that it is gone. A source that has
/// collapsed is sound again once it has its size back.
fn cast_doubt(history: &[Facts], alert: &Alert, doubts: &mut [Option<Mark>]) {
    let (mark, suspect, baseline, last_incident) = match alert.cause {
        Cause::Rewrite(it) => (Mark::Rewrite, it.snapshot, it.baseline, it.holds_before),
        Cause::Collapse(it) => (Mark::Collapse, it.snapshot, it.baseline, it.holds_before),
        _ => return,
    };
    let find = |id| history.iter().find(|facts| facts.id == id);
    let baseline = find(baseline);
    // If the suspect has expired, or a purge has given it a new id, the alert's times stand in for its own.
    let began = find(suspect).map_or(last_incident.min(alert.raised), |facts| facts.order);
    let mut before = HashMap::new();
    for (facts, doubt) in history.iter().zip(doubts) {
        // An incident that is spread over several backups begins right after the baseline.
        let follows_baseline = baseline.is_some_and(|good| good.source == facts.source && good.order < facts.order);
        if facts.order < began && !follows_baseline {
            before.insert(facts.source, facts);
        } else if facts.id == suspect || facts.order == last_incident {
            *doubt = Some(mark);
        } else if facts.order < last_incident || alert.ended.is_none_or(|released| facts.time <= released) {
            let has_shrunk = before.get(&facts.source).is_some_and(|before| facts.is_smaller_than(before));
            if mark == Mark::Rewrite || has_shrunk {
                doubt.get_or_insert(Mark::InDoubt);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::HostId;
    use holdfast_protocol::api::{Collapse, Host, Rewrite};

    use super::*;

    fn id(position: u8) -> SnapshotId {
        SnapshotId([position; 16])
    }

    fn time(position: u8) -> Timestamp {
        Timestamp(position.into())
    }

    fn alert(cause: Cause, released: Option<u8>) -> Alert {
        let raised = Timestamp(cause.holds_before().unwrap().0 + 1);
        let host = Host { id: HostId::default(), name: "host".to_owned() };
        Alert { host, job: None, cause, raised, ended: released.map(time), delivered: None }
    }

    fn rewrite(baseline: u8, suspect: u8, released: Option<u8>) -> Alert {
        let (snapshot, baseline, holds_before) = (id(suspect), id(baseline), time(suspect));
        alert(Cause::Rewrite(Rewrite { snapshot, baseline, rewritten_bytes: 1, of_bytes: 1, holds_before }), released)
    }

    /// Each letter is a snapshot of that source, and a small one if it is in lower case.
    fn marks(sources: &str, incidents: &[Alert]) -> String {
        let facts = |(letter, position): (u8, u8)| {
            let size = if letter.is_ascii_lowercase() { 1 } else { 100 };
            let source = [letter.to_ascii_uppercase(); 16];
            Facts { id: id(position), time: time(position), order: time(position), source, files: size, bytes: size }
        };
        let letter = |marking: Marking| match marking.mark {
            None => '.',
            Some(Mark::LastGood) => 'g',
            Some(Mark::Rewrite | Mark::Collapse) => '!',
            Some(Mark::InDoubt) => '?',
        };
        mark(&Vec::from_iter(sources.bytes().zip(0..).map(facts)), incidents).into_iter().map(letter).collect()
    }

    #[test]
    fn a_rewrite_puts_every_source_in_doubt_until_its_release() {
        assert_eq!(marks("AABABA", &[rewrite(1, 3, None)]), ".gg!??");
        assert_eq!(marks("AABABA", &[rewrite(1, 3, Some(4))]), ".gg!?.");
        assert_eq!(marks("AABABA", &[rewrite(0, 3, Some(3))]), "g?.!..");
        assert_eq!(marks("AAAAAA", &[rewrite(0, 1, Some(2)), rewrite(3, 4, None)]), "g!?g!?");
    }

    #[test]
    fn a_baseline_that_is_in_doubt_is_not_the_last_good_one() {
        assert_eq!(marks("AAAA", &[rewrite(0, 1, Some(2)), rewrite(2, 3, None)]), "g!?!");
    }

    #[test]
    fn marks_outlast_the_ids_that_a_purge_replaces() {
        let mut purged = rewrite(1, 2, None);
        let Cause::Rewrite(cause) = &mut purged.cause else { unreachable!() };
        (cause.snapshot, cause.baseline) = (id(100), id(101));
        assert_eq!(marks("AAAA", &[purged]), ".g!?");
    }

    #[test]
    fn a_collapse_puts_in_doubt_only_what_stays_small() {
        let (snapshot, baseline, holds_before) = (id(2), id(0), time(2));
        let collapse = Collapse { snapshot, baseline, files: 1, of_files: 100, bytes: 1, of_bytes: 100, holds_before };
        assert_eq!(marks("ABaBaA", &[alert(Cause::Collapse(collapse), None)]), "g.!.?.");
    }
}
