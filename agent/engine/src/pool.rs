//! Plain threads that take jobs in order. Callers bound the queue by bounding the tasks that they hold.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crossbeam_channel::{Receiver, Sender};

/// Enough for the requests that a backup or a restore keeps under way.
const IO_THREADS: usize = 16;

type Job = Box<dyn FnOnce() + Send>;

/// Its threads end once it and its clones are dropped and the queue is empty.
#[derive(Clone)]
pub struct Pool {
    /// `None` if jobs run on the caller's thread.
    queue: Option<Sender<Job>>,
    threads: usize,
    unfinished_jobs: Arc<AtomicUsize>,
}

pub struct Task<T>(Receiver<T>);

impl Pool {
    fn new(threads: usize) -> Self {
        let (sender, jobs) = crossbeam_channel::unbounded::<Job>();
        for _ in 0..threads {
            let jobs = jobs.clone();
            thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        }
        Self { queue: Some(sender), threads, unfinished_jobs: Arc::default() }
    }

    fn inline() -> Self {
        Self { queue: None, threads: 0, unfinished_jobs: Arc::default() }
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let Some(queue) = &self.queue else { return Task::done(work()) };
        let (sender, result) = crossbeam_channel::bounded(1);
        let unfinished_jobs = Arc::clone(&self.unfinished_jobs);
        unfinished_jobs.fetch_add(1, Relaxed);
        let job = move || {
            let result = work();
            unfinished_jobs.fetch_sub(1, Relaxed);
            // The result is of no use once its task has been dropped.
            drop(sender.send(result));
        };
        queue.send(Box::new(job)).expect("a worker is alive");
        Task(result)
    }

    /// Whether a job would start at once.
    pub fn has_idle_thread(&self) -> bool {
        self.unfinished_jobs.load(Relaxed) < self.threads
    }
}

impl<T> Task<T> {
    pub fn done(value: T) -> Self {
        let (sender, result) = crossbeam_channel::bounded(1);
        drop(sender.send(value));
        Self(result)
    }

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
        Self { cpu: Pool::inline(), io: Pool::inline(), threads: 1 }
    }

    pub fn is_inline(&self) -> bool {
        self.cpu.queue.is_none()
    }
}
