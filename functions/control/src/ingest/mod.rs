//! The `ingest` workflow: take in a checkpoint's packs, list its snapshot if it has one, and index its chunks.

mod accept;
mod commit;
mod index;

use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ApiError, ErrorCode, Progress};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Control;
use crate::catalog::{JobKey, JobRow, LeaseRow};
use crate::cover::Cover;
use crate::error::{About, Result, failed};
use crate::leases::lease_ended;
use crate::ports::{Started, Workflow};
use crate::steps::{caught, no_step, output, parse};
use crate::store::{Store, Vault};

#[derive(Serialize, Deserialize)]
struct State {
    vault: VaultId,
    job: JobKey,
    #[serde(default)]
    cover: Cover,
    /// How many of the job's packs are indexed.
    #[serde(default)]
    indexed: usize,
}

impl Control {
    pub(crate) fn ingest_step(&self, step: &str, state: Value) -> Result<Value> {
        let cause = caught(&state);
        let mut state: State = parse(state)?;
        let vault = self.store(state.vault).open()?;
        let Some(job) = vault.get::<JobRow>(&state.job)? else { return Ok(output(&state, false)) };
        let running = job.progress == Progress::Running;
        let result = match step {
            "accept" if running => vault.accept(state.job, &job).map(|()| false),
            "commit" if running => vault.commit(state.job, &job, &mut state.cover),
            "fail" if running => {
                vault.reject(state.job, failed(format!("the vault could not take the backup in: {cause}")))
            }
            "index" if !matches!(job.progress, Progress::Failed(_)) => vault.index_job(&job, &mut state.indexed),
            "accept" | "commit" | "index" | "fail" => Ok(false),
            _ => Err(no_step(step)),
        };
        let more = match result {
            // These are about what the host sent. They are its to hear, and no failure of the workflow.
            Err(error) if running && !matches!(error.code, ErrorCode::Unavailable | ErrorCode::Failed) => {
                vault.reject(state.job, error)?
            }
            other => other?,
        };
        Ok(output(&state, more))
    }
}

impl Store<'_> {
    /// Starts the workflow for a job, and runs it here if nothing else will.
    pub fn start_ingest(&self, job: JobKey) -> Result<()> {
        let mut state = json!({ "vault": self.id, "job": job });
        let name = format!("{}-{}-{}", self.id, job.lease, job.number);
        let started = self.retry(|| self.ports.workflows.start(Workflow::Ingest, &name, &state));
        if started.about("starting ingest")? == Started::Elsewhere {
            return Ok(());
        }
        let steps = ["ingest.accept", "ingest.commit", "ingest.index"];
        if let Err(error) = steps.iter().try_for_each(|step| self.control.drive(step, &mut state).map(drop)) {
            // If even this cannot be written, the first error is still the one to tell.
            self.control.drive("ingest.fail", &mut state).map_err(|_| failed(error.to_string()))?;
        }
        Ok(())
    }
}

impl Vault<'_> {
    /// Ends a job that is still running. It leaves no more to do.
    fn reject(&self, key: JobKey, error: ApiError) -> Result<bool> {
        self.update(|tx| {
            // Once the lease has ended its packs may be collected. That is no damage, and a new lease mends it.
            let open = tx.get::<LeaseRow>(&key.lease)?.is_some_and(|lease| self.is_open(&lease));
            let error = if open { error.clone() } else { lease_ended(key.lease) };
            tx.edit(&key, |job: &mut JobRow| {
                if job.progress == Progress::Running {
                    (job.progress, job.commit) = (Progress::Failed(error), None);
                }
            })
        })?;
        Ok(false)
    }
}
