//! Subscribing to a vault's jobs, and fetching them.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use holdfast_engine::Client;
use holdfast_protocol::api::{FailureCause, FetchJobs, JobsHeld, JobsOffer, JobsProblem};
use holdfast_session::home::{Enrolment, Home};
use holdfast_session::vault::Vault;
use holdfast_session::{Session, enrolment};

use super::accept::{self, Refusal};
use super::schedules;
use super::subscription::{Options, Subscription};
use crate::error::Error;
use crate::health;
use crate::job::Job;

/// Nobody should have to wait long to say that they want no more jobs.
const FAREWELL_RETRY_FOR: Duration = Duration::from_secs(10);

/// How things stand after a fetch.
pub struct Fetched {
    pub subscription: Subscription,
    pub jobs: BTreeMap<String, Job>,
    /// Whether the jobs, or what the machine allows them, are not as they were.
    pub changed: bool,
    pub refusals: Vec<Refusal>,
}

/// Waits until no other process is changing the subscription.
fn lock(home: &Home) -> Result<File> {
    home.prepare()?;
    let path = home.pushed_jobs().with_extension("lock");
    File::create(&path)
        .and_then(|lock| lock.lock().map(|()| lock))
        .with_context(|| format!("cannot lock {}", path.display()))
}

fn current(home: &Home) -> Result<Subscription> {
    let none =
        || Error::InvalidJob("this machine takes no pushed jobs; `holdfast job subscribe` starts that".to_owned());
    Ok(Subscription::load(home)?.filter(|subscription| !subscription.has_ended).ok_or_else(none)?)
}

fn enrolment_in(vault: &Vault) -> Result<Enrolment> {
    let none = || holdfast_session::Error::NoCredentials("this user is not enrolled; run `holdfast enroll`".to_owned());
    Ok(vault.enrolment()?.ok_or_else(none)?)
}

/// Starts taking the vault's jobs, or changes the options, and fetches them.
pub fn subscribe(session: &Session, vault: &Vault, options: Options) -> Result<Fetched> {
    let home = &session.home;
    let _lock = lock(home)?;
    enrolment_in(vault)?;
    let earlier = Subscription::load(home)?;
    if let Some(earlier) = earlier.as_ref().filter(|earlier| !earlier.has_ended) {
        let other = earlier.location.display();
        ensure!(earlier.vault == vault.id, "this user takes jobs from {other}; `holdfast job unsubscribe` ends that");
        if (earlier.options.system, &earlier.options.unit_folder) != (options.system, &options.unit_folder) {
            schedules::remove_all_but(session, &[])?;
        }
    }
    let earlier = earlier.filter(|earlier| earlier.vault == vault.id);
    let (group_jobs, own_jobs) = earlier.clone().map(|it| (it.group_jobs, it.own_jobs)).unwrap_or_default();
    let location = vault.location.clone();
    let subscription =
        Subscription { vault: vault.id, location, options, has_ended: false, group_jobs, own_jobs, problem: None };
    subscription.save(home)?;
    let is_new = earlier.is_none_or(|earlier| earlier.has_ended || earlier.options != subscription.options);
    bring_up_to_date(session, vault, subscription, is_new)
}

/// Takes what is new in the vault, and brings the schedules in step with it.
pub fn fetch(session: &Session) -> Result<Fetched> {
    let _lock = lock(&session.home)?;
    let subscription = current(&session.home)?;
    let vault = open(session, &subscription)?;
    bring_up_to_date(session, &vault, subscription, false)
}

fn open<'a>(session: &'a Session, subscription: &Subscription) -> Result<Vault<'a>> {
    let vault = Vault::open_at(session, &subscription.location)?;
    let location = subscription.location.display();
    ensure!(
        vault.id == subscription.vault,
        "{location} holds another vault than the one that this machine takes jobs from"
    );
    Ok(vault)
}

