//! Checking in before a backup, by which the vault tells clones of one enrolled machine apart.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::text;
use holdfast_protocol::api::{CheckIn, ErrorCode, IsDisplaced, Machine};
use holdfast_protocol::{Digest, Token, VaultId};
use serde::{Deserialize, Serialize};

use super::host_name::host_name;
use super::state::Vault;
use crate::error::Error;
use crate::home::{Enrolment, write_whole};

/// Linux has these. Only root can read the last.
const MACHINE_ID_FILES: [&str; 2] = ["/etc/machine-id", "/var/lib/dbus/machine-id"];
const HARDWARE_ID_FILE: &str = "/sys/class/dmi/id/product_uuid";

/// What this machine keeps of its check-ins at one vault.
#[derive(Default, Serialize, Deserialize)]
struct State {
    count: u64,
    /// The new token of a check-in whose reply has not been saved, so that the next try repeats it.
    pending: Option<Token>,
    /// The hosts that this machine was before it was found to be a clone.
    former_names: Vec<String>,
}

impl State {
    /// A damaged file is like one that was restored from long ago.
    fn load(path: &Path) -> io::Result<Self> {
        match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => Ok(serde_json::from_slice(&read?).unwrap_or_default()),
        }
    }
}

/// The means to ask whether the newest snapshots of this machine's host are this machine's.
pub struct CloneCheck {
    client: Client,
    call: IsDisplaced,
    host: String,
}

impl CloneCheck {
    /// `None` if this machine has never checked in.
    pub fn new(vault: &Vault) -> Result<Option<Self>> {
        let path = state_file(vault);
        let count = State::load(&path).map_or(0, |state| state.count);
        let Some(enrolment) = vault.enrolment()?.filter(|_| count > 0) else { return Ok(None) };
        let call = IsDisplaced { machine: this_machine(vault.id, &path, &enrolment)?, count };
        Ok(Some(Self { client: vault.client_with(enrolment.token), call, host: enrolment.host.name }))
    }

    /// A token that has ended gets no answer, and must not stand in the way of a restore.
    pub fn refuse_if_displaced(&self) -> Result<()> {
        if self.client.call(&self.call).unwrap_or(false) {
            return Err(Error::Ambiguous(format!(
                "another machine with this one's enrolment has backed up as {0} since, so `latest` may be that one's; \
                 give an id from `holdfast snapshots`, or add --host {0} to take the newest anyway",
                self.host
            ))
            .into());
        }
        Ok(())
    }
}

fn state_file(vault: &Vault) -> PathBuf {
    vault.session.home.check_in_file(vault.id)
}

/// Whether this machine was once the host of this name, which its scripts may still give.
pub fn was_host(vault: &Vault, name: &str) -> bool {
    State::load(&state_file(vault)).is_ok_and(|state| state.former_names.iter().any(|former| former == name))
}

/// Returns the enrolment to back up with, which is a new one if this machine turns out to be a clone.
pub fn check_in(vault: &Vault, enrolment: Enrolment) -> Result<Enrolment> {
    let path = state_file(vault);
    let report = &vault.session.report;
    let machine = this_machine(vault.id, &path, &enrolment)?;
    let (_lock, mut state, token) = match begin(&path) {
        Ok(begun) => begun,
        Err(error) => {
            report.warn(format!("the vault cannot tell this machine from its clones: {error:#}"));
            return Ok(enrolment);
        }
    };
    // Another backup on this machine may have had the lock, and have changed the enrolment.
    let mut enrolment = vault.enrolment()?.unwrap_or(enrolment);
    let call = CheckIn { machine, count: state.count, token: token.digest() };
    let checked = match vault.client_with(enrolment.token.clone()).call(&call) {
        Err(error) if error.code() == Some(ErrorCode::NotFound) => {
            report.warn(format!("the vault cannot tell this machine from its clones: {error}"));
            return Ok(enrolment);
        }
        checked => checked?,
    };
    let mut saved = Ok(());
    if let Some(host) = checked.new_host.filter(|host| *host != enrolment.host) {
        let (old, new) = (&enrolment.host.name, &host.name);
        report.warn(format!(
            "this machine and another both have the enrolment of {old}, as clones do. To keep their backups \
             apart, this one is the host {new} from now on, and its earlier snapshots stay under {old}. If it has \
             replaced the other, an administrator can join them with `holdfast host invite --name {old}`"
        ));
        state.former_names.push(old.clone());
        enrolment.keys.terms.original = Some(enrolment.original().clone());
        enrolment.host = host;
        enrolment.token = token;
        saved = vault.session.home.save_enrolment(vault.id, &enrolment);
    }
    let state = State { count: checked.count, pending: None, ..state };
    if let Err(error) = saved.and_then(|()| write_whole(&path, &state)) {
        report.warn(format!("the next backup will repeat this one's check-in: {error:#}"));
    }
    Ok(enrolment)
}

/// Waits for other check-ins on this machine, which would otherwise look like clones, and saves the token to ask with.
fn begin(path: &Path) -> Result<(File, State, Token)> {
    let cannot_use = |path: &Path, error: io::Error| anyhow::anyhow!("cannot use {}: {error}", path.display());
    let lock_path = path.with_extension("lock");
    let lock = File::create(&lock_path).and_then(|lock| lock.lock().map(|()| lock));
    let lock = lock.map_err(|error| cannot_use(&lock_path, error))?;
    let mut state = State::load(path).map_err(|error| cannot_use(path, error))?;
    let token = state.pending.get_or_insert_with(Token::random).clone();
    write_whole(path, &state)?;
    Ok((lock, state, token))
}

/// The ids are hashed with the vault's, so that two vaults cannot tell that they serve one machine.
fn this_machine(vault: VaultId, state_path: &Path, enrolment: &Enrolment) -> Result<Machine> {
    let hash = |parts: &[&[u8]]| Digest::of(&[&vault.0[..], &parts.join(&0)].concat());
    if let Some(name) = text::variable("HOLDFAST_MACHINE")? {
        return Ok(Machine { name: host_name(Some(name.trim()))?, id: None, place: hash(&[]) });
    }
    let read = |path: &str| fs::read(path).ok().map(|id| id.trim_ascii().to_vec()).filter(|id| !id.is_empty());
    let folder = state_path.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    Ok(Machine {
        name: host_name(None).unwrap_or_else(|_| enrolment.host.name.clone()),
        id: MACHINE_ID_FILES.into_iter().find_map(read).map(|id| hash(&[&id])),
        place: hash(&[folder.as_os_str().as_encoded_bytes(), &read(HARDWARE_ID_FILE).unwrap_or_default()]),
    })
}
