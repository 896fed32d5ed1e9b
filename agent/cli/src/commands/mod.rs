//! One file for each command.

mod backup;
mod enroll;
mod host;
mod init;
mod restore;
mod snapshots;
mod token;

use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Backup(backup::Backup),
    Snapshots(snapshots::Snapshots),
    Restore(restore::Restore),
    #[command(subcommand)]
    Host(host::Host),
    Enroll(enroll::Enroll),
    #[command(subcommand)]
    Token(token::Token),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Init(command) => command.run(context),
            Self::Backup(command) => command.run(context),
            Self::Snapshots(command) => command.run(context),
            Self::Restore(command) => command.run(context),
            Self::Host(command) => command.run(context),
            Self::Enroll(command) => command.run(context),
            Self::Token(command) => command.run(context),
        }
    }
}
