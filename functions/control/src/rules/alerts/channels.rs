//! The places that alerts are sent to.

use std::collections::BTreeMap;

use holdfast_protocol::api::{ChannelTested, Delivery};
use holdfast_protocol::{Timestamp, VaultId};

use super::notice::Notice;

/// Somewhere to send alerts.
pub trait Channel: Send + Sync {
    /// The name is stored with each alert that the channel has taken.
    fn name(&self) -> &str;

    /// The error is logged, so it must hold no secret.
    fn send(&self, notice: &Notice) -> Result<(), String>;

    /// False for a channel that nobody is known to read, such as a server's own output.
    fn reaches_people(&self) -> bool {
        true
    }

    /// Why the channel can take nothing, if that is known without a message.
    fn fault(&self) -> Option<String> {
        None
    }
}

/// Sends each channel a test message.
pub fn test_channels(vault: VaultId, channels: &[&dyn Channel]) -> Vec<ChannelTested> {
    let notice = Notice::of_alerts(vault, Vec::new());
    let test = |channel: &&dyn Channel| ChannelTested {
        channel: channel.name().to_owned(),
        error: channel.send(&notice).err(),
    };
    channels.iter().map(test).collect()
}

/// The channels during one check. One that fails is not tried again until the next.
pub struct Sender<'a> {
    channels: &'a [&'a dyn Channel],
    /// Why each of those failed, by its name.
    pub failures: BTreeMap<String, String>,
}

impl<'a> Sender<'a> {
    pub fn new(channels: &'a [&'a dyn Channel]) -> Self {
        let fault = |channel: &&dyn Channel| Some((channel.name().to_owned(), channel.fault()?));
        Self { channels, failures: channels.iter().filter_map(fault).collect() }
    }

    pub fn channels(&self) -> &'a [&'a dyn Channel] {
        self.channels
    }

    pub fn has(&self, name: &str) -> bool {
        self.channels.iter().any(|channel| channel.name() == name)
    }

    /// Returns whether the channel took the message.
    pub fn send(&mut self, channel: &dyn Channel, notice: &Notice) -> bool {
        if self.failures.contains_key(channel.name()) {
            return false;
        }
        channel.send(notice).map_err(|cause| self.failures.insert(channel.name().to_owned(), cause)).is_ok()
    }

    pub fn delivery(&self, checked: Timestamp) -> Delivery {
        let heard = self.channels.iter().filter(|channel| channel.reaches_people());
        Delivery {
            checked,
            channels: heard.map(|channel| channel.name().to_owned()).collect(),
            failing: self.failures.keys().cloned().collect(),
        }
    }
}
