//! Sending the alerts of a vault in a folder or a bucket, and testing the channels of any vault.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use holdfast_channels::{Channels, Reminders};
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_control::{Control, Options, WatchReport};
use holdfast_local::Folder;
use holdfast_plumbing::format::count;
use holdfast_plumbing::location::{as_bucket_url, as_ssh_url, as_url};
use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ChannelTested, ErrorCode, TestAlerts};
use holdfast_session::home::{read_whole, write_whole};
use holdfast_session::vault::{Vault, chosen_location};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;

fn check_file_exists(context: &Context) -> Result<()> {
    let file = context.session.home.alerts_file();
    let advice = "write a line such as mail-to = 'you@example.com' in";
    ensure!(file.exists(), "this machine sends alerts nowhere; {advice} {}", file.display());
    Ok(())
}

/// With no file there are none, which ends what the vault expects of a file that has been removed.
pub fn channels(context: &Context) -> Channels {
    let file = context.session.home.alerts_file();
    if file.exists() { Channels::read(&file).unwrap_or_else(Channels::unreadable) } else { Channels::default() }
}

/// Whether the machine that uses the vault is the one that sends its alerts.
fn is_checked_here(location: &Path) -> bool {
    as_url(location).is_none() || as_bucket_url(location).is_some_and(holdfast_session::is_own_bucket)
}

fn control_of(context: &Context, location: &Path) -> Result<Control> {
    if as_bucket_url(location).is_none() {
        let folder = Folder::open(location)?;
        folder.check_rows()?;
        return Ok(Control::new(folder.ports(), Options::default()));
    }
    let vault = Vault::open_at(&context.session, location)?;
    vault.writer()?;
    vault.bucket().map(|bucket| bucket.control().clone()).ok_or_else(|| anyhow!("it can only be read"))
}

/// A vault that cannot be opened, as when its disk is unplugged, is a problem to send like any other.
fn check(context: &Context, location: &Path) -> Result<WatchReport> {
    let channels = channels(context);
    let location = if as_url(location).is_some() { location.to_owned() } else { std::path::absolute(location)? };
    let name = location.display().to_string();
    let mut report = match control_of(context, &location) {
        Ok(control) => control.watch(&channels.list()),
        Err(error) => WatchReport::of_unchecked(format!("cannot check the vault in {name}: {error}")),
    };
    let file = context.session.home.alert_reminders();
    // Without them, a message is only sent once more.
    let before: BTreeMap<String, Reminders> = read_whole(&file, "remove it").ok().flatten().unwrap_or_default();
    let mut after = before.clone();
    channels.finish_check(&mut report, after.entry(name).or_default(), SystemClock.now());
    after.retain(|_, reminders| !reminders.is_empty());
    if after != before {
        write_whole(&file, &after)?;
    }
    Ok(report)
}

pub fn send(context: &Context) -> Result<Exit> {
    let location = chosen_location(&context.session)?;
    if as_ssh_url(&location).is_some() {
        let advice = "the vault's machine sends its alerts after each backup or run; to do so now, run this there, with \
                      the folder as --vault";
        return Err(Exit::Usage.with(advice));
    }
    if !is_checked_here(&location) {
        return Err(
            Exit::Usage.with("a stack or a server sends its own alerts; this command is for a folder or a bucket")
        );
    }
    let report = check(context, &location)?;
    check_file_exists(context)?;
    if !report.failures.is_empty() {
        bail!("{}", report.failures.join("; "));
    }
    let line = match report.open_alerts + report.problems {
        0 => "All is well".to_owned(),
        found => format!("Every channel has been told of {}", count(found, "problem")),
    };
    let json = json!({"open_alerts": report.open_alerts, "problems": report.problems});
    context.terminal.summary(json, vec![line]).map(|()| Exit::Done)
}

/// Follows a command that may have changed a vault's health, on a machine that has an alerts file. The command
/// keeps its own exit code.
pub fn send_after_command(context: &Context, location: &Path) {
    let is_wanted = context.session.home.alerts_file().exists() && context.report.check_interrupt().is_ok();
    if !is_wanted || !is_checked_here(location) {
        return;
    }
    match check(context, location) {
        // The command has said that itself.
        Ok(WatchReport { failures, unchecked, .. }) => {
            failures.iter().filter(|cause| !unchecked.contains(cause)).for_each(|cause| context.report.warn(cause))
        }
        Err(error) => context.report.warn(format!("no alert was sent: {error:#}")),
    }
}

fn test_each(context: &Context) -> Result<Vec<ChannelTested>> {
    let session = &context.session;
    if let Some(stack) = &session.settings.stack {
        return holdfast_doctor::test_stack_channels(stack);
    }
    if is_checked_here(&chosen_location(session)?) {
        check_file_exists(context)?;
        let channels = Channels::read(&session.home.alerts_file()).map_err(|cause| Exit::Usage.with(cause))?;
        return Ok(channels.test(VaultId::default()));
    }
    Vault::open(session)?.admin()?.call(&TestAlerts {}).map_err(|error| match error.code() {
        Some(ErrorCode::NotFound) => anyhow!("a stack's channels are tested with AWS credentials; give --stack NAME"),
        _ => error.into(),
    })
}

pub fn test(context: &Context) -> Result<Exit> {
    let tested = test_each(context)?;
    if tested.is_empty() && chosen_location(&context.session).is_ok_and(|location| as_ssh_url(&location).is_some()) {
        bail!("the vault's machine sends alerts nowhere; run `holdfast alerts test` there, with the folder as --vault");
    }
    if tested.is_empty() {
        bail!("the server sends alerts only to its own output; give it an alerts file, and start it again");
    }
    let line = |ChannelTested { channel, error }: &ChannelTested| match error {
        Some(cause) => format!("The {channel} FAILED: {cause}"),
        None => format!("The {channel} accepted a test; check that it arrived"),
    };
    context.terminal.result(json!(tested), tested.iter().map(line))?;
    Ok(if tested.iter().all(|tested| tested.error.is_none()) { Exit::Done } else { Exit::Failed })
}
