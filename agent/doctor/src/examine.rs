//! The checks, in their order, and what each needs of those before it.

use std::path::Path;

use anyhow::{Context as _, Result};
use holdfast_aws::Aws;
use holdfast_protocol::api::{EraseScratchVault, ErrorCode, SCRATCH_LOCK};
use holdfast_session::Session;
use holdfast_session::ssh::Access;

use crate::checklist::{Checklist, needs};
use crate::finding::{Finding, Outcome};
use crate::scratch::Scratch;
use crate::target::Target;
use crate::{alarms, clocks, locks, puts, quotas, round_trip, workflows};

const NO_LOCKS: &str = "there is no Object Lock here, so whoever can write to the store can delete backups";

pub struct Options {
    /// Whether to set off an alarm and send a test alert, which people will see.
    pub sends_messages: bool,
}

/// What the checks have made so far. It outlives them, so that it is erased however they end.
#[derive(Default)]
struct Made<'a> {
    scratch: Option<Scratch<'a>>,
    /// Known once the scratch vault has been created.
    has_locks: Option<bool>,
}

/// Makes every check, and gives `show` each finding as it comes. It fails only if it is interrupted or `show` fails.
pub fn examine(
    session: &Session,
    target: &Target,
    options: &Options,
    show: &mut dyn FnMut(Finding) -> Result<()>,
) -> Result<()> {
    let mut list = Checklist { report: &session.report, show, secret: None };
    let mut made = Made::default();
    let checked = check_all(&mut list, session, target, options, &mut made);
    let cleaned = clean_up(target, made);
    checked.and(list.record("clean-up", cleaned))
}

fn check_all<'a>(
    list: &mut Checklist,
    session: &'a Session,
    target: &Target,
    options: &Options,
    made: &mut Made<'a>,
) -> Result<()> {
    let is_let_in = check_credentials(list, session, target, made)?;
    list.run("scratch-vault", &target.where_to_look("api"), || {
        let mut missing = None;
        if let Target::Folder(path) = target {
            missing = missing_folder(path);
            made.scratch = Some(Scratch::in_folder(session, path)?);
        }
        let Some(scratch) = &made.scratch else { return Ok(needs("credentials")) };
        let has_locks = scratch.create()?;
        made.has_locks = Some(has_locks);
        let lock = if has_locks { format!(", with a lock period of {SCRATCH_LOCK}") } else { String::new() };
        Ok(missing.unwrap_or_else(|| Outcome::passed(format!("created the vault {}{lock}", scratch.id))))
    })?;
    let created = made.scratch.as_ref().filter(|_| made.has_locks.is_some()).ok_or_else(|| needs("scratch-vault"));
    let lacks_locks = made.has_locks == Some(false) || matches!(target, Target::Folder(_));
    check_store(list, target, &created, lacks_locks)?;
    check_workflows(list, target, &created, lacks_locks)?;

    let scratch = made.scratch.as_ref().filter(|_| is_let_in).ok_or_else(|| needs("credentials"));
    let advice = target.where_to_look("api");
    match target {
        Target::Stack(name) => check_account(list, name, options, &scratch),
        Target::Server(_) => {
            list.run_with("quota", &created, &advice, |scratch| quotas::disk(scratch))?;
            let scratch = may_send(options).and(scratch);
            list.run_with("alerts", &scratch, &advice, |scratch| alarms::server_alerts(scratch)).map(drop)
        }
        Target::Folder(_) | Target::Ssh(_) => {
            list.run_with("quota", &created, &advice, |scratch| quotas::disk(scratch))?;
            list.record("alerts", Outcome::skipped("a folder's are tried by `holdfast alerts test`"))
        }
    }
}

