//! What an import prints: a line for each snapshot, and the totals.

use std::time::Instant;

use anyhow::Result;
use holdfast_import::{ForeignSnapshot, ImportedHost, Options, Outcome, Summary, Unreadable};
use holdfast_plumbing::format::{count, json_time, local_time, size};
use serde::Serialize;
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;

#[derive(Default, Serialize)]
struct Counts {
    imported: u64,
    present: u64,
    dropped: u64,
    /// Of those that are imported or present, the ones that lack some paths.
    incomplete: u64,
    missed: u64,
    stored_bytes: u64,
}

pub struct Tally<'a> {
    context: &'a Context,
    options: &'a Options,
    started: Instant,
    counts: Counts,
}

impl<'a> Tally<'a> {
    pub fn new(context: &'a Context, options: &'a Options) -> Self {
        Self { context, options, started: Instant::now(), counts: Counts::default() }
    }

    pub fn has_imported(&self) -> bool {
        self.counts.imported > 0
    }

    pub fn record(&mut self, snapshot: &ForeignSnapshot, outcome: Outcome) {
        let mut json = json!({"source": snapshot.name, "host": snapshot.host, "time": json_time(snapshot.time)});
        let name = |host: &str| format!("{} of {host}, {}", snapshot.name, local_time(snapshot.time));
        match outcome {
            Outcome::Imported { saved, left } => {
                let stats = saved.stats;
                self.counts.imported += 1;
                self.counts.stored_bytes += stats.stored_bytes;
                json["host"] = saved.host.name.as_str().into();
                json["snapshot"] = json!(saved.snapshot);
                json["complete"] = (stats.missed == 0).into();
                json["files"] = stats.files.into();
                json["bytes"] = stats.bytes.into();
                json["stored_bytes"] = stats.stored_bytes.into();
                let (files, stored) = (count(stats.files, "file"), size(stats.stored_bytes));
                let to_go = if left > 0 { format!("; {left} to go") } else { String::new() };
                let line = format!("{}, as {:.8}: {files}, {stored} stored", name(&saved.host.name), saved.snapshot);
                if stats.missed == 0 {
                    self.print("imported", json, format!("Imported {line}{to_go}"));
                } else {
                    self.counts.incomplete += 1;
                    let line = format!("Imported IN PART: {line}, {} missed{to_go}", count(stats.missed, "path"));
                    self.print_problem("imported", json, line);
                }
            }
            Outcome::Planned { host } => {
                self.counts.imported += 1;
                json["host"] = host.as_str().into();
                self.print("planned", json, format!("Would import {}", name(&host)));
            }
            Outcome::Present => self.counts.present += 1,
            Outcome::PresentInPart => {
                self.counts.present += 1;
                self.counts.incomplete += 1;
                let line = format!("There only IN PART: {}; --again imports it anew", name(&snapshot.host));
                self.print_problem("incomplete", json, line);
            }
            // Whoever names a snapshot takes success to mean that the vault has it.
            Outcome::Dropped if !self.options.selection.snapshots.is_empty() => {
                self.miss(json, &name(&snapshot.host), "the vault has let it go; --again brings it back");
            }
            Outcome::Dropped => self.counts.dropped += 1,
            Outcome::Failed(cause) => self.miss(json, &name(&snapshot.host), &cause),
        }
    }

    fn miss(&mut self, mut json: Value, name: &str, cause: &str) {
        self.counts.missed += 1;
        json["cause"] = cause.into();
        self.print_problem("not_imported", json, format!("NOT imported: {name}: {cause}"));
    }

    /// If this cannot be printed, the summary will fail in the same way, and be noticed.
    fn print(&self, kind: &str, mut json: Value, line: String) {
        json["type"] = kind.into();
        let _ = self.context.terminal.summary(json, vec![line]);
    }

    /// Like [`Self::print`], but even with `--quiet`.
    fn print_problem(&self, kind: &str, mut json: Value, line: String) {
        json["type"] = kind.into();
        let _ = self.context.terminal.result(json, [line]);
    }

    pub fn finish(mut self, Summary { unreadable, hosts }: Summary) -> Result<Exit> {
        for Unreadable { name, cause } in unreadable {
            self.miss(json!({"source": name}), &name, &cause);
        }
        let Counts { imported, present, dropped, incomplete, missed, stored_bytes } = self.counts;
        let (snapshots, seconds) = (count(imported, "snapshot"), self.started.elapsed().as_secs_f64());
        let mut line = if self.options.dry_run {
            format!("Would import {snapshots}")
        } else {
            format!("Imported {snapshots}, {} stored, in {seconds:.1} s", size(stored_bytes))
        };
        let others = [
            (present, "there already"),
            (dropped, "left out, which the vault has let go and --again brings back"),
            (incomplete, "INCOMPLETE"),
            (missed, "NOT imported"),
        ];
        for (number, what) in others.into_iter().filter(|(number, _)| *number > 0) {
            line += &format!("; {number} {what}");
        }
        let mut lines = vec![line];
        if imported > 0 && !self.options.dry_run {
            lines.extend(hosts.iter().flat_map(notes_on));
            lines.push(
                "Imported snapshots are held until `holdfast import release`, which first shows what would go"
                    .to_owned(),
            );
        }
        if present > 0 && imported == 0 {
            lines.push(
                "What is there already stays as it is. To import it with other options, release and forget it, and add --again"
                    .to_owned(),
            );
        }
        let complete = incomplete + missed == 0;
        let mut json = json!(self.counts);
        json["type"] = "summary".into();
        json["complete"] = complete.into();
        json["dry_run"] = self.options.dry_run.into();
        json["seconds"] = seconds.into();
        self.context.terminal.summary(json, lines)?;
        Ok(Exit::complete_if(complete))
    }
}

/// Only the vault says which group a host is in, so the key holder is shown whose keys were used.
fn notes_on(ImportedHost { name, never_enrolled, keys_of, .. }: &ImportedHost) -> impl Iterator<Item = String> {
    let waiting =
        never_enrolled.then(|| format!("No machine has enrolled as {name}; one that does goes on with its series"));
    let keys = keys_of.as_ref().map(|limit| format!("The snapshots of {name} are under the keys of {}", limit.name));
    waiting.into_iter().chain(keys)
}
