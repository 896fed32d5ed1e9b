//! Creating and opening a folder vault.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use holdfast_control::ports::{self, PortError, Ports};
use holdfast_protocol::api::Signed;
use holdfast_protocol::pack::Checksum;
use holdfast_protocol::{Timestamp, VaultId};

use crate::config::read_config;
use crate::disk::{Disk, Pace};
use crate::layout::{CATALOG, JOURNAL, SET_ASIDE, STAGING};
use crate::objects::{FolderObjects, signed_put};
use crate::{Database, OpenError, init, integrity};

/// An open vault in a folder.
#[derive(Clone)]
pub struct Folder {
    objects: Arc<FolderObjects>,
    ports: Ports,
    database: Database,
    /// Keeps another `create` from taking this one's work for leftovers. It stops nobody once the config is there.
    _creating: Option<Arc<File>>,
}

impl Folder {
    /// Prepares a folder for the `create` call, which makes it a vault by writing the config.
    pub fn create(path: &Path, vault: VaultId) -> Result<Self, OpenError> {
        let creating = init::prepare_folder(path)?;
        let folder = Self::new(path, vault, Database::create(&path.join(CATALOG))?)?;
        Ok(Self { _creating: Some(Arc::new(creating)), ..folder })
    }

    /// Opens a vault and its catalog. Nothing is written until a call does so, and so read-only media will do.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::new(path, read_config(path)?.vault, Database::open(&path.join(CATALOG))?)
    }

    /// Opens a vault with an empty catalog that vanishes with this process. The folder's own is left alone.
    pub fn open_with_temporary_catalog(path: &Path) -> Result<Self, OpenError> {
        Self::new(path, read_config(path)?.vault, Database::temporary()?)
    }

    /// Opens a vault for `recover`. A sound catalog stays, since others may have it open. A missing or damaged one
    /// gives way to an empty one, and the damaged file is kept as `catalog.sqlite.damaged-<time>`.
    pub fn open_for_recovery(path: &Path) -> Result<Self, OpenError> {
        let vault = read_config(path)?.vault;
        let catalog = path.join(CATALOG);
        let database =
            match Database::open(&catalog).and_then(|database| integrity::check_all(&database).map(|()| database)) {
                Err(OpenError::Catalog { .. }) => {
                    set_catalog_aside(path).map_err(OpenError::io(&catalog))?;
                    Database::create(&catalog)
                }
                opened => opened,
            };
        Self::new(path, vault, database?)
    }

    pub(crate) fn new(path: &Path, vault: VaultId, database: Database) -> Result<Self, OpenError> {
        let objects = Arc::new(FolderObjects::new(path, vault));
        Ok(Self { ports: crate::ports(objects.clone(), database.clone())?, database, objects, _creating: None })
    }

    /// Fails if the catalog could leave out a row or misreport one. It takes time in proportion to the packs.
    pub fn check_rows(&self) -> Result<(), OpenError> {
        self.database.check_rows()
    }

    /// Like [`Self::check_rows`], and checks the chunk index too.
    pub fn check_catalog(&self) -> Result<(), OpenError> {
        integrity::check_all(&self.database)
    }

    /// Waits until no other command is recovering the vault, and keeps others waiting until the file is dropped.
    /// `None` where the folder has no locks or cannot be written: a later recovery then takes over from an earlier one.
    pub fn lock_for_recovery(&self) -> Option<File> {
        self.objects.disk.lock_file("recover.lock").ok().filter(|file| file.lock().is_ok())
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.objects.disk
    }

    pub fn is_read_only(&self) -> bool {
        self.database.is_read_only()
    }

    /// Whether a catalog was ever kept here. A copy of a bucket has only the objects.
    pub fn had_catalog(&self) -> bool {
        [CATALOG, STAGING].iter().any(|name| self.objects.disk.root.join(name).exists())
    }

    pub fn vault(&self) -> VaultId {
        self.objects.vault
    }

    pub fn ports(&self) -> Ports {
        self.ports.clone()
    }

    /// False once it has been moved or deleted, or its disk unmounted.
    pub fn is_present(&self) -> bool {
        self.objects.disk.check_present().is_ok()
    }

    /// Makes a signed PUT of `parts`, end to end. `Conflict` means that the object is there, and durable.
    pub fn put(&self, signed: &Signed, parts: &[&[u8]]) -> ports::Result<()> {
        self.write(signed, parts, None)
    }

    /// Like [`Self::put`], in the slices that `pace` allows.
    pub fn put_paced(&self, signed: &Signed, parts: &[&[u8]], pace: Pace) -> ports::Result<()> {
        self.write(signed, parts, Some(pace))
    }

    fn write(&self, signed: &Signed, parts: &[&[u8]], pace: Option<Pace>) -> ports::Result<()> {
        let length = parts.iter().map(|part| part.len() as u64).sum();
        if *signed != signed_put(&signed.url, length, Checksum::of_parts(parts.iter().copied())) {
            return Err(PortError::Failed(format!("the bytes for {:?} are not those that were signed", signed.url)));
        }
        self.objects.write(&signed.url, parts, pace)
    }

    /// Makes a signed GET. Past the object's end the result is short or empty.
    pub fn get(&self, signed: &Signed, range: Range<u64>) -> ports::Result<Vec<u8>> {
        self.objects.read(&signed.url, range)
    }
}

fn set_catalog_aside(root: &Path) -> io::Result<()> {
    let now = Timestamp::from(SystemTime::now()).0;
    // The journal goes first, or SQLite could play it back into the new catalog.
    for name in [JOURNAL, CATALOG] {
        match fs::rename(root.join(name), root.join(format!("{name}{SET_ASIDE}{now}"))) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            renamed => renamed?,
        }
    }
    Ok(())
}
