//! Reaching the session from a request. It has the passphrase and the terminal, and stays on the thread that made it.

use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Context as _, Result};
use holdfast_session::Session;

/// `None` ends the work.
type Task = Option<Box<dyn FnOnce(&Session) + Send>>;

#[derive(Clone)]
pub struct SessionThread(Sender<Task>);

/// What the session's thread has been asked to do.
pub struct Tasks(Receiver<Task>);

impl SessionThread {
    pub fn new() -> (Self, Tasks) {
        let (sender, receiver) = mpsc::channel();
        (Self(sender), Tasks(receiver))
    }

    /// Waits for the tasks before it, so none should take long.
    pub fn run<T: Send + 'static>(&self, task: impl FnOnce(&Session) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, outcome) = mpsc::channel();
        let _ = self.0.send(Some(Box::new(move |session: &Session| drop(reply.send(task(session))))));
        outcome.recv().context("the console is stopping")?
    }

    pub fn stop(&self) {
        let _ = self.0.send(None);
    }
}

impl Tasks {
    pub fn run_until_stopped(self, session: &Session) {
        while let Ok(Some(task)) = self.0.recv() {
            task(session);
        }
    }
}
