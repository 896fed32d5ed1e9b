//! `forget`, `undelete` and `hold`, which all name snapshots and change whether they stay.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::Client;
use holdfast_plumbing::format::{local_time, size};
use holdfast_protocol::api::{self, ListedSnapshot, MAX_NAMED_SNAPSHOTS, SnapshotRef};
use holdfast_session::select::SnapshotSpec;
use holdfast_session::vault::Vault;
use holdfast_session::{runs, trash};
use serde_json::{Value, json};

use super::maintain::what_is_left;
use super::snapshots::to_json;
use crate::args::FilterArgs;
use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
struct NamedSnapshots {
    /// The start of a snapshot's id, or `latest`
    #[arg(required = true, value_name = "ID", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse_whole))]
    snaps: Vec<SnapshotSpec>,
    #[command(flatten)]
    filter: FilterArgs,
}

impl NamedSnapshots {
    fn find(&self, vault: &Vault, admin: &Client) -> Result<BTreeSet<SnapshotRef>> {
        let all = admin.snapshots()?;
        let this_host = vault.this_host()?;
        let filter = self.filter.to_filter();
        let pick = |snap: &SnapshotSpec| Ok(snap.pick(&all, &filter, this_host)?.reference());
        self.snaps.iter().map(pick).collect()
    }

    /// Finds every snapshot before `change` touches any, and then prints each as it has become.
    fn change(
        &self,
        context: &Context,
        change: impl Fn(&Client, &[SnapshotRef]) -> Result<()>,
        describe: impl Fn(&ListedSnapshot) -> String,
    ) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        let admin = vault.writer()?;
        let named = self.find(&vault, &admin)?;
        Vec::from_iter(named.iter().copied()).chunks(MAX_NAMED_SNAPSHOTS).try_for_each(|part| change(&admin, part))?;

        let mut changed = admin.snapshots()?;
        changed.retain(|listed| named.contains(&listed.reference()));
        let line = |listed: &ListedSnapshot| format!("Snapshot {:.8} {}", listed.snapshot.id, describe(listed));
        context.terminal.summary(Value::from_iter(changed.iter().map(to_json)), changed.iter().map(line).collect())?;
        Ok(Exit::Done)
    }
}

/// Move snapshots to the trash, where they stay until their locks end
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast forget 4f2a 9c01\n  holdfast forget --now 4f2a")]
pub struct Forget {
    #[command(flatten)]
    named: NamedSnapshots,
    /// Skip the trash and free their space at once. It cannot be undone, and Object Lock does not allow it
    #[arg(long)]
    now: bool,
}

impl Forget {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.now {
            return self.remove(context);
        }
        self.named.change(
            context,
            |admin, named| Ok(admin.call(&api::Forget { snapshots: named.to_vec() }).map(drop)?),
            |listed| match listed.trash_ends {
                Some(until) => {
                    format!("is in the trash; `holdfast undelete` brings it back until {}", local_time(until))
                }
                None => "has been undeleted meanwhile".to_owned(),
            },
        )
    }

    fn remove(&self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        let admin = vault.writer()?;
        let named = Vec::from_iter(self.named.find(&vault, &admin)?);
        let freed_before = runs::maintain_before_forgetting(&admin, &named)?;
        for part in named.chunks(MAX_NAMED_SNAPSHOTS) {
            admin.call(&api::ForgetNow { snapshots: part.to_vec() })?;
        }
        let failure = "the snapshots are gone, but `holdfast maintain` must run again to free their space";
        let mut totals = runs::maintain(&admin).context(failure)?.totals;
        totals.bytes_deleted += freed_before;
        let ids = Vec::from_iter(named.iter().map(|snapshot| snapshot.id));
        let mut lines = Vec::from_iter(ids.iter().map(|id| format!("Snapshot {id:.8} is gone for good")));
        lines.push(format!("Freed {}", size(totals.bytes_deleted)));
        lines.extend(what_is_left(&totals));
        context.terminal.summary(json!({"type": "summary", "removed": ids, "totals": totals}), lines)?;
        Ok(Exit::Done)
    }
}

/// Bring snapshots back from the trash
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast snapshots --trash\n  holdfast undelete 4f2a")]
pub struct Undelete {
    #[command(flatten)]
    named: NamedSnapshots,
}

impl Undelete {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.named.snaps.iter().any(SnapshotSpec::is_latest) {
            return Err(Exit::Usage.with("`latest` is never in the trash; `holdfast snapshots --trash` lists the ids"));
        }
        let undelete = |admin: &Client, named: &[SnapshotRef]| {
            named.iter().try_for_each(|&snapshot| trash::undelete(admin, snapshot))
        };
        let back = "is listed; unless it is held, the policy may expire it after one lock period";
        self.named.change(context, undelete, |_| back.to_owned())
    }
}

/// Keep snapshots whatever the policy says, and refuse to forget them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast hold 4f2a\n  holdfast hold --release 4f2a")]
pub struct Hold {
    #[command(flatten)]
    named: NamedSnapshots,
    /// End the hold
    #[arg(long)]
    release: bool,
}

impl Hold {
    pub fn run(self, context: &Context) -> Result<Exit> {
        self.named.change(
            context,
            |admin, named| Ok(admin.call(&api::Hold { snapshots: named.to_vec(), held: !self.release }).map(drop)?),
            |listed| if listed.held { "is held" } else { "is not held" }.to_owned(),
        )
    }
}
