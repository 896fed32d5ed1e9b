//! A key holder's side of pushing jobs and moving hosts.
//!
//! What the vault says was signed before counts only if the signature is good, so the vault cannot choose the dates that
//! are signed next.

use anyhow::Result;
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_engine::Client;
use holdfast_engine::keys::Keyring;
use holdfast_protocol::api::{
    GetJobs, GetPlacement, Group, Host, HostJobs, HostState, ListHostJobs, MoveHost, Moved, PushJobs,
};
use holdfast_protocol::pushed::{Audience, JobsVersion, Naming, Placement, Terms};
use holdfast_protocol::{Timestamp, VaultId};

use crate::groups;
use crate::vault::Vault;

/// The jobs that a host or a group has in the vault.
pub struct StoredJobs {
    pub version: JobsVersion,
    /// The jobs file, or `None` if it lacks the signature of the current keyring, so that hosts would refuse it.
    pub text: Option<String>,
}

impl StoredJobs {
    /// When they were issued, if that can be trusted.
    pub fn issued(&self) -> Option<Timestamp> {
        self.text.as_ref().map(|_| self.version.issued)
    }
}

/// Signs for a vault, with an administrator's rights in it.
pub struct Signer<'a> {
    pub vault: VaultId,
    pub admin: &'a Client,
    pub keyring: Keyring,
}

/// Now, unless a clock is or was wrong and that would not be later than the `last`.
fn later_than(last: Option<Timestamp>) -> Timestamp {
    SystemClock.now().max(Timestamp(last.map_or(0, |last| last.0.saturating_add(1))))
}

impl<'a> Signer<'a> {
    /// It takes the passphrase.
    pub fn new(vault: &Vault, admin: &'a Client) -> Result<Self> {
        Ok(Self { vault: vault.id, admin, keyring: vault.keyring(admin)? })
    }

    pub fn jobs_of(&self, audience: &Audience) -> Result<Option<StoredJobs>> {
        let Some(jobs) = self.admin.call(&GetJobs { audience: audience.clone() })? else { return Ok(None) };
        let text = self.keyring.host_keys().open_jobs(self.vault, &jobs).filter(|_| jobs.audience == *audience);
        Ok(Some(StoredJobs { version: jobs.version, text }))
    }

    /// Stores a jobs file as the version after the `last`.
    pub fn push(&self, audience: Audience, text: &str, last: Option<&StoredJobs>) -> Result<JobsVersion> {
        let number = last.map_or(1, |last| last.version.number.saturating_add(1));
        let version = JobsVersion { number, issued: later_than(last.and_then(StoredJobs::issued)) };
        self.admin.call(&PushJobs { jobs: self.keyring.seal_jobs(self.vault, audience, version, text) })?;
        Ok(version)
    }

    pub fn move_host(&self, host: &Host, group: Option<&Group>, may_thin: bool) -> Result<Moved> {
        let issued = later_than(self.last_moved(host)?);
        let group_jobs = self.jobs_issued(group.cloned().map(Audience::Group))?;
        let placement = self.keyring.place(self.vault, host.clone(), group.cloned(), issued, group_jobs);
        Ok(self.admin.call(&MoveHost { placement, may_thin })?)
    }

    /// The terms of an invitation to `group`. If it has a `name`, `host` is the one that has that name already.
    pub fn terms(&self, name: Option<&str>, host: Option<&Host>, group: Option<&Group>) -> Result<Terms> {
        Ok(Terms {
            naming: name.map_or(Naming::Proposed, |name| Naming::Invited(name.to_owned())),
            original: None,
            group: group.cloned(),
            moved: host.map(|host| self.last_moved(host)).transpose()?.flatten(),
            own_jobs: self.jobs_issued(host.cloned().map(Audience::Host))?,
            group_jobs: self.jobs_issued(group.cloned().map(Audience::Group))?,
        })
    }

    fn jobs_issued(&self, audience: Option<Audience>) -> Result<Option<Timestamp>> {
        let jobs = audience.map(|audience| self.jobs_of(&audience)).transpose()?.flatten();
        Ok(jobs.and_then(|jobs| jobs.issued()))
    }

    fn last_moved(&self, host: &Host) -> Result<Option<Timestamp>> {
        let keys = self.keyring.host_keys();
        let is_sound = |last: &Placement| last.host == *host && keys.trusts_placement(self.vault, last);
        Ok(self.admin.call(&GetPlacement { host: host.id })?.filter(is_sound).map(|last| last.issued))
    }
}

/// Every host by name, with what was pushed to it and what it has.
pub fn hosts(client: &Client) -> Result<Vec<HostJobs>> {
    let mut hosts = client.pages(|after| ListHostJobs { after }, |page| (page.hosts, page.next))?;
    hosts.sort_by(|a, b| a.host.name.cmp(&b.host.name));
    Ok(hosts)
}

/// Puts the signature of the `new` keyring on the jobs and moves that have the `old` one's, so that hosts which do not
/// have them yet will take them. It changes nothing else about them, and may be repeated.
pub fn sign_again(vault: &Vault, admin: &Client, old: &Keyring, new: &Keyring) -> Result<()> {
    let old = old.host_keys();
    let mut hosts = hosts(admin)?;
    hosts.retain(|found| found.host.state == HostState::Active && found.host.clone_of.is_none());
    let groups = groups::all(admin)?.into_iter().filter(|found| found.removed.is_none() && found.jobs.is_some());
    let with_own = hosts.iter().filter(|found| found.own_jobs.is_some()).map(|found| Audience::Host(found.host.host()));
    for audience in groups.map(|found| Audience::Group(found.group)).chain(with_own) {
        if let Some(jobs) = admin.call(&GetJobs { audience })?.filter(|jobs| old.open_jobs(vault.id, jobs).is_some()) {
            admin.call(&PushJobs { jobs: new.sign_jobs(vault.id, jobs) })?;
        }
    }
    for found in hosts.iter().filter(|found| found.moved.is_some()) {
        let placement = admin.call(&GetPlacement { host: found.host.id })?;
        if let Some(placement) = placement.filter(|placement| old.trusts_placement(vault.id, placement)) {
            admin.call(&MoveHost { placement: new.sign_placement(vault.id, placement), may_thin: false })?;
        }
    }
    Ok(())
}
