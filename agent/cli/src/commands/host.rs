use anyhow::{Context as _, Result};
use holdfast_engine::keys::Invitation;
use holdfast_protocol::{Seconds, api};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::parse;
use crate::terminal::{json_time, local_time};
use crate::vault::Vault;

/// Manage the machines that back up to the vault
#[derive(clap::Subcommand)]
pub enum Host {
    Invite(Invite),
}

/// Print a one-time code with which another machine can enrol
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast host invite\n  holdfast host invite --name mail-server --expires 1h")]
pub struct Invite {
    /// The name that the machine gets. An existing host's name makes it that host, as after a reinstall
    #[arg(long)]
    name: Option<String>,
    /// How long the code works
    #[arg(long, value_name = "PERIOD", default_value = "24h", value_parser = parse::period)]
    expires: Seconds,
}

impl Host {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Invite(invite) => invite.run(context),
        }
    }
}

impl Invite {
    fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(context)?;
        let admin = vault.admin()?;
        let location = vault.location.to_str().context("an invitation needs the vault's path to be UTF-8")?;
        let (invitation, parcel) = Invitation::new(location.to_owned(), &vault.keyring(&admin)?.host_keys());
        let call = api::Invite { proof: invitation.proof().digest(), parcel, lifetime: self.expires, name: self.name };
        let (expires, code) = (admin.call(&call)?.expires, invitation.code());
        if !context.terminal.json {
            let advice = format!(
                "on the other machine, run `holdfast enroll CODE`; it works once, until {}",
                local_time(expires)
            );
            context.terminal.note("note", advice);
        }
        context.terminal.result(json!({"code": *code, "expires": json_time(expires)}), [&*code])?;
        Ok(Exit::Done)
    }
}
