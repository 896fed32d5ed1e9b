use holdfast_control::Caller;
use holdfast_control::ports::Objects;
use holdfast_memory::{Faults, Memory};
use holdfast_protocol::api::*;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::*;

use crate::harness::*;

/// A vault with a compacted pack, an expunged snapshot, a held one and one in the trash.
fn history(rig: &Rig) -> [Saved; 2] {
    let gone = rig.backup("a", None, 0..12);
    let held = rig.backup("a", Some(&gone), [0, 4, 5, 6, 7]);
    rig.admin(Hold { snapshots: vec![held.at], held: true });
    rig.admin(SetPolicy { host: None, policy: Some(Policy { last: 3, ..Policy::default() }) });
    rig.forget(&gone);
    rig.run_schedules(28);
    let trashed = rig.backup("b", None, 20..26);
    rig.forget(&trashed);
    [held, trashed]
}

fn state(rig: &Rig) -> impl PartialEq + std::fmt::Debug + use<> {
    let snapshots =
        Vec::from_iter(rig.snapshots().into_iter().map(|listed| (listed.snapshot, listed.held, listed.trashed)));
    (snapshots, rig.admin(GetPolicy::default()), rig.admin(GetKeyring {}))
}

fn bury_in_junk(rig: &Rig) {
    for stored in rig.stored("") {
        let junk = vec![0x55; stored.length.unwrap() as usize];
        rig.memory.bucket.overwrite(&key(&stored.path), None);
        rig.memory.bucket.overwrite(&key(&stored.path), Some(&junk));
        rig.memory.bucket.overwrite(&key(&stored.path), None);
        if let Some((pack, generation)) = paths::parse_pack(&stored.path) {
            rig.memory.bucket.overwrite(&key(&paths::pack(pack, generation + 1)), Some(&junk));
            rig.memory.bucket.overwrite(&key(&paths::pack(pack, 0)), Some(&junk));
        }
    }
    rig.memory.bucket.overwrite(&key(&paths::keyring(9)), Some(b"junk"));
}

#[test]
fn a_dropped_table_and_junk_over_every_key_lose_nothing() {
    for (seed, chance) in [(1, 0.0), (2, 0.05)] {
        let rig = Rig::on(Memory::new(seed), tiny_steps());
        let [held, trashed] = history(&rig);
        let before = state(&rig);
        rig.memory.table.replace(Default::default());
        bury_in_junk(&rig);
        assert_eq!(rig.schedule("maintain").finish()["Failed"], 1.0);
        rig.memory.environment.set_faults(Faults { throttled: chance, lost_reply: chance, short: chance * 4.0 });
        assert!(rig.run(RECOVER).totals.versions_ignored > 0);
        assert_eq!(state(&rig), before);
        assert!(rig.restores(&held) && rig.restores(&trashed));
        rig.assert_locked(&held);
        assert_eq!(rig.backup("b", None, [0, 4]).files[&0], held.files[&0]);
        rig.run_schedules(20);
        assert!(rig.restores(&held) && !rig.run(VERIFY).found_damage());
    }
}

#[test]
fn a_rolled_back_catalog_collects_nothing_until_it_is_recovered() {
    for memory in [Memory::new(1), Memory::without_locks(1)] {
        let rig = Rig::on(memory, tiny_steps());
        let early = rig.backup("b", None, 40..44);
        let lease = rig.begin("a", None).lease.id;
        let old = rig.memory.table.contents();
        rig.forget(&early);
        let [held, trashed] = history(&rig);
        let (before, objects) = (state(&rig), rig.stored(""));
        rig.memory.table.replace(old);
        assert!(rig.try_run(MAINTAIN).report.failures[0].contains("holdfast recover"));
        assert_eq!(rig.stored(""), objects);
        rig.run(RECOVER);
        assert_eq!(state(&rig), before);
        assert_eq!(rig.refusal(Caller::Bearer("a"), Lookup { lease, chunks: vec![] }), ErrorCode::LeaseEnded);
        assert_eq!(rig.begin("a", None).lookup(40), None);
        rig.run_schedules(3);
        assert!(rig.restores(&held) && rig.restores(&trashed));
    }
}

