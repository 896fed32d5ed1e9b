//! What whoever may copy into a vault cannot do to it.

use holdfast_control::Caller;
use holdfast_protocol::api::*;
use holdfast_protocol::pack::{Checksum, PackWriter};
use holdfast_protocol::records::*;
use holdfast_protocol::*;

use crate::harness::*;

const COPIER: Caller = Caller::Bearer("copier");

fn replica() -> Rig {
    let rig = Rig::new();
    rig.admin(AddToken { name: "copier".to_owned(), role: Role::Copy, token: Digest::of(b"copier") });
    rig
}

fn begin(rig: &Rig, snapshot: SnapshotRef, time: Timestamp) -> Result<Option<CopyLease>, ApiError> {
    rig.call(
        COPIER,
        BeginCopy { snapshot, host_name: "a".to_owned(), time, order: None, imported: None, tags: None, through: None },
    )
}

fn another(saved: &Saved, id: u8) -> SnapshotRef {
    SnapshotRef { id: SnapshotId([id; 16]), ..saved.at }
}

/// Uploads a pack whose first four frames are junk.
fn send_junk(rig: &Rig, lease: CopyLease, pack: PackId, carries_for: Option<PackId>) -> Result<(), ApiError> {
    let generation = if carries_for.is_some() { 0 } else { lease.generation };
    let mut writer = PackWriter::new(pack, generation);
    for frame in 0..4 {
        writer.add(frame, Some(&sealed()), vec![9; 1000], Vec::new());
    }
    let bytes = writer.finish().into_bytes();
    let upload = Upload { pack, length: bytes.len() as u64, checksum: Checksum::of(&bytes) };
    let signed = rig.call(COPIER, SignCopy { lease: lease.id, upload, carries_for, members: Vec::new() })?;
    rig.memory.bucket.put_signed(&signed, &bytes).unwrap();
    Ok(())
}

fn checkpoint(rig: &Rig, lease: CopyLease, packs: Vec<PackId>, commit: Option<Contents>) -> Progress {
    rig.call(COPIER, CheckpointCopy(Checkpoint { lease: lease.id, number: 0, packs, commit })).unwrap()
}

#[test]
fn a_copy_replaces_no_frame_even_through_a_recovery() {
    let rig = replica();
    let saved = rig.backup("a", None, 0..2);
    let (pack, lease) = (saved.files[&0].pack, begin(&rig, another(&saved, 1), rig.now()).unwrap().unwrap());
    assert_eq!(send_junk(&rig, lease, pack, None).unwrap_err().code, ErrorCode::Conflict);
    let under_way = rig.begin("b", None).new_pack_id(PackKind::Data);
    assert_eq!(send_junk(&rig, lease, under_way, None).unwrap_err().code, ErrorCode::Conflict);

    let carrier = PackId::new(lease.id, PackKind::Data, 1).unwrap();
    send_junk(&rig, lease, carrier, Some(pack)).unwrap();
    assert_eq!(checkpoint(&rig, lease, vec![carrier], None), Progress::Accepted);
    assert_eq!(rig.admin(Locate { packs: vec![pack] })[0].as_ref().unwrap().frames.len(), 4);
    assert!(rig.restores(&saved));
    rig.run_schedules(14);
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert!(rig.restores(&saved));
    rig.assert_locked(&saved);
}

#[test]
fn a_pack_that_is_locked_ahead_takes_more_frames_and_keeps_its_lock() {
    let rig = replica();
    let saved = rig.backup("a", None, 0..2);
    rig.run_schedules(3);
    let (pack, lease) = (saved.files[&0].pack, begin(&rig, another(&saved, 1), rig.now()).unwrap().unwrap());
    let carrier = PackId::new(lease.id, PackKind::Data, 1).unwrap();
    send_junk(&rig, lease, carrier, Some(pack)).unwrap();
    assert_eq!(checkpoint(&rig, lease, vec![carrier], None), Progress::Accepted);
    assert_eq!(rig.admin(Locate { packs: vec![pack] })[0].as_ref().unwrap().frames.len(), 4);
    let versions = rig.memory.bucket.all_versions(VAULT).into_iter();
    let own = versions.filter(|(stored, _)| stored.path.contains(&pack.to_string()));
    let locks = Vec::from_iter(own.filter_map(|(_, until)| until));
    assert!(matches!(locks[..], [old, new] if old == new && old > rig.now() + Seconds::days(12)), "{locks:?}");
}

