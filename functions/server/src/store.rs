//! What is served: a bucket with any number of vaults, or a folder with one, which may not have been created yet.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use holdfast_aws::Bucket;
use holdfast_control::ports::{Clock, Objects, Ports, SystemClock};
use holdfast_control::{Caller, Control, Options};
use holdfast_local::{Folder, OpenError};
use holdfast_plumbing::location::{as_url, is_bucket};
use holdfast_plumbing::lock;
use holdfast_protocol::api::{
    ApiError, Call, CreateScratchVault, CreateVault, EraseScratchVault, ErrorCode, GetStatus, TestAlerts,
};
use holdfast_protocol::{Digest, VaultId};
use serde_json::json;

use crate::control_plane::ControlPlane;
use crate::error::InvalidSetting;
use crate::notifier::Notifier;
use crate::proxied_objects::ProxiedObjects;
use crate::scratch_folders::ScratchFolders;
use crate::state::StateFolder;

/// How many requests to a bucket one step keeps under way.
const S3_REQUESTS: usize = 8;

enum StoreKind {
    /// It `is_shared` if other processes serve it too.
    Folder {
        path: PathBuf,
        scratch: ScratchFolders,
        is_shared: bool,
    },
    Bucket {
        _catalog_lock: File,
    },
}

pub struct ServedStore {
    kind: StoreKind,
    /// A bucket's is there from the start. A folder's is opened once the folder has a vault.
    plane: OnceLock<ControlPlane>,
    /// Held while a folder's vault is opened.
    opening: Mutex<()>,
    /// Whether a vault has been opened or created since that was last waited for.
    has_new_vault: Mutex<bool>,
    vault_added: Condvar,
    /// The digest of the owner's secret.
    owner: Digest,
    notifier: Arc<Notifier>,
    /// Where uploads wait until they are complete.
    pub spool_folder: PathBuf,
}

fn bucket_name(url: &str) -> Result<&str, InvalidSetting> {
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    let name = url.split_once("://").map(|(_, name)| name.trim_end_matches('/')).filter(is_name);
    let rule = "give a folder, or s3://BUCKET with no prefix; AWS_ENDPOINT_URL names a store other than AWS";
    name.filter(|_| is_bucket(url)).ok_or_else(|| InvalidSetting(rule.to_owned()))
}

fn open_bucket(name: &str, state: &StateFolder, notifier: &Arc<Notifier>) -> Result<(StoreKind, ControlPlane)> {
    let bucket = Arc::new(Bucket::open_and_probe(name)?);
    let (database, catalog_lock) = state.open_catalog(name)?;
    let ports = Ports { concurrency: S3_REQUESTS, ..holdfast_local::ports(bucket.clone(), database)? };
    let plane = ControlPlane::new(ports, None, state.owner, notifier)?;
    let known = plane.vaults()?;
    for vault in bucket.vaults()?.into_iter().filter(|vault| !known.contains(vault) && !vault.is_scratch()) {
        let advice = "if no other server or stack has it, run `holdfast recover` on it with the owner's secret";
        tracing::warn!(%vault, "the catalog lacks the bucket's vault /v1/vaults/{vault}; {advice}");
    }
    Ok((StoreKind::Bucket { _catalog_lock: catalog_lock }, plane))
}

impl ServedStore {
    /// The one place that tells the kinds of store apart by their locations.
    pub fn open(location: &Path, state: &StateFolder, notifier: &Arc<Notifier>) -> Result<Self> {
        let (kind, plane) = match as_url(location) {
            None => {
                let scratch = ScratchFolders::new(location, state.owner, notifier);
                (StoreKind::Folder { path: location.into(), scratch, is_shared: false }, OnceLock::new())
            }
            Some(url) => {
                let (kind, plane) = open_bucket(bucket_name(url)?, state, notifier)?;
                (kind, OnceLock::from(plane))
            }
        };
        Ok(Self::new(kind, plane, state.owner, notifier, &state.folder))
    }

    /// For one of the processes that each serve the folder to one connection. They spool nothing.
    pub fn of_shared_folder(path: &Path, owner: Digest, notifier: &Arc<Notifier>) -> Self {
        let scratch = ScratchFolders::new(path, owner, notifier);
        Self::new(
            StoreKind::Folder { path: path.into(), scratch, is_shared: true },
            OnceLock::new(),
            owner,
            notifier,
            path,
        )
    }

