//! Room for bytes that are needed again later: some memory, and beyond that a file without a name.
//!
//! All that is kept here can be fetched or worked out again. So nothing here fails: where there is no room, or the disk
//! gives back something else, the caller gets `None`.

mod file;

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use holdfast_plumbing::files;

use self::file::{ScratchFile, Sealed};
use crate::{Client, Report};

/// How long bytes will be kept.
#[derive(Clone, Copy)]
pub(crate) enum Stay {
    Short,
    /// These may not take all of the memory, or none would be left for what comes and goes.
    Long,
}

pub(crate) struct Scratch {
    report: Arc<Report>,
    cache: Option<PathBuf>,
    target: Option<PathBuf>,
    most_in_memory: usize,
    in_memory: AtomicUsize,
    /// It is made when it is first needed, and is `None` if no folder could take it.
    file: OnceLock<Option<Arc<ScratchFile>>>,
    has_warned: AtomicBool,
}

impl Scratch {
    pub const USUAL_MEMORY_BYTES: usize = 18 << 20;

    /// The file goes in the cache's folder, in the system's temporary one or in `target`, wherever there is room.
    pub fn new(client: &Client, target: Option<&Path>, most_in_memory: usize) -> Arc<Self> {
        Arc::new(Self {
            report: Arc::clone(&client.report),
            cache: client.scratch_folder.clone(),
            target: target.map(Path::to_owned),
            most_in_memory,
            in_memory: AtomicUsize::new(0),
            file: OnceLock::new(),
            has_warned: AtomicBool::new(false),
        })
    }

    pub fn keep(self: &Arc<Self>, bytes: Cow<[u8]>, stay: Stay) -> Option<Kept> {
        let most = match stay {
            Stay::Short => self.most_in_memory,
            Stay::Long => self.most_in_memory / 3 * 2,
        };
        if self.in_memory.fetch_add(bytes.len(), Relaxed) + bytes.len() <= most {
            return Some(Kept(Storage::Memory(bytes.into_owned(), Some(Arc::clone(self)))));
        }
        self.in_memory.fetch_sub(bytes.len(), Relaxed);
        let sealed = self.file.get_or_init(|| self.create_file()).as_ref().and_then(|file| file.write(&bytes));
        if sealed.is_none() {
            self.warn_of_no_room();
        }
        sealed.map(|sealed| Kept(Storage::Disk(sealed)))
    }

    fn create_file(&self) -> Option<Arc<ScratchFile>> {
        // A machine that only restores has no cache yet.
        let cache = self.cache.clone().filter(|cache| files::create_private_folder(cache).is_ok());
        ScratchFile::create([cache, Some(std::env::temp_dir()), self.target.clone()].into_iter().flatten())
    }

    fn made_file(&self) -> Option<&Arc<ScratchFile>> {
        self.file.get()?.as_ref()
    }

    /// Gives up the file if its disk is nearly full, so that it never takes room that a restore needs.
    pub fn make_room(&self) {
        if let Some(file) = self.made_file().filter(|file| file.is_in_the_way()) {
            file.close();
            self.warn_of_no_room();
        }
    }

    /// Gives up the file if it is in the target. On some systems, closing it changes that folder's time.
    pub fn leave_target(&self) {
        if let Some(file) = self.made_file().filter(|file| Some(&file.folder) == self.target.as_ref()) {
            file.close();
        }
    }

    pub fn warn_of_no_room(&self) {
        if !self.has_warned.swap(true, Relaxed) {
            self.report.warn(
                "there is too little scratch space, so some data is fetched more than once; \
                 TMPDIR can name a folder with more room",
            );
        }
    }
}

/// Bytes that hold their room until they are dropped.
pub(crate) struct Kept(Storage);

enum Storage {
    /// With the scratch space that they count against, if any.
    Memory(Vec<u8>, Option<Arc<Scratch>>),
    Disk(Sealed),
}

impl Kept {
    /// Bytes that stay in memory at the caller's own cost.
    pub fn uncounted(bytes: Vec<u8>) -> Self {
        Self(Storage::Memory(bytes, None))
    }

    pub fn read(&self, range: Range<usize>) -> Option<Cow<'_, [u8]>> {
        match &self.0 {
            Storage::Memory(bytes, _) => bytes.get(range).map(Cow::Borrowed),
            Storage::Disk(sealed) => sealed.read(range).map(Cow::Owned),
        }
    }

    /// Whether the file that held them has been given up.
    pub fn is_lost(&self) -> bool {
        matches!(&self.0, Storage::Disk(sealed) if sealed.is_lost())
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Storage::Memory(bytes, Some(scratch)) = &self.0 {
            scratch.in_memory.fetch_sub(bytes.len(), Relaxed);
        }
    }
}
