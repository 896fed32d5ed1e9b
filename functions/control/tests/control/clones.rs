//! Telling clones apart, and what a thief cannot get by posing as one.

use holdfast_control::Caller::{Bearer, Owner};
use holdfast_control::ports::Clock;
use holdfast_memory::{Faults, Memory};
use holdfast_protocol::api::*;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::*;

use crate::harness::*;

fn digest(text: &str) -> Digest {
    Digest::of(text.as_bytes())
}

/// A machine and its state. A copy of it is a clone, or a backup of that state.
#[derive(Clone)]
struct Disk {
    token: String,
    count: u64,
    machine: Machine,
}

impl Disk {
    fn enrolled(token: &str) -> Self {
        let machine = Machine { name: "a".to_owned(), id: Some(digest("a")), place: digest("home") };
        Self { token: token.to_owned(), count: 0, machine }
    }

    fn on(&self, name: &str, id: &str) -> Self {
        Self { machine: Machine { name: name.to_owned(), id: Some(digest(id)), ..self.machine }, ..self.clone() }
    }

    /// Asks twice, as after a lost reply. Returns the new host, if it has become one.
    fn try_check_in(&mut self, rig: &Rig) -> Result<Option<Host>, ErrorCode> {
        let token = rig.memory.environment.random().to_string();
        let call = CheckIn { machine: self.machine.clone(), count: self.count, token: digest(&token) };
        let reply = rig.call(Bearer(&self.token), call.clone()).map_err(|error| error.code)?;
        assert_eq!(rig.call(Bearer(&self.token), call).unwrap(), reply);
        self.count = reply.count;
        if reply.new_host.is_some() {
            self.token = token;
        }
        Ok(reply.new_host)
    }

    fn stays(&mut self, rig: &Rig) -> bool {
        self.try_check_in(rig).unwrap().is_none()
    }

    fn splits(&mut self, rig: &Rig) -> Host {
        self.try_check_in(rig).unwrap().expect("a new host")
    }

    fn host(&self, rig: &Rig) -> HostId {
        rig.begin(&self.token, None).lease.host.id
    }
}

/// With the machine of host `a`, which has checked in once.
fn started() -> (Rig, Disk) {
    let (rig, mut disk) = (Rig::new(), Disk::enrolled("a"));
    assert!(disk.stays(&rig));
    (rig, disk)
}

fn lose_catalog(rig: &Rig) {
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
}

#[test]
fn a_clone_that_differs_in_anything_never_shares_a_backup_once_both_have_run() {
    for (name, id, called) in [("other", "a", "a-other"), ("a", "other", "a-2"), ("a7", "other", "a7")] {
        let (rig, mut original) = started();
        let mut clone = original.on(name, id);
        assert!(original.stays(&rig));
        assert_eq!(clone.splits(&rig).name, called);
        assert!((0..3).all(|_| original.stays(&rig) && clone.stays(&rig)));
    }
}

#[test]
fn a_clone_with_another_name_and_id_leaves_even_if_it_comes_first() {
    let (rig, mut original) = started();
    let mut clone = original.on("other", "other");
    clone.splits(&rig);
    assert!(original.stays(&rig));
    for run in 0..3 {
        clone = clone.on(&format!("name {run}"), &format!("id {run}"));
        assert!(clone.stays(&rig));
    }
}

#[test]
fn clones_that_differ_in_nothing_part_in_any_order_through_faults_and_a_lost_catalog() {
    for seed in 0..12 {
        let (rig, original) = started();
        let mut disks = vec![original; 2 + seed % 4];
        for step in 0..seed * 2 {
            let at = (rig.memory.environment.random() % disks.len() as u64) as usize;
            rig.memory.environment.set_faults(Faults { throttled: 0.1, lost_reply: 0.2, short: 0.2 });
            disks[at].stays(&rig);
            rig.memory.environment.set_faults(Faults::default());
            if step == seed && seed % 3 == 0 {
                lose_catalog(&rig);
            }
        }
        for _ in 0..3 {
            for disk in &mut disks {
                disk.stays(&rig);
            }
        }
        let hosts = std::collections::BTreeSet::from_iter(disks.iter().map(|disk| disk.host(&rig)));
        assert_eq!(hosts.len(), disks.len(), "seed {seed}");
        assert!(disks.iter_mut().all(|disk| disk.stays(&rig)), "seed {seed}");
    }
}

