//! Walks the sources in tree order: a folder, and then its names by their bytes.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::files::{Files, Origin};
use super::read::report_failure;
use super::rules::{CACHE_TAG, Reason};
use crate::pattern::Patterns;
use crate::platform::{self, Dir, Stamp, Stat};
use crate::tree::{Kind, MAX_DEPTH, TreePath};
use crate::{Error, Report, Result};

pub(super) const STACK_BYTES: usize = 128 << 20;
const UNREACHABLE: &str = "its folder lists it, but the file system finds nothing under that name; try renaming it";

pub(super) enum Found<'a> {
    /// A folder on the way to a source, and how it looks if it can be seen. Its other contents are not wanted.
    Above(Option<Stat>),
    /// With its handle, if it was opened.
    Folder(Stat, Option<&'a Arc<Dir>>),
    Other {
        dir: &'a Arc<Dir>,
        name: &'a [u8],
        stat: Stat,
    },
    /// Counted already. Of a mount point, only the contents are left out.
    LeftOut(Reason),
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(&TreePath, Found) -> Result<()>;

pub(super) struct Walk<'a> {
    files: &'a Files,
    report: &'a Report,
    visit: Visit<'a>,
    /// The ignore files of the folders that are open.
    ignored: Vec<Patterns>,
    /// The folder of the last source, which in a list of files is likely to be the next one's too.
    holder: Option<Holder>,
    /// The names that the open folders listed, and under which nothing was found.
    unfound: Vec<Vec<u8>>,
}

#[derive(Clone)]
struct Holder {
    path: PathBuf,
    dir: Arc<Dir>,
    is_virtual: bool,
}

/// A name in an open folder.
#[derive(Clone, Copy)]
struct Spot<'a> {
    path: &'a TreePath,
    depth: usize,
    dir: &'a Arc<Dir>,
    name: &'a [u8],
    /// The device of that folder, or `None` for a source.
    device: Option<u64>,
    /// The sources that lie below.
    below: &'a [Origin],
}

/// A folder's names, sorted, in little more than their own bytes.
#[derive(Default)]
struct Names {
    bytes: Vec<u8>,
    /// Each name's start and length, and whether it was listed as a folder.
    spans: Vec<(u32, u16, bool)>,
}

impl Names {
    fn of(dir: &Dir) -> io::Result<Self> {
        let Self { mut bytes, mut spans } = Self::default();
        dir.list_kinds(|name, is_folder| {
            spans.push((bytes.len() as u32, name.len() as u16, is_folder));
            bytes.extend_from_slice(name);
        })?;
        u32::try_from(bytes.len()).map_err(|_| io::Error::other("its names take more than 4 GiB"))?;
        spans.sort_unstable_by_key(|&(start, length, _)| &bytes[start as usize..][..length.into()]);
        Ok(Self { bytes, spans })
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.spans.iter().map(|&(start, length, folder)| (&self.bytes[start as usize..][..length.into()], folder))
    }
}

/// Splits sorted sources, all below a folder `depth` names deep, by the name through which each is reached.
fn by_next_name(origins: &[Origin], depth: usize) -> impl Iterator<Item = (&[u8], &[Origin])> {
    fn next(origin: &Origin, depth: usize) -> &[u8] {
        origin.path.names().nth(depth).unwrap_or_default()
    }
    origins.chunk_by(move |a, b| next(a, depth) == next(b, depth)).map(move |group| (next(&group[0], depth), group))
}

impl<'a> Walk<'a> {
    /// Needs a stack of [`STACK_BYTES`].
    pub fn run(files: &'a Files, report: &'a Report, visit: Visit<'a>) -> Result<()> {
        Self { files, report, visit, ignored: Vec::new(), holder: None, unfound: Vec::new() }.towards(
            &TreePath::root(),
            0,
            &files.origins,
        )
    }

