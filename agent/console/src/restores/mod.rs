//! Restores to a folder on this machine. They go on without the page, and their results outlast the console.

mod job;
mod record;
mod target;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use axum::http::StatusCode;
use holdfast_plumbing::lock;
use holdfast_protocol::{RunId, Token};
use serde::Deserialize;
use serde_json::{Value, json};

use self::job::Job;
use self::record::{Record, Records, State};
use crate::failure::{Failure, Result};
use crate::names;
use crate::selection::{Selection, SelectionRequest};
use crate::vault::OpenVault;

const KEPT_RECORDS: usize = 100;

#[derive(Deserialize)]
pub struct StartRequest {
    #[serde(flatten)]
    selection: SelectionRequest,
    folder: String,
    /// Whether to replace the files in the folder that differ. Otherwise they stay, and count as lacking.
    #[serde(default)]
    replace: bool,
    /// Whether the user knows that the snapshot is in doubt.
    #[serde(default)]
    despite_doubt: bool,
}

#[derive(Deserialize)]
pub struct RestoreRequest {
    restore: RunId,
}

pub struct Restores {
    records: Records,
    /// Those that this console has started.
    jobs: Mutex<HashMap<RunId, Job>>,
}

pub fn suggest_folder(_: &OpenVault) -> Result<Value> {
    Ok(json!({"folder": target::suggest(SystemTime::now().into()).map(|path| path.to_string_lossy().into_owned())}))
}

impl Restores {
    pub fn new(records_folder: PathBuf) -> Self {
        Self { records: Records(records_folder), jobs: Mutex::default() }
    }

    pub fn start(&self, vault: &OpenVault, request: StartRequest) -> Result<Value> {
        let selection = Selection::open(vault, &request.selection)?;
        let is_in_doubt = selection.snapshot.is_in_doubt(vault)?;
        if is_in_doubt && !request.despite_doubt {
            return Err(Failure::new(StatusCode::CONFLICT, "this snapshot is in doubt, so you must confirm that"));
        }
        let snapshot = &selection.snapshot.record;
        let random = Token::random().digest();
        let id = RunId(std::array::from_fn(|index| random.0[index]));
        let record = Record {
            id,
            vault: vault.location.clone(),
            host: snapshot.host,
            host_name: snapshot.host_name.clone(),
            snapshot: snapshot.id,
            snapshot_time: snapshot.time,
            is_in_doubt,
            path: names::encode(&selection.item.path.to_slashes()),
            names: request.selection.names,
            target: target::prepare(&request.folder, &vault.location)?,
            replace: request.replace,
            started: SystemTime::now().into(),
            ended: None,
            state: State::Running,
            error: None,
            progress: Default::default(),
            remarks: Default::default(),
        };
        let older = self.all(vault).unwrap_or_default().into_iter().skip(KEPT_RECORDS - 1);
        older.filter(|old| old.state != State::Running).for_each(|old| self.records.remove(old.id));
        let job = Job::start(vault, selection, record, self.records.clone())?;
        lock(&self.jobs).insert(id, job);
        Ok(json!({"restore": id}))
    }

    /// Newest first, without their long lists.
    pub fn list(&self, vault: &OpenVault) -> Result<Value> {
        let brief = |mut record: Record| {
            let count = record.names.as_ref().map(Vec::len);
            record.names.iter_mut().for_each(|names| names.truncate(1));
            record.remarks.missed.first.clear();
            record.remarks.warnings.first.clear();
            json!({"restore": record, "count": count})
        };
        Ok(self.all(vault)?.into_iter().map(brief).collect())
    }

    pub fn get(&self, vault: &OpenVault, RestoreRequest { restore }: RestoreRequest) -> Result<Value> {
        let record = self.read(vault, restore)?;
        Ok(json!(record.ok_or_else(|| Failure::not_found("this machine has no record of that restore"))?))
    }

    pub fn cancel(&self, RestoreRequest { restore }: RestoreRequest) -> Result<Value> {
        let elsewhere = || Failure::new(StatusCode::CONFLICT, "another console started this restore; cancel it there");
        lock(&self.jobs).get(&restore).ok_or_else(elsewhere)?.cancel();
        Ok(json!({}))
    }

    fn read(&self, vault: &OpenVault, id: RunId) -> Result<Option<Record>> {
        let own = lock(&self.jobs).get(&id).map(Job::record);
        let record = if own.is_some() { own } else { self.records.read(id)? };
        Ok(record.filter(|record| record.vault == vault.location))
    }

    fn all(&self, vault: &OpenVault) -> Result<Vec<Record>> {
        let mut all = Vec::new();
        for id in self.records.ids()? {
            all.extend(self.read(vault, id)?);
        }
        all.sort_by_key(|record| Reverse(record.started));
        Ok(all)
    }
}

/// A console that stops lets its restores finish the writes under way, and record how far they got.
impl Drop for Restores {
    fn drop(&mut self) {
        let jobs = std::mem::take(&mut *lock(&self.jobs));
        jobs.values().for_each(Job::interrupt);
        jobs.into_values().for_each(Job::wait);
    }
}
