//! Purges and mending in a bucket with locks, one step after another.

mod out_of_reach;
mod slices;

use fastrand::Rng;
use holdfast_control::ports::{Clock, ObjectKey, Ports};
use holdfast_control::{Control, Options};
use holdfast_engine::keys::Keyring;
use holdfast_engine::revise::{KeyHolder, Mended, Obstacle, OpenBackupPolicy, Purged};
use holdfast_engine::{Client, Workers};
use holdfast_memory::Memory;
use holdfast_protocol::api::{ErrorCode, Forget, OpenLease, RunStatus, Task};
use holdfast_protocol::pack::Footer;
use holdfast_protocol::{Array, PackId, PackKind, RunId, Seconds, paths};
use holdfast_simulation::admin::{self, traces};
use holdfast_simulation::setup::{self, Connection, VAULT};
use holdfast_simulation::{EditedFiles, Files};
use tempfile::TempDir;

/// It shares a frame with the one before.
const LAST: u8 = 7;
const ALL: Files = Files(0xc3);
const REST: Files = Files(0x43);

struct Vault {
    connection: Connection,
    caches: TempDir,
    rng: Rng,
}

impl Vault {
    fn new() -> Self {
        let connection = Connection::owner(&Memory::new(1), Options::default());
        connection.create_vault(setup::settings(), 2).unwrap();
        Self { connection, caches: TempDir::new().unwrap(), rng: Rng::with_seed(1) }
    }

    fn admin(&self) -> Client {
        setup::client(self.connection.clone())
    }

    fn back_up(&self, host: usize, files: impl Into<EditedFiles>) {
        let cache = self.caches.path().join(setup::host(host));
        setup::back_up(&setup::client(self.connection.as_host(host)), files, &cache, 16).unwrap();
        self.connection.memory.environment.advance(Seconds(1));
    }

    fn run(&mut self, task: Task) {
        let run = admin::run(&self.admin(), task, &mut self.rng).unwrap();
        assert!(run.status == RunStatus::Completed && !run.report.found_damage(), "{run:?}");
    }

    fn purge(&mut self) -> Purged {
        admin::purge(&self.admin(), LAST, false, &mut self.rng).unwrap()
    }

    fn lose_the_catalog(&mut self) {
        let fresh = Memory::new(2).ports();
        let ports = Ports { catalog: fresh.catalog, index: fresh.index, ..self.connection.memory.ports() };
        self.connection.control = Control::new(ports, Options::default());
        self.run(Task::Recover { read_only: false });
    }

    /// Flips a bit in each frame of every pack of these kinds, and has `verify` find that.
    fn hidden_damage(&mut self, kinds: &[PackKind]) {
        self.damage_packs(|pack| pack.kind().is_some_and(|kind| kinds.contains(&kind)));
    }

    fn damage_packs(&mut self, chosen: impl Fn(PackId) -> bool) {
        let bucket = &self.connection.memory.bucket;
        for (stored, _) in bucket.all_versions(VAULT) {
            if paths::parse_pack(&stored.path).is_some_and(|(pack, _)| chosen(pack)) {
                let flip = |bytes: &mut Vec<u8>| {
                    Footer::from_tail(bytes).unwrap().frames.iter().for_each(|frame| bytes[frame.offset as usize] ^= 1)
                };
                bucket.damage(&ObjectKey { vault: VAULT, path: stored.path }, &stored.version, flip).unwrap();
            }
        }
        let run = admin::run(&self.admin(), Task::Verify { read_all: true }, &mut self.rng).unwrap();
        assert!(run.report.found_damage());
    }

    fn mend(&mut self, replicas: &[Client]) -> Mended {
        let holder = KeyHolder::new(self.admin(), setup::KEYRING.clone(), Workers::inline()).unwrap();
        let turn =
            holder.begin_revising(RunId(self.rng.u128(..).to_be_bytes()), OpenBackupPolicy::Wait(Default::default()));
        turn.unwrap().mend(replicas).unwrap()
    }

    #[track_caller]
    fn assert_holds(&self, expected: &[Files]) {
        let listed = self.admin().snapshots().unwrap();
        let reader = self.connection.reader();
        assert_eq!(listed.len(), expected.len());
        listed.iter().zip(expected).for_each(|(one, files)| files.check_in(&reader, &one.snapshot).unwrap());
    }
}

