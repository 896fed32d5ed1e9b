use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::json_time;
use holdfast_protocol::api::{CreateGroup, GroupInfo, HostState, RemoveGroup};
use holdfast_session::groups;
use holdfast_session::vault::Vault;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::platform::shell_word;
use crate::terminal::table;

/// Manage groups of hosts, which share a policy, a quota, alert thresholds and jobs
#[derive(clap::Subcommand)]
#[command(
    after_help = "Examples:\n  holdfast group create laptops\n  holdfast host invite --group laptops --uses 50\n  \
                        holdfast host move laptop-7 --group laptops\n  \
                        holdfast policy set --group laptops --keep-daily 90d"
)]
pub enum Group {
    /// Create a group, unless there is one of that name
    #[command(after_help = "Example:\n  holdfast group create laptops")]
    Create { name: String },
    /// List groups, with their active hosts and what they set for them
    #[command(after_help = "Example:\n  holdfast group list")]
    List,
    /// Remove a group that has no active hosts, which ends its invitations
    #[command(after_help = "Example:\n  holdfast group remove laptops")]
    Remove { name: String },
}

impl Group {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        match self {
            Self::Create { name } => create(context, &vault.writer()?, name.trim())?,
            Self::List => list(context, &vault.lister()?)?,
            Self::Remove { name } => remove(context, &vault.writer()?, &name)?,
        }
        Ok(Exit::Done)
    }
}

fn create(context: &Context, admin: &Client, name: &str) -> Result<()> {
    let before = groups::all(admin)?;
    let group = admin.call(&CreateGroup { name: name.to_owned() })?;
    let changed = before.iter().all(|found| found.group != group);
    let line = if changed {
        format!("Created the group {name}. Next: holdfast job push FILE --group {}", shell_word(name))
    } else {
        format!("The group {name} exists already")
    };
    context.terminal.summary(json!({"name": name, "id": group.id, "changed": changed}), vec![line])
}

fn list(context: &Context, client: &Client) -> Result<()> {
    let hosts = client.hosts()?;
    let mut rows = vec![["NAME", "HOSTS", "POLICY", "QUOTA", "THRESHOLDS", "JOBS"].map(str::to_owned).to_vec()];
    let mut all = Vec::new();
    for found in groups::all(client)?.into_iter().filter(|found| found.removed.is_none()) {
        let GroupInfo { group, created, policy, quota, alert_rules, jobs, .. } = found;
        let members = hosts.iter().filter(|host| host.group == Some(group.id) && host.state == HostState::Active);
        let members = Vec::from_iter(members.map(|host| &host.name));
        let whose = |is_own: bool| if is_own { "own" } else { "the vault's" }.to_owned();
        rows.push(vec![
            group.name.clone(),
            members.len().to_string(),
            whose(policy.is_some()),
            whose(quota.is_some()),
            whose(alert_rules.is_some()),
            jobs.map_or_else(|| "none".to_owned(), |jobs| format!("version {}", jobs.number)),
        ]);
        all.push(json!({
            "name": group.name, "id": group.id, "created": json_time(created), "hosts": members, "policy": policy,
            "quota": quota, "thresholds": alert_rules, "jobs_version": jobs.map(|jobs| jobs.number),
        }));
    }
    context.terminal.result(all.into(), table(&rows))
}

fn remove(context: &Context, admin: &Client, name: &str) -> Result<()> {
    let group = groups::find(admin, name)?.group;
    admin.call(&RemoveGroup { group: group.id })?;
    let left = admin.hosts()?.into_iter().filter(|host| host.group == Some(group.id));
    let left = Vec::from_iter(left.map(|host| host.name));
    let mut lines = vec![format!("Removed the group {name}")];
    if !left.is_empty() {
        lines.push(format!("These revoked or retired hosts keep its settings: {}", left.join(", ")));
    }
    context.terminal.summary(json!({"name": name, "id": group.id, "kept_by": left}), lines)
}
