//! Thawing archived packs.

use std::collections::BTreeMap;

use holdfast_protocol::PackId;
use holdfast_protocol::api::{MAX_SIGNED_PACKS, PackWarmth, Thaw};

use crate::catalog::{PackRow, TokenRow};
use crate::error::{Result, at_most};
use crate::store::Vault;

pub fn thaw(vault: &Vault, _: &TokenRow, Thaw { packs, speed }: Thaw) -> Result<Vec<Option<PackWarmth>>> {
    at_most(MAX_SIGNED_PACKS, packs.len(), "packs to thaw")?;
    let rows = vault.get_many::<PackRow>(packs.iter().copied())?;
    // One pack stands for all those in its bundle.
    let objects = Vec::from_iter(BTreeMap::from_iter(rows.iter().map(|(id, row)| (row.path(*id), (*id, row)))));
    let found = vault.each(&objects, |(path, (id, row))| Ok((path.clone(), vault.thaw(*id, row, speed)?)))?;
    let found = BTreeMap::from_iter(found);
    let state = |id: &PackId| {
        let row = rows.get(id)?;
        let (length, bundle) = (row.object_length(), row.bundle.map(|berth| berth.id));
        Some(PackWarmth { warmth: *found.get(&row.path(*id))?, length, bundle })
    };
    Ok(packs.iter().map(state).collect())
}
