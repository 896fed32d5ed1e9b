//! The files beside a folder's objects that may repeat what those held.

use std::fs;
use std::io::{self, ErrorKind};

use holdfast_control::ports::{Litter, Result};
use holdfast_protocol::paths;

use crate::CATALOG;
use crate::disk::{STAGED_SUFFIX, STAGING};
use crate::objects::Files;
use crate::parity;

/// Goes between the name of a file that is set aside and the time.
pub const SET_ASIDE: &str = ".damaged-";

impl Files {
    /// The names in a folder, if that is there.
    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names: io::Result<_> = fs::read_dir(self.disk.root.join(folder)).and_then(|all| all.map(name).collect());
        match names {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
            names => names.map_err(|cause| self.failed("list", folder, cause)),
        }
    }

    /// `top`, which ends in a slash, and all that is directly below it. Objects lie no deeper than in those.
    fn fan_out(&self, top: &str) -> Result<Vec<String>> {
        Ok(self.names(top)?.iter().map(|name| format!("{top}{name}/")).chain([top.to_owned()]).collect())
    }

    fn remove_in(&self, folder: &str, is_litter: impl Fn(&str) -> bool) -> Result<()> {
        self.names(folder)?.iter().filter(|name| is_litter(name)).try_for_each(|name| self.remove(folder, name))
    }

    fn remove(&self, folder: &str, name: &str) -> Result<()> {
        let path = format!("{folder}{name}");
        match parity::remove(&self.disk.root.join(&path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(|cause| self.failed("delete", &path, cause)),
        }
    }
}

impl Litter for Files {
    fn orphans(&self) -> Result<Vec<String>> {
        let (mut orphans, sidecars) = (Vec::new(), format!("{}/", parity::FOLDER));
        for top in [paths::PACKS, paths::SNAPSHOTS, paths::TICKETS] {
            for folder in self.fan_out(&format!("{sidecars}{top}"))? {
                for name in self.names(&folder)? {
                    let (root, path) = (&self.disk.root, format!("{}{name}", &folder[sidecars.len()..]));
                    let is_there = root.join(&path).try_exists().map_err(|cause| self.failed("read", &path, cause))?;
                    orphans.extend((!is_there && root.join(&folder).join(name).is_file()).then_some(path));
                }
            }
        }
        Ok(orphans)
    }

    /// A writer whose staged file goes only has to try again. Keyrings and log entries name no path, and so stay.
    fn clear(&self, orphans: &[String]) -> Result<()> {
        self.remove_in(&format!("{STAGING}/"), |name| name.ends_with(STAGED_SUFFIX))?;
        self.remove_in("", |name| name.starts_with(CATALOG) && name.contains(SET_ASIDE))?;
        for folder in self.fan_out(paths::SNAPSHOTS)? {
            self.remove_in(&folder, |name| name.contains(SET_ASIDE))?;
        }
        orphans.iter().try_for_each(|path| self.remove(&format!("{}/", parity::FOLDER), path))
    }
}
