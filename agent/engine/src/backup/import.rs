//! What makes a backup an import: a host and a past time, for which a key holder signs.

use std::fmt;

use holdfast_protocol::api::{BeginImport, Lease, SignedOrder};
use holdfast_protocol::{Array, HostId, RunId, SnapshotId, Timestamp, VaultId};

use crate::keys::Keyring;
use crate::{Client, Result};

/// The snapshot is listed under this host and time, and is held. The client must be an administrator's.
///
/// It has no sliced chunks, since only a cache knows those. The host's own backups, which have another cache or none,
/// thus find all of it in the vault.
#[derive(Clone)]
pub struct Import {
    pub vault: VaultId,
    pub keyring: Keyring,
    pub host: HostId,
    pub time: Timestamp,
    /// From [`Keyring::import_mark`].
    pub mark: Array<16>,
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Import").field("host", &self.host).field("time", &self.time).finish_non_exhaustive()
    }
}

impl Import {
    pub(super) fn open_lease(&self, client: &Client, parent: Option<SnapshotId>) -> Result<Lease> {
        let turn = RunId::default();
        let order = BeginImport { host: self.host, time: self.time, mark: self.mark, parent };
        let (key, signature) = self.keyring.sign(&SignedOrder::<BeginImport>::message(self.vault, turn, &order));
        client.call(&SignedOrder { turn, order, key, signature })
    }
}
