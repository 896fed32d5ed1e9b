//! Groups of hosts, and the settings that they carry. A host's own setting overrules its group's, and that the vault's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AlertRules, Done, Group, Quota, call};
use crate::policy::Policy;
use crate::pushed::JobsVersion;
use crate::{Bytes, GroupId, Timestamp};

/// A group and its own settings. Where one is null, its hosts follow the vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GroupInfo {
    pub group: Group,
    pub created: Timestamp,
    /// A removed group takes no hosts. The revoked and retired hosts that were in it keep its settings.
    pub removed: Option<Timestamp>,
    pub policy: Option<Policy>,
    pub quota: Option<Quota>,
    pub alert_rules: Option<AlertRules>,
    pub jobs: Option<JobsVersion>,
}

/// Creates a group, or returns the one that has this name.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CreateGroup {
    pub name: String,
}
call!(CreateGroup, "create-group", Group);

/// Returns one page of groups, removed ones included.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListGroups {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListGroups, "groups", GroupPage);

/// One page of groups.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupPage {
    pub groups: Vec<GroupInfo>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// Removes a group that has no active host. Its invitations no longer work.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RemoveGroup {
    pub group: GroupId,
}
call!(RemoveGroup, "remove-group", Done);

/// One of a group's settings. With null, its hosts go back to the vault's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupSetting {
    Policy(Option<Policy>),
    /// It applies to each of the group's hosts by itself.
    Quota(Option<Quota>),
    AlertRules(Option<AlertRules>),
}

/// Changes one of a group's settings.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetGroup {
    pub group: GroupId,
    pub setting: GroupSetting,
}
call!(SetGroup, "set-group", Done);
