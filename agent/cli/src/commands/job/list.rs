//! Which host runs which version of its jobs.

use std::collections::BTreeMap;

use anyhow::Result;
use holdfast_plumbing::format::{json_time, local_time};
use holdfast_protocol::api::{GroupInfo, HostJobs, HostState, JobsHeld, JobsProblem};
use holdfast_protocol::pushed::JobsVersion;
use holdfast_session::vault::Vault;
use holdfast_session::{groups, pushed};
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

/// Say which version of its jobs each active host runs, and whether that is the latest
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast job list\n  holdfast job list --group laptops --check")]
pub struct List {
    /// Only the hosts in this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Exit 5 unless every host runs all that was pushed to it
    #[arg(long)]
    check: bool,
}

/// The jobs of a host's group, or its own.
struct Versions {
    pushed: Option<JobsVersion>,
    running: Option<JobsVersion>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NoJobs,
    Current,
    Behind,
    NeverFetched,
    Refused(JobsProblem),
}

/// One host, beside all that it should have.
struct Standing<'a> {
    found: &'a HostJobs,
    group: Option<&'a GroupInfo>,
    of_group: Versions,
    own: Versions,
    state: State,
}

impl List {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        let client = vault.lister()?;
        let only = self.group.map(|name| groups::find(&client, &name)).transpose()?.map(|found| found.group.id);
        let groups = groups::all(&client)?;
        let hosts = pushed::hosts(&client)?;
        let by_id = BTreeMap::from_iter(hosts.iter().map(|found| (found.host.id, found)));
        let mut rows =
            vec![["HOST", "GROUP", "GROUP'S JOBS", "OWN JOBS", "FETCHED", "STATE"].map(str::to_owned).to_vec()];
        let mut all = Vec::new();
        let mut is_well = true;
        for found in hosts.iter().filter(|found| found.host.state == HostState::Active) {
            if only.is_some() && only != found.host.group {
                continue;
            }
            let original = found.host.clone_of.and_then(|original| by_id.get(&original).copied()).unwrap_or(found);
            let group = groups.iter().find(|it| Some(it.group.id) == found.host.group && it.removed.is_none());
            let standing = Standing::new(found, original, group);
            is_well &= matches!(standing.state, State::NoJobs | State::Current);
            rows.push(standing.row());
            all.push(standing.json());
        }
        context.terminal.result(all.into(), table(&rows))?;
        Ok(if self.check && !is_well { Exit::Attention } else { Exit::Done })
    }
}

impl Versions {
    fn cell(&self) -> String {
        let running = self.running.map_or_else(|| "none".to_owned(), |running| format!("version {}", running.number));
        match self.pushed {
            pushed if pushed == self.running => running,
            Some(pushed) => format!("{running}, not {}", pushed.number),
            None => format!("{running}, which the vault lacks"),
        }
    }

    fn json(&self) -> Value {
        json!({"pushed": self.pushed.map(|it| it.number), "running": self.running.map(|it| it.number)})
    }
}

impl<'a> Standing<'a> {
    /// A clone is to have what was pushed to its `original`.
    fn new(found: &'a HostJobs, original: &HostJobs, group: Option<&'a GroupInfo>) -> Self {
        let held = found.held.unwrap_or_default();
        let is_in_group = held.group == group.map(|it| it.group.id);
        let running = held.group_jobs.filter(|_| is_in_group);
        let of_group = Versions { pushed: group.and_then(|group| group.jobs), running };
        let own = Versions { pushed: original.own_jobs, running: held.own_jobs };
        let has_jobs = of_group.pushed.or(own.pushed).is_some();
        let is_current = is_in_group && [&of_group, &own].iter().all(|it| it.pushed == it.running);
        let state = match found.held {
            None | Some(JobsHeld { problem: Some(JobsProblem::Unsubscribed), .. }) if !has_jobs => State::NoJobs,
            None => State::NeverFetched,
            Some(JobsHeld { problem: Some(problem), .. }) => State::Refused(problem),
            Some(_) if !is_current => State::Behind,
            Some(_) if has_jobs => State::Current,
            Some(_) => State::NoJobs,
        };
        Self { found, group, of_group, own, state }
    }

    fn row(&self) -> Vec<String> {
        let state = match self.state {
            State::NoJobs => "no pushed jobs".to_owned(),
            State::Current => "up to date".to_owned(),
            State::Behind => "behind".to_owned(),
            State::NeverFetched => "NOT FETCHING: run `holdfast job subscribe` there".to_owned(),
            State::Refused(problem) => format!("FAILING: what was pushed {problem}"),
        };
        vec![
            self.found.host.name.clone(),
            self.group.map(|it| it.group.name.clone()).unwrap_or_default(),
            self.of_group.cell(),
            self.own.cell(),
            self.found.fetched.map_or_else(|| "never".to_owned(), local_time),
            state,
        ]
    }

    fn json(&self) -> Value {
        let state = match self.state {
            State::NoJobs => "no_jobs",
            State::Current => "current",
            State::Behind => "behind",
            State::NeverFetched => "never_fetched",
            State::Refused(_) => "failing",
        };
        let HostJobs { host, held, fetched, .. } = self.found;
        json!({
            "host": host.name, "group": self.group.map(|it| &it.group.name), "state": state,
            "problem": held.and_then(|held| held.problem), "group_jobs": self.of_group.json(), "own_jobs": self.own.json(),
            "allows_commands": held.map(|held| held.allows_commands), "fetched": fetched.map(json_time),
        })
    }
}
