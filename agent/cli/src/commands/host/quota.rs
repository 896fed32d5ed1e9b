//! Quotas as they are typed and shown.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::{count, size};
use holdfast_plumbing::parse;
use holdfast_protocol::api::{self, GetQuota, GroupInfo, GroupSetting, HostInfo, QuotaInForce, SetGroup, SetQuota};
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts};
use serde_json::json;

use crate::context::Context;

/// Show or change how much each host may add in a day
#[derive(clap::Args)]
#[command(after_help = "A day begins at 00:00 UTC. A limit that is not given stays as it is.\n\n\
                        Examples:\n  holdfast host quota --upload 200GiB --snapshots 48\n  \
                        holdfast host quota file-server --upload off\n  holdfast host quota --group laptops --upload 50GiB\n  \
                        holdfast host quota file-server --reset")]
pub struct Quota {
    /// This host's quota, instead of the one that the vault gives each host
    host: Option<String>,
    /// The quota of each host in this group
    #[arg(long, value_name = "NAME", conflicts_with = "host")]
    group: Option<String>,
    /// The most bytes uploaded in a day, after dedup and compression, or `off`
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| limit(text, parse::size))]
    upload: Option<Limit>,
    /// The most snapshots in a day, or `off`
    #[arg(long, value_name = "N", value_parser = |text: &str| limit(text, number))]
    snapshots: Option<Limit>,
    /// Make the host or the group inherit its quota again, or the vault have none
    #[arg(long, conflicts_with_all = ["upload", "snapshots"])]
    reset: bool,
}

#[derive(Clone, Copy)]
struct Limit(Option<u64>);

fn number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "expected a whole number, or off".to_owned())
}

/// Other tools take 0 for no limit, and here it would stop every backup.
fn limit(text: &str, parse: fn(&str) -> Result<u64, String>) -> Result<Limit, String> {
    match text.trim() {
        text if text.eq_ignore_ascii_case("off") => Ok(Limit(None)),
        text => match parse(text)? {
            0 => Err("that would stop every backup; for no limit, write off".to_owned()),
            most => Ok(Limit(Some(most))),
        },
    }
}

impl Quota {
    pub fn run(self, context: &Context, vault: &Vault) -> Result<()> {
        let sets = self.upload.is_some() || self.snapshots.is_some();
        let client = if sets || self.reset { vault.writer()? } else { vault.lister()? };
        if let Some(group) = &self.group {
            return self.run_for_group(context, &client, group);
        }
        let host = self.host.as_ref().map(|name| hosts::find(&client, name)).transpose()?;
        let get = GetQuota { host: host.as_ref().map(|host| host.id) };
        if sets {
            let quota = self.applied_to(client.call(&get)?.quota);
            client.call(&SetQuota { host: get.host, quota: Some(quota) })?;
        } else if self.reset {
            client.call(&SetQuota { host: get.host, quota: None })?;
        }
        show(context, host, client.call(&get)?)
    }

    fn run_for_group(&self, context: &Context, client: &Client, name: &str) -> Result<()> {
        let GroupInfo { group, quota: mut own, .. } = groups::find(client, name)?;
        let of_vault = client.call(&GetQuota { host: None })?.quota;
        if self.upload.is_some() || self.snapshots.is_some() || self.reset {
            own = (!self.reset).then(|| self.applied_to(own.unwrap_or(of_vault)));
            client.call(&SetGroup { group: group.id, setting: GroupSetting::Quota(own) })?;
        }
        let quota = own.unwrap_or(of_vault);
        let whose = if own.is_none() { "follows the vault" } else { "has a quota of its own" };
        let line = format!("The group {name} {whose}. Each of its hosts may add, in a day: {}", describe(quota));
        let json = json!({"group": name, "inherited": own.is_none(), "quota": quota});
        context.terminal.result(json, [line].into_iter().chain(room_at_first(quota)))
    }

    /// An upload limit that someone has chosen holds from a host's first byte.
    fn applied_to(&self, before: api::Quota) -> api::Quota {
        api::Quota {
            upload_bytes: self.upload.map_or(before.upload_bytes, |limit| limit.0),
            snapshots: self.snapshots.map_or(before.snapshots, |limit| limit.0),
            first_upload_bytes: before.first_upload_bytes.filter(|_| self.upload.is_none()),
        }
    }
}

fn room_at_first(quota: api::Quota) -> Option<String> {
    quota
        .first_upload_bytes
        .map(|bytes| format!("The upload limit applies once a host has uploaded {} in all", size(bytes)))
}

fn show(context: &Context, host: Option<HostInfo>, found: QuotaInForce) -> Result<()> {
    let QuotaInForce { quota, inherited, group, used_upload_bytes, used_snapshots } = found;
    let mut json = json!({"host": host.as_ref().map(|host| &host.name), "inherited": inherited, "quota": quota});
    let Some(host) = host else {
        let line = format!("Each host may add, in a day: {}", describe(quota));
        return context.terminal.result(json, [line].into_iter().chain(room_at_first(quota)));
    };
    json["group"] = json!(group);
    json["used"] = json!({"upload_bytes": used_upload_bytes, "snapshots": used_snapshots});
    let whose = match group {
        Some(group) => format!("follows the group {group}"),
        None if inherited => "follows the vault".to_owned(),
        None => "has a quota of its own".to_owned(),
    };
    let mut lines = vec![format!("{} {whose}. It may add, in a day: {}", host.name, describe(quota))];
    lines.extend(room_at_first(quota));
    lines.push(format!("Since 00:00 UTC: {} and {}", size(used_upload_bytes), count(used_snapshots, "snapshot")));
    context.terminal.result(json, lines)
}

pub fn describe(api::Quota { upload_bytes, snapshots, .. }: api::Quota) -> String {
    let bytes = upload_bytes.map_or_else(|| "any amount of data".to_owned(), size);
    format!("{bytes} and {}", snapshots.map_or_else(|| "any number of snapshots".to_owned(), |n| count(n, "snapshot")))
}
