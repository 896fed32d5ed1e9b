//! Groups and their settings, moves, and what the control plane does with pushed jobs.

use aws_lc_rs::signature::Ed25519KeyPair;
use holdfast_control::Caller::{Bearer, Owner};
use holdfast_memory::{Faults, Memory};
use holdfast_protocol::api::ErrorCode::{Conflict, Forbidden, OverQuota};
use holdfast_protocol::api::*;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::pushed::{Audience, JobSet, JobsVersion, Placement};
use holdfast_protocol::records::SealedKeyring;
use holdfast_protocol::*;

use crate::harness::*;

/// The seeds of the vault's signing key, and of another.
const KEY_HOLDER: u8 = 1;
const STRANGER: u8 = 2;

fn signed_rig(seed: u64) -> Rig {
    let id = KeyringId::of(signed_keyring(0, &[1], KEY_HOLDER).notice.unwrap().signer);
    let keyring = sign_keyring(SealedKeyring { id, ..keyring(0) }, &[1], KEY_HOLDER);
    Rig::created_by(Memory::new(seed), tiny_steps(), CreateVault { keyring, ..creation() })
}

fn sign(seed: u8, message: &[u8]) -> Array<64> {
    Array(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap().sign(message).as_ref().try_into().unwrap())
}

fn later(rig: &Rig) -> Timestamp {
    rig.memory.environment.advance(Seconds(1));
    rig.now()
}

fn hosts(rig: &Rig) -> Vec<HostJobs> {
    let mut page = rig.admin(ListHostJobs::default());
    let mut all = page.hosts;
    while page.next.is_some() {
        page = rig.admin(ListHostJobs { after: page.next });
        all.extend(page.hosts);
    }
    all
}

fn host(rig: &Rig, name: &str) -> HostInfo {
    hosts(rig).into_iter().find(|found| found.host.name == name).unwrap().host
}

fn group(rig: &Rig, name: &str) -> Group {
    rig.admin(CreateGroup { name: name.to_owned() })
}

fn keeping(days: u64) -> Policy {
    let off = Seconds(0);
    Policy { all: Seconds::days(days), daily: off, weekly: off, monthly: off, ..Policy::default() }
}

fn group_keeping(rig: &Rig, name: &str, days: u64) -> Group {
    let group = group(rig, name);
    rig.admin(SetGroup { group: group.id, setting: GroupSetting::Policy(Some(keeping(days))) });
    group
}

fn move_of(rig: &Rig, name: &str, to: Option<&Group>, signer: u8) -> MoveHost {
    let (host, group) = (host(rig, name).host(), to.cloned());
    let mut placement = Placement { host, group, issued: later(rig), group_jobs: None, signature: Array([0; 64]) };
    placement.signature = sign(signer, &placement.message(VAULT));
    MoveHost { placement, may_thin: false }
}

/// Returns whether the host was left with a policy of its own.
fn move_host(rig: &Rig, name: &str, to: Option<&Group>) -> bool {
    rig.admin(move_of(rig, name, to, KEY_HOLDER)).kept_policy
}

fn push_of(audience: &Audience, issued: Timestamp, signer: u8) -> PushJobs {
    let version = JobsVersion { number: 1, issued };
    let (salt, ciphertext) = (Array([1; 32]), Bytes(vec![2; 40]));
    let mut jobs = JobSet { audience: audience.clone(), version, salt, ciphertext, signature: Array([0; 64]) };
    jobs.signature = sign(signer, &jobs.message(VAULT));
    PushJobs { jobs }
}

fn policy_of(rig: &Rig, name: &str) -> PolicyInForce {
    rig.admin(GetPolicy { host: Some(host(rig, name).id) })
}

fn invite(rig: &Rig, code: &str, name: Option<&str>, group: &Group) {
    let (proof, name) = (Digest::of(code.as_bytes()), name.map(str::to_owned));
    rig.admin(Invite {
        proof,
        parcel: Bytes(vec![1]),
        lifetime: Seconds::days(1),
        name,
        uses: 1,
        group: Some(group.id),
    });
}

fn enroll(rig: &Rig, code: &str, name: &str) -> Result<Enrolled, ApiError> {
    rig.call(Bearer(code), Enroll { name: name.to_owned(), token: Digest::of(format!("token {code}").as_bytes()) })
}

fn uploading(bytes: u64) -> Quota {
    Quota { upload_bytes: Some(bytes), ..Quota::default() }
}

