use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::tree::TreePath;
use holdfast_import::tar::TarArchive;
use holdfast_import::{Options, Series};
use holdfast_plumbing::parse;
use holdfast_protocol::Timestamp;
use holdfast_session::select;
use holdfast_session::vault::{self, Vault};

use super::common::{TargetArgs, host_name};
use crate::context::Context;
use crate::exit::Exit;

/// Import a tar archive as a snapshot from a past time. It takes the passphrase
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast import tar --time 2024-03-14 --path /home/ada home.tar\n  \
                        zcat www.tar.gz | holdfast import tar --time '2023-12-31 23:00' --host web --as /srv/www -")]
pub struct Tar {
    /// The archive, not compressed, or - for standard input
    file: PathBuf,
    /// When the backup was made, such as 2024-03-14 or '2024-03-14 09:30 +0100'
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    time: Timestamp,
    /// The host to list it under [default: this machine]
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    host: Option<String>,
    /// A tag for the snapshot; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Save the archive's top under this absolute path [default: /]
    #[arg(long = "as", value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    top: Option<TreePath>,
    /// An absolute path in the snapshot that it is a backup of, whose series it joins; may be repeated [default: that of --as]
    #[arg(long = "path", value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    paths: Vec<TreePath>,
    /// What a later import knows it by, with its host and time. A file is known by its contents, and a pipe not at all
    #[arg(long, value_name = "TEXT")]
    id: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Tar {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let file = Some(self.file).filter(|file| file.as_os_str() != "-");
        if file.is_none() && io::stdin().is_terminal() {
            return Err(Exit::Usage.with("nothing is piped in; name the archive's file"));
        }
        let vault = Vault::open(&context.session)?;
        let host = match self.host {
            Some(host) => host,
            None => {
                vault.enrolment()?.map_or_else(|| vault::own_host_name(None), |enrolment| Ok(enrolment.host.name))?
            }
        };
        // Retention would otherwise thin archives that have nothing to do with each other as one series.
        let stands_alone = self.top.is_none() && self.paths.is_empty() && self.target.named_series().is_none();
        if stands_alone {
            context.report.warn(
                "nothing says what this archive is a backup of, so it is a series of its own, which retention never \
                 thins; give --path or --as",
            );
        }
        let options =
            Options { series: if stands_alone { Series::Alone } else { Series::ByPaths }, ..Options::default() };
        let top = self.top.unwrap_or_default();
        let mut archive =
            TarArchive { file, time: self.time, host, tags: self.tags, id: self.id, top, paths: self.paths };
        self.target.run(context, &vault, &mut archive, options)
    }
}
