//! The folder on this machine that a restore goes into.

use std::path::{Component, Path, PathBuf};

use holdfast_plumbing::files;
use holdfast_plumbing::format::local_time;
use holdfast_protocol::Timestamp;

use crate::failure::{Failure, Result};

/// A folder that does not exist yet, in the user's home.
pub fn suggest(now: Timestamp) -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let name = format!("restored-{}", local_time(now).replace(' ', "-").replace(':', ""));
    let numbered = (2..100).map(|number| format!("{name}-{number}"));
    [name.clone()].into_iter().chain(numbered).map(|name| home.join(name)).find(|path| !path.exists())
}

/// Checks what the user typed, and makes the folder if need be. A new one is private, since the files may have owed
/// their privacy to a folder that is not restored with them.
pub fn prepare(typed: &str, vault_location: &str) -> Result<PathBuf> {
    let typed = Path::new(typed);
    let path = match typed.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((below, home)) => home.join(below),
        None => typed.to_owned(),
    };
    // The user cannot see which folder the console was started in.
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return Err(Failure::bad_request("give the folder's whole path, with no `..` in it"));
    }
    let existing = path.ancestors().find_map(|above| above.canonicalize().ok());
    if existing
        .zip(Path::new(vault_location).canonicalize().ok())
        .is_some_and(|(found, vault)| found.starts_with(vault))
    {
        return Err(Failure::bad_request(format!("{} is inside the vault; choose another folder", path.display())));
    }
    match files::create_private_folder(&path) {
        Ok(()) => Ok(path),
        Err(_) if path.is_file() => Err(Failure::bad_request(format!("{} is a file; give a folder", path.display()))),
        Err(cause) => Err(Failure::bad_request(format!("cannot make the folder {}: {cause}", path.display()))),
    }
}
