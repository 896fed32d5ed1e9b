//! Walks the sources in tree order: a folder, and then its names by their bytes.

use std::io;
use std::sync::Arc;

use super::files::{Files, Origin};
use super::read::report_failure;
use crate::platform::{self, Dir, Stat};
use crate::tree::{Kind, TreePath};
use crate::{Report, Result};

/// Each level holds a handle and a frame of the stack.
const MAX_DEPTH: usize = 8192;
pub(super) const STACK_BYTES: usize = 128 << 20;

pub(super) enum Found<'a> {
    /// A folder on the way to a source, and how it looks if it can be seen. Its other contents are not wanted.
    Above(Option<Stat>),
    /// With its handle, if it could be opened.
    Folder(Stat, Option<&'a Dir>),
    Other {
        dir: &'a Arc<Dir>,
        name: &'a [u8],
        stat: Stat,
    },
}

pub(super) struct Walk<'a> {
    pub files: &'a Files,
    pub report: &'a Report,
    pub visit: &'a mut dyn FnMut(&TreePath, Found) -> Result<()>,
}

/// A folder's names, sorted, in little more than their own bytes.
#[derive(Default)]
struct Names {
    bytes: Vec<u8>,
    /// Each name's start and length.
    spans: Vec<(u32, u16)>,
}

impl Names {
    fn of(dir: &Dir) -> io::Result<Self> {
        let Self { mut bytes, mut spans } = Self::default();
        dir.list(|name| {
            spans.push((bytes.len() as u32, name.len() as u16));
            bytes.extend_from_slice(name);
        })?;
        u32::try_from(bytes.len()).map_err(|_| io::Error::other("its names take more than 4 GiB"))?;
        spans.sort_unstable_by_key(|&(start, length)| &bytes[start as usize..][..length.into()]);
        Ok(Self { bytes, spans })
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|&(start, length)| &self.bytes[start as usize..][..length.into()])
    }
}

/// Splits sorted sources, all below a folder `depth` names deep, by the name through which each is reached.
fn by_next_name(origins: &[Origin], depth: usize) -> impl Iterator<Item = (&[u8], &[Origin])> {
    fn next(origin: &Origin, depth: usize) -> &[u8] {
        origin.path.names().nth(depth).unwrap_or_default()
    }
    origins.chunk_by(move |a, b| next(a, depth) == next(b, depth)).map(move |group| (next(&group[0], depth), group))
}

impl Walk<'_> {
    pub fn run(&mut self) -> Result<()> {
        self.towards(&TreePath::root(), 0, &self.files.origins)
    }

    /// Goes to `origins`, which are at or below `path`. No rule can exclude them.
    fn towards(&mut self, path: &TreePath, depth: usize, origins: &[Origin]) -> Result<()> {
        let mut below = origins;
        if let Some((origin, rest)) = origins.split_first().filter(|(origin, _)| origin.path == *path) {
            below = rest;
            match origin.open() {
                Ok((dir, name, stat)) => return self.found(path, depth, &Arc::new(dir), &name, stat, below),
                Err(error) => self.report.miss(path, error),
            }
        }
        if !path.is_root() && !below.is_empty() {
            let stat = platform::stat_path(&platform::local_path(path)).ok().filter(|stat| stat.kind == Kind::Folder);
            (self.visit)(path, Found::Above(stat))?;
        }
        by_next_name(below, depth).try_for_each(|(name, origins)| self.towards(&path.join(name), depth + 1, origins))
    }

    fn found(
        &mut self,
        path: &TreePath,
        depth: usize,
        dir: &Arc<Dir>,
        name: &[u8],
        stat: Stat,
        below: &[Origin],
    ) -> Result<()> {
        if stat.kind != Kind::Folder {
            below.iter().for_each(|origin| {
                self.report.miss(&origin.path, format!("it lies behind {path}, which is not a folder"))
            });
            return (self.visit)(path, Found::Other { dir, name, stat });
        }
        let opened = match depth {
            ..MAX_DEPTH => dir.open_folder(name).and_then(|dir| Ok((Names::of(&dir)?, Arc::new(dir)))),
            _ => Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep"))),
        };
        let opened = opened.inspect_err(|error| report_failure(self.report, path, error)).ok();
        (self.visit)(path, Found::Folder(stat, opened.as_ref().map(|(_, dir)| &**dir)))?;

        let mut named = by_next_name(below, depth).peekable();
        if let Some((names, dir)) = &opened {
            for name in names.iter() {
                while let Some((earlier, origins)) = named.next_if(|(next, _)| *next < name) {
                    self.towards(&path.join(earlier), depth + 1, origins)?;
                }
                let origins = named.next_if(|(next, _)| *next == name).map_or(&[][..], |(_, origins)| origins);
                self.child(&path.join(name), depth + 1, dir, origins)?;
            }
        }
        named.try_for_each(|(name, origins)| self.towards(&path.join(name), depth + 1, origins))
    }

    fn child(&mut self, path: &TreePath, depth: usize, dir: &Arc<Dir>, origins: &[Origin]) -> Result<()> {
        if origins.first().is_some_and(|origin| origin.path == *path) {
            return self.towards(path, depth, origins);
        }
        match dir.stat(path.name()) {
            Ok(stat) if !self.files.excludes(&stat) => return self.found(path, depth, dir, path.name(), stat, origins),
            Ok(_) => self.report.tally.excluded.add(1),
            Err(error) => report_failure(self.report, path, &error),
        }
        self.towards(path, depth, origins)
    }
}
