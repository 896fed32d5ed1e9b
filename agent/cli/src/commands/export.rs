use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::export::{self, Format};
use holdfast_plumbing::files;
use holdfast_plumbing::format::{count, size};
use holdfast_protocol::api::ReadKind;
use holdfast_session::select::SnapshotSpec;
use serde_json::{Value, json};

use crate::args::FilterArgs;
use crate::context::Context;
use crate::exit::Exit;
use crate::{browse, platform};

const BUFFER_BYTES: usize = 256 << 10;

/// Write a snapshot, or part of one, as a tar or zip archive
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast export latest:/home/me/Documents --output documents.zip\n  \
                        holdfast export 4f2a:/etc | tar --xattrs --xattrs-include='*' -xpf - -C /mnt/etc")]
pub struct Export {
    /// `latest` or the start of an id. With :/a/b, the archive holds the contents of /a/b; without, the whole paths
    #[arg(value_name = "SNAP", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    snap: SnapshotSpec,
    /// The file to write, which appears only once it is whole [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The kind of archive [default: zip if the output's name ends in .zip, and otherwise tar]
    #[arg(long, ignore_case = true)]
    format: Option<Kind>,
    /// Store a zip's files as they are, which is quicker for photos and video
    #[arg(long)]
    no_compress: bool,
    /// Put set-id bits, capabilities and devices in a tar even if the snapshot's host has been revoked
    #[arg(long)]
    allow_privileged: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// POSIX pax, with all metadata, sparse files and hard links
    Tar,
    /// Files, folders and symlinks, with their modes and times
    Zip,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let format = self.format()?;
        let output = self.output.as_deref().filter(|path| *path != Path::new("-"));
        if output.is_none() && io::stdout().is_terminal() {
            return Err(Exit::Usage.with("an archive is not for a terminal; use --output FILE, or redirect or pipe it"));
        }
        context.terminal.reserve_output();
        let (history, browser) = browse::open(context)?;
        let (snapshot, tree, from) =
            browse::locate_in(context, (&history, &browser), &self.snap, &self.filter.to_filter())?;
        let untrusted = history.untrusted(&snapshot, self.allow_privileged)?;
        history.record_read(&snapshot, ReadKind::Export);
        let progress = context.terminal.progress(&context.report);
        let write = |file: &File| {
            let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
            match export::export(&tree, &from, format, untrusted, &mut out) {
                Err(error) if browse::is_broken_pipe(&error) => bail!("its reader closed the pipe before the end"),
                Err(error) if error.is_damage() => bail!("{error}; `holdfast restore` brings back all that is sound"),
                other => Ok(other?),
            }
        };
        let written = match output {
            Some(path) => to_file(context, path, write),
            None => write(&platform::raw_output()?),
        };
        drop(progress);
        written.context("the archive is not complete")?;

        let stats = context.report.counters.stats();
        if let Some(path) = output.filter(|path| path.is_file() && !context.terminal.json) {
            let line = format!("Wrote {}, {}, to {}", count(stats.files, "file"), size(stats.bytes), path.display());
            context.terminal.summary(Value::Null, vec![line])?;
        }
        let summary = json!({
            "snapshot": snapshot.id, "files": stats.files, "folders": stats.folders, "others": stats.others,
            "bytes": stats.bytes,
        });
        browse::finish(context, Ok(()), summary)
    }

    fn format(&self) -> Result<Format> {
        let ending = self.output.as_deref().and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
        match (self.format, ending.to_str()) {
            (Some(Kind::Zip), _) | (None, Some("zip")) => Ok(Format::Zip { compress: !self.no_compress }),
            (None, Some("gz" | "tgz" | "xz" | "zst" | "bz2")) => {
                Err(Exit::Usage.with("export does not compress tar; leave out --output, and pipe it to a compressor"))
            }
            _ => Ok(Format::Tar),
        }
    }
}

/// A file is replaced only by a whole archive. A tape, a FIFO or a symlink such as /dev/stdout is written through.
fn to_file(context: &Context, path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write(&File::create(path).with_context(failed)?);
    }
    context.stop_gently()?;
    let absolute = std::path::absolute(path).with_context(failed)?;
    let folder = absolute.parent().with_context(failed)?;
    let staged = files::private_temporary(folder).with_context(failed)?;
    write(staged.as_file())?;
    files::sync_file(staged.as_file()).with_context(failed)?;
    staged.persist(path).with_context(failed)?;
    files::sync_folder(folder).with_context(failed)
}
