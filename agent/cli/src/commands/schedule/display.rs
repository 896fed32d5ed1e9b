//! Schedules as they are shown.

use anyhow::Result;
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_jobs::schedule::{self, LastRun, Schedule, ScheduleFolder, Scheduler};
use holdfast_plumbing::format::{json_time, local_time};
use serde_json::{Value, json};

/// Where the output of its runs goes.
pub fn output(folder: &ScheduleFolder, schedule: &Schedule) -> String {
    match (schedule.scheduler, schedule.system) {
        (Scheduler::Systemd, true) => format!("journalctl --unit {}", folder.id()),
        (Scheduler::Systemd, false) => format!("journalctl --user --unit {}", folder.id()),
        _ => folder.log().display().to_string(),
    }
}

fn when(schedule: &Schedule) -> String {
    let seconds = schedule.calendar.every.0;
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (unit, letter) = units.into_iter().find(|(unit, _)| seconds.is_multiple_of(*unit)).unwrap_or((1, "s"));
    let format = if seconds.is_multiple_of(7 * 86_400) { " on %A at %H:%M" } else { " at %H:%M" };
    let at = schedule.calendar.first.map(|first| first.strftime(format).to_string()).unwrap_or_default();
    format!("every {}{letter}{at}{}", seconds / unit, if schedule.on_mains { ", on mains power" } else { "" })
}

/// Its JSON, and its row: the name, when it runs, the last run and the next.
pub fn describe(folder: &ScheduleFolder, schedule: &Schedule) -> Result<(Value, Vec<String>)> {
    let now = SystemClock.now();
    let running = schedule::is_running(folder)?;
    let enabled = schedule::is_enabled(schedule, folder);
    let last = folder.last();
    let due = folder.due(schedule, now);
    let outcome = |last: LastRun| match last.exit {
        None if running => "running".to_owned(),
        None => "cut off".to_owned(),
        Some(0) => "done".to_owned(),
        Some(3) => "INCOMPLETE".to_owned(),
        Some(4) if schedule.task.first().is_some_and(|command| command == "drill") => "FAILED".to_owned(),
        Some(4) => "found DAMAGE".to_owned(),
        Some(exit) => format!("FAILED with exit {exit}"),
    };
    let next = if !enabled {
        "NEVER: the scheduler does not have it; install it again".to_owned()
    } else if running {
        "after this one".to_owned()
    } else if due <= now {
        format!("due since {}", local_time(due))
    } else {
        local_time(due)
    };
    let json = json!({
        "name": schedule.name, "arguments": Vec::from_iter(schedule.task.iter().chain(&schedule.options)),
        "every_seconds": schedule.calendar.every, "jitter_seconds": schedule.calendar.jitter,
        "at": schedule.calendar.first.map(|first| first.time()), "on_mains": schedule.on_mains,
        "system": schedule.system, "scheduler": schedule.scheduler, "files": schedule.units, "enabled": enabled,
        "running": running, "due": json_time(due),
        "last": last.map(|last| json!({"started": json_time(last.started), "ended": last.ended.map(json_time), "exit": last.exit})),
    });
    let last = last.map_or("none yet".to_owned(), |last| format!("{}, {}", local_time(last.started), outcome(last)));
    Ok((json, vec![schedule.name.clone(), when(schedule), last, next]))
}

pub fn needs_login(schedule: &Schedule) -> Option<String> {
    (!schedule.system).then(|| login_advice(schedule.scheduler))
}

pub fn login_advice(scheduler: Scheduler) -> String {
    let unless = if scheduler == Scheduler::Systemd { ", unless you run `loginctl enable-linger`" } else { "" };
    format!("It runs only while you are logged in{unless}")
}
