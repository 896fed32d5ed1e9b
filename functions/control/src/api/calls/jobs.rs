//! Taking a key holder's jobs and moves, and handing them to hosts.
//!
//! Hosts check all of it again, and trust nothing that is decided here. The checks here keep an admin token alone from
//! displacing what a key holder has stored, which would leave new hosts without jobs.

use holdfast_protocol::api::{
    ApiError, Done, ErrorCode, FetchJobs, FetchPlacement, GetJobs, GetPlacement, Group, Host, HostJobs, HostJobsPage,
    JobsOffer, ListHostJobs, MoveHost, Moved, PushJobs,
};
use holdfast_protocol::log::Event;
use holdfast_protocol::pushed::{Audience, JobSet, MAX_JOBS_BYTES, Placement};
use holdfast_protocol::{Array, Bytes, HostId, Seconds, Timestamp};

use crate::api::paging::page;
use crate::base::error::{Result, check_limit, conflict, not_found};
use crate::nouns::{clones, groups, hosts, keyrings, log, policies};
use crate::storage::rows::{HostJobsRow, HostRow, JobSetRow, PolicyRow, TokenRow};
use crate::storage::{Tx, Vault, transact};

const CIPHER_TAG_BYTES: usize = 16;
/// A host takes nothing that is older than what it has, so a date far ahead would be hard to get past.
const MOST_AHEAD: Seconds = Seconds::days(1);
/// A fetch that brings no news is written down only this often, since a write costs several reads.
const FETCH_RECORDED_EVERY: Seconds = Seconds::days(1);

/// What the checks need of a job set or a placement.
struct Statement {
    message: Vec<u8>,
    signature: Array<64>,
    issued: Timestamp,
}

impl Statement {
    fn of_jobs(vault: &Vault, jobs: &JobSet) -> Self {
        Self { message: jobs.message(vault.id), signature: jobs.signature, issued: jobs.version.issued }
    }

    fn of_placement(vault: &Vault, placement: &Placement) -> Self {
        Self { message: placement.message(vault.id), signature: placement.signature, issued: placement.issued }
    }

    fn check_signed(&self, vault: &Vault) -> Result<()> {
        if keyrings::signers(vault)?.into_iter().any(|key| keyrings::verify(key, &self.message, self.signature)) {
            return Ok(());
        }
        Err(ApiError::new(ErrorCode::Forbidden, "jobs and moves take the signature of this vault's keyring"))
    }

    /// Fails unless it may take the place of the `last`, which may be the same under an earlier signing key.
    fn check_follows(&self, vault: &Vault, last: Option<Self>) -> Result<()> {
        let next = last.as_ref().map(|last| Timestamp(last.issued.0.saturating_add(1)));
        if self.issued > vault.now() + MOST_AHEAD && Some(self.issued) > next {
            return Err(conflict("this is dated more than a day ahead of the vault's clock; set the clocks right"));
        }
        if last.is_some_and(|last| last.issued >= self.issued && last.message != self.message) {
            return Err(conflict("the vault has something later already; look at it, and try again"));
        }
        Ok(())
    }
}

/// Fails unless the host has this name, and takes jobs and moves of its own.
fn check_host(tx: &mut Tx, host: &Host) -> Result<()> {
    let row = hosts::known(tx.get::<HostRow>(&host.id)?.filter(|row| row.name == host.name), host.id)?;
    let Some(original) = row.clone_of() else { return Ok(()) };
    let original = hosts::known(tx.get(&original)?, original)?.name;
    let next = "name that one, or enrol the clone by an invitation of its own";
    Err(conflict(format!("{} is a clone of {original}, and shares its group and its jobs; {next}", host.name)))
}

fn check_group(tx: &mut Tx, group: &Group) -> Result<()> {
    if groups::in_use(tx, group.id)?.name == group.name { Ok(()) } else { Err(not_found("group of that id and name")) }
}

pub fn push(vault: &Vault, who: &TokenRow, PushJobs { jobs }: PushJobs) -> Result<Done> {
    check_limit(MAX_JOBS_BYTES + CIPHER_TAG_BYTES, jobs.ciphertext.0.len(), "bytes of jobs")?;
    let statement = Statement::of_jobs(vault, &jobs);
    statement.check_signed(vault)?;
    log::transact_and_flush(vault, |tx| {
        let last = tx.get::<JobSetRow>(&JobSetRow::key(&jobs.audience))?.and_then(|row| row.jobs.value);
        if last.as_ref() == Some(&jobs) {
            return Ok(Done {});
        }
        match &jobs.audience {
            Audience::Host(host) => check_host(tx, host)?,
            Audience::Group(group) => check_group(tx, group)?,
        }
        statement.check_follows(vault, last.map(|last| Statement::of_jobs(vault, &last)))?;
        groups::log_and_apply(tx, &who.name, Event::JobsPushed { jobs: jobs.clone() })?;
        Ok(Done {})
    })
}

pub fn get(vault: &Vault, _: &TokenRow, GetJobs { audience }: GetJobs) -> Result<Option<JobSet>> {
    job_set(vault, JobSetRow::key(&audience))
}

