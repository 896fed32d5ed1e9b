use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::tree::{Escaped, Kind};
use holdfast_protocol::api::ReadKind;
use holdfast_session::select::SnapshotSpec;
use serde_json::json;

use crate::args::FilterArgs;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::output_error;
use crate::{browse, platform};

/// Print one file from a snapshot
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast cat latest:/etc/hosts\n  \
                        holdfast cat latest:/home/me/report.pdf --before 2026-03-14 > report.pdf")]
pub struct Cat {
    /// `latest` or the start of an id, a colon and the file's absolute path
    #[arg(value_name = "SNAP:/FILE", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    snap: SnapshotSpec,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Cat {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.snap.path.is_root() {
            return Err(Exit::Usage.with("name a file after the snapshot, as in latest:/etc/hosts"));
        }
        context.terminal.reserve_output();
        let (history, browser) = browse::open(context)?;
        let (snapshot, tree, item) =
            browse::locate_in(context, (&history, &browser), &self.snap, &self.filter.to_filter())?;
        let (path, size) = (&self.snap.path, item.size);
        match &item.head.kind {
            Kind::File => {}
            Kind::Folder => bail!("{path} is a folder; use `holdfast ls` or `holdfast export`"),
            Kind::Symlink(target) => bail!("{path} is a symlink to {}; name the file itself", Escaped(target)),
            other => bail!("{path} is a {}, which has no contents", other.name()),
        }
        history.record_read(&snapshot, ReadKind::Cat);
        let mut contents = tree.open(Arc::new(item));
        let mut out = platform::raw_output().map_err(output_error)?;
        let copied = if out.is_terminal() {
            contents.copy(0..size, &mut TextOnly { out, last: 0 })
        } else {
            contents.copy(0..size, &mut out)
        };
        browse::finish(context, copied, json!({"snapshot": snapshot.id, "bytes": size}))
    }
}

/// Refuses bytes that a terminal would act on.
struct TextOnly<W> {
    out: W,
    last: u8,
}

impl<W: Write> Write for TextOnly<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            // The second range of control characters, in UTF-8.
            let is_high_control = std::mem::replace(&mut self.last, byte) == 0xc2 && (0x80..0xa0).contains(&byte);
            if is_high_control || byte.is_ascii_control() && !byte.is_ascii_whitespace() {
                return Err(io::Error::other(
                    "the file is not plain text, and this is a terminal; redirect or pipe it",
                ));
            }
        }
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
