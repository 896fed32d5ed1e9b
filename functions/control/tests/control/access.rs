use holdfast_control::Caller::{Bearer, Owner};
use holdfast_control::ports::Objects;
use holdfast_memory::Memory;
use holdfast_protocol::api::ErrorCode::{BadRequest, Conflict, OverQuota, Unauthorized, Unavailable};
use holdfast_protocol::api::*;
use holdfast_protocol::envelope::Record;
use holdfast_protocol::records::SealedKeyring;
use holdfast_protocol::*;

use crate::harness::*;

fn digest(token: &str) -> Digest {
    Digest::of(token.as_bytes())
}

fn invitation(code: &str, name: Option<&str>, uses: u32) -> Invite {
    let name = name.map(str::to_owned);
    Invite { proof: digest(code), parcel: Bytes(vec![1]), lifetime: Seconds::days(1), name, uses, group: None }
}

fn enroll(rig: &Rig, code: &str, token: &str) -> Result<Host, ErrorCode> {
    let call = Enroll { name: "new".to_owned(), token: digest(token) };
    rig.call(Bearer(code), call).map(|enrolled| enrolled.host).map_err(|error| error.code)
}

fn works(rig: &Rig, token: &str) -> bool {
    rig.call(Bearer(token), GetVault {}).inspect_err(|error| assert_eq!(error.code, Unauthorized)).is_ok()
}

fn lose_catalog(rig: &Rig) {
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
}

fn quarantine(rig: &Rig, host: HostId, since: Timestamp) -> u64 {
    let (mut frames, mut after) = (0, None);
    loop {
        let part = rig.admin(QuarantineUploads { host, since, after });
        (frames, after) = (frames + part.frames, part.next);
        if after.is_none() {
            return frames;
        }
    }
}

fn is_listed(rig: &Rig, saved: &Saved) -> bool {
    rig.listed(saved).is_some_and(|listed| listed.trashed.is_none())
}

#[test]
fn an_invitation_counts_its_uses_through_a_recovery() {
    let rig = Rig::new();
    for (name, uses) in [(None, 0), (None, MAX_INVITATION_USES + 1), (Some("a"), 2)] {
        assert_eq!(rig.refusal(Owner, invitation("bad", name, uses)), BadRequest);
    }
    rig.admin(invitation("code", None, 2));
    rig.admin(invitation("leaked", None, 9));
    rig.admin(RevokeInvitation { proof: digest("leaked") });
    let first = enroll(&rig, "code", "c").unwrap();
    lose_catalog(&rig);
    assert_eq!(enroll(&rig, "code", "c"), Ok(first));
    assert_eq!(enroll(&rig, "code", "d").unwrap().name, "new-2");
    assert_eq!([enroll(&rig, "code", "e"), enroll(&rig, "leaked", "e")], [Err(Unauthorized), Err(Unauthorized)]);
}

#[test]
fn a_machine_takes_neither_an_invited_name_nor_an_id() {
    let rig = Rig::new();
    rig.admin(invitation("named", Some("new"), 1));
    rig.admin(invitation("fleet", None, 2));
    let first = enroll(&rig, "fleet", "c").unwrap();
    assert_eq!(enroll(&rig, "named", "d"), Err(Conflict));
    let second = rig.call(Bearer("fleet"), Enroll { name: first.id.to_string(), token: digest("e") }).unwrap();
    assert_eq!(second.host.name, format!("{}-2", first.id));
}

#[test]
fn revoking_a_host_ends_its_lease_and_every_way_back() {
    let rig = Rig::new();
    let mut backup = rig.begin("a", None);
    backup.add(0..2);
    let (host, lease) = (backup.lease.host.id, backup.lease.id);
    rig.admin(invitation("earlier", Some("a"), 1));
    let revoked = rig.admin(RevokeHost { host });
    assert_eq!(rig.admin(RevokeHost { host }), revoked);
    assert_eq!(backup.checkpoint(None).unwrap_err().code, Unauthorized);
    assert_eq!(enroll(&rig, "earlier", "c"), Err(Unauthorized));
    assert_eq!(rig.refusal(Owner, AddHost { name: "a".to_owned(), token: digest("a") }), Unauthorized);

    rig.admin(invitation("later", Some("a"), 1));
    assert_eq!(enroll(&rig, "later", "c").unwrap().id, host);
    assert_eq!(rig.refusal(Bearer("c"), Lookup { lease, chunks: Vec::new() }), ErrorCode::LeaseEnded);
    lose_catalog(&rig);
    assert_eq!(["a", "b", "c"].map(|token| works(&rig, token)), [false, true, true]);
}