fn job_set(vault: &Vault, key: String) -> Result<Option<JobSet>> {
    Ok(vault.get::<JobSetRow>(&key)?.and_then(|row| row.jobs.value))
}

pub fn move_host(vault: &Vault, who: &TokenRow, MoveHost { placement, may_thin }: MoveHost) -> Result<Moved> {
    let statement = Statement::of_placement(vault, &placement);
    statement.check_signed(vault)?;
    let host = &placement.host;
    let move_to = |tx: &mut Tx, host: Host, group: Option<Group>, placement: Option<Placement>| {
        let to = group.as_ref().map(|group| group.id);
        let kept_policy = if may_thin { None } else { policies::to_keep_after_move(tx, host.id, to)? };
        groups::log_and_apply(tx, &who.name, Event::HostMoved { host, group, kept_policy, placement })
    };
    let (group, kept_policy) = transact(vault, |tx| {
        let last = tx.get::<HostJobsRow>(&host.id)?.and_then(|row| row.placement.value);
        match last {
            Some(last) if last == placement => {}
            Some(last) if last.message(vault.id) == statement.message => {
                groups::log_and_apply(tx, &who.name, Event::PlacementSigned { placement: placement.clone() })?;
            }
            last => {
                check_host(tx, host)?;
                placement.group.iter().try_for_each(|group| check_group(tx, group))?;
                statement.check_follows(vault, last.map(|last| Statement::of_placement(vault, &last)))?;
                move_to(tx, host.clone(), placement.group.clone(), Some(placement.clone()))?;
            }
        }
        let row = hosts::known(tx.get(&host.id)?, host.id)?;
        let kept_policy = row.kept_policy(tx.get::<PolicyRow>(&host.id)?.as_ref());
        Ok((groups::named(tx, row.group())?, kept_policy.is_some()))
    })?;
    for (id, _) in clones::all_of(vault, host.id)? {
        transact(vault, |tx| {
            let row = hosts::known(tx.get(&id)?, id)?;
            if row.group() == group.as_ref().map(|group| group.id) {
                return Ok(());
            }
            move_to(tx, Host { id, name: row.name }, group.clone(), None)
        })?;
    }
    log::flush(vault)?;
    Ok(Moved { kept_policy })
}

pub fn placement(vault: &Vault, _: &TokenRow, GetPlacement { host }: GetPlacement) -> Result<Option<Placement>> {
    Ok(jobs_row(vault, host)?.placement.value)
}

pub fn fetch_placement(vault: &Vault, host: &Host, _: FetchPlacement) -> Result<Option<Placement>> {
    Ok(jobs_row(vault, clones::original_of(vault, host.id)?)?.placement.value)
}

fn jobs_row(vault: &Vault, host: HostId) -> Result<HostJobsRow> {
    Ok(vault.get(&host)?.unwrap_or_default())
}

pub fn fetch(vault: &Vault, host: &Host, FetchJobs { held }: FetchJobs) -> Result<JobsOffer> {
    let now = vault.now();
    let own = jobs_row(vault, host.id)?;
    let is_recent = own.fetched.is_some_and(|fetched| (fetched..fetched + FETCH_RECORDED_EVERY).contains(&now));
    if own.held != Some(held) || !is_recent {
        transact(vault, |tx| {
            groups::edit_jobs_of(tx, host.id, |row| {
                row.held = Some(held);
                row.fetched = Some(now);
            })
        })?;
    }

    let row = hosts::known(vault.get(&host.id)?, host.id)?;
    let original = row.clone_of().unwrap_or(host.id);
    let pushed = if original == host.id { own } else { jobs_row(vault, original)? };
    let placement = pushed.placement.value.filter(|placement| Some(placement.issued) != held.moved);
    let mut offer = JobsOffer { placement, ..JobsOffer::default() };
    if pushed.own_jobs.value != held.own_jobs {
        offer.own_jobs = job_set(vault, JobSetRow::key_of_host(original))?;
    }
    if let Some((id, group)) = row.group().zip(groups::of_host(vault, &row)?)
        && group.removed.is_none()
        && (Some(id), group.jobs.value) != (held.group, held.group_jobs)
    {
        offer.group_jobs = job_set(vault, JobSetRow::key_of_group(id))?;
    }
    Ok(offer)
}

pub fn list(vault: &Vault, _: &TokenRow, ListHostJobs { after }: ListHostJobs) -> Result<HostJobsPage> {
    let page = page::<HostRow>(vault, &[], after)?;
    let mut rows = vault.get_many::<HostJobsRow>(page.items.iter().map(|(id, _)| *id))?;
    let describe = |(id, host): (HostId, HostRow)| {
        let HostJobsRow { own_jobs, placement, held, fetched } = rows.remove(&id).unwrap_or_default();
        let moved = placement.value.map(|placement| placement.issued);
        HostJobs { host: host.info(id), own_jobs: own_jobs.value, moved, held, fetched }
    };
    Ok(HostJobsPage { hosts: page.items.into_iter().map(describe).collect(), next: page.next.map(Bytes) })
}
