//! What each request does in the folder, and which of them a connection's access allows.
//!
//! A folder's own signed URLs are bare paths, which anyone can write down. So transfers go by a server's, whose key
//! only this process has.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use holdfast_channels::Channels;
use holdfast_control::Caller;
use holdfast_control::ports::{Clock, Lock, ObjectKey, Objects, PortError, SystemClock};
use holdfast_local::{Folder, OpenError};
use holdfast_protocol::api::{self, ApiError, Call, ErrorCode, MAX_BODY_BYTES, Role};
use holdfast_protocol::pack::{Checksum, MAX_PACK_BYTES};
use holdfast_protocol::{Token, VaultId};
use holdfast_ssh::Access;
use serde::Serialize;

use crate::control_plane::ControlPlane;
use crate::notifier::Notifier;
use crate::proxied_objects::ProxiedObjects;
use crate::signed_urls::{self, Operation};
use crate::store::ServedStore;

/// After these, the vault may have an alert to send.
const BEARING_ON_HEALTH: [&str; 6] = [
    api::CreateVault::NAME,
    api::Checkpoint::NAME,
    api::CheckpointCopy::NAME,
    api::ReportJobs::NAME,
    api::StartRun::NAME,
    api::RecordSeriesDrill::NAME,
];

pub type Answer = Result<Vec<u8>, ApiError>;

pub struct FarFolder {
    path: PathBuf,
    access: Access,
    /// The owner's secret, which never leaves this process.
    owner: Token,
    store: ServedStore,
    needs_check: AtomicBool,
    recovery_lock: OnceLock<Option<File>>,
}

/// A PUT whose signature holds, and the bytes that have come for it.
pub struct Upload {
    objects: Arc<ProxiedObjects>,
    key: ObjectKey,
    pub length: usize,
    checksum: Checksum,
    lock: Lock,
    bytes: Vec<u8>,
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("replies are plain data")
}

fn failed(cause: impl Display) -> ApiError {
    ApiError::new(ErrorCode::Failed, format!("{cause:#}"))
}

fn open_failure(error: OpenError) -> ApiError {
    let code = if matches!(error, OpenError::NoVault(_)) { ErrorCode::NoVault } else { ErrorCode::Failed };
    ApiError::new(code, error.to_string())
}

fn forbidden(rule: &str) -> ApiError {
    ApiError::new(ErrorCode::Forbidden, format!("{rule}; use an SSH key that has full access to the account"))
}

fn write_only() -> ApiError {
    forbidden("this SSH key may only add backups")
}

impl FarFolder {
    pub fn new(path: PathBuf, access: Access, channels: Channels) -> Self {
        let owner = Token::random();
        let store = ServedStore::of_shared_folder(&path, owner.digest(), &Arc::new(Notifier::unobserved(channels)));
        Self { path, access, owner, store, needs_check: AtomicBool::new(false), recovery_lock: OnceLock::new() }
    }

    /// Waits for the runs, and returns the path if the vault should be checked for alerts.
    pub fn close(self) -> Option<PathBuf> {
        self.store.opened()?.shared_runs.as_ref()?.wait();
        self.needs_check.load(Relaxed).then_some(self.path)
    }

    fn plane(&self) -> Result<&ControlPlane, ApiError> {
        self.store.control_plane().map_err(failed)?.ok_or_else(|| open_failure(OpenError::NoVault(self.path.clone())))
    }

    fn check_full_access(&self) -> Result<(), ApiError> {
        if self.access == Access::Full { Ok(()) } else { Err(forbidden("only the vault's owner may do this")) }
    }

    pub fn open(&self) -> Answer {
        Ok(to_json(&self.plane()?.folder_vault))
    }

    pub fn call(&self, vault: VaultId, name: &str, token: Option<Token>, body: &[u8]) -> Answer {
        if body.len() > MAX_BODY_BYTES {
            return Err(ApiError::new(ErrorCode::TooLarge, "the request is too long"));
        }
        if token.is_none() || vault.is_scratch() || name == api::CreateVault::NAME {
            self.check_full_access()?;
        }
        let token = token.as_ref().unwrap_or(&self.owner);
        if name == api::CreateScratchVault::NAME {
            self.store.erase_old_scratch_vaults().map_err(failed)?;
        } else if !vault.is_scratch() && name != api::CreateVault::NAME {
            self.admit(vault, name, token)?;
        }
        let reply = self.store.call(vault, name, Caller::Bearer(token.reveal()), body)?;
        if !vault.is_scratch() && BEARING_ON_HEALTH.contains(&name) {
            self.needs_check.store(true, Relaxed);
        }
        Ok(reply)
    }

