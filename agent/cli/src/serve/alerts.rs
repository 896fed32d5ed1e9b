//! The scheduled check for alerts, which go to the server's log and to a webhook.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use holdfast_control::{Channel, Notice, alert_json};
use holdfast_protocol::Seconds;
use holdfast_webhook::Webhook;
use serde_json::json;

use super::site::Site;
use crate::terminal::Terminal;

struct Log<'a>(&'a Terminal);

impl Channel for Log<'_> {
    fn name(&self) -> &str {
        "log"
    }

    fn send(&self, notice: &Notice) -> Result<(), String> {
        let alerts = Vec::from_iter(notice.alerts.iter().map(alert_json));
        let json = json!({"type": "alerts", "vault": notice.vault, "alerts": alerts});
        self.0.result(json, notice.text().lines()).map_err(|error| error.to_string())
    }
}

pub fn watch(site: &Arc<Site>, every: Seconds, webhook: Option<Webhook>) {
    let site = Arc::clone(site);
    thread::spawn(move || {
        let log = Log(&site.terminal);
        let mut channels: Vec<&dyn Channel> = vec![&log];
        channels.extend(webhook.iter().map(|webhook| webhook as &dyn Channel));
        loop {
            let failures = match site.plane() {
                Ok(plane) => plane.map(|plane| plane.api.watch(&channels).failures).unwrap_or_default(),
                Err(error) => vec![format!("cannot check for alerts: {error:#}")],
            };
            failures.iter().for_each(|failure| site.terminal.note("error", failure));
            thread::sleep(Duration::from_secs(every.0));
        }
    });
}
