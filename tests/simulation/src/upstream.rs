//! A second vault, of which the simulated one is a replica. Nothing goes wrong in it, but it collects by itself.

use fastrand::Rng;
use holdfast_control::ports::Ports;
use holdfast_control::{Control, Options};
use holdfast_engine::copy::{Copier, Outcome};
use holdfast_engine::{Client, Result, Workers};
use holdfast_memory::Memory;
use holdfast_protocol::api::{Forget, ListedSnapshot, StartRun, Task};
use holdfast_protocol::records::{Settings, Snapshot};
use holdfast_protocol::{RunId, Seconds, SnapshotId, VaultId};
use tempfile::TempDir;

use crate::invariants::{Invariants, TrackedSnapshot};
use crate::setup::{self, Connection, HOSTS};
use crate::{CheckResult, EditedFiles, Files};

pub struct Upstream {
    pub connection: Connection,
    caches: TempDir,
    rng: Rng,
}

impl Upstream {
    pub fn new(mut rng: Rng) -> Self {
        let options = Options { min_compaction_bytes: 1, ..Options::default() };
        let connection = Connection {
            vault: VaultId(*b"upstream"),
            ..Connection::owner(&Memory::without_locks(rng.u64(..)), options)
        };
        connection
            .create_vault(Settings { lock: Seconds(1), ..setup::settings() }, HOSTS)
            .expect("a vault can be made");
        Self { connection, caches: TempDir::new().expect("a temporary folder"), rng }
    }

    /// Makes a snapshot. Now and then it collects all the others, and so compacts packs that the replica has whole.
    pub fn back_up(&mut self, host: usize, files: EditedFiles) -> Result<()> {
        let owner = setup::client(self.connection.clone());
        let cache = self.caches.path().join(setup::host(host));
        let earlier = owner.snapshots()?.iter().map(ListedSnapshot::reference).collect();
        self.connection.memory.environment.advance(Seconds(1));
        setup::back_up(&setup::client(self.connection.as_host(host)), files, &cache, 8)?;
        if self.rng.u8(..4) == 0 {
            owner.call(&Forget { snapshots: earlier })?;
            for _ in 0..3 {
                self.connection.memory.environment.advance(Seconds(2));
                let id = RunId(self.rng.u128(..).to_be_bytes());
                owner.call(&StartRun { id, task: Task::Maintain { dry_run: false } })?;
            }
        }
        Ok(())
    }
}

/// Copies all that the source lists.
pub fn copy(source: &Connection, replica: &Client, checkpoint_packs: usize) -> Result<Vec<(SnapshotId, Outcome)>> {
    let source = setup::client(source.clone());
    let mut outcomes = Vec::new();
    let snapshots: Vec<Snapshot> = source.snapshots()?.into_iter().map(|listed| listed.snapshot).collect();
    let mut copier = Copier::new(&source, replica, &Workers::inline())?;
    copier.checkpoint_packs = checkpoint_packs;
    copier.copy(&snapshots, &mut |snapshot, outcome| outcomes.push((snapshot.id, outcome)))?;
    Ok(outcomes)
}

/// A replica's bucket has generations of packs that lack frames. A catalog made from it must pass those over.
pub fn check_recovery(connection: &Connection, invariants: &Invariants) -> CheckResult {
    let Ports { objects, clock, .. } = connection.memory.ports();
    let ports = Ports { objects, clock, ..Memory::new(0).ports() };
    let options = Options { byte_weight: invariants.tiering.byte_weight, ..Options::default() };
    let connection = Connection { control: Control::new(ports, options), ..connection.clone() };
    let recover = StartRun { id: RunId([1; 16]), task: Task::Recover { read_only: true } };
    let restore = |tracked: &TrackedSnapshot| Files::check_restore(&connection.reader(), &tracked.listed.snapshot);
    let recovered = setup::client(connection.clone()).call(&recover);
    let restored = recovered
        .and_then(|_| connection.memory.bucket.as_if_thawed(|| invariants.snapshots.values().try_for_each(restore)));
    restored.map_err(|error| format!("a snapshot is lost with the catalog: {error}"))
}
