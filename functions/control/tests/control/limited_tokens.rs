use holdfast_control::Caller::Bearer;
use holdfast_protocol::api::ErrorCode::{Forbidden, NotFound, Unauthorized};
use holdfast_protocol::api::*;
use holdfast_protocol::pack::PackWriter;
use holdfast_protocol::records::{Contents, Sealed};
use holdfast_protocol::*;

use crate::harness::*;

const GROUP: GroupId = GroupId([1; 8]);

/// Commits a snapshot of one pack, in the scope that `scope` gives for its host.
fn back_up(rig: &Rig, host: &str, file: u32, scope: impl Fn(HostId) -> Scope) -> (SnapshotRef, PackId) {
    let mut backup = rig.begin(host, None);
    let sealed = Sealed { scope: scope(backup.lease.host.id), ..sealed() };
    let pack = backup.new_pack_id(PackKind::Data);
    let mut writer = PackWriter::new(pack, 0);
    writer.add(0, Some(&sealed), content(file), vec![chunk(file)]);
    backup.upload(pack, &writer.finish().into_bytes());
    backup.files.insert(file, Place { pack, frame: 0, slot: 0 });
    let contents = Contents { root: sealed, ..backup.contents() };
    (backup.commit_with(contents).unwrap().at, pack)
}

#[test]
fn a_limited_token_gets_only_what_its_key_opens_also_after_a_recovery() {
    let rig = Rig::new();
    let all = [
        back_up(&rig, "a", 1, |_| Scope::VAULT),
        back_up(&rig, "a", 2, |host| Scope { group: Some(GROUP), host: Some(host) }),
        back_up(&rig, "b", 3, |_| Reach::Group(GROUP).scope()),
        back_up(&rig, "b", 4, |_| Reach::Group(GroupId([2; 8])).scope()),
    ];
    let host = all[0].0.host;
    for (name, reach) in [("user", Reach::Host(host)), ("desk", Reach::Group(GROUP))] {
        rig.admin(AddToken { name: name.to_owned(), role: Role::Read(reach), token: Digest::of(name.as_bytes()) });
    }
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);

    for (name, allowed) in [("user", [false, true, false, false]), ("desk", [false, true, true, false])] {
        let who = Bearer(name);
        let (mut listed, mut after) = (Vec::new(), None);
        loop {
            let page = rig.call(who, ListSnapshots::new(None, after)).unwrap();
            listed.extend(page.snapshots.iter().map(ListedSnapshot::reference));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        assert_eq!(all.map(|(snapshot, _)| listed.contains(&snapshot)), allowed);

        let begin = |token, snapshot| rig.call(who, BeginTicket { token, snapshot, lifetime: Seconds(60), name: None });
        let token = Digest::of(format!("the ticket of {name}").as_bytes());
        begin(token, all[1].0).unwrap();
        assert_eq!(begin(Digest::default(), all[3].0).unwrap_err().code, NotFound);
        for ((_, pack), is_allowed) in all.into_iter().zip(allowed) {
            let grants = vec![Grant { pack, frames: Granted::Vault(vec![0]), keys: sealed() }];
            let refusals = [
                rig.call(who, Locate { packs: vec![pack] }).err(),
                rig.call(who, Thaw { packs: vec![pack], speed: None }).err(),
                rig.call(who, GrantPacks { ticket: TicketId::of(token), grants }).err(),
            ];
            assert_eq!(refusals.map(|error| error.map(|error| error.code)), [(!is_allowed).then_some(Forbidden); 3]);
        }
        for ((snapshot, _), is_allowed) in all.into_iter().zip(allowed) {
            let result = DrillResult { outcome: DrillOutcome::Passed, files: 1, bytes: 1, checked: false };
            let refusals = [
                rig.call(who, RecordSeriesDrill { snapshot, result }).err(),
                rig.call(who, RecordRead { snapshot, kind: ReadKind::Cat }).err(),
            ];
            assert_eq!(refusals.map(|error| error.map(|error| error.code)), [(!is_allowed).then_some(NotFound); 2]);
        }
        let refusals = [
            rig.refusal(who, GetKeyring {}),
            rig.refusal(who, ListKeyrings {}),
            rig.refusal(who, ReadFooter { pack: all[1].1 }),
            rig.refusal(who, GetGrowth {}),
            rig.refusal(who, OpenLease { parent: None }),
            rig.refusal(who, Forget { snapshots: vec![all[1].0] }),
        ];
        assert_eq!(refusals, [Forbidden; 6]);
    }
    rig.run(Task::Maintain { dry_run: false });
    assert!(rig.admin(GetStatus::default()).vault.census.is_some());
    // No host is in the group any more.
    for (name, expected) in [("user", vec![host]), ("desk", vec![])] {
        let seen = fleet::Fleet::gather(|call| rig.call(Bearer(name), call)).unwrap();
        assert_eq!(Vec::from_iter(seen.hosts.iter().map(|status| status.host.id)), expected);
        assert_eq!(seen.vault.census, None);
    }
    rig.admin(RevokeHost { host });
    assert_eq!(rig.refusal(Bearer("user"), GetVault {}), Unauthorized);
}
