//! Who hears what the server finds: the observer, and the channels for alerts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use holdfast_channels::Channels;
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_control::{Channel, Notice, is_reminder_due};
use holdfast_plumbing::{lock, run_reports};
use holdfast_protocol::api::{Report, RunStatus, Task};
use holdfast_protocol::{Timestamp, VaultId};
use serde_json::{Value, json};

/// Hears what the server finds while it runs.
pub trait Observer: Send + Sync {
    fn run_finished(&self, run: &FinishedRun);

    /// After an error, the alerts count as not delivered.
    fn alerts_changed(&self, notice: &Notice) -> Result<(), String>;
}

struct Nobody;

impl Observer for Nobody {
    fn run_finished(&self, _: &FinishedRun) {}

    fn alerts_changed(&self, _: &Notice) -> Result<(), String> {
        Ok(())
    }
}

pub struct FinishedRun<'a> {
    pub vault: VaultId,
    pub task: Task,
    pub status: RunStatus,
    pub report: &'a Report,
}

/// The name of the task's workflow, such as `maintain`. It is the task's tag in JSON.
pub fn workflow_name(task: Task) -> String {
    match json!(task) {
        Value::String(name) => name,
        Value::Object(tagged) => tagged.keys().next().cloned().unwrap_or_default(),
        _ => String::new(),
    }
}

impl FinishedRun<'_> {
    fn went_well(&self) -> bool {
        self.status == RunStatus::Completed && !self.report.found_damage()
    }

    /// One line that says how it ended.
    pub fn headline(&self) -> String {
        let outcome = match self.status {
            RunStatus::Completed if self.report.found_damage() => "found DAMAGE".to_owned(),
            RunStatus::Completed => "completed".to_owned(),
            _ => format!("FAILED: {}", self.report.failures.join("; ")),
        };
        format!("{} of vault {} {outcome}", workflow_name(self.task), self.vault)
    }

    pub fn json(&self) -> Value {
        let mut json = run_reports::summary(self.report);
        json["type"] = json!("run");
        json["vault"] = json!(self.vault);
        json["task"] = json!(workflow_name(self.task));
        json["status"] = json!(self.status);
        json["failures"] = json!(self.report.failures);
        json
    }
}

/// The observer as one of the control plane's channels for alerts.
struct ObserverChannel(Arc<dyn Observer>);

impl Channel for ObserverChannel {
    fn name(&self) -> &str {
        "log"
    }

    fn send(&self, notice: &Notice) -> Result<(), String> {
        self.0.alerts_changed(notice)
    }

    fn reaches_people(&self) -> bool {
        false
    }
}

pub struct Notifier {
    observer: ObserverChannel,
    pub channels: Channels,
    /// When the webhook was last told of each vault's workflow, if that has not gone well since.
    last_posted: Mutex<BTreeMap<(VaultId, String), Timestamp>>,
}

impl Notifier {
    pub fn new(observer: Arc<dyn Observer>, channels: Channels) -> Self {
        Self { observer: ObserverChannel(observer), channels, last_posted: Mutex::default() }
    }

    /// For a process whose output is a connection.
    pub fn unobserved(channels: Channels) -> Self {
        Self::new(Arc::new(Nobody), channels)
    }

    pub fn alert_channels(&self) -> Vec<&dyn Channel> {
        let mut channels: Vec<&dyn Channel> = vec![&self.observer];
        channels.extend(self.channels.list());
        channels
    }

    /// The observer hears of every run, and the webhook only of those that went wrong. Neither hears of those in a
    /// scratch vault, which are for `holdfast doctor` to report.
    pub fn run_finished(&self, run: &FinishedRun) {
        if run.vault.is_scratch() {
            return;
        }
        self.observer.0.run_finished(run);
        let Some(webhook) = &self.channels.webhook else { return };
        let key = (run.vault, workflow_name(run.task));
        if run.went_well() {
            lock(&self.last_posted).remove(&key);
            return;
        }
        let now = SystemClock.now();
        if lock(&self.last_posted).get(&key).is_some_and(|&last| !is_reminder_due(last, now)) {
            return;
        }
        let fields = json!({"vault": run.vault, "alerts": [], "run": run.json()});
        match webhook.post(&format!("Holdfast: {}", run.headline()), fields) {
            Ok(()) => {
                lock(&self.last_posted).insert(key, now);
            }
            Err(cause) => {
                let task = workflow_name(run.task);
                tracing::error!(vault = %run.vault, task, cause, "cannot tell the webhook of a run");
            }
        }
    }
}
