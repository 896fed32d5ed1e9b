//! How a console with no terminal learns of a new link.
//!
//! Whoever asks for the link makes its code, and leaves the code's digest in a folder that only this user can write. So
//! nothing on the disk signs anyone in, and nothing is sent to a port that another user may have taken.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use holdfast_plumbing::files;
use holdfast_protocol::Digest;
use holdfast_session::home::{Home, read_whole, write_whole};

const RUNNING: &str = "lock";
const REQUEST: &str = "json";

/// A running console's end.
pub struct LinkRequests {
    /// The path of its two files, without their extensions.
    stem: PathBuf,
    /// Its lock ends with the process, however that ends.
    _running: File,
}

impl LinkRequests {
    pub fn open(home: &Home, port: u16) -> Result<Self> {
        let stem = home.consoles().join(port.to_string());
        let path = stem.with_extension(RUNNING);
        let lock = || -> io::Result<File> {
            files::create_private_folder(&home.consoles())?;
            let file = File::create(&path)?;
            file.try_lock()?;
            Ok(file)
        };
        let running = lock().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { stem, _running: running })
    }

    /// The digest of the code that was last asked for, once.
    pub fn take(&self) -> Option<Digest> {
        let path = self.stem.with_extension(REQUEST);
        let digest = read_whole(&path, "remove it").ok().flatten()?;
        // A request that stayed would make its link work again.
        fs::remove_file(path).is_ok().then_some(digest)
    }
}

impl Drop for LinkRequests {
    fn drop(&mut self) {
        for extension in [REQUEST, RUNNING] {
            let _ = fs::remove_file(self.stem.with_extension(extension));
        }
    }
}

/// Leaves a request for the console on the `wanted` port, or for the only one, and returns its port.
pub fn leave(home: &Home, wanted: Option<u16>, code: Digest) -> Result<u16> {
    let folder = home.consoles();
    let mut ports = running_ports(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    ports.retain(|&port| wanted.is_none_or(|wanted| wanted == port));
    match ports[..] {
        [port] => write_whole(&folder.join(port.to_string()).with_extension(REQUEST), &code).map(|()| port),
        [] => bail!(
            "you have no such console running without a terminal; if it has one, press Enter there, and otherwise \
             start `holdfast console`"
        ),
        _ => bail!("several consoles are running, on the ports {ports:?}; choose one with --port"),
    }
}

fn running_ports(folder: &Path) -> io::Result<Vec<u16>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut ports = Vec::new();
    for entry in entries {
        let path = entry?.path();
        let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        if path.extension().is_some_and(|extension| extension == RUNNING) && File::open(&path).is_ok_and(is_locked) {
            ports.extend(path.file_stem().and_then(|stem| stem.to_str()?.parse::<u16>().ok()));
        }
    }
    ports.sort_unstable();
    Ok(ports)
}
