//! `key request`, which the person who is to get a limited key runs on their own machine.

use anyhow::Result;
use holdfast_session::personal;
use holdfast_session::vault::{Vault, default};
use serde_json::json;

use crate::context::Context;

/// Choose a passphrase with which to read this machine's snapshots, or a group's, and print a request for an administrator
#[derive(clap::Args)]
#[command(after_help = "The request opens nothing, so it can go by mail.\n\n\
                        Examples:\n  holdfast key request > request.txt\n  \
                        holdfast key request --vault https://HOST/v1/vaults/ID")]
pub struct Request {
    /// Make a new key in place of the one that this machine has, as when its passphrase is lost
    #[arg(long)]
    replace: bool,
}

impl Request {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let (request, is_new) = personal::request(&context.session, vault.id, self.replace)?;
        default::offer(&context.session, vault.id, &vault.location)?;
        if !context.terminal.json {
            context.terminal.note("note", "send this request to an administrator, who adds it with `holdfast key add`");
        }
        let code = request.code();
        context.terminal.result(json!({"request": code, "new": is_new}), [&code])
    }
}
