//! The scheduled check, which raises what is due and sends what has not been sent.
//!
//! An alert is marked for a channel only after the channel has taken it, so it arrives at least once.

use holdfast_protocol::api::{Cause, ErrorCode};
use holdfast_protocol::fleet::Fleet;
use holdfast_protocol::{HostId, Timestamp};

use super::channels::{Channel, Sender};
use super::notice::Notice;
use super::review::{WatchedHost, review, status_rows};
use super::status::{host_status, vault_status};
use super::vault_problems;
use crate::base::error::Result;
use crate::nouns::{clock, vaults};
use crate::storage::rows::{HostRow, HostStatusRow, LastRunsRow, RaisedAlert};
use crate::storage::{Store, Vault, transact};

/// With the longest names, a message still stays under 48 KiB.
const ALERTS_PER_NOTICE: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchReport {
    pub hosts: u64,
    pub overdue_hosts: u64,
    pub open_alerts: u64,
    /// What is wrong with the vaults as a whole.
    pub problems: u64,
    /// Vaults that could not be checked, and channels that failed. The next check tries again.
    pub failures: Vec<String>,
    /// Those of the failures that left a vault unchecked.
    pub unchecked: Vec<String>,
}

impl WatchReport {
    pub fn of_unchecked(cause: String) -> Self {
        Self { failures: vec![cause.clone()], unchecked: vec![cause], ..Self::default() }
    }

    pub fn add_channel_failure(&mut self, channel: &str, cause: &str) {
        self.failures.push(format!("cannot send alerts to the {channel}: {cause}"));
    }

    pub fn is_all_well(&self) -> bool {
        self.open_alerts == 0 && self.problems == 0 && self.failures.is_empty()
    }
}

struct Check<'a> {
    sender: Sender<'a>,
    report: WatchReport,
}

/// Checks every vault. Call it every few minutes.
pub fn watch(store: &Store, channels: &[&dyn Channel]) -> WatchReport {
    let ids = match vaults::registered(store) {
        Ok(ids) => ids,
        Err(error) => return WatchReport::of_unchecked(format!("cannot list the vaults: {error}")),
    };
    let mut check = Check { sender: Sender::new(channels), report: WatchReport::default() };
    for id in ids {
        // A creation that was cut off leaves a vault registered, and nothing more.
        match Vault::open(&store.for_vault(id)).and_then(|vault| check.vault(&vault)) {
            Err(error) if error.code != ErrorCode::NoVault => {
                check.report.unchecked.push(format!("cannot check vault {id}: {error}"))
            }
            _ => {}
        }
    }
    let Check { sender, mut report } = check;
    report.failures.clone_from(&report.unchecked);
    for (channel, cause) in &sender.failures {
        report.add_channel_failure(channel, cause);
    }
    report
}

impl Check<'_> {
    fn vault(&mut self, vault: &Vault) -> Result<()> {
        let clock = clock::read(vault)?;
        let last_runs = vault.get::<LastRunsRow>(&())?.unwrap_or_default();
        let mut waiting = Vec::new();
        let mut hosts = Vec::new();
        let mut after = None;
        loop {
            let page = vault.page::<HostRow>(&[], &[], after.as_deref(), 1000)?;
            for (watched, row) in review_all(vault, page.items, clock.date())? {
                self.report.hosts += 1;
                self.report.overdue_hosts += u64::from(row.is_overdue());
                self.report.open_alerts += row.open_alerts().count() as u64;
                hosts.push(host_status(watched, &row, &last_runs, clock.date()));
                waiting.extend(row.alerts.into_iter().filter(|raised| raised.alert.delivered.is_none()));
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        waiting.sort_by_key(|raised| raised.alert.cause.kind() != Cause::REWRITE);
        waiting.chunks_mut(ALERTS_PER_NOTICE).try_for_each(|batch| self.deliver(vault, batch))?;
        let fleet = Fleet { vault: vault_status(vault, &last_runs, &clock)?, hosts };
        self.report.problems += vault_problems::send(vault, fleet, &last_runs, &mut self.sender)?;
        Ok(())
    }

    fn deliver(&mut self, store: &Store, batch: &mut [RaisedAlert]) -> Result<()> {
        let before = batch.to_vec();
        let channels = self.sender.channels();
        for channel in channels {
            let name = channel.name();
            let unsent: Vec<_> = batch.iter_mut().filter(|raised| !raised.has_reached(name)).collect();
            let alerts = unsent.iter().map(|raised| raised.alert.clone()).collect();
            if !unsent.is_empty() && self.sender.send(*channel, &Notice::of_alerts(store.id, alerts)) {
                for raised in unsent {
                    raised.sent.push(name.to_owned());
                }
            }
        }
        for raised in batch.iter_mut().filter(|raised| !raised.sent.is_empty()) {
            let all = channels.iter().all(|channel| raised.has_reached(channel.name()));
            raised.alert.delivered = all.then(|| store.now());
        }
        let changed: Vec<_> = batch.iter().zip(before).filter(|(now, before)| *now != before).collect();
        store.map_parallel(&changed, |(raised, _)| record_sent(store, raised))?;
        Ok(())
    }
}

/// Raises and ends the hosts' alerts, and returns their rows. It writes only those that change.
fn review_all(
    store: &Store,
    hosts: Vec<(HostId, HostRow)>,
    now: Timestamp,
) -> Result<Vec<(WatchedHost, HostStatusRow)>> {
    let reviewed = |report: &WatchedHost, mut row: HostStatusRow| {
        review(&mut row, report, now);
        row
    };
    let stored = status_rows(store, hosts)?;
    let rows = store.map_parallel(&stored, |(report, row)| {
        if reviewed(report, row.clone()) == *row {
            return Ok(row.clone());
        }
        transact(store, |tx| {
            let row = reviewed(report, tx.get(&report.host.id)?.unwrap_or_default());
            tx.put(&report.host.id, &row);
            Ok(row)
        })
    })?;
    Ok(stored.into_iter().map(|(watched, _)| watched).zip(rows).collect())
}

fn record_sent(store: &Store, RaisedAlert { alert, sent }: &RaisedAlert) -> Result<()> {
    let note = |row: &mut HostStatusRow| {
        for raised in row.alerts.iter_mut().filter(|raised| raised.alert.is_same(alert)) {
            raised.sent = sent.clone();
            raised.alert.delivered = raised.alert.delivered.or(alert.delivered);
        }
    };
    transact(store, |tx| tx.edit(&alert.host.id, note))?;
    Ok(())
}
