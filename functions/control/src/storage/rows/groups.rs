//! The rows of groups, and of the jobs that are pushed to groups and hosts.

use holdfast_protocol::api::{AlertRules, Group, GroupInfo, JobsHeld, Quota};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::pushed::{Audience, JobSet, JobsVersion, Placement};
use holdfast_protocol::{GroupId, HostId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::storage::table::{Table, tables};

tables! {
    /// It stays when the group is removed, so a host that still points to it keeps its policy.
    #[derive(Default)]
    GroupRow[b'P', GroupId] {
        pub name: String,
        pub created: Timestamp,
        pub removed: Option<Timestamp>,
        pub policy: Setting<Policy>,
        pub quota: Setting<Quota>,
        pub alert_rules: Setting<AlertRules>,
        pub jobs: Setting<JobsVersion>,
    }

    /// The latest group to have had a name.
    GroupNameRow[b'O', String] {
        pub group: GroupId,
        pub created: Timestamp,
    }

    /// The jobs of a host or a group. They have a row to themselves, since most fetches need only their version.
    #[derive(Default)]
    JobSetRow[b'S', String] {
        pub jobs: Setting<JobSet>,
    }

    #[derive(Default)]
    HostJobsRow[b'D', HostId] {
        pub own_jobs: Setting<JobsVersion>,
        pub placement: Setting<Placement>,
        /// What the host last said that it has, and when. The log does not have this, and the next fetch brings it back.
        pub held: Option<JobsHeld>,
        pub fetched: Option<Timestamp>,
    }
}

/// A value that log entries set. A recovery may apply them in any order, so the latest stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting<T> {
    pub value: Option<T>,
    changed: Timestamp,
}

impl<T> Default for Setting<T> {
    fn default() -> Self {
        Self { value: None, changed: Timestamp::default() }
    }
}

impl<T> Setting<T> {
    pub fn set(&mut self, value: Option<T>, time: Timestamp) {
        if self.changed < time {
            *self = Self { value, changed: time };
        }
    }
}

impl GroupRow {
    pub fn group(&self, id: GroupId) -> Group {
        Group { id, name: self.name.clone() }
    }

    pub fn info(self, id: GroupId) -> GroupInfo {
        GroupInfo {
            group: self.group(id),
            created: self.created,
            removed: self.removed,
            policy: self.policy.value,
            quota: self.quota.value,
            alert_rules: self.alert_rules.value,
            jobs: self.jobs.value,
        }
    }
}

impl JobSetRow {
    pub fn key(audience: &Audience) -> String {
        match audience {
            Audience::Host(host) => Self::key_of_host(host.id),
            Audience::Group(group) => Self::key_of_group(group.id),
        }
    }

    pub fn key_of_host(host: HostId) -> String {
        format!("host {host}")
    }

    pub fn key_of_group(group: GroupId) -> String {
        format!("group {group}")
    }
}
