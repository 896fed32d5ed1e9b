use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result};
use holdfast_engine::Tally;
use holdfast_engine::backup::{self, Files, Options, Origin, Saved};
use holdfast_protocol::records::check_tags;
use serde_json::json;

use super::init::Init;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{count, json_time, size};
use crate::vault::Vault;

/// Save files and folders as a new snapshot
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  holdfast backup --init --vault ./vault ~/Documents\n  holdfast backup --tag nightly /etc /home"
)]
pub struct Backup {
    /// What to save. A symlink is saved as a link, unless a slash follows it
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Create the vault first, if there is none
    #[arg(long)]
    init: bool,
    /// This machine's name in the vault, if it is not enrolled yet [default: its host name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// A label for the snapshot, which the cloud can see; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<Exit> {
        check_tags(&self.tags).map_err(|rule| Exit::Usage.with(rule))?;
        let origin = |path: &PathBuf| Origin::new(path).with_context(|| format!("cannot back up {}", path.display()));
        let mut files = Files::new(self.paths.iter().map(origin).collect::<Result<_>>()?)?;
        let vault = self.vault(context)?;
        let enrolment = vault.enrolled(self.host.as_deref())?;

        let options = Options { tags: self.tags, cache: Some(context.home.cache_of(vault.id)), ..Options::default() };
        // The backup warns if there can be no cache.
        let _ = holdfast_engine::platform::create_private_folder(&context.home.cache);
        files.leave_out(&context.home.cache);
        if vault.folder.is_some() {
            files.leave_out(&vault.location);
        }

        context.stop_gently()?;
        let (started, progress) = (Instant::now(), context.terminal.progress(&context.report));
        if let Some(progress) = &progress {
            files.measure(progress.total_setter())?;
        }
        let client = vault.client_with(enrolment.token);
        let saved = backup::backup(&client, &context.workers(), &enrolment.keys, &mut files, &options);
        drop(progress);
        let saved = saved.context("no snapshot was saved")?;
        summarise(context, &saved, started.elapsed().as_secs_f64())?;
        Ok(Exit::complete_if(saved.stats.missed == 0))
    }

    fn vault<'a>(&self, context: &'a Context) -> Result<Vault<'a>> {
        let stack = context.stack()?.filter(|_| self.init);
        let in_stack = |vault: &Vault| stack.is_none_or(|stack| vault.location.starts_with(&stack.api));
        match Vault::open(context) {
            Ok(vault) if in_stack(&vault) => Ok(vault),
            Err(error) if !self.init || Exit::of(&error) != Exit::NoVault => Err(error),
            _ => Init::with_defaults(self.host.clone()).create(context),
        }
    }
}

fn summarise(context: &Context, Saved { snapshot, parent, host, time, stats }: &Saved, seconds: f64) -> Result<()> {
    let Tally { vanished, excluded, .. } = &context.report.tally;
    let (vanished, excluded) = (vanished.get(), excluded.get());
    let mut lines = vec![
        format!("Found   {}, {}, {}", count(stats.files, "file"), count(stats.folders, "folder"), size(stats.bytes)),
        format!("Read    {}, {}", count(stats.read_files, "file"), size(stats.read_bytes)),
        format!("New     {}", size(stats.new_bytes)),
        format!("Stored  {}", size(stats.stored_bytes)),
    ];
    lines.extend((excluded > 0).then(|| format!("Left out {}", count(excluded, "path"))));
    lines.extend((vanished > 0).then(|| format!("Skipped {} deleted during the backup", count(vanished, "path"))));
    lines.push(match stats.missed {
        0 => format!("Saved snapshot {snapshot:.8} in {seconds:.1} s"),
        missed => {
            format!("Saved an INCOMPLETE snapshot {snapshot:.8} in {seconds:.1} s: {} missed", count(missed, "path"))
        }
    });
    let json = json!({
        "type": "summary", "snapshot": snapshot, "parent": parent, "host": host.name, "time": json_time(*time),
        "complete": stats.missed == 0, "seconds": seconds, "files": stats.files, "folders": stats.folders,
        "others": stats.others, "bytes": stats.bytes, "read_files": stats.read_files, "read_bytes": stats.read_bytes,
        "new_bytes": stats.new_bytes, "stored_bytes": stats.stored_bytes, "missed": stats.missed,
        "vanished": vanished, "excluded": excluded,
    });
    context.terminal.summary(json, lines)
}