#[test]
fn a_purge_destroys_nothing_before_its_lock_ends_and_is_complete_only_after_that() {
    let mut vault = Vault::new();
    vault.back_up(0, ALL);
    vault.back_up(1, ALL);
    let before = vault.connection.memory.bucket.all_versions(VAULT);
    let purged = vault.purge();
    assert!(!purged.complete && purged.obstacles.is_empty() && purged.replaced.len() == 2, "{purged:?}");
    vault.assert_holds(&[REST, REST]);
    let until = purged.locked_until.unwrap();
    assert_eq!(Some(until), before.iter().filter_map(|(_, lock)| *lock).max());

    let world = vault.connection.memory.environment.clone();
    world.advance(Seconds::days(44));
    vault.run(Task::Renew);
    assert!(!vault.purge().complete);
    let now = vault.connection.memory.bucket.all_versions(VAULT);
    assert!(before.iter().all(|(stored, _)| now.iter().any(|(kept, _)| kept == stored)));
    assert!(!traces(&vault.connection.memory, LAST).is_empty());

    world.advance(Seconds::days(1));
    assert!(world.now() >= until && vault.purge().complete);
    assert_eq!(traces(&vault.connection.memory, LAST), [""; 0]);
    vault.run(Task::Renew);
    vault.run(Task::Verify { read_all: true });
    vault.assert_holds(&[REST, REST]);
}

#[test]
fn a_recovery_does_not_undo_a_purge_while_the_old_versions_are_still_there() {
    let mut vault = Vault::new();
    vault.back_up(0, ALL);
    vault.back_up(0, ALL);
    let first = vault.admin().snapshots().unwrap().remove(0).reference();
    vault.admin().call(&Forget { snapshots: vec![first] }).unwrap();
    vault.purge();
    let listing = |vault: &Vault| {
        Vec::from_iter(vault.admin().snapshots().unwrap().into_iter().map(|one| (one.snapshot, one.trashed)))
    };
    let before = listing(&vault);
    assert!(before[0].1.is_some() && before[1].1.is_none());
    vault.lose_the_catalog();
    assert_eq!(listing(&vault), before);
    // The host's cache still says where the chunk was.
    vault.back_up(0, ALL);
    vault.assert_holds(&[REST, REST, ALL]);
    let holder = KeyHolder::new(vault.admin(), setup::KEYRING.clone(), Workers::inline()).unwrap();
    assert_eq!(holder.estimate().unwrap().dead_bytes, 0, "the generation from before the purge is back");
}

#[test]
fn a_purge_waits_for_an_older_backup() {
    let mut vault = Vault::new();
    vault.back_up(0, ALL);
    setup::client(vault.connection.as_host(1)).call(&OpenLease { parent: None }).unwrap();
    let purged = vault.purge();
    assert!(matches!(purged.obstacles[..], [Obstacle::Backup(_)]) && purged.packs_revised == 0, "{purged:?}");
    vault.connection.memory.environment.advance(Seconds::days(7));
    assert!(vault.purge().packs_revised > 0);
}

#[test]
fn the_owner_cannot_take_a_turn_with_another_keyring() {
    let vault = Vault::new();
    let holder = KeyHolder::new(vault.admin(), Keyring::generate(Array([8; 32]).into()).0, Workers::inline()).unwrap();
    let refusal = holder.begin_revising(RunId::default(), OpenBackupPolicy::Interrupt).err().unwrap();
    assert_eq!(refusal.code(), Some(ErrorCode::Forbidden));
}

#[test]
fn a_frame_is_mended_once_all_its_chunks_have_been_stored_again() {
    let mut vault = Vault::new();
    vault.back_up(0, ALL);
    vault.hidden_damage(&[PackKind::Data]);
    vault.back_up(0, REST);
    let mended = vault.mend(&[]);
    assert_eq!((mended.frames.iter().count(), mended.left.len()), (2, 1), "{mended:?}");
    vault.back_up(1, ALL);
    assert!(vault.mend(&[]).left.is_empty());
    vault.lose_the_catalog();
    vault.run(Task::Verify { read_all: true });
    vault.assert_holds(&[ALL, REST, ALL]);
}

/// Two vaults with one seed and one history have the same packs.
#[test]
fn a_replica_mends_frames_of_every_kind_and_brings_back_nothing_that_was_purged() {
    let mut vault = Vault::new();
    let replica = Vault::new();
    vault.back_up(0, ALL);
    replica.back_up(0, ALL);
    vault.hidden_damage(&[PackKind::Data, PackKind::Tree, PackKind::List]);
    assert!(vault.mend(&[]).frames.is_empty());
    assert!(vault.mend(&[replica.admin()]).left.is_empty());
    vault.run(Task::Verify { read_all: true });
    vault.assert_holds(&[ALL]);

    vault.purge();
    vault.connection.memory.environment.advance(Seconds::days(46));
    assert!(vault.purge().complete);
    vault.hidden_damage(&[PackKind::Data]);
    assert!(vault.mend(&[replica.admin()]).left.is_empty());
    vault.connection.memory.environment.advance(Seconds::days(46));
    vault.run(Task::Maintain { dry_run: false });
    assert_eq!(traces(&vault.connection.memory, LAST), [""; 0]);
    vault.assert_holds(&[REST]);
}
