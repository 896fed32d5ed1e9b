//! Where a server or a folder vault sends its alerts: mail, a webhook and a heartbeat.

mod file;
mod mail;

use std::collections::BTreeMap;

use holdfast_control::{Channel, Notice, WatchReport, is_reminder_due, test_channels};
use holdfast_protocol::api::ChannelTested;
use holdfast_protocol::fleet::Problem;
use holdfast_protocol::{Timestamp, VaultId};
use holdfast_webhook::{Heartbeat, Webhook};
use serde::{Deserialize, Serialize};

use crate::mail::Mail;

#[derive(Default)]
pub struct Channels {
    /// One for each address, so that a wrong one keeps nothing from the others.
    mail: Vec<Mail>,
    pub webhook: Option<Webhook>,
    heartbeat: Option<Heartbeat>,
    unreadable: Option<Unreadable>,
}

/// Stands for the channels of a file that cannot be read, so that the vault's status reports them as failing.
struct Unreadable(String);

impl Channel for Unreadable {
    fn name(&self) -> &str {
        "channels of the alerts file"
    }

    fn send(&self, _: &Notice) -> Result<(), String> {
        Err(self.0.clone())
    }

    fn fault(&self) -> Option<String> {
        Some(self.0.clone())
    }
}

/// When each channel last heard that a vault could not be checked. The vault's own catalog cannot remember that.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reminders(BTreeMap<String, Timestamp>);

impl Reminders {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Channels {
    pub fn unreadable(cause: String) -> Self {
        Self { unreadable: Some(Unreadable(cause)), ..Self::default() }
    }

    /// Those that take messages, which the heartbeat does not.
    pub fn list(&self) -> Vec<&dyn Channel> {
        let mut list = Vec::from_iter(self.mail.iter().map(|mail| mail as &dyn Channel));
        list.extend(self.webhook.iter().map(|webhook| webhook as &dyn Channel));
        list.extend(self.unreadable.iter().map(|unreadable| unreadable as &dyn Channel));
        list
    }

    /// Sends each channel a test message, and pings the heartbeat.
    pub fn test(&self, vault: VaultId) -> Vec<ChannelTested> {
        let mut tested = test_channels(vault, &self.list());
        tested.extend(self.heartbeat.iter().map(Heartbeat::test));
        tested
    }

    /// Ends a check: says which vaults could not be checked, or pings the heartbeat if all is well.
    pub fn finish_check(&self, report: &mut WatchReport, reminders: &mut Reminders, now: Timestamp) {
        if let Some(heartbeat) = &self.heartbeat {
            heartbeat.ping_if_well(report);
        }
        if report.unchecked.is_empty() {
            reminders.0.clear();
            return;
        }
        let problems = report.unchecked.iter().map(|cause| Problem::of_vault("unchecked", format!("Holdfast {cause}")));
        let notice = Notice::of_problems(VaultId::default(), problems.collect());
        for channel in self.list() {
            let name = channel.name();
            if reminders.0.get(name).is_none_or(|told| is_reminder_due(*told, now)) {
                match channel.send(&notice) {
                    Ok(()) => drop(reminders.0.insert(name.to_owned(), now)),
                    Err(cause) => report.add_channel_failure(name, &cause),
                }
            }
        }
    }
}
