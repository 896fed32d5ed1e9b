//! One connection, which carries any number of requests at once.
//!
//! Only its own two threads touch the pipes, since those can block for ever. Whoever waits for them watches the time.

use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender, bounded};
use holdfast_engine::RateLimit;
use holdfast_plumbing::lock;
use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_ssh::frame::{self, Frame};
use holdfast_ssh::greeting::{self, Greeting};
use holdfast_ssh::{Reply, Request};

use super::process::{Launcher, Login, Process, quoted};

/// Waits are counted in ticks and not by the clock, so that a process that was suspended does not give up as it wakes.
const TICK: Duration = Duration::from_millis(100);
/// A call goes between two of these, and so does not wait for a whole pack.
const DATA_BYTES: usize = 256 << 10;
const QUEUED_FRAMES: usize = 4;
/// How long a person gets to log in, and how soon they are shown what `ssh` prints meanwhile.
const ATTENDED_LOGIN: Duration = Duration::from_secs(600);
const SHOW_PRINTED_AFTER: Duration = Duration::from_secs(2);
/// Heartbeats go on while the far end hangs on its disk, so a request also ends if hardly anything moves for this long.
const DEADLINE: Duration = Duration::from_secs(600);
const PROGRESS_BYTES: u64 = 1 << 20;
/// How much longer than a transfer a call may go on after an interrupt, so that a last checkpoint gets through.
const CALL_GRACE: Duration = Duration::from_secs(3);

pub type Answer = Result<Vec<u8>, ApiError>;

pub struct Connection {
    launcher: Arc<Launcher>,
    shared: Arc<Shared>,
    /// `None` only as it is dropped.
    outgoing: Option<Sender<Vec<u8>>>,
    last_id: AtomicU32,
    /// Packs go one after another, so that the far end has only one to gather.
    upload_turn: Mutex<()>,
}

/// What the threads share with the requests.
struct Shared {
    process: Process,
    waiting: Mutex<HashMap<u32, Sender<Answer>>>,
    /// Why it has ended.
    end: OnceLock<String>,
    received_bytes: AtomicU64,
    sent_bytes: AtomicU64,
}

impl Shared {
    fn end(&self, cause: impl FnOnce() -> String) {
        self.end.get_or_init(cause);
        lock(&self.waiting).clear();
        self.process.kill();
    }

    fn write_frames(&self, frames: Receiver<Vec<u8>>, mut input: ChildStdin) {
        // If this fails, the output ends too, and its reader says why.
        let _ = frames.iter().try_for_each(|frame| {
            input.write_all(&frame).map(|()| self.sent_bytes.fetch_add(frame.len() as u64, Relaxed)).map(drop)
        });
    }

    fn read_frames(&self, output: ChildStdout, greeted: Sender<io::Result<Option<Greeting>>>) {
        let mut output = BufReader::new(Counted(output, &self.received_bytes));
        let greeting = greeting::read(&mut output, &mut |noise| self.process.note_printed(noise));
        let is_greeted = matches!(greeting, Ok(Some(_)));
        if greeted.send(greeting).is_err() || !is_greeted {
            return;
        }
        let error = loop {
            let (id, answer) = match frame::read(&mut output) {
                Ok(Frame { head: Reply::Heartbeat, .. }) => continue,
                Ok(Frame { id, head: Reply::Done, body }) => (id, Ok(body)),
                Ok(Frame { id, head: Reply::Failed(error), .. }) => (id, Err(error)),
                Err(error) => break error,
            };
            // A reply that nobody waits for is dropped.
            if let Some(waiting) = lock(&self.waiting).remove(&id) {
                let _ = waiting.send(answer);
            }
        };
        let cause = if error.kind() == ErrorKind::InvalidData {
            "something else there prints to it; check what its login scripts leave running".to_owned()
        } else {
            self.process.finish();
            format!("it was closed{}", quoted(&self.process.take_last_words()))
        };
        self.end(|| cause);
    }
}

struct Counted<'a>(ChildStdout, &'a AtomicU64);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

fn interrupted() -> ApiError {
    ApiError::new(ErrorCode::Unavailable, "interrupted")
}

