//! Status and alerts. The calls that read write nothing, and read no snapshot and no pack.

use holdfast_protocol::api::{
    AlertPage, AlertRulesInForce, DeepEstimate, Done, Drill, FreeUnclaimed, GetAlertRules, GetGrowth, GetStatus,
    HostStatus, ListAlerts, RecordDrill, RecordEstimate, ReleaseAlert, SetAlertRules, StatusPage, TrustClock,
    VaultCounts, VaultStatus,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::{Bytes, Seconds, Timestamp};

use crate::api::paging::page;
use crate::base::error::{Result, bad_request};
use crate::base::ports::Page;
use crate::nouns::{clock, hosts, log, reach};
use crate::rules::alerts::WatchedHost;
use crate::rules::{alerts, retention};
use crate::storage::rows::{GrowthRow, HostRow, HostStatusRow, LastRunsRow, TokenRow, UsageRow};
use crate::storage::{Key, Vault, transact};

/// Log entries stay for good, so drills get no more than one in this period.
const DRILL_LOGGED_EVERY: Seconds = Seconds::hours(1);
/// A page of hosts ends early if their jobs and alerts take more than this, which leaves room in the largest reply.
const PAGE_BYTES: usize = 3 << 20;

/// A page of the hosts in the caller's reach, with their alerts as of now, whether or not a check has run.
fn reviewed(
    vault: &Vault,
    who: &TokenRow,
    now: Timestamp,
    after: Option<Bytes>,
) -> Result<Page<(WatchedHost, HostStatusRow), Bytes>> {
    let mut page = page::<HostRow>(vault, &[], after)?;
    page.items.retain(|(id, row)| reach::may_watch_host(who, *id, row));
    let mut rows = alerts::status_rows(vault, page.items)?;
    for (watched, row) in &mut rows {
        alerts::review(row, watched, now);
    }
    let mut next = page.next;
    let mut bytes = 0;
    let fitting = rows.iter().take_while(|(watched, row)| {
        bytes += reply_bytes(watched, row);
        bytes <= PAGE_BYTES
    });
    let fitting = fitting.count().max(1);
    if fitting < rows.len() {
        rows.truncate(fitting);
        next = rows.last().map(|(watched, _)| watched.host.id.sort());
    }
    Ok(Page { items: rows, next: next.map(Bytes) })
}

/// About how much a host takes in a reply, and never much less.
fn reply_bytes(watched: &WatchedHost, row: &HostStatusRow) -> usize {
    let state = (!watched.active).then_some(watched.state);
    let json = serde_json::to_vec(&(&watched.host, state, &row.backups, &row.alerts, &row.jobs, &row.drills));
    json.map_or(0, |json| json.len()) + 150 + 50 * row.jobs.len()
}

pub fn status(vault: &Vault, who: &TokenRow, GetStatus { after }: GetStatus) -> Result<StatusPage> {
    let clock = clock::read(vault)?;
    let Page { items: rows, next } = reviewed(vault, who, clock.date(), after)?;
    let mut usage = vault.get_many::<UsageRow>(rows.iter().map(|(watched, _)| watched.host.id))?;
    let last_runs = vault.get::<LastRunsRow>(&())?.unwrap_or_default();
    let host = |(watched, row): (WatchedHost, HostStatusRow)| {
        let usage = usage.remove(&watched.host.id).unwrap_or_default();
        let status = alerts::host_status(watched, &row, &last_runs, clock.date());
        HostStatus { uploaded_bytes: usage.bytes, uploaded_packs: usage.packs, ..status }
    };
    let hosts = rows.into_iter().map(host).collect();
    let mut status = alerts::vault_status(vault, &last_runs, &clock)?;
    if who.role.reach().is_some() {
        // Damage and failed upkeep put its own snapshots at risk. The rest tells of other people and their data.
        status = VaultStatus { drill: None, census: None, deep_estimate: None, disk: None, delivery: None, ..status };
    }
    Ok(StatusPage { vault: status, hosts, next })
}

pub fn free_unclaimed(vault: &Vault, _: &TokenRow, _: FreeUnclaimed) -> Result<Done> {
    retention::end_recovery_grace(vault)?;
    Ok(Done {})
}

pub fn trust_clock(vault: &Vault, _: &TokenRow, _: TrustClock) -> Result<Done> {
    clock::trust(vault)?;
    Ok(Done {})
}

pub fn growth(vault: &Vault, _: &TokenRow, _: GetGrowth) -> Result<Vec<VaultCounts>> {
    Ok(vault.get::<GrowthRow>(&())?.unwrap_or_default().days)
}

pub fn record_drill(vault: &Vault, who: &TokenRow, RecordDrill { kind, snapshots }: RecordDrill) -> Result<Done> {
    if snapshots == 0 {
        return Err(bad_request("a drill reads at least one snapshot"));
    }
    log::transact_and_flush(vault, |tx| {
        let last_runs = tx.get::<LastRunsRow>(&())?.unwrap_or_default();
        let time = vault.now();
        if last_runs.drill_logged.is_none_or(|logged| logged + DRILL_LOGGED_EVERY <= time) {
            alerts::log_and_apply(tx, &who.name, Event::Drilled { kind, snapshots })?;
            return Ok(Done {});
        }
        tx.put(&(), &LastRunsRow { drill: Some(Drill { time, by: who.name.clone(), kind, snapshots }), ..last_runs });
        Ok(Done {})
    })
}

pub fn record_estimate(vault: &Vault, _: &TokenRow, RecordEstimate { bytes }: RecordEstimate) -> Result<Done> {
    transact(vault, |tx| {
        let last_runs = tx.get::<LastRunsRow>(&())?.unwrap_or_default();
        tx.put(&(), &LastRunsRow { deep_estimate: Some(DeepEstimate { time: vault.now(), bytes }), ..last_runs });
        Ok(Done {})
    })
}

pub fn list_alerts(vault: &Vault, who: &TokenRow, ListAlerts { ended, after }: ListAlerts) -> Result<AlertPage> {
    let Page { items: rows, next } = reviewed(vault, who, clock::date(vault)?, after)?;
    let alerts = rows.into_iter().flat_map(|(_, row)| row.alerts).map(|raised| raised.alert);
    Ok(AlertPage { alerts: alerts.filter(|alert| ended || alert.ended.is_none()).collect(), next })
}

pub fn release_alert(vault: &Vault, who: &TokenRow, ReleaseAlert { host }: ReleaseAlert) -> Result<Done> {
    hosts::check_exists(vault, Some(host))?;
    log::transact_and_flush(vault, |tx| {
        if tx.get::<HostStatusRow>(&host)?.is_some_and(|row| row.holds_before().is_some()) {
            alerts::log_and_apply(tx, &who.name, Event::Released { host })?;
        }
        Ok(Done {})
    })
}

pub fn alert_rules(vault: &Vault, _: &TokenRow, GetAlertRules { host }: GetAlertRules) -> Result<AlertRulesInForce> {
    hosts::check_exists(vault, host)?;
    let host = host.unwrap_or_default();
    alerts::rules_in_force(vault, host, &alerts::status_row(vault, host)?)
}

pub fn set_alert_rules(vault: &Vault, who: &TokenRow, SetAlertRules { host, rules }: SetAlertRules) -> Result<Done> {
    if let Some(rules) = &rules {
        rules.check().map_err(bad_request)?;
    }
    hosts::check_exists(vault, host)?;
    log::transact_and_flush(vault, |tx| {
        if tx.get::<HostStatusRow>(&host.unwrap_or_default())?.and_then(|row| row.rules) != rules {
            alerts::log_and_apply(tx, &who.name, Event::AlertRulesSet { host, rules })?;
        }
        Ok(Done {})
    })
}
