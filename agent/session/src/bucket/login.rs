//! The endpoint and the key that this machine keeps for a bucket, so that later commands and schedules need no variables.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_aws::{BucketAccess, BucketPlace};
use holdfast_plumbing::files;
use holdfast_plumbing::location::as_bucket_url;
use holdfast_protocol::Digest;

use crate::error::Error;
use crate::home::{read_whole, write_whole};
use crate::session::Session;

fn file(session: &Session, place: &BucketPlace) -> PathBuf {
    session.home.bucket_login(Digest::of(place.to_string().as_bytes()))
}

/// It comes before the variables, which in any one shell may be meant for another store.
pub(super) fn load(session: &Session, place: &BucketPlace) -> Result<Option<BucketAccess>> {
    read_whole(&file(session, place), &format!("run `holdfast login --vault {place}`"))
}

pub(super) fn save(session: &Session, place: &BucketPlace, access: &BucketAccess) -> Result<()> {
    let file = file(session, place);
    session.home.prepare()?;
    let folder = file.parent().unwrap_or(&file);
    files::create_private_folder(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    write_whole(&file, access)?;
    let what = if access.has_key() { "endpoint and secret key are" } else { "endpoint is" };
    session
        .frontend
        .inform(&format!("the bucket's {what} kept in {}, for later commands and schedules", file.display()));
    Ok(())
}

/// Makes sure that a scheduled run, which has none of this shell's variables, can reach the vault if it is in a bucket.
/// Call it once the vault has opened.
pub fn keep_for_schedule(session: &Session, location: &Path) -> Result<()> {
    let Some(url) = as_bucket_url(location) else { return Ok(()) };
    let place = BucketPlace::parse(url)?;
    let kept = load(session, &place)?;
    let access = kept.clone().map_or_else(BucketAccess::from_environment, Ok)?;
    if access.needs_this_shell() {
        return Err(Error::NoCredentials(format!(
            "a scheduled run cannot use this shell's key, and a temporary one is never kept; run `holdfast login \
             --vault {place}` with a lasting key, or with AWS_PROFILE"
        ))
        .into());
    }
    if kept.is_some() { Ok(()) } else { save(session, &place, &access) }
}
