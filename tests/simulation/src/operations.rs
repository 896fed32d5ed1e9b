//! What hosts and administrators do, and which outcomes they may get.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use fastrand::Rng;
use holdfast_engine::revise::Purged;
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Client, Listener, Report, Result, copy};
use holdfast_protocol::SnapshotId;
use holdfast_protocol::api::{ErrorCode, Forget, ForgetNow, ListedSnapshot, Run, SnapshotRef, Task, Undelete};
use holdfast_protocol::tiers::ThawSpeed;

use crate::admin;
use crate::cloud::Network;
use crate::editions::Edition;
use crate::faults::INJECTED;
use crate::files::{EditedFiles, Files};
use crate::setup::{self, Connection};
use crate::tiers::{self, ArchiveRestore};
use crate::upstream;

/// The errors that a step may meet after it has stood still for days. The last is right too: its marks are stale, so it cannot tell damage
/// from collection, and must claim neither damage nor success.
const ERRORS_AFTER_DAYS: [&str; 3] =
    ["the lock ends in the past", "this vault has no run", "may have collected snapshots"];

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Backup {
        host: usize,
        files: Files,
    },
    /// The host backs up to the upstream vault, whose snapshots are then copied to this one.
    Copy {
        host: usize,
        files: Files,
    },
    Run(Task),
    Forget {
        all: bool,
    },
    /// The oldest snapshot goes with no time in the trash. The world says which that is when the operation starts.
    ForgetNow(Option<SnapshotRef>),
    Undelete,
    Purge {
        file: u8,
        interrupt: bool,
    },
    /// `maintain --deep`.
    FreeDeadChunks {
        interrupt: bool,
    },
    /// Mends damaged frames. With `report_damage`, it first reports a sound frame as damaged.
    Mend {
        report_damage: bool,
    },
    /// Restores from an archive without waiting, whether or not it has ordered a thaw.
    Restore {
        thaw: Option<ThawSpeed>,
    },
}

pub enum Outcome {
    /// The new snapshot, and the reason if a first commit was refused.
    Saved(SnapshotId, Option<String>),
    Copied(Vec<(SnapshotId, copy::Outcome)>),
    Ran(Box<Run>),
    Undeleted,
    Purged(Purged),
    /// The number of packs whose dead chunks were freed.
    Emptied(u64),
    /// The number of frames that were mended.
    Mended(u64),
    RestoredFromArchive(ArchiveRestore),
    Other,
}

/// A backup whose commit is refused stores the frames again and succeeds, which would hide a broken rule.
#[derive(Default)]
struct RefusalListener(OnceLock<String>);

impl Listener for RefusalListener {
    fn missed(&self, _: &TreePath, _: &str) {}

    fn warning(&self, text: &str) {
        if text.ends_with("storing it again") {
            self.0.get_or_init(|| text.to_owned());
        }
    }
}

/// `edition` is that of a backup's files, and `caches` has a folder for each host.
pub fn perform(
    operation: Operation,
    edition: Edition,
    owner: &Connection,
    source: Option<Connection>,
    caches: PathBuf,
    mut rng: Rng,
) -> Result<Outcome> {
    let client = setup::client(Network::new(owner.clone()));
    match operation {
        Operation::Backup { host, files } => {
            let refusal = Arc::new(RefusalListener::default());
            let cache = caches.join(setup::host(host));
            let client = Client::new(Arc::new(Network::new(owner.as_host(host))), Report::new(refusal.clone()));
            let saved = setup::back_up(&client, EditedFiles { files, edition }, &cache, rng.usize(1..4))?;
            Ok(Outcome::Saved(saved.snapshot, refusal.0.get().cloned()))
        }
        Operation::Copy { .. } => {
            let source = source.expect("only a replica's story has copies");
            upstream::copy(&source, &client, rng.usize(1..4)).map(Outcome::Copied)
        }
        Operation::Run(task) => Ok(Outcome::Ran(Box::new(admin::run(&client, task, &mut rng)?))),
        Operation::Purge { file, interrupt } => admin::purge(&client, file, interrupt, &mut rng).map(Outcome::Purged),
        Operation::FreeDeadChunks { interrupt } => {
            admin::free_unused_chunks(&client, interrupt, &mut rng).map(Outcome::Emptied)
        }
        Operation::Mend { report_damage } => {
            if report_damage {
                admin::report_false_damage(&client, &mut rng)?;
            }
            admin::mend(&client, &mut rng).map(Outcome::Mended)
        }
        Operation::Restore { thaw } => {
            let chosen = rng.choice(client.snapshots()?);
            Ok(chosen.map_or(Outcome::Other, |listed| {
                Outcome::RestoredFromArchive(tiers::restore_from_archive(&client, &listed.snapshot, thaw))
            }))
        }
        Operation::Forget { all } => {
            let chosen =
                client.snapshots()?.iter().filter(|_| all || rng.bool()).map(ListedSnapshot::reference).collect();
            unless_gone(client.call(&Forget { snapshots: chosen }).map(|_| Outcome::Other))
        }
        Operation::ForgetNow(snapshot) => {
            unless_gone(client.call(&ForgetNow { snapshots: Vec::from_iter(snapshot) }).map(|_| Outcome::Other))
        }
        Operation::Undelete => unless_gone(undelete(&client, &mut rng)),
    }
}

fn undelete(client: &Client, rng: &mut Rng) -> Result<Outcome> {
    let trash = Vec::from_iter(client.snapshots()?.into_iter().filter(|listed| listed.trashed.is_some()));
    let Some(snapshot) = rng.choice(&trash).map(ListedSnapshot::reference) else { return Ok(Outcome::Other) };
    while !client.call(&Undelete { snapshot })?.done {}
    Ok(Outcome::Undeleted)
}

/// A snapshot may be expunged between being listed and being named.
fn unless_gone(result: Result<Outcome>) -> Result<Outcome> {
    result.or_else(|error| if error.code() == Some(ErrorCode::NotFound) { Ok(Outcome::Other) } else { Err(error) })
}

/// Whether an injected fault or another run accounts for a failure. Any other failure is a bug.
pub fn is_expected_failure(message: &str, days_went_by: bool) -> bool {
    [INJECTED, "too busy", "a later run has taken over", "the run has ended", "another copy may be running"]
        .iter()
        .any(|cause| message.contains(cause))
        || days_went_by && ERRORS_AFTER_DAYS.iter().any(|cause| message.contains(cause))
}
