//! Making, listing and ending invitations.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::{count, json_time, local_time};
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{HostInfo, HostState, InvitationInfo, MAX_INVITATION_USES, RevokeInvitation};
use holdfast_session::invitations::{Invitee, Issued};
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts};
use serde_json::{Value, json};

use crate::context::Context;
use crate::terminal::table;

/// Print a code with which other machines can enrol
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast host invite\n  holdfast host invite --name mail-server --expires 1h\n  \
                        holdfast host invite --group laptops --uses 50 --expires 7d > code.txt")]
pub struct Invite {
    /// The name that the machine gets. An existing host's name makes it that host, and ends that host's old tokens
    #[arg(long, conflicts_with = "uses")]
    name: Option<String>,
    /// The group that the machines join. `enroll` then schedules the jobs that are pushed to it
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// How long the code works
    #[arg(long, value_name = "PERIOD", default_value = "24h", value_parser = parse::period)]
    expires: Seconds,
    /// How many machines may enrol with it
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_INVITATION_USES)))]
    uses: u32,
}

impl Invite {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let Self { name, group, expires: lifetime, uses } = self;
        let admin = vault.writer()?;
        let invitee = Invitee::find(&admin, name, group.as_deref())?;
        if let Some(host) = &invitee.host {
            note_effect_on_host(context, host, &invitee.clones);
            if let Some(own) = invitee.group.as_ref().filter(|_| group.is_none()) {
                context.terminal.note("note", format!("{} stays in the group {}", host.name, own.name));
            }
        }
        let Issued { code, id: proof, expires } = invitee.invite(vault, &admin, lifetime, uses)?;
        if !context.terminal.json {
            let (machines, until) = (count(uses.into(), "machine"), local_time(expires));
            let advice = format!(
                "invitation {proof:.8} lets {machines} enrol, until {until}; run `holdfast enroll` there, and paste the \
                 code or give it in --code-file"
            );
            context.terminal.note("note", advice);
        }
        context
            .terminal
            .result(json!({"code": *code, "id": proof, "uses": uses, "expires": json_time(expires)}), [&*code])
    }
}

/// Says what will become of the host that has the invitation's name already.
fn note_effect_on_host(context: &Context, host: &HostInfo, clones: &[String]) {
    let name = &host.name;
    let effect = match host.state {
        HostState::Active if host.never_enrolled => {
            "the machine that uses this code goes on with its imported snapshots".to_owned()
        }
        HostState::Active => "the machine that uses this code takes its place, and its earlier tokens end".to_owned(),
        _ => format!(
            "this code makes it active again, and its snapshots so far stay until `holdfast host unfreeze {name}`"
        ),
    };
    context.terminal.note("note", format!("{name} is a host already: {effect}"));
    if !clones.is_empty() {
        let next = format!("if its token was stolen, run `holdfast host revoke {name}` and invite it after that");
        context.report.warn(format!("its clones keep their own tokens: {}; {next}", clones.join(", ")));
    }
}

pub fn list(context: &Context, admin: &Client) -> Result<()> {
    let invitations = hosts::invitations(admin)?;
    let groups = groups::all(admin)?;
    let mut rows = vec![["ID", "STATE", "USED", "EXPIRES", "BY", "NAME", "GROUP"].map(str::to_owned).to_vec()];
    let mut all = Vec::new();
    for invitation in &invitations {
        let group = groups.iter().find(|found| Some(found.group.id) == invitation.group);
        let group = group.map(|found| found.group.name.clone());
        let mut json = describe(invitation);
        json["group"] = json!(group);
        all.push(json);
        rows.push([row(invitation), vec![group.unwrap_or_default()]].concat());
    }
    context.terminal.result(all.into(), table(&rows))
}

pub fn revoke(context: &Context, admin: &Client, given: &str) -> Result<()> {
    let proof = hosts::find_invitation(admin, given)?;
    let revoked = admin.call(&RevokeInvitation { proof })?;
    let line = format!("Revoked invitation {proof:.8}, which had enrolled {}", count(revoked.used.into(), "machine"));
    context.terminal.summary(describe(&revoked), vec![line])
}

fn row(invitation: &InvitationInfo) -> Vec<String> {
    vec![
        format!("{:.8}", invitation.proof),
        format!("{:?}", invitation.state).to_lowercase(),
        format!("{} of {}", invitation.used, invitation.uses),
        local_time(invitation.expires),
        invitation.by.clone(),
        invitation.name.clone().unwrap_or_default(),
    ]
}

fn describe(InvitationInfo { proof, name, state, created, by, expires, uses, used, .. }: &InvitationInfo) -> Value {
    json!({
        "id": proof, "name": name, "state": state, "uses": uses, "used": used, "by": by,
        "created": json_time(*created), "expires": json_time(*expires),
    })
}
