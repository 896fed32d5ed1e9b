//! Mending a folder's small records from the copies that its catalog holds.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::SystemTime;

use holdfast_control::{Control, Options};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::records::{Config, SealedKeyring, Settings};
use holdfast_protocol::{Digest, Timestamp, VaultId, paths};
use serde::{Deserialize, Serialize};

use crate::config::read_config;
use crate::disk::Disk;
use crate::layout::{CATALOG, SET_ASIDE};
use crate::{Database, Folder, OpenError, parity};

const MAX_RECORD_BYTES: u64 = 1 << 20;

/// What [`Folder::mend`] wrote.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Mended {
    /// The paths of the records that were put back as they had been.
    pub records: Vec<String>,
    /// The config was lost with the catalog, so it has a new id and the default settings.
    pub new_config: bool,
}

impl Folder {
    /// Opens a vault whose config cannot be used, by what its catalog remembers.
    pub fn open_by_catalog(path: &Path) -> Result<Self, OpenError> {
        let database = Database::open(&path.join(CATALOG))?;
        database.check_rows()?;
        let without_id = Self::new(path, VaultId::default(), database.clone())?;
        match control(&without_id).registered_vaults().map_err(|error| OpenError::Failed(error.message))?[..] {
            [vault] => Self::new(path, vault, database),
            _ => Err(OpenError::NoVault(path.to_owned())),
        }
    }

    /// Rewrites the records that are missing or damaged. A damaged file is kept as `<name>.damaged-<time>`.
    pub fn mend(path: &Path) -> Result<Mended, OpenError> {
        let mut mended = Mended::default();
        if let Err(error @ OpenError::NoVault(_)) = read_config(path) {
            return Err(error);
        }
        if let (Err(OpenError::Config { .. }), Some(percent)) =
            (read_config(path), parity::percent(path).map_err(OpenError::io(path))?)
        {
            parity::repair_object(&Disk::new(path), paths::CONFIG, percent).map_err(OpenError::io(path))?;
        }
        if let Ok(folder) = Self::open_by_catalog(path) {
            let newest = keyrings(path).last().copied();
            let mut written = Ok(());
            let mut put_back = |object: &str, bytes: &[u8]| {
                // A catalog that was rolled back must not revive a keyring that opens with an old passphrase.
                let replaced = paths::parse_keyring(object).is_some_and(|serial| Some(serial) < newest);
                if written.is_ok() && !is_sound(&path.join(object), replaced) {
                    written = replace(path, object, bytes);
                    mended.records.push(object.to_owned());
                }
            };
            control(&folder)
                .visit_records(folder.vault(), &mut put_back)
                .map_err(|error| OpenError::Failed(error.message))?;
            written?;
        }
        if let Err(error @ OpenError::Config { .. }) = read_config(path) {
            replace(path, paths::CONFIG, &new_config(path).ok_or(error)?.to_bytes())?;
            mended.new_config = true;
        }
        Ok(mended)
    }
}

fn control(folder: &Folder) -> Control {
    Control::new(folder.ports(), Options::default())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_RECORD_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// Whether a record passes its checksum, or is missing and may be.
fn is_sound(path: &Path, may_be_missing: bool) -> bool {
    match read(path) {
        Ok(bytes) => bytes.split_last_chunk().is_some_and(|(body, sum)| Digest::of(body) == Digest(*sum)),
        Err(error) => error.kind() == ErrorKind::NotFound && may_be_missing,
    }
}

/// The serials of the keyrings, in order.
fn keyrings(root: &Path) -> Vec<u32> {
    let names = fs::read_dir(root.join(paths::KEYS)).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut serials: Vec<_> =
        names.filter_map(|name| paths::parse_keyring(&format!("{}{}", paths::KEYS, name.to_str()?))).collect();
    serials.sort_unstable();
    serials
}

/// No stored data is bound to a vault's id or settings, so the keyring is enough to make a config.
fn new_config(root: &Path) -> Option<Config> {
    let open = |serial| {
        SealedKeyring::from_bytes(&parity::read(root, &paths::keyring(serial), 0..MAX_RECORD_BYTES).ok()?).ok()
    };
    let keyring = keyrings(root).into_iter().rev().find_map(open)?.id;
    let vault = VaultId::from_slice(&keyring.0[..VaultId::LEN])?;
    Some(Config { vault, keyring, created: SystemTime::now().into(), settings: Settings::default() })
}

/// Sets the damaged file aside, and writes the record in its place.
fn replace(root: &Path, object: &str, bytes: &[u8]) -> Result<(), OpenError> {
    let path = root.join(object);
    let now = Timestamp::from(SystemTime::now()).0;
    match fs::rename(&path, root.join(format!("{object}{SET_ASIDE}{now}"))) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        renamed => renamed.map_err(OpenError::io(&path))?,
    }
    parity::create(&Disk::new(root), object, &[bytes], None).map(drop).map_err(OpenError::io(&path))
}
