//! The private folder that a sample is restored into.
//!
//! Before the folder is made, a note in the cache says where it will be. The drill holds a lock on that note, which the
//! system drops if the drill is killed. So the next drill finds the folder wherever it is, and leaves those in use alone.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use holdfast_engine::Report;
use holdfast_engine::platform::free_bytes;
use holdfast_plumbing::files;
use holdfast_plumbing::format::size;
use holdfast_session::home::Home;

use crate::platform;

const PREFIX: &str = "holdfast-drill-";
/// What a drill leaves free for the machine's other programs.
const RESERVE_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScratchError(pub String);

impl ScratchError {
    pub fn of(action: &str, path: &Path, cause: io::Error) -> Self {
        Self(format!("cannot {action} {}: {cause}; mend that, or give another folder as --scratch", path.display()))
    }
}

pub struct Scratch {
    folder: PathBuf,
    note: PathBuf,
    _lock: File,
}

fn notes(home: &Home) -> PathBuf {
    home.cache.join("drills")
}

impl Scratch {
    /// It fails unless the disk has room for `bytes`.
    pub fn create(home: &Home, parent: Option<&Path>, bytes: u64) -> Result<Self, ScratchError> {
        let parent = parent.unwrap_or(&home.cache);
        let name = format!("{PREFIX}{:032x}", fastrand::u128(..));
        let unusable = |cause| ScratchError::of("use", parent, cause);
        let folder = std::path::absolute(parent.join(&name)).map_err(unusable)?;
        let note = notes(home).join(&name);
        let lock = write_note(&notes(home), &note, &folder).map_err(|cause| ScratchError::of("write", &note, cause))?;
        let scratch = Self { folder, note, _lock: lock };
        // A folder that is missing may be on a disk that is not mounted, so it is not made.
        fs::read_dir(parent).and_then(|_| files::create_private_folder(&scratch.folder)).map_err(unusable)?;
        match free_bytes(parent).filter(|free| free.saturating_sub(RESERVE_BYTES) < bytes) {
            None => Ok(scratch),
            Some(free) => Err(ScratchError(format!(
                "{} has {} free, too little for a sample of {}; lower --budget, or give another folder as --scratch",
                parent.display(),
                size(free),
                size(bytes)
            ))),
        }
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Dropping it does the same, and says nothing of a failure.
    pub fn remove(self) -> Result<(), ScratchError> {
        remove(&self.folder, &self.note)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The note stays if this fails, and the next drill tries again.
        let _ = remove(&self.folder, &self.note);
    }
}

/// It gets its name only once it is locked and whole.
fn write_note(notes: &Path, note: &Path, folder: &Path) -> io::Result<File> {
    files::create_private_folder(notes)?;
    let mut file = files::private_temporary(notes)?;
    file.as_file().lock()?;
    file.write_all(folder.as_os_str().as_encoded_bytes())?;
    files::sync_file(file.as_file())?;
    let file = file.persist(note)?;
    files::sync_folder(notes).map(|()| file)
}

fn remove(folder: &Path, note: &Path) -> Result<(), ScratchError> {
    let is_gone = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let remove_folder =
        || fs::remove_dir_all(folder).or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) });
    let unlock = || unlock_folders(folder, &fs::symlink_metadata(folder)?.permissions());
    remove_folder().or_else(|_| unlock().and_then(|()| remove_folder())).map_err(|cause| {
        ScratchError(format!(
            "cannot remove {}, which has restored files: {cause}; remove it yourself",
            folder.display()
        ))
    })?;
    // A note without its folder does no harm.
    let _ = fs::remove_file(note);
    Ok(())
}

/// A check command that unpacks an archive may leave folders that cannot be written.
fn unlock_folders(folder: &Path, like_the_top: &Permissions) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::set_permissions(entry.path(), like_the_top.clone())?;
            unlock_folders(&entry.path(), like_the_top)?;
        }
    }
    Ok(())
}

pub fn remove_leftovers(home: &Home, report: &Report) {
    for entry in fs::read_dir(notes(home)).into_iter().flatten().flatten() {
        let note = entry.path();
        let Ok(mut file) = File::options().read(true).write(true).open(&note) else { continue };
        let mut bytes = Vec::new();
        let is_note = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
        if !is_note || file.try_lock().is_err() || file.read_to_end(&mut bytes).is_err() {
            continue;
        }
        let folder = platform::path_of(&bytes).to_path_buf();
        // A damaged note must not have any other folder removed, and one for a disk that is away must wait for it.
        if folder.file_name() == note.file_name() && folder.parent().is_some_and(Path::exists) {
            remove(&folder, &note).unwrap_or_else(|error| report.warn(error));
        }
    }
}
