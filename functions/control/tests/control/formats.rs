//! What keeps a release that knows only the first format away from a snapshot of the second.

use holdfast_control::Caller;
use holdfast_protocol::api::*;
use holdfast_protocol::records::Contents;
use holdfast_protocol::*;

use crate::harness::*;

fn backup_in(rig: &Rig, host: &str, format: Format) -> Result<Saved, ApiError> {
    let mut backup = rig.begin(host, None);
    backup.add(0..2);
    let contents = Contents { format, ..backup.contents() };
    backup.commit_with(contents)
}

/// Lists every page as the first release does, which says nothing of formats.
fn list_as_first_release(rig: &Rig, caller: Caller) -> Result<usize, ApiError> {
    let (mut count, mut after) = (0, None);
    loop {
        let body = serde_json::json!({"host": null, "after": after}).to_string();
        let reply = rig.control.call(VAULT, ListSnapshots::NAME, caller, body.as_bytes())?;
        let page: SnapshotPage = serde_json::from_slice(&reply).unwrap();
        count += page.snapshots.len();
        after = page.next;
        if after.is_none() {
            return Ok(count);
        }
    }
}

#[test]
fn a_caller_that_cannot_read_a_snapshot_is_told_so_and_not_shown_the_rest() {
    let rig = Rig::new();
    backup_in(&rig, "a", Format::FIRST).unwrap();
    assert_eq!(list_as_first_release(&rig, Caller::Owner), Ok(1));
    backup_in(&rig, "b", Format::SECOND).unwrap();
    let refusal = list_as_first_release(&rig, Caller::Owner).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::NewerFormat);
    assert!(refusal.message.contains("format version 2") && refusal.message.contains("upgrade"));
    assert_eq!(list_as_first_release(&rig, Caller::Bearer("a")), Ok(1));
    assert_eq!(rig.snapshots().len(), 2);
    assert_eq!(backup_in(&rig, "a", Format(3)).err().unwrap().code, ErrorCode::BadRequest);
}

#[test]
fn only_a_snapshot_of_the_second_format_has_a_later_version_in_its_record_and_its_row() {
    let rig = Rig::new();
    let later_rows = || rig.memory.table.contents().rows.values().filter(|row| row.body[0] == 3).count();
    let version_in_record = |saved: &Saved| {
        let path = paths::snapshot(saved.at.id);
        let version = rig.stored(&path).remove(0).version;
        rig.memory.ports().objects.get(&key(&path), &version, None).unwrap()[5]
    };
    let first = backup_in(&rig, "a", Format::FIRST).unwrap();
    assert_eq!((version_in_record(&first), later_rows()), (1, 0));
    let second = backup_in(&rig, "a", Format::SECOND).unwrap();
    assert_eq!((version_in_record(&second), later_rows()), (2, 1));

    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert_eq!(rig.listed(&second).unwrap().snapshot.contents.format, Format::SECOND);
    assert_eq!(later_rows(), 1);
}
