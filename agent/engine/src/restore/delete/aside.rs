//! A folder whose name the snapshot needs for a file cannot be deleted until the restore has succeeded, and the restore
//! cannot succeed while it is there. So it waits under another name.

use std::collections::HashMap;
use std::io;

use holdfast_protocol::Digest;

use crate::Report;
use crate::restore::target::{FolderCursor, Target, stat_if_exists};
use crate::tree::{Time, TreePath};

/// Leaves room for the rest of the name.
const STEM_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct SetAside {
    /// Each folder's former path in the target, and its name now.
    moved: Vec<(TreePath, Vec<u8>)>,
    /// The snapshot's path for each of those names.
    pub paths: HashMap<Vec<u8>, TreePath>,
}

impl SetAside {
    pub fn add(&mut self, cursor: &mut FolderCursor, local: &TreePath, stored: &TreePath) -> io::Result<()> {
        let stem = String::from_utf8_lossy(local.name());
        let mark = Digest::of(&[local.as_bytes(), &Time::now().total_nanos().to_be_bytes()].concat()).to_string();
        let name = format!("{}.before-restore-{mark:.12}", &stem[..stem.floor_char_boundary(STEM_BYTES)]).into_bytes();
        let parent = cursor.folder(&local.parent())?;
        parent.unlock_folder(b".", &parent.stat(b".")?)?;
        parent.rename_to_free(local.name(), &name)?;
        self.moved.push((local.clone(), name.clone()));
        self.paths.insert(name, stored.clone());
        Ok(())
    }

    /// Gives those that have not been deleted their names back, or says where they are.
    pub fn put_back(self, target: &Target, report: &Report) {
        let mut cursor = target.cursor();
        for (local, name) in self.moved {
            let back = cursor.folder(&local.parent()).and_then(|parent| match stat_if_exists(parent, &name)? {
                Some(_) => parent.rename_to_free(&name, local.name()),
                None => Ok(()),
            });
            if back.is_err() {
                report.warn(format!("the folder that was at {local} is kept as {}", local.parent().join(&name)));
            }
        }
    }
}
