//! Moving hosts between groups.

use anyhow::{Context as _, Result};
use holdfast_protocol::api::{Group, GroupInfo, HostInfo};
use holdfast_protocol::pushed::Audience;
use holdfast_session::pushed::Signer;
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts, keyring};
use serde_json::json;

use crate::context::Context;
use crate::platform::shell_word;

/// Put hosts in a group, or take them out of theirs. It takes the passphrase, since it changes which jobs they run
#[derive(clap::Args)]
#[command(after_help = "A move thins no snapshots: where the new policy keeps less, the host is left with one of its \
                        own.\n\nExamples:\n  holdfast host move laptop-7 laptop-8 --group laptops\n  \
                        holdfast host move mail --no-group")]
pub struct Move {
    /// The hosts' names or ids
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<String>,
    /// The group to put them in
    #[arg(long, value_name = "NAME", required_unless_present = "no_group")]
    group: Option<String>,
    /// Leave them in no group
    #[arg(long, conflicts_with = "group")]
    no_group: bool,
    /// Have them follow the new policy even if it keeps less, so that the next `maintain` may thin their snapshots
    #[arg(long)]
    thin: bool,
}

impl Move {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let admin = vault.writer()?;
        let group = self.group.map(|name| groups::find(&admin, &name)).transpose()?.map(|found| found.group);
        let known = admin.hosts()?;
        let hosts = self.hosts.iter().map(|name| hosts::find_among(&known, name)).collect::<Result<Vec<_>>>()?;
        let signer = Signer::new(vault, &admin)?;
        let groups = groups::all(&admin)?;
        let gets_jobs = group.as_ref().map_or(Ok(false), |group| has_jobs(&signer, group))?;
        keyring::prepare_move(
            &admin,
            vault.opened(&admin)?,
            &Vec::from_iter(hosts.iter().map(HostInfo::host)),
            group.as_ref(),
        )?;
        for host in &hosts {
            let moved = signer.move_host(&host.host(), group.as_ref(), self.thin);
            let kept_policy = moved.with_context(|| format!("cannot move {}", host.name))?.kept_policy;
            if !gets_jobs
                && let Some(left) = group_of(host, &groups).filter(|left| Some(*left) != group.as_ref())
                && has_jobs(&signer, left)?
            {
                let loss =
                    format!("{} stops running the jobs of {}, and gets none in their place", host.name, left.name);
                context.report.warn(format!("{loss}; `holdfast job push` gives it some"));
            }
            report(context, host, group.as_ref(), kept_policy)?;
        }
        Ok(())
    }
}

pub fn group_of<'a>(host: &HostInfo, groups: &'a [GroupInfo]) -> Option<&'a Group> {
    groups.iter().map(|found| &found.group).find(|group| Some(group.id) == host.group)
}

fn has_jobs(signer: &Signer, group: &Group) -> Result<bool> {
    let text = signer.jobs_of(&Audience::Group(group.clone()))?.and_then(|jobs| jobs.text);
    Ok(text.is_some_and(|text| !text.is_empty()))
}

fn report(context: &Context, host: &HostInfo, group: Option<&Group>, kept_policy: bool) -> Result<()> {
    let name = &host.name;
    let place = group.map_or_else(|| "no group".to_owned(), |group| format!("the group {}", group.name));
    let mut lines = vec![format!("{name} is in {place}")];
    if kept_policy {
        lines.push(format!(
            "  It has a policy of its own, since the new one keeps less. To follow that: holdfast policy reset --host {}",
            shell_word(name)
        ));
    }
    let json = json!({"host": name, "group": group.map(|group| &group.name), "kept_policy": kept_policy});
    context.terminal.summary(json, lines)
}
