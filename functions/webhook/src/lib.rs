//! Alerts as JSON, posted to a URL, and a heartbeat that is fetched from one.

mod chat;
mod heartbeat;
mod receiver;
#[cfg(test)]
mod tests;

use holdfast_control::{Channel, Notice, alert_json};
use serde_json::{Value, json};

use crate::chat::Service;
pub use crate::heartbeat::Heartbeat;
use crate::receiver::Receiver;

/// The name of this channel.
pub const NAME: &str = "webhook";

/// Posts alerts to one URL.
pub struct Webhook(Receiver);

impl Webhook {
    pub fn new(url: &str) -> Result<Self, String> {
        Receiver::new(NAME, url).map(Self)
    }

    /// Sends the object `fields`, with `text` added in the form that the receiver shows.
    pub fn post(&self, text: &str, mut fields: Value) -> Result<(), String> {
        chat::add_message(&mut fields, text, Service::at(self.0.url.path()));
        self.0.post_json(fields.to_string())
    }
}

impl Channel for Webhook {
    fn name(&self) -> &str {
        NAME
    }

    fn send(&self, notice: &Notice) -> Result<(), String> {
        let alerts = Value::from_iter(notice.alerts.iter().map(alert_json));
        let vault = notice.known_vault();
        self.post(&notice.text(), json!({"vault": vault, "alerts": alerts, "problems": notice.problems}))
    }
}
