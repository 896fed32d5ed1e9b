use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_engine::keys::Invitation;
use holdfast_jobs::overrules_vaults;
use holdfast_jobs::pushed::{self, Fetched, Options, Subscription};
use holdfast_plumbing::location::{as_url, is_folder};
use holdfast_plumbing::text;
use holdfast_protocol::api::GetVault;
use holdfast_session::home::Enrolment;
use holdfast_session::ssh::Access;
use holdfast_session::vault::{self, Vault};
use holdfast_session::{Session, enrolment};
use serde_json::json;

use super::job::{self, SubscriptionArgs};
use crate::context::Context;
use crate::exit::Exit;
use crate::prompt;

/// Make this machine a write-only host, with a code from `host invite`
#[derive(clap::Args)]
#[command(
    alias = "enrol",
    after_help = "It asks for the code, unless that is in --code-file, in HOLDFAST_INVITATION or on standard input. On a \
                  machine that is enrolled already it does not use the code, so a playbook may repeat it.\n\n\
                  Examples:\n  holdfast enroll\n  holdfast enroll --host build-3 --system < code.txt\n  \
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
    #[command(flatten)]
    jobs: SubscriptionArgs,
}

impl Enroll {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let invitation = self.invitation()?;
        if self.code.as_ref().is_some_and(|code| code != "-") {
            context.report.warn("other users and the shell's history can see a command's arguments; use --code-file");
        }
        let name = vault::host_name(self.host.as_deref())?;
        let invited = Path::new(&invitation.location);
        let given = context.session.settings.vault.as_deref();
        let moved = given.filter(|given| may_replace(&context.session, invited, given));
        let vault = Vault::open_at(&context.session, moved.unwrap_or(invited))?;
        // The code may work only once, so all that can be checked beforehand is.
        context.session.home.prepare()?;
        let subscription = Subscription::load(&context.session.home)?.filter(|found| found.vault == vault.id);
        if let Some(earlier) = if self.replace { None } else { vault.enrolment()? } {
            // A management tool that repeats the command must not let a revoked machine back in.
            let works = vault.client_with(earlier.token.clone()).call(&GetVault {});
            works.context("this machine was enrolled before; to enrol it anew, add --replace")?;
            let fetched = self.take_jobs(context, &vault, &earlier, subscription)?;
            return report(context, &vault, &earlier, fetched, false);
        }
        let enrolment = enrolment::accept_invitation(&vault, &invitation, name)?;
        if vault.ssh().is_some_and(|link| link.access() == Access::Full) {
            context.report.warn(
                "this machine's SSH key has full access, so it can delete the vault; `holdfast host ssh-key` prints \
                 the line of authorized_keys that makes a key write-only",
            );
        }
        let fetched = self.take_jobs(context, &vault, &enrolment, subscription.filter(|found| !found.has_ended));
        let unfinished = || {
            let next = "mend that, and run `holdfast job subscribe`, on a server with --system";
            format!("this machine is enrolled as {}, but its pushed jobs are not set up ({next})", enrolment.host.name)
        };
        report(context, &vault, &enrolment, fetched.with_context(unfinished)?, true)
    }

    /// Without any option about jobs, a subscription stays as it is, even one that has been ended.
    fn take_jobs(
        &self,
        context: &Context,
        vault: &Vault,
        enrolment: &Enrolment,
        earlier: Option<Subscription>,
    ) -> Result<Option<Fetched>> {
        let options = match earlier {
            earlier if self.jobs.are_given() => self.jobs.options(earlier.as_ref())?,
            Some(earlier) if !earlier.has_ended => earlier.options,
            None if enrolment.keys.terms.group.is_some() => Options::default(),
            _ => return Ok(None),
        };
        pushed::subscribe(&context.session, vault, options).map(Some)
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

/// A shared folder may be mounted at another path here, or be reached over SSH by another name or account. But the proof
/// must not go to a machine that a variable happens to name, and a server's URL is never replaced.
fn may_replace(session: &Session, invited: &Path, given: &Path) -> bool {
    [invited, given].map(as_url) == [None, None] || is_folder(invited) && is_folder(given) && overrules_vaults(session)
}

fn report(
    context: &Context,
    vault: &Vault,
    enrolment: &Enrolment,
    fetched: Option<Fetched>,
    is_new: bool,
) -> Result<Exit> {
    let location = vault.location.to_string_lossy();
    let host = &enrolment.host;
    let mut lines = vec![match (is_new, &fetched) {
        (true, Some(_)) => format!("Enrolled as {} in {location}", host.name),
        (true, None) => format!("Enrolled as {} in {location}. Next: holdfast backup PATH", host.name),
        (false, _) => format!("Already enrolled as {} in {location}. To use the code anyway, add --replace", host.name),
    }];
    let changed = is_new || fetched.as_ref().is_some_and(|fetched| fetched.changed);
    let group = enrolment.keys.terms.group.as_ref().map(|group| &group.name);
    let mut json =
        json!({"vault": location, "host": host.name, "host_id": host.id, "group": group, "changed": changed});
    if let Some(fetched) = &fetched {
        let (jobs, about_jobs) = job::describe(context, fetched);
        json["pushed"] = jobs;
        lines.extend(about_jobs);
    }
    context.terminal.result(json, lines)?;
    Ok(Exit::complete_if(fetched.is_none_or(|fetched| fetched.refusals.is_empty())))
}