    fn new(
        kind: StoreKind,
        plane: OnceLock<ControlPlane>,
        owner: Digest,
        notifier: &Arc<Notifier>,
        spool: &Path,
    ) -> Self {
        let (opening, has_new_vault, vault_added) = Default::default();
        let notifier = Arc::clone(notifier);
        Self { kind, plane, opening, has_new_vault, vault_added, owner, notifier, spool_folder: spool.to_owned() }
    }

    fn note_new_vault(&self) {
        *lock(&self.has_new_vault) = true;
        self.vault_added.notify_all();
    }

    /// Returns early if a vault is opened or created, or has been since the last wait.
    pub fn wait_for_new_vault(&self, at_most: Duration) {
        let waited = self.vault_added.wait_timeout_while(lock(&self.has_new_vault), at_most, |is_new| !*is_new);
        if let Ok((mut has_new_vault, _)) = waited {
            *has_new_vault = false;
        }
    }

    /// The control plane, if something has opened it already.
    pub fn opened(&self) -> Option<&ControlPlane> {
        self.plane.get()
    }

    /// `None` while the folder has no vault.
    pub fn control_plane(&self) -> Result<Option<&ControlPlane>> {
        if let (None, StoreKind::Folder { path, is_shared, .. }) = (self.plane.get(), &self.kind) {
            let _opening = lock(&self.opening);
            if self.plane.get().is_none()
                && let Some(plane) = self.open_folder(path, *is_shared)?
            {
                self.plane.get_or_init(|| plane);
                self.note_new_vault();
            }
        }
        Ok(self.plane.get())
    }

    fn open_folder(&self, path: &Path, is_shared: bool) -> Result<Option<ControlPlane>> {
        let folder = match Folder::open(path) {
            Err(OpenError::NoVault(_)) => return Ok(None),
            opened => opened?,
        };
        folder.check_rows()?;
        if is_shared {
            return ControlPlane::of_shared_folder(&folder, self.owner, &self.notifier).map(Some);
        }
        ControlPlane::new(folder.ports(), Some(folder.vault()), self.owner, &self.notifier).map(Some)
    }

    fn control_plane_for_call(&self) -> Result<Option<&ControlPlane>, ApiError> {
        self.control_plane().map_err(|error| {
            tracing::error!(cause = format!("{error:#}"), "cannot open the vault");
            ApiError::new(ErrorCode::Failed, "the server cannot open its vault; its log says why")
        })
    }

    /// `None` for a bucket, whose control plane has its scratch vaults too.
    fn scratch_folders(&self) -> Option<&ScratchFolders> {
        match &self.kind {
            StoreKind::Folder { scratch, .. } => Some(scratch),
            StoreKind::Bucket { .. } => None,
        }
    }

    pub fn erase_old_scratch_vaults(&self) -> Result<()> {
        match (self.scratch_folders(), self.plane.get()) {
            (Some(scratch), _) => scratch.erase_old(),
            (None, Some(plane)) => Ok(plane.api.erase_old_scratch_vaults()?),
            (None, None) => Ok(()),
        }
    }

    /// The objects that a signed URL leads to: those of the scratch vault that signed it, or else the store's own.
    pub fn objects_for(&self, signed: &str) -> Option<Arc<ProxiedObjects>> {
        let scratch = self.scratch_folders().map(ScratchFolders::planes).unwrap_or_default();
        match scratch.iter().find(|plane| plane.objects.signer.check(signed, SystemClock.now()).is_some()) {
            Some(plane) => Some(Arc::clone(&plane.objects)),
            None => Some(Arc::clone(&self.control_plane().ok()??.objects)),
        }
    }

