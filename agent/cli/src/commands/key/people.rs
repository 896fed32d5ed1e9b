//! `key list` and `key remove`.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use holdfast_engine::keys::{FIRST_KEY, Keyring, Limit, Person, RecoveryKey};
use holdfast_plumbing::format::{count, json_time, local_time};
use holdfast_protocol::Reach;
use holdfast_protocol::api::{
    InvitationInfo, InvitationState, ListedSnapshot, RevokeInvitation, RevokeTokens, Role, TokenInfo,
};
use holdfast_session::vault::Vault;
use holdfast_session::{enrolment, hosts, keyring, login, pushed, tokens};
use serde_json::{Value, json};

use super::unlocked::{InReplica, Unlocked, added_key, reads, show_recovery_key};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

/// The snapshots that a person's key opens, those in the trash included.
fn readable<'a>(person: &Person, all: &'a [ListedSnapshot]) -> Vec<&'a ListedSnapshot> {
    let covers = |limit: &Limit, listed: &ListedSnapshot| limit.reach.covers(listed.snapshot.contents.root.scope);
    all.iter().filter(|listed| person.limit.iter().all(|limit| covers(limit, listed))).collect()
}

fn describe(person: &Person, snapshots: &[ListedSnapshot]) -> Value {
    let (reads, of) = match &person.limit {
        None => ("everything", None),
        Some(Limit { reach: Reach::Group(_), name }) => ("group", Some(name)),
        Some(Limit { reach: Reach::Host(_), name }) => ("host", Some(name)),
    };
    json!({
        "name": person.name, "reads": reads, "of": of, "added": person.added.map(json_time),
        "snapshots": readable(person, snapshots).len(),
    })
}

pub fn list(context: &Context, vault: &Vault) -> Result<()> {
    let Unlocked { client, opened, .. } = Unlocked::to_read(context, vault)?;
    let (people, snapshots) = (opened.keyring.people(), client.snapshots()?);
    let row = |person: &Person| {
        let added = person.added.map_or_else(|| "with the vault".to_owned(), local_time);
        vec![person.name.clone(), reads(person), readable(person, &snapshots).len().to_string(), added]
    };
    let heading = ["NAME", "READS", "SNAPSHOTS", "ADDED"].map(str::to_owned).to_vec();
    let rows = Vec::from_iter(std::iter::once(heading).chain(people.iter().map(row)));
    context.terminal.result(people.iter().map(|person| describe(person, &snapshots)).collect(), table(&rows))
}

/// Take back a person's key and tokens, and rotate, so that they read nothing that is stored afterwards
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast key remove alice\n  holdfast key remove admin --new-recovery-key")]
pub struct Remove {
    /// Whose keys, as in `key list`
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Also print a new recovery key, which replaces the old one. Do that if they have seen it
    #[arg(long)]
    new_recovery_key: bool,
    #[command(flatten)]
    replica: InReplica,
}

impl Remove {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let unlocked = Unlocked::to_change(context, vault, &self.replica)?;
        let (admin, old) = (&unlocked.client, &unlocked.opened.keyring);
        let recovery_key = self.new_recovery_key.then(RecoveryKey::random);
        let new = recovery_key.iter().fold(old.without(&self.names)?, Keyring::with_recovery_key);
        let live = tokens::all(admin)?.into_iter().filter(|token| token.revoked.is_none());
        let (theirs, others): (Vec<_>, Vec<_>) = live.partition(|token| self.is_theirs(&token.name));
        self.refuse_own(vault, &unlocked, &theirs)?;
        let sealed = keyring::seal_next(unlocked.opened, &new, unlocked.given)?;
        let snapshots = admin.snapshots()?;
        let gone = Vec::from_iter(old.people().into_iter().filter(|person| self.names.contains(&person.name)));
        let could_sign = gone.iter().any(|person| person.limit.is_none());

