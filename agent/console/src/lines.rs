//! The reply to a call that may take long: a line of JSON at a time. The work stops once the page stops listening.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use holdfast_engine::{Counter, Error, Report};
use holdfast_web::{Exchange, streamed};
use serde_json::{Value, json};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(300);
const WAITING_LINES: usize = 64;

pub struct Lines<'a> {
    sender: SyncSender<Value>,
    /// How many paths the work has looked at, which the page is told from time to time.
    pub paths: &'a Counter,
}

impl Lines<'_> {
    pub fn send(&self, line: Value) -> Result<(), Error> {
        self.sender.send(line).map_err(|_| Error::Interrupted)
    }
}

/// `work` returns the last line, and must stop when `report` is interrupted.
pub fn reply(exchange: Exchange, report: Arc<Report>, work: impl FnOnce(&Lines) -> Value + Send + 'static) -> Response {
    let body = streamed(exchange, move |out| {
        let paths = Counter::default();
        let (sender, receiver) = mpsc::sync_channel(WAITING_LINES);
        let lines = Lines { sender, paths: &paths };
        std::thread::scope(|scope| {
            scope.spawn(move || lines.send(work(&lines)));
            pass_on(receiver, &paths, out).inspect_err(|_| report.interrupt())
        })
    });
    ([(CONTENT_TYPE, "application/x-ndjson")], body).into_response()
}

fn pass_on(lines: Receiver<Value>, paths: &Counter, out: &mut dyn io::Write) -> io::Result<()> {
    loop {
        let line = match lines.recv_timeout(PROGRESS_INTERVAL) {
            Ok(line) => line,
            // Only a write shows that the page has stopped listening.
            Err(RecvTimeoutError::Timeout) => json!({"type": "progress", "paths": paths.get()}),
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        out.write_all(format!("{line}\n").as_bytes())?;
        out.flush()?;
    }
}
