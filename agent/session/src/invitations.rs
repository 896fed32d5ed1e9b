//! Inviting machines to enrol.

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_engine::keys::Invitation;
use holdfast_protocol::api::{Group, HostInfo, HostState, Invite};
use holdfast_protocol::{Digest, Seconds, Timestamp};
use zeroize::Zeroizing;

use crate::pushed::Signer;
use crate::vault::Vault;
use crate::{groups, keyring};

/// Whom an invitation would let in. Show it to the key holder, since only the vault says which group a host is in.
pub struct Invitee {
    name: Option<String>,
    /// The host that has this name already.
    pub host: Option<HostInfo>,
    /// The names of that host's active clones, which keep their own tokens.
    pub clones: Vec<String>,
    /// The group that was asked for, or else the one that the host is in.
    pub group: Option<Group>,
}

pub struct Issued {
    /// A secret.
    pub code: Zeroizing<String>,
    pub id: Digest,
    pub expires: Timestamp,
}

impl Invitee {
    pub fn find(admin: &Client, name: Option<String>, group: Option<&str>) -> Result<Self> {
        let hosts = if name.is_some() { admin.hosts()? } else { Vec::new() };
        let host = hosts.iter().find(|host| Some(&host.name) == name.as_ref()).cloned();
        let is_clone = |other: &&HostInfo| host.as_ref().is_some_and(|host| other.clone_of == Some(host.id));
        let clones = hosts.iter().filter(is_clone).filter(|clone| clone.state == HostState::Active);
        let clones = clones.map(|clone| clone.name.clone()).collect();
        let group = match (group, host.as_ref().and_then(|host| host.group)) {
            (Some(name), _) => Some(groups::find(admin, name)?),
            (None, Some(id)) => {
                groups::all(admin)?.into_iter().find(|found| found.group.id == id && found.removed.is_none())
            }
            (None, None) => None,
        };
        Ok(Self { name, host, clones, group: group.map(|found| found.group) })
    }

    /// It takes the passphrase.
    pub fn invite(self, vault: &Vault, admin: &Client, lifetime: Seconds, uses: u32) -> Result<Issued> {
        let Self { name, host, group, .. } = self;
        let location = vault.location.to_str().context("an invitation needs the vault's path to be UTF-8")?;
        let signer = Signer::new(vault, admin)?;
        let host = host.map(|host| host.host());
        keyring::prepare_move(admin, vault.opened(admin)?, host.as_slice(), group.as_ref())?;
        let mut keys = signer.keyring.host_keys();
        keys.terms = signer.terms(name.as_deref(), host.as_ref(), group.as_ref())?;
        let (invitation, parcel) = Invitation::new(location.to_owned(), &keys);
        let id = invitation.proof().digest();
        let group = group.map(|group| group.id);
        let expires = admin.call(&Invite { proof: id, parcel, lifetime, name, uses, group })?.expires;
        Ok(Issued { code: invitation.code(), id, expires })
    }
}
