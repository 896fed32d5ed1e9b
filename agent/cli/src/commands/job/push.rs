//! Pushing, showing and removing the jobs of a host or a group.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_jobs::pushed::{self, PushedJob, Subscription};
use holdfast_plumbing::format::{count, json_time};
use holdfast_protocol::api::{HostJobs, HostState, JobsProblem};
use holdfast_protocol::pushed::{Audience, JobsVersion};
use holdfast_session::pushed::Signer;
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts};
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;

const MAX_NAMED_HOSTS: usize = 5;

type Jobs = BTreeMap<String, PushedJob>;

#[derive(clap::Args)]
#[group(multiple = false)]
struct Whose {
    /// The jobs of every host in this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// This host's own jobs, which it runs beside its group's, and in place of any of the same name
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
}

impl Whose {
    fn find(&self, client: &Client) -> Result<Audience> {
        Ok(match &self.group {
            Some(group) => Audience::Group(groups::find(client, group)?.group),
            None => Audience::Host(hosts::find(client, self.host.as_deref().unwrap_or_default())?.host()),
        })
    }
}

/// Sign a jobs file, and make it the jobs of a group or a host in place of the last
#[derive(clap::Args)]
#[command(mut_group("Whose", |group| group.required(true)))]
#[command(after_help = "A job runs daily, unless its keys every, at and on say otherwise.\n\n\
                        Examples:\n  holdfast job push laptops.toml --group laptops\n  \
                        holdfast job push mail.toml --host mail --dry-run")]
pub struct Push {
    /// The jobs file. Its paths must start with / or ~/
    file: PathBuf,
    #[command(flatten)]
    whose: Whose,
    /// Check the file and say what would change, and push nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

impl Push {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let place = self.file.display().to_string();
        let text = pushed::read_file(&self.file)?;
        let jobs = pushed::parse(&place, &text)?;
        if jobs.is_empty() {
            return Err(Exit::Usage.with(format!("{place} has no jobs; to take all away, run `holdfast job remove`")));
        }
        replace(context, &self.whose, &text, &jobs, self.dry_run)
    }
}

/// Take all its pushed jobs from a group or a host. To take only one, push the file without it
#[derive(clap::Args)]
#[command(mut_group("Whose", |group| group.required(true)))]
#[command(after_help = "Example:\n  holdfast job remove --host mail")]
pub struct Remove {
    #[command(flatten)]
    whose: Whose,
}

impl Remove {
    pub fn run(self, context: &Context) -> Result<Exit> {
        replace(context, &self.whose, "", &Jobs::new(), false)
    }
}

fn replace(context: &Context, whose: &Whose, text: &str, jobs: &Jobs, dry_run: bool) -> Result<Exit> {
    let vault = Vault::open(&context.session)?;
    let admin = if dry_run { vault.admin()? } else { vault.writer()? };
    let audience = whose.find(&admin)?;
    let signer = Signer::new(&vault, &admin)?;
    let last = signer.jobs_of(&audience)?;
    let last_text = last.as_ref().map_or(Some(""), |last| last.text.as_deref());
    let is_same = last_text == Some(text);
    let version = if is_same || dry_run {
        last.as_ref().map(|last| last.version.number)
    } else {
        Some(signer.push(audience.clone(), text, last.as_ref())?.number)
    };

    let mut lines = vec![match version {
        _ if is_same && text.is_empty() => format!("There are no jobs to take from {audience}"),
        Some(number) if is_same => format!("These are the jobs of {audience} already, as version {number}"),
        Some(number) if !dry_run => format!("Pushed version {number} of the jobs of {audience}"),
        _ => format!("Would push new jobs to {audience}"),
    }];
    let mut json = json!({"version": version, "pushed": !is_same && !dry_run});
    let before = last_text.and_then(|text| pushed::parse("", text).ok()).unwrap_or_default();
    for (kind, names) in differences(&before, jobs) {
        json[kind] = json!(names);
        if !names.is_empty() {
            lines.push(format!("  {kind}: {}", names.join(", ")));
        }
    }
    context.terminal.summary(json, lines)?;
    warn_of_hosts(context, &admin, &audience, jobs).map(|()| Exit::Done)
}

