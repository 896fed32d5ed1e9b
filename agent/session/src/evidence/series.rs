//! The evidence for each of a host's jobs, and for each of its series that is no job.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use holdfast_protocol::api::{
    HostStatus, JobRun, JobRunPage, JobState, ListedSnapshot, PastRun, SeriesDrill, WatchedJob,
};
use holdfast_protocol::{Array, Seconds, Timestamp};

type Source = Array<16>;

pub struct SeriesEvidence {
    /// `None` for a series that is no job. Of its runs, only the snapshots that are still kept tell.
    pub job: Option<String>,
    pub source: Option<Source>,
    /// `None` unless the vault still watches the job.
    pub state: Option<JobState>,
    pub every: Option<Seconds>,
    /// The start of the period, unless the vault knows of the series only from a later time.
    pub known_from: Timestamp,
    /// The runs that started in the period.
    pub runs: Vec<JobRun>,
    /// The longest time in which it is not known to have saved a snapshot, from `known_from` to the period's end.
    pub longest_gap: Range<Timestamp>,
    /// The times of its snapshots that are outside the trash now, oldest first.
    pub kept: Vec<Timestamp>,
    /// When the first lock among those ends.
    pub locked_until: Option<Timestamp>,
    /// The last before the period's end.
    pub last_drill: Option<SeriesDrill>,
    /// The last that failed in the period.
    pub failed_drill: Option<SeriesDrill>,
}

/// All that the vault has on one host.
pub struct HostRecords<'a> {
    pub period: &'a Range<Timestamp>,
    pub history_starts: Timestamp,
    pub status: Option<&'a HostStatus>,
    pub snapshots: &'a [ListedSnapshot],
    /// The history from before the period, and that of the period.
    pub before: &'a JobRunPage,
    pub during: &'a JobRunPage,
}

impl HostRecords<'_> {
    pub fn series(&self) -> Vec<SeriesEvidence> {
        let statuses = self.status.map_or(&[][..], |status| &status.jobs);
        let watched = BTreeMap::from_iter(statuses.iter().map(|status| (status.job.name.as_str(), status)));
        let sources = self.snapshots.iter().map(|listed| (listed.snapshot.id, listed.snapshot.contents.source));
        let sources = BTreeMap::from_iter(sources);
        let mut runs = BTreeMap::<&str, Vec<JobRun>>::from_iter(watched.keys().map(|name| (*name, Vec::new())));
        for PastRun { job, run } in self.before.runs.iter().chain(&self.during.runs) {
            runs.entry(job).or_default().push(*run);
        }
        let mut all = Vec::new();
        for (name, runs) in runs {
            let status = watched.get(name);
            let job = status.map(|status| &status.job);
            let source_of_runs = || runs.iter().rev().find_map(|run| sources.get(&run.snapshot?).copied());
            let source = job.and_then(|job| job.source).or_else(source_of_runs);
            // A job that stopped before the period is still shown while it has snapshots, since nobody may have meant that.
            let has_run = runs.iter().any(|run| self.period.contains(&run.started));
            if let Some(found) = self.of(job, source, &runs).filter(|_| job.is_some() || source.is_some() || has_run) {
                all.push(SeriesEvidence {
                    job: Some(name.to_owned()),
                    state: status.map(|status| status.state),
                    ..found
                });
            }
        }
        let mut others = BTreeSet::from_iter(sources.into_values());
        others.retain(|source| all.iter().all(|found| found.source != Some(*source)));
        all.extend(others.into_iter().filter_map(|source| self.of(None, Some(source), &[])));
        all
    }

    /// `None` if the vault knows of it only from after the period.
    fn of(&self, job: Option<&WatchedJob>, source: Option<Source>, runs: &[JobRun]) -> Option<SeriesEvidence> {
        let snapshots = || self.snapshots.iter().filter(|listed| Some(listed.snapshot.contents.source) == source);
        let kept = || snapshots().filter(|listed| listed.trashed.is_none());
        let first_heard = job.map(|job| job.since).into_iter().chain(runs.iter().map(|run| run.started)).min();
        let first_known = match first_heard.filter(|time| *time < self.period.end) {
            Some(time) if self.history_starts < self.period.end => time.max(self.history_starts),
            // A job's snapshots may be older than all that is known of its runs. They then count as a series that is no job.
            _ if job.is_some() || !runs.is_empty() => return None,
            _ => snapshots().map(|listed| listed.snapshot.time).min().filter(|time| *time < self.period.end)?,
        };
        let known_from = first_known.max(self.period.start);
        let saved = runs.iter().filter(|run| run.snapshot.is_some()).map(JobRun::time);
        let saved = saved.chain(snapshots().map(|listed| listed.snapshot.time));
        let mut drills =
            self.before.drills.iter().chain(&self.during.drills).filter(|drill| Some(drill.source) == source);
        let has_failed =
            |drill: &&SeriesDrill| drill.result.outcome.failure().is_some() && self.period.contains(&drill.time);
        Some(SeriesEvidence {
            job: None,
            source,
            state: None,
            every: job.and_then(|job| job.schedule).map(|schedule| schedule.every),
            known_from,
            runs: runs.iter().filter(|run| self.period.contains(&run.started)).copied().collect(),
            longest_gap: longest_gap(known_from..self.period.end, saved),
            kept: kept().map(|listed| listed.snapshot.time).collect(),
            locked_until: kept().map(|listed| listed.locked_until).min(),
            last_drill: drills.clone().max_by_key(|drill| drill.time).cloned(),
            failed_drill: drills.rfind(has_failed).cloned(),
        })
    }
}

