//! The parts of a vault that have keys of their own, and how far a limited key reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::envelope::Format;
use crate::{GroupId, HostId};

/// Whose keys something is sealed under: the vault's, a group's, or one machine's. A machine's keys derive from its
/// group's, and a group's from the vault's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostId>,
}

impl Scope {
    /// What only a full key reads.
    pub const VAULT: Self = Self { group: None, host: None };

    pub fn is_vault(&self) -> bool {
        *self == Self::VAULT
    }

    /// The format that a reader must know to open what is sealed in it.
    pub fn format(self) -> Format {
        if self.is_vault() { Format::FIRST } else { Format::SECOND }
    }
}

/// What a limited key and its token read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// What machines stored while they were in this group.
    Group(GroupId),
    /// What this machine stored, in whichever group.
    Host(HostId),
}

impl Reach {
    pub fn covers(self, scope: Scope) -> bool {
        match self {
            Self::Group(group) => scope.group == Some(group),
            Self::Host(host) => scope.host == Some(host),
        }
    }

    /// The scope that names this and nothing else.
    pub fn scope(self) -> Scope {
        match self {
            Self::Group(group) => Scope { group: Some(group), host: None },
            Self::Host(host) => Scope { group: None, host: Some(host) },
        }
    }
}
