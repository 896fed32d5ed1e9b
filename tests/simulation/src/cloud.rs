//! What stands between the actors: the network, Lambda and Step Functions.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use holdfast_control::ports::{self, Scratch, Started, Workflow, Workflows};
use holdfast_control::{Control, StepError};
use holdfast_engine::Transport;
use holdfast_protocol::api::{ApiError, ErrorCode, Signed};
use serde_json::Value;

use crate::actors::{Fate, News, Request, function, request};
use crate::faults::{INJECTED, named, suffer};
use crate::machine::{self, Child, Runner};
use crate::rig::Line;

/// How many shards of a run are under way at once.
const SHARDS_AT_ONCE: usize = 2;

/// Makes a request over a network. `make` returns `None` if the other end crashed.
fn send<T>(label: &str, make: impl Fn() -> Option<T>) -> Option<T> {
    match request(Request::Call(named(label, String::new(), false))) {
        Fate::Throttled => None,
        Fate::ReplyLost => make().and(None),
        _ => make(),
    }
}

/// An agent's line to the vault.
pub struct Network {
    line: Line,
    failed: AtomicBool,
}

impl Network {
    pub fn new(line: Line) -> Self {
        Self { line, failed: AtomicBool::new(false) }
    }

    fn send<T>(&self, label: &str, make: impl Fn() -> Result<T, ApiError>) -> Result<T, ApiError> {
        let reply =
            send(label, || function(&make)).unwrap_or_else(|| Err(ApiError::new(ErrorCode::Unavailable, INJECTED)));
        self.failed.store(reply.is_err(), Relaxed);
        reply
    }
}

impl Transport for Network {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        self.send(&format!("api {name}"), || self.line.call(name, body))
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        self.send("upload", || self.line.put(to, parts))
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.send("download", || self.line.get(from, range.clone()))
    }

    /// The period has real jitter in it, so it is ignored. A retry takes its turn, and a poll waits for news.
    fn pause(&self, _: std::time::Duration) {
        if !self.failed.load(Relaxed) {
            request(Request::Wait(News::Progress));
        }
    }
}

#[derive(Clone)]
pub struct Machines {
    workers: Control,
    scratch: Arc<dyn Scratch>,
    names: Arc<Mutex<BTreeSet<String>>>,
}

impl Machines {
    pub fn new(workers: Control, scratch: Arc<dyn Scratch>) -> Self {
        Self { workers, scratch, names: Arc::default() }
    }
}

impl Workflows for Machines {
    fn start(&self, workflow: Workflow, name: &str, state: &Value) -> ports::Result<Started> {
        suffer(named("start", name.to_owned(), true), |_| {
            if self.names.lock().expect("no actor stops while it holds this").insert(name.to_owned()) {
                let (machines, state) = (self.clone(), state.clone());
                // Whoever started it learns how it ended from the catalog.
                request(Request::Spawn(Box::new(move || drop(machine::execute(&machines, workflow, state)))));
            }
            Ok(Started::Elsewhere)
        })
    }
}

impl Runner for Machines {
    fn invoke(&self, step: &str, state: &Value) -> Result<Value, StepError> {
        let (workers, name, state) = (self.workers.clone(), step.to_owned(), state.clone());
        let run = move || function(|| workers.step(&name, state.clone()));
        let again = run.clone();
        request(Request::Duplicate(Box::new(move || drop(again()))));
        send(step, run).unwrap_or_else(|| Err(StepError::Transient(INJECTED.to_owned())))
    }

    fn map(&self, key: &str, child: Child<Self>) -> Result<(), StepError> {
        let items = Rc::new(RefCell::new(machine::items(&*self.scratch, key)));
        let (running, result) = (Rc::new(Cell::new(SHARDS_AT_ONCE)), Rc::new(RefCell::new(Ok(()))));
        for _ in 0..SHARDS_AT_ONCE {
            let (machines, child, items) = (self.clone(), child.clone(), items.clone());
            let (running, result) = (running.clone(), result.clone());
            request(Request::Spawn(Box::new(move || {
                for item in std::iter::from_fn(|| items.borrow_mut().pop()) {
                    child(&machines, item).unwrap_or_else(|error| *result.borrow_mut() = Err(error));
                }
                running.set(running.get() - 1);
            })));
        }
        // A failed Map does not wait for its other children.
        while running.get() > 0 && result.borrow().is_ok() {
            request(Request::Wait(News::ActorEnded));
        }
        result.borrow().clone()
    }
}
