//! The steps of a deletion, before and after the restore.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::aside::SetAside;
use super::decision::OnDecision;
use super::plan::Plan;
use super::scope::{DeleteOptions, Scope};
use super::sweep::{Step, Sweep};
use crate::browse::{Browser, Tree};
use crate::platform::Dir;
use crate::restore::choose::ChosenEntries;
use crate::restore::names::{Namer, Purpose, Renames};
use crate::restore::options::Options;
use crate::restore::run::Run;
use crate::restore::target::FolderCursor;
use crate::tree::Root;
use crate::{Error, Reader, Result, Workers};

/// For the snapshot's ignore files. A quarter of it is for the tree, which is what a reader keeps anyway.
const CACHE_BYTES: usize = 32 << 20;

pub struct PlannedDeletion {
    scope: Scope,
    tree: Tree,
    plan: Plan,
    aside: SetAside,
}

impl PlannedDeletion {
    /// Changes nothing.
    fn new(
        (reader, workers): (&Arc<Reader>, &Workers),
        root: &Root,
        (target, dir): (&Path, &Arc<Dir>),
        (options, deleting): (&Options, &DeleteOptions),
        preview: Option<OnDecision>,
    ) -> Result<Self> {
        // The entries that were not picked would pass for extras.
        if !options.only.is_whole_folder() {
            return Err(Error::Refused("only a restore of a whole folder can delete".to_owned()));
        }
        let entries = ChosenEntries::checked(reader, root, options)?;
        let base = &options.from;
        if entries.base != *base {
            return Err(Error::Refused(format!("--delete makes a folder as it was, and {base} is not a folder")));
        }
        let scope = Scope::new(root, base, target, dir, deleting)?;
        if root.may_have_more_sources() {
            reader.client.report.warn("the snapshot may have more sources than it names; nothing is deleted in those");
        }
        let tree = Browser::new(reader, workers, CACHE_BYTES).tree(root.tree);
        let mut plan = Plan::default();
        // Without writing, it can only be guessed how the target compares names. The restore must not take that over.
        let renames = Renames::default();
        let cursor = FolderCursor::new(Arc::clone(dir), base.clone());
        let namer = Namer::new(reader, root, &renames, Purpose::Verify, base.clone(), Some(cursor));
        let step = match preview {
            Some(on_decision) => Step::Preview(on_decision),
            None => Step::Plan,
        };
        Sweep::new(&scope, options, &tree, &mut plan, step).run(dir, entries, namer)?;
        Ok(Self { scope, tree, plan, aside: SetAside::default() })
    }

    /// Plans, refuses what looks like a mistake, and clears the way for the restore.
    pub fn prepare(run: &Run, target: &Path, deleting: &DeleteOptions) -> Result<Self> {
        let Run { reader, workers, root, options, .. } = run;
        let mut planned = Self::new((reader, workers), root, (target, &run.target.root), (options, deleting), None)?;
        if let Some(refusal) = planned.scope.refusal(&planned.plan) {
            return Err(Error::Refused(refusal));
        }
        let mut cursor = run.target.cursor();
        for (local, stored) in std::mem::take(&mut planned.plan.in_the_way) {
            if let Err(cause) = planned.aside.add(&mut cursor, &local, &stored) {
                planned.abandon(run);
                return Err(Error::io(format!("move the folder {local} out of the way"), cause));
            }
        }
        Ok(planned)
    }

    /// For after a restore that missed nothing.
    pub fn carry_out(self, run: &Run, on_decision: OnDecision) -> Result<()> {
        let Self { scope, tree, mut plan, aside } = self;
        let swept = ChosenEntries::open(&run.reader, &run.root, &run.options).and_then(|entries| {
            let sweep = Sweep::new(&scope, &run.options, &tree, &mut plan, Step::Delete(on_decision, &aside.paths));
            sweep.run(&run.target.root, entries, run.namer(Purpose::Verify))
        });
        aside.put_back(&run.target, run.report());
        swept
    }

    pub fn abandon(self, run: &Run) {
        self.aside.put_back(&run.target, run.report());
    }
}

/// Tells `on_decision` what a restore would delete and spare. Returns why it would refuse to, if it would.
pub fn preview_deletion(
    reader: &Arc<Reader>,
    workers: &Workers,
    root: &Root,
    target: &Path,
    options: (&Options, &DeleteOptions),
    on_decision: OnDecision,
) -> Result<Option<String>> {
    holdfast_plumbing::files::raise_open_file_limit();
    let dir = match Dir::open(target) {
        Ok(dir) => Arc::new(dir),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(Error::io(format!("open the target {}", target.display()), cause)),
    };
    let planned = PlannedDeletion::new((reader, workers), root, (target, &dir), options, Some(on_decision))?;
    Ok(planned.scope.refusal(&planned.plan))
}
