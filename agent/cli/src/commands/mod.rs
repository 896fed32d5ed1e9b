//! One file for each command.

mod alerts;
mod backup;
mod cat;
mod completions;
mod console;
mod copy;
mod cost;
mod default;
mod diff;
mod doctor;
mod download;
mod drill;
mod du;
mod enroll;
mod export;
mod find;
mod group;
mod host;
mod import;
mod init;
mod job;
mod keep;
mod key;
mod log;
mod login;
mod ls;
mod maintain;
mod man;
mod mount;
mod openapi;
mod policy;
mod purge;
mod recover;
mod repair;
mod report;
mod restore;
mod schedule;
mod serve;
mod share;
mod snapshots;
mod status;
mod tag;
mod thaw;
mod ticket;
mod token;
mod verify;

use anyhow::Result;
use holdfast_session::vault::chosen_location;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Doctor(doctor::Doctor),
    Default(default::DefaultVault),
    Backup(backup::Backup),
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    #[command(subcommand)]
    Job(job::Job),
    Snapshots(snapshots::Snapshots),
    Restore(restore::Restore),
    Ls(ls::Ls),
    Cat(cat::Cat),
    Find(find::Find),
    Diff(diff::Diff),
    Du(du::Du),
    Export(export::Export),
    Mount(mount::Mount),
    Console(console::Console),
    Share(share::Share),
    Download(download::Download),
    #[command(subcommand)]
    Ticket(ticket::Ticket),
    Status(status::Status),
    Alerts(alerts::Alerts),
    Copy(copy::CopyTo),
    #[command(subcommand)]
    Import(import::Import),
    Thaw(thaw::Thaw),
    Cost(cost::Cost),
    Policy(policy::Policy),
    Forget(keep::Forget),
    Undelete(keep::Undelete),
    Hold(keep::Hold),
    Tag(tag::Tag),
    Purge(purge::Purge),
    Maintain(maintain::Maintain),
    Verify(verify::Verify),
    Drill(drill::Drill),
    Report(report::Report),
    Repair(repair::Repair),
    Recover(recover::Recover),
    #[command(subcommand)]
    Host(host::Host),
    Enroll(enroll::Enroll),
    #[command(subcommand)]
    Group(group::Group),
    #[command(subcommand)]
    Token(token::Token),
    Serve(serve::Serve),
    Openapi(openapi::Openapi),
    Login(login::Login),
    #[command(subcommand)]
    Key(key::Key),
    Log(log::Log),
    Completions(completions::Completions),
    Man(man::Man),
}

impl Command {
    /// `definition` describes the whole command line, for the commands that document it.
    pub fn run(self, context: &Context, definition: fn() -> clap::Command) -> Result<Exit> {
        match self {
            Self::Init(command) => command.run(context),
            Self::Doctor(command) => command.run(context),
            Self::Default(command) => command.run(context),
            Self::Backup(command) => command.run(context),
            Self::Schedule(command) => command.run(context),
            Self::Job(command) => command.run(context),
            Self::Snapshots(command) => command.run(context),
            Self::Restore(command) => command.run(context),
            Self::Ls(command) => command.run(context),
            Self::Cat(command) => command.run(context),
            Self::Find(command) => command.run(context),
            Self::Diff(command) => command.run(context),
            Self::Du(command) => command.run(context),
            Self::Export(command) => command.run(context),
            Self::Mount(command) => command.run(context),
            Self::Serve(command) => command.run(context),
            Self::Openapi(command) => command.run(context),
            Self::Completions(command) => command.run(context, definition()),
            Self::Man(command) => command.run(context, definition()),
            Self::Console(command) => command.run(context),
            Self::Share(command) => command.run(context),
            Self::Download(command) => command.run(context),
            Self::Ticket(command) => command.run(context),
            Self::Status(command) => command.run(context),
            Self::Alerts(command) => command.run(context),
            Self::Thaw(command) => command.run(context),
            Self::Copy(command) => command.run(context),
            Self::Import(command) => command.run(context),
            Self::Cost(command) => command.run(context),
            Self::Policy(command) => command.run(context),
            Self::Forget(command) => command.run(context),
            Self::Undelete(command) => command.run(context),
            Self::Hold(command) => command.run(context),
            Self::Tag(command) => command.run(context),
            Self::Purge(command) => command.run(context),
            Self::Maintain(command) => then_send_alerts(context, command.run(context)),
            Self::Verify(command) => then_send_alerts(context, command.run(context)),
            Self::Repair(command) => command.run(context),
            Self::Recover(command) => command.run(context),
            Self::Drill(command) => then_send_alerts(context, command.run(context)),
            Self::Report(command) => command.run(context),
            Self::Host(command) => command.run(context),
            Self::Enroll(command) => command.run(context),
            Self::Group(command) => command.run(context),
            Self::Token(command) => command.run(context),
            Self::Login(command) => command.run(context),
            Self::Key(command) => command.run(context),
            Self::Log(command) => command.run(context),
        }
    }
}

/// Upkeep is what finds most of a folder vault's problems, and its own failure is one.
fn then_send_alerts(context: &Context, outcome: Result<Exit>) -> Result<Exit> {
    if let Ok(location) = chosen_location(&context.session) {
        alerts::send_after_command(context, &location);
    }
    outcome
}
