//! Revisions of frames, and the three things built on them: purging paths, freeing unused chunks, and mending.
//!
//! A revision has the same slots under a fresh key, so every place stays what it was.
//! `docs/internals/collection-and-locks.md` says why no backup can come to need a slot that is emptied.

mod bundles;
mod coverage;
mod mend;
mod pack;
mod plan;
mod purge;
mod rebuild;
mod reclaim;
mod replacement;
mod rewrite;
mod seal;
mod signer;
mod slice_search;
mod target;
mod trim;
mod unused;
mod usage;
mod vault;

use std::collections::BTreeMap;

use holdfast_protocol::api::{BeginRevising, GetVault, VaultInfo};
use holdfast_protocol::{PackId, RunId};

pub use self::mend::Mended;
pub use self::plan::{Match, Plan};
pub use self::purge::{Obstacle, Purged};
pub use self::rebuild::{KeylessMending, mend_without_key};
pub use self::reclaim::{Estimate, Freed};
pub use self::signer::OpenBackupPolicy;
use self::signer::Signer;
pub use self::target::{Target, purges};
use self::vault::UnlockedVault;
pub use self::vault::damaged_frames;
use crate::keys::Keyring;
use crate::{Client, Result, Workers};

/// A vault and its keyring. These jobs only read, and those that change the vault are on [`Reviser`].
pub struct KeyHolder {
    unlocked: UnlockedVault,
    pub vault: VaultInfo,
}

impl KeyHolder {
    pub fn new(client: Client, keyring: Keyring, workers: Workers) -> Result<Self> {
        let vault = client.call(&GetVault {})?;
        Ok(Self {
            unlocked: UnlockedVault { client, keyring, workers, id: vault.config.vault, locks: vault.locks },
            vault,
        })
    }

    /// What [`Reviser::purge`] would remove.
    pub fn plan(&self, target: &Target) -> Result<Plan> {
        plan::plan_purge(&self.unlocked, target)
    }

    /// What [`Reviser::free_unused_chunks`] would free.
    pub fn estimate(&self) -> Result<Estimate> {
        reclaim::estimate_gain(&self.unlocked)
    }

    /// Takes the right to change the vault from whoever had it. `id` must be new.
    pub fn begin_revising(&self, id: RunId, backups: OpenBackupPolicy) -> Result<Reviser<'_>> {
        let signer = Signer { vault: &self.unlocked, turn: id, backups };
        signer.call(BeginRevising {})?;
        Ok(Reviser(signer))
    }
}

/// The right to change the vault's packs, which lasts until another key holder takes it.
pub struct Reviser<'a>(Signer<'a>);

impl Reviser<'_> {
    /// Erases paths, as far as that can be done now, from wherever an earlier run got to. `maintain` runs that workflow
    /// to its end. In a replica it spares what `source` still has, since later copies may need that.
    pub fn purge(&self, target: &Target, source: Option<&Client>, maintain: &dyn Fn() -> Result<()>) -> Result<Purged> {
        purge::run_purge(&self.0, target, source, maintain)
    }

    /// Frees the unused chunks inside frames that are still needed.
    pub fn free_unused_chunks(&self) -> Result<Freed> {
        reclaim::reclaim_unused(&self.0)
    }

    /// Mends what it can of the frames that are known to be damaged.
    pub fn mend(&self, replicas: &[Client]) -> Result<Mended> {
        mend::mend_frames(&self.0, replicas)
    }

    /// Gives each pack a new header and footer, and each manifest only its sound parts. Returns those that are as they
    /// were, and why.
    pub fn rebuild_packs(&self, packs: &[PackId]) -> Result<BTreeMap<PackId, String>> {
        rebuild::rebuild_packs(&self.0, packs)
    }
}