    /// Comes before each call to the folder's own vault.
    fn admit(&self, vault: VaultId, name: &str, token: &Token) -> Result<(), ApiError> {
        let plane = self.plane()?;
        if plane.folder_vault != Some(vault) {
            let cause = format!("{:?} now holds another vault; check which disk is mounted there", self.path);
            return Err(ApiError::new(ErrorCode::NoVault, cause));
        }
        if name == api::GetRun::NAME {
            plane.fail_abandoned_runs();
        }
        if self.access != Access::WriteOnly {
            return Ok(());
        }
        match plane.api.role_of(vault, token.digest()) {
            Ok(Role::Backup | Role::Copy) => Ok(()),
            Ok(_) => Err(write_only()),
            Err(error) if error.code == ErrorCode::Unauthorized && name == api::Enroll::NAME => Ok(()),
            // The catalog may be behind. Any call finds that out, and has it rebuilt.
            Err(error) => {
                plane.api.call(vault, api::GetVault::NAME, Caller::Bearer(token.reveal()), b"{}").and(Err(error))
            }
        }
    }

    /// A URL from an earlier connection has another key, and the client then asks for a new one.
    fn check_url(&self, url: &str) -> Result<(Arc<ProxiedObjects>, ObjectKey, Operation), ApiError> {
        let signed = url.strip_prefix(signed_urls::PREFIX).unwrap_or_default();
        let check = |objects: Arc<ProxiedObjects>| {
            let request = objects.signer.check(signed, SystemClock.now())?;
            Some((objects, ObjectKey { vault: request.vault, path: request.path }, request.operation))
        };
        let unsigned = || ApiError::new(ErrorCode::Unavailable, "the transfer was not signed, or that has expired");
        self.store.objects_for(signed).and_then(check).ok_or_else(unsigned)
    }

    pub fn get(&self, url: &str, range: Range<u64>) -> Answer {
        if self.access == Access::WriteOnly {
            return Err(write_only());
        }
        let (objects, key, Operation::Get(version)) = self.check_url(url)? else { return Err(not_as_signed()) };
        // A pack that the disk cannot read is damage, and others may still be readable.
        objects.get(&key, &version, Some(range)).map_err(|error| error.into_api_error(ErrorCode::Damaged))
    }

    pub fn begin_put(&self, url: &str, announced: u64) -> Result<Upload, ApiError> {
        match self.check_url(url)? {
            (objects, key, Operation::Put { length, checksum, mode, until })
                if length == announced && length <= MAX_PACK_BYTES =>
            {
                let length = length as usize;
                let bytes = Vec::with_capacity(length);
                Ok(Upload { objects, key, length, checksum, lock: Lock { mode, until }, bytes })
            }
            _ => Err(not_as_signed()),
        }
    }

    pub fn check_new(&self, check_mounted: &dyn Fn(&Path) -> anyhow::Result<()>) -> Answer {
        self.check_full_access()?;
        if self.store.control_plane().map_err(failed)?.is_some() {
            return Err(ApiError::new(ErrorCode::Conflict, OpenError::Exists(self.path.clone()).to_string()));
        }
        check_mounted(&self.path).map_err(|error| ApiError::new(ErrorCode::NoVault, format!("{error:#}")))?;
        Ok(to_json(&()))
    }

    pub fn prepare_recovery(&self) -> Answer {
        self.check_full_access()?;
        let mended = Folder::mend(&self.path).map_err(open_failure)?;
        let folder = Folder::open_for_recovery(&self.path).map_err(open_failure)?;
        self.recovery_lock.get_or_init(|| folder.lock_for_recovery());
        Ok(to_json(&mended))
    }

    pub fn repair(&self, parity: Option<u8>) -> Answer {
        self.check_full_access()?;
        let mut mended = Vec::new();
        let on_mended = &mut |path: &str, cause: &str| mended.push((path.to_owned(), cause.to_owned()));
        let check = Folder::repair_and_mend(&self.path, parity, &mut |_| {}, on_mended).map_err(open_failure)?;
        Ok(to_json(&(check, mended)))
    }
}

fn not_as_signed() -> ApiError {
    ApiError::new(ErrorCode::BadRequest, "the transfer is not the one that was signed")
}

impl Upload {
    /// Whatever goes past the signed length is dropped.
    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(self.length - self.bytes.len())]);
    }

    pub fn is_complete(&self) -> bool {
        self.bytes.len() == self.length
    }

    /// The object may be there from a try whose reply was lost. Ingest compares its checksum.
    pub fn store(self) -> Answer {
        if Checksum::of(&self.bytes) != self.checksum {
            return Err(not_as_signed());
        }
        match self.objects.put(&self.key, &self.bytes, self.lock) {
            Ok(_) | Err(PortError::Conflict) => Ok(Vec::new()),
            Err(error) => Err(error.into_api_error(ErrorCode::Failed)),
        }
    }
}