/// A folder need not exist yet. But its name may be mistyped or its disk away, and then another disk is examined.
fn missing_folder(path: &Path) -> Option<Outcome> {
    let existing = path.ancestors().find(|folder| folder.exists()).filter(|&folder| folder != path)?;
    Some(Outcome::warning(
        format!("{} does not exist, so the checks are of the disk that holds {}", path.display(), existing.display()),
        "If a vault should be there, check the name and mount its disk.",
    ))
}

/// Returns whether a stack or a server takes this user for its owner.
fn check_credentials<'a>(
    list: &mut Checklist,
    session: &'a Session,
    target: &Target,
    made: &mut Made<'a>,
) -> Result<bool> {
    let advice = match target {
        Target::Folder(_) => {
            return list.record("credentials", Outcome::skipped("a folder takes none")).map(|()| false);
        }
        Target::Ssh(url) => return check_ssh_login(list, session, url, made),
        Target::Stack(_) => "Sign in to the stack's account and region, with the right to read its admin secret.",
        Target::Server(_) => {
            "Give the URL that `holdfast serve` prints, and its owner's secret in --token-file or HOLDFAST_TOKEN."
        }
    };
    let owner = session.given_token();
    list.secret = owner.as_ref().ok().cloned().flatten();
    list.run("credentials", advice, || {
        let owner = owner?.context("no token was given")?;
        let (server, detail) = match (target, session.stack()?) {
            (Target::Server(url), _) => (url, "the server takes the token as its owner's"),
            (_, stack) => (
                &stack.context("no stack is named")?.api,
                "your AWS credentials read the stack's secret, and its API takes it",
            ),
        };
        let scratch = Scratch::at_url(session, server, owner)?;
        // Only the owner may make this call, and it has nothing to erase yet.
        match scratch.owner()?.call(&EraseScratchVault {}) {
            Err(error) if matches!(error.code(), Some(ErrorCode::NotFound | ErrorCode::NoVault)) => {
                let advice = "Check the URL. If it is right, upgrade the stack or the server to this release.";
                return Ok(Outcome::failed(format!("it does not know the doctor's calls: {error}"), advice));
            }
            Err(error) if matches!(error.code(), Some(ErrorCode::Unauthorized | ErrorCode::Forbidden)) => {
                return Ok(Outcome::failed(format!("it refused the token: {error}"), advice));
            }
            erased => erased?,
        };
        made.scratch = Some(scratch);
        Ok(Outcome::passed(detail))
    })
}

fn check_ssh_login<'a>(list: &mut Checklist, session: &'a Session, url: &str, made: &mut Made<'a>) -> Result<bool> {
    list.run("credentials", "Check that `ssh` logs in there, and that Holdfast is installed there.", || {
        let link = session.ssh_link(url)?;
        if link.access() != Access::Full {
            let advice = "Run this with an SSH key that has full access to the account.";
            return Ok(Outcome::not_run("this SSH key works, but may not make a scratch vault").with_advice(advice));
        }
        made.scratch = Some(Scratch::over_ssh(session, link));
        Ok(Outcome::passed("ssh logged in, and started Holdfast there"))
    })
}

fn check_store(
    list: &mut Checklist,
    target: &Target,
    created: &Result<&Scratch, Outcome>,
    lacks_locks: bool,
) -> Result<()> {
    let advice = &target.where_to_look("api");
    if matches!(target, Target::Folder(_)) {
        list.record("clock", Outcome::skipped("a folder has no clock but this machine's and its file system's"))?;
    } else {
        list.run_with("clock", created, advice, |scratch| clocks::this_machine(scratch))?;
    }
    let mut before_put = None;
    let is_stored = list.run_with("signed-put", created, advice, |scratch| {
        before_put = Some(clocks::vault_time(scratch)?);
        puts::signed_put(scratch)
    })?;
    let probed = created.clone().and_then(|scratch| if is_stored { Ok(scratch) } else { Err(needs("signed-put")) });
    list.run_with("store-clock", &probed, advice, |scratch| clocks::store(scratch, before_put.unwrap_or_default()))?;
    list.run_with("conditional-put", &probed, advice, |scratch| puts::conditional_put(scratch))?;

    let locked = if lacks_locks { Err(Outcome::skipped(NO_LOCKS)) } else { probed };
    list.run_with("extend-lock", &locked, advice, |scratch| locks::extension(scratch))?;
    list.run_with("shorten-lock", &locked, advice, |scratch| locks::shortening(scratch))?;
    list.run_with("delete-locked", &locked, advice, |scratch| locks::deletion(scratch))?;
    Ok(())
}

