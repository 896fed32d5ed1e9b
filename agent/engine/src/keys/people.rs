//! Giving people keys of their own, and taking them back. None of it needs another person's passphrase.

use holdfast_protocol::api::{Group, Host, HostInfo};
use holdfast_protocol::log::check_actor_name;
use holdfast_protocol::{Array, Timestamp};

use super::cipher::Secret;
use super::host::HostKeys;
use super::keyring::Keyring;
use super::passphrase::{Unlocker, new_stretch};
use super::person::{FIRST_KEY, KeyedScope, Limit, Member, NamedScope, People, Person};
use super::personal::KeyRequest;
use crate::{Error, Result};

fn first_person() -> Person {
    Person { name: FIRST_KEY.to_owned(), added: None, limit: None }
}

fn no_such_key(name: &str) -> Error {
    Error::Refused(format!("there is no key called {name}; `holdfast key list` lists them"))
}

impl People {
    fn add(&mut self, person: Person, public: Array<32>) -> Result<()> {
        check_actor_name("key name", &person.name).map_err(Error::Refused)?;
        if self.members.iter().any(|member| member.person.name == person.name) {
            let name = person.name;
            return Err(Error::Refused(format!("there is a key called {name} already; choose another name")));
        }
        self.check_unused(public, &person.name)?;
        self.members.push(Member { person, public });
        Ok(())
    }

    /// Two names for one key would let a person who is removed go on as the other.
    fn check_unused(&self, public: Array<32>, name: &str) -> Result<()> {
        if self.members.iter().any(|member| member.public == public && member.person.name != name) {
            return Err(Error::Refused("each key needs a passphrase or a request of its own; use another".to_owned()));
        }
        Ok(())
    }

    /// Returns whether it is new.
    fn add_scope(&mut self, of: NamedScope, since: u32) -> Result<bool> {
        if self.scopes.iter().any(|keyed| keyed.of.contradicts(&of)) {
            let refusal = "the vault gives that host or group an id that the keyring knows under another name";
            return Err(Error::Refused(format!("{refusal}, so its catalog may have been tampered with")));
        }
        let is_new = self.scopes.iter().all(|keyed| keyed.of != of);
        if is_new {
            self.scopes.push(KeyedScope { of, since });
        }
        Ok(is_new)
    }
}

impl Keyring {
    /// Oldest first.
    pub fn people(&self) -> Vec<Person> {
        match &self.people {
            Some(people) => people.members.iter().map(|member| member.person.clone()).collect(),
            None => vec![first_person()],
        }
    }

    /// Whether it is ready for several keys. Until then it is stored directly under its only passphrase.
    pub fn is_shared(&self) -> bool {
        self.people.is_some()
    }

    /// Makes it ready for several keys. If it is not yet, `passphrase` must be the one that it has.
    pub fn share(&mut self, passphrase: &str) -> Result<()> {
        if self.people.is_none() {
            let stretch = new_stretch();
            let public = Unlocker::new(passphrase).person_key(&stretch)?.public_key();
            let members = vec![Member { person: first_person(), public }];
            self.people = Some(People { stretch, members, scopes: Vec::new() });
        }
        Ok(())
    }

    fn people_mut(&mut self) -> Result<&mut People> {
        self.people.as_mut().ok_or_else(|| Error::Refused(format!("the vault's only key is {FIRST_KEY}")))
    }

    pub fn add_full_key(&mut self, name: &str, passphrase: &str, now: Timestamp) -> Result<()> {
        let people = self.people_mut()?;
        let public = Unlocker::new(passphrase).person_key(&people.stretch)?.public_key();
        people.add(Person { name: name.to_owned(), added: Some(now), limit: None }, public)
    }

    /// A scope that is new is taken up by its hosts at their next backups.
    pub fn add_limited_key(&mut self, name: &str, request: &KeyRequest, of: NamedScope, now: Timestamp) -> Result<()> {
        let limit = of.limit().ok_or_else(|| Error::Refused("a limited key needs a host or a group".to_owned()))?;
        let since = self.number();
        let people = self.people_mut()?;
        people.add_scope(of, since)?;
        people.add(Person { name: name.to_owned(), added: Some(now), limit: Some(limit) }, request.public)
    }

    /// Gives a machine that has keys of its own new ones below the group that it moves to. Returns whether it did.
    pub fn move_host(&mut self, host: &Host, group: Option<&Group>) -> Result<bool> {
        let since = self.number();
        match &mut self.people {
            Some(people) if people.scopes.iter().any(|keyed| keyed.of.host.as_ref() == Some(host)) => {
                people.add_scope(NamedScope { group: group.cloned(), host: Some(host.clone()) }, since)
            }
            _ => Ok(false),
        }
    }

    /// The scopes that have keys of their own.
    pub fn scopes(&self) -> impl Iterator<Item = &NamedScope> {
        self.people.iter().flat_map(|people| &people.scopes).map(|keyed| &keyed.of)
    }

    /// What the backups of a host in `group` write with, as [`HostKeys::for_backup`] chooses it on the machine, and
    /// whose keys those are.
    pub fn keys_of(&self, host: &HostInfo, group: Option<&Group>) -> (HostKeys, Option<Limit>) {
        let find = |host: Option<Host>| self.scopes().find(|&of| of.group.as_ref() == group && of.host == host);
        let own = find(Some(host.host())).filter(|_| host.clone_of.is_none());
        match own.or_else(|| find(None)) {
            Some(of) => (self.host_keys_in(of.scope()), of.limit()),
            None => (self.host_keys(), None),
        }
    }

    /// Changes a full key's passphrase. A keyring that is not shared gets its passphrase when it is sealed.
    pub fn set_passphrase(&mut self, name: &str, passphrase: &str) -> Result<()> {
        let Some(people) = &mut self.people else {
            return if name == FIRST_KEY { Ok(()) } else { Err(no_such_key(name)) };
        };
        let public = Unlocker::new(passphrase).person_key(&people.stretch)?.public_key();
        people.check_unused(public, name)?;
        match people.members.iter_mut().find(|member| member.person.name == name) {
            Some(member) if member.person.limit.is_none() => member.public = public,
            Some(_) => {
                return Err(Error::Refused(format!("{name} is a limited key, whose passphrase is on its own machine")));
            }
            None => return Err(no_such_key(name)),
        }
        Ok(())
    }

    /// A copy without these people, and with a key that they never had. If any of them could sign, it has a new signing
    /// key too.
    pub fn without(&self, names: &[String]) -> Result<Self> {
        let (gone, left): (Vec<_>, Vec<_>) = self.people().into_iter().partition(|person| names.contains(&person.name));
        if let Some(unknown) = names.iter().find(|&name| gone.iter().all(|person| person.name != *name)) {
            return Err(no_such_key(unknown));
        }
        if left.iter().all(|person| person.limit.is_some()) {
            let refusal = "that would leave no key that reads everything; first add another with `holdfast key add`";
            return Err(Error::Refused(refusal.to_owned()));
        }
        let mut rotated = self.rotated();
        rotated.people_mut()?.members.retain(|member| !names.contains(&member.person.name));
        if gone.iter().any(|person| person.limit.is_none()) {
            rotated.successors.push(Secret::random());
        }
        Ok(rotated)
    }
}
