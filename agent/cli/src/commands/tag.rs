use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, bail, ensure};
use holdfast_engine::Client;
use holdfast_protocol::api::{ChangeTags, GetPolicy, ListedSnapshot, PreviewPolicy, TagChange};
use holdfast_protocol::records::check_tags;
use holdfast_protocol::{HostId, SnapshotId};
use holdfast_session::vault::Vault;
use serde_json::Value;

use super::snapshots::to_json;
use crate::args::SnapshotsArgs;
use crate::context::Context;
use crate::exit::Exit;

/// Add, remove or replace the tags of snapshots
#[derive(clap::Args)]
#[command(
    after_help = "A comma separates tags. With no ID, it changes all that --host, --tag, --before and --after choose.\n\n\
                  Examples:\n  holdfast tag --add before-upgrade latest\n  holdfast tag --remove nightly 4f2a 9c01\n  \
                  holdfast tag --set mail,weekly --host mail --tag weekly",
    group = clap::ArgGroup::new("change").args(["add", "remove", "set"]).required(true).multiple(true)
)]
pub struct Tag {
    /// Give them this tag; may be repeated
    #[arg(long, value_name = "TAG")]
    add: Vec<String>,
    /// Take this tag from them; may be repeated
    #[arg(long, value_name = "TAG")]
    remove: Vec<String>,
    /// Give them this tag in place of all that they have, or none for ''; may be repeated
    #[arg(long, value_name = "TAG", conflicts_with_all = ["add", "remove"])]
    set: Vec<String>,
    #[command(flatten)]
    chosen: SnapshotsArgs,
}

impl Tag {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let change = self.change().map_err(|rule| Exit::Usage.with(rule))?;
        let vault = Vault::open(&context.session)?;
        let admin = vault.writer()?;
        let ids = BTreeSet::from_iter(self.chosen.pick(&vault, &admin)?.into_iter().map(|snapshot| snapshot.id));
        ensure!(!ids.is_empty(), "there is no such snapshot; `holdfast snapshots` lists them");
        let list = || -> Result<Vec<_>> {
            Ok(admin.snapshots()?.into_iter().filter(|listed| ids.contains(&listed.snapshot.id)).collect())
        };

        let before = list()?;
        for listed in &before {
            let id = listed.snapshot.id;
            ensure!(listed.trashed.is_none(), "snapshot {id:.8} is in the trash; undelete it first");
            if let Err(rule) = check_tags(&change.applied_to(listed.tags())) {
                bail!("cannot tag {id:.8}: {rule}");
            }
        }
        let mut changed = Vec::new();
        let ended =
            before.iter().filter(|listed| change.applied_to(listed.tags()) != listed.tags()).try_for_each(|listed| {
                let call = ChangeTags { snapshot: listed.reference(), change: change.clone() };
                let failure =
                    || format!("cannot tag {:.8}; run the command again for it and those after it", listed.snapshot.id);
                admin.call(&call).with_context(failure).map(|_| changed.push(listed))
            });
        // Those that were changed before a failure may go to the trash all the same.
        let warned = warn_of_lost_keeping(context, &admin, &changed, &change);
        ended?;
        warned.context("the tags are changed, but `holdfast policy preview` must tell whether the snapshots stay")?;

        let after = list()?;
        context.terminal.summary(Value::from_iter(after.iter().map(to_json)), after.iter().map(describe).collect())?;
        Ok(Exit::Done)
    }

    fn change(&self) -> Result<TagChange, String> {
        if !self.chosen.are_chosen() {
            return Err("name the snapshots, or choose them with --host, --tag, --before or --after".to_owned());
        }
        let split = |given: &[String]| Vec::from_iter(given.iter().flat_map(|tags| tags.split(',')).map(str::to_owned));
        let set = split(&self.set).into_iter().filter(|tag| !tag.is_empty());
        let add = Vec::from_iter(split(&self.add).into_iter().chain(set));
        check_tags(&add)?;
        // A backup can give a tag that has a comma in it.
        let remove = [split(&self.remove), self.remove.clone()].concat();
        if let Some(tag) = add.iter().find(|tag| remove.contains(tag)) {
            return Err(format!("the tag {tag} cannot be both added and removed"));
        }
        Ok(TagChange { clear: !self.set.is_empty(), remove, add })
    }
}

fn describe(listed: &ListedSnapshot) -> String {
    match listed.tags() {
        [] => format!("Snapshot {:.8} has no tags", listed.snapshot.id),
        tags => format!("Snapshot {:.8} is tagged {}", listed.snapshot.id, tags.join(",")),
    }
}

/// What the policy of one host does.
struct Keeping {
    tags: Vec<String>,
    /// The snapshots that no rule keeps.
    expiring: BTreeSet<SnapshotId>,
}

impl Keeping {
    fn of(admin: &Client, host: HostId) -> Result<Self> {
        let tags = admin.call(&GetPolicy { host: Some(host) })?.policy.tags;
        let call = |after| PreviewPolicy { host, policy: None, after };
        let verdicts =
            if tags.is_empty() { Vec::new() } else { admin.pages(call, |page| (page.verdicts, page.next))? };
        let expiring = verdicts.iter().filter(|verdict| verdict.reasons.is_empty()).map(|verdict| verdict.id).collect();
        Ok(Self { tags, expiring })
    }
}

/// `changed` has the snapshots as they were before the change.
fn warn_of_lost_keeping(
    context: &Context,
    admin: &Client,
    changed: &[&ListedSnapshot],
    change: &TagChange,
) -> Result<()> {
    let mut hosts = BTreeMap::new();
    for listed in changed {
        let keeping = match hosts.entry(listed.snapshot.host) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(Keeping::of(admin, listed.snapshot.host)?),
        };
        let (id, left) = (listed.snapshot.id, change.applied_to(listed.tags()));
        if let Some(tag) = listed.tags().iter().find(|tag| keeping.tags.contains(tag) && !left.contains(tag)) {
            let outlook = if keeping.expiring.contains(&id) {
                "no other rule does, so the next `maintain` moves it to the trash"
            } else {
                "it stays only for as long as another rule keeps it, as `holdfast policy preview` shows"
            };
            context.report.warn(format!("the tag {tag} kept snapshot {id:.8}; {outlook}"));
        }
    }
    Ok(())
}
