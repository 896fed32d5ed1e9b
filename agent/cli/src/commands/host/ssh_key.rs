//! Printing the line of `authorized_keys` that keeps a host's SSH key to one vault.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_plumbing::text;
use holdfast_session::ssh::authorized_keys;
use holdfast_session::vault::Vault;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;

/// Print the line of authorized_keys with which a machine's SSH key can only add backups to this vault
#[derive(clap::Args)]
#[command(after_help = "Run it with the vault's ssh:// address, or on the vault's machine with its folder.\n\n\
                        Examples:\n  holdfast host ssh-key laptop.pub --vault ssh://backup@nas/srv/vault\n  \
                        holdfast host ssh-key laptop.pub --vault /srv/vault >> ~/.ssh/authorized_keys")]
pub struct SshKey {
    /// The machine's public key, such as its id_ed25519.pub; `-` reads standard input
    #[arg(value_name = "FILE")]
    key: PathBuf,
    /// Let it do whatever its tokens allow, as on a server, such as restore with a limited key
    #[arg(long)]
    tokens: bool,
}

impl SshKey {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let (program, folder) = program_and_folder(context, vault)?;
        let key = self.read_key().with_context(|| format!("cannot read {}", self.key.display()))?;
        let access = if self.tokens { "tokens" } else { "write-only" };
        let line = authorized_keys::line(&key, &[&program, "serve", "--ssh", access, &folder])?;
        if !context.terminal.json && !context.terminal.quiet {
            let advice = "add this line to the account's ~/.ssh/authorized_keys on the vault's machine, in place of any \
                          other for that key; then enrol the host with a code from `holdfast host invite`";
            context.terminal.note("note", advice);
        }
        context.terminal.result(json!({"line": line, "access": access}), [&line])
    }

    fn read_key(&self) -> io::Result<String> {
        let bytes = if self.key == Path::new("-") {
            text::read_bytes(io::stdin(), text::MAX_SECRET_BYTES)?
        } else {
            text::read_bytes(File::open(&self.key)?, text::MAX_SECRET_BYTES)?
        };
        Ok(text::decode(&bytes)?.into_owned())
    }
}

/// Their absolute paths on the vault's machine.
fn program_and_folder(context: &Context, vault: &Vault) -> Result<(String, String)> {
    // The program knows itself only by the end of any link, which an upgrade may move.
    let given = context.session.settings.ssh.remote_program.clone().filter(|path| path.starts_with('/'));
    if let Some(link) = vault.ssh() {
        return Ok((given.unwrap_or_else(|| link.welcome.program.clone()), link.welcome.folder.clone()));
    }
    if vault.folder().is_none() {
        return Err(Exit::Usage.with("only a folder is reached over SSH; give it, or its ssh:// address, as --vault"));
    }
    let as_text = |path: &Path| path.to_str().map(str::to_owned).context("authorized_keys needs paths that are UTF-8");
    Ok((given.map_or_else(|| as_text(&std::env::current_exe()?), Ok)?, as_text(&vault.location)?))
}