#[test]
fn the_data_of_a_snapshot_whose_record_was_away_during_a_recovery_stays_for_a_lock_period() {
    let rig = Rig::on(Memory::without_locks(1), tiny_steps());
    let (back, gone) = (rig.backup("a", None, 0..8), rig.backup("b", None, 8..16));
    let [record, lost] = [&back, &gone].map(|saved| key(&paths::snapshot(saved.at.id)));
    let bytes = rig.memory.bucket.get(&record, &Default::default(), None).unwrap();
    [&record, &lost].into_iter().for_each(|key| rig.memory.bucket.lose(key, &Default::default()));
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    let packs = rig.stored(paths::PACKS);
    rig.run_schedules(3);
    assert_eq!((rig.snapshots().len(), rig.stored(paths::PACKS)), (0, packs));

    rig.memory.bucket.overwrite(&record, Some(&bytes));
    rig.run(RECOVER);
    rig.run_schedules(LOCK.0 / Seconds::days(1).0 + 2);
    assert!(rig.restores(&back) && rig.stored(&paths::pack(gone.files[&8].pack, 0)).is_empty());
}

#[test]
fn a_read_only_recovery_restores_without_writing_or_reading_a_data_pack() {
    let rig = Rig::new();
    let saved = rig.backup("a", None, 0..40);
    let read_only = Task::Recover { read_only: true };
    assert_eq!(rig.try_run(read_only).status, RunStatus::Failed);
    rig.wait(30);
    rig.memory.table.replace(Default::default());
    let before = rig.memory.bucket.all_versions(VAULT);
    rig.memory.environment.take_calls();
    rig.run(read_only);
    let records = before.len() - rig.stored(paths::PACKS).len();
    assert_eq!(
        rig.memory.environment.take_calls()["objects.get"],
        records as u64 + 2,
        "and the manifest's footer and frames"
    );
    assert!(rig.restores(&saved) && rig.memory.bucket.all_versions(VAULT) == before);
    assert_eq!(rig.try_run(MAINTAIN).status, RunStatus::Failed);
}

#[test]
fn footers_and_manifests_stand_in_for_each_other() {
    for kind in [PackKind::Manifest, PackKind::Data] {
        let rig = Rig::on(Memory::without_locks(1), tiny_steps());
        let saved = rig.backup("a", None, 0..8);
        for stored in rig
            .stored(paths::PACKS)
            .iter()
            .filter(|stored| paths::parse_pack(&stored.path).unwrap().0.kind() == Some(kind))
        {
            rig.memory
                .bucket
                .damage(&key(&stored.path), &stored.version, |bytes| bytes.truncate(bytes.len() - 9))
                .unwrap();
        }
        rig.memory.table.replace(Default::default());
        rig.run(RECOVER);
        rig.run_schedules(3);
        assert!(rig.restores(&saved));
    }
}

#[test]
fn backups_go_on_during_a_recovery() {
    let rig = Rig::new();
    let mut saved = vec![rig.backup("a", None, 0..8)];
    let mut recovery = rig.schedule("recover");
    while let Some(shards) = recovery.plan() {
        saved.push(rig.backup("a", saved.last(), 0..8 + saved.len() as u32));
        recovery.work(&shards);
    }
    assert_eq!(recovery.finish()["Failed"], 0.0);
    rig.run(MAINTAIN);
    rig.run(MAINTAIN);
    assert!(saved.len() > 5 && saved.iter().all(|saved| rig.restores(saved)));
}

#[test]
fn a_used_invitation_stays_used() {
    let rig = Rig::new();
    rig.admin(Invite {
        proof: Digest::of(b"code"),
        parcel: Bytes(vec![1]),
        lifetime: Seconds::days(1),
        name: None,
        uses: 1,
        group: None,
    });
    let enroll = |token: &str| {
        rig.call(Caller::Bearer("code"), Enroll { name: "a".to_owned(), token: Digest::of(token.as_bytes()) })
    };
    let host = enroll("c").unwrap().host;
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert_eq!((host.name.as_str(), &enroll("c").unwrap().host), ("a-2", &host));
    assert_eq!(enroll("d").unwrap_err().code, ErrorCode::Unauthorized);
}
