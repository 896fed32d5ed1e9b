//! The default vault: the one that a command uses when it names none.
//!
//! It changes only when the user says so, since a backup that goes to another vault than usual still succeeds.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use holdfast_local::Folder;
use holdfast_plumbing::location::as_url;
use holdfast_protocol::envelope::Record;
use holdfast_protocol::records::Config;
use holdfast_protocol::{VaultId, paths};

use crate::error::Error;
use crate::home::{DefaultVault, Home};
use crate::session::Session;

/// Where the default vault is. It fails if another vault has taken its place.
pub fn find(home: &Home) -> Result<Option<PathBuf>> {
    let Some(default) = home.default_vault()? else { return Ok(None) };
    let location = PathBuf::from(&default.vault);
    if default.ids.is_empty() && has_an_address_in_it(&location) {
        let location = location.display();
        return Err(Error::InvalidSetting(format!(
            "the default vault is the folder {location} on this machine, though its name looks like another \
             machine's address; `holdfast copy` it to where it was meant to be, or if it is right, run \
             `holdfast default {location}`"
        ))
        .into());
    }
    if let Some(found) = id_in_folder(&location) {
        check_chosen(home, &default, found)?;
    }
    Ok(Some(location))
}

/// For a default vault whose id is known only once it is open. It fails if another has taken its place.
pub(super) fn check_still_there(session: &Session, found: VaultId) -> Result<()> {
    if session.settings.vault.as_ref().is_some_and(|given| !given.as_os_str().is_empty()) {
        return Ok(());
    }
    session.home.default_vault()?.map_or(Ok(()), |default| check_chosen(&session.home, &default, found))
}

fn check_chosen(home: &Home, default: &DefaultVault, found: VaultId) -> Result<()> {
    if was_chosen(home, default, found)? {
        return Ok(());
    }
    let location = default.vault.display();
    Err(Error::NoVault(format!(
        "{location} now holds another vault than this machine's default; check which disk is mounted there, \
         or if this one is meant, run `holdfast default {location}`"
    ))
    .into())
}

/// Makes a vault the default. Vaults that were chosen at the same place stay so, for disks that take turns there.
pub fn set(home: &Home, id: VaultId, location: &Path) -> Result<()> {
    let earlier = home.default_vault().ok().flatten().filter(|default| Path::new(&default.vault) == location);
    let mut ids = earlier.map(|default| default.ids).unwrap_or_default();
    if !ids.contains(&id) {
        ids.push(id);
    }
    home.set_default_vault(&DefaultVault { vault: location.into(), ids })
}

/// For a vault that the user has just created, enrolled in or logged in to. It displaces no default elsewhere.
pub fn offer(session: &Session, id: VaultId, location: &Path) -> Result<()> {
    match session.home.default_vault().ok().flatten() {
        Some(default) if Path::new(&default.vault) != location && !default.ids.contains(&id) => {
            let default = default.vault.display();
            let location = location.display();
            let advice = format!(
                "the default vault is still {default}; name this one with --vault, or run `holdfast default {location}`"
            );
            session.frontend.inform(&advice);
            Ok(())
        }
        _ => set(&session.home, id, location),
    }
}

/// Follows a vault that has been given a new id, if it is the default.
pub fn follow_new_id(home: &Home, id: VaultId, location: &Path) -> Result<()> {
    match home.default_vault()? {
        Some(default) if Path::new(&default.vault) == location => set(home, id, location),
        _ => Ok(()),
    }
}

/// The first release made a folder of an address such as `me@nas:backups`. GNOME's mounts have a `=` in their names.
fn has_an_address_in_it(location: &Path) -> bool {
    let is_address = |name: &str| name.contains(':') && !name.contains(['=', ' ']);
    let is_named_so = |part| matches!(part, Component::Normal(name) if is_address(&name.to_string_lossy()));
    as_url(location).is_none() && location.components().any(is_named_so)
}

/// The first release recorded no id, but made a folder the default only as it enrolled there.
fn was_chosen(home: &Home, default: &DefaultVault, id: VaultId) -> Result<bool> {
    Ok(if default.ids.is_empty() { home.enrolment(id)?.is_some() } else { default.ids.contains(&id) })
}

/// `None` for a URL, and for a folder that cannot tell. Opening that will say why.
fn id_in_folder(location: &Path) -> Option<VaultId> {
    if as_url(location).is_some() {
        return None;
    }
    let config = std::fs::read(location.join(paths::CONFIG)).ok().and_then(|bytes| Config::from_bytes(&bytes).ok());
    config.map(|config| config.vault).or_else(|| Folder::open_by_catalog(location).ok().map(|folder| folder.vault()))
}

/// The vault that the session's settings name, or else the default.
pub fn chosen_location(session: &Session) -> Result<PathBuf> {
    if let Some(given) = session.settings.vault.as_ref().filter(|vault| !vault.as_os_str().is_empty()) {
        return Ok(given.clone());
    }
    let advice = "use --vault, or first run `holdfast init`, `holdfast enroll` or `holdfast default VAULT`";
    Ok(find(&session.home)?.ok_or_else(|| Error::NoVault(format!("no vault is given: {advice}")))?)
}
