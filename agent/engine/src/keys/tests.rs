//! What each kind of key opens and signs, with every keyring at hand.

use holdfast_protocol::api::{Group, Host};
use holdfast_protocol::envelope::{Record, from_cbor, to_cbor};
use holdfast_protocol::notice::{KeyNotice, Successor};
use holdfast_protocol::records::{Argon2Params, MAX_KEYRING_BYTES, Sealed, SealedKeyring};
use holdfast_protocol::{Array, GroupId, HostId, PackId, Scope, Timestamp, VaultId};

use super::person::{Member, People, Person};
use super::scopes::Held;
use super::*;
use crate::Error;

const NOW: Timestamp = Timestamp(0);

fn host(number: u8) -> Host {
    Host { id: HostId([number; 8]), name: format!("host-{number}") }
}

fn group(number: u8) -> Group {
    Group { id: GroupId([number; 8]), name: format!("group-{number}") }
}

/// With the full keys `ann` and `bob`, whose passphrases are their names and cost almost no Argon2.
fn shared() -> Keyring {
    let mut keyring = Keyring::generate(Secret([1; 32])).0;
    let stretch = Argon2Params { memory_kib: 8, passes: 1, lanes: 1, salt: Array([0; 16]) };
    let member = |name: &str| Member {
        person: Person { name: name.to_owned(), added: None, limit: None },
        public: Unlocker::new(name).person_key(&stretch).unwrap().public_key(),
    };
    keyring.people = Some(People { stretch, members: vec![member("ann"), member("bob")], scopes: Vec::new() });
    keyring
}

fn give(keyring: &mut Keyring, name: &str, group: Option<Group>, host: Option<Host>) -> PersonalKey {
    let key = PersonalKey::random();
    let request = KeyRequest::parse(&key.request(VaultId::default(), None).code()).unwrap();
    keyring.add_limited_key(name, &request, NamedScope { group, host }, NOW).unwrap();
    key
}

fn stored(keyring: &Keyring) -> SealedKeyring {
    SealedKeyring::from_bytes(&keyring.seal(2, "").unwrap().to_bytes()).unwrap()
}

fn notice(keyring: &Keyring) -> KeyNotice {
    stored(keyring).notice.unwrap()
}

/// A host that enrolled when the vault was new, and has followed the keyring since.
fn follower(keyring: &Keyring, group: Option<Group>) -> HostKeys {
    let mut keys = shared().host_keys();
    keys.terms.group = group;
    keys.follow(&notice(keyring)).unwrap().unwrap_or(keys)
}

fn pack_key(keyring: &Keyring, group: Option<Group>, host: Host) -> Sealed {
    follower(keyring, group).for_backup(&host).new_pack_key(PackId::default()).unwrap().1
}

fn read_keys(key: &PersonalKey, keyring: &Keyring) -> ReadKeys {
    key.open_grant(&stored(keyring).people).unwrap().unwrap().1
}

/// It tries the sealed key under every label that `all` has.
fn opens(keys: &ReadKeys, sealed: &Sealed, all: &[Sealed]) -> bool {
    let relabelled = |other: &Sealed| Sealed { scope: other.scope, key: other.key, ..sealed.clone() };
    all.iter().any(|other| keys.open_pack_key(PackId::default(), &relabelled(other)).is_some())
}

#[test]
fn a_limited_key_opens_its_own_scope_and_no_other() {
    let mut keyring = shared();
    let before = pack_key(&keyring, Some(group(1)), host(1));
    let user = give(&mut keyring, "user", Some(group(1)), Some(host(1)));
    give(&mut keyring, "neighbour", Some(group(1)), Some(host(2)));
    let early = pack_key(&keyring, Some(group(1)), host(1));
    keyring = keyring.rotated();
    let desk = give(&mut keyring, "desk", Some(group(1)), None);
    give(&mut keyring, "board", Some(group(2)), None);
    assert!(keyring.move_host(&host(1), Some(&group(2))).unwrap() && !keyring.move_host(&host(3), None).unwrap());
    let all = [
        before,
        early,
        pack_key(&keyring, Some(group(1)), host(1)),
        pack_key(&keyring, Some(group(2)), host(1)),
        pack_key(&keyring, Some(group(1)), host(2)),
        pack_key(&keyring, Some(group(1)), host(3)),
        pack_key(&keyring, Some(group(2)), host(4)),
        pack_key(&keyring, None, host(5)),
    ];
    let opened = |keys: &ReadKeys| all.each_ref().map(|sealed| u8::from(opens(keys, sealed, &all)));
    assert_eq!(opened(&Keyring::open(&stored(&keyring), "bob").unwrap().read_keys()), [1; 8]);
    assert_eq!(opened(&read_keys(&user, &keyring)), [0, 1, 1, 1, 0, 0, 0, 0]);
    assert_eq!(opened(&read_keys(&desk, &keyring)), [0, 1, 1, 0, 1, 1, 0, 0]);

    // Its secrets are of no use as those of a scope above it or beside it.
    let Held::Branches(branches) = read_keys(&user, &keyring).held else { panic!("it is limited") };
    for scope in [Scope::VAULT, all[4].scope, all[5].scope] {
        let claimed = branches.iter().map(|branch| scopes::Branch { scope, ..branch.clone() }).collect();
        let claimed = ReadKeys { keyring: keyring.id, held: Held::Branches(claimed) };
        assert_eq!([0, 4, 5, 6, 7].map(|other| opened(&claimed)[other]), [0; 5]);
    }

    let kept = read_keys(&user, &keyring);
    let keyring = keyring.without(&["user".to_owned()]).unwrap();
    let later = pack_key(&keyring, Some(group(1)), host(1));
    assert!(user.open_grant(&stored(&keyring).people).unwrap().is_none());
    assert!(!opens(&kept, &later, &all) && opens(&read_keys(&desk, &keyring), &later, std::slice::from_ref(&later)));
}

