//! The thresholds as they are typed and shown.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::{count, size};
use holdfast_plumbing::parse;
use holdfast_protocol::api::{AlertRules, AlertRulesInForce, GetAlertRules, GroupSetting, SetAlertRules, SetGroup};
use holdfast_protocol::{HostId, Seconds};
use holdfast_session::vault::Vault;
use holdfast_session::{groups, hosts};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

#[derive(clap::Args)]
pub struct Scope {
    /// This host's thresholds, instead of the vault's
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The thresholds of each host in this group that has none of its own
    #[arg(long, value_name = "NAME", conflicts_with = "host")]
    group: Option<String>,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Thresholds {
    /// How long a host may go without a backup, or `off`, with which its jobs may be late too
    #[arg(long, value_name = "PERIOD", value_parser = |text: &str| or_off(text, parse::period))]
    overdue: Option<Seconds>,
    /// How late a scheduled job may be, or `auto` to go by its schedule
    #[arg(long, value_name = "PERIOD", value_parser = lateness)]
    late: Option<Lateness>,
    /// How many failed runs of a job in a row raise an alert, or `off`
    #[arg(long, value_name = "N", value_parser = |text: &str| or_off(text, number))]
    failing: Option<u32>,
    /// How many incomplete backups in a row raise an alert, or `off`
    #[arg(long, value_name = "N", value_parser = |text: &str| or_off(text, number))]
    incomplete: Option<u32>,
    /// How much of a source must be replaced by bytes that do not compress, or `off`
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| or_off(text, share))]
    rewrite: Option<u8>,
    /// The least that counts as a rewrite
    #[arg(long, value_name = "SIZE", value_parser = parse::size::<u64>)]
    rewrite_min: Option<u64>,
    /// New bytes do not compress if they keep this much of their size. With `off`, all new bytes count
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| or_off(text, share))]
    incompressible: Option<u8>,
    /// How much of a source's files or bytes must go at once to count as a collapse, or `off`
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| or_off(text, share))]
    collapse: Option<u8>,
}

#[derive(Clone, Copy, PartialEq)]
struct Lateness(Option<Seconds>);

fn lateness(text: &str) -> Result<Lateness, String> {
    let given = Some(text.trim()).filter(|text| !text.eq_ignore_ascii_case("auto"));
    given.map(parse::period).transpose().map(Lateness)
}

fn or_off<T: Default>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<T, String> {
    if text.trim().eq_ignore_ascii_case("off") { Ok(T::default()) } else { parse(text.trim()) }
}

fn number(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| "expected a number of backups, or `off`".to_owned())
}

/// 0% would seem to mean "always", and is stored as "off".
fn share(text: &str) -> Result<u8, String> {
    let percent = text.trim_end_matches('%').trim().parse().ok().filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| "expected a whole percentage from 1% to 100%, or `off`".to_owned())
}

impl Thresholds {
    fn applied_to(&self, old: AlertRules) -> AlertRules {
        AlertRules {
            overdue: self.overdue.unwrap_or(old.overdue),
            late: self.late.map_or(old.late, |late| late.0),
            failing: self.failing.unwrap_or(old.failing),
            incomplete: self.incomplete.unwrap_or(old.incomplete),
            rewrite_percent: self.rewrite.unwrap_or(old.rewrite_percent),
            rewrite_bytes: self.rewrite_min.unwrap_or(old.rewrite_bytes),
            incompressible_percent: self.incompressible.unwrap_or(old.incompressible_percent),
            collapse_percent: self.collapse.unwrap_or(old.collapse_percent),
        }
    }
}

impl Scope {
    fn host(&self, client: &Client) -> Result<Option<HostId>> {
        self.host.as_ref().map(|name| Ok(hosts::find(client, name)?.id)).transpose()
    }

    /// With no thresholds, it goes back to inheriting.
    pub fn change(&self, context: &Context, vault: &Vault, thresholds: Option<Thresholds>) -> Result<()> {
        if thresholds == Some(Thresholds::default()) {
            return Err(Exit::Usage.with("give a threshold to change, such as --overdue 7d"));
        }
        let admin = vault.writer()?;
        let old = self.in_force(&admin)?.rules;
        let rules = thresholds.map(|thresholds| thresholds.applied_to(old));
        match &self.group {
            Some(name) => {
                let group = groups::find(&admin, name)?.group.id;
                admin.call(&SetGroup { group, setting: GroupSetting::AlertRules(rules) })?;
            }
            None => {
                admin.call(&SetAlertRules { host: self.host(&admin)?, rules })?;
            }
        }
        self.show(context, &admin)
    }

    fn in_force(&self, client: &Client) -> Result<AlertRulesInForce> {
        let found = client.call(&GetAlertRules { host: self.host(client)? })?;
        let Some(name) = &self.group else { return Ok(found) };
        let own = groups::find(client, name)?.alert_rules;
        Ok(AlertRulesInForce { rules: own.unwrap_or(found.rules), inherited: own.is_none(), group: Some(name.clone()) })
    }

    pub fn show(&self, context: &Context, client: &Client) -> Result<()> {
        let AlertRulesInForce { rules, inherited, group } = self.in_force(client)?;
        let heading = match (&self.host, &group, inherited) {
            (None, None, true) => "The vault has the default thresholds:".to_owned(),
            (None, None, false) => "The vault's thresholds:".to_owned(),
            (None, Some(group), true) => format!("The group {group} follows the vault:"),
            (None, Some(group), false) => format!("The group {group} has thresholds of its own:"),
            (Some(host), Some(group), _) => format!("{host} follows the group {group}:"),
            (Some(host), None, true) => format!("{host} follows the vault:"),
            (Some(host), None, false) => format!("{host} has thresholds of its own:"),
        };
        let json = json!({"host": self.host, "group": group, "inherited": inherited, "rules": rules});
        context.terminal.result(json, [heading].into_iter().chain(describe(rules)))
    }
}

fn describe(rules: AlertRules) -> Vec<String> {
    let bytes = match rules.incompressible_percent {
        0 => "any new bytes".to_owned(),
        percent => format!("bytes that keep {percent}% of their size when compressed"),
    };
    let percent = rules.rewrite_percent;
    let least = size(rules.rewrite_bytes);
    let late = rules.late.map_or("more than its schedule allows".to_owned(), |late| late.to_string());
    let rows = [
        ("overdue", rules.overdue.0 > 0, format!("no backup for {}", rules.overdue)),
        ("late", rules.overdue.0 > 0, format!("a job is late by {late}")),
        ("failing", rules.failing > 0, format!("{} of a job in a row", count(rules.failing.into(), "failed run"))),
        ("incomplete", rules.incomplete > 0, format!("{} in a row", count(rules.incomplete.into(), "backup"))),
        ("rewrite", percent > 0, format!("{percent}% of a source, and at least {least}, replaced by {bytes}")),
        ("collapse", rules.collapse_percent > 0, format!("{}% of a source gone at once", rules.collapse_percent)),
    ];
    table(&rows.map(|(name, on, rule)| vec![format!("  {name}"), if on { rule } else { "off".to_owned() }]))
}