    /// Goes to `origins`, which are at or below `path`. None of the user's rules can exclude them.
    fn towards(&mut self, path: &TreePath, depth: usize, origins: &[Origin]) -> Result<()> {
        let mut below = origins;
        if let Some((origin, rest)) = origins.split_first().filter(|(origin, _)| origin.path == *path) {
            below = rest;
            match self.open(origin) {
                Ok((_, stat)) if self.files.is_own(&stat) => self.pass_over_own(path)?,
                Ok((dir, stat)) => {
                    return self.found(Spot { path, depth, dir: &dir, name: &origin.name, device: None, below }, stat);
                }
                Err(error) => self.report.miss(path, error),
            }
        }
        if !path.is_root() && !below.is_empty() {
            let stat = platform::stat_path(&platform::local_path(path)).ok().filter(|stat| stat.kind == Kind::Folder);
            (self.visit)(path, Found::Above(stat))?;
        }
        by_next_name(below, depth).try_for_each(|(name, origins)| self.towards(&path.join(name), depth + 1, origins))
    }

    fn open(&mut self, origin: &Origin) -> io::Result<(Arc<Dir>, Stat)> {
        let holder = match self.holder.take().filter(|holder| holder.path == origin.folder) {
            Some(holder) => holder,
            None => {
                let dir = Arc::new(Dir::open_to_search(&origin.folder)?);
                Holder { path: origin.folder.clone(), is_virtual: dir.is_virtual(), dir }
            }
        };
        let holder = self.holder.insert(holder);
        let stat = holder.dir.stat(&origin.name)?;
        if holder.is_virtual && stat.kind == Kind::File {
            return Err(io::Error::other("the kernel makes it up as it is read; save it with --stdin"));
        }
        if stat.placeholder {
            return Err(io::Error::other("it is only in the cloud; have its sync program keep it on this disk"));
        }
        Ok((Arc::clone(&holder.dir), stat))
    }

    /// `backup *` may name the vault.
    fn pass_over_own(&mut self, path: &TreePath) -> Result<()> {
        let notice = format!("{path} is the vault or the cache, which is never backed up");
        if self.files.origins.len() == 1 {
            return Err(Error::Refused(notice));
        }
        self.report.warn(notice);
        self.leave_out(path, Reason::Own, None)
    }

    fn leave_out(&mut self, path: &TreePath, reason: Reason, bytes: Option<u64>) -> Result<()> {
        reason.count(self.report, bytes);
        (self.visit)(path, Found::LeftOut(reason))
    }

    fn found(&mut self, spot: Spot, stat: Stat) -> Result<()> {
        let Spot { path, depth, dir, name, below, .. } = spot;
        self.report.check_interrupt()?;
        if stat.kind != Kind::Folder {
            below.iter().for_each(|origin| {
                self.report.miss(&origin.path, format!("it lies behind {path}, which is not a folder"))
            });
            return (self.visit)(path, Found::Other { dir, name, stat });
        }
        match self.enter(spot, &stat) {
            Ok(Ok((names, dir))) => return self.folder(spot, stat, &names, &Arc::new(dir)),
            Ok(Err(reason)) => {
                (self.visit)(path, Found::Folder(stat, None))?;
                self.leave_out(path, reason, None)?;
            }
            Err(error) => {
                report_failure(self.report, path, &error);
                if !platform::is_deleted(&error) || !below.is_empty() {
                    (self.visit)(path, Found::Folder(stat, None))?;
                }
            }
        }
        by_next_name(below, depth).try_for_each(|(name, origins)| self.towards(&path.join(name), depth + 1, origins))
    }

