//! Importing a repository's snapshots, one after another.

use anyhow::Result;
use holdfast_engine::Error;
use holdfast_engine::backup::{self, Import, Saved};
use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ErrorCode, GetVault, check_import_time};
use tracing::info;

use crate::choose::choose;
use crate::hosts::{Hosts, ImportedHost};
use crate::names::Names;
use crate::options::{Destination, Options, Series};
use crate::remembered::{self, ImportState, Mark};
use crate::repository::{ForeignSnapshot, Listing, Repository, Unreadable};

/// What became of one snapshot.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It is incomplete if its counts show missed paths. `left` more are still to be imported.
    Imported {
        saved: Saved,
        left: usize,
    },
    /// A dry run would have imported it under this host.
    Planned {
        host: String,
    },
    Present,
    /// An earlier import missed some of its paths.
    PresentInPart,
    /// The vault has had it, and its retention or its owner has let it go.
    Dropped,
    Failed(String),
}

/// What is known only of an import as a whole.
pub struct Summary {
    /// These were not imported either.
    pub unreadable: Vec<Unreadable>,
    pub hosts: Vec<ImportedHost>,
}

/// Imports the chosen snapshots that the vault has never had, oldest first, and tells what became of each.
pub fn import(
    to: &Destination,
    repository: &mut dyn Repository,
    options: &Options,
    tell: &mut dyn FnMut(&ForeignSnapshot, Outcome),
) -> Result<Summary> {
    let Listing { snapshots, unreadable } = choose(repository.list()?, &options.selection)?;
    let vault = to.admin.call(&GetVault {})?;
    let kind = repository.kind();
    let mark_of = |snapshot: &ForeignSnapshot| to.keyring.import_mark(format!("{kind}\0{}", snapshot.id).as_bytes());
    let mut states = remembered::states(&to.admin, &Vec::from_iter(snapshots.iter().map(mark_of)))?;

    let mut wanted = Vec::new();
    for snapshot in &snapshots {
        // A repository may list one snapshot twice, and the second then counts as present.
        match (states.insert(mark_of(snapshot), ImportState::Complete), check_import_time(snapshot.time, vault.now)) {
            (Some(ImportState::Complete), _) => tell(snapshot, Outcome::Present),
            (Some(ImportState::Incomplete), _) if !options.again => tell(snapshot, Outcome::PresentInPart),
            (Some(ImportState::Dropped), _) if !options.again => tell(snapshot, Outcome::Dropped),
            (_, Err(cause)) => tell(snapshot, Outcome::Failed(cause)),
            (_, Ok(())) => wanted.push(snapshot),
        }
    }
    info!(listed = snapshots.len(), missing = wanted.len(), "import started");

    let importer = Importer { to, vault: vault.config.vault, options };
    let mut hosts = Hosts::new(to, importer.vault, options.group.as_ref());
    let mut names = Names::new(&to.admin.report);
    for (done, &snapshot) in wanted.iter().enumerate() {
        to.admin.report.check_interrupt()?;
        let host = options.as_host.clone().unwrap_or_else(|| names.host(&snapshot.host));
        let tags = names.tags(&snapshot.tags);
        if options.dry_run {
            tell(snapshot, Outcome::Planned { host });
            continue;
        }
        let mark = mark_of(snapshot);
        let outcome = match importer.save(repository, snapshot, hosts.get(&host)?, tags, mark) {
            Ok(saved) => Outcome::Imported { saved, left: wanted.len() - done - 1 },
            Err(error) => importer.outcome_of_failure(error, mark)?,
        };
        tell(snapshot, outcome);
    }
    Ok(Summary { unreadable, hosts: hosts.into_prepared() })
}

struct Importer<'a> {
    to: &'a Destination,
    vault: VaultId,
    options: &'a Options,
}

impl Importer<'_> {
    fn save(
        &self,
        repository: &mut dyn Repository,
        snapshot: &ForeignSnapshot,
        host: &ImportedHost,
        tags: Vec<String>,
        mark: Mark,
    ) -> Result<Saved, Error> {
        let Destination { admin, keyring, workers, cache } = self.to;
        let series = &self.options.series;
        let options = backup::Options {
            tags,
            // The cache of the host's own backups may be on this machine too, and describes another tree.
            cache: cache.as_ref().map(|caches| caches.join("imports").join(host.id.to_string())),
            name: if let Series::Named(name) = series { Some(name.clone()) } else { None },
            stands_alone: matches!(series, Series::Alone),
            raises_compression: true,
            background: self.options.background,
            upload_limit: self.options.upload_limit,
            import: Some(Import {
                vault: self.vault,
                keyring: keyring.clone(),
                host: host.id,
                time: snapshot.time,
                mark,
            }),
            ..backup::Options::default()
        };
        admin.report.counters.forget_backup();
        backup::backup(admin, workers, &host.keys, &mut *repository.open(snapshot)?, &options)
    }

    /// Returns an error if the snapshots that follow would fare no better.
    fn outcome_of_failure(&self, error: Error, mark: Mark) -> Result<Outcome> {
        let admin = &self.to.admin;
        // Ctrl-C also ends the other program, whose failure must then not pass for damage.
        admin.report.check_interrupt()?;
        // The commit of an import that was killed may have gone through late, or another machine may be importing too.
        if error.code() == Some(ErrorCode::Conflict)
            && remembered::of_listed(admin)?.get(&mark) == Some(&ImportState::Complete)
        {
            return Ok(Outcome::Present);
        }
        match error {
            Error::Api(_) | Error::Interrupted => Err(error.into()),
            other => Ok(Outcome::Failed(other.to_string())),
        }
    }
}
