//! Plain threads that take jobs in order. Callers bound the queue by bounding the tasks that they hold.

use std::num::NonZeroUsize;
use std::thread;

use crossbeam_channel::{Receiver, Sender};

/// Enough for the requests that a backup or a restore keeps under way.
const IO_THREADS: usize = 16;

type Job = Box<dyn FnOnce() + Send>;

/// Its threads end once it and its clones are dropped and the queue is empty.
#[derive(Clone)]
pub struct Pool(Option<Sender<Job>>);

pub struct Task<T>(Receiver<T>);

impl Pool {
    fn new(threads: usize) -> Self {
        let (sender, jobs) = crossbeam_channel::unbounded::<Job>();
        for _ in 0..threads {
            let jobs = jobs.clone();
            thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        }
        Self(Some(sender))
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let (sender, result) = crossbeam_channel::bounded(1);
        // The result is of no use once its task has been dropped.
        let job = move || drop(sender.send(work()));
        match &self.0 {
            Some(queue) => queue.send(Box::new(job)).expect("a worker is alive"),
            None => job(),
        }
        Task(result)
    }
}

impl<T> Task<T> {
    pub fn is_ready(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn wait(self) -> T {
        self.0.recv().expect("the worker did not panic")
    }
}

/// Jobs on `cpu` never wait for other jobs. Jobs on `io` may wait for those on `cpu`.
#[derive(Clone)]
pub struct Workers {
    pub cpu: Pool,
    pub io: Pool,
    /// The size of `cpu`.
    pub threads: usize,
}

impl Workers {
    /// One thread for each core, unless `threads` says otherwise.
    pub fn new(threads: Option<NonZeroUsize>) -> Self {
        let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        Self { cpu: Pool::new(threads), io: Pool::new(IO_THREADS), threads }
    }

    /// Runs every job at once on the caller's thread, so that a run can be repeated exactly.
    pub fn inline() -> Self {
        Self { cpu: Pool(None), io: Pool(None), threads: 1 }
    }

    pub fn is_inline(&self) -> bool {
        self.cpu.0.is_none()
    }
}
