//! What a vault can show of a period, for an auditor. Gathering it takes a monitor token, and no key.

mod access;
mod series;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail};
use holdfast_engine::Client;
use holdfast_plumbing::format::local_time;
use holdfast_protocol::api::{
    GetPolicy, HostInfo, JOB_HISTORY_DAYS, JobRunPage, ListJobRuns, ListedSnapshot, VaultStatus,
};
use holdfast_protocol::fleet::{Fleet, Problem};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::{HostId, Seconds, Timestamp};

pub use self::access::Access;
use self::series::HostRecords;
pub use self::series::SeriesEvidence;
use crate::hosts;

pub struct Evidence {
    pub vault: VaultStatus,
    /// It ends no later than the time at which it was gathered.
    pub period: Range<Timestamp>,
    /// The vault has forgotten the runs, drills and reads from before this.
    pub history_starts: Timestamp,
    /// What `status --check` would report.
    pub problems: Vec<Problem>,
    pub hosts: Vec<HostEvidence>,
    /// Oldest first.
    pub access: Vec<Access>,
    /// How many runs and reads the vault did not keep, on the days that the period touches.
    pub dropped_runs: u64,
    pub dropped_reads: u64,
}

pub struct HostEvidence {
    pub host: HostInfo,
    pub policy: Policy,
    /// Its jobs by name, and then its other series.
    pub series: Vec<SeriesEvidence>,
}

impl Evidence {
    pub fn gather(client: &Client, period: Range<Timestamp>, only_host: Option<&str>) -> Result<Self> {
        let fleet = Fleet::gather(|call| client.call(&call))?;
        let now = fleet.vault.now;
        let period = period.start..period.end.min(Timestamp(now.0 + 1));
        if period.is_empty() {
            bail!("the period has not begun: by the vault's clock, it is {}", local_time(now));
        }
        let mut chosen = client.hosts()?;
        let mut problems = fleet.problems();
        if let Some(name) = only_host {
            let host = hosts::find_among(&chosen, name)?;
            problems.retain(|problem| problem.host.as_ref().is_none_or(|name| *name == host.name));
            chosen = vec![host];
        }
        let mut access = access::shares(client, &period, &chosen, only_host.is_none())?;
        let mut snapshots = BTreeMap::<HostId, Vec<ListedSnapshot>>::new();
        for listed in client.snapshots()? {
            snapshots.entry(listed.snapshot.host).or_default().push(listed);
        }
        let statuses = BTreeMap::from_iter(fleet.hosts.iter().map(|status| (status.host.id, status)));
        let history_starts = now - Seconds::days(u64::from(JOB_HISTORY_DAYS) - 1);
        let (mut hosts, mut dropped_runs, mut dropped_reads) = (Vec::new(), 0, 0);
        for host in chosen {
            let during = history(client, host.id, period.clone())?;
            let records = HostRecords {
                period: &period,
                history_starts,
                status: statuses.get(&host.id).copied(),
                snapshots: &snapshots.remove(&host.id).unwrap_or_default(),
                before: &history(client, host.id, Timestamp(0)..period.start)?,
                during: &during,
            };
            let series = records.series();
            // A host that enrolled later has nothing to answer for. A replica's hosts are younger than their snapshots.
            if host.enrolled >= period.end && series.is_empty() {
                continue;
            }
            dropped_runs += during.dropped;
            dropped_reads += during.dropped_reads;
            access.extend(during.reads.into_iter().map(|read| Access::of_read(&host, read)));
            let policy = client.call(&GetPolicy { host: Some(host.id) })?.policy;
            hosts.push(HostEvidence { host, policy, series });
        }
        access.sort_by_key(|access| access.time);
        Ok(Self { vault: fleet.vault, period, history_starts, problems, hosts, access, dropped_runs, dropped_reads })
    }
}

/// All the pages of a period, as one.
fn history(client: &Client, host: HostId, Range { start, end }: Range<Timestamp>) -> Result<JobRunPage> {
    let mut all = JobRunPage::default();
    client.each_page(
        |from| ListJobRuns { host, from: from.unwrap_or(start), until: end },
        |page| {
            all.runs.extend(page.runs);
            all.drills.extend(page.drills);
            all.reads.extend(page.reads);
            all.dropped += page.dropped;
            all.dropped_reads += page.dropped_reads;
            Ok(page.next)
        },
    )?;
    Ok(all)
}
