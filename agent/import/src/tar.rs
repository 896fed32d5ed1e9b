//! One tar archive, as a repository of one snapshot whose time and host the user gives.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use holdfast_engine::backup::{Batcher, Input, Rules, Source, Tar};
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Error, Result};
use holdfast_protocol::{Timestamp, Token};

use crate::repository::{ForeignSnapshot, Listing, Repository};

pub struct TarArchive {
    /// `None` for standard input.
    pub file: Option<PathBuf>,
    pub time: Timestamp,
    pub host: String,
    pub tags: Vec<String>,
    /// What a later import knows the archive by, in place of its contents.
    pub id: Option<String>,
    /// Where the archive's top goes in the snapshot.
    pub top: TreePath,
    /// What it is a backup of, if that is not all of `top`.
    pub paths: Vec<TreePath>,
}

impl TarArchive {
    fn name(&self) -> String {
        self.file.as_ref().map_or_else(|| "standard input".to_owned(), |file| file.display().to_string())
    }

    fn cannot_read(&self, cause: io::Error) -> Error {
        Error::io(format!("read {}", self.name()), cause)
    }

    /// What tells this archive from another of the same host and time. A pipe cannot be read ahead, and to skip it
    /// unread could leave out an archive that the vault lacks. So one without an id is like no other.
    fn identity(&self) -> io::Result<String> {
        match (&self.id, &self.file) {
            (Some(id), _) => Ok(format!("id {id}")),
            (None, Some(file)) if file.metadata()?.is_file() => {
                Ok(format!("contents {}", blake3::Hasher::new().update_reader(File::open(file)?)?.finalize()))
            }
            (None, _) => Ok(format!("pipe {}", Token::random().digest())),
        }
    }
}

impl Repository for TarArchive {
    fn kind(&self) -> &'static str {
        "tar"
    }

    fn list(&mut self) -> Result<Listing> {
        let identity = self.identity().map_err(|cause| self.cannot_read(cause))?;
        let snapshot = ForeignSnapshot {
            id: format!("{}\0{}\0{}\0{identity}", self.host, self.time.0, self.top),
            name: self.name(),
            time: self.time,
            host: self.host.clone(),
            tags: self.tags.clone(),
        };
        Ok(Listing { snapshots: vec![snapshot], unreadable: Vec::new() })
    }

    fn open(&mut self, _: &ForeignSnapshot) -> Result<Box<dyn Source + '_>> {
        let input = match &self.file {
            Some(file) => Input::new(self.name(), File::open(file).map_err(|cause| self.cannot_read(cause))?),
            None => Input::new(self.name(), io::stdin()),
        };
        let mut paths = if self.paths.is_empty() { vec![self.top.clone()] } else { self.paths.clone() };
        paths.sort();
        paths.dedup();
        Ok(Box::new(TarOfPaths { tar: Tar { path: self.top.clone(), input, rules: Rules::default() }, paths }))
    }
}

/// An archive that stands for a backup of certain paths.
struct TarOfPaths {
    tar: Tar,
    paths: Vec<TreePath>,
}

impl Source for TarOfPaths {
    fn paths(&self) -> Vec<TreePath> {
        self.paths.clone()
    }

    fn add_entries(&mut self, batcher: &mut Batcher) -> Result<()> {
        self.tar.add_entries(batcher)
    }

    fn can_repeat(&self) -> bool {
        self.tar.can_repeat()
    }

    fn is_sorted(&self) -> bool {
        self.tar.is_sorted()
    }
}
