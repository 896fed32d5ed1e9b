//! Space that a folder vault holds back, so that it can be looked after when its disk is full.
//!
//! The reserve is a few files of random bytes, which no file system can compress or share. A write that finds the disk
//! full deletes one of them and tries again, unless it stores a backup's data. They hold nothing, so any process may
//! delete or fill any of them at any time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use holdfast_control::ports::{self, DiskRoom, PortError};
use holdfast_plumbing::files::sync_folder;
use holdfast_protocol::api::{DISK_FULL, DiskSpace};
use holdfast_protocol::{PackKind, paths};

use crate::config::read_config;
use crate::files::{children, make_folder};
use crate::layout::{CATALOG, PARITY, STAGING};
use crate::platform;

/// Each part is split into this many files, so that a small write releases little space to whatever else is filling the
/// disk.
const PIECES: u64 = 8;
/// The least size of the part for records: enough for log entries, and for the journal of a small catalog.
const LEAST_BYTES: u64 = 1 << 20;
/// Neither part takes more of a small disk than one in so many bytes.
const DISK_SHARE: u64 = 8;
/// A vault with this many packs counts as large, however small they are.
const MAX_MEASURED_PACKS: usize = 256;
const SLICE_BYTES: u64 = 256 << 10;

/// The reserve has two parts, so that rewriting packs cannot use up the space for records.
#[derive(Clone, Copy)]
enum Part {
    /// For the catalog and for records, without which nothing can be deleted.
    Records,
    /// For a pack's next generation, which is written before the last one goes.
    Packs,
}

const BOTH: &[Part] = &[Part::Records, Part::Packs];

/// What a write is for, which decides how much of the reserve it may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Record,
    /// A pack that is rewritten, or that holds no files' data. A purge writes both kinds.
    Rewrite,
    NewData,
}

impl Purpose {
    /// The purpose of writing the object at `path`, or its parity.
    pub fn of(path: &str) -> Self {
        let path = path.strip_prefix(PARITY).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path);
        match paths::parse_pack(path) {
            Some((id, 0)) if id.kind() == Some(PackKind::Data) => Self::NewData,
            Some(_) => Self::Rewrite,
            None if path.starts_with(paths::TICKETS) => Self::NewData,
            None => Self::Record,
        }
    }

    fn may_use(self) -> &'static [Part] {
        match self {
            Self::Record => BOTH,
            Self::Rewrite => &[Part::Packs],
            Self::NewData => &[],
        }
    }

    /// The parts that must be full again before a write of this purpose may take any space.
    fn must_refill(self) -> &'static [Part] {
        match self {
            Self::Record => &[],
            Self::Rewrite => &[Part::Records],
            Self::NewData => BOTH,
        }
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

pub struct Reserve {
    root: PathBuf,
    /// The size of [`Part::Packs`], once the vault is so large that this no longer grows.
    most_for_packs: OnceLock<u64>,
    /// Whether a piece has been released, so that the reserve must be filled again on drop.
    used: AtomicBool,
}

