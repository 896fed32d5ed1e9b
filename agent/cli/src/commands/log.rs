use std::collections::BTreeMap;

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::{count, json_time, local_time};
use holdfast_plumbing::parse;
use holdfast_protocol::api::{Cause, GroupSetting, ReadLog, SnapshotRef};
use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::pushed::Audience;
use holdfast_protocol::{FrameSet, HostId, Timestamp};
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use super::host::describe_quota;
use crate::browse::is_broken_pipe;
use crate::context::Context;
use crate::exit::Exit;

/// Show who changed what in the vault, oldest first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast log\n  holdfast log --since '7d ago' --by helpdesk --json")]
pub struct Log {
    /// Only from this time on, such as 2026-03-14 or '3d ago'
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    since: Option<Timestamp>,
    /// Only what this token, host or workflow did
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Log {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self.print(context, &Vault::open(&context.session)?.admin()?) {
            Err(error) if !is_broken_pipe(&error) => Err(error.into()),
            _ => Ok(Exit::Done),
        }
    }

    fn print(&self, context: &Context, admin: &Client) -> holdfast_engine::Result<()> {
        let names = HostNames(admin.hosts()?.into_iter().map(|host| (host.id, host.name)).collect());
        let wanted =
            |entry: &Entry| Some(entry.date()) >= self.since && self.by.as_ref().is_none_or(|by| *by == entry.actor);
        let mut listing = context.terminal.listing();
        let mut after = None;
        loop {
            let page = admin.call(&ReadLog { after })?;
            for entry in page.entries.into_iter().filter(wanted) {
                let time = entry.date();
                let Entry { actor, event, .. } = entry;
                let (sentence, mut json) = names.describe(&event);
                json["time"] = json_time(time).into();
                json["by"] = json!(actor);
                json["event"] = kind(&event).into();
                listing.print(|| json, || format!("{}  {actor}: {sentence}", local_time(time)))?;
            }
            after = page.next;
            if after.is_none() {
                return listing.finish();
            }
        }
    }
}

/// The event's name as it is stored.
fn kind(event: &Event) -> String {
    match json!(event) {
        Value::Object(tagged) => tagged.keys().cloned().collect(),
        bare => bare.as_str().unwrap_or_default().to_owned(),
    }
}

fn frames_in(frames: &FrameSet) -> u64 {
    frames.iter().count() as u64
}

struct HostNames(BTreeMap<HostId, String>);

impl HostNames {
    fn host(&self, id: HostId) -> String {
        self.0.get(&id).cloned().unwrap_or_else(|| id.to_string())
    }

