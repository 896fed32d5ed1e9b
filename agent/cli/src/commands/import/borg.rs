use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::tree::TreePath;
use holdfast_import::borg::{self, Program};
use holdfast_session::select;

use super::common::ImportArgs;
use crate::context::Context;
use crate::exit::Exit;

/// Import a borg repository's archives, through the installed borg. It takes the vault's passphrase
#[derive(clap::Args)]
#[command(after_help = "Borg's own variables apply, such as BORG_PASSPHRASE, BORG_PASSCOMMAND and BORG_RSH. Each \
                        archive's name becomes a tag.\n\n\
                        Examples:\n  holdfast import borg --dry-run /mnt/nas/borg\n  \
                        holdfast import borg ssh://nas/./borg --host laptop --job home")]
pub struct Borg {
    /// The repository, as borg takes it
    #[arg(value_name = "REPO", env = "BORG_REPO", hide_env_values = true)]
    repository: OsString,
    /// Save each archive's top under this absolute path, for archives that were made with relative paths
    #[arg(long = "as", value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    top: Option<TreePath>,
    /// The borg to run, of version 1.2 or 1.4
    #[arg(long = "borg", value_name = "PROGRAM", default_value = "borg")]
    program: PathBuf,
    #[command(flatten)]
    common: ImportArgs,
}

impl Borg {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // An IPv6 address may have two colons as well, but a slash follows it.
        if self.repository.to_string_lossy().rsplit('/').next().is_some_and(|name| name.contains("::")) {
            return Err(Exit::Usage.with("give the repository alone, and an archive with --snapshot NAME"));
        }
        let program = Program::new(self.program, self.repository, &*context.session.frontend)?;
        self.common.run(context, &mut borg::Borg { program, top: self.top, report: &context.report })
    }
}