#[test]
fn revocations_survive_a_rollback_and_hold_while_the_log_is_read() {
    let rig = Rig::new();
    let (host, before) = (rig.backup("a", None, 0..1).at.host, rig.memory.table.contents());
    rig.admin(AddToken { name: "leaver".to_owned(), role: Role::Admin, token: digest("t") });
    // The revocation must lie beyond the first page of the listing.
    for limit in 0..1000 {
        rig.admin(SetQuota {
            host: None,
            quota: Some(Quota { upload_bytes: Some(limit), snapshots: None, first_upload_bytes: None }),
        });
    }
    rig.admin(RevokeTokens { name: "leaver".to_owned() });
    rig.admin(RevokeHost { host });
    rig.memory.table.replace(before);

    let (mut recovery, mut held_off) = (rig.schedule("recover"), false);
    for mut state in recovery.plan().unwrap() {
        while let mut output = rig.control.step("recover.work", state).unwrap()
            && output["more"] == true
        {
            let refusal = rig.control.call(VAULT, GetVault::NAME, Bearer("t"), b"{}").unwrap_err();
            (held_off, state) = (held_off || refusal.code == Unavailable, output["state"].take());
        }
    }
    assert!(held_off && recovery.finish()["Failed"] == 0.0);
    assert_eq!(["a", "b", "t"].map(|token| works(&rig, token)), [false, true, false]);
    let again = AddToken { name: "leaver".to_owned(), role: Role::Admin, token: digest("t") };
    assert_eq!(rig.refusal(Owner, again), Conflict);
}

#[test]
fn a_revoked_host_keeps_everything_and_a_retired_one_until_its_day() {
    let rig = Rig::new();
    let saved = [0, 1, 2].map(|file| rig.backup("a", None, [file]));
    let host = saved[0].at.host;
    rig.admin(RevokeHost { host });
    lose_catalog(&rig);
    rig.wait(3);
    assert_eq!(rig.run(MAINTAIN).totals.snapshots_expired, 0);

    rig.admin(Hold { snapshots: vec![saved[1].at], held: true });
    rig.admin(RetireHost { host, until: rig.now() + Seconds::days(3) });
    lose_catalog(&rig);
    rig.run_schedules(2);
    assert!(saved.iter().all(|saved| is_listed(&rig, saved) && rig.restores(saved)));
    rig.run_schedules(2);
    assert_eq!(saved.each_ref().map(|saved| is_listed(&rig, saved)), [false, true, false]);
}

#[test]
fn an_invitation_for_a_host_ends_its_earlier_tokens() {
    let rig = Rig::new();
    let before = rig.memory.table.contents();
    rig.admin(invitation("earlier", Some("a"), 1));
    rig.admin(invitation("later", Some("a"), 1));
    assert!(works(&rig, "a"));
    let host = enroll(&rig, "later", "c").unwrap();
    for catalog in [rig.memory.table.contents(), before, Default::default()] {
        rig.memory.table.replace(catalog);
        rig.run(RECOVER);
        assert_eq!(["a", "b", "c"].map(|token| works(&rig, token)), [false, true, true]);
        assert_eq!(enroll(&rig, "later", "c").as_ref(), Ok(&host));
        assert_eq!(enroll(&rig, "earlier", "d"), Err(Unauthorized));
    }
}

#[test]
fn a_freeze_keeps_the_trash_too_and_outlasts_a_new_enrolment() {
    let rig = Rig::new();
    let [_, thinned, trashed, forgotten] = [0, 1, 2, 3].map(|file| rig.backup("a", None, [file]));
    let host = thinned.at.host;
    rig.forget(&trashed);
    rig.admin(RevokeHost { host });
    rig.forget(&forgotten);
    assert_eq!(rig.refusal(Owner, UnfreezeHost { host }), Conflict);
    rig.admin(invitation("code", Some("a"), 1));
    enroll(&rig, "code", "c").unwrap();
    let [later, _] = [4, 5].map(|file| rig.backup("c", None, [file]));
    lose_catalog(&rig);
    rig.run_schedules(14);
    assert!(is_listed(&rig, &thinned) && rig.restores(&trashed));
    assert!(!is_listed(&rig, &later) && rig.listed(&forgotten).is_none());

    assert_eq!(rig.admin(UnfreezeHost { host }).frozen, None);
    lose_catalog(&rig);
    rig.run_schedules(1);
    assert!(!is_listed(&rig, &thinned) && rig.listed(&trashed).is_none());
}

