//! Opening a vault whose catalog is to be rebuilt.

use anyhow::Result;
use holdfast_aws::ReadOnlyBucket;
use holdfast_local::{Folder, Mended};
use holdfast_plumbing::location::{as_ssh_url, as_url, is_bucket};
use holdfast_protocol::api;

use crate::bucket::BucketVault;
use crate::error::Error;
use crate::session::Session;
use crate::vault::{self, Vault};

/// A folder's records are first mended from its catalog, if that can still be read.
pub fn open(session: &Session) -> Result<(Vault<'_>, Mended)> {
    let location = vault::chosen_location(session)?;
    if let Some(url) = as_ssh_url(&location) {
        let mended = session.ssh_link(url)?.prepare_recovery()?;
        return Ok((Vault::open_at(session, &location)?, mended));
    }
    let Some(url) = as_url(&location) else {
        let mended = Folder::mend(&location)?;
        return Ok((Vault::in_folder(session, &location, Folder::open_for_recovery(&location)?)?, mended));
    };
    // Tokens are in the catalog, so only the stack's own secret is sure to outlive it.
    let vault = match session.stack()? {
        Some(stack) if is_bucket(url) => {
            Vault::open_at(session, api::vault_url(&stack.api, ReadOnlyBucket::open(url)?.vault()).as_ref())?
        }
        None if is_bucket(url) => Vault::in_bucket(session, url, BucketVault::open_for_recovery(session, url)?),
        _ if session.given_token()?.is_none() => {
            return Err(Error::InvalidSetting("add --stack NAME, to say which stack's table to rebuild; for a server, give the vault's URL and the owner's secret".to_owned()).into());
        }
        _ => Vault::open_at(session, &location)?,
    };
    Ok((vault, Mended::default()))
}
