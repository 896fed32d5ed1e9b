use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result};
use holdfast_engine::Untrusted;
use holdfast_engine::keys::Ticket;
use holdfast_engine::restore::{self, Options, Overwrite};
use holdfast_engine::share::{self, Opened};
use holdfast_plumbing::location::as_url;
use holdfast_session::tickets;
use holdfast_session::vault::Vault;

use super::restore::summarise;
use crate::context::Context;
use crate::exit::Exit;
use crate::prompt;

/// Fetch what a ticket shares. It needs no credentials, enrolment or passphrase
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast download TICKET --target thesis\n  \
                        holdfast download --target thesis < ticket.txt")]
pub struct Download {
    /// The ticket. Without it, or with `-`, it is read from standard input, which keeps it out of the process list
    ticket: Vec<String>,
    /// The folder to download into. Running this again goes on where it stopped
    #[arg(long, value_name = "DIR")]
    target: PathBuf,
    /// Afterwards, read everything back from the disk and check it
    #[arg(long)]
    verify: bool,
    /// Replace files that are in the target already. Without this, those that differ are kept and named
    #[arg(long, value_name = "MODE", ignore_case = true)]
    overwrite: Option<Mode>,
    /// Make the set-id programs, capabilities and devices that the sender chose
    #[arg(long)]
    allow_privileged: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Read each, and replace it unless it is right
    Always,
}

impl Download {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // A wrapped ticket that is pasted without quotes arrives as several words.
        let given = Some(self.ticket.concat()).filter(|given| !given.is_empty());
        let ticket = Ticket::parse(&prompt::code(given, "Ticket: ").context("cannot read the ticket")?)?;
        tickets::check_location(&ticket.location)?;
        // A shared folder may be mounted at another path here. A URL is never replaced: the token must go nowhere else.
        let named = Path::new(&ticket.location);
        let is_moved = |given: &&Path| [named, *given].map(as_url) == [None, None] && !named.exists();
        let vault = Vault::open_at(
            &context.session,
            context.session.settings.vault.as_deref().filter(is_moved).unwrap_or(named),
        )?;
        let id = ticket.id();
        let Opened { reader, root, bytes } = share::open(vault.client_with(ticket.token()), ticket)?;

        context.stop_gently()?;
        let started = Instant::now();
        let progress = context.terminal.progress(&context.report);
        if let Some(progress) = &progress {
            progress.total_setter()(bytes);
        }
        let options = Options {
            overwrite: self.overwrite.map_or(Overwrite::OnlyUnfinished, |Mode::Always| Overwrite::Always),
            keep_folders: true,
            untrusted: (!self.allow_privileged).then_some(Untrusted::Ticket),
            verify: self.verify,
            ..Options::default()
        };
        let restored = restore::restore(&reader, &context.session.workers(), &root, &self.target, &options);
        drop(progress);
        restored.context("the download did not finish")?;
        restore::warn_of_metadata(&context.report);
        summarise(context, ("ticket", id.to_string()), self.verify, started.elapsed().as_secs_f64())
    }
}
