//! One walk of the target beside the snapshot's entries. When a folder's entries have all come, the names that none of
//! them has claimed are its *extras*.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::claims::Claims;
use super::decision::{Decision, OnDecision, Spared};
use super::plan::Plan;
use super::scope::{Scope, is_vault};
use crate::backup::{PastRules, Reason};
use crate::browse::Tree;
use crate::platform::{self, Dir, Owners, Stat, Subject};
use crate::restore::choose::ChosenEntries;
use crate::restore::names::Namer;
use crate::restore::options::Options;
use crate::restore::target::stat_if_exists;
use crate::tree::{Head, Kind, Lost, MAX_DEPTH, TreePath};
use crate::{Error, Report, Result};

pub(super) enum Step<'a> {
    /// Fills the plan, and tells nobody.
    Plan,
    Preview(OnDecision<'a>),
    /// With the snapshot's path of each folder that was set aside, by its name now.
    Delete(OnDecision<'a>, &'a HashMap<Vec<u8>, TreePath>),
}

pub(super) struct Sweep<'a> {
    scope: &'a Scope,
    options: &'a Options,
    report: &'a Report,
    plan: &'a mut Plan,
    step: Step<'a>,
    rules: Option<PastRules<'a>>,
    owners: Owners,
    /// From the target down.
    open: Vec<Folder>,
}

/// Something in the target.
struct Found {
    /// As the snapshot names it, or would.
    path: TreePath,
    /// On this machine, with no link in it.
    real: TreePath,
    stat: Stat,
    /// Whether the restore's `include` takes it in, whether it is or lies in a source, and whether the backup missed
    /// it or a folder above it.
    is_included: bool,
    is_in_source: bool,
    was_missed: bool,
}

struct Folder {
    found: Found,
    dir: Dir,
    is_extra: bool,
    claims: Claims,
    /// The extras that are ignore files, which wait until the others have been judged.
    ignore_files: Vec<Vec<u8>>,
    keeps_an_extra: bool,
    has_changed: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(scope: &'a Scope, options: &'a Options, tree: &'a Tree, plan: &'a mut Plan, step: Step<'a>) -> Self {
        let read_stored = move |path: &TreePath, most: usize| match tree.stat(path)? {
            Some(file) if file.size == 0 || most == 0 => Ok(Some(Vec::new())),
            Some(file) => {
                let length = file.size.min(most as u64) as usize;
                tree.open(Arc::new(file)).read_at(0, length).map(Some)
            }
            None => Ok(None),
        };
        let rules = scope.rules.clone().map(|rules| PastRules::new(rules, Box::new(read_stored)));
        Self {
            scope,
            options,
            report: tree.browser.report(),
            plan,
            step,
            rules,
            owners: Owners::default(),
            open: Vec::new(),
        }
    }

    pub fn run(mut self, target: &Dir, entries: ChosenEntries, mut namer: Namer) -> Result<()> {
        self.enter_target(target).map_err(|cause| Error::io(format!("list the target {}", self.scope.real), cause))?;
        for entry in entries {
            self.report.check_interrupt()?;
            let entry = match entry {
                Err(Lost { from, error }) if error.is_damage() => {
                    return Err(Error::Refused(format!("--delete cannot tell what belongs at {from}: {error}")));
                }
                entry => entry.map_err(|lost| lost.error)?,
            };
            let stored = entry.key.path.clone();
            let entry = namer.place(entry);
            if let Some(head) = &entry.head {
                self.take_entry(&stored, &entry.key.path, head)?;
            }
        }
        while !self.open.is_empty() {
            self.close()?;
        }
        Ok(())
    }

    fn top(&mut self) -> &mut Folder {
        self.open.last_mut().expect("the target stays open until the end")
    }

    fn enter_target(&mut self, target: &Dir) -> io::Result<()> {
        let (scope, Options { from, include, .. }) = (self.scope, self.options);
        if let Some(rules) = &mut self.rules {
            for above in Vec::from_iter(from.ancestors().skip(1)).iter().rev() {
                rules.enter(above, scope.sources.contains(above), None);
            }
        }
        let dir = target.open_folder(b".")?;
        let found = Found {
            path: from.clone(),
            real: scope.real.clone(),
            stat: platform::stat(dir.as_file())?,
            is_included: include.is_empty()
                || include.verdict(from, true).unwrap_or(include.covers(&from.parent(), true)),
            is_in_source: from.ancestors().any(|path| scope.sources.contains(&path)),
            was_missed: from.ancestors().any(|path| scope.was_missed(&path)),
        };
        let claims = Claims::list(&dir)?;
        self.push(found, dir, claims, false);
        Ok(())
    }

    fn push(&mut self, found: Found, dir: Dir, claims: Claims, is_extra: bool) {
        if let Some(rules) = &mut self.rules {
            rules.enter(&found.path, self.scope.sources.contains(&found.path), Some(&dir));
        }
        self.open.push(Folder {
            found,
            dir,
            is_extra,
            claims,
            ignore_files: Vec::new(),
            keeps_an_extra: false,
            has_changed: false,
        });
    }

