//! Sending what is wrong with a vault as a whole, such as damage or failed upkeep, and noting where alerts go.

use holdfast_protocol::api::Delivery;
use holdfast_protocol::fleet::{Fleet, Problem};
use holdfast_protocol::{Seconds, Timestamp};

use super::channels::Sender;
use super::notice::Notice;
use crate::base::error::Result;
use crate::storage::rows::{LastRunsRow, SentProblem};
use crate::storage::{Vault, transact};

/// A little under a day, so that a daily check reminds daily.
const REMIND_AFTER: Seconds = Seconds::hours(20);
/// The time of the last check is written no more often than this, since a stack pays for each write.
const NOTE_CHECK_AFTER: Seconds = Seconds::hours(1);

/// Whether a problem that was sent at that time, and has lasted, is to be sent again. A time that is still to come was
/// read from a wrong clock.
pub fn is_reminder_due(sent: Timestamp, now: Timestamp) -> bool {
    !(sent..sent + REMIND_AFTER).contains(&now)
}

/// Sends each channel the problems that it has not heard of lately, and returns how many problems there are.
pub fn send(vault: &Vault, mut fleet: Fleet, before: &LastRunsRow, sender: &mut Sender) -> Result<u64> {
    let now = vault.now();
    // What the last check found of the channels is about to be judged anew.
    fleet.vault.delivery = None;
    let own = Vec::from_iter(fleet.problems().into_iter().filter(|problem| problem.host.is_none()));

    let mut sent = Vec::new();
    let failed_before = before.delivery.iter().flat_map(|delivery| &delivery.failing);
    for channel in sender.channels() {
        let name = channel.name();
        let others_failing = failed_before.clone().filter(|other| *other != name && sender.has(other));
        let mut unsent = Vec::new();
        for problem in own.iter().cloned().chain(others_failing.map(|other| Problem::of_failing_channel(other))) {
            let is_this = |last: &&SentProblem| last.channel == name && last.message == problem.message;
            match before.sent_problems.iter().find(is_this).filter(|last| !is_reminder_due(last.time, now)) {
                Some(last) => sent.push(last.clone()),
                None => unsent.push(problem),
            }
        }
        if !unsent.is_empty() && sender.send(*channel, &Notice::of_problems(vault.id, unsent.clone())) {
            let note = |problem: Problem| SentProblem { channel: name.to_owned(), message: problem.message, time: now };
            sent.extend(unsent.into_iter().map(note));
        }
    }
    note_check(vault, before, sender.delivery(now), sent)?;
    Ok(own.len() as u64)
}

fn note_check(vault: &Vault, before: &LastRunsRow, delivery: Delivery, sent: Vec<SentProblem>) -> Result<()> {
    let is_known = before.delivery.as_ref().is_some_and(|last| {
        (&last.channels, &last.failing) == (&delivery.channels, &delivery.failing)
            && (last.checked..last.checked + NOTE_CHECK_AFTER).contains(&delivery.checked)
    });
    if is_known && before.sent_problems == sent {
        return Ok(());
    }
    transact(vault, |tx| {
        let row = tx.get::<LastRunsRow>(&())?.unwrap_or_default();
        tx.put(&(), &LastRunsRow { delivery: Some(delivery.clone()), sent_problems: sent.clone(), ..row });
        Ok(())
    })
}
