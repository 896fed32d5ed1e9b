//! The hosts that imported snapshots go under, and the keys that those write with.
//!
//! A snapshot is stored under the keys that its host's own backups use. Under any others, the next backup would find
//! none of its data, and would start another series.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use holdfast_engine::keys::{HostKeys, Limit};
use holdfast_protocol::api::{AddImportedHost, Group, HostInfo};
use holdfast_protocol::{HostId, VaultId};
use holdfast_session::groups;
use holdfast_session::pushed::Signer;

use crate::options::Destination;

/// A host that snapshots were imported under.
#[derive(Clone)]
pub struct ImportedHost {
    pub id: HostId,
    pub name: String,
    pub never_enrolled: bool,
    /// The group or the machine whose keys can read them too.
    pub keys_of: Option<Limit>,
    pub(crate) keys: HostKeys,
}

pub struct Hosts<'a> {
    to: &'a Destination,
    vault: VaultId,
    /// The group for the hosts that have not enrolled yet.
    group: Option<&'a Group>,
    prepared: BTreeMap<String, ImportedHost>,
}

impl<'a> Hosts<'a> {
    pub fn new(to: &'a Destination, vault: VaultId, group: Option<&'a Group>) -> Self {
        Self { to, vault, group, prepared: BTreeMap::new() }
    }

    /// The host of this name, which is added if the vault has none.
    pub fn get(&mut self, name: &str) -> Result<&ImportedHost> {
        if !self.prepared.contains_key(name) {
            let host = self.prepare(name).with_context(|| format!("cannot import under the host {name}"))?;
            self.prepared.insert(name.to_owned(), host);
        }
        Ok(&self.prepared[name])
    }

    pub fn into_prepared(self) -> Vec<ImportedHost> {
        self.prepared.into_values().collect()
    }

    fn prepare(&self, name: &str) -> Result<ImportedHost> {
        let Destination { admin, keyring, .. } = self.to;
        let id = admin.call(&AddImportedHost { name: name.to_owned() })?.id;
        let host = admin.hosts()?.into_iter().find(|host| host.id == id && host.name == name);
        let host = host.context("the vault does not list it")?;
        let group = self.group_of(&host)?;
        let (keys, keys_of) = keyring.keys_of(&host, group.as_ref());
        if host.never_enrolled && group.is_none() && keyring.scopes().any(|scope| scope.host.is_none()) {
            admin.report.warn(format!(
                "{name} is in no group; if it will enrol in one that has keys of its own, stop and give --group, or \
                 its first backup will store everything again"
            ));
        }
        Ok(ImportedHost { id, name: host.name, never_enrolled: host.never_enrolled, keys_of, keys })
    }

    /// The group that the host is in, once it has been moved if it is to be.
    fn group_of(&self, host: &HostInfo) -> Result<Option<Group>> {
        let Destination { admin, keyring, .. } = self.to;
        if let Some(group) = self.group.filter(|group| host.group != Some(group.id)) {
            if host.never_enrolled {
                let signer = Signer { vault: self.vault, admin, keyring: keyring.clone() };
                // All that it has was imported, and is held until the user has seen what the group's policy keeps.
                let has_only_held = !admin.snapshots()?.iter().any(|it| it.snapshot.host == host.id && !it.held);
                signer.move_host(&host.host(), Some(group), has_only_held)?;
                return Ok(Some(group.clone()));
            }
            admin.report.warn(format!("{} has enrolled already, so --group does not move it", host.name));
        }
        Ok(groups::all(admin)?.into_iter().map(|found| found.group).find(|group| Some(group.id) == host.group))
    }
}
