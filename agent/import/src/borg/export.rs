//! The contents of an archive's files, from `borg export-tar`.

use std::io::{self, BufWriter, Write};

use tar::{Archive, Entries, Entry, EntryType};
use tempfile::NamedTempFile;

use super::program::{Program, Running, archive_argument};

/// A file of the paths that borg need not export.
pub struct Exclusions(BufWriter<NamedTempFile>);

impl Exclusions {
    pub fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::new(NamedTempFile::new()?)))
    }

    /// A name that a line of text cannot hold is exported all the same, and passed over.
    pub fn add(&mut self, name: &[u8]) -> io::Result<()> {
        match std::str::from_utf8(name) {
            Ok(name) if name.trim() == name && !name.contains(char::is_control) => writeln!(self.0, "pf:{name}"),
            _ => Ok(()),
        }
    }
}

pub struct Export {
    archive: Archive<Running>,
    /// Borg reads it once it has started.
    _exclusions: NamedTempFile,
}

impl Export {
    pub fn start(program: &Program, archive: &str, exclusions: Exclusions) -> io::Result<Self> {
        let file = exclusions.0.into_inner().map_err(io::IntoInnerError::into_error)?;
        let arguments = ["--exclude-from".into(), file.path().into(), archive_argument(archive), "-".into()];
        Ok(Self { archive: Archive::new(program.start(&["export-tar"], &arguments)?), _exclusions: file })
    }

    pub fn files(&mut self) -> io::Result<ExportedFiles<'_>> {
        self.archive.entries().map(ExportedFiles)
    }

    /// Reads on to the end, which shows whether borg succeeded.
    pub fn finish(self) -> io::Result<()> {
        io::copy(&mut self.archive.into_inner(), &mut io::sink()).map(drop)
    }
}

pub struct ExportedFiles<'a>(Entries<'a, Running>);

impl<'a> ExportedFiles<'a> {
    /// Skips to the next file of this name. Files must be asked for in borg's order.
    pub fn find(&mut self, name: &[u8], size: u64) -> io::Result<Entry<'a, Running>> {
        for entry in &mut self.0 {
            let entry = entry?;
            if entry.header().entry_type() == EntryType::Regular && *entry.path_bytes() == *name {
                return if entry.size() == size {
                    Ok(entry)
                } else {
                    Err(io::Error::other("borg gives it another size"))
                };
            }
        }
        Err(io::Error::other("borg left it out of the export"))
    }
}