        // The tokens go first, so that their holder cannot answer with a keyring of their own.
        let revoked = BTreeSet::from_iter(theirs.iter().map(|token| token.name.as_str()));
        for name in &revoked {
            admin.call(&RevokeTokens { name: (*name).to_owned() }).context("nothing is removed yet; run this again")?;
        }
        let mut invitations = hosts::invitations(admin)?;
        invitations.retain(|invitation| invitation.state == InvitationState::Open && self.is_theirs(&invitation.by));
        for InvitationInfo { proof, .. } in &invitations {
            admin.call(&RevokeInvitation { proof: *proof }).context("the key is not removed yet; run this again")?;
        }
        let mut json = json!({
            "revoked_invitations": invitations.len(),
            "serial": sealed.serial, "key": new.number(), "revoked_tokens": revoked, "new_signing_key": could_sign,
            "removed": Vec::from_iter(gone.iter().map(|person| describe(person, &snapshots))),
        });
        let unfinished =
            "if `holdfast key list` no longer shows the key, run `holdfast key rotate`, and push jobs again";
        keyring::store(admin, sealed).context(unfinished)?;

        let mut lines = Vec::from_iter(gone.iter().flat_map(|person| what_is_left(person, &snapshots)));
        lines.extend(revoked.iter().map(|name| format!("Revoked the token {name}")));
        if !invitations.is_empty() {
            lines.push(format!("Revoked {} that they made", count(invitations.len() as u64, "open invitation")));
        }
        lines.push(added_key(&new));
        if could_sign {
            lines.push("Replaced the signing key too. A host that has the new one accepts no other".to_owned());
        }
        // A new recovery key can never be shown again, so it comes before anything else can fail.
        match &recovery_key {
            None => context.terminal.summary(json, lines)?,
            Some(key) => {
                lines.push("Replaced the recovery key. Print the new one and keep it safe:".to_owned());
                lines.push(show_recovery_key(key, &mut json));
                context.terminal.result(json, lines)?;
            }
        }
        if could_sign {
            self.warn_of_other_ways_in(context, &others);
            pushed::sign_again(vault, admin, old, &new)
                .context("the key is removed, but pushed jobs still have its signature; push them again")?;
            if let Some(mut enrolment) = vault.enrolment()? {
                enrolment::follow_rotation(vault, admin, &mut enrolment)?;
            }
        }
        Ok(())
    }

    /// The logins that the owner's secret makes go with the first key, since `init` makes one of them.
    fn is_theirs(&self, token: &str) -> bool {
        self.names.iter().any(|name| name == token || name == FIRST_KEY && token.starts_with(&login::name_on("")))
    }

    /// Whoever removes a key makes the keys that follow it, and so must not be the one who leaves.
    fn refuse_own(&self, vault: &Vault, unlocked: &Unlocked, theirs: &[TokenInfo]) -> Result<()> {
        if let Some(own) = unlocked.opened.holder.as_ref().filter(|own| self.names.contains(own)) {
            let advice = "have someone who stays remove it, with their own passphrase";
            return Err(Exit::Usage.with(format!("{own} is the key that you are using; {advice}")));
        }
        let in_use = vault.token_in_use()?;
        match theirs.iter().find(|token| Some(token.digest) == in_use) {
            Some(TokenInfo { name, .. }) => Err(Exit::Usage.with(format!(
                "you are using the token {name}, which goes with that key; first run `holdfast login` with your own"
            ))),
            None => Ok(()),
        }
    }

    fn warn_of_other_ways_in(&self, context: &Context, others: &[TokenInfo]) {
        let made = others.iter().filter(|token| self.is_theirs(&token.by) && token.role != Role::Unlock);
        let made = Vec::from_iter(made.map(|token| token.name.as_str()));
        if !made.is_empty() {
            let advice = "revoke any of which they may have a copy";
            context.report.warn(format!("tokens that they made still work: {}; {advice}", made.join(", ")));
        }
        if !self.new_recovery_key {
            let advice = "if they have seen the recovery key, replace it with `holdfast key passwd --new-recovery-key`";
            context.terminal.note("note", advice);
        }
    }
}

/// Says what someone who has kept their keys could still read.
fn what_is_left(person: &Person, all: &[ListedSnapshot]) -> [String; 2] {
    let snapshots = readable(person, all);
    let hosts = BTreeSet::from_iter(snapshots.iter().map(|listed| listed.snapshot.host));
    let (name, amount) = (&person.name, count(snapshots.len() as u64, "snapshot"));
    [
        format!("Removed the key of {name}, which read {}", reads(person)),
        format!(
            "With a copy of the vault, {name} could still read {amount} of {}, and files that stay unchanged in later ones",
            count(hosts.len() as u64, "host")
        ),
    ]
}
