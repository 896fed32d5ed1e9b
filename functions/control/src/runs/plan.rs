//! A run's progress through its rounds, for all its vaults.

use std::collections::BTreeSet;

use holdfast_protocol::api::{Report, Task};
use holdfast_protocol::{Digest, RunId, VaultId, paths};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::State;
use super::report::{Notes, metrics};
use super::rounds::{VaultRun, rounds_of};
use super::scratch::Stash;
use super::shard::{Item, Shard};
use crate::Control;
use crate::catalog::{RegistryRow, VaultRow};
use crate::error::{About, Result, failed, is_transient};
use crate::steps::output;

/// How many vaults with little to plan share one step.
const VAULTS_PER_STEP: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    run: RunId,
    task: Task,
    only: Option<VaultId>,
    vaults: Vec<VaultRun>,
    round: usize,
    /// The vault whose part of the round is planned next.
    at: usize,
    shards: Vec<Shard>,
}

fn stash(control: &Control, run: RunId) -> Stash<'_> {
    Stash { store: control.store(VaultId::default()), run }
}

/// `maintain` also looks in the bucket, so that a vault that the catalog has lost fails loudly.
fn all_vaults(control: &Control, task: Task) -> Result<BTreeSet<VaultId>> {
    let store = control.store(VaultId::default());
    let registered = store.all::<RegistryRow>(&[])?.into_iter().map(|(id, _)| id).collect::<Vec<_>>();
    // A creation that was cut off leaves a vault registered, and nothing more.
    let exists = store.each(&registered, |&id| Ok(control.store(id).get::<VaultRow>(&()) != Ok(None)))?;
    let mut vaults: BTreeSet<_> =
        registered.into_iter().zip(exists).filter_map(|(id, exists)| exists.then_some(id)).collect();
    if matches!(task, Task::Maintain { .. } | Task::Recover { .. }) {
        for id in store.retry(|| store.ports.objects.vaults()).about("listing the vaults")? {
            if !vaults.contains(&id) && !control.store(id).versions(paths::CONFIG)?.is_empty() {
                vaults.insert(id);
            }
        }
    }
    Ok(vaults)
}

impl Plan {
    pub fn new(control: &Control, run: RunId, task: Task, only: Option<VaultId>) -> Result<Self> {
        let ids = only.map_or_else(|| all_vaults(control, task), |id| Ok(BTreeSet::from([id])))?;
        let started = control.ports.clock.now();
        let vaults = ids.into_iter().map(|id| VaultRun::new(id, run, task, started)).collect();
        Ok(Self { run, task, only, vaults, round: 0, at: 0, shards: Vec::new() })
    }

    pub(super) fn load(control: &Control, state: &State) -> Result<Self> {
        let (run, plan): (RunId, Digest) =
            state.run.zip(state.plan).ok_or_else(|| failed("the run has not started"))?;
        stash(control, run).get(plan)
    }

    pub(super) fn save(&self, control: &Control) -> Result<State> {
        let plan = stash(control, self.run).put(self)?;
        Ok(State { vault: self.only, run: Some(self.run), task: Some(self.task), plan: Some(plan) })
    }

    /// Plans on until a round is ready, none is left, or the step has done its share.
    pub fn step(mut self, control: &Control) -> Result<Value> {
        let rounds = rounds_of(self.task);
        for _ in 0..VAULTS_PER_STEP {
            let Some(&round) = rounds.get(self.round) else { return self.reply(control, Value::Null) };
            if let Some(vault) = self.vaults.get_mut(self.at) {
                match vault.plan(control, round, &mut self.shards) {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(error) if is_transient(&error) => return Err(error),
                    Err(error) => vault.stop(error),
                }
                self.at += 1;
                continue;
            }
            (self.round, self.at) = (self.round + 1, 0);
            if !self.shards.is_empty() {
                let items = json!(Vec::from_iter(self.shards.drain(..).map(|shard| Item::of(&shard)))).to_string();
                let key = stash(control, self.run)
                    .write(&format!("{}.json", Digest::of(items.as_bytes())), items.as_bytes())?;
                return self.reply(control, json!({ "bucket": control.ports.scratch.bucket(), "key": key }));
            }
        }
        Ok(output(&self.save(control)?, true))
    }

    fn reply(&self, control: &Control, shards: Value) -> Result<Value> {
        Ok(json!({ "state": self.save(control)?, "more": false, "shards": shards }))
    }

    pub fn finish(mut self, control: &Control) -> Result<Value> {
        if self.round < rounds_of(self.task).len() {
            self.vaults.iter_mut().for_each(|vault| vault.report.fail("the run was ended before its last round"));
        }
        let store = control.store(VaultId::default());
        store.each(&self.vaults, |vault| control.store(vault.context.vault).end_run(self.run, &vault.report))?;
        let reports: Vec<_> = self.vaults.iter().map(|vault| (&vault.report, vault.lock)).collect();
        let metrics = metrics(self.task, self.only.is_none(), store.now(), &reports);
        Ok(json!({ "state": self.save(control)?, "more": false, "metrics": metrics }))
    }

    pub fn into_reports(self) -> Vec<(VaultId, Report)> {
        self.vaults.into_iter().map(|vault| (vault.context.vault, vault.report)).collect()
    }
}