#[test]
fn a_host_overrules_its_group_and_that_the_vault() {
    let rig = signed_rig(1);
    let laptops = group_keeping(&rig, "laptops", 5);
    assert_eq!(group(&rig, "laptops"), laptops);
    rig.admin(SetGroup { group: laptops.id, setting: GroupSetting::Quota(Some(uploading(100))) });
    assert!(!move_host(&rig, "a", Some(&laptops)), "it has no snapshot to lose");
    let expected = PolicyInForce { policy: keeping(5), inherited: false, group: Some("laptops".to_owned()) };
    assert_eq!(policy_of(&rig, "a"), expected);
    assert!(policy_of(&rig, "b").inherited);

    let upload = |name| {
        let mut backup = rig.begin(name, None);
        let pack = backup.new_pack_id(PackKind::Data);
        backup.sign(pack, &[0; 101]).err().map(|error| error.code)
    };
    assert_eq!([upload("a"), upload("b")], [Some(OverQuota), None]);
    let a = Some(host(&rig, "a").id);
    rig.admin(SetQuota { host: a, quota: Some(Quota::default()) });
    assert_eq!(upload("a"), None);
    rig.admin(SetPolicy { host: a, policy: Some(keeping(7)) });
    assert_eq!(policy_of(&rig, "a"), PolicyInForce { policy: keeping(7), inherited: false, group: None });
}

#[test]
fn no_move_thins_snapshots_until_someone_says_so() {
    let rig = signed_rig(1);
    rig.admin(SetPolicy { host: None, policy: Some(keeping(1)) });
    let (long, short) = (group_keeping(&rig, "long", 100), group_keeping(&rig, "short", 2));
    let [a, b] = ["a", "b"].map(|name| [0, 1].map(|file| rig.backup(name, None, [file]))[0].clone());
    assert!(!move_host(&rig, "a", Some(&long)) && !move_host(&rig, "b", Some(&long)));
    assert!(move_host(&rig, "a", Some(&short)) && move_host(&rig, "a", None));
    invite(&rig, "code", Some("b"), &short);
    enroll(&rig, "code", "b").unwrap();
    assert_eq!(host(&rig, "b").group, Some(short.id));
    rig.run_schedules(3);
    assert!(rig.is_listed(&a) && rig.is_listed(&b));

    assert!(!move_host(&rig, "a", Some(&long)), "back there, it needs no policy of its own");
    rig.admin(MoveHost { may_thin: true, ..move_of(&rig, "a", Some(&short), KEY_HOLDER) });
    rig.admin(SetPolicy { host: Some(b.at.host), policy: None });
    rig.run_schedules(1);
    assert!(!rig.is_listed(&a) && !rig.is_listed(&b));
}

#[test]
fn a_group_is_removed_only_without_active_hosts_and_the_others_keep_its_policy() {
    let rig = signed_rig(1);
    let old = group_keeping(&rig, "old", 100);
    move_host(&rig, "a", Some(&old));
    invite(&rig, "code", None, &old);
    assert_eq!(rig.refusal(Owner, RemoveGroup { group: old.id }), Conflict);
    rig.admin(RevokeHost { host: host(&rig, "a").id });
    rig.admin(RemoveGroup { group: old.id });
    assert_eq!(policy_of(&rig, "a").policy, keeping(100));
    assert_eq!(enroll(&rig, "code", "c").unwrap_err().code, Conflict);
    assert_eq!(rig.refusal(Owner, move_of(&rig, "b", Some(&old), KEY_HOLDER)), Conflict);
    assert_ne!(group(&rig, "old").id, old.id);
}

#[test]
fn a_token_alone_can_neither_push_nor_move_nor_bring_back_what_was_replaced() {
    let rig = signed_rig(1);
    let laptops = group(&rig, "laptops");
    let audience = Audience::Group(laptops.clone());
    assert_eq!(rig.refusal(Owner, push_of(&audience, later(&rig), STRANGER)), Forbidden);
    assert_eq!(rig.refusal(Owner, move_of(&rig, "a", Some(&laptops), STRANGER)), Forbidden);
    assert_eq!(rig.refusal(Owner, push_of(&audience, rig.now() + Seconds::days(2), KEY_HOLDER)), Conflict);

    let [first, second] = [(); 2].map(|()| push_of(&audience, later(&rig), KEY_HOLDER));
    let [left, joined] = [None, Some(&laptops)].map(|to| move_of(&rig, "a", to, KEY_HOLDER));
    for _ in 0..2 {
        rig.admin(second.clone());
        rig.admin(joined.clone());
    }
    assert_eq!([rig.refusal(Owner, first), rig.refusal(Owner, left)], [Conflict; 2]);

    let fetch = |token, held| rig.call(Bearer(token), FetchJobs { held }).unwrap();
    let offer =
        JobsOffer { placement: Some(joined.placement.clone()), group_jobs: Some(second.jobs.clone()), own_jobs: None };
    assert_eq!(fetch("a", JobsHeld::default()), offer);
    assert_eq!(fetch("b", JobsHeld::default()), JobsOffer::default());
    let (group, moved, group_jobs) = (Some(laptops.id), Some(joined.placement.issued), Some(second.jobs.version));
    let held = JobsHeld { group, moved, group_jobs, ..JobsHeld::default() };
    assert_eq!(fetch("a", held), JobsOffer::default());

    let reported = hosts(&rig);
    assert!(reported.iter().any(|found| found.held == Some(held)));
    rig.memory.environment.advance(Seconds::hours(1));
    fetch("a", held);
    assert_eq!(hosts(&rig), reported, "a fetch with no news writes nothing");
}

