//! This machine's copies of the journal's entries.
//!
//! They only save downloads. The bucket's listing says which entry is the newest, and a copy counts only if it matches
//! the hash in its name. So nothing that happens to this folder can change what a process takes the catalog to be, and
//! every failure here is ignored.

use std::fs;
use std::path::Path;

use holdfast_plumbing::files;

use crate::name::Name;

pub fn read(folder: &Path, name: Name) -> Option<Vec<u8>> {
    fs::read(folder.join(name.to_string())).ok().filter(|bytes| name.matches(bytes))
}

pub fn write(folder: &Path, name: Name, bytes: &[u8]) {
    let _ = files::create_private_folder(folder).and_then(|()| fs::write(folder.join(name.to_string()), bytes));
}

pub fn remove_before(folder: &Path, base: Name) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        if file.file_name().to_str().and_then(Name::parse).is_some_and(|name| name < base) {
            let _ = fs::remove_file(file.path());
        }
    }
}
