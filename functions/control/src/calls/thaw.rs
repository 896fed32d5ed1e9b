//! Thawing archived packs.

use holdfast_protocol::api::{MAX_SIGNED_PACKS, PackWarmth, Thaw};

use crate::catalog::{PackRow, TokenRow};
use crate::error::{Result, at_most};
use crate::store::Vault;

pub fn thaw(vault: &Vault, _: &TokenRow, Thaw { packs, speed }: Thaw) -> Result<Vec<Option<PackWarmth>>> {
    at_most(MAX_SIGNED_PACKS, packs.len(), "packs to thaw")?;
    let rows = vault.get_many::<PackRow>(packs.iter().copied())?;
    vault.each(&packs, |id| {
        let state = |row: &PackRow| Ok(PackWarmth { warmth: vault.thaw(*id, row, speed)?, length: row.length });
        rows.get(id).map(state).transpose()
    })
}
