//! Alerts as people and programs receive them.

use holdfast_protocol::api::{Alert, Cause};
use holdfast_protocol::fleet::Problem;
use holdfast_protocol::{Digest, Timestamp, VaultId};
use serde_json::{Value, json};

/// One message. With no alerts and no problems, it is a test.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub vault: VaultId,
    pub alerts: Vec<Alert>,
    /// What is wrong with the vault as a whole.
    pub problems: Vec<Problem>,
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::MAX)
}

/// An alert as the webhook and the command line give it. The `id` is the same in every delivery.
pub fn alert_json(alert @ Alert { host, job, cause, raised, ended, delivered }: &Alert) -> Value {
    let time = |time: &Option<Timestamp>| json!(time.map(|time| format!("{:.3}", instant(time))));
    let mut json = json!(cause);
    match cause {
        Cause::Overdue { last } => json["last"] = time(last),
        Cause::Clock { last } => json["last"] = time(&Some(*last)),
        Cause::Failing { .. } | Cause::Incomplete { .. } => {}
        Cause::Rewrite(_) | Cause::Collapse(_) => json["holds_before"] = time(&cause.holds_before()),
    }
    let of_job = job.as_ref().map(|job| format!("-{:.8}", Digest::of(job.as_bytes()))).unwrap_or_default();
    json["id"] = format!("{}{of_job}-{}-{}", host.id, cause.kind(), raised.0).into();
    json["job"] = json!(job);
    json["host"] = json!(host.name);
    json["host_id"] = json!(host.id);
    json["message"] = alert.message().into();
    json["raised"] = time(&Some(*raised));
    json["ended"] = time(ended);
    json["delivered"] = time(delivered);
    json
}

fn line(alert @ Alert { job, cause, ended, .. }: &Alert) -> String {
    let more = match (cause, ended) {
        (_, Some(ended)) => format!("That ended at {:.0}.", instant(*ended)),
        (Cause::Failing { .. }, _) => "The host's own log has the error.".to_owned(),
        (Cause::Overdue { last: Some(last) }, _) if job.is_some() => format!("It last ran at {:.0}.", instant(*last)),
        (Cause::Overdue { last: Some(last) }, _) => format!("Its last backup was at {:.0}.", instant(*last)),
        (Cause::Overdue { last: None }, _) => "Check its schedule.".to_owned(),
        (Cause::Incomplete { .. }, _) => "`holdfast ls --missed` names the paths.".to_owned(),
        (Cause::Clock { last }, _) => format!("That date is {:.0}. Correct the clock, and back up.", instant(*last)),
        (Cause::Rewrite(_) | Cause::Collapse(_), _) => {
            "Its earlier snapshots are held until `holdfast alerts release`.".to_owned()
        }
    };
    format!("{}. {more}", alert.message())
}

impl Notice {
    pub fn of_alerts(vault: VaultId, alerts: Vec<Alert>) -> Self {
        Self { vault, alerts, problems: Vec::new() }
    }

    pub fn of_problems(vault: VaultId, problems: Vec<Problem>) -> Self {
        Self { vault, alerts: Vec::new(), problems }
    }

    /// A vault that cannot be opened has no known id.
    pub fn known_vault(&self) -> Option<VaultId> {
        Some(self.vault).filter(|vault| *vault != VaultId::default())
    }

    /// The subject is short and in ASCII, as SNS demands, so it has no host's name.
    pub fn subject(&self) -> String {
        let rewrite = self.alerts.iter().any(|alert| matches!(alert.cause, Cause::Rewrite(_)));
        let what = match (self.alerts.len(), self.problems.len()) {
            (0, 0) => return "Holdfast: a test of alerts".to_owned(),
            _ if rewrite => "possible ransomware".to_owned(),
            (0, 1) => "1 problem".to_owned(),
            (0, count) => format!("{count} problems"),
            (1, _) => "1 alert".to_owned(),
            (count, _) => format!("{count} alerts"),
        };
        match self.known_vault() {
            Some(vault) => format!("Holdfast: {what} in vault {vault}"),
            None => format!("Holdfast: {what}"),
        }
    }

    pub fn text(&self) -> String {
        let problems = self.problems.iter().map(|problem| problem.message.clone());
        Vec::from_iter([self.subject()].into_iter().chain(self.alerts.iter().map(line)).chain(problems)).join("\n")
    }
}
