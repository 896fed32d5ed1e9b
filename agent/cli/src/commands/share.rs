use anyhow::{Context as _, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::share::{self, Options};
use holdfast_engine::tree::Picked;
use holdfast_plumbing::format::{count, local_time, size};
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::MAX_TICKET_LIFETIME;
use holdfast_session::select::{History, SnapshotSpec};
use holdfast_session::tickets;
use holdfast_session::vault::Vault;

use super::ticket::describe;
use crate::args::FilterArgs;
use crate::context::Context;
use crate::exit::Exit;

/// Print a ticket with which anyone can download one folder or file, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast share latest:/home/me/thesis --expires 3d\n  \
                        holdfast share 4f2a:/srv/books/2025.ods --name auditor > ticket.txt")]
pub struct Share {
    /// `latest` or the start of an id, with :/a/b for the folder or file to share; without, all of the snapshot
    #[arg(value_name = "SNAP", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    snap: SnapshotSpec,
    /// How long the ticket works: at most 14 days
    #[arg(long, value_name = "PERIOD", default_value = "3d", value_parser = lifetime)]
    expires: Seconds,
    /// A label for `ticket list` and the audit log. It is not encrypted
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    filter: FilterArgs,
}

fn lifetime(text: &str) -> Result<Seconds, String> {
    let allowed = Some(parse::period(text)?).filter(|period| (Seconds(1)..=MAX_TICKET_LIFETIME).contains(period));
    allowed.ok_or_else(|| "a ticket lasts from 1 second to 14 days, after which its copies are deleted".to_owned())
}

impl Share {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        let location = vault.location.to_str().context("a ticket needs the vault's path to be UTF-8")?.to_owned();
        tickets::check_location(&location)?;
        // A ticket in a temporary catalog would vanish with this process.
        vault.writer()?;
        let history = History::open(&vault)?;
        let (snapshot, root) = history.pick_contents(&self.snap, &self.filter.to_filter())?;
        let missed = snapshot.contents.stats.missed;
        if missed > 0 {
            context.report.warn(format!("the backup that made this snapshot missed {}", count(missed, "path")));
        }

        context.stop_gently()?;
        let path = self.snap.path;
        let progress = context.terminal.progress(&context.report);
        let options =
            Options { path: path.clone(), only: Picked::default(), lifetime: self.expires, name: self.name, location };
        let shared = share::share(&history.reader, &context.session.workers(), &root, options);
        drop(progress);
        let (ticket, info) = shared.context("no ticket was made")?;
        let listed = history.all.iter().find(|listed| listed.snapshot.id == snapshot.id);
        if let Some(ends) = listed.and_then(|listed| listed.trash_ends).filter(|ends| *ends < info.expires) {
            let ends = local_time(ends);
            context.report.warn(format!("the snapshot is in the trash, so the ticket may stop working from {ends}"));
        }

        let stats = context.report.counters.stats();
        let code = ticket.code();
        let mut json = describe(&info);
        if !context.terminal.json && !context.terminal.quiet {
            let (files, bytes, until) = (count(stats.files, "file"), size(stats.bytes), local_time(info.expires));
            let advice = format!(
                "ticket {:.8} opens {path} ({files}, {bytes}) until {until}, with `holdfast download TICKET --target DIR`",
                info.id
            );
            context.terminal.note("note", advice);
        }
        json["ticket"] = code.as_str().into();
        json["files"] = stats.files.into();
        json["bytes"] = stats.bytes.into();
        json["stored_bytes"] = stats.stored_bytes.into();
        context.terminal.result(json, [&*code])?;
        Ok(Exit::Done)
    }
}