#[test]
fn a_retired_host_that_enrols_again_keeps_its_snapshots_until_their_day() {
    let rig = Rig::new();
    let [first, second, _] = [0, 1, 2].map(|file| rig.backup("a", None, [file]));
    rig.admin(RetireHost { host: first.at.host, until: rig.now() + Seconds::days(5) });
    rig.admin(AddHost { name: "a".to_owned(), token: digest("c") });
    rig.run_schedules(4);
    assert!(is_listed(&rig, &second));
    rig.run_schedules(2);
    assert!(is_listed(&rig, &first) && !is_listed(&rig, &second));
}

#[test]
fn a_revoked_hosts_recent_frames_are_withheld_but_are_not_damage() {
    for recovered_first in [false, true] {
        let rig = Rig::new();
        rig.backup("a", None, 0..2);
        rig.wait(1);
        let since = rig.now();
        let (recent, inheriting) = (rig.backup("a", None, 2..8), rig.backup("b", None, 7..10));
        if recovered_first {
            lose_catalog(&rig);
        }
        rig.admin(RevokeHost { host: recent.at.host });
        assert_eq!(quarantine(&rig, recent.at.host, since), 6);
        lose_catalog(&rig);

        let backup = rig.begin("b", Some(&inheriting));
        assert_eq!([0, 2, 7, 8].map(|file| backup.lookup(file).is_some()), [true, false, false, true]);
        assert!(backup.lease.quarantined.contains(inheriting.files[&7].frame_ref()));
        assert!(!rig.run(VERIFY).found_damage() && rig.restores(&recent));
        rig.admin(ClearDamage { frames: recent.files.values().map(|place| place.frame_ref()).collect() });
        assert!(rig.begin("b", None).lease.quarantined.is_empty());
        lose_catalog(&rig);
        assert_eq!(rig.begin("b", None).lookup(2), Some(recent.files[&2]));
    }
}

#[test]
fn a_suspect_pack_that_goes_missing_is_noticed() {
    let rig = Rig::on(Memory::without_locks(1), tiny_steps());
    let saved = rig.backup("a", None, 0..1);
    rig.forget(&saved);
    assert_eq!(quarantine(&rig, saved.at.host, Timestamp(0)), 1);
    let pack = rig.stored(&paths::pack(saved.files[&0].pack, 0)).remove(0);
    rig.memory.bucket.delete(&key(&pack.path), &pack.version).unwrap();
    assert_eq!(rig.refusal(Owner, Undelete { snapshot: saved.at }), ErrorCode::Damaged);
}

#[test]
fn the_upload_quota_is_for_each_host_and_each_day() {
    let rig = Rig::new();
    rig.admin(SetQuota {
        host: None,
        quota: Some(Quota { upload_bytes: Some(100), snapshots: None, first_upload_bytes: None }),
    });
    lose_catalog(&rig);
    let (mut a, mut b) = (rig.begin("a", None), rig.begin("b", None));
    let (first, second, other) =
        (a.new_pack_id(PackKind::Data), a.new_pack_id(PackKind::Data), b.new_pack_id(PackKind::Data));
    // A pack that is signed again is not counted again.
    (0..2).for_each(|_| drop(a.sign(first, &[0; 60]).unwrap()));
    assert_eq!(a.sign(second, &[0; 41]).unwrap_err().code, OverQuota);
    b.sign(other, &[0; 100]).unwrap();
    assert_eq!(rig.admin(GetQuota { host: Some(a.lease.host.id) }).used_upload_bytes, 60);
    rig.wait(1);
    a.sign(second, &[0; 100]).unwrap();

    rig.admin(SetQuota { host: Some(b.lease.host.id), quota: Some(Quota::default()) });
    b.add(0..4);
    let packs = b.packs.clone();
    b.checkpoint(None).unwrap();
    rig.admin(SetQuota { host: Some(b.lease.host.id), quota: None });
    b.packs = packs;
    assert_eq!(b.checkpoint(None).unwrap_err().code, OverQuota, "each checkpoint would store another manifest");
}

#[test]
fn the_snapshot_quota_binds_leases_that_were_open_already() {
    let rig = Rig::new();
    rig.admin(SetQuota {
        host: None,
        quota: Some(Quota { upload_bytes: None, snapshots: Some(1), first_upload_bytes: None }),
    });
    let mut late = rig.begin("a", None);
    late.add(0..1);
    rig.backup("a", None, 1..2);
    assert_eq!(late.commit().err().unwrap().code, OverQuota);
    assert_eq!(rig.refusal(Bearer("a"), OpenLease { parent: None }), OverQuota);
    assert_eq!(rig.stored(paths::SNAPSHOTS).len(), 1);
    rig.wait(1);
    rig.backup("a", None, 1..2);
}