fn bring_up_to_date(session: &Session, vault: &Vault, before: Subscription, is_new: bool) -> Result<Fetched> {
    let mut enrolment = enrolment_in(vault)?;
    let client = vault.client_with(enrolment.token.clone());
    let told = accept::held(&before, &enrolment);
    let mut subscription = before.clone();
    let refusals = take_offer(session, vault, &client, told, &mut subscription, &mut enrolment);

    // This happens even if the vault is out of reach, so that a new subscription tries again by itself.
    let jobs = subscription.jobs()?;
    let wanted = schedules::wanted(&subscription, &jobs);
    // The vaults of a job that is gone are told while the file still says which they are.
    let removed = schedules::remove_all_but(session, &wanted);
    if subscription.options.no_schedule {
        let gone = before.jobs().unwrap_or_default().into_iter().filter(|(name, _)| !jobs.contains_key(name));
        gone.for_each(|(_, job)| health::announce_end_of(session, &job));
    }
    let changed = is_new || subscription != before;
    if changed {
        subscription.save(&session.home)?;
    }
    let scheduled = removed.and(schedules::install(session, &wanted));

    let mut refusals = refusals.context("cannot fetch the pushed jobs")?;
    for (job, message) in jobs.values().filter_map(|job| Some((job, job.refusal.clone()?))) {
        refusals.push(Refusal { problem: JobsProblem::NoConsent, message });
        if changed {
            health::report_failure(session, job, FailureCause::NoConsent);
        }
    }
    let not_scheduled = scheduled.is_err().then_some(JobsProblem::NotScheduled);
    subscription.problem = not_scheduled.or(refusals.first().map(|refusal| refusal.problem));
    let held = accept::held(&subscription, &enrolment);
    if held != told {
        subscription.save(&session.home)?;
        client.call(&FetchJobs { held }).context("cannot tell the vault which jobs this machine has")?;
    }
    scheduled.map(|()| Fetched { subscription, jobs, changed, refusals })
}

fn take_offer(
    session: &Session,
    vault: &Vault,
    client: &Client,
    held: JobsHeld,
    subscription: &mut Subscription,
    enrolment: &mut Enrolment,
) -> Result<Vec<Refusal>> {
    let offer = client.call(&FetchJobs { held })?;
    // The call may have taken minutes, in which a backup may have changed the enrolment.
    *enrolment = enrolment_in(vault)?;
    if offer != JobsOffer::default() {
        enrolment::follow_rotation(vault, client, enrolment)?;
    }
    let moved = enrolment.keys.terms.moved;
    let refusals = accept::take(subscription, enrolment, offer);
    if enrolment.keys.terms.moved != moved {
        session.home.save_enrolment(vault.id, enrolment)?;
    }
    Ok(refusals)
}

/// Stops taking jobs, and removes their schedules. Returns the names of the jobs.
pub fn unsubscribe(session: &Session) -> Result<Vec<String>> {
    let _lock = lock(&session.home)?;
    let before = current(&session.home)?;
    let jobs = before.jobs().unwrap_or_default();
    schedules::remove_all_but(session, &[])?;
    if before.options.no_schedule {
        jobs.values().for_each(|job| health::announce_end_of(session, job));
    }
    let ended = Subscription { has_ended: true, problem: Some(JobsProblem::Unsubscribed), ..before };
    ended.save(&session.home)?;
    let tell_vault = || -> Result<()> {
        let vault = open(session, &ended)?;
        let enrolment = enrolment_in(&vault)?;
        let mut client = vault.client_with(enrolment.token.clone());
        client.retry_for = client.retry_for.min(FAREWELL_RETRY_FOR);
        Ok(client.call(&FetchJobs { held: accept::held(&ended, &enrolment) }).map(drop)?)
    };
    if let Err(error) = tell_vault() {
        session.report.warn(format!("the vault was not told: {error:#}"));
    }
    Ok(jobs.into_keys().collect())
}
