//! Reading and setting quotas.

use holdfast_protocol::api::{Done, GetQuota, QuotaInForce, SetQuota};
use holdfast_protocol::log::Event;

use crate::base::error::{Result, conflict};
use crate::nouns::{access, hosts, log, quotas};
use crate::storage::Vault;
use crate::storage::rows::{QuotaRow, TokenRow};

pub fn get(vault: &Vault, _: &TokenRow, GetQuota { host }: GetQuota) -> Result<QuotaInForce> {
    hosts::check_exists(vault, host)?;
    let quotas::InForce { quota, inherited, group } = quotas::in_force(vault, host)?;
    let usage = quotas::used_today(vault, host.unwrap_or_default())?;
    Ok(QuotaInForce {
        quota,
        inherited,
        group,
        used_upload_bytes: usage.day_bytes,
        used_snapshots: usage.day_snapshots,
    })
}

pub fn set(vault: &Vault, who: &TokenRow, SetQuota { host, quota }: SetQuota) -> Result<Done> {
    if let Some(host) = host
        && let Some(original) = hosts::known(vault.get(&host)?, host)?.clone_of()
    {
        let name = hosts::known(vault.get(&original)?, original)?.name;
        let next = "set that one's, or enrol the clone by an invitation of its own";
        return Err(conflict(format!("this host is a clone of {name}, and shares its quota; {next}")));
    }
    log::transact_and_flush(vault, |tx| {
        if tx.get::<QuotaRow>(&host.unwrap_or_default())?.and_then(|row| row.quota) != quota {
            access::log_and_apply(tx, &who.name, Event::QuotaSet { host, quota })?;
        }
        Ok(Done {})
    })
}
