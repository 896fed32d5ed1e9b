//! How the vault and its hosts are doing. Every judgement is that of `holdfast status`.

use holdfast_protocol::api::{GetGrowth, GetRun, HostStatus};
use holdfast_protocol::fleet::{Concern, Fleet};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::vault::OpenVault;

pub fn overview(vault: &OpenVault) -> Result<Value> {
    vault.catch_up()?;
    let fleet = Fleet::gather(|call| vault.client().call(&call))?;
    let problems = fleet.problems();
    let own = problems.iter().filter(|problem| problem.host.is_none());
    let own = Value::from_iter(own.map(|problem| json!({"kind": problem.kind, "text": problem.summary()})));
    Ok(json!({
        "vault": fleet.vault, "hosts": Value::from_iter(fleet.hosts.iter().map(describe)), "totals": fleet.totals(),
        "verdict": fleet.verdict(&problems), "problems": own,
    }))
}

fn describe(status: &HostStatus) -> Value {
    let mut json = json!(status);
    json["health"] = json!(status.health());
    json["concerns"] = json!(status.concerns());
    json["shut_out"] = json!(status.shut_out());
    for (position, job) in status.jobs.iter().enumerate() {
        json["jobs"][position]["cause_text"] = json!(job.cause.map(|cause| cause.to_string()));
    }
    json
}

/// It needs no status, so it works for a vault that is read without its catalog.
pub fn hosts(vault: &OpenVault) -> Result<Value> {
    Ok(vault.client().hosts()?.iter().map(|info| json!(info.host())).collect())
}

/// The last of each kind that has ended.
pub fn ended_alerts(vault: &OpenVault) -> Result<Value> {
    let alerts = holdfast_session::alerts::list(vault.client(), true)?;
    Ok(alerts.iter().filter(|alert| alert.ended.is_some()).map(|alert| json!(Concern::of_alert(alert))).collect())
}

pub fn growth(vault: &OpenVault) -> Result<Value> {
    if vault.reader.is_limited() {
        return Ok(json!([]));
    }
    Ok(json!(vault.client().call(&GetGrowth {})?))
}

/// What a run of a workflow found, or why it failed.
pub fn run_report(vault: &OpenVault, call: GetRun) -> Result<Value> {
    Ok(json!(vault.client().call(&call)?.report))
}
