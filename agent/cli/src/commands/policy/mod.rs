mod preview;
mod rules;

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_protocol::api::{GetPolicy, GroupInfo, GroupSetting, Host, HostInfo, PolicyInForce, SetGroup, SetPolicy};
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts};
use serde_json::json;

use self::rules::Rules;
use crate::context::Context;
use crate::exit::Exit;

/// Show or change which snapshots are kept
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast policy\n  holdfast policy preview --keep-daily 14d\n  \
                        holdfast policy set --host mail --keep-hourly 7d --keep-yearly 10y")]
pub struct Policy {
    #[command(subcommand)]
    action: Option<Action>,
    /// This host's policy, instead of the vault's
    #[arg(long, global = true, value_name = "NAME")]
    host: Option<String>,
    /// This group's policy, instead of the vault's
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "host")]
    group: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the rules in force
    #[command(after_help = "Example:\n  holdfast policy show --host mail")]
    Show,
    /// Change the rules that are given, and keep the others. The next `maintain` applies them
    #[command(after_help = "Example:\n  holdfast policy set --keep-daily 90d --keep-weekly off --zone Europe/Oslo")]
    Set {
        /// Change nothing, and do as `preview` does
        #[arg(long, short = 'n')]
        dry_run: bool,
        #[command(flatten)]
        rules: Rules,
    },
    /// Say why each snapshot stays or goes, under the rules in force or with some changed
    #[command(after_help = "Example:\n  holdfast policy preview --keep-daily 14d")]
    Preview(Rules),
    /// Make a host follow its group or the vault again, a group follow the vault, or the vault follow the default
    #[command(after_help = "Example:\n  holdfast policy reset --host mail")]
    Reset,
}

impl Policy {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let action = self.action.unwrap_or(Action::Show);
        if matches!(&action, Action::Set { rules, .. } if rules.is_empty()) {
            return Err(Exit::Usage.with("give a rule to change, such as --keep-daily 90d"));
        }
        let vault = Vault::open(&context.session)?;
        let changes = matches!(action, Action::Set { dry_run: false, .. } | Action::Reset);
        let client = if changes { vault.writer()? } else { vault.lister()? };
        if let Some(group) = &self.group {
            return run_for_group(context, &client, group, action).map(|()| Exit::Done);
        }
        let host = self.host.map(|name| hosts::find(&client, &name).map(|found| found.host())).transpose()?;
        let get = GetPolicy { host: host.as_ref().map(|host| host.id) };
        match action {
            Action::Show => {}
            Action::Reset => client.call(&SetPolicy { host: get.host, policy: None }).map(drop)?,
            Action::Set { rules, dry_run: false } => {
                let policy = rules.applied_to(&client.call(&get)?.policy)?;
                client.call(&SetPolicy { host: get.host, policy: Some(policy) })?;
            }
            Action::Set { rules, .. } | Action::Preview(rules) => {
                return try_rules(context, &client, host, &rules).map(|()| Exit::Done);
            }
        }
        show(context, host.as_ref(), client.call(&get)?).map(|()| Exit::Done)
    }
}

fn run_for_group(context: &Context, client: &Client, name: &str, action: Action) -> Result<()> {
    let GroupInfo { group, policy: mut own, .. } = groups::find(client, name)?;
    let of_vault = client.call(&GetPolicy { host: None })?.policy;
    let set = |policy| client.call(&SetGroup { group: group.id, setting: GroupSetting::Policy(policy) });
    match action {
        Action::Show => {}
        Action::Reset => {
            own = None;
            set(None)?;
        }
        Action::Set { rules, dry_run: false } => {
            own = Some(rules.applied_to(own.as_ref().unwrap_or(&of_vault))?);
            set(own.clone())?;
        }
        Action::Set { rules, .. } | Action::Preview(rules) => {
            let tried = rules.applied_to(own.as_ref().unwrap_or(&of_vault))?;
            // A change to the group's rules passes by the hosts that have their own.
            let with_policy = |host: &HostInfo| {
                let found = client.call(&GetPolicy { host: Some(host.id) })?;
                Ok((host.host(), (found.inherited || found.group.is_some()).then(|| tried.clone())))
            };
            let hosts = client.hosts()?;
            let members = hosts.iter().filter(|host| host.group == Some(group.id));
            return preview::print(context, client, members.map(with_policy).collect::<Result<_>>()?);
        }
    }
    let whose = if own.is_none() { "follows the vault" } else { "has a policy of its own" };
    let heading = format!("The group {name} {whose}. Of each source it keeps:");
    let policy = own.as_ref().unwrap_or(&of_vault);
    let json = json!({"group": name, "inherited": own.is_none(), "policy": policy});
    context.terminal.result(json, std::iter::once(heading).chain(rules::describe(policy)))
}

fn show(context: &Context, host: Option<&Host>, found: PolicyInForce) -> Result<()> {
    let PolicyInForce { policy, inherited, group } = found;
    let heading = match (host, &group, inherited) {
        (None, _, true) => "The vault has the default policy. Of each source it keeps:".to_owned(),
        (None, _, false) => "Of each source the vault keeps:".to_owned(),
        (Some(host), Some(group), _) => format!("{} follows the group {group}. Of each source it keeps:", host.name),
        (Some(host), None, true) => format!("{} follows the vault. Of each source it keeps:", host.name),
        (Some(host), None, false) => format!("{} has a policy of its own. Of each source it keeps:", host.name),
    };
    let json = json!({"host": host.map(|host| &host.name), "group": group, "inherited": inherited, "policy": policy});
    context.terminal.result(json, std::iter::once(heading).chain(rules::describe(&policy)))
}

fn try_rules(context: &Context, client: &Client, host: Option<Host>, rules: &Rules) -> Result<()> {
    let in_force = |host: Option<&Host>| client.call(&GetPolicy { host: host.map(|host| host.id) });
    let tried = if rules.is_empty() { None } else { Some(rules.applied_to(&in_force(host.as_ref())?.policy)?) };
    // A change to the vault's rules passes by the hosts that have their own, or their group's.
    let with_policy = |host: Host| {
        let follows = tried.is_some() && in_force(Some(&host))?.inherited;
        Ok((host, tried.clone().filter(|_| follows)))
    };
    let hosts = match host {
        Some(host) => vec![(host, tried)],
        None => client.hosts()?.iter().map(HostInfo::host).map(with_policy).collect::<Result<_>>()?,
    };
    preview::print(context, client, hosts)
}
