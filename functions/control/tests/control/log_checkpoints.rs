//! A long log: its checkpoints, what a recovery replays of it, and how much of it `maintain` audits.

use holdfast_control::ports::{ListedVersion, Objects};
use holdfast_control::{Caller, Options};
use holdfast_memory::Memory;
use holdfast_protocol::api::*;
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::{Entry, Event, LogCheckpoint};
use holdfast_protocol::*;

use crate::harness::*;

const STRETCH: usize = 4;

/// A vault with a revoked token, a held snapshot and eight that are long gone. Checkpoints cover all but the newest
/// entries.
fn with_history() -> (Rig, Saved) {
    let rig = Rig::on(Memory::without_locks(1), Options { entries_per_checkpoint: STRETCH, ..Options::default() });
    let held = rig.backup("b", None, 0..4);
    rig.admin(AddToken { name: "leaver".to_owned(), role: Role::Admin, token: Digest::of(b"leaver") });
    rig.admin(RevokeTokens { name: "leaver".to_owned() });
    rig.admin(Hold { snapshots: vec![held.at], held: true });
    for file in 10..18 {
        rig.forget(&rig.backup("a", None, [file]));
    }
    rig.wait(9);
    rig.run(MAINTAIN);
    assert_eq!(rig.stored(paths::SNAPSHOTS).len(), 1);
    assert_eq!(rig.stored(paths::LOG_CHECKPOINTS).len(), rig.stored(paths::LOG).len() / STRETCH);
    (rig, held)
}

fn log(rig: &Rig) -> Vec<Entry> {
    rig.admin(ReadLog { after: None }).entries
}

fn read(rig: &Rig, stored: &ListedVersion) -> Vec<u8> {
    rig.memory.bucket.get(&key(&stored.path), &stored.version, None).unwrap()
}

/// Loses the catalog, checks that a recovery brings all back, and returns how many reads that took.
fn recover(rig: &Rig, held: &Saved) -> u64 {
    let before = log(rig);
    rig.memory.table.replace(Default::default());
    rig.memory.environment.take_calls();
    assert!(!rig.run(RECOVER).found_damage());
    let reads = rig.memory.environment.take_calls()["objects.get"];
    assert_eq!(log(rig), before);
    assert_eq!(rig.refusal(Caller::Bearer("leaver"), GetVault {}), ErrorCode::Unauthorized);
    assert!(rig.snapshots().len() == 1 && rig.listed(held).unwrap().held && rig.restores(held));
    reads
}

#[test]
fn a_recovery_reads_checkpoints_in_place_of_entries_and_does_without_them() {
    let (rig, held) = with_history();
    let checkpoints = rig.stored(paths::LOG_CHECKPOINTS);
    let with_all = recover(&rig, &held);

    let [damaged, lost, ..] = &checkpoints[..] else { panic!("too few checkpoints") };
    rig.memory.bucket.damage(&key(&damaged.path), &damaged.version, |bytes| bytes[20] ^= 1).unwrap();
    assert_eq!(recover(&rig, &held), with_all + STRETCH as u64);
    rig.memory.bucket.lose(&key(&lost.path), &lost.version);
    assert_eq!(recover(&rig, &held), with_all + 2 * STRETCH as u64 - 1);
}

#[test]
fn a_forged_checkpoint_neither_changes_nor_adds_an_entry() {
    let (rig, held) = with_history();
    for stored in rig.stored(paths::LOG_CHECKPOINTS) {
        let mut checkpoint = LogCheckpoint::from_bytes(&read(&rig, &stored)).unwrap();
        for entry in &mut checkpoint.entries {
            match &mut entry.event {
                Event::TokensRevoked { tokens, .. } => tokens[0].0[0] ^= 1,
                Event::Held { held, .. } => *held = false,
                _ => {}
            }
        }
        let planted = Event::Forgotten { snapshots: vec![held.at] };
        checkpoint.entries.push(Entry::new(rig.now(), None, "owner", planted));
        rig.memory.bucket.overwrite(&key(&stored.path), Some(&checkpoint.to_bytes()));
    }

    recover(&rig, &held);

    assert!(rig.is_listed(&held));
}

#[test]
fn the_record_of_an_expunged_snapshot_stays_expunged_whenever_it_comes_back() {
    for rounds_before in [0, 1] {
        let rig = Rig::on(Memory::without_locks(1), Options { entries_per_checkpoint: 1, ..Options::default() });
        let gone = rig.backup("a", None, 0..4);
        let record = rig.stored(paths::SNAPSHOTS).remove(0);
        let bytes = read(&rig, &record);
        rig.forget(&gone);
        rig.run_schedules(20);
        assert_eq!(rig.stored(paths::SNAPSHOTS), []);
        rig.memory.table.replace(Default::default());

        let mut recovery = rig.schedule("recover");
        recovery.rounds(rounds_before);
        rig.memory.bucket.overwrite(&key(&record.path), Some(&bytes));

        assert_eq!(recovery.finish()["Failed"], 0.0);
        assert!(rig.snapshots().is_empty());
        rig.run(MAINTAIN);
        assert_eq!(rig.stored(paths::SNAPSHOTS), []);
    }
}

#[test]
fn the_audit_of_a_long_log_takes_a_share_of_the_old_entries_and_all_the_new() {
    // With no time to spare, a share is 250 entries.
    let options = Options { step_time: Seconds(0), entries_per_checkpoint: 10_000, ..Options::default() };
    let rig = Rig::on(Memory::without_locks(1), options);
    let log_something = |limit| {
        rig.admin(SetQuota {
            host: None,
            quota: Some(Quota { upload_bytes: Some(limit), snapshots: None, first_upload_bytes: None }),
        });
        rig.memory.environment.advance(Seconds(1));
    };
    let maintain = || rig.try_run(MAINTAIN).status;
    (0..600).for_each(log_something);
    assert_eq!(maintain(), RunStatus::Completed);

    let before = rig.memory.table.contents();
    log_something(0);
    let after = rig.memory.table.contents();
    rig.memory.table.replace(before);
    assert_eq!(maintain(), RunStatus::Failed, "a rollback is found at once");

    rig.memory.table.replace(after);
    let old = Entry::new(Timestamp(rig.now().0 - 30_500), None, "owner", Event::Created);
    rig.memory.bucket.overwrite(&key(&paths::log(&old)), Some(&old.to_bytes()));
    assert_eq!(
        [maintain(), maintain()],
        [RunStatus::Completed, RunStatus::Failed],
        "an old entry is found in its turn"
    );
}
