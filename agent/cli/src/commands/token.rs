use anyhow::Result;
use holdfast_protocol::api;
use serde_json::json;

use super::init::add_token;
use crate::context::Context;
use crate::exit::Exit;
use crate::vault::Vault;

/// Manage tokens for people and monitors
#[derive(clap::Subcommand)]
pub enum Token {
    Create(Create),
}

/// Print a new token, for HOLDFAST_TOKEN or --token-file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast token create --role restore --name helpdesk")]
pub struct Create {
    /// What it may do. Hosts get their backup tokens from `enroll`
    #[arg(long, ignore_case = true)]
    role: Role,
    /// Whose it is
    #[arg(long)]
    name: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Manage the vault, and restore
    Admin,
    /// Restore, given the passphrase too
    Restore,
    /// List snapshots and read the vault's state
    Monitor,
}

impl Token {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self::Create(Create { role, name }) = self;
        let role = match role {
            Role::Admin => api::Role::Admin,
            Role::Restore => api::Role::Restore,
            Role::Monitor => api::Role::Monitor,
        };
        let token = add_token(&Vault::open(context)?.admin()?, &name, role)?;
        context.terminal.result(json!({"token": token.reveal(), "name": name, "role": role}), [token.reveal()])?;
        Ok(Exit::Done)
    }
}
