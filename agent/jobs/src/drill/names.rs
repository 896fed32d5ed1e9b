//! Where a sampled file goes in the scratch folder. It keeps its path if it can, since a check command may go by that.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use holdfast_engine::tree::TreePath;
use holdfast_plumbing::files;

const MAX_DEPTH: usize = 64;
/// Folders take space too, and the budget counts only contents.
const MAX_FOLDERS: usize = 10_000;
const MAX_EXTENSION_BYTES: usize = 16;

pub struct Names<'a> {
    scratch: &'a Path,
    folders: usize,
    renamed: usize,
}

/// Whether the name can only mean an entry of its folder.
fn is_plain(name: &str, is_windows: bool) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_uppercase();
    let is_port = (stem.starts_with("COM") || stem.starts_with("LPT")) && stem.chars().count() == 4;
    let is_device = is_port || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str());
    let is_special_to_windows = is_device || name.contains(['\\', ':']) || name.ends_with(['.', ' ']);
    !(matches!(name, "" | "." | "..") || name.contains('/') || is_windows && is_special_to_windows)
}

impl<'a> Names<'a> {
    pub fn new(scratch: &'a Path) -> Self {
        Self { scratch, folders: 0, renamed: 0 }
    }

    /// A path that this system cannot hold, or takes for another, gets a number in its place.
    pub fn create(&mut self, path: &TreePath) -> io::Result<(PathBuf, File)> {
        if let Some(local) = self.own_path(path) {
            match create(local) {
                Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                    return Err(error);
                }
                Err(_) => {}
                created => return created,
            }
        }
        self.renamed += 1;
        let name = String::from_utf8_lossy(path.name());
        let is_usual =
            |text: &&str| text.len() <= MAX_EXTENSION_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let extension = name.rsplit_once('.').map(|(_, extension)| extension).filter(is_usual).unwrap_or_default();
        create(self.scratch.join("renamed").join(self.renamed.to_string()).with_extension(extension))
    }

    fn own_path(&mut self, path: &TreePath) -> Option<PathBuf> {
        let mut local = self.scratch.join("files");
        for (depth, name) in path.names().enumerate() {
            let name = str::from_utf8(name).ok().filter(|name| depth < MAX_DEPTH && is_plain(name, cfg!(windows)))?;
            local.push(name);
        }
        let folders = self.folders + local.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        if folders > MAX_FOLDERS {
            return None;
        }
        self.folders = folders;
        Some(local)
    }
}

fn create(path: PathBuf) -> io::Result<(PathBuf, File)> {
    path.parent().map_or(Ok(()), files::create_private_folder)?;
    files::create_private_file(&path).map(|file| (path, file))
}

#[cfg(test)]
mod tests {
    use super::is_plain;

    #[test]
    fn no_name_leads_out_of_its_folder_on_any_system() {
        assert!(["", ".", "..", "a/b"].iter().all(|name| !is_plain(name, false) && !is_plain(name, true)));
        let on_windows = [r"..\a", "C:", "a:stream", ".. ", "nul", "Com1.txt", "con .txt"];
        assert!(on_windows.iter().all(|name| is_plain(name, false) && !is_plain(name, true)));
        assert!(["-rf", "common", "a.b", ".hidden"].iter().all(|name| is_plain(name, true)));
    }
}
