//! Running the user's `ssh`, and saying why it ended.

use std::io::Read;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use holdfast_engine::Report;
use holdfast_plumbing::lock;
use holdfast_protocol::api::{ApiError, ErrorCode};

use super::address::Address;
use crate::programs;

/// What the user's config may ask for in a shell, and which would break a transfer or lend the far machine the agent.
const OPTIONS: [&str; 6] =
    ["-T", "-x", "-oForwardAgent=no", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no", "-oRemoteCommand=none"];
/// How much is kept of what `ssh` and the login scripts print. The cause of a failure comes last.
const KEPT_BYTES: usize = 1500;
const EXIT_POLL: Duration = Duration::from_millis(5);
const EXIT_POLLS: u32 = 400;

#[derive(Clone, Default)]
pub struct SshSettings {
    /// The program to run in place of `ssh`, with any options, quoted as for a shell.
    pub command: Option<String>,
    /// The path of Holdfast on the vault's machine.
    pub remote_program: Option<String>,
}

/// What `ssh` may use to log in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Login {
    /// It may ask for a password, or about a host's key.
    Attended,
    Unattended,
    /// Nor does it get this shell's agent, or a connection that is open already.
    AsScheduled,
}

/// All that it takes to connect.
pub struct Launcher {
    pub address: Address,
    pub settings: SshSettings,
    pub login: Login,
    /// A connection counts as dead when nothing has come for this long.
    pub stall: Duration,
    pub report: Arc<Report>,
}

pub struct Process {
    child: Mutex<Child>,
    printed: Arc<Printed>,
    reading_errors: JoinHandle<()>,
}

/// The last of what was printed beside the frames.
#[derive(Default)]
struct Printed(Mutex<Vec<u8>>);

impl Printed {
    fn add(&self, bytes: &[u8]) {
        let mut kept = lock(&self.0);
        kept.extend_from_slice(bytes);
        let surplus = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..surplus);
    }
}

impl Launcher {
    fn remote_program(&self) -> &str {
        self.settings.remote_program.as_deref().filter(|path| !path.is_empty()).unwrap_or("holdfast")
    }

    /// The far shell sees only the program's path. The vault's goes in the first request.
    fn remote_command(&self) -> Option<String> {
        let path = self.remote_program();
        let (home, rest) = path.strip_prefix("~/").map_or(("", path), |rest| ("~/", rest));
        Some(format!("{home}{} serve --ssh full", shlex::try_quote(rest).ok()?))
    }

    /// `ssh` goes by the first value that it gets for an option, so the user's own come first.
    fn command(&self, login: Login) -> Option<Command> {
        let words = shlex::split(self.settings.command.as_deref().filter(|line| !line.is_empty()).unwrap_or("ssh"))?;
        let (program, own_options) = words.split_first()?;
        let mut command = programs::program(program.as_ref());
        command.args(own_options).args(OPTIONS).arg(format!("-oConnectTimeout={}", self.stall.as_secs()));
        if login != Login::Attended {
            command.arg("-oBatchMode=yes");
        }
        if login == Login::AsScheduled {
            command.arg("-oControlPath=none").env_remove("SSH_AUTH_SOCK");
        }
        let Address { user, host, port, .. } = &self.address;
        command.args(user.iter().flat_map(|user| ["-l", user]));
        command.args(port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        command.args(["--", host, &self.remote_command()?]);
        Some(command)
    }

    pub(super) fn start(&self, login: Login) -> Result<(Process, ChildStdin, ChildStdout), ApiError> {
        let unusable = || ApiError::new(ErrorCode::Failed, "--ssh-command is not a command; check its quotes");
        let mut command = self.command(login).ok_or_else(unusable)?;
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|cause| {
            let program = command.get_program().display();
            let message = format!("cannot run {program}: {cause}; install OpenSSH's client, or give --ssh-command");
            ApiError::new(ErrorCode::Failed, message)
        })?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.expect("all three are piped");
        let printed = Arc::<Printed>::default();
        let kept = Arc::clone(&printed);
        let reading_errors = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = errors.read(&mut buffer) {
                kept.add(&buffer[..length]);
            }
        });
        Ok((Process { child: Mutex::new(child), printed, reading_errors }, input, output))
    }

    /// Explains an end before the greeting. Only a fault of the network is worth another try: many servers shut out an
    /// address that keeps failing to log in.
    pub(super) fn failure_to_start(&self, login: Login, code: Option<i32>, printed: &str) -> ApiError {
        let (host, program) = (&self.address.host, self.remote_program());
        let is_refused = ["Permission denied (", "Host key verification failed", "Too many authentication failures"]
            .iter()
            .any(|words| printed.contains(words));
        let (code, message) = match code {
            Some(255) if is_refused && login == Login::Attended => {
                (ErrorCode::Unauthorized, format!("cannot log in to {host}; check that `ssh` itself can"))
            }
            Some(255) if is_refused => (
                ErrorCode::Unauthorized,
                format!(
                    "cannot log in to {host} with nobody to answer a prompt; that takes a key that needs no \
                     passphrase, and a host key that ssh knows already"
                ),
            ),
            Some(255) | None => (ErrorCode::Unavailable, format!("cannot reach {host} with ssh")),
            Some(126 | 127) => (
                ErrorCode::Failed,
                format!("{host} cannot run {program}; install Holdfast there, or give its path in --remote-program"),
            ),
            Some(2) if printed.contains("--ssh") || printed.contains("subcommand") => {
                (ErrorCode::Failed, format!("the Holdfast on {host} is too old to be reached over SSH; upgrade it"))
            }
            Some(code) => (
                ErrorCode::Failed,
                format!(
                    "Holdfast did not start on {host} (exit code {code}); check that the account has a shell, and \
                     that --remote-program and any command in its authorized_keys name Holdfast"
                ),
            ),
        };
        ApiError::new(code, message + &quoted(printed))
    }
}

/// For the end of a message. Whoever shows that makes it inert, as for any text from another machine.
pub fn quoted(printed: &str) -> String {
    if printed.is_empty() { String::new() } else { format!(" (ssh printed: {printed})") }
}

impl Process {
    pub fn note_printed(&self, bytes: &[u8]) {
        self.printed.add(bytes);
    }

    /// What was printed since the last time, as one line.
    pub fn take_printed(&self) -> String {
        let bytes = std::mem::take(&mut *lock(&self.printed.0));
        let text = String::from_utf8_lossy(&bytes);
        Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty())).join(" | ")
    }

    fn poll(&self, polls: u32, mut is_done: impl FnMut(&Self) -> bool) {
        for _ in (0..polls).take_while(|_| !is_done(self)) {
            thread::sleep(EXIT_POLL);
        }
    }

    /// Gives it a moment to end by itself, and returns its exit code if it does.
    pub fn finish(&self) -> Option<i32> {
        self.poll(EXIT_POLLS, |process| !matches!(lock(&process.child).try_wait(), Ok(None)));
        self.kill()
    }

    /// A connection that `ssh` keeps open for later keeps its standard error open too, so this does not wait long.
    pub fn take_last_words(&self) -> String {
        self.poll(EXIT_POLLS / 4, |process| process.reading_errors.is_finished());
        self.take_printed()
    }

    pub fn kill(&self) -> Option<i32> {
        let mut child = lock(&self.child);
        // It fails only if the process has ended already.
        let _ = child.kill();
        child.wait().ok()?.code()
    }
}