fn longest_gap(period: Range<Timestamp>, saved: impl Iterator<Item = Timestamp>) -> Range<Timestamp> {
    let mut times = Vec::from_iter(saved.filter(|time| period.contains(time)).chain([period.start, period.end]));
    times.sort();
    let gaps = times.windows(2).map(|pair| pair[0]..pair[1]);
    gaps.max_by_key(|gap| gap.end.0.saturating_sub(gap.start.0)).unwrap_or(period)
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::api::{FailureCause, JobOutcome};
    use holdfast_protocol::{RunId, SnapshotId};

    use super::*;

    /// The evidence of the period from 100 to 200, for a job that saved a snapshot at some times and failed at others.
    fn evidence(saved: &[i64], failed: &[i64], history_starts: i64) -> Option<(i64, usize, Range<i64>)> {
        let period = Timestamp(100)..Timestamp(200);
        let run = |time: i64| {
            let snapshot = saved.contains(&time).then_some(SnapshotId::default());
            let outcome = snapshot.map_or(JobOutcome::Failed(FailureCause::Source), |_| JobOutcome::Complete);
            let run = JobRun { id: RunId::default(), started: Timestamp(time), ended: None, outcome, snapshot };
            PastRun { job: "db".to_owned(), run }
        };
        let (before, during) =
            saved.iter().chain(failed).map(|&time| run(time)).partition(|past| past.run.started.0 < 100);
        let [before, during] = &[before, during].map(|runs| JobRunPage { runs, ..JobRunPage::default() });
        let history_starts = Timestamp(history_starts);
        let found = HostRecords { period: &period, history_starts, status: None, snapshots: &[], before, during }
            .series()
            .pop()?;
        Some((found.known_from.0, found.runs.len(), found.longest_gap.start.0..found.longest_gap.end.0))
    }

    #[test]
    fn the_longest_gap_takes_in_the_edges_and_failed_runs_but_not_what_is_unknown() {
        assert_eq!(evidence(&[90, 110, 160, 190], &[130], 0), Some((100, 4, 110..160)));
        assert_eq!(evidence(&[10, 170, 190], &[], 0), Some((100, 2, 100..170)));
        assert_eq!(evidence(&[90, 110, 120], &[150, 199], 0), Some((100, 4, 120..200)));
        assert_eq!(evidence(&[90], &[150], 0), Some((100, 1, 100..200)));
        assert_eq!(evidence(&[170, 190], &[], 0), Some((170, 2, 170..190)));
        assert_eq!(evidence(&[10, 170, 190], &[], 160), Some((160, 2, 170..190)));
        assert_eq!(evidence(&[10], &[], 0), None);
    }
}
