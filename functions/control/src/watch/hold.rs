//! The hold of a rewrite alert, and the other changes that go through the log.

use holdfast_protocol::api::{Cause, Drill, Host, Rewrite};
use holdfast_protocol::log::Event;
use holdfast_protocol::{HostId, Timestamp};

use crate::catalog::{CareRow, LogHeadRow, SnapshotRow, Tx, WatchRow};
use crate::error::Result;
use crate::store::Store;

impl WatchRow {
    /// The last rewrite, and whether its alert is open.
    pub(super) fn rewrite(&self) -> Option<(Rewrite, bool)> {
        self.alerts.iter().find_map(|raised| match raised.alert.cause {
            Cause::Rewrite(rewrite) => Some((rewrite, raised.alert.ended.is_none())),
            _ => None,
        })
    }

    /// The host's snapshots from before this time are held.
    pub fn holds_before(&self) -> Option<Timestamp> {
        self.rewrite().and_then(|(rewrite, open)| open.then_some(rewrite.holds_before))
    }

    pub fn holds(&self, row: &SnapshotRow) -> bool {
        Some(row.snapshot.time) < self.holds_before()
    }

    fn rewrote(&mut self, host: &Host, rewrite: Rewrite, time: Timestamp) {
        let cause = Cause::Rewrite(rewrite);
        match self.open_mut(cause.kind()).map(|alert| &mut alert.cause) {
            Some(Cause::Rewrite(first)) => first.holds_before = first.holds_before.max(rewrite.holds_before),
            _ => self.raise(host, cause, time),
        }
        (self.rewriter, self.hold_changed) = (Some(rewrite.snapshot), time);
    }

    /// Whoever releases an alert knows of it, so it need no longer be sent.
    fn released(&mut self, time: Timestamp) {
        if let Some(alert) = self.open_mut(Cause::REWRITE) {
            (alert.ended, alert.delivered) = (Some(time), alert.delivered.or(Some(time)));
        }
        self.hold_changed = time;
    }
}

impl Store<'_> {
    pub fn watch_row(&self, host: HostId) -> Result<WatchRow> {
        Ok(self.get(&host)?.unwrap_or_default())
    }
}

impl Tx<'_> {
    /// Whether an alert holds the snapshot. The log's head is read first, and a hold moves it, so a transaction that
    /// goes on to log something fails if a hold began meanwhile.
    pub fn is_held(&mut self, row: &SnapshotRow) -> Result<bool> {
        self.get::<LogHeadRow>(&())?;
        Ok(self.get::<WatchRow>(&row.snapshot.host)?.is_some_and(|watch| watch.holds(row)))
    }

    /// Logs one of the events that [`Self::watch_event`] knows, and makes it so.
    pub fn log_watched(&mut self, actor: &str, event: Event) -> Result<()> {
        let time = self.log(actor, event.clone())?;
        self.watch_event(time, actor, &event)
    }

    /// Recovery may come upon an entry after a later one, which then stands.
    pub fn watch_event(&mut self, time: Timestamp, actor: &str, event: &Event) -> Result<()> {
        let host = match event {
            Event::Rewrote { host, .. } => host.id,
            Event::Released { host } => *host,
            Event::AlertRulesSet { host, .. } => host.unwrap_or_default(),
            &Event::Drilled { kind, snapshots } => {
                let mut care = self.get::<CareRow>(&())?.unwrap_or_default();
                if care.drill.as_ref().is_none_or(|drill| drill.time <= time) {
                    care.drill = Some(Drill { time, by: actor.to_owned(), kind, snapshots });
                    self.put(&(), &CareRow { drill_logged: Some(time), ..care });
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        let mut row = self.get::<WatchRow>(&host)?.unwrap_or_default();
        match event {
            Event::Rewrote { host, rewrite } if row.hold_changed < time => row.rewrote(host, *rewrite, time),
            Event::Released { .. } if row.hold_changed < time => row.released(time),
            Event::AlertRulesSet { rules, .. } if row.rules_changed < time => {
                (row.rules, row.rules_changed) = (*rules, time)
            }
            _ => {}
        }
        self.put(&host, &row);
        Ok(())
    }
}