#[test]
fn a_copy_takes_neither_a_snapshots_id_nor_its_place_in_the_policy() {
    let rig = replica();
    rig.memory.environment.advance(Seconds::hours(12));
    let saved = rig.backup("a", None, 0..2);
    let contents = rig.listed(&saved).unwrap().snapshot.contents;
    for host in [saved.at.host, HostId([5; 8])] {
        assert!(begin(&rig, SnapshotRef { host, ..saved.at }, rig.now()).unwrap().is_none());
    }
    assert!(begin(&rig, another(&saved, 1), rig.now() + Seconds::days(2)).is_err());

    // One is dated before the true snapshot, as the first of its day, and two after it.
    let time = rig.now();
    for (id, time) in [(1, time - Seconds::hours(1)), (2, time + Seconds(1)), (3, time + Seconds(2))] {
        rig.memory.environment.advance(Seconds(5));
        let lease = begin(&rig, another(&saved, id), time).unwrap().unwrap();
        assert_eq!(checkpoint(&rig, lease, Vec::new(), Some(contents.clone())), Progress::Committed { time });
    }
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    rig.run_schedules(24);
    let kept: Vec<_> = rig.snapshots().iter().map(ListedSnapshot::reference).collect();
    assert_eq!(kept, [another(&saved, 1), saved.at, another(&saved, 3)]);
    // Only the log still knows of the one that expired.
    assert!(begin(&rig, another(&saved, 2), time).unwrap().is_none());
}

#[test]
fn a_replica_takes_only_a_later_keyring_that_is_signed_and_has_all_its_keys() {
    let rig = replica();
    let offer = |keyring| rig.call(COPIER, OfferKeyring { keyring }).map(|offered| offered.current).ok();
    rig.admin(SetKeyring { keyring: signed_keyring(1, &[1], 1) });
    assert_eq!(offer(signed_keyring(4, &[1, 2], 1)), Some(true));
    let mut altered = signed_keyring(5, &[1, 2], 1);
    altered.by_passphrase.ciphertext.0[0] ^= 1;
    for forged in [
        keyring(5),
        altered,
        signed_keyring(5, &[1, 2], 2),
        signed_keyring(5, &[1, 3], 1),
        signed_keyring(3, &[1, 2, 3], 1),
    ] {
        assert_eq!(offer(forged), None);
    }
    for stale in [signed_keyring(3, &[1, 2], 1), signed_keyring(5, &[1], 1)] {
        assert_eq!(offer(stale), Some(false));
    }
    assert_eq!(rig.admin(GetKeyring {}), signed_keyring(4, &[1, 2], 1));
}

#[test]
fn a_replica_has_its_policy_however_early_its_creation_is_cut_off() {
    let policy = policy::Policy { yearly: Seconds::days(3650), ..Default::default() };
    let create = CreateVault { policy: Some(policy.clone()), ..creation() };
    let mut cut_off = 0;
    for seed in 0..40 {
        let memory = holdfast_memory::Memory::new(seed);
        let rig = Rig { control: holdfast_control::Control::new(memory.ports(), tiny_steps()), memory };
        rig.memory.environment.set_faults(holdfast_memory::Faults { throttled: 0.5, ..Default::default() });
        let reply = rig.control.call(VAULT, CreateVault::NAME, Caller::Owner, &serde_json::to_vec(&create).unwrap());
        rig.memory.environment.set_faults(Default::default());
        if let Ok(found) = rig.call(Caller::Owner, GetPolicy { host: None }) {
            assert_eq!(found.policy, policy);
            cut_off += u32::from(reply.is_err());
            rig.admin(create.clone());
            rig.memory.table.replace(Default::default());
            rig.run(RECOVER);
            assert_eq!(rig.admin(GetPolicy { host: None }).policy, policy);
        }
    }
    assert!(cut_off > 0);
}

#[test]
fn a_copy_adds_holds_and_ends_none() {
    let rig = replica();
    let [own, adopted, copied, trashed] = [0, 1, 2, 3].map(|file| rig.backup("a", None, [file]));
    rig.admin(Hold { snapshots: vec![own.at], held: true });
    rig.forget(&trashed);
    let snapshots = vec![own.at, adopted.at, copied.at, trashed.at];
    assert!((0..9).any(|_| rig.call(COPIER, HoldCopies { snapshots: snapshots.clone() }).unwrap().done));
    rig.admin(Hold { snapshots: vec![adopted.at], held: true });
    assert_eq!(rig.refusal(COPIER, Hold { snapshots, held: false }), ErrorCode::Forbidden);
    assert_eq!(rig.refusal(COPIER, HoldCopies { snapshots: vec![another(&own, 1)] }), ErrorCode::NotFound);

    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    rig.run_schedules(10);
    assert!(rig.snapshots().iter().all(|listed| listed.held && listed.trashed.is_none()));
    assert_eq!(Vec::from_iter(rig.snapshots().iter().map(|listed| listed.held_by_copy)), [false, false, true, true]);
    rig.assert_locked(&trashed);
}