    /// Lists a folder, unless it is a mount point that stays empty.
    fn enter(&self, spot: Spot, stat: &Stat) -> io::Result<std::result::Result<(Names, Dir), Reason>> {
        let crosses = spot.device != Some(stat.device);
        if crosses && spot.device.is_some() && self.files.rules.one_file_system {
            return Ok(Err(Reason::OtherFileSystem));
        }
        if crosses && spot.dir.holds_virtual(spot.name) {
            return Ok(Err(Reason::KernelFileSystem));
        }
        if spot.depth >= MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
        }
        let dir = spot.dir.open_folder(spot.name)?;
        Ok(Ok((Names::of(&dir)?, dir)))
    }

    fn folder(&mut self, spot: Spot, stat: Stat, names: &Names, dir: &Arc<Dir>) -> Result<()> {
        let (Spot { path, below, .. }, depth, device) = (spot, spot.depth + 1, Some(stat.device));
        let (stamp, unfound_above) = (stat.stamp, self.unfound.len());
        (self.visit)(path, Found::Folder(stat, Some(dir)))?;
        let (rules, outer) = (&self.files.rules, self.ignored.len());
        let is_cache = spot.device.is_some() && rules.is_cache(dir);
        self.ignored.extend(rules.ignored_in(path, dir, self.report));

        let mut named = by_next_name(below, spot.depth).peekable();
        for (name, is_folder) in names.iter() {
            while let Some((earlier, origins)) = named.next_if(|(next, _)| *next < name) {
                self.towards(&path.join(earlier), depth, origins)?;
            }
            let below = named.next_if(|(next, _)| *next == name).map_or(&[][..], |(_, origins)| origins);
            let child = Spot { path: &path.join(name), depth, dir, name, device, below };
            self.child(child, is_folder, is_cache && name != CACHE_TAG)?;
        }
        named.try_for_each(|(name, origins)| self.towards(&path.join(name), depth, origins))?;
        self.ignored.truncate(outer);
        let unfound = self.unfound.split_off(unfound_above);
        self.report_unfound(path, dir, stamp, &unfound);
        Ok(())
    }

    /// Shares and FAT disks can list a name in a spelling that they do not find, such as another Unicode form. Such a
    /// name has not been deleted: its folder is unchanged, and still lists it. `names` is sorted.
    fn report_unfound(&self, path: &TreePath, dir: &Dir, before: Stamp, names: &[Vec<u8>]) {
        let mut missed = Vec::new();
        if !names.is_empty() && platform::stat(dir.as_file()).is_ok_and(|now| now.stamp == before) {
            // Windows lists a deleted file until its last handle is closed. That error has no code.
            let is_unfound = |error: io::Error| platform::is_deleted(&error) && error.raw_os_error().is_some();
            // A folder that can no longer be listed has gone too.
            let _ = dir.list(|name| {
                if names.binary_search_by(|known| known.as_slice().cmp(name)).is_ok()
                    && dir.stat(name).is_err_and(is_unfound)
                {
                    missed.push(path.join(name));
                }
            });
        }
        for path in &missed {
            self.report.miss(path, UNREACHABLE);
        }
        self.report.tally.vanished.add(names.len().saturating_sub(missed.len()) as u64);
    }

    fn child(&mut self, spot: Spot, listed_as_folder: bool, in_cache: bool) -> Result<()> {
        let (Spot { path, depth, below, .. }, rules) = (spot, &self.files.rules);
        if below.first().is_some_and(|origin| origin.path == *path) {
            return self.towards(path, depth, below);
        }
        let by_name = |folder| in_cache.then_some(Reason::CacheTag).or(rules.by_name(path, folder, &self.ignored));
        let unwanted = by_name(listed_as_folder);
        // An excluded folder is not even looked at: it may be a mount that hangs.
        let stat = (unwanted.is_none() || !listed_as_folder).then(|| spot.dir.stat(spot.name));
        match (stat, unwanted) {
            (Some(Ok(stat)), _) => {
                let is_folder = stat.kind == Kind::Folder;
                let unwanted = if is_folder == listed_as_folder { unwanted } else { by_name(is_folder) };
                let own = self.files.is_own(&stat).then_some(Reason::Own);
                let remote = stat.placeholder.then_some(Reason::Placeholder);
                match unwanted.or(own).or(rules.by_size(&stat.kind, stat.stamp.size)).or(remote) {
                    Some(reason) => self.leave_out(path, reason, (!is_folder).then_some(stat.stamp.size))?,
                    None => return self.found(spot, stat),
                }
            }
            (_, Some(reason)) => self.leave_out(path, reason, (!listed_as_folder).then_some(0))?,
            (Some(Err(error)), None) if platform::is_deleted(&error) => self.unfound.push(spot.name.to_vec()),
            (Some(Err(error)), None) => report_failure(self.report, path, &error),
            (None, None) => unreachable!("whatever is wanted is looked at"),
        }
        self.towards(path, depth, below)
    }
}
