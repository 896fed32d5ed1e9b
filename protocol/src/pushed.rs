//! What a key holder tells hosts by way of the vault: which jobs to run, and which group they are in.
//!
//! Each statement is signed together with the vault and with whom it is for, and is dated. Hosts and groups are named by
//! both id and name, since people choose by the name and only the vault says which id that has.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Group, Host};
use crate::envelope::to_cbor;
use crate::records::MAX_NAME_BYTES;
use crate::{Array, Bytes, Timestamp, VaultId};

/// The longest jobs file that can be pushed.
pub const MAX_JOBS_BYTES: usize = 64 << 10;

/// Whom a set of jobs is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    Host(Host),
    Group(Group),
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(host) => write!(f, "the host {}", host.name),
            Self::Group(group) => write!(f, "the group {}", group.name),
        }
    }
}

/// Tells one push to a host or a group from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobsVersion {
    /// It counts from 1, and is for people.
    pub number: u32,
    /// This decides which version is the later. Unlike a count, it goes on rising after a vault was rolled back.
    pub issued: Timestamp,
}

/// A jobs file, encrypted for the vault's hosts and signed by a key holder. An empty file removes the jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobSet {
    pub audience: Audience,
    pub version: JobsVersion,
    pub salt: Array<32>,
    pub ciphertext: Bytes,
    pub signature: Array<64>,
}

impl JobSet {
    /// What is signed.
    pub fn message(&self, vault: VaultId) -> Vec<u8> {
        to_cbor(&("holdfast 1 job set", vault, &self.audience, self.version, self.salt, &self.ciphertext))
    }
}

/// A key holder's order that a host is in a group, or in none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    pub host: Host,
    pub group: Option<Group>,
    pub issued: Timestamp,
    /// When the group's jobs were issued, if it has any. The host keeps its jobs until it gets those, or later ones.
    pub group_jobs: Option<Timestamp>,
    pub signature: Array<64>,
}

impl Placement {
    /// What is signed.
    pub fn message(&self, vault: VaultId) -> Vec<u8> {
        to_cbor(&("holdfast 1 placement", vault, &self.host, &self.group, self.issued, self.group_jobs))
    }
}

/// What a host knows of its place in the vault without trusting the vault. Its invitation brings the first terms, and
/// each placement changes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub naming: Naming,
    /// The host that the machine enrolled as, once the vault has told it that it is a clone. It goes on taking that
    /// one's jobs and moves, so the vault gains nothing by renaming it.
    pub original: Option<Host>,
    pub group: Option<Group>,
    /// When the host's last placement, its own jobs and its group's were issued. It takes none that is older.
    pub moved: Option<Timestamp>,
    pub own_jobs: Option<Timestamp>,
    pub group_jobs: Option<Timestamp>,
}

/// Which name an invitation gives a machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Naming {
    /// The invitation was made by the first release, and does not say.
    #[default]
    Unknown,
    /// The one that the machine proposes, with a number if that is taken.
    Proposed,
    Invited(String),
}

impl Naming {
    /// Whether a machine that `proposed` a name could honestly have been `given` this one. Otherwise the vault could
    /// pass it off as any host, and hand it that host's jobs.
    pub fn allows(&self, proposed: &str, given: &str) -> bool {
        let numbered = given.rsplit_once('-').filter(|(_, number)| number.parse::<u64>().is_ok());
        match self {
            Self::Unknown => true,
            Self::Proposed => {
                given == proposed || numbered.is_some_and(|(stem, _)| stem == name_before_number(proposed))
            }
            Self::Invited(name) => given == name,
        }
    }
}

/// As much of a host's name as leaves room for the number that it gets if the name is taken.
pub fn name_before_number(proposed: &str) -> &str {
    &proposed[..proposed.floor_char_boundary(MAX_NAME_BYTES - 10)]
}
