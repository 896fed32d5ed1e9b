//! The user's commands around a backup.

use std::time::Instant;

use anyhow::{Context as _, Result, bail};
use holdfast_protocol::SnapshotId;

use super::Job;
use super::process::Process;
use crate::context::Context;
use crate::exit::Exit;
use crate::platform;

const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;

type Variables = Vec<(&'static str, String)>;

impl Job {
    pub(super) fn has_hooks(&self) -> bool {
        self.before_hook.is_some() || self.after_hook.is_some() || self.on_failure_hook.is_some()
    }

    /// The after-hook cleans up, so it runs even when the before-hook failed halfway, and Ctrl-C does not stop it.
    pub(super) fn between_hooks(
        &self,
        context: &Context,
        back_up: impl FnOnce(&mut Vec<SnapshotId>) -> Result<Exit>,
    ) -> Result<Exit> {
        let mut saved = Vec::new();
        let before = self.hook("before", &self.before_hook, Vec::new(), || Ok(context.report.check_interrupt()?));
        let mut outcome = before.context("no snapshot was saved").and_then(|()| back_up(&mut saved));
        if let Err(error) = self.hook("after", &self.after_hook, variables(&outcome, &saved), || Ok(())) {
            match outcome {
                Ok(_) => outcome = Err(error.context("the snapshot was saved, but the job did not end well")),
                Err(_) => context.terminal.note("error", format!("{error:#}")),
            }
        }
        if !matches!(outcome, Ok(Exit::Done))
            && let Err(error) = self.hook("on-failure", &self.on_failure_hook, variables(&outcome, &saved), || Ok(()))
        {
            context.terminal.note("error", format!("{error:#}"));
        }
        outcome
    }

    fn hook(
        &self,
        kind: &str,
        line: &Option<String>,
        variables: Variables,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let Some(line) = line else { return Ok(()) };
        let mut command = platform::shell(line);
        command.env("HOLDFAST_JOB", self.filed.as_ref().map_or("", |filed| &filed.name)).envs(variables);
        // Standard output is for our own results.
        command.current_dir(self.folder()).stdout(std::io::stderr());
        let process = Process::start(&mut command, true).with_context(|| format!("cannot start the {kind} hook"))?;
        let limit = self.hook_timeout.as_ref().map_or(DEFAULT_TIMEOUT_SECONDS, |period| period.0.0);
        let started = Instant::now();
        let status = process.wait_while(|| started.elapsed().as_secs() < limit && go_on().is_ok())?;
        go_on()?;
        match status {
            Some(status) if status.success() => Ok(()),
            Some(status) => bail!("the {kind} hook ended with {status}"),
            None => bail!("the {kind} hook was stopped after {limit} s; raise hook-timeout if it needs longer"),
        }
    }
}

fn variables(outcome: &Result<Exit>, saved: &[SnapshotId]) -> Variables {
    let (exit, error) = match outcome {
        Ok(Exit::Done) => (Exit::Done, String::new()),
        Ok(exit) => (*exit, "the snapshot is incomplete".to_owned()),
        Err(error) => (Exit::of(error), format!("{error:#}")),
    };
    let saved = saved.iter().map(SnapshotId::to_string).collect::<Vec<_>>().join(" ");
    let error = holdfast_engine::tree::Escaped(error.as_bytes()).to_string();
    vec![("HOLDFAST_EXIT", (exit as u8).to_string()), ("HOLDFAST_ERROR", error), ("HOLDFAST_SNAPSHOT", saved)]
}
