//! `key add`: a full key with a passphrase, or a limited one from a request.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use holdfast_engine::Client;
use holdfast_engine::keys::{KeyRequest, Keyring, NamedScope};
use holdfast_plumbing::format::count;
use holdfast_plumbing::text;
use holdfast_protocol::api::{AddToken, GetVault, Role};
use holdfast_protocol::{HostId, Reach};
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts, keyring, tokens};
use serde_json::json;

use super::unlocked::{InReplica, Unlocked};
use crate::context::Context;

/// Give a person a key of their own: for the whole vault, or for one group's or one host's snapshots
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast key add bob > token.txt\n  \
                        holdfast key add alice --host laptop-7 --request-file request.txt\n  \
                        holdfast key add carol --group laptops --request-file request.txt")]
pub struct Add {
    /// Whose it is. Their token gets this name too
    name: String,
    /// Let it read only this host's snapshots, from the host's next backup on
    #[arg(long, group = "limit", requires = "request_file")]
    host: Option<String>,
    /// Let it read only the snapshots of this group's hosts, from their next backups on
    #[arg(long, group = "limit", requires = "request_file")]
    group: Option<String>,
    /// What `holdfast key request` printed on that person's machine
    #[arg(long, value_name = "FILE", requires = "limit")]
    request_file: Option<PathBuf>,
    /// Take a request that was not made on that host, as for someone whose machine is lost
    #[arg(long, requires = "host")]
    from_elsewhere: bool,
    /// Read a full key's passphrase from this file's first line, instead of HOLDFAST_NEW_PASSWORD or a prompt
    #[arg(long, value_name = "FILE", conflicts_with = "limit")]
    new_password_file: Option<PathBuf>,
    #[command(flatten)]
    replica: InReplica,
}

impl Add {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let request = self.request_file.as_deref().map(|path| read_request(path, vault)).transpose()?;
        let unlocked = Unlocked::to_change(context, vault, &self.replica)?;
        unlocked.refuse_recovery_key_if_unshared()?;
        let mut keyring = unlocked.opened.keyring.clone();
        keyring.share(unlocked.given)?;
        match request {
            Some(request) => self.add_limited(context, &unlocked, keyring, &request),
            None => self.add_full(context, vault, &unlocked, keyring),
        }
    }

    fn add_full(&self, context: &Context, vault: &Vault, unlocked: &Unlocked, mut keyring: Keyring) -> Result<()> {
        let (name, admin) = (&self.name, &unlocked.client);
        let passphrase = unlocked.new_passphrase(context, self.new_password_file.as_deref())?;
        keyring.add_full_key(name, &passphrase, admin.call(&GetVault {})?.now)?;
        let needs_token = vault.takes_tokens() && !tokens::is_live(admin, name)?;
        let mut json = unlocked.store(&keyring, unlocked.given)?;
        json["name"] = json!(name);
        let added = format!("Added a key for {name}, which reads everything");
        if !needs_token {
            return context.terminal.summary(json, vec![added]);
        }
        let token = tokens::add(admin, name, Role::Admin);
        let token = token.context("the key was added, but has no token; make one with `holdfast token create`")?;
        if !context.terminal.json {
            let next =
                format!("added a key for {name}, which reads everything; this is the token for `holdfast login`");
            context.terminal.note("note", next);
        }
        json["token"] = json!(token.reveal());
        context.terminal.result(json, [token.reveal()])
    }

    fn add_limited(
        &self,
        context: &Context,
        unlocked: &Unlocked,
        mut keyring: Keyring,
        request: &KeyRequest,
    ) -> Result<()> {
        let (name, admin) = (&self.name, &unlocked.client);
        let (scope, hosts) = self.scope_and_hosts(admin)?;
        let limit = scope.limit().context("give --host or --group")?;
        let reach = limit.reach;
        if matches!(reach, Reach::Host(host) if request.host != Some(host)) && !self.from_elsewhere {
            let origin = admin.hosts()?.into_iter().find(|host| Some(host.id) == request.host);
            let origin = origin.map_or("an account that is not enrolled".to_owned(), |host| host.name);
            let host = &limit.name;
            bail!("the request was made on {origin}; if its maker is to read {host}, add --from-elsewhere");
        }
        keyring.add_limited_key(name, request, scope, admin.call(&GetVault {})?.now)?;
        let sealed = keyring::seal_next(unlocked.opened, &keyring, unlocked.given)?;
        let serial = sealed.serial;
        let mut others = tokens::all(admin)?;
        others.retain(|token| token.name == *name && token.revoked.is_none() && token.digest != request.token);
        ensure!(others.is_empty(), "there is a token called {name} already; choose another name, or revoke it first");
        let mut snapshots = admin.snapshots()?;
        snapshots.retain(|listed| listed.trashed.is_none());
        // The token comes first, since the same one can be added twice, and the same key cannot.
        admin
            .call(&AddToken { name: name.clone(), role: Role::Read(reach), token: request.token })
            .context("cannot admit the request; if it was used before, ask for `holdfast key request --replace`")?;
        keyring::store(admin, sealed)?;

        let (readable, rest): (Vec<_>, Vec<_>) =
            snapshots.iter().partition(|listed| reach.covers(listed.snapshot.contents.root.scope));
        let unreadable = rest.iter().filter(|listed| hosts.contains(&listed.snapshot.host)).count() as u64;
        let what = match reach {
            Reach::Host(_) => format!("{} stores from its next backup on", limit.name),
            Reach::Group(_) => format!("the hosts in {} store from their next backups on", limit.name),
        };
        let mut lines = vec![format!("Added a key for {name}, which reads what {what}")];
        if readable.is_empty() {
            lines.push("That backup reads and stores every file again, under the new keys".to_owned());
        } else {
            lines.push(format!("It also reads {} stored already", count(readable.len() as u64, "snapshot")));
        }
        if unreadable > 0 {
            lines.push(format!("It will never read the {} from before", count(unreadable, "snapshot")));
        }
        let json = json!({
            "name": name, "serial": serial, "key": keyring.number(), "snapshots": readable.len(),
            "unreadable_snapshots": unreadable,
        });
        context.terminal.summary(json, lines)
    }

    /// Whose snapshots a limited key is to read.
    fn scope_and_hosts(&self, admin: &Client) -> Result<(NamedScope, Vec<HostId>)> {
        let Some(given) = &self.host else {
            let group = groups::find(admin, self.group.as_deref().unwrap_or_default())?.group;
            let members = admin.hosts()?.into_iter().filter(|host| host.group == Some(group.id));
            let members = members.map(|host| host.id).collect();
            return Ok((NamedScope { group: Some(group), host: None }, members));
        };
        let host = hosts::find(admin, given)?;
        if host.clone_of.is_some() {
            let name = &host.name;
            bail!(
                "{name} is a clone, and takes no key of its own until it enrols by `holdfast host invite --name {name}`"
            );
        }
        let group = groups::all(admin)?.into_iter().map(|found| found.group).find(|group| Some(group.id) == host.group);
        Ok((NamedScope { group, host: Some(host.host()) }, vec![host.id]))
    }
}

fn read_request(path: &Path, vault: &Vault) -> Result<KeyRequest> {
    let request = KeyRequest::parse(&text::read_code(path)?)?;
    ensure!(request.vault == vault.id, "the request is for another vault, {}", request.vault);
    Ok(request)
}
