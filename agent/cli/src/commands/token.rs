use anyhow::{Result, ensure};
use holdfast_engine::Client;
use holdfast_plumbing::format::{json_time, local_time};
use holdfast_protocol::api::{self, RevokeTokens, TokenInfo};
use holdfast_session::tokens;
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

/// Manage tokens for people and monitors
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  holdfast token create --role monitor --name nagios\n  holdfast token list\n  \
                        holdfast token revoke nagios")]
pub enum Token {
    /// Print a new token, for HOLDFAST_TOKEN or --token-file
    #[command(after_help = "Example:\n  holdfast token create --role restore --name helpdesk")]
    Create {
        /// What it may do. Hosts get their backup tokens from `enroll`
        #[arg(long, ignore_case = true)]
        role: Role,
        /// Whose it is. The log shows this name
        #[arg(long)]
        name: String,
    },
    /// List tokens, oldest first. Hosts are in `host list`
    #[command(after_help = "Example:\n  holdfast token list")]
    List,
    /// End a token now, and any login made with it
    #[command(after_help = "Example:\n  holdfast token revoke helpdesk")]
    Revoke {
        /// The token's name
        name: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Role {
    /// Manage the vault, and restore
    Admin,
    /// Restore, given the passphrase too
    Restore,
    /// List snapshots and read the vault's state
    Monitor,
    /// Copy snapshots into this vault, as a replica
    Copy,
}

impl Token {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        match self {
            Self::Create { role, name } => create(context, &vault.writer()?, role, &name)?,
            Self::List => {
                let tokens = tokens::all(&vault.admin()?)?;
                let heading = ["NAME", "ROLE", "CREATED", "BY", "STATE"].map(str::to_owned).to_vec();
                let rows: Vec<_> = std::iter::once(heading).chain(tokens.iter().map(row)).collect();
                context.terminal.result(tokens.iter().map(describe).collect(), table(&rows))?;
            }
            Self::Revoke { name } => {
                vault.writer()?.call(&RevokeTokens { name: name.clone() })?;
                context.terminal.summary(json!({"name": name, "revoked": true}), vec![format!("Revoked {name}")])?;
            }
        }
        Ok(Exit::Done)
    }
}

fn create(context: &Context, admin: &Client, role: Role, name: &str) -> Result<()> {
    let role = match role {
        Role::Admin => api::Role::Admin,
        Role::Restore => api::Role::Restore,
        Role::Monitor => api::Role::Monitor,
        Role::Copy => api::Role::Copy,
    };
    ensure!(
        !tokens::is_live(admin, name)?,
        "there is a token called {name} already; choose another name, or revoke it first"
    );
    let token = tokens::add(admin, name, role)?;
    context.terminal.result(json!({"token": token.reveal(), "name": name, "role": role}), [token.reveal()])
}

fn row(token: &TokenInfo) -> Vec<String> {
    let state = token.revoked.map_or_else(|| "active".to_owned(), |at| format!("revoked {}", local_time(at)));
    let role = token.role.name().to_owned();
    vec![token.name.clone(), role, local_time(token.created), token.by.clone(), state]
}

fn describe(TokenInfo { name, role, created, by, revoked, .. }: &TokenInfo) -> Value {
    json!({"name": name, "role": role.name(), "created": json_time(*created), "by": by, "revoked": revoked.map(json_time)})
}
