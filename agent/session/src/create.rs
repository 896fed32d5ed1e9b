//! Choosing where a new vault goes, and warning of what its settings will cost.

use anyhow::Result;
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_local::Folder;
use holdfast_plumbing::location::{as_bucket_url, as_ssh_url, as_url};
use holdfast_protocol::records::{LockMode, Settings};
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{Seconds, VaultId, api};

use crate::bucket::BucketVault;
use crate::error::Error;
use crate::session::Session;
use crate::vault::{Vault, disk};

/// Eight times the time between the stack's checks for locks that are running short.
const SHORTEST_RENEWED_LOCK: Seconds = Seconds::hours(2);

/// Checks a new vault's class before anything is created, and says when its packs are too small for it.
pub fn check_class(session: &Session, settings: &Settings, is_folder: bool) -> Result<()> {
    if is_folder && !settings.storage_class.is_standard() {
        return Err(Error::InvalidSetting(
            "a folder has no storage classes; --storage-class is for a stack".to_owned(),
        )
        .into());
    }
    let is_cold = matches!(settings.storage_class, StorageClass::GlacierIr | StorageClass::DeepArchive);
    // With small packs, a cold class's requests cost a large part of what it saves.
    if is_cold && settings.pack_bytes < Settings::LARGE_PACK_BYTES {
        let remedy = if settings.takes_bundles() {
            "leave --pack-size at 128MiB"
        } else {
            "a pack keeps the size that its backup gave it, so back up with --pack-size 128MiB"
        };
        let advice = format!(
            "this class charges much for each object; {remedy}, and choose a long --lock \
             (docs/reference/storage-classes.md)"
        );
        session.frontend.inform(&advice);
    }
    Ok(())
}

/// Says what a new vault under Object Lock commits the account to.
pub(crate) fn warn_of_locks(session: &Session, settings: &Settings) {
    if settings.lock_mode == LockMode::Compliance {
        let days = settings.lock.0 as f64 * 2.5 / Seconds::days(1).0 as f64;
        let notice = format!(
            "under a compliance lock nobody, not even the account's root user, can delete what is backed up until \
             up to {days:.1} days after it was last needed, and the account pays for it until then"
        );
        session.frontend.inform(&notice);
    }
    if settings.lock < SHORTEST_RENEWED_LOCK {
        let advice = "a lock under 2 hours can lapse between renewals; use it only to try things out";
        session.report.warn(advice);
    }
}

/// Opens the place for a new vault, which is ready for the call that creates it. That is in the stack if one is named,
/// and otherwise where `--vault` says.
pub fn open_new<'a>(session: &'a Session, settings: &Settings, on_this_disk: bool) -> Result<Vault<'a>> {
    let id = VaultId(SystemClock.random().to_be_bytes());
    if let Some(stack) = session.stack()? {
        warn_of_locks(session, settings);
        return Vault::open_at(session, api::vault_url(&stack.api, id).as_ref());
    }
    if let Some(url) = session.settings.vault.as_deref().and_then(as_ssh_url) {
        return Vault::new_over_ssh(session, url, id, on_this_disk);
    }
    if let Some(url) = session.settings.vault.as_deref().and_then(as_bucket_url) {
        return in_bucket(session, url, id, settings);
    }
    let is_server = |url: &&str| api::split_url(url).is_none();
    if let Some(server) = session.settings.vault.as_deref().and_then(as_url).filter(is_server) {
        let advice =
            "give the server's owner secret in HOLDFAST_TOKEN or --token-file; `holdfast serve` says where it is";
        session.given_token()?.ok_or_else(|| Error::NoCredentials(advice.to_owned()))?;
        return Vault::open_at(session, api::vault_url(server, id).as_ref());
    }
    match session.settings.vault.as_deref().filter(|path| !path.as_os_str().is_empty() && as_url(path).is_none()) {
        Some(path) => {
            if !on_this_disk {
                disk::check_mounted(&session.home, path, "init")?;
            }
            let vault = Vault::in_folder(session, path, Folder::create(path, id)?)?;
            disk::remember(&session.home, &vault.location);
            Ok(vault)
        }
        None => Err(Error::InvalidSetting(
            "say where the vault goes: --vault FOLDER, --vault ssh://USER@HOST/PATH, --vault s3://BUCKET/PREFIX, --vault SERVER_URL, or --stack NAME for AWS".to_owned(),
        )
        .into()),
    }
}

pub(crate) fn in_bucket<'a>(session: &'a Session, url: &str, id: VaultId, settings: &Settings) -> Result<Vault<'a>> {
    if !settings.storage_class.is_standard() {
        let rule = "a vault at s3:// has no storage classes; --storage-class is for a stack";
        return Err(Error::InvalidSetting(rule.to_owned()).into());
    }
    let bucket = BucketVault::prepare(session, url, id)?;
    if bucket.has_locks() {
        warn_of_locks(session, settings);
    }
    Ok(Vault::in_bucket(session, url, bucket))
}

/// Follows the call that creates a vault.
pub fn finish(vault: &Vault) -> Result<()> {
    vault.bucket().map_or(Ok(()), |bucket| bucket.finish_creating(vault.session))
}
