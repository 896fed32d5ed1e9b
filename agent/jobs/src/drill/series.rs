//! Which snapshots a drill tries: the newest of each job, and of each series that is no job.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use holdfast_protocol::api::{Host, HostState, ListJobSeries};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Array, HostId};
use holdfast_session::hosts;
use holdfast_session::select::{Filter, History};

use crate::job::PUSHED_PREFIX;

#[derive(Default)]
pub struct Choice {
    /// Without one, every host but those that are revoked, whose files a check command should not meet unasked.
    pub host: Option<String>,
    pub job: Option<String>,
}

pub struct Series<'a> {
    pub host: Host,
    pub job: Option<String>,
    /// `None` for a job that has no snapshot outside the trash.
    pub newest: Option<&'a Snapshot>,
}

impl Choice {
    /// The smallest come first, so that what they leave of the budget goes to the larger ones.
    pub(super) fn series<'a>(&self, history: &'a History) -> Result<Vec<Series<'a>>> {
        let client = &history.reader.client;
        let mut newest = BTreeMap::<HostId, BTreeMap<Array<16>, &Snapshot>>::new();
        for listed in history.listed(&Filter::default()) {
            let snapshot = &listed.snapshot;
            newest.entry(snapshot.host).or_default().insert(snapshot.contents.source, snapshot);
        }
        let mut hosts = client.hosts()?;
        match &self.host {
            Some(name) => hosts = vec![hosts::find_among(&hosts, name)?],
            None => hosts.retain(|host| !matches!(host.state, HostState::Revoked { .. })),
        }
        let mut all = Vec::new();
        for host in hosts {
            let mut of_host = newest.remove(&host.id).unwrap_or_default();
            let jobs = client.call(&ListJobSeries { host: host.id })?;
            for job in &jobs {
                let newest = job.source.and_then(|source| of_host.get(&source).copied());
                if newest.is_some() || host.state == HostState::Active {
                    all.push(Series { host: host.host(), job: Some(job.job.clone()), newest });
                }
            }
            of_host.retain(|source, _| jobs.iter().all(|job| job.source != Some(*source)));
            all.extend(of_host.into_values().map(|newest| Series {
                host: host.host(),
                job: None,
                newest: Some(newest),
            }));
        }
        all.retain(|series| self.job.is_none() || series.job == self.job);
        match &self.job {
            _ if !all.is_empty() => {}
            Some(job) => bail!(
                "there is no job called {job} to drill; `holdfast status` lists the jobs, and calls a pushed one {PUSHED_PREFIX}NAME"
            ),
            None => bail!("there is no snapshot to drill"),
        }
        all.sort_by_key(|series| series.newest.map(|snapshot| snapshot.contents.stats.bytes));
        Ok(all)
    }
}
