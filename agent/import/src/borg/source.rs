//! One archive, as the source of a backup.

use std::io;

use holdfast_engine::backup::{Batcher, Reused, Source};
use holdfast_engine::platform::Owners;
use holdfast_engine::tree::{Head, Kind, TreePath};
use holdfast_engine::{Error, Report, Result};

use super::dump;
use super::export::{Exclusions, Export, ExportedFiles};
use super::item::Item;
use super::items::Items;
use super::placement::Placement;
use super::program::Program;
use crate::repository::ForeignSnapshot;

pub struct ArchiveSource<'a> {
    program: &'a Program,
    name: String,
    items: Items,
    placement: Placement,
    owners: Owners,
}

fn cannot_export(cause: io::Error) -> Error {
    Error::io("export the archive", cause)
}

impl<'a> ArchiveSource<'a> {
    pub fn open(
        program: &'a Program,
        archive: &ForeignSnapshot,
        top: Option<&TreePath>,
        report: &Report,
    ) -> Result<Self> {
        let name = archive.name.clone();
        let items = Items::new()?;
        let mut foreign_acls = 0u64;
        let description = dump::read(program, &name, &mut |item| {
            report.check_interrupt()?;
            foreign_acls += u64::from(item.has_foreign_acl());
            items.push(&item)
        })?;
        if description.id != archive.id {
            return Err(Error::Refused("another archive has taken its name since the import began".to_owned()));
        }
        if foreign_acls > 0 {
            report
                .warn(format!("{name} has ACLs of macOS or NFSv4 on {foreign_acls} of its paths, which are not kept"));
        }
        let placement = Placement::of(&description, &items, top)?;
        if placement.is_adrift {
            report.warn(format!(
                "{name} has relative paths and does not say of which folder, so they go under /; to choose the folder, \
                 stop now and give --as"
            ));
        }
        Ok(Self { program, name, items, placement, owners: Owners::default() })
    }

    /// `None` for a name that could lead out of the archive.
    fn path_of(&self, item: &Item) -> Option<TreePath> {
        let inside = item.path.to_path();
        (inside.is_safe() && !item.path.to_bytes().contains(&0)).then(|| self.placement.in_snapshot(&inside))
    }

    /// Adds a file from the cache, if the last import had the same there. Returns whether it did.
    fn reuse(&self, batcher: &mut Batcher, item: &Item) -> Result<bool> {
        let (Some(path), Some(contents), None) = (self.path_of(item), item.contents, item.link_target()) else {
            return Ok(false);
        };
        let whole = item.head(&self.owners).ok().filter(|(head, lost)| head.kind == Kind::File && lost.is_empty());
        let Some((head, _)) = whole else { return Ok(false) };
        match batcher.reuse(&path, || head.clone(), contents.stamp(&head.meta.xattrs))? {
            Reused::All => Ok(true),
            Reused::Nothing => Ok(false),
            // Borg exports only whole files. This one comes again with the rest, and then replaces what is ended here.
            Reused::Until(_) => batcher.end_early().map(|()| false),
        }
    }

    fn add(&self, batcher: &mut Batcher, item: &Item, files: &mut ExportedFiles) -> Result<()> {
        let Some(path) = self.path_of(item) else {
            let shown = self.placement.in_snapshot(&item.path.to_path());
            batcher.report().miss(&shown, "its name could lead out of the archive");
            return Ok(());
        };
        if let Some(target) = item.link_target() {
            return batcher.link(path, self.placement.in_snapshot(&target));
        }
        match item.head(&self.owners) {
            Ok((head, _)) if path.is_root() && head.kind != Kind::Folder => {
                batcher.report().miss(&path, "its name is empty");
            }
            Ok((head, lost)) => {
                lost.iter().for_each(|cause| batcher.report().miss(&path, cause));
                add_with_contents(batcher, path, head, item, files)?;
            }
            Err(cause) => batcher.report().miss(&path, cause),
        }
        Ok(())
    }
}

fn add_with_contents(
    batcher: &mut Batcher,
    path: TreePath,
    head: Head,
    item: &Item,
    files: &mut ExportedFiles,
) -> Result<()> {
    let Some(contents) = item.contents.filter(|_| head.kind == Kind::File) else { return batcher.entry(path, head) };
    let failed = |cause| Error::io(format!("read {path}"), cause);
    let file = files.find(&item.path.to_bytes(), contents.size).map_err(failed)?;
    let stamp = contents.stamp(&head.meta.xattrs);
    batcher.begin(path.clone(), head, Some(stamp))?;
    if batcher.contents(file)?.map_err(failed)? != contents.size {
        return Err(failed(io::Error::other("borg's export ends within it")));
    }
    batcher.end()
}

impl Source for ArchiveSource<'_> {
    fn paths(&self) -> Vec<TreePath> {
        self.placement.paths.clone()
    }

    fn add_entries(&mut self, batcher: &mut Batcher) -> Result<()> {
        let mut exclusions = Exclusions::new().map_err(cannot_export)?;
        self.items.offer_for_reuse(&mut |item| {
            let is_reused = self.reuse(batcher, item)?;
            // Borg would export a hard link as a file of its own if its target is left out.
            if is_reused || item.link_target().is_some() {
                exclusions.add(&item.path.to_bytes()).map_err(cannot_export)?;
            }
            Ok(is_reused)
        })?;
        let mut export = Export::start(self.program, &self.name, exclusions).map_err(cannot_export)?;
        let mut files = export.files().map_err(cannot_export)?;
        self.items.each_of_the_rest(&mut |item| self.add(batcher, &item, &mut files))?;
        export.finish().map_err(cannot_export)
    }

    fn can_repeat(&self) -> bool {
        true
    }

    fn is_sorted(&self) -> bool {
        false
    }
}
