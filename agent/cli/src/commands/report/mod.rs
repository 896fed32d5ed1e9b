mod csv;
mod html;
mod json;
mod period;
mod wording;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use holdfast_plumbing::files;
use holdfast_plumbing::format::{count, local_time};
use holdfast_session::evidence::Evidence;
use holdfast_session::vault::Vault;
use serde_json::json;

use self::period::PeriodArgs;
use crate::context::Context;
use crate::exit::Exit;

/// Write a period's evidence for an auditor, as HTML, CSV and JSON
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast report --period 2026-Q1 --output audit\n  \
                        holdfast report --from 2026-03-01 --to 2026-03-14 --host db --output march\n  \
                        holdfast report --period 'last month' --json")]
pub struct Report {
    #[command(flatten)]
    period: PeriodArgs,
    /// Only this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The folder for the files, which is created if need be. With --json and no folder, the report is printed
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace an earlier report in that folder
    #[arg(long, requires = "output")]
    overwrite: bool,
}

impl Report {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.output.is_none() && !context.terminal.json {
            return Err(Exit::Usage.with("give a folder for the report as --output, or use --json"));
        }
        let period = self.period.to_range()?;
        let vault = Vault::open(&context.session)?;
        let evidence = Evidence::gather(&vault.lister()?, period, self.host.as_deref())?;
        let limits = wording::limits(&evidence, self.host.as_deref());
        let json = json::report(&evidence, &limits);
        let Some(folder) = &self.output else { return context.terminal.result(json, [""; 0]).map(|()| Exit::Done) };

        let files = [
            ("report.html", html::page(&evidence, &limits)),
            ("report.json", format!("{json:#}\n")),
            ("jobs.csv", csv::text(&csv::jobs(&evidence))),
            ("runs.csv", csv::text(&csv::runs(&evidence))),
            ("access.csv", csv::text(&csv::access(&evidence))),
            ("limits.csv", csv::text(&csv::limits(&limits))),
        ]
        .map(|(name, text)| (folder.join(name), text));
        if let Some((path, _)) = files.iter().find(|(path, _)| !self.overwrite && path.symlink_metadata().is_ok()) {
            bail!("{} exists already; give another folder, or add --overwrite", path.display());
        }
        write(folder, &files).with_context(|| format!("cannot write the report in {}", folder.display()))?;

        let line = format!(
            "Wrote the evidence for {} from {} to {}; open {}",
            count(evidence.hosts.len() as u64, "host"),
            local_time(evidence.period.start),
            local_time(evidence.period.end),
            files[0].0.display()
        );
        let paths = files.each_ref().map(|(path, _)| path.to_string_lossy());
        context.terminal.summary(json!({"type": "summary", "files": paths}), vec![line]).map(|()| Exit::Done)
    }
}

/// No file gets its name until all are whole, so that a full disk leaves no mix of two reports.
fn write(folder: &Path, texts: &[(PathBuf, String)]) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut staged = Vec::new();
    for (path, text) in texts {
        let mut file = files::private_temporary(folder)?;
        file.write_all(text.as_bytes())?;
        files::sync_file(file.as_file())?;
        staged.push((file, path));
    }
    for (file, path) in staged {
        file.persist(path)?;
    }
    Ok(files::sync_folder(folder)?)
}
