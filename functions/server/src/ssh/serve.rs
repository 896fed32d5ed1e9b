//! A connection from its greeting to its end.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use holdfast_channels::Channels;
use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_ssh::frame::{self, Frame};
use holdfast_ssh::{Access, Request, Welcome, greeting};

use super::folder::{FarFolder, to_json};
use super::requests::{self, Replies};

const FASTEST_HEARTBEAT_MS: u64 = 100;
const SLOWEST_HEARTBEAT_MS: u64 = 15_000;

pub struct SshSettings<'a> {
    pub access: Access,
    /// The only folder that may be asked for. Only full access can do without one.
    pub folder: Option<PathBuf>,
    pub channels: Channels,
    /// Fails if a new vault at this path would lie where a disk should be mounted.
    pub check_mounted: &'a dyn Fn(&Path) -> Result<()>,
}

/// Answers requests until the input ends, and then waits for the work that they started. Returns the vault's folder, if
/// something was done there that bears on its health.
pub fn serve_ssh(
    settings: SshSettings,
    input: &mut dyn Read,
    output: &mut (dyn Write + Send),
) -> Result<Option<PathBuf>> {
    output.write_all(greeting::text().as_bytes())?;
    output.flush()?;
    let replies = Replies::new(output);
    let Frame { id, head, .. } = match frame::read(input) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        read => read.context("cannot read the first request")?,
    };
    let Request::Hello { version: greeting::VERSION, folder, heartbeat_ms } = head else {
        bail!("the other end speaks another version; install the same release of Holdfast on both machines");
    };
    let path = match find_folder(&settings, &folder) {
        Ok(path) => path,
        Err(error) => {
            replies.send(id, Err(ApiError::new(ErrorCode::Forbidden, format!("{error:#}"))));
            return Ok(None);
        }
    };
    let program = std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
    let welcome = Welcome { access: settings.access, folder: path.to_string_lossy().into_owned(), program };
    replies.send(id, Ok(to_json(&welcome)));

    let folder = FarFolder::new(path, settings.access, settings.channels);
    let period = Duration::from_millis(heartbeat_ms.clamp(FASTEST_HEARTBEAT_MS, SLOWEST_HEARTBEAT_MS));
    let ended: io::Error = thread::scope(|scope| {
        let (_while_open, closed) = mpsc::channel::<()>();
        let replies = &replies;
        scope.spawn(move || {
            while closed.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                replies.send_heartbeat();
            }
        });
        requests::answer_all(input, replies, &folder, settings.check_mounted)
    });
    if ended.kind() != ErrorKind::UnexpectedEof {
        tracing::warn!(cause = %ended, "cannot read the next request");
    }
    Ok(folder.close())
}

/// Paths are compared as they are written. To follow the links in one that a host chose would tell it what exists here.
fn find_folder(settings: &SshSettings, asked: &str) -> Result<PathBuf> {
    let asked = match Path::new(asked) {
        asked if asked.has_root() => asked.to_owned(),
        asked => {
            std::env::home_dir().context("the account has no home folder; give the vault's whole path")?.join(asked)
        }
    };
    let Some(only) = &settings.folder else {
        ensure!(settings.access == Access::Full, "this SSH key's command names no folder");
        return Ok(asked);
    };
    let only = std::path::absolute(only)?;
    ensure!(asked == only, "this SSH key reaches only the vault at {only:?}; give that path, or use another key");
    Ok(only)
}
