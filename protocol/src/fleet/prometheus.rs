//! A vault's status in the Prometheus text format, version 0.0.4.

use super::Fleet;
use crate::api::{Alert, HostStatus, JobState, JobStatus, LastRun};
use crate::{Timestamp, VaultId};

/// Prometheus keeps the label `job` for the scrape.
const JOB: &str = "backup_job";

/// The text of one vault's metrics, as it is written.
struct Metrics {
    vault: VaultId,
    text: String,
}

fn label(name: &str, value: &str) -> String {
    format!(",{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Something that has never happened gets the time 0, so that an alerting rule on its age fires.
fn seconds(time: Option<Timestamp>) -> u64 {
    time.map_or(0, |time| (time.0 / 1000).max(0) as u64)
}

impl Metrics {
    /// Writes one metric. Each sample is its labels and its value.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.text += &format!("# HELP holdfast_{name} {help}\n# TYPE holdfast_{name} {kind}\n");
        for (labels, value) in samples {
            self.text += &format!("holdfast_{name}{{vault=\"{}\"{labels}}} {value}\n", self.vault);
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Into<Option<u64>>) {
        self.family(name, help, value.into().map(|value| (String::new(), value)));
    }
}

impl Fleet {
    /// The vault's metrics, as the body of a reply to a scrape.
    pub fn prometheus(&self) -> String {
        self.metrics(|_| true)
    }

    /// The same, with series for only those jobs that fall short. A large fleet's are otherwise too long for a reply.
    pub fn brief_prometheus(&self) -> String {
        self.metrics(JobState::falls_short)
    }

    fn metrics(&self, has_series: fn(JobState) -> bool) -> String {
        let mut out = Metrics { vault: self.vault.config.vault, text: String::new() };
        let labels = host_labels(self);
        vault_metrics(self, &mut out);
        host_metrics(self, &labels, &mut out);
        job_metrics(self, &labels, has_series, &mut out);
        out.text
    }
}

fn vault_metrics(fleet: &Fleet, out: &mut Metrics) {
    let totals = fleet.totals();
    out.single("problems", "What `status --check` would report.", fleet.problems().len() as u64);
    out.single("hosts", "Hosts that are expected to back up.", totals.active_hosts);
    out.single("overdue_hosts", "Hosts that are overdue.", totals.overdue_hosts);
    out.single("snapshots", "Snapshots outside the trash.", totals.snapshots);
    out.single("logical_bytes", "Their files, before dedup and compression.", totals.logical_bytes);
    out.single("stored_bytes", "The vault's packs.", totals.stored_bytes);
    out.single("lock_period_seconds", "The vault's lock period.", fleet.vault.config.settings.lock.0);
    let until = totals.locked_until.map(|until| seconds(Some(until)));
    out.single("locked_until_timestamp_seconds", "When the first needed lock ends.", until);
    let drill = seconds(fleet.vault.drill.as_ref().map(|drill| drill.time));
    out.single("last_drill_timestamp_seconds", "The last restore drill.", drill);
    let drills = fleet.hosts.iter().filter(|host| host.backups.snapshots > 0).flat_map(|host| &host.drills);
    let failed = drills.filter(|drill| drill.result.outcome.failure().is_some()).count();
    out.single("failed_drills", "Jobs and other series whose drill has failed.", failed as u64);
    let runs = |of: fn(Option<LastRun>) -> u64| fleet.runs().map(|(name, run)| (label("workflow", name), of(run)));
    out.family("last_run_timestamp_seconds", "When it ended.", runs(|run| seconds(run.map(|run| run.ended))));
    out.family("last_run_failed", "1 if it failed.", runs(|run| run.is_some_and(|run| run.failed).into()));
}

/// The labels of each host. A recovery can leave two hosts with one name, and a scrape fails on a repeated series,
/// so those also get their ids.
fn host_labels(fleet: &Fleet) -> Vec<String> {
    let mut labels = Vec::new();
    for same_name in fleet.hosts.chunk_by(|a, b| a.host.name == b.host.name) {
        for HostStatus { host, .. } in same_name {
            let mut text = label("host", &host.name);
            if same_name.len() > 1 {
                text += &label("id", &host.id.to_string());
            }
            labels.push(text);
        }
    }
    labels
}

fn host_metrics(fleet: &Fleet, labels: &[String], out: &mut Metrics) {
    let hosts = || labels.iter().zip(&fleet.hosts);
    let each = |of: fn(&HostStatus) -> u64| {
        hosts().filter(|(_, host)| host.active).map(move |(labels, host)| (labels.clone(), of(host)))
    };
    let good = each(|host| seconds(host.backups.last_good.map(|backup| backup.time)));
    out.family("host_last_good_timestamp_seconds", "The host's last complete backup.", good);
    let bytes = each(|host| host.backups.last_good.map_or(0, |backup| backup.bytes));
    out.family("host_last_good_bytes", "The files in that backup.", bytes);
    out.family("host_uploaded_bytes_total", "What the host has uploaded.", each(|host| host.uploaded_bytes));
    let alerts =
        hosts().flat_map(|(labels, host)| host.alerts.iter().map(move |alert| (alert_labels(labels, alert), 1)));
    out.family("host_alert", "1 for each open alert.", alerts);
}

fn alert_labels(host: &str, alert: &Alert) -> String {
    let job = alert.job.as_ref().map(|job| label(JOB, job)).unwrap_or_default();
    format!("{host}{job}{}", label("kind", alert.cause.kind()))
}

fn job_metrics(fleet: &Fleet, labels: &[String], has_series: fn(JobState) -> bool, out: &mut Metrics) {
    let mut jobs: Vec<(String, &JobStatus)> = Vec::new();
    for (labels, host) in labels.iter().zip(&fleet.hosts) {
        jobs.extend(host.active_jobs().iter().map(|status| (labels.clone() + &label(JOB, &status.job.name), status)));
    }
    let count = |state| jobs.iter().filter(|(_, status)| status.state == state).count() as u64;
    out.family("jobs", "Jobs in each state.", JobState::ALL.map(|state| (label("state", state.name()), count(state))));
    jobs.retain(|(_, status)| has_series(status.state));
    let states = jobs.iter().map(|(labels, status)| (labels.clone() + &label("state", status.state.name()), 1));
    out.family("job_state", "1 for the state that the job is in.", states);
    let good = jobs.iter().map(|(labels, status)| (labels.clone(), seconds(status.job.last_good)));
    out.family("job_last_good_timestamp_seconds", "The job's last complete backup.", good);
    let due =
        jobs.iter().filter_map(|(labels, status)| Some((labels.clone(), seconds(Some(status.job.schedule?.due)))));
    out.family("job_due_timestamp_seconds", "When its next run should start.", due);
}
