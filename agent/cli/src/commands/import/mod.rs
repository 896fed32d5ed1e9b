//! `import`, with a file for each kind of source.

mod borg;
mod common;
mod release;
mod restic;
mod summary;
mod tar;

use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

/// Bring in the snapshots of restic, borg or any program that can write a tar archive, with their own times
#[derive(clap::Subcommand)]
pub enum Import {
    Restic(restic::Restic),
    Borg(borg::Borg),
    Tar(tar::Tar),
    Release(release::Release),
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Restic(command) => command.run(context),
            Self::Borg(command) => command.run(context),
            Self::Tar(command) => command.run(context),
            Self::Release(command) => command.run(context),
        }
    }
}
