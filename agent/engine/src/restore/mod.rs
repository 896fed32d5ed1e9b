//! A restore: reads the tree, fetches frames in parallel, checks every chunk and writes it where it belongs.
//!
//! The tree is taken in stretches, which keeps memory flat. Within a stretch each frame is fetched once, however many
//! files need it. Folders get their metadata last, since filling one changes its time and may need its permissions.

mod file;
mod plan;
mod schedule;
mod target;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use plan::Planner;
use target::Target;

use crate::platform::{self, Owners, Subject};
use crate::reader::lock;
use crate::tree::{Cursor, Head, Kind, Lost, Root, TreePath};
use crate::{Error, Reader, Report, Result, Workers};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The contents of this folder, or this one file, go into the target.
    pub from: TreePath,
    /// Ignores the names of users and groups.
    pub numeric_owner: bool,
}

/// What every stage knows of the restore.
struct Run {
    reader: Arc<Reader>,
    workers: Workers,
    target: Target,
    owners: Owners,
    options: Options,
    /// A failure after which nothing more could be written.
    fatal: Mutex<Option<Error>>,
}

impl Run {
    fn report(&self) -> &Report {
        &self.reader.client.report
    }

    fn apply(&self, subject: Subject, head: &Head) {
        let ids = if self.options.numeric_owner { (head.meta.uid, head.meta.gid) } else { self.owners.ids(&head.meta) };
        let unset = platform::apply(subject, head, ids);
        self.report().tally.unset_owners.add(unset.owner.into());
        self.report().tally.unset_metadata.add(unset.other.into());
    }

    /// Reports a path that could not be written. A full disk also ends the restore.
    fn fail(&self, path: &TreePath, error: io::Error) {
        use io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        if matches!(error.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem) {
            lock(&self.fatal).get_or_insert(Error::io(format!("restore {path}"), error));
        } else {
            self.report().miss(path, error);
        }
    }

    fn check(&self) -> Result<()> {
        self.report().check_interrupt()?;
        lock(&self.fatal).take().map_or(Ok(()), Err)
    }
}

/// Restores into `target`, which is created if need be. What cannot be restored is reported as missed.
/// On success all that was written is on disk.
pub fn restore(reader: &Arc<Reader>, workers: &Workers, root: &Root, target: &Path, options: &Options) -> Result<()> {
    platform::raise_open_file_limit();
    let from = &options.from;
    let mut entries = Cursor::open(reader, &root.tree, from)?.peekable();
    let base = match entries.peek() {
        None if !from.is_root() => return Err(Error::Refused(format!("snapshot {} has no {from}", root.snapshot))),
        Some(Ok(first))
            if first.key.path == *from && first.head.as_ref().is_some_and(|head| head.kind != Kind::Folder) =>
        {
            from.parent()
        }
        _ => from.clone(),
    };
    let on_target = |action: &str| {
        let action = format!("{action} the target {}", target.display());
        move |cause| Error::io(action, cause)
    };
    let run = Arc::new(Run {
        reader: Arc::clone(reader),
        workers: workers.clone(),
        target: Target::create(target, base).map_err(on_target("create"))?,
        owners: Owners::default(),
        options: options.clone(),
        fatal: Mutex::default(),
    });

    let mut planner = Planner::new(&run);
    for entry in entries {
        match entry {
            Ok(entry) => planner.take(entry)?,
            Err(Lost { from, error }) if error.is_damage() => {
                run.report().miss(&from, format!("{error}; what it lists from here on is not restored"));
            }
            Err(Lost { error, .. }) => return Err(error),
        }
    }
    planner.finish()?;
    run.target.root.sync_file_system().map_err(on_target("sync"))
}