impl Connection {
    /// Returns once the far end has greeted it.
    pub fn open(launcher: &Arc<Launcher>, login: Login) -> Result<Self, ApiError> {
        // Whoever has pressed Ctrl-C wants no more prompts.
        let is_stopping = launcher.report.check_interrupt().is_err();
        let login = if is_stopping { Login::Unattended } else { login };
        let (process, input, output) = launcher.start(login)?;
        let (waiting, end, received_bytes, sent_bytes) = Default::default();
        let shared = Arc::new(Shared { process, waiting, end, received_bytes, sent_bytes });
        let ((outgoing, frames), (greeted, greeting)) = (bounded(QUEUED_FRAMES), bounded(1));
        let (writer, reader) = (Arc::clone(&shared), Arc::clone(&shared));
        thread::spawn(move || writer.write_frames(frames, input));
        thread::spawn(move || reader.read_frames(output, greeted));
        let (last_id, upload_turn) = Default::default();
        let connection =
            Self { launcher: Arc::clone(launcher), shared, outgoing: Some(outgoing), last_id, upload_turn };
        connection.await_greeting(login, &greeting).inspect_err(|_| connection.shared.end(String::new))?;
        Ok(connection)
    }

    fn await_greeting(&self, login: Login, greeting: &Receiver<io::Result<Option<Greeting>>>) -> Result<(), ApiError> {
        let (launcher, process) = (&self.launcher, &self.shared.process);
        let host = &launcher.address.host;
        let patience = if login == Login::Attended { ATTENDED_LOGIN.max(launcher.stall) } else { launcher.stall };
        let mut waited = Duration::ZERO;
        let mut shown = String::new();
        let greeting = loop {
            match greeting.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => waited += TICK,
                received => break received.unwrap_or(Ok(None)),
            }
            if launcher.report.is_past_grace_period() && waited > CALL_GRACE {
                return Err(interrupted());
            }
            if waited > patience {
                let message =
                    format!("cannot reach {host} with ssh: it did not answer{}", quoted(&process.take_printed()));
                return Err(ApiError::new(ErrorCode::Unavailable, message));
            }
            // It may be asking for a touch of a security key, or for a visit to a page.
            if login == Login::Attended && waited > SHOW_PRINTED_AFTER {
                let printed = process.take_printed();
                if !printed.is_empty() {
                    launcher.report.warn(format!("ssh printed: {printed}"));
                    shown = printed;
                }
            }
        };
        let failed = |message: String| Err(ApiError::new(ErrorCode::Failed, message));
        match greeting {
            Ok(Some(Greeting { versions, .. })) if versions.contains(&greeting::VERSION) => {
                tracing::info!(printed = process.take_printed(), "connected over SSH");
                Ok(())
            }
            Ok(Some(Greeting { release, .. })) => failed(format!(
                "{host} has Holdfast {release}, which cannot talk to this machine's {}; install the same release on both",
                env!("CARGO_PKG_VERSION")
            )),
            Ok(None) => {
                let code = process.finish();
                let printed = Some(process.take_last_words()).filter(|last| !last.is_empty()).unwrap_or(shown);
                Err(launcher.failure_to_start(login, code, &printed))
            }
            Err(cause) => failed(format!("cannot use {host}: {cause}")),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.shared.end.get().is_some()
    }

    pub fn request(&self, head: &Request, body: &[u8]) -> Answer {
        let mut exchange = Exchange::new(self, head);
        exchange.send(head, body)?;
        exchange.wait()
    }

    pub fn put(&self, url: &str, length: u64, body: &mut dyn Read, pace: Option<&RateLimit>) -> Answer {
        let head = Request::Put { url: url.to_owned(), length };
        let mut exchange = Exchange::new(self, &head);
        let turn = lock(&self.upload_turn);
        exchange.send(&head, &[])?;
        let mut buffer = vec![0; DATA_BYTES];
        let mut left = length;
        // An early reply is a refusal, or the end of the connection.
        while left > 0 && exchange.reply.is_empty() {
            let wanted = left.min(DATA_BYTES as u64) as usize;
            let allowed = pace.map_or(Ok(wanted), |pace| pace.take(wanted)).map_err(|_| interrupted())?;
            let slice = &mut buffer[..allowed];
            body.read_exact(slice).map_err(|cause| ApiError::new(ErrorCode::Failed, cause.to_string()))?;
            exchange.send(&Request::Data, slice)?;
            left -= allowed as u64;
        }
        drop(turn);
        exchange.wait()
    }
}