    /// Describes what the innermost folder has under `name`.
    fn found(&mut self, path: TreePath, name: &[u8], stat: Stat) -> Found {
        let (scope, options) = (self.scope, self.options);
        let parent = &self.top().found;
        Found {
            real: parent.real.join(name),
            is_included: options.include.verdict(&path, stat.kind == Kind::Folder).unwrap_or(parent.is_included),
            is_in_source: parent.is_in_source || scope.sources.contains(&path),
            was_missed: parent.was_missed || scope.was_missed(&path),
            path,
            stat,
        }
    }

    /// `local` is the entry's path in the target, which differs if that cannot hold one of its names.
    fn take_entry(&mut self, stored: &TreePath, local: &TreePath, head: &Head) -> Result<()> {
        while !stored.starts_with(&self.top().found.path) {
            self.close()?;
        }
        let folder = self.top();
        let Some(name) = local.names_below(&folder.found.path).next() else { return Ok(()) };
        // What lies in a folder that was not entered claims that folder's name again.
        let Some(stat) = folder.claims.claim(&folder.dir, name) else { return Ok(()) };
        let (is_child, is_in_source) = (stored.parent() == folder.found.path, folder.found.is_in_source);
        self.plan.common += u64::from(is_in_source);
        match stat {
            Ok(stat) if stat.kind == Kind::Folder && is_child => {
                let found = self.found(stored.clone(), name, stat);
                if head.kind == Kind::Folder { self.enter_stored(found) } else { self.plan_way(found, local, head) }
            }
            Ok(_) => Ok(()),
            Err(error) => self.fail(stored, "it cannot be looked at", &error),
        }
    }

    fn enter_stored(&mut self, found: Found) -> Result<()> {
        match self.barrier(&found) {
            Some(why) => self.spare(&found, why),
            None => self.enter(found, false),
        }
    }

    /// For a folder whose name the snapshot has for something else.
    fn plan_way(&mut self, found: Found, local: &TreePath, head: &Head) -> Result<()> {
        if matches!(self.step, Step::Delete(..)) || self.options.overwrite.keeps(&found.stat, head) {
            return Ok(());
        }
        let (path, stat, depth) = (found.path.clone(), found.stat.clone(), self.open.len());
        self.judge(Found { is_included: true, ..found })?;
        if self.open.len() > depth {
            self.close()?;
        }
        if self.plan.has(&path, &stat) {
            self.plan.in_the_way.push((local.clone(), path));
        } else {
            self.plan.blocked.get_or_insert(path);
        }
        Ok(())
    }

    fn enter(&mut self, found: Found, is_extra: bool) -> Result<()> {
        let is_too_deep = self.open.len() > MAX_DEPTH;
        let opened = self.top().dir.open_folder(found.real.name()).and_then(|dir| {
            if is_too_deep || platform::stat(dir.as_file())?.identity() != found.stat.identity() {
                return Err(io::Error::other("it lies too deep, or was replaced just now"));
            }
            Ok((Claims::list(&dir)?, dir))
        });
        match opened {
            Ok((_, dir)) if is_vault(&dir) => self.spare(&found, Spared::Own),
            Ok((claims, dir)) => {
                self.push(found, dir, claims, is_extra);
                Ok(())
            }
            Err(error) => self.fail(&found.path, "it cannot be listed, so nothing in it is deleted", &error),
        }
    }

    /// Deals with the innermost folder's extras and with all that they hold, and leaves it.
    fn close(&mut self) -> Result<()> {
        let depth = self.open.len();
        while self.open.len() >= depth {
            self.report.check_interrupt()?;
            match self.next_extra() {
                Some(name) => self.take_extra(&name)?,
                None => self.leave()?,
            }
        }
        Ok(())
    }

