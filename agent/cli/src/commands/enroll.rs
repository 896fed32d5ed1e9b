use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_engine::keys::Invitation;
use holdfast_plumbing::location::as_url;
use holdfast_plumbing::text;
use holdfast_protocol::api::{GetVault, Host};
use holdfast_session::enrolment;
use holdfast_session::vault::{self, Vault};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::prompt;

/// Make this machine a write-only host, with a code from `host invite`
#[derive(clap::Args)]
#[command(
    alias = "enrol",
    after_help = "It asks for the code, unless that is in --code-file, in HOLDFAST_INVITATION or on standard input. On a \
                  machine that is enrolled already it does not use the code, so a playbook may repeat it.\n\n\
                  Examples:\n  holdfast enroll\n  holdfast enroll --host build-3 < code.txt\n  \
                  holdfast enroll --code-file /run/secrets/holdfast --json"
)]
pub struct Enroll {
    /// Scripts that were written for the first release give the code here, where other users can see it
    #[arg(hide = true)]
    code: Option<String>,
    /// Read the code from this file
    #[arg(long, value_name = "FILE", conflicts_with = "code")]
    code_file: Option<PathBuf>,
    /// This machine's name in the vault, unless the invitation has one [default: its host name]
    #[arg(long, visible_alias = "name", value_name = "NAME")]
    host: Option<String>,
    /// Use the code even if this machine is enrolled in the vault, or was revoked
    #[arg(long)]
    replace: bool,
}

impl Enroll {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let invitation = self.invitation()?;
        if self.code.as_ref().is_some_and(|code| code != "-") {
            context.report.warn("other users and the shell's history can see a command's arguments; use --code-file");
        }
        let name = vault::host_name(self.host.as_deref())?;
        // A shared folder may be mounted at another path here. A URL is never replaced: the proof must go nowhere else.
        let invited = Path::new(&invitation.location);
        let moved =
            context.session.settings.vault.as_deref().filter(|given| [invited, given].map(as_url) == [None, None]);
        let vault = Vault::open_at(&context.session, moved.unwrap_or(invited))?;
        // The code may work only once, so all that can be checked beforehand is.
        context.session.home.prepare()?;
        if let Some(earlier) = if self.replace { None } else { vault.enrolment()? } {
            // A management tool that repeats the command must not let a revoked machine back in.
            let works = vault.client_with(earlier.token).call(&GetVault {});
            works.context("this machine was enrolled before; to enrol it anew, add --replace")?;
            return report(context, &vault, &earlier.host, false);
        }
        let enrolment = enrolment::accept_invitation(&vault, &invitation, name)?;
        report(context, &vault, &enrolment.host, true)
    }

    fn invitation(&self) -> Result<Invitation> {
        let code = match (&self.code_file, &self.code, text::variable("HOLDFAST_INVITATION")?) {
            (Some(path), ..) => text::read_code(path)?,
            (None, None, Some(code)) => code,
            _ => prompt::code(self.code.clone(), "Invitation code: ").context("cannot read the code")?,
        };
        Ok(Invitation::parse(&code)?)
    }
}

fn report(context: &Context, vault: &Vault, host: &Host, changed: bool) -> Result<Exit> {
    let location = vault.location.to_string_lossy();
    let line = if changed {
        format!("Enrolled as {} in {location}. Next: holdfast backup PATH", host.name)
    } else {
        format!("Already enrolled as {} in {location}. To use the code anyway, add --replace", host.name)
    };
    let json = json!({"vault": location, "host": host.name, "host_id": host.id, "changed": changed});
    context.terminal.result(json, [line]).map(|()| Exit::Done)
}