impl Reserve {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), most_for_packs: OnceLock::new(), used: AtomicBool::new(false) }
    }

    /// Makes a write of files, which must leave nothing behind if it fails.
    pub fn write<T>(&self, purpose: Purpose, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let written = self.retry(purpose, is_full, || self.fill(purpose.must_refill()).and_then(|()| write()))?;
        if purpose == Purpose::NewData {
            // The reserve grows with the vault. If there is no room for that, the next such write fails.
            let _ = self.fill(BOTH);
        }
        Ok(written)
    }

    /// Repeats `attempt` for as long as it lacks space and the reserve has some for it.
    pub fn retry<T, E>(
        &self,
        purpose: Purpose,
        lacks_space: impl Fn(&E) -> bool,
        mut attempt: impl FnMut() -> Result<T, E>,
    ) -> Result<T, E> {
        // Another process may fill the pieces again meanwhile, so each may have to go more than once.
        for _ in 0..8 * PIECES {
            match attempt() {
                Err(error) if lacks_space(&error) && self.release_a_piece(purpose) => {}
                result => return result,
            }
        }
        attempt()
    }

    fn pieces(&self, part: Part) -> impl DoubleEndedIterator<Item = PathBuf> {
        let name = match part {
            Part::Records => "records",
            Part::Packs => "packs",
        };
        (0..PIECES).map(move |number| self.root.join(STAGING).join(format!("{name}-{number}.reserve")))
    }

    fn release_a_piece(&self, purpose: Purpose) -> bool {
        let mut pieces = purpose.may_use().iter().flat_map(|&part| self.pieces(part).rev());
        let released = pieces.any(|piece| fs::remove_file(piece).is_ok());
        if released {
            self.used.store(true, Relaxed);
            // Some file systems hand out freed space only once the removal is durable. The next try shows if it failed.
            let _ = sync_folder(&self.root.join(STAGING));
        }
        released
    }

    /// Grows the parts to their full size, and fails if the disk is too full for that. Any other failure is left for a
    /// real write to report.
    fn fill(&self, parts: &[Part]) -> io::Result<()> {
        // A folder with no catalog may be a bare mount point or a copy of a bucket, where nothing must be written.
        if parts.is_empty() || !self.root.join(CATALOG).exists() {
            return Ok(());
        }
        let filled = make_folder(&self.root.join(STAGING)).and_then(|()| {
            parts.iter().try_for_each(|&part| {
                let length = self.target_bytes(part) / PIECES;
                self.pieces(part).try_for_each(|piece| grow(&piece, length))
            })
        });
        filled.or_else(|error| if is_full(&error) { Err(error) } else { Ok(()) })
    }

    fn target_bytes(&self, part: Part) -> u64 {
        let bytes = match part {
            // A recovery may write a second catalog, and a journal is never much larger than its catalog.
            Part::Records => LEAST_BYTES + 2 * length_of(&self.root.join(CATALOG)),
            Part::Packs => self.target_bytes_for_packs(),
        };
        let most = platform::disk_space(&self.root).map_or(u64::MAX, |disk| disk.total_bytes / DISK_SHARE);
        bytes.next_multiple_of(SLICE_BYTES).min(most) / PIECES * PIECES
    }

    /// Room for three packs, which is one with the most parity and one to spare. A small vault needs no more than twice
    /// what it holds.
    fn target_bytes_for_packs(&self) -> u64 {
        if let Some(&most) = self.most_for_packs.get() {
            return most;
        }
        let settings = read_config(&self.root).map(|config| config.settings).unwrap_or_default();
        let most = 3 * u64::from(settings.pack_bytes);
        let mut bytes = 0;
        for (count, pack) in children(self.root.join(paths::PACKS)).flat_map(children).enumerate() {
            bytes += 2 * length_of(&pack);
            if bytes >= most || count >= MAX_MEASURED_PACKS {
                return *self.most_for_packs.get_or_init(|| most);
            }
        }
        bytes
    }
}

impl DiskRoom for Reserve {
    fn space(&self) -> Option<DiskSpace> {
        let disk = platform::disk_space(&self.root)?;
        let lacking = |&part: &Part| {
            let held: u64 = self.pieces(part).map(|piece| length_of(&piece)).sum();
            self.target_bytes(part).saturating_sub(held)
        };
        Some(DiskSpace { free_bytes: disk.free_bytes.saturating_sub(BOTH.iter().map(lacking).sum()), ..disk })
    }

    fn keep_reserve(&self) -> ports::Result<()> {
        self.fill(BOTH).map_err(|_| PortError::Full(DISK_FULL.to_owned()))
    }
}

impl Drop for Reserve {
    /// Takes back what was released and is still free, before something else does.
    fn drop(&mut self) {
        if self.used.load(Relaxed) {
            let _ = self.fill(BOTH);
        }
    }
}

fn length_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

/// Extends a piece with random bytes. It is not synced: a piece that a power cut shortens only has to grow again.
fn grow(piece: &Path, length: u64) -> io::Result<()> {
    let mut written = length_of(piece);
    if written >= length {
        return Ok(());
    }
    let mut file = File::options().write(true).create(true).truncate(false).open(piece)?;
    file.seek(SeekFrom::Start(written))?;
    // The system's generator is several times slower.
    let mut seed = [0; blake3::KEY_LEN];
    getrandom::fill(&mut seed)?;
    let mut generator = blake3::Hasher::new_keyed(&seed).finalize_xof();
    while written < length {
        let mut noise = vec![0; (length - written).min(SLICE_BYTES) as usize];
        generator.fill(&mut noise);
        file.write_all(&noise)?;
        written += noise.len() as u64;
    }
    Ok(())
}
