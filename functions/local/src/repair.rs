//! Turning on a folder's parity, and repairing all its objects from that.

use std::collections::BTreeMap;
use std::path::Path;

use holdfast_control::ports::{ListedVersion, Objects};
use holdfast_protocol::VaultId;
use serde::{Deserialize, Serialize};

use crate::config::read_config;
use crate::disk::Disk;
use crate::layout::PARITY;
use crate::objects::FolderObjects;
use crate::{Folder, OpenError, Repaired, parity};

/// What became of a folder's files.
#[derive(Default, Serialize, Deserialize)]
pub struct ParityCheck {
    pub percent: Option<u8>,
    pub objects: u64,
    pub bytes: u64,
    pub mended: u64,
    pub parity_written: u64,
    /// Paths, with the causes.
    pub lost: BTreeMap<String, String>,
}

impl Folder {
    /// Mends a folder's files from their parity, and its records from the catalog too. `on_object` gets each object's
    /// length, and `on_mended` a path and what was wrong.
    pub fn repair_and_mend(
        path: &Path,
        percent: Option<u8>,
        on_object: &mut dyn FnMut(u64),
        on_mended: &mut dyn FnMut(&str, &str),
    ) -> Result<ParityCheck, OpenError> {
        let mut check = ParityCheck::default();
        let percent = Self::repair(path, percent, &mut |object, length, repaired| {
            check.objects += 1;
            check.bytes += length;
            on_object(length);
            match repaired {
                Repaired::Sound => {}
                Repaired::Parity => check.parity_written += 1,
                Repaired::Mended(cause) => {
                    check.mended += 1;
                    on_mended(object, &cause);
                }
                Repaired::Lost(cause) => drop(check.lost.insert(object.to_owned(), cause)),
            }
        })?;
        if Self::open_by_catalog(path).is_ok() {
            for record in Self::mend(path)?.records {
                check.lost.remove(&record);
                check.mended += 1;
                on_mended(&record, "it was written again from the catalog");
            }
        }
        Ok(ParityCheck { percent, ..check })
    }

    /// Gives parity to every object that is written from now on. [`Self::repair`] gives it to the others.
    pub fn keep_parity(path: &Path, percent: u8) -> Result<(), OpenError> {
        parity::set_percent(&Disk::new(path), percent).map_err(OpenError::io(path))
    }

    /// Goes through every object, and shows `visit` its path, its length and what became of it. It needs no catalog,
    /// and others may use the vault meanwhile. `percent` is for a vault that should have more parity, or less, or has
    /// none yet. Returns how much the vault keeps; without any, nothing is looked at.
    pub fn repair(
        path: &Path,
        percent: Option<u8>,
        visit: &mut dyn FnMut(&str, u64, Repaired),
    ) -> Result<Option<u8>, OpenError> {
        if let Err(error @ (OpenError::NoVault(_) | OpenError::Newer { .. })) = read_config(path) {
            return Err(error);
        }
        let Some(percent) = percent.or(parity::percent(path).map_err(OpenError::io(path))?) else { return Ok(None) };
        Self::keep_parity(path, percent)?;
        let disk = Disk::new(path);
        let mut repair = |object: &str, length: u64| {
            let repaired = parity::repair_object(&disk, object, percent).map_err(OpenError::io(&path.join(object)))?;
            if let Some(repaired) = repaired {
                visit(object, length, repaired);
            }
            Ok(())
        };
        each_file(path, &mut repair)?;
        // A small object that is missing can be rebuilt from its sidecar alone.
        each_file(&path.join(PARITY), &mut |object, _| {
            if path.join(object).exists() { Ok(()) } else { repair(object, 0) }
        })?;
        Ok(Some(percent))
    }
}

fn each_file(root: &Path, visit: &mut dyn FnMut(&str, u64) -> Result<(), OpenError>) -> Result<(), OpenError> {
    let files = FolderObjects::new(root, VaultId::default());
    let mut after = files.disk.check_present().is_ok().then(String::new);
    while let Some(last) = after {
        let page = files.list(files.vault, "", Some(&last)).map_err(|error| OpenError::Failed(error.to_string()))?;
        page.items.iter().try_for_each(|ListedVersion { path, length, .. }| visit(path, length.unwrap_or_default()))?;
        after = page.next;
    }
    Ok(())
}
