//! Reading, setting and previewing retention policies.

use holdfast_protocol::HostId;
use holdfast_protocol::api::{Done, GetPolicy, PolicyInForce, Preview, PreviewPolicy, SetPolicy};
use holdfast_protocol::log::Event;
use holdfast_protocol::policy::Policy;

use crate::base::error::Result;
use crate::nouns::{clock, hosts, log, policies};
use crate::rules::retention;
use crate::storage::Vault;
use crate::storage::rows::{HostRow, PolicyRow, TokenRow};

const VERDICTS_PER_PAGE: usize = 4000;

fn check(vault: &Vault, host: Option<HostId>, policy: Option<&Policy>) -> Result<()> {
    if let Some(policy) = policy {
        retention::check_policy(policy)?;
    }
    hosts::check_exists(vault, host)
}

pub fn get(vault: &Vault, _: &TokenRow, GetPolicy { host }: GetPolicy) -> Result<PolicyInForce> {
    check(vault, host, None)?;
    retention::policy_in_force(vault, host)
}

pub fn set(vault: &Vault, who: &TokenRow, SetPolicy { host, policy }: SetPolicy) -> Result<Done> {
    check(vault, host, policy.as_ref())?;
    let key = host.unwrap_or_default();
    log::transact_and_flush(vault, |tx| {
        if policies::own(tx.get(&key)?, tx.guard::<HostRow>(&key)?.as_ref()) != policy {
            let changed = log::append(tx, &who.name, Event::PolicySet { host, policy: policy.clone() })?;
            tx.put(&key, &PolicyRow { policy: policy.clone(), changed });
        }
        Ok(Done {})
    })
}

pub fn preview(vault: &Vault, _: &TokenRow, PreviewPolicy { host, policy, after }: PreviewPolicy) -> Result<Preview> {
    check(vault, Some(host), policy.as_ref())?;
    let policy = policy.map_or_else(|| retention::policy_in_force(vault, Some(host)).map(|found| found.policy), Ok)?;
    let mut verdicts = retention::judge(vault, host, &policy, &clock::read(vault)?)?.verdicts;
    verdicts.sort_by_key(|verdict| (verdict.time, verdict.id));
    verdicts.retain(|verdict| after < Some((verdict.time, verdict.id)));
    let more = verdicts.len() > VERDICTS_PER_PAGE;
    verdicts.truncate(VERDICTS_PER_PAGE);
    Ok(Preview { next: verdicts.last().filter(|_| more).map(|last| (last.time, last.id)), verdicts })
}