fn check_workflows(
    list: &mut Checklist,
    target: &Target,
    created: &Result<&Scratch, Outcome>,
    lacks_locks: bool,
) -> Result<()> {
    let look_at = |function| target.where_to_look(function);
    let mut sample = None;
    list.run_with("backup", created, &look_at("ingest"), |scratch| {
        sample = Some(round_trip::back_up(scratch)?);
        Ok(Outcome::passed("a host made two backups, and ingest took them in"))
    })?;
    let saved = created.clone().and_then(|scratch| Ok((scratch, sample.as_ref().ok_or_else(|| needs("backup"))?)));
    list.run_with("restore", &saved, &look_at("api"), |(scratch, sample)| {
        round_trip::restore(scratch, sample)?;
        Ok(Outcome::passed("the restored files are the same as the originals"))
    })?;
    // `verify` wants locks that have just been renewed.
    let renewable = if lacks_locks { Err(Outcome::skipped("there are no locks to renew")) } else { saved.clone() };
    list.run_with("renew", &renewable, &look_at("renew"), |(scratch, _)| workflows::renew(scratch))?;
    list.run_with("verify", &saved, &look_at("verify"), |(scratch, _)| workflows::verify(scratch))?;
    list.run_with("maintain", &saved, &look_at("maintain"), |(scratch, _)| workflows::maintain(scratch))?;
    list.run_with("recover", &saved, &look_at("recover"), |(scratch, sample)| workflows::recover(scratch, sample))?;
    Ok(())
}

fn may_send(options: &Options) -> Result<(), Outcome> {
    if options.sends_messages { Ok(()) } else { Err(Outcome::skipped("no message was sent, as you asked")) }
}

/// The checks that are made with the user's own AWS credentials.
fn check_account(
    list: &mut Checklist,
    stack: &str,
    options: &Options,
    scratch: &Result<&Scratch, Outcome>,
) -> Result<()> {
    let advice = &format!("Look in the CloudWatch log /aws/lambda/{stack}-watch.");
    let report = list.report;
    let load = |scratch: &Scratch| Ok((Aws::load().map_err(|error| Outcome::not_run(error.to_string()))?, scratch.id));
    let account = scratch.clone().and_then(load);
    list.run_with("quota", &account, advice, |(aws, _)| Ok(quotas::lambda(aws)))?;
    let found = account.clone().and_then(|(aws, _)| alarms::find(&aws, stack).map(|found| (aws, found)));
    list.run_with("subscribers", &found, advice, |(aws, found)| Ok(alarms::subscribers(aws, found)))?;
    let found = may_send(options).and(found);
    list.run_with("alarm", &found, advice, |(aws, found)| Ok(alarms::force(aws, found, report)))?;
    let account = may_send(options).and(account);
    list.run_with("alerts", &account, advice, |(aws, vault)| alarms::stack_alerts(aws, stack, *vault))?;
    Ok(())
}

fn clean_up(target: &Target, made: Made) -> Outcome {
    let Some(scratch) = made.scratch else { return Outcome::skipped("nothing was made") };
    scratch.erase(made.has_locks == Some(true)).unwrap_or_else(|error| {
        let advice = match target {
            Target::Folder(_) | Target::Ssh(_) => "Remove that folder by hand.",
            _ => "The scheduled upkeep tries again once the scratch vault is an hour old.",
        };
        Outcome::failed(format!("{error:#}"), advice)
    })
}
