//! Making, listing and ending invitations.

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_engine::keys::Invitation;
use holdfast_plumbing::format::{count, json_time, local_time};
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{
    self, Group, GroupInfo, HostInfo, HostState, InvitationInfo, MAX_INVITATION_USES, RevokeInvitation,
};
use holdfast_session::pushed::Signer;
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts, keyring};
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
        let location = vault.location.to_str().context("an invitation needs the vault's path to be UTF-8")?;
        let mut group = group.map(|name| groups::find(&admin, &name)).transpose()?.map(|found| found.group);
        let signer = Signer::new(vault, &admin)?;
        let host = name.as_ref().map(|name| note_effect_on_host(context, &admin, name)).transpose()?.flatten();
        if let (Some(host), None) = (&host, &group) {
            group = group_to_stay_in(context, &admin, host)?;
        }
        let host = host.map(|host| host.host());
        keyring::prepare_move(&admin, vault.opened(&admin)?, host.as_slice(), group.as_ref())?;
        let mut keys = signer.keyring.host_keys();
        keys.terms = signer.terms(name.as_deref(), host.as_ref(), group.as_ref())?;
        let (invitation, parcel) = Invitation::new(location.to_owned(), &keys);
        let proof = invitation.proof().digest();
        let code = invitation.code();
        let group = group.map(|group| group.id);
        let expires = admin.call(&api::Invite { proof, parcel, lifetime, name, uses, group })?.expires;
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

/// Only the vault says which group a host is in, so the key holder is shown what the invitation will vouch for.
fn group_to_stay_in(context: &Context, admin: &Client, host: &HostInfo) -> Result<Option<Group>> {
    let found = groups::all(admin)?.into_iter().find(|found| Some(found.group.id) == host.group);
    let Some(GroupInfo { group, removed: None, .. }) = found else { return Ok(None) };
    context.terminal.note("note", format!("{} stays in the group {}", host.name, group.name));
    Ok(Some(group))
}

/// Says what will become of the host that has this name, and returns it, if one has.
fn note_effect_on_host(context: &Context, admin: &Client, name: &str) -> Result<Option<HostInfo>> {
    let hosts = admin.hosts()?;
    let Some(host) = hosts.iter().find(|host| host.name == name) else { return Ok(None) };
    let effect = match host.state {
        HostState::Active => "the machine that uses this code takes its place, and its earlier tokens end".to_owned(),
        _ => format!(
            "this code makes it active again, and its snapshots so far stay until `holdfast host unfreeze {name}`"
        ),
    };
    context.terminal.note("note", format!("{name} is a host already: {effect}"));
    let clones = hosts.iter().filter(|other| other.clone_of == Some(host.id) && other.state == HostState::Active);
    let clones = Vec::from_iter(clones.map(|clone| clone.name.as_str()));
    if !clones.is_empty() {
        let next = format!("if its token was stolen, run `holdfast host revoke {name}` and invite it after that");
        context.report.warn(format!("its clones keep their own tokens: {}; {next}", clones.join(", ")));
    }
    Ok(Some(host.clone()))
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
