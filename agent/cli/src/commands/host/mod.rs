mod invite;
mod list;
mod moving;
mod quota;
mod shut_out;
mod ssh_key;

use anyhow::Result;
use holdfast_session::vault::Vault;

use crate::context::Context;
use crate::exit::Exit;

pub(super) use self::quota::describe as describe_quota;

/// Manage the machines that back up to the vault
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  holdfast host invite --uses 50 --expires 7d\n  holdfast host list\n  \
                        holdfast host quota --upload 200GiB --snapshots 48\n  holdfast host revoke stolen-laptop\n  \
                        holdfast host retire old-server --keep 1y")]
pub enum Host {
    /// List hosts by name, with their states and last backups
    #[command(after_help = "Example:\n  holdfast host list")]
    List,
    Invite(invite::Invite),
    /// List invitations, oldest first
    #[command(after_help = "Example:\n  holdfast host invitations")]
    Invitations,
    /// End an invitation now. Machines that it has enrolled stay
    #[command(after_help = "Example:\n  holdfast host uninvite 9c41d7e0")]
    Uninvite {
        /// The start of its id, as `host invitations` shows it
        id: String,
    },
    SshKey(ssh_key::SshKey),
    Move(moving::Move),
    Revoke(shut_out::Revoke),
    Retire(shut_out::Retire),
    Unfreeze(shut_out::Unfreeze),
    Quota(quota::Quota),
}

impl Host {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        match self {
            Self::List => list::list(context, &vault.lister()?)?,
            Self::Invite(command) => command.run(context, &vault)?,
            Self::Invitations => invite::list(context, &vault.admin()?)?,
            Self::Uninvite { id } => invite::revoke(context, &vault.writer()?, &id)?,
            Self::SshKey(command) => command.run(context, &vault)?,
            Self::Move(command) => command.run(context, &vault)?,
            Self::Revoke(command) => command.run(context, &vault.writer()?)?,
            Self::Retire(command) => command.run(context, &vault.writer()?)?,
            Self::Unfreeze(command) => command.run(context, &vault.writer()?)?,
            Self::Quota(command) => command.run(context, &vault)?,
        }
        Ok(Exit::Done)
    }
}