    fn is_ignore_file(&self, name: &[u8]) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.is_ignore_file(name))
    }

    fn next_extra(&mut self) -> Option<Vec<u8>> {
        while let Some(name) = self.top().claims.next_unclaimed() {
            if !self.is_ignore_file(&name) {
                return Some(name);
            }
            self.top().ignore_files.push(name);
        }
        self.top().ignore_files.pop()
    }

    fn take_extra(&mut self, name: &[u8]) -> Result<()> {
        let set_aside = if let Step::Delete(_, aside) = &self.step { aside.get(name).cloned() } else { None };
        let folder = self.top();
        // A backup takes nothing from the folders on the way to its sources.
        if set_aside.is_none() && !folder.found.is_in_source {
            return Ok(());
        }
        let is_set_aside = set_aside.is_some();
        let path = set_aside.unwrap_or_else(|| folder.found.path.join(name));
        let stat = match stat_if_exists(&folder.dir, name) {
            Ok(Some(stat)) => stat,
            Ok(None) => return Ok(()),
            Err(error) => return self.fail(&path, "it cannot be looked at", &error),
        };
        if folder.claims.is_other_spelling(name, &stat) {
            return Ok(());
        }
        let mut found = self.found(path, name, stat);
        found.is_included |= is_set_aside;
        self.judge(found)
    }

    /// Deletes an extra, spares it or enters it.
    fn judge(&mut self, found: Found) -> Result<()> {
        let is_folder = found.stat.kind == Kind::Folder;
        // The snapshot may have had something of the other kind here, which the pattern kept from being restored.
        let is_excluded = [true, false].into_iter().any(|kind| self.options.exclude.matches(&found.path, kind));
        if is_excluded || !found.is_included && !is_folder {
            self.top().keeps_an_extra = true;
            return Ok(());
        }
        match self.why_spared(&found)? {
            Some(why) => self.spare(&found, why),
            None if is_folder => self.enter(found, true),
            None => self.delete(&found),
        }
    }

    fn barrier(&mut self, found: &Found) -> Option<Spared> {
        let scope = self.scope;
        scope.barrier(&found.real, &found.stat, &self.top().found.stat).or(found.was_missed.then_some(Spared::Missed))
    }

    fn why_spared(&mut self, found: &Found) -> Result<Option<Spared>> {
        if let Some(why) = self.barrier(found) {
            return Ok(Some(why));
        }
        let is_ignore_file = self.is_ignore_file(found.path.name());
        let parent = self.top();
        let is_ignore_file_in_use = is_ignore_file && parent.keeps_an_extra;
        let is_in_empty_folder = !parent.is_extra && parent.claims.is_empty();
        // A folder that was moved here since the backup holds older files.
        let has_own_age = found.is_included && !(parent.is_extra && parent.found.is_included);
        let Some(rules) = &mut self.rules else { return Ok(None) };
        let reason = rules.why_left_out(&found.path, &found.stat)?;
        // A mount point that the backup did not cross is saved as an empty folder.
        let reason =
            reason.or((is_in_empty_folder && rules.stayed_on_one_file_system()).then_some(Reason::OtherFileSystem));
        Ok(match reason.or(found.stat.placeholder.then_some(Reason::Placeholder)) {
            Some(reason) => Some(Spared::LeftOut(reason)),
            None if has_own_age && self.scope.is_older_than_backup(&found.stat) => Some(Spared::OlderThanBackup),
            None => is_ignore_file_in_use.then_some(Spared::IgnoreFileInUse),
        })
    }

    fn leave(&mut self) -> Result<()> {
        let Some(Folder { found, dir, is_extra, keeps_an_extra, has_changed, .. }) = self.open.pop() else {
            return Ok(());
        };
        if let Some(rules) = &mut self.rules {
            rules.leave();
        }
        if has_changed {
            // Deleting has changed its time, and may have needed another mode.
            let head = found.stat.head(&self.owners);
            let unset = platform::apply(Subject::Open(dir.as_file()), &head, (head.meta.uid, head.meta.gid), false);
            self.report.counters.unset_metadata.add((unset.other && !is_extra).into());
        }
        // Windows does not delete a folder that is open.
        drop(dir);
        if is_extra && found.is_included && !keeps_an_extra {
            return self.delete(&found);
        }
        if let Some(parent) = self.open.last_mut() {
            parent.keeps_an_extra |= is_extra || keeps_an_extra;
        }
        Ok(())
    }

    /// `found` is in the innermost folder, and is no folder or an empty one.
    fn delete(&mut self, found: &Found) -> Result<()> {
        if !matches!(self.step, Step::Delete(..)) {
            self.plan.add(&found.path, &found.stat);
            return self.tell(found, Decision::Deleted);
        }
        if !self.plan.has(&found.path, &found.stat) {
            return self.spare(found, Spared::NotPlanned);
        }
        let Folder { dir, found: parent, has_changed, .. } = self.top();
        *has_changed = true;
        let removed = dir.unlock_folder(b".", &parent.stat).and_then(|()| match found.stat.kind {
            Kind::Folder => dir.remove_empty_folder(found.real.name()),
            _ => dir.remove(found.real.name()),
        });
        match removed {
            Err(error) if !platform::is_deleted(&error) => self.fail(&found.path, "it cannot be deleted", &error),
            _ => self.tell(found, Decision::Deleted),
        }
    }

    fn spare(&mut self, found: &Found, why: Spared) -> Result<()> {
        self.top().keeps_an_extra = true;
        self.tell(found, Decision::Spared(why))
    }

    fn fail(&mut self, path: &TreePath, what: &str, error: &io::Error) -> Result<()> {
        self.top().keeps_an_extra = true;
        if !matches!(self.step, Step::Plan) {
            self.report.miss(path, format!("{what}: {error}"));
        }
        Ok(())
    }

    fn tell(&mut self, found: &Found, decision: Decision) -> Result<()> {
        match &mut self.step {
            Step::Plan => Ok(()),
            Step::Preview(on_decision) | Step::Delete(on_decision, _) => {
                on_decision(&found.path, found.stat.kind == Kind::Folder, decision)
            }
        }
    }
}
