//! One restore, on a thread of its own.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use holdfast_engine::restore::{self, Options, Overwrite};
use holdfast_engine::{Error, Report, Untrusted};
use holdfast_plumbing::lock;
use holdfast_protocol::api::ReadKind;
use holdfast_session::reads;

use super::record::{Progress, Record, Records, State};
use crate::failure::Result;
use crate::notes::Notes;
use crate::selection::Selection;
use crate::vault::OpenVault;

pub struct Job {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

struct Shared {
    record: Mutex<Record>,
    report: Arc<Report>,
    notes: Arc<Notes>,
    is_cancelled: AtomicBool,
}

impl Job {
    pub fn start(vault: &OpenVault, selection: Selection, record: Record, records: Records) -> Result<Self> {
        let options = Options {
            from: selection.item.path.clone(),
            only: selection.only.clone(),
            overwrite: if record.replace { Overwrite::Always } else { Overwrite::OnlyUnfinished },
            keep_folders: true,
            untrusted: Untrusted::of_snapshot(vault.client(), record.host, record.snapshot_time)?,
            ..Options::default()
        };
        let running = records.begin(&record)?;
        reads::record(vault.client(), selection.reference(), ReadKind::Restore);
        let notes = Arc::default();
        let (reader, workers, target) = (vault.reader_for_job(&notes), vault.workers.clone(), record.target.clone());
        let report = Arc::clone(&reader.client.report);
        selection.report_gaps(&report);
        let shared = Arc::new(Shared { record: Mutex::new(record), report, notes, is_cancelled: false.into() });
        let job = Arc::clone(&shared);
        let thread = thread::Builder::new().spawn(move || {
            let run = || restore::restore(&reader, &workers, &selection.snapshot.root, &target, &options);
            // The page would otherwise show it as running for ever.
            let ended = panic::catch_unwind(AssertUnwindSafe(run));
            job.end(ended.unwrap_or_else(|_| Err(Error::Refused("Holdfast met a bug".to_owned()))), &records);
            drop(running);
        })?;
        Ok(Self { shared, thread })
    }

    pub fn record(&self) -> Record {
        let record = lock(&self.shared.record).clone();
        if record.state == State::Running { self.shared.updated(record) } else { record }
    }

    pub fn cancel(&self) {
        self.shared.is_cancelled.store(true, SeqCst);
        self.interrupt();
    }

    pub fn interrupt(&self) {
        self.shared.report.interrupt();
    }

    pub fn wait(self) {
        // If it has panicked, its record says that it was cut short.
        let _ = self.thread.join();
    }
}

impl Shared {
    fn updated(&self, record: Record) -> Record {
        Record { progress: Progress::of(&self.report.counters), remarks: self.notes.remarks(), ..record }
    }

    fn end(&self, ended: Result<(), Error>, records: &Records) {
        restore::warn_of_metadata(&self.report);
        let (state, error) = match ended {
            Ok(()) if self.report.counters.missed.get() == 0 => (State::Complete, None),
            Ok(()) => (State::Incomplete, None),
            Err(Error::Interrupted) if self.is_cancelled.load(SeqCst) => (State::Cancelled, None),
            Err(Error::Interrupted) => (State::CutShort, None),
            Err(error) => (State::Failed, Some(error.to_string())),
        };
        let mut record = lock(&self.record);
        *record = self.updated(Record { state, error, ended: Some(SystemTime::now().into()), ..record.clone() });
        if let Err(error) = records.save(&record) {
            self.report.warn(format!("this result will be lost when the console stops: {error:#}"));
            record.remarks = self.notes.remarks();
        }
    }
}