    /// An open catalog goes on answering after its folder is deleted or replaced, and would say that all is well.
    fn check_still_there(&self, plane: &ControlPlane, vault: VaultId) -> Result<(), ApiError> {
        let StoreKind::Folder { path, .. } = &self.kind else { return Ok(()) };
        // Either the config or the catalog will do, as it does for a command.
        let opened = Folder::open(path).or_else(|_| Folder::open_by_catalog(path));
        let Some(folder) = opened.ok().filter(|folder| folder.vault() == vault) else {
            let cause = "the server's folder no longer holds this vault, or has lost its catalog; check its disk";
            return Err(ApiError::new(ErrorCode::NoVault, cause));
        };
        // The open catalog is asked before and after, since a recovery in it may begin at any moment.
        let before = plane.api.incarnation(vault)?;
        let on_disk = Control::new(folder.ports(), Options::default()).incarnation(vault)?;
        if on_disk != before && plane.api.incarnation(vault)? == before {
            let cause = "the folder's catalog was replaced while it was served; start the server again, or over SSH \
                         the command";
            return Err(ApiError::new(ErrorCode::Failed, cause));
        }
        Ok(())
    }

    fn check_owner(&self, caller: Caller) -> Result<(), ApiError> {
        match caller {
            Caller::Bearer(token) if Digest::of(token.as_bytes()) == self.owner => Ok(()),
            _ => Err(ApiError::new(ErrorCode::Unauthorized, "this takes the owner's secret")),
        }
    }

    fn check_admin(&self, vault: VaultId, caller: Caller) -> Result<(), ApiError> {
        match (caller, self.control_plane_for_call()?) {
            (Caller::Bearer(token), Some(plane)) if plane.api.is_admin(vault, Digest::of(token.as_bytes()))? => Ok(()),
            _ => self.check_owner(caller).map_err(|_| ApiError::new(ErrorCode::Forbidden, "this takes an admin token")),
        }
    }

    /// Whether a request with a token of this digest is worth reading.
    pub fn knows_token(&self, vault: VaultId, token: Digest) -> Result<bool, ApiError> {
        if let Some(scratch) = self.scratch_folders().filter(|_| vault.is_scratch()) {
            return scratch.plane(vault).map_or(Ok(token == self.owner), |plane| plane.api.knows_token(vault, token));
        }
        match self.control_plane_for_call()? {
            Some(plane) => plane.api.knows_token(vault, token),
            None => Ok(token == self.owner),
        }
    }

    pub fn call(&self, vault: VaultId, name: &str, caller: Caller, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        if name == TestAlerts::NAME {
            self.check_admin(vault, caller)?;
            return Ok(json!(self.notifier.channels.test(vault)).to_string().into_bytes());
        }
        if let Some(scratch) = self.scratch_folders().filter(|_| vault.is_scratch()) {
            return match name {
                CreateScratchVault::NAME => self.check_owner(caller).and_then(|()| scratch.create(vault, body)),
                EraseScratchVault::NAME => self.check_owner(caller).and_then(|()| scratch.erase(vault, body)),
                _ => scratch.call(vault, name, caller, body),
            };
        }
        let plane = self.control_plane_for_call()?;
        if let Some(plane) = plane
            && plane.folder_vault.is_none_or(|only| only == vault)
        {
            let reply = plane.api.call(vault, name, caller, body)?;
            if name == GetStatus::NAME {
                self.check_still_there(plane, vault)?;
            }
            if name == CreateVault::NAME {
                self.note_new_vault();
            }
            return Ok(reply);
        }
        // The folder has no such vault, so the only call that can succeed is the owner's to create it.
        if matches!(caller, Caller::Nobody) {
            return Err(ApiError::new(ErrorCode::Unauthorized, "the call came without a token"));
        }
        if name != CreateVault::NAME {
            return Err(ApiError::new(ErrorCode::NoVault, format!("this server has no vault {vault}")));
        }
        self.check_owner(caller)?;
        match (plane, &self.kind) {
            (None, StoreKind::Folder { path, .. }) => create_folder_vault(path, vault, body),
            _ => Err(ApiError::new(
                ErrorCode::Conflict,
                "the server's folder has a vault already, and can hold only one",
            )),
        }
    }
}

/// The next call finds the vault and opens it. A creation that fails leaves only what the next one clears away.
fn create_folder_vault(path: &Path, vault: VaultId, body: &[u8]) -> Result<Vec<u8>, ApiError> {
    let folder = Folder::create(path, vault).map_err(|error| match error {
        OpenError::Failed(cause) => ApiError::new(ErrorCode::Failed, cause),
        other => ApiError::new(ErrorCode::Conflict, other.to_string()),
    })?;
    Control::new(folder.ports(), Options::default()).call(vault, CreateVault::NAME, Caller::Owner, body)
}