#[test]
fn one_machine_stays_one_host_whatever_happens_to_it() {
    let (rig, mut disk) = started();
    let (saved, catalog) = (disk.clone(), rig.memory.table.contents());
    for _ in 0..3 {
        assert!(disk.stays(&rig) && disk.stays(&rig));
        disk = saved.clone();
    }
    for (name, id) in [("a", "a"), ("cafe.example", "a"), ("a", "a"), ("a", "reinstalled"), ("new", "new")] {
        disk = disk.on(name, id);
        assert!(disk.stays(&rig), "{name} {id}");
    }
    rig.memory.table.replace(catalog);
    rig.run(RECOVER);
    assert!(disk.on("a", "a").stays(&rig));
    lose_catalog(&rig);
    assert!(disk.stays(&rig) && disk.stays(&rig));
}

#[test]
fn two_machines_that_added_themselves_under_one_name_part_but_two_users_of_one_do_not() {
    let (rig, mut first) = started();
    let [mut user, mut other] = ["user", "other"].map(|token| {
        rig.admin(AddHost { name: "a".to_owned(), token: digest(token) });
        Disk::enrolled(token)
    });
    user.machine.place = digest("another home");
    assert!((0..3).all(|_| user.stays(&rig) && first.stays(&rig)));
    // So far it could be the first machine, reinstalled.
    other = other.on("a", "other");
    assert!(other.stays(&rig) && other.stays(&rig) && first.stays(&rig));
    assert_eq!(other.splits(&rig).name, "a-2");
}

#[test]
fn clones_share_one_quota_and_inherit_the_policy() {
    let (rig, original) = started();
    let (host, policy) = (Some(original.host(&rig)), Policy { yearly: Seconds::days(3650), ..Policy::default() });
    rig.admin(SetQuota {
        host,
        quota: Some(Quota { upload_bytes: Some(100_000), snapshots: Some(2), first_upload_bytes: None }),
    });
    rig.admin(SetPolicy { host, policy: Some(policy.clone()) });
    let mut clone = original.on("x", "x");
    let id = clone.splits(&rig).id;
    lose_catalog(&rig);
    assert_eq!(rig.admin(GetPolicy { host: Some(id) }).policy, policy);
    assert_eq!(rig.refusal(Owner, SetQuota { host: Some(id), quota: None }), ErrorCode::Conflict);

    let mut backup = rig.begin("a", None);
    let pack = backup.new_pack_id(PackKind::Data);
    backup.sign(pack, &[0; 60_000]).unwrap();
    let mut backup = rig.begin(&clone.token, None);
    let pack = backup.new_pack_id(PackKind::Data);
    assert_eq!(backup.sign(pack, &[0; 60_000]).unwrap_err().code, ErrorCode::OverQuota);
    rig.backup("a", None, 0..1);
    rig.backup(&clone.token, None, 1..2);
    for token in ["a", &clone.token] {
        assert_eq!(rig.refusal(Bearer(token), OpenLease { parent: None }), ErrorCode::OverQuota);
    }
}

#[test]
fn revoking_any_clone_ends_all_that_share_its_enrolment() {
    for revoked in 0..3 {
        let (rig, original) = started();
        let mut clone = original.on("x", "x");
        clone.splits(&rig);
        let mut clone_of_clone = Disk { count: 0, ..clone.on("y", "y") };
        clone_of_clone.splits(&rig);
        let mut disks = [original, clone, clone_of_clone];
        rig.admin(RevokeHost { host: disks[revoked].host(&rig) });
        for _ in 0..2 {
            assert!(disks.iter_mut().all(|disk| disk.try_check_in(&rig) == Err(ErrorCode::Unauthorized)));
            lose_catalog(&rig);
        }
        rig.backup("b", None, 0..1);
    }
}

#[test]
fn a_clone_with_an_invitation_of_its_own_is_untied() {
    let (rig, original) = started();
    let clone = original.on("x", "x").splits(&rig);
    let (proof, name) = (digest("code"), Some(clone.name));
    rig.admin(Invite { proof, parcel: Bytes(vec![1]), lifetime: Seconds::days(1), name, uses: 1, group: None });
    rig.call(Bearer("code"), Enroll { name: "x".to_owned(), token: digest("own") }).unwrap();
    rig.admin(RevokeHost { host: original.host(&rig) });
    assert_eq!(Disk::enrolled("own").host(&rig), clone.id);
}

#[test]
fn a_token_makes_only_so_many_hosts() {
    let rig = Rig::on(Memory::new(1), Default::default());
    let mut original = Disk::enrolled("a");
    assert!(original.stays(&rig));
    let clone = |number: usize| original.on(&number.to_string(), "x");
    let hosts = Vec::from_iter((0..MAX_CLONES).map(|number| clone(number).splits(&rig)));
    assert_eq!(clone(MAX_CLONES).try_check_in(&rig), Err(ErrorCode::Conflict));
    rig.admin(RetireHost { host: hosts[0].id, until: rig.now() });
    clone(MAX_CLONES).splits(&rig);
}