impl Drop for Connection {
    /// The end of its input lets the far end finish in good order.
    fn drop(&mut self) {
        self.outgoing = None;
        self.shared.process.finish();
    }
}

/// One request, from its first frame to its reply.
struct Exchange<'a> {
    connection: &'a Connection,
    id: u32,
    reply: Receiver<Answer>,
    is_transfer: bool,
    /// Some work reads the whole vault before it replies.
    has_deadline: bool,
    received: Standstill,
    moved: Standstill,
    past_grace: Duration,
}

/// For how long a count has not grown by enough.
#[derive(Default)]
struct Standstill {
    count: u64,
    lasted: Duration,
}

impl Standstill {
    fn tick(&mut self, count: u64, enough: u64) -> Duration {
        *self = if count - self.count >= enough {
            Self { count, lasted: Duration::ZERO }
        } else {
            Self { lasted: self.lasted + TICK, ..*self }
        };
        self.lasted
    }
}

impl<'a> Exchange<'a> {
    fn new(connection: &'a Connection, head: &Request) -> Self {
        let id = connection.last_id.fetch_add(1, Relaxed);
        let (sender, reply) = bounded(1);
        lock(&connection.shared.waiting).insert(id, sender);
        let is_transfer = matches!(head, Request::Put { .. } | Request::Get { .. });
        let has_deadline = !matches!(head, Request::Repair { .. } | Request::PrepareRecovery);
        let (received, moved, past_grace) = Default::default();
        Self { connection, id, reply, is_transfer, has_deadline, received, moved, past_grace }
    }

    fn send(&mut self, head: &Request, body: &[u8]) -> Result<(), ApiError> {
        let too_large = || ApiError::new(ErrorCode::TooLarge, "the request is too long");
        let mut frame = frame::encode(self.id, head, body).ok_or_else(too_large)?;
        let outgoing = self.connection.outgoing.as_ref().expect("the connection is not being dropped");
        self.check()?;
        loop {
            match outgoing.send_timeout(frame, TICK) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Timeout(unsent)) => frame = unsent,
                Err(SendTimeoutError::Disconnected(unsent)) => {
                    frame = unsent;
                    thread::sleep(TICK);
                }
            }
            self.tick()?;
        }
    }

    fn wait(mut self) -> Answer {
        loop {
            match self.reply.recv_timeout(TICK) {
                Ok(answer) => return answer,
                Err(_) => self.tick()?,
            }
        }
    }

    fn tick(&mut self) -> Result<(), ApiError> {
        let Connection { launcher, shared, .. } = self.connection;
        let received = shared.received_bytes.load(Relaxed);
        if self.received.tick(received, 1) > launcher.stall {
            shared.end(|| "nothing moved for too long".to_owned());
        }
        if self.moved.tick(received + shared.sent_bytes.load(Relaxed), PROGRESS_BYTES) > DEADLINE && self.has_deadline {
            shared.end(|| "it has not replied for 10 minutes; check its disk".to_owned());
        }
        if launcher.report.is_past_grace_period() {
            self.past_grace += TICK;
        }
        self.check()
    }

    fn check(&self) -> Result<(), ApiError> {
        let Connection { launcher, shared, .. } = self.connection;
        if let Some(cause) = shared.end.get() {
            let message = format!("lost the connection to {}: {cause}", launcher.address.host);
            return Err(ApiError::new(ErrorCode::Unavailable, message));
        }
        let is_over = launcher.report.is_past_grace_period() && (self.is_transfer || self.past_grace > CALL_GRACE);
        if is_over { Err(interrupted()) } else { Ok(()) }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        lock(&self.connection.shared.waiting).remove(&self.id);
    }
}
