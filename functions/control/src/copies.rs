//! The catalog's copies of small records, from which whoever holds a folder can mend it.

use holdfast_protocol::envelope::Record;
use holdfast_protocol::{VaultId, paths};

use crate::Control;
use crate::catalog::{CopyRow, RegistryRow, SnapshotRow};
use crate::error::Result;

impl Control {
    /// The vaults that the catalog knows.
    pub fn registered(&self) -> Result<Vec<VaultId>> {
        Ok(self.store(VaultId::default()).all::<RegistryRow>(&[])?.into_iter().map(|(id, _)| id).collect())
    }

    /// Shows `visit` the path and bytes of the config, the keyrings, the log's entries and the snapshots' records.
    pub fn copies(&self, vault: VaultId, visit: &mut dyn FnMut(&str, &[u8])) -> Result<()> {
        let store = self.store(vault);
        store.scan::<CopyRow>(&[], &[], |path, row| visit(&path, &row.bytes.0))?;
        store.scan::<SnapshotRow>(&[], &[], |key, row| visit(&paths::snapshot(key.id), &row.snapshot.to_bytes()))
    }
}