#[test]
fn a_catalog_that_is_behind_does_not_replace_a_keyring() {
    let rig = Rig::new();
    let before = rig.memory.table.contents();
    rig.admin(SetKeyring { keyring: keyring(1) });
    rig.admin(SetKeyring { keyring: keyring(1) });
    rig.memory.table.replace(before);
    let mut other = keyring(1);
    other.by_passphrase.stretch.passes += 1;
    assert_eq!(rig.refusal(Owner, SetKeyring { keyring: other }), Conflict);
    assert_eq!(rig.admin(GetKeyring {}), keyring(1));
}

#[test]
fn no_token_or_host_passes_for_another_actor() {
    let rig = Rig::new();
    for name in ["owner", " Owner ", "maintain", "ingest", "copy", "ticket 0123abcd"] {
        let token = digest("new");
        assert_eq!(rig.refusal(Owner, AddToken { name: name.to_owned(), role: Role::Admin, token }), BadRequest);
        assert_eq!(rig.refusal(Owner, AddHost { name: name.to_owned(), token }), BadRequest);
        assert_eq!(rig.refusal(Owner, invitation("code", Some(name), 1)), BadRequest);
    }
    rig.admin(AddHost { name: "ticket office".to_owned(), token: digest("office") });
    rig.admin(invitation("code", None, 1));
    let enrolled = rig.call(Bearer("code"), Enroll { name: "ingest".to_owned(), token: digest("new") });
    assert_eq!(enrolled.unwrap().host.name, "ingest-2");
}

#[test]
fn only_a_key_holder_stores_a_keyring() {
    let rig = Rig::new();
    rig.admin(SetKeyring { keyring: signed_keyring(1, &[1, 2], 1) });
    let renumbered = SealedKeyring { serial: 2, ..signed_keyring(1, &[1, 2], 1) };
    for keyring in [
        keyring(2),
        renumbered,
        signed_keyring(2, &[1, 2], 2),
        signed_keyring(2, &[1], 1),
        signed_keyring(2, &[1, 3], 1),
    ] {
        assert_eq!(rig.refusal(Owner, SetKeyring { keyring }), Conflict);
    }
    let edits: [fn(&mut SealedKeyring); 8] = [
        |keyring| keyring.by_passphrase.stretch.passes += 1,
        |keyring| keyring.by_passphrase.stretch.salt.0[0] ^= 1,
        |keyring| keyring.by_recovery_key.key += 1,
        |keyring| keyring.by_recovery_key.enc.0[0] ^= 1,
        |keyring| keyring.by_recovery_key.ciphertext.0[0] ^= 1,
        |keyring| keyring.notice.as_mut().unwrap().parcel.0[0] ^= 1,
        |keyring| keyring.notice.as_mut().unwrap().keys.truncate(2),
        |keyring| {
            keyring.by_passphrase.ciphertext.0[0] ^= 1;
            keyring.notice.as_mut().unwrap().keyring = keyring.digest();
        },
    ];
    for edit in edits {
        let mut keyring = signed_keyring(2, &[1, 2, 3], 1);
        edit(&mut keyring);
        assert_eq!(rig.refusal(Owner, SetKeyring { keyring }), Conflict);
    }
    rig.admin(SetKeyring { keyring: signed_keyring(2, &[1, 2, 3], 1) });
}

#[test]
fn a_planted_keyring_does_not_push_out_the_true_one() {
    for planted in [keyring(2), signed_keyring(2, &[1], 2)] {
        let rig = Rig::new();
        rig.admin(SetKeyring { keyring: signed_keyring(1, &[1], 1) });
        rig.memory.bucket.overwrite(&key(&paths::keyring(2)), Some(planted.to_bytes().as_slice()));
        lose_catalog(&rig);
        rig.run_schedules(14);
        let lock_of_first = || {
            let mut everything = rig.memory.bucket.all_versions(VAULT).into_iter();
            everything.find(|(stored, _)| stored.path == paths::keyring(1)).and_then(|(_, until)| until)
        };
        assert!(lock_of_first() >= Some(rig.now() + LOCK));

        rig.admin(SetKeyring { keyring: signed_keyring(3, &[1], 1) });
        rig.run_schedules(14);
        assert_eq!(lock_of_first(), None);
    }
}
