//! The scheduled check, which raises what is due and sends what has not been sent.
//!
//! An alert is marked for a channel only after the channel has taken it, so it arrives at least once.

use std::collections::BTreeSet;

use holdfast_protocol::api::{Cause, ChannelTested, ErrorCode};
use holdfast_protocol::{HostId, VaultId};

use super::notice::Notice;
use super::review::{WatchedHost, review, status_rows};
use crate::base::error::Result;
use crate::nouns::{clock, vaults};
use crate::storage::rows::{HostRow, HostStatusRow, RaisedAlert};
use crate::storage::{Store, Vault, transact};

/// With the longest names, a message still stays under 48 KiB.
const ALERTS_PER_NOTICE: usize = 50;

/// Somewhere to send alerts.
pub trait Channel: Send + Sync {
    /// The name is stored with each alert that the channel has taken.
    fn name(&self) -> &str;

    /// The error is logged, so it must hold no secret.
    fn send(&self, notice: &Notice) -> std::result::Result<(), String>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchReport {
    pub hosts: u64,
    pub overdue_hosts: u64,
    pub open_alerts: u64,
    /// Vaults that could not be checked, and channels that failed. The next check tries again.
    pub failures: Vec<String>,
}

struct Check<'a> {
    channels: &'a [&'a dyn Channel],
    /// The channels that have failed in this check. They are not tried again until the next.
    down: BTreeSet<&'a str>,
    report: WatchReport,
}

/// Checks every vault. Call it every few minutes.
pub fn watch(store: &Store, channels: &[&dyn Channel]) -> WatchReport {
    let mut check = Check { channels, down: BTreeSet::new(), report: WatchReport::default() };
    let ids = vaults::registered(store).unwrap_or_else(|error| {
        check.report.failures.push(format!("cannot list the vaults: {error}"));
        Vec::new()
    });
    for id in ids {
        // A creation that was cut off leaves a vault registered, and nothing more.
        match Vault::open(&store.for_vault(id)).and_then(|vault| check.vault(&vault)) {
            Err(error) if error.code != ErrorCode::NoVault => {
                check.report.failures.push(format!("cannot check vault {id}: {error}"))
            }
            _ => {}
        }
    }
    check.report
}

/// Sends each channel a test message, in the name of a scratch vault.
pub fn test_channels(vault: VaultId, channels: &[&dyn Channel]) -> Vec<ChannelTested> {
    let notice = Notice { vault, alerts: Vec::new() };
    let test = |channel: &&dyn Channel| ChannelTested {
        channel: channel.name().to_owned(),
        error: channel.send(&notice).err(),
    };
    channels.iter().map(test).collect()
}

impl Check<'_> {
    fn vault(&mut self, store: &Store) -> Result<()> {
        let mut waiting = Vec::new();
        let mut after = None;
        loop {
            let page = store.page::<HostRow>(&[], &[], after.as_deref(), 1000)?;
            for row in review_all(store, page.items)? {
                self.report.hosts += 1;
                self.report.overdue_hosts += u64::from(row.is_overdue());
                self.report.open_alerts += row.open_alerts().count() as u64;
                waiting.extend(row.alerts.into_iter().filter(|raised| raised.alert.delivered.is_none()));
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        waiting.sort_by_key(|raised| raised.alert.cause.kind() != Cause::REWRITE);
        waiting.chunks_mut(ALERTS_PER_NOTICE).try_for_each(|batch| self.deliver(store, batch))
    }

    fn deliver(&mut self, store: &Store, batch: &mut [RaisedAlert]) -> Result<()> {
        let before = batch.to_vec();
        for channel in self.channels {
            let name = channel.name();
            let unsent: Vec<_> = batch.iter_mut().filter(|raised| !raised.has_reached(name)).collect();
            if unsent.is_empty() || self.down.contains(name) {
                continue;
            }
            let alerts = unsent.iter().map(|raised| raised.alert.clone()).collect();
            match channel.send(&Notice { vault: store.id, alerts }) {
                Ok(()) => {
                    for raised in unsent {
                        raised.sent.push(name.to_owned());
                    }
                }
                Err(cause) => {
                    self.down.insert(name);
                    self.report.failures.push(format!("cannot send alerts to the {name}: {cause}"));
                }
            }
        }
        for raised in batch.iter_mut().filter(|raised| !raised.sent.is_empty()) {
            let all = self.channels.iter().all(|channel| raised.has_reached(channel.name()));
            raised.alert.delivered = all.then(|| store.now());
        }
        let changed: Vec<_> = batch.iter().zip(before).filter(|(now, before)| *now != before).collect();
        store.map_parallel(&changed, |(raised, _)| record_sent(store, raised))?;
        Ok(())
    }
}

/// Raises and ends the hosts' alerts, and returns their rows. It writes only those that change.
fn review_all(store: &Store, hosts: Vec<(HostId, HostRow)>) -> Result<Vec<HostStatusRow>> {
    let now = clock::date(store)?;
    let reviewed = |report: &WatchedHost, mut row: HostStatusRow| {
        review(&mut row, report, now);
        row
    };
    store.map_parallel(&status_rows(store, hosts)?, |(report, row)| {
        if reviewed(report, row.clone()) == *row {
            return Ok(row.clone());
        }
        transact(store, |tx| {
            let row = reviewed(report, tx.get(&report.host.id)?.unwrap_or_default());
            tx.put(&report.host.id, &row);
            Ok(row)
        })
    })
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