#[test]
fn the_vault_cannot_put_a_host_in_another_scope() {
    let mut keyring = shared();
    give(&mut keyring, "user", None, Some(host(1)));
    give(&mut keyring, "desk", Some(group(1)), None);
    let renamed = Host { name: "director".to_owned(), ..host(1) };
    assert!(pack_key(&keyring, None, renamed.clone()).scope.is_vault());
    assert!(pack_key(&keyring, Some(Group { name: "board".to_owned(), ..group(1) }), host(2)).scope.is_vault());
    let mut clone = follower(&keyring, None);
    clone.terms.original = Some(host(2));
    assert!(clone.for_backup(&host(1)).scope.is_vault());
    let request = PersonalKey::random().request(VaultId::default(), None);
    assert!(keyring.add_limited_key("other", &request, NamedScope { group: None, host: Some(renamed) }, NOW).is_err());

    let mut swapped = notice(&keyring);
    swapped.addendum.as_mut().unwrap().scopes = notice(&shared()).addendum.unwrap().scopes;
    assert!(shared().host_keys().follow(&swapped).is_err_and(|error| error.is_damage()));
}

#[test]
fn a_host_that_has_seen_a_removal_takes_nothing_that_the_leaver_signs() {
    let old = shared();
    let new = old.without(&["bob".to_owned()]).unwrap();
    assert!(matches!(Keyring::open(&stored(&new), "bob"), Err(Error::WrongPassphrase)));
    assert_eq!(Keyring::unlock(&stored(&new), &Unlocker::new("ann")).unwrap().1.as_deref(), Some("ann"));
    let keys = follower(&new, None);
    assert!(keys.has_signed(b"a job", new.sign(b"a job").1) && !keys.has_signed(b"a job", old.sign(b"a job").1));
    assert!(keys.follow(&notice(&new.rotated())).unwrap().is_some());

    let fork = old.without(&["ann".to_owned()]).unwrap().rotated();
    for leavers in [old.rotated().rotated(), fork.clone()] {
        assert!(matches!(keys.follow(&notice(&leavers)), Err(Error::Refused(_))));
        assert!(!keys.is_genuine(&stored(&leavers)) && !notice(&leavers).can_replace(&notice(&new)));
    }
    // The leaver can name the new signing key, but cannot sign with it or hand over from it.
    let mut forged = notice(&fork);
    let message = forged.message(fork.id);
    let addendum = forged.addendum.as_mut().unwrap();
    let true_next: Successor = notice(&new).addendum.unwrap().successors.remove(0);
    addendum.successors.insert(0, true_next);
    addendum.signature = fork.sign(&addendum.message(&message)).1;
    assert!(keys.follow(&forged).is_err_and(|error| error.is_damage()));

    // An agent of the first release sees no addendum, and has only the first signing key.
    let stripped = KeyNotice { addendum: None, ..notice(&new) };
    let first_release: HostKeys = from_cbor(&to_cbor(&HostKeys { later_signer: None, ..old.host_keys() })).unwrap();
    assert_eq!(first_release.follow(&stripped).unwrap().unwrap().number(), 1);
    assert!(!stripped.can_replace(&notice(&old)));
}

#[test]
fn the_last_full_key_stays_and_no_two_people_share_one() {
    let mut keyring = shared();
    give(&mut keyring, "user", None, Some(host(1)));
    for names in [&["ann", "bob"][..], &["nobody"]] {
        assert!(keyring.without(&Vec::from_iter(names.iter().map(|name| (*name).to_owned()))).is_err());
    }
    assert!(keyring.add_full_key("cy", "ann", NOW).is_err() && keyring.add_full_key("ann", "new", NOW).is_err());
    assert!(keyring.set_passphrase("bob", "ann").is_err() && keyring.set_passphrase("user", "new").is_err());
    keyring.set_passphrase("bob", "new").unwrap();
    let sealed = stored(&keyring);
    assert_eq!(["ann", "bob", "new"].map(|passphrase| Keyring::open(&sealed, passphrase).is_ok()), [true, false, true]);
}

#[test]
fn fifty_users_leave_room_for_a_hundred_rotations() {
    let mut keyring = shared();
    for number in 0..50 {
        give(&mut keyring, &format!("user-{number}"), Some(group(1)), Some(host(number)));
    }
    assert!(3 * to_cbor(&stored(&keyring)).len() < MAX_KEYRING_BYTES / 2, "thrice as many would not fit");
    let keyring = (0..100).fold(keyring, |keyring, _| keyring.rotated());
    assert!(keyring.seal(2, "").unwrap().check().is_ok());
}
