//! Where a restore may delete, and when it must refuse to.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use holdfast_plumbing::format::count;

use super::decision::Spared;
use super::plan::Plan;
use crate::backup::Rules;
use crate::pattern::folded;
use crate::platform::{self, Dir, Mounts, Stat};
use crate::tree::{Kind, Root, TreePath};
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct DeleteOptions {
    /// How many paths the backup missed, by the snapshot's record.
    pub backup_missed: u64,
    /// Whether this machine made the snapshot.
    pub is_own_snapshot: bool,
    /// The vault, and the other folders and files that the program needs.
    pub own_paths: Vec<PathBuf>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// Deletes what the backup left out, or may have, as well.
    pub excluded_too: bool,
    /// Accepts a target that may have been typed by mistake.
    pub force: bool,
}

pub(super) struct Scope {
    pub options: DeleteOptions,
    /// `None` if they are not known, or are not to count.
    pub rules: Option<Rules>,
    pub sources: BTreeSet<TreePath>,
    /// The target's path with no link in it.
    pub real: TreePath,
    /// When the backup began, if the target is the very folder that it saved.
    saved_here_nanos: Option<i128>,
    /// Whether the target is a file system's root, the home folder or a folder above that.
    is_vital: bool,
    own: Vec<(u64, u64)>,
    mounts: Mounts,
    missed: HashSet<Vec<u8>>,
}

impl Scope {
    /// `base` is the folder in the snapshot that `target` stands for.
    pub fn new(root: &Root, base: &TreePath, target: &Path, dir: &Dir, options: &DeleteOptions) -> Result<Self> {
        let failed = |cause| Error::io(format!("look at the target {}", target.display()), cause);
        let real = target.canonicalize().map_err(failed)?;
        let is_in_place = is_own_place(base, &platform::stat(dir.as_file()).map_err(failed)?);
        let home = options.home.as_ref().and_then(|home| home.canonicalize().ok());
        let missed = root.missed.sorted();
        let rules = root.rules.as_ref().filter(|_| !options.excluded_too);
        let scope = Self {
            options: options.clone(),
            rules: rules.map(Rules::from_record).transpose()?,
            sources: root.sources().collect(),
            real: platform::tree_path(&real),
            saved_here_nanos: (is_in_place && options.is_own_snapshot).then(|| i128::from(root.started.0) * 1_000_000),
            is_vital: real.parent().is_none() || home.is_some_and(|home| home.starts_with(&real)),
            own: options.own_paths.iter().filter_map(|path| Some(platform::stat_path(path).ok()?.identity())).collect(),
            mounts: platform::mounts()
                .map_err(|cause| Error::io("list the mounts, which --delete must avoid", cause))?,
            missed: missed.iter().map(|(path, _)| folded(path.as_bytes()).into_owned()).collect(),
        };
        let is_own = |folder: &Path| {
            platform::stat_path(folder).is_ok_and(|stat| scope.own.contains(&stat.identity()))
                || Dir::open_to_search(folder).is_ok_and(|dir| is_vault(&dir))
        };
        let shown = real.display();
        let refusal = if real.ancestors().any(is_own) {
            format!("{shown} lies in a vault or in one of Holdfast's own folders; restore somewhere else")
        } else if scope.is_vital && !is_in_place {
            format!(
                "--delete would erase all in {shown} that is not in the snapshot's {base}; check --target, which is \
                 the folder that stands for {base}"
            )
        } else if options.backup_missed > missed.len() as u64 {
            format!(
                "the backup missed {}, and the snapshot names only {} of them, so --delete could erase what was never \
                 saved; choose a complete snapshot",
                count(options.backup_missed, "path"),
                missed.len()
            )
        } else if !scope.sources.iter().any(|source| source.starts_with(base) || base.starts_with(source)) {
            format!("the snapshot does not name {base} among its sources, so --delete cannot tell what belongs in it")
        } else {
            return Ok(scope);
        };
        Err(Error::Refused(refusal))
    }

    /// Why the plan is not to be carried out.
    pub fn refusal(&self, plan: &Plan) -> Option<String> {
        let (target, paths) = (&self.real, count(plan.deletions(), "path"));
        let DeleteOptions { excluded_too, force, .. } = self.options;
        if let Some(path) = &plan.blocked {
            Some(format!(
                "the snapshot needs the name {path}, and the folder in its place holds something that must stay; move \
                 that folder away, or --exclude it"
            ))
        } else if plan.deletions() == 0 {
            None
        } else if self.rules.is_none() && !excluded_too {
            Some(format!(
                "the snapshot does not record what its backup left out, so the {paths} that it lacks may never have \
                 been saved; list them with --dry-run, protect some with --exclude, and add --delete-excluded"
            ))
        } else if self.is_vital && !force {
            Some(format!(
                "--delete would erase {paths} in {target}, which is or holds your home folder or the system; list them \
                 with --dry-run, and if that is meant, add --force"
            ))
        } else if self.saved_here_nanos.is_none() && plan.deletions() > plan.common && !force {
            Some(format!(
                "{target} may be the wrong folder: it has {} of the snapshot's, and --delete would erase {paths}; list \
                 them with --dry-run, and if that is meant, add --force",
                count(plan.common, "path")
            ))
        } else {
            None
        }
    }

    /// Why something is neither deleted nor entered, whatever the options. `real` is its path with no link in it.
    pub fn barrier(&self, real: &TreePath, stat: &Stat, parent: &Stat) -> Option<Spared> {
        // A bind mount has the same device, and a btrfs subvolume has another without being a mount.
        let is_mounted = self.mounts.contains_key(real) || stat.kind == Kind::Folder && stat.device != parent.device;
        if self.own.contains(&stat.identity()) { Some(Spared::Own) } else { is_mounted.then_some(Spared::Mounted) }
    }

    /// The disk may spell the name in another way by now.
    pub fn was_missed(&self, path: &TreePath) -> bool {
        !self.missed.is_empty() && self.missed.contains(&*folded(path.as_bytes()))
    }

    /// If so, something kept it from the backup that the rules do not show, such as a mount that lay over it.
    pub fn is_older_than_backup(&self, stat: &Stat) -> bool {
        self.rules.is_some() && self.saved_here_nanos.is_some_and(|began| stat.stamp.ctime.total_nanos() < began)
    }
}

/// Whether the target is what this machine has at the snapshot's path. A symlink there could lead anywhere.
fn is_own_place(base: &TreePath, target: &Stat) -> bool {
    let name = if base.is_root() { b"." } else { base.name() };
    let found = Dir::open_to_search(&platform::local_path(&base.parent())).and_then(|parent| parent.stat(name));
    found.is_ok_and(|found| found.identity() == target.identity() && found.stamp.inode != 0)
}

/// Any vault counts, and not only the one that is being read.
pub(super) fn is_vault(dir: &Dir) -> bool {
    let has = |name: &str| dir.stat(name.as_bytes()).is_ok();
    has("keys") && ["config", "catalog.sqlite", "packs"].into_iter().filter(|name| has(name)).count() >= 2
}