    /// A sentence and a JSON object. Only the fields named here are shown, so no parcel or token's digest ever is.
    fn describe(&self, event: &Event) -> (String, Value) {
        match event {
            Event::Created => ("created the vault".to_owned(), json!({})),
            Event::KeyringSet { serial, key, .. } => {
                let keys = key.map(|key| format!(", with keys up to {key}")).unwrap_or_default();
                (format!("stored keyring {serial}{keys}"), json!({"serial": serial, "key": key}))
            }
            Event::TokenAdded { name, role, .. } => {
                let sentence = format!("made the {} token {name}", role.name());
                (sentence, json!({"name": name, "role": role.name()}))
            }
            Event::TokensRevoked { name, .. } => (format!("revoked the token {name}"), json!({"name": name})),
            Event::HostAdded { host, clone_of: Some(original), .. } => (
                format!("enrolled {} as a clone of {}", host.name, self.host(*original)),
                json!({"host": host.name, "clone_of": self.host(*original)}),
            ),
            Event::HostImported { host } => {
                (format!("added the host {} for an import", host.name), json!({"host": host.name}))
            }
            Event::Imported { snapshot, time, .. } => {
                let (sentence, mut json) = self.snapshots("imported", &[*snapshot]);
                json["snapshot_time"] = json_time(*time).into();
                (format!("{sentence}, from {}", local_time(*time)), json)
            }
            Event::HostUnfrozen { host } => (format!("unfroze the host {}", host.name), json!({"host": host.name})),
            Event::HostAdded { host, invitation, replaces, .. } => {
                let mut how = invitation.map(|id| format!(" by invitation {id:.8}")).unwrap_or_default();
                if *replaces {
                    how += ", which ended its earlier tokens";
                }
                (format!("enrolled {}{how}", host.name), json!({"host": host.name, "invitation": invitation}))
            }
            Event::HostRevoked { host } => (format!("revoked the host {}", host.name), json!({"host": host.name})),
            Event::HostRetired { host, until } => (
                format!("retired {}, keeping its snapshots until {}", host.name, local_time(*until)),
                json!({"host": host.name, "kept_until": json_time(*until)}),
            ),
            Event::Invited { proof, expires, name, uses, .. } => {
                let whom = name.clone().unwrap_or_else(|| count((*uses).into(), "machine"));
                let sentence = format!("made invitation {proof:.8} for {whom}, until {}", local_time(*expires));
                (sentence, json!({"invitation": proof, "name": name, "uses": uses, "expires": json_time(*expires)}))
            }
            Event::InvitationRevoked { proof } => {
                (format!("revoked invitation {proof:.8}"), json!({"invitation": proof}))
            }
            Event::QuotaSet { host, quota } => {
                let to = quota.map(|quota| format!(" to {} a day", describe_quota(quota)));
                self.setting("quota", *host, to, json!(quota))
            }
            Event::PolicySet { host, policy } => {
                self.setting("policy", *host, policy.as_ref().map(|_| String::new()), json!(policy))
            }
            Event::GroupCreated { group } => {
                (format!("created the group {}", group.name), json!({"group": group.name}))
            }
            Event::GroupRemoved { group } => {
                (format!("removed the group {}", group.name), json!({"group": group.name}))
            }
            Event::GroupSet { group, setting } => {
                let (what, value) = match setting {
                    GroupSetting::Policy(policy) => ("policy", json!(policy)),
                    GroupSetting::Quota(quota) => ("quota", json!(quota)),
                    GroupSetting::AlertRules(rules) => ("thresholds", json!(rules)),
                };
                let verb = if value.is_null() { "reset" } else { "set" };
                (format!("{verb} the {what} of the group {}", group.name), json!({"group": group.name, what: value}))
            }
            Event::HostMoved { host, group, kept_policy, .. } => {
                let group = group.as_ref().map(|group| &group.name);
                let place = group.map_or_else(|| "no group".to_owned(), |group| format!("the group {group}"));
                let kept = if kept_policy.is_some() { ", with a policy of its own" } else { "" };
                let json = json!({"host": host.name, "group": group, "policy": kept_policy});
                (format!("put {} in {place}{kept}", host.name), json)
            }
            Event::PlacementSigned { placement } => {
                (format!("signed the move of {} again", placement.host.name), json!({"host": placement.host.name}))
            }
            Event::JobsPushed { jobs } => {
                let version = jobs.version.number;
                let json = match &jobs.audience {
                    Audience::Host(host) => json!({"host": host.name, "version": version}),
                    Audience::Group(group) => json!({"group": group.name, "version": version}),
                };
                (format!("pushed version {version} of the jobs of {}", jobs.audience), json)
            }
            Event::Suspected { host, frames } => (
                format!("quarantined {} that {} uploaded", count(frames_in(frames), "frame"), host.name),
                json!({"host": host.name, "frames": frames_in(frames)}),
            ),
            Event::Judged { frames, damaged } => (
                format!("found {} {}", count(frames_in(frames), "frame"), if *damaged { "damaged" } else { "sound" }),
                json!({"frames": frames_in(frames), "damaged": damaged}),
            ),
            Event::TicketIssued { ticket, name, snapshot, expires } => {
                let (sentence, mut json) = self.snapshots(&format!("made ticket {ticket:.8} for"), &[*snapshot]);
                json["ticket"] = json!(ticket);
                json["name"] = json!(name);
                json["expires"] = json_time(*expires).into();
                (sentence, json)
            }
            Event::Restocked { packs } => {
                (format!("stored {} again", count(packs.len() as u64, "pack")), json!({"packs": packs.len()}))
            }
            Event::TicketUsed { ticket } => ("downloaded".to_owned(), json!({"ticket": ticket})),
            Event::TicketRevoked { ticket } => (format!("revoked ticket {ticket:.8}"), json!({"ticket": ticket})),
            Event::Held { snapshots, held, .. } => {
                let (sentence, mut json) = self.snapshots(if *held { "held" } else { "released" }, snapshots);
                json["held"] = (*held).into();
                (sentence, json)
            }
            Event::Tagged { snapshot, tags, .. } => {
                let verb = if tags.is_empty() { "removed all tags from" } else { "set the tags of" };
                let (sentence, mut json) = self.snapshots(verb, &[*snapshot]);
                json["tags"] = json!(tags);
                (if tags.is_empty() { sentence } else { format!("{sentence} to {}", tags.join(",")) }, json)
            }
            Event::Rewrote { host, rewrite } => (
                format!("held the earlier snapshots of {}, which {}", host.name, Cause::Rewrite(*rewrite)),
                json!({"host": host.name, "snapshot": rewrite.snapshot, "baseline": rewrite.baseline}),
            ),
            Event::Collapsed { host, collapse } => (
                format!("held the earlier snapshots of {}, which {}", host.name, Cause::Collapse(*collapse)),
                json!({"host": host.name, "snapshot": collapse.snapshot, "baseline": collapse.baseline}),
            ),
            Event::Released { host } => {
                (format!("released the alert of {}", self.host(*host)), json!({"host": self.host(*host)}))
            }
            Event::AlertRulesSet { host, rules } => {
                self.setting("thresholds", *host, rules.map(|_| String::new()), json!(rules))
            }
            Event::JobUnwatched { host, job } => (
                format!("stopped watching the job {job} of {}", self.host(*host)),
                json!({"host": self.host(*host), "job": job}),
            ),
            Event::Drilled { kind, snapshots } => (
                format!("read back {} in a restore drill", count(*snapshots, "snapshot")),
                json!({"kind": kind, "snapshots_read": snapshots}),
            ),
            Event::Forgotten { snapshots } => self.snapshots("forgot", snapshots),
            Event::PurgeBegun { mark } => (format!("began purge {mark:.8}"), json!({"purge": mark})),
            Event::PurgeCompleted { mark } => (format!("completed purge {mark:.8}"), json!({"purge": mark})),
            Event::Replaced { snapshot, by, .. } => {
                let (sentence, mut json) = self.snapshots("purged paths from", &[*snapshot]);
                json["replacement"] = json!(by);
                (format!("{sentence}, which became {by:.8}"), json)
            }
            Event::Revised { packs } => {
                (format!("revised {}", count(packs.len() as u64, "pack")), json!({"packs": packs.len()}))
            }
            other => self.snapshots(&kind(other).replace('_', " "), other.snapshots()),
        }
    }

    /// `to` is `None` for a setting that is inherited again.
    fn setting(&self, what: &str, host: Option<HostId>, to: Option<String>, value: Value) -> (String, Value) {
        let host = host.map(|host| self.host(host));
        let verb = if to.is_some() { "set" } else { "reset" };
        let whose = host.as_deref().unwrap_or("the vault");
        (format!("{verb} the {what} of {whose}{}", to.unwrap_or_default()), json!({"host": host, what: value}))
    }

    fn snapshots(&self, verb: &str, snapshots: &[SnapshotRef]) -> (String, Value) {
        let named = snapshots.iter().map(|at| format!(" {:.8} of {}", at.id, self.host(at.host)));
        let listed = snapshots.iter().map(|at| json!({"id": at.id, "host": self.host(at.host)}));
        let json = if snapshots.is_empty() { json!({}) } else { json!({"snapshots": Value::from_iter(listed)}) };
        (format!("{verb}{}", Vec::from_iter(named).join(",")), json)
    }
}
