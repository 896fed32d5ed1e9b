//! Creating, listing and removing groups, and changing their settings.

use holdfast_protocol::api::{
    CreateGroup, Done, Group, GroupPage, GroupSetting, HostState, ListGroups, RemoveGroup, SetGroup,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::records::check_name;
use holdfast_protocol::{Bytes, GroupId};

use crate::api::paging::page;
use crate::base::error::{Result, bad_request, conflict};
use crate::nouns::{groups, log};
use crate::rules::retention;
use crate::storage::Vault;
use crate::storage::rows::{GroupNameRow, GroupRow, HostRow, LogHeadRow, TokenRow};

pub fn create(vault: &Vault, who: &TokenRow, CreateGroup { name }: CreateGroup) -> Result<Group> {
    check_name("group name", &name).map_err(bad_request)?;
    log::transact_and_flush(vault, |tx| {
        if let Some(GroupNameRow { group: id, .. }) = tx.guard(&name)?
            && let Some(row) = tx.guard::<GroupRow>(&id)?.filter(|row| row.removed.is_none())
        {
            return Ok(row.group(id));
        }
        let group = Group { id: GroupId(vault.random().to_be_bytes()), name: name.clone() };
        groups::log_and_apply(tx, &who.name, Event::GroupCreated { group: group.clone() })?;
        Ok(group)
    })
}

pub fn list(vault: &Vault, _: &TokenRow, ListGroups { after }: ListGroups) -> Result<GroupPage> {
    let page = page::<GroupRow>(vault, &[], after)?;
    Ok(GroupPage { groups: page.items.into_iter().map(|(id, row)| row.info(id)).collect(), next: page.next.map(Bytes) })
}

pub fn remove(vault: &Vault, who: &TokenRow, RemoveGroup { group: id }: RemoveGroup) -> Result<Done> {
    log::transact_and_flush(vault, |tx| {
        // Every move changes the log's head, so the hosts are counted again if one comes between.
        tx.get::<LogHeadRow>(&())?;
        let row = groups::known(tx.get(&id)?, id)?;
        if row.removed.is_some() {
            return Ok(Done {});
        }
        let mut member = None;
        vault.scan::<HostRow>(&[], &[], |_, host| {
            if host.group() == Some(id) && host.state() == HostState::Active {
                member = Some(host.name);
            }
        })?;
        if let Some(member) = member {
            let next = "move them with `holdfast host move`, or retire them";
            return Err(conflict(format!("the group {} has active hosts, such as {member}; {next}", row.name)));
        }
        groups::log_and_apply(tx, &who.name, Event::GroupRemoved { group: row.group(id) })?;
        Ok(Done {})
    })
}

pub fn set(vault: &Vault, who: &TokenRow, SetGroup { group: id, setting }: SetGroup) -> Result<Done> {
    match &setting {
        GroupSetting::Policy(Some(policy)) => retention::check_policy(policy)?,
        GroupSetting::AlertRules(Some(rules)) => rules.check().map_err(bad_request)?,
        _ => {}
    }
    log::transact_and_flush(vault, |tx| {
        let row = groups::in_use(tx, id)?;
        let is_changed = match &setting {
            GroupSetting::Policy(policy) => *policy != row.policy.value,
            GroupSetting::Quota(quota) => *quota != row.quota.value,
            GroupSetting::AlertRules(rules) => *rules != row.alert_rules.value,
        };
        if is_changed {
            groups::log_and_apply(tx, &who.name, Event::GroupSet { group: row.group(id), setting: setting.clone() })?;
        }
        Ok(Done {})
    })
}
