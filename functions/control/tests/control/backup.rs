use holdfast_control::ports::Workflow;
use holdfast_control::{Caller, Control, Options};
use holdfast_memory::Memory;
use holdfast_protocol::api::*;
use holdfast_protocol::*;

use crate::harness::*;

#[test]
fn a_second_host_stores_nothing_twice_and_an_unchanged_backup_takes_five_transactions() {
    let rig = Rig::new();
    let first = rig.backup("a", None, 0..10);
    let other = rig.backup("b", None, 0..10);
    assert_eq!(first.files, other.files);
    rig.memory.environment.take_calls();
    let again = rig.backup("a", Some(&first), 0..10);
    let calls = rig.memory.environment.take_calls();
    assert_eq!((calls["catalog.transact"], calls["objects.put"], calls.get("objects.get")), (5, 1, None));
    assert!([first, other, again].iter().all(|saved| rig.restores(saved)));
}

#[test]
fn creating_is_repeatable_and_respects_the_buckets_limit() {
    let rig = Rig::new();
    rig.admin(creation());
    assert_eq!(rig.refusal(Caller::Owner, CreateVault { keyring: keyring(1), ..creation() }), ErrorCode::Conflict);
    rig.memory.table.replace(Default::default());
    assert_eq!(rig.refusal(Caller::Owner, creation()), ErrorCode::Conflict);
    let memory = Memory::new(1);
    let control = Control::new(memory.ports(), Options { max_lock: Some(Seconds::days(11)), ..tiny_steps() });
    assert_eq!(Rig { memory, control }.refusal(Caller::Owner, creation()), ErrorCode::BadRequest);
}

#[test]
fn a_backup_token_can_only_add() {
    let rig = Rig::new();
    let (saved, b) = (rig.backup("a", None, 0..2), Caller::Bearer("b"));
    let refusals = [
        rig.refusal(b, Forget { snapshots: vec![saved.at] }),
        rig.refusal(b, Undelete { snapshot: saved.at }),
        rig.refusal(b, Hold { snapshots: vec![saved.at], held: false }),
        rig.refusal(b, SetPolicy { host: None, policy: None }),
        rig.refusal(b, SetKeyring { keyring: keyring(1) }),
        rig.refusal(b, ListKeyrings {}),
        rig.refusal(b, ReadLog::default()),
        rig.refusal(b, StartRun { id: RunId::default(), task: RECOVER }),
        rig.refusal(b, ReportDamage { frames: FrameSet::default() }),
        rig.refusal(b, ReadSegment { segment: saved.segments[0] }),
        rig.refusal(b, ListSnapshots::new(Some(saved.at.host), None)),
    ];
    assert_eq!(refusals, [ErrorCode::Forbidden; 11]);
    assert!(!rig.begin("b", Some(&saved)).lease.parent_pinned);
    assert_eq!(rig.refusal(b, Abandon { lease: rig.begin("a", None).lease.id }), ErrorCode::LeaseEnded);
}

#[test]
fn bad_uploads_and_lists_are_refused_in_the_job() {
    let rig = Rig::new();
    let mut backup = rig.begin("a", None);
    let pack = backup.new_pack_id(PackKind::Data);
    backup.upload(pack, b"not a pack");
    assert_eq!(backup.sign(pack, b"other bytes").unwrap_err().code, ErrorCode::Conflict);
    assert_eq!(backup.checkpoint(None).unwrap_err().code, ErrorCode::Damaged);
    let manifest = backup.new_pack_id(PackKind::Manifest);
    assert_eq!(backup.sign(manifest, b"x").unwrap_err().code, ErrorCode::BadRequest);
    backup.files.insert(0, Place { pack, frame: 0, slot: 0 });
    assert_eq!(backup.commit().err().unwrap().code, ErrorCode::Damaged);
    assert!(rig.snapshots().is_empty());
}

#[test]
fn repeated_steps_of_ingest_list_one_snapshot_at_one_time() {
    let rig = Rig::new();
    rig.memory.scheduler.defer(true);
    let mut backup = rig.begin("a", None);
    backup.add(0..9);
    let poll = Poll { lease: backup.lease.id, number: 0 };
    let saved = backup.commit().unwrap();
    assert_eq!(rig.call(Caller::Bearer("a"), poll.clone()), Ok(Progress::Running));
    let [(Workflow::Ingest, state)] = &rig.memory.scheduler.take_started()[..] else { panic!() };
    for step in ["accept", "accept", "commit", "accept", "commit", "index", "index", "fail"] {
        rig.steps(&format!("ingest.{step}"), state.clone());
        rig.memory.environment.advance(Seconds(1));
    }
    let time = rig.listed(&saved).unwrap().snapshot.time;
    assert_eq!(rig.call(Caller::Bearer("a"), poll), Ok(Progress::Committed { time }));
    assert_eq!((rig.stored(paths::SNAPSHOTS).len(), rig.memory.table.contents().chunks.len()), (1, 9));
}

#[test]
fn work_finishes_a_job_from_any_stage_and_a_late_failure_leaves_it_committed() {
    for done in 0..=3 {
        let rig = Rig::new();
        rig.memory.scheduler.defer(true);
        let mut backup = rig.begin("a", None);
        backup.add(0..9);
        let poll = Poll { lease: backup.lease.id, number: 0 };
        let saved = backup.commit().unwrap();
        let (_, state) = rig.memory.scheduler.take_started().remove(0);
        for step in ["accept", "commit", "index"][..done].iter().chain(&["work", "work", "fail"]) {
            rig.steps(&format!("ingest.{step}"), state.clone());
        }
        let time = rig.listed(&saved).unwrap().snapshot.time;
        assert_eq!(rig.call(Caller::Bearer("a"), poll), Ok(Progress::Committed { time }));
        assert_eq!(rig.stored(paths::SNAPSHOTS).len(), 1);
        assert!(!rig.memory.table.contents().chunks.is_empty());
    }
}

#[test]
fn an_expired_lease_cannot_commit() {
    let rig = Rig::new();
    let mut backup = rig.begin("a", None);
    backup.add(0..2);
    let contents = backup.contents();
    backup.checkpoint(None).unwrap();
    rig.memory.scheduler.defer(true);
    backup.commit_with(contents).unwrap();
    rig.memory.scheduler.defer(false);
    rig.wait(8);
    assert_eq!(rig.run(MAINTAIN).totals.leases_expired, 1);
    rig.steps("ingest.commit", rig.memory.scheduler.take_started().remove(0).1);
    assert!(rig.snapshots().is_empty());
}

#[test]
fn a_backup_that_needs_many_leases_keeps_what_it_confirms() {
    let rig = Rig::new();
    let mut first = rig.begin("a", None);
    first.add(0..6);
    first.checkpoint(None).unwrap();
    let frames: FrameSet = first.files.values().map(|place| place.frame_ref()).collect();
    for _ in 0..4 {
        rig.run_schedules(5);
        let next = rig.begin("a", None);
        assert_eq!(next.call(Confirm { lease: next.lease.id, frames: frames.clone() }).unwrap(), frames);
    }
}

#[test]
fn a_newer_catalog_is_refused() {
    let rig = Rig::new();
    let mut contents = rig.memory.table.contents();
    contents.rows.values_mut().for_each(|row| row.body[0] += 100);
    rig.memory.table.replace(contents);
    assert_eq!(rig.refusal(Caller::Owner, GetVault {}), ErrorCode::NewerFormat);
}
