//! Which thresholds apply: a host's own, or else its group's, or else the vault's.

use holdfast_protocol::HostId;
use holdfast_protocol::api::{AlertRules, AlertRulesInForce};

use crate::base::error::Result;
use crate::nouns::groups;
use crate::storage::Store;
use crate::storage::rows::{HostRow, HostStatusRow};

pub fn vault_rules(store: &Store) -> Result<AlertRules> {
    Ok(store.get::<HostStatusRow>(&HostId::default())?.and_then(|row| row.rules).unwrap_or_default())
}

/// The thresholds of a host that has none of its own.
pub fn inherited_rules(store: &Store, host: Option<&HostRow>) -> Result<AlertRulesInForce> {
    let group = host.map(|host| groups::of_host(store, host)).transpose()?.flatten();
    Ok(match group.and_then(|group| Some((group.alert_rules.value?, group.name))) {
        Some((rules, name)) => AlertRulesInForce { rules, inherited: false, group: Some(name) },
        None => AlertRulesInForce { rules: vault_rules(store)?, inherited: true, group: None },
    })
}

/// The thresholds of the host, or of the vault, whose status row this is.
pub fn rules_in_force(store: &Store, host: HostId, row: &HostStatusRow) -> Result<AlertRulesInForce> {
    match row.rules {
        Some(rules) => Ok(AlertRulesInForce { rules, inherited: false, group: None }),
        None => inherited_rules(store, store.get(&host)?.as_ref()),
    }
}
