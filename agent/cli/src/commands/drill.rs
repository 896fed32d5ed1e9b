use std::sync::Arc;

use anyhow::Result;
use holdfast_jobs::drill::{self, Drilled};
use holdfast_plumbing::format::{count, size};
use holdfast_protocol::api::{DrillFailure, DrillOutcome};
use holdfast_session::select::History;
use holdfast_session::vault::Vault;
use serde_json::json;

use crate::args::DrillArgs;
use crate::context::Context;
use crate::exit::Exit;

/// Restore a random sample of each job, check it, and record the result
#[derive(clap::Args)]
#[command(after_help = "It exits 4 if data is damaged or a check fails, and 3 if a job could not be sampled.\n\n\
                        Examples:\n  holdfast drill\n  holdfast drill --host mail --budget 20G --scratch /mnt/big\n  \
                        holdfast drill --job db --check 'pg_restore --list'")]
pub struct Drill {
    /// Drill only the jobs of this name, as `status` shows it
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    options: DrillArgs,
}

impl Drill {
    pub fn run(self, context: &Context) -> Result<Exit> {
        drill::remove_leftovers(&context.session);
        let drill = self.options.to_drill(self.job.as_deref())?;
        let vault = Vault::open(&context.session)?;
        let history = History::open(&vault)?;
        let all = drill.plan(&history)?;
        if vault.is_read_only() {
            context.report.warn("this vault can only be read, so the results are not recorded");
        }
        // A second Ctrl-C must not quit at once, as it does elsewhere, since that would leave decrypted files behind.
        let report = Arc::clone(&context.report);
        ctrlc::set_handler(move || {
            report.interrupt();
            report.warn("stopping, and removing the restored files");
        })?;

        let mut outcomes = Vec::new();
        let mut bytes = 0;
        let unrecorded = drill.run((&context.session, &vault), &history, &all, |drilled| {
            outcomes.push(drilled.result.outcome);
            bytes += drilled.result.bytes;
            print(context, &drilled)
        })?;
        let number = |name: &str| outcomes.iter().filter(|outcome| outcome.name() == name).count();
        let (passed, failed, empty) = (number("passed"), number("failed"), number("empty"));
        let mut line = format!("Restored {}: {passed} of {} passed", size(bytes), outcomes.len());
        line.extend((failed > 0).then(|| format!(", {failed} FAILED")));
        line.extend((empty > 0).then(|| format!(", {empty} had nothing to restore")));
        let json = json!({
            "type": "summary", "passed": passed, "failed": failed, "empty": empty, "unrecorded": unrecorded,
            "bytes": bytes, "fetched_bytes": context.report.counters.fetched_bytes.get(),
        });
        context.terminal.summary(json, vec![line])?;
        Ok(exit(&outcomes, unrecorded))
    }
}

/// A schedule tries again only after `Failed`, which is for what may pass by itself.
fn exit(outcomes: &[DrillOutcome], unrecorded: u64) -> Exit {
    let has = |cause| outcomes.contains(&DrillOutcome::Failed(cause));
    if has(DrillFailure::Damaged) || has(DrillFailure::Check) {
        Exit::Damaged
    } else if has(DrillFailure::Scratch) || has(DrillFailure::Other) || unrecorded > 0 {
        Exit::Failed
    } else {
        Exit::complete_if(outcomes.iter().all(|outcome| *outcome == DrillOutcome::Passed))
    }
}

fn print(context: &Context, Drilled { series, result, has_part, detail }: &Drilled) -> Result<()> {
    let snapshot = series.newest.map(|snapshot| snapshot.id);
    let missed = series.newest.map_or(0, |snapshot| snapshot.contents.stats.missed);
    let json = json!({
        "type": "drill", "host": series.host.name, "job": series.job, "snapshot": snapshot,
        "outcome": result.outcome.name(), "cause": result.outcome.failure(), "detail": detail, "files": result.files,
        "bytes": result.bytes, "part": has_part, "checked": result.checked, "missed": missed,
    });
    let names = [
        Some(series.host.name.clone()),
        series.job.as_ref().map(|job| format!("job {job}")),
        snapshot.map(|id| format!("snapshot {id:.8}")),
    ];
    let name = Vec::from_iter(names.into_iter().flatten()).join(", ");
    let detail = detail.as_deref().unwrap_or_default();
    let line = match result.outcome {
        DrillOutcome::Passed => {
            let mut line = format!("Passed: {name}: restored {}", count(result.files, "file"));
            line.extend(has_part.then_some(" and part of a larger one"));
            line += &format!(" ({})", size(result.bytes));
            line.extend(result.checked.then_some(", and the check passed"));
            line.extend((missed > 0).then(|| format!("; its backup missed {}", count(missed, "path"))));
            return context.terminal.summary(json, vec![line]);
        }
        DrillOutcome::Empty => format!("Not drilled: {name}: {detail}"),
        DrillOutcome::Failed(DrillFailure::Damaged) => {
            format!("FAILED: {name}: {detail}; run `holdfast verify --deep`")
        }
        DrillOutcome::Failed(_) => format!("FAILED: {name}: {detail}"),
    };
    context.terminal.result(json, [line])
}