#[test]
fn a_clone_has_its_originals_group_and_jobs() {
    let rig = signed_rig(1);
    let (first, second) = (group(&rig, "first"), group(&rig, "second"));
    move_host(&rig, "a", Some(&first));
    let pushed = push_of(&Audience::Host(host(&rig, "a").host()), later(&rig), KEY_HOLDER);
    rig.admin(pushed.clone());
    for name in ["a", "a-copy"] {
        let machine = Machine { name: name.to_owned(), id: None, place: Digest::of(b"home") };
        rig.call(Bearer("a"), CheckIn { machine, count: 0, token: Digest::of(format!("as {name}").as_bytes()) })
            .unwrap();
    }
    assert_eq!(host(&rig, "a-copy").group, Some(first.id));
    move_host(&rig, "a", Some(&second));
    assert_eq!(host(&rig, "a-copy").group, Some(second.id));
    assert_eq!(rig.call(Bearer("as a-copy"), FetchJobs::default()).unwrap().own_jobs, Some(pushed.jobs));
    assert_eq!(rig.refusal(Owner, move_of(&rig, "a-copy", None, KEY_HOLDER)), Conflict);
}

#[test]
fn groups_moves_and_jobs_survive_lost_replies_and_a_lost_or_older_catalog() {
    for (seed, is_lost) in [(1, true), (2, false)] {
        let rig = signed_rig(seed);
        rig.backup("a", None, [0]);
        let older = rig.memory.table.contents();
        rig.memory.environment.set_faults(Faults { throttled: 0.05, lost_reply: 0.05, short: 0.2 });
        let (laptops, gone) = (group_keeping(&rig, "laptops", 1), group(&rig, "gone"));
        rig.admin(SetGroup { group: laptops.id, setting: GroupSetting::AlertRules(Some(AlertRules::default())) });
        rig.admin(RemoveGroup { group: gone.id });
        assert!(move_host(&rig, "a", Some(&laptops)));
        invite(&rig, "code", None, &laptops);
        enroll(&rig, "code", "c").unwrap();
        for audience in [Audience::Group(laptops.clone()), Audience::Host(host(&rig, "a").host())] {
            rig.admin(push_of(&audience, later(&rig), KEY_HOLDER));
        }
        let state = || {
            let offer = rig.call(Bearer("a"), FetchJobs::default()).unwrap();
            assert!(offer.placement.is_some() && offer.group_jobs.is_some() && offer.own_jobs.is_some());
            let members = Vec::from_iter(hosts(&rig).into_iter().map(|found| (found.host, found.own_jobs)));
            (offer, members, rig.admin(ListGroups::default()).groups, policy_of(&rig, "a"), policy_of(&rig, "c"))
        };
        let before = state();
        rig.memory.table.replace(if is_lost { Default::default() } else { older });
        rig.run(RECOVER);
        assert_eq!(state(), before);
        assert_eq!(group(&rig, "laptops"), laptops);
    }
}

#[test]
fn a_new_vault_has_a_quota_that_leaves_room_for_first_backups() {
    let rig = Rig::new();
    assert_eq!(rig.admin(GetQuota::default()).quota, Quota::FOR_NEW_VAULTS);
    rig.admin(SetQuota { host: None, quota: Some(Quota { first_upload_bytes: Some(1000), ..uploading(100) }) });
    let mut backup = rig.begin("a", None);
    let [first, second] = [(); 2].map(|()| backup.new_pack_id(PackKind::Data));
    backup.sign(first, &[0; 1000]).unwrap();
    rig.wait(1);
    let refusal = backup.sign(second, &[0; 101]).unwrap_err();
    assert!(refusal.code == OverQuota && refusal.message.contains("`holdfast host quota a --upload SIZE`"));
}
