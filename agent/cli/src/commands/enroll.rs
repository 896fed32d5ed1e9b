use anyhow::{Context as _, Result};
use holdfast_engine::keys::{Invitation, Token};
use holdfast_protocol::api;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::home::Enrolment;
use crate::text;
use crate::vault::{self, Vault};

/// Make this machine a write-only host, with a code from `host invite`
#[derive(clap::Args)]
#[command(
    alias = "enrol",
    after_help = "Examples:\n  holdfast enroll CODE\n  holdfast enroll --host build-3 < code.txt"
)]
pub struct Enroll {
    /// The code. Without it, or with `-`, it is read from standard input, which keeps it out of the process list
    code: Option<String>,
    /// This machine's name in the vault, unless the invitation has one [default: its host name]
    #[arg(long, visible_alias = "name", value_name = "NAME")]
    host: Option<String>,
}

impl Enroll {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let code = text::code(self.code, "Invitation code: ").context("cannot read the code")?;
        let invitation = Invitation::parse(&code)?;
        let (name, token) = (vault::host_name(self.host.as_deref())?, Token::random());
        // A shared folder may be mounted at another path here. A URL is never replaced: the proof must go nowhere else.
        let invited = std::path::Path::new(&invitation.location);
        let moved =
            context.globals.vault.as_deref().filter(|given| [invited, given].map(vault::as_url) == [None, None]);
        let vault = Vault::open_at(context, moved.unwrap_or(invited))?;
        // The code works once, so all that can be checked beforehand is.
        context.home.prepare()?;
        let earlier = vault.enrolment().ok().flatten();

        let enrolled = vault.client_with(invitation.proof()).call(&api::Enroll { name, token: token.digest() })?;
        let (host, keys) = (enrolled.host, invitation.open(enrolled.parcel)?);
        let (monitor, admin) = earlier.map(|earlier| (earlier.monitor, earlier.admin)).unwrap_or_default();
        vault.save(&Enrolment { host: host.clone(), token, keys, monitor, admin })?;
        let location = vault.location.to_string_lossy();
        let line = format!("Enrolled as {} in {location}. Next: holdfast backup PATH", host.name);
        context.terminal.result(json!({"vault": location, "host": host.name, "host_id": host.id}), [line])?;
        Ok(Exit::Done)
    }
}
