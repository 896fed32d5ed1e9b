//! A drill: restores a random sample of each series' newest snapshot, checks it, and tells the vault how that went.
//!
//! Any host may have crafted its snapshot. So only the contents of plain files are written, with no link, device, owner
//! or mode, in a private folder that is removed before the next series is begun.

mod check;
mod names;
mod restore;
mod sample;
mod scratch;
mod series;

use std::path::PathBuf;

use anyhow::{Result, bail};
use holdfast_engine::browse::Browser;
use holdfast_engine::pattern::Patterns;
use holdfast_engine::{Error as EngineError, Reader};
use holdfast_protocol::api::{
    DrillFailure, DrillKind, DrillOutcome, DrillResult, ErrorCode, GetVault, ReadKind, RecordSeriesDrill, SnapshotRef,
};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::tiers::StorageClass;
use holdfast_session::select::History;
use holdfast_session::vault::Vault;
use holdfast_session::{Session, is_interrupted};

pub use self::check::Check;
use self::restore::{Restored, restore};
use self::sample::Sample;
use self::scratch::{Scratch, ScratchError};
pub use self::series::{Choice, Series};

pub struct Drill {
    pub choice: Choice,
    /// The most bytes to restore, of all series together.
    pub budget: u64,
    /// Unless it is empty, only the files that match are sampled.
    pub include: Patterns,
    pub check: Option<Check>,
    /// The folder in which the scratch folders are made, in place of the cache's.
    pub scratch: Option<PathBuf>,
}

/// How the drill of one series went.
pub struct Drilled<'a> {
    pub series: &'a Series<'a>,
    pub result: DrillResult,
    /// Whether a file was restored only in part, because it is larger than the series' share of the budget.
    pub has_part: bool,
    /// Why it did not pass. It may name paths, so the vault is not told.
    pub detail: Option<String>,
}

/// Removes what drills that were killed have left.
pub fn remove_leftovers(session: &Session) {
    scratch::remove_leftovers(&session.home, &session.report);
}

impl Drill {
    /// The series to drill. It fails if there is none.
    pub fn plan<'a>(&self, history: &'a History) -> Result<Vec<Series<'a>>> {
        if history.reader.client.call(&GetVault {})?.config.settings.storage_class == StorageClass::DeepArchive {
            bail!("a drill cannot wait for Deep Archive; use `holdfast restore --thaw bulk --verify` on this vault");
        }
        let all = self.choice.series(history)?;
        if self.budget < all.len() as u64 {
            bail!("the budget leaves nothing for some of the {} series; raise --budget", all.len());
        }
        Ok(all)
    }

    /// Shows `each` every result. Returns how many of those the vault would not record.
    pub fn run(
        &self,
        (session, vault): (&Session, &Vault),
        history: &History,
        all: &[Series],
        mut each: impl FnMut(Drilled) -> Result<()>,
    ) -> Result<u64> {
        let reader = &history.reader;
        let browser = Browser::new(reader, &session.workers(), Browser::DEFAULT_CACHE_BYTES);
        let mut budget = self.budget;
        let (mut passed, mut failed, mut unrecorded) = (0, 0, 0);
        for (position, series) in all.iter().enumerate() {
            session.report.check_interrupt()?;
            let Some(snapshot) = series.newest else {
                let result = DrillResult { outcome: DrillOutcome::Empty, files: 0, bytes: 0, checked: false };
                let detail = Some("it has no snapshot, or none that this key reads".to_owned());
                each(Drilled { series, result, has_part: false, detail })?;
                continue;
            };
            let at = SnapshotRef { host: snapshot.host, id: snapshot.id };
            history.record_read(snapshot, ReadKind::Drill);
            let share = budget / (all.len() - position) as u64;
            let mut restored = Restored::default();
            let tried = self.try_snapshot(session, (reader, &browser), snapshot, share, &mut restored);
            // Whatever an interrupt has broken says nothing of the backup.
            session.report.check_interrupt()?;
            budget -= restored.bytes;

            let drilled = self.judge(series, &restored, tried)?;
            let result = drilled.result;
            passed += u64::from(result.outcome == DrillOutcome::Passed);
            failed += u64::from(result.outcome.failure().is_some());
            let recorded =
                (!vault.is_read_only()).then(|| reader.client.call(&RecordSeriesDrill { snapshot: at, result }));
            each(drilled)?;
            match recorded {
                None | Some(Ok(_)) => {}
                Some(Err(error)) if ends_the_drill(&error) => return Err(error.into()),
                Some(Err(error)) => {
                    session.report.warn(format!("the vault did not record this result: {error}"));
                    unrecorded += 1;
                }
            }
        }
        if failed == 0 {
            vault.record_drill(reader, DrillKind::Sample, passed);
        }
        Ok(unrecorded)
    }

    fn try_snapshot(
        &self,
        session: &Session,
        (reader, browser): (&Reader, &Browser),
        snapshot: &Snapshot,
        share: u64,
        restored: &mut Restored,
    ) -> Result<()> {
        let tree = browser.tree(reader.root(snapshot)?.tree);
        let sample = Sample::draw(&tree, &self.include, share, &mut fastrand::Rng::new())?;
        if let Some(check) = &self.check {
            check.refuse_partial(&sample)?;
        }
        let scratch = Scratch::create(&session.home, self.scratch.as_deref(), sample.bytes())?;
        let tried = restore(&tree, &sample, scratch.path(), restored).and_then(|()| match &self.check {
            Some(check) => check.run(&restored.files, scratch.path(), &session.report),
            None => Ok(()),
        });
        match (tried, scratch.remove()) {
            (Err(error), Err(unremoved)) => {
                session.report.warn(unremoved);
                Err(error)
            }
            (tried, removed) => tried.and(removed.map_err(Into::into)),
        }
    }

    fn judge<'a>(&self, series: &'a Series<'a>, restored: &Restored, tried: Result<()>) -> Result<Drilled<'a>> {
        let (outcome, detail) = match tried {
            Ok(()) if restored.bytes > 0 => (DrillOutcome::Passed, None),
            Ok(()) if self.include.is_empty() => (DrillOutcome::Empty, Some("it has no file with contents".to_owned())),
            Ok(()) => (DrillOutcome::Empty, Some("no file with contents matches --include".to_owned())),
            Err(error) if is_interrupted(&error) => return Err(error),
            Err(error) => (DrillOutcome::Failed(cause_of(&error)), Some(format!("{error:#}"))),
        };
        let files = restored.files.len() as u64;
        let checked = self.check.is_some() && outcome != DrillOutcome::Empty;
        let result = DrillResult { outcome, files, bytes: restored.bytes, checked };
        Ok(Drilled { series, result, has_part: restored.has_part, detail })
    }
}

/// Every further series would only wait as long, and fail in the same way.
fn ends_the_drill(error: &EngineError) -> bool {
    matches!(error.code(), None | Some(ErrorCode::Unavailable | ErrorCode::Unauthorized))
}

fn cause_of(error: &anyhow::Error) -> DrillFailure {
    if let Some(refusal) = error.downcast_ref::<check::Refusal>() {
        refusal.cause
    } else if error.is::<ScratchError>() {
        DrillFailure::Scratch
    } else if error.downcast_ref().is_some_and(EngineError::is_damage) {
        DrillFailure::Damaged
    } else {
        DrillFailure::Other
    }
}