fn differences<'a>(before: &'a Jobs, after: &'a Jobs) -> [(&'static str, Vec<&'a str>); 3] {
    let only_in = |one: &'a Jobs, other: &Jobs| {
        Vec::from_iter(one.keys().filter(|name| !other.contains_key(*name)).map(String::as_str))
    };
    let changed = after.iter().filter(|(name, job)| before.get(*name).is_some_and(|old| old.table != job.table));
    [
        ("added", only_in(after, before)),
        ("changed", changed.map(|(name, _)| name.as_str()).collect()),
        ("removed", only_in(before, after)),
    ]
}

/// Names the hosts that will not run the jobs as things stand.
fn warn_of_hosts(context: &Context, admin: &Client, audience: &Audience, jobs: &Jobs) -> Result<()> {
    let mut hosts = holdfast_session::pushed::hosts(admin)?;
    hosts.retain(|found| found.host.state == HostState::Active && !jobs.is_empty());
    hosts.retain(|found| match audience {
        Audience::Group(group) => found.host.group == Some(group.id),
        Audience::Host(host) => found.host.clone_of.unwrap_or(found.host.id) == host.id,
    });
    let named = |is_meant: &dyn Fn(&HostJobs) -> bool| {
        let names = Vec::from_iter(hosts.iter().filter(|found| is_meant(found)).map(|found| found.host.name.as_str()));
        match names.len() {
            0 => None,
            1..=MAX_NAMED_HOSTS => Some(names.join(", ")),
            many => Some(count(many as u64, "host")),
        }
    };
    if let Some(hosts) = named(&|found| found.held.is_none_or(|held| held.problem == Some(JobsProblem::Unsubscribed))) {
        context.report.warn(format!("no jobs are fetched by {hosts}; run `holdfast job subscribe` there"));
    }
    let unwilling = named(&|found| found.held.is_some_and(|held| !held.allows_commands));
    for (name, job) in jobs.iter().filter(|(_, job)| !job.needs_consent.is_empty()) {
        let rule = format!("{name} has {}, so it needs --allow-commands on each host", job.needs_consent.join(" and "));
        match &unwilling {
            Some(hosts) => context.report.warn(format!("{rule}, and will fail on {hosts}")),
            None => context.terminal.note("note", rule),
        }
    }
    Ok(())
}

/// Print the jobs file that a group or a host was given. Without either, print those that this machine has taken
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast job show --group laptops > laptops.toml\n  holdfast job show")]
pub struct Show {
    #[command(flatten)]
    whose: Whose,
}

impl Show {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.whose.group.is_none() && self.whose.host.is_none() {
            return show_taken(context).map(|()| Exit::Done);
        }
        let vault = Vault::open(&context.session)?;
        let admin = vault.admin()?;
        let audience = self.whose.find(&admin)?;
        let stored = Signer::new(&vault, &admin)?.jobs_of(&audience)?;
        let stored = stored.with_context(|| format!("no jobs have been pushed to {audience}"))?;
        let unsigned = || format!("the jobs file of {audience} {}; push it again", JobsProblem::NotSigned);
        let text = stored.text.with_context(unsigned)?;
        if context.terminal.json {
            context.terminal.result(file_json(stored.version, &text), [""])?;
        } else {
            context.terminal.verbatim(&text)?;
        }
        Ok(Exit::Done)
    }
}

fn file_json(version: JobsVersion, text: &str) -> Value {
    json!({"version": version.number, "issued": json_time(version.issued), "text": text})
}

fn show_taken(context: &Context) -> Result<()> {
    let subscription = Subscription::load(&context.session.home)?;
    let files = Vec::from_iter(subscription.iter().flat_map(Subscription::files));
    if context.terminal.json || files.is_empty() {
        let json = files.iter().map(|taken| file_json(taken.version, &taken.text)).collect();
        return context.terminal.result(json, ["# This machine has no pushed jobs"]);
    }
    files.iter().try_for_each(|taken| {
        let heading = format!("# Version {} of the jobs of {}", taken.version.number, taken.audience);
        context.terminal.verbatim(&format!("{heading}\n{}\n", taken.text.trim_end()))
    })
}
