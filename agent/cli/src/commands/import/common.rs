//! The arguments that all imports share, and running one.

use anyhow::{Context as _, Result};
use holdfast_import::{Destination, Options, Repository, Selection, Series};
use holdfast_jobs::NamedSeries;
use holdfast_plumbing::files;
use holdfast_protocol::log::check_actor_name;
use holdfast_session::groups;
use holdfast_session::vault::Vault;

use super::summary::Tally;
use crate::context::Context;
use crate::exit::Exit;

/// For a source that has many snapshots.
#[derive(clap::Args)]
pub struct ImportArgs {
    /// Only this snapshot, by its name there or the start of its id; may be repeated
    #[arg(long = "snapshot", value_name = "ID")]
    snapshots: Vec<String>,
    /// Only this host's snapshots
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only snapshots with this tag; if repeated, with all of them
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// List them under this host, for a machine that has another name in the vault
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    as_host: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

impl ImportArgs {
    pub fn run(self, context: &Context, repository: &mut dyn Repository) -> Result<Exit> {
        let selection = Selection { snapshots: self.snapshots, host: self.host, tags: self.tags };
        let options = Options { selection, as_host: self.as_host, ..Options::default() };
        self.target.run(context, &Vault::open(&context.session)?, repository, options)
    }
}

pub fn host_name(name: &str) -> Result<String, String> {
    check_actor_name("host name", name).map(|()| name.to_owned())
}

/// Where in the vault the snapshots go.
#[derive(clap::Args)]
pub struct TargetArgs {
    /// Put the hosts that have not enrolled yet in this group, whose keys their backups will use
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Join the series of this job of the host's jobs file, and not that of a plain backup of the same paths
    #[arg(long, value_name = "NAME", conflicts_with_all = ["pushed_job", "name"])]
    job: Option<String>,
    /// Join the series of this pushed job
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    pushed_job: Option<String>,
    /// Join the series of the backups that are made with this --name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Also import what the vault has let go, or has only in part
    #[arg(long)]
    again: bool,
    /// Change nothing, and list what would be imported
    #[arg(long, short = 'n')]
    dry_run: bool,
}

impl TargetArgs {
    pub fn named_series(&self) -> Option<NamedSeries<'_>> {
        let job = self.job.as_deref().map(NamedSeries::Job);
        job.or(self.pushed_job.as_deref().map(NamedSeries::PushedJob)).or(self.name.as_deref().map(NamedSeries::Name))
    }

    /// These arguments are added to `options`.
    pub fn run(
        &self,
        context: &Context,
        vault: &Vault,
        repository: &mut dyn Repository,
        options: Options,
    ) -> Result<Exit> {
        let session = &context.session;
        let admin = if self.dry_run { vault.admin() } else { vault.writer() }?;
        let options = Options {
            group: self.group.as_ref().map(|name| groups::find(&admin, name)).transpose()?.map(|found| found.group),
            series: self.named_series().map_or(options.series, |series| Series::Named(series.to_bytes())),
            again: self.again,
            dry_run: self.dry_run,
            upload_limit: session.upload_limit(),
            background: session.settings.limits.background,
            ..options
        };
        let keyring = vault.keyring(&admin)?;
        let cache = Some(session.home.cache_of(vault.id));
        let to = Destination { admin, keyring, workers: session.workers(), cache };
        // The import warns if there can be no cache.
        let _ = files::create_private_folder(&session.home.cache);
        context.stop_gently()?;

        let mut tally = Tally::new(context, &options);
        let progress = context.terminal.progress(&context.report);
        let summary = holdfast_import::import(&to, repository, &options, &mut |snapshot, outcome| {
            tally.record(snapshot, outcome)
        });
        drop(progress);
        if tally.has_imported() {
            return tally.finish(summary.context("the import did not finish; the next one goes on from here")?);
        }
        tally.finish(summary?)
    }
}
