//! Keys for people, groups and machines.

use std::fs;

use holdfast_engine::keys::{Keyring, PersonalKey};
use holdfast_engine::tree::Root;
use holdfast_protocol::envelope::Record;
use holdfast_protocol::pack::Footer;
use holdfast_protocol::records::{Sealed, SealedKeyring, Snapshot};
use holdfast_protocol::{PackId, Scope};
use holdfast_test_support::{Machine, ServeProcess, Unchecked, files_in, noise, write};

/// A machine with a passphrase of its own, and one file, which is the same on all.
fn enrolled(admin: &Machine, name: &str, options: &str) -> Machine {
    let mut machine = Machine::new();
    machine.set("HOLDFAST_PASSWORD", format!("the passphrase on {name}"));
    write(machine.path("code"), admin.run(&format!("host invite {options}")).exits(0).stdout);
    machine.run(&format!("enroll --code-file code --host {name} --no-schedule")).exits(0);
    write(machine.path("source/file"), noise(1, 100_000));
    machine
}

fn give_key(admin: &Machine, machine: &Machine, arguments: &str) -> Unchecked {
    write(admin.path("request"), machine.run("key request").exits(0).stdout);
    admin.run(&format!("key add {arguments} --request-file request"))
}

fn back_up(machine: &Machine) -> String {
    machine.backup()["snapshot"].as_str().unwrap().to_owned()
}

fn records<T: Record>(admin: &Machine, folder: &str) -> Vec<T> {
    let files = files_in(&admin.path("vault").join(folder));
    files.iter().map(|file| T::from_bytes(&fs::read(file).unwrap()).unwrap()).collect()
}

/// Tries a machine's key on every keyring, root and pack key in the vault. Returns the snapshots that open, and the
/// scopes of the packs that do.
fn opened_with_a_copy(admin: &Machine, machine: &Machine, passphrase: &str) -> (Vec<String>, Vec<Scope>) {
    let file =
        files_in(&machine.path("home/config")).into_iter().find(|file| file.to_str().unwrap().ends_with(".key.json"));
    let key =
        PersonalKey::unlock(&serde_json::from_slice(&fs::read(file.unwrap()).unwrap()).unwrap(), passphrase).unwrap();
    let keyrings = records::<SealedKeyring>(admin, "keys");
    assert!(Keyring::open(keyrings.last().unwrap(), passphrase).is_err());
    let held = Vec::from_iter(keyrings.iter().filter_map(|sealed| Some(key.open_grant(&sealed.people).unwrap()?.1)));
    let mut snapshots = records::<Snapshot>(admin, "snapshots");
    let scopes = Vec::from_iter(snapshots.iter().map(|snapshot| snapshot.contents.root.scope));
    let under_each_label =
        |sealed: &Sealed| Vec::from_iter(scopes.iter().map(|&scope| Sealed { scope, ..sealed.clone() }));
    snapshots.retain(|snapshot| {
        under_each_label(&snapshot.contents.root).into_iter().any(|root| {
            let mut relabelled = snapshot.clone();
            relabelled.contents.root = root;
            held.iter().any(|keys| Root::open(keys, &relabelled).is_ok())
        })
    });
    let opens = |pack: PackId, sealed: &Sealed| {
        under_each_label(sealed).iter().any(|sealed| held.iter().any(|keys| keys.open_pack_key(pack, sealed).is_some()))
    };
    let mut packs = Vec::new();
    for file in files_in(&admin.path("vault/packs")) {
        let Footer { pack, keys, .. } = Footer::from_tail(&fs::read(file).unwrap()).unwrap();
        packs.extend(keys.iter().filter(|sealed| opens(pack, sealed)).map(|sealed| sealed.scope));
    }
    (snapshots.iter().map(|snapshot| snapshot.id.to_string()).collect(), packs)
}

#[test]
fn a_user_reads_their_own_machine_and_a_help_desk_its_group() {
    let admin = Machine::new();
    let server = ServeProcess::start(&admin);
    server.init(&admin, "").exits(0);
    admin.run("group create laptops").exits(0);
    let [mut laptop, neighbour] = ["laptop", "neighbour"].map(|name| enrolled(&admin, name, "--group laptops"));
    let office = enrolled(&admin, "office", "");
    let before = back_up(&laptop);
    give_key(&admin, &laptop, "alice --host neighbour").exits(1).says("made on laptop");
    give_key(&admin, &laptop, "alice --host laptop").exits(0).says("never read the 1 snapshot");
    give_key(&admin, &office, "helpdesk --group laptops").exits(0);
    let [own, neighbours, _outside] = [&laptop, &neighbour, &office].map(back_up);

    laptop.assert_restores("latest");
    for id in [&before, &neighbours] {
        laptop.run(&format!("ls {id}")).exits(1).says("this key reads only");
    }
    assert_eq!(office.snapshot_count(), 2);
    let line = format!("cat {neighbours}:{}", neighbour.path("source/file").display());
    assert!(office.run(&line).exits(0).stdout_bytes == noise(1, 100_000));
    laptop.run("key rotate").exits(12).says("limited key");

    admin.run("host move laptop --no-group").exits(0);
    admin.run("key remove helpdesk").exits(0).says("2 snapshots of 2 hosts").says("Revoked the token helpdesk");
    let (moved, _later) = (back_up(&laptop), back_up(&neighbour));
    office.run(&format!("ls {neighbours}")).exits(12).says("does not accept");
    laptop.set("HOLDFAST_NEW_PASSWORD", "another").run("key passwd").exits(0);
    laptop.set("HOLDFAST_PASSWORD", "another").assert_restores(&moved);

    let sorted = |mut ids: Vec<String>| {
        ids.sort();
        ids
    };
    let (snapshots, packs) = opened_with_a_copy(&admin, &laptop, "another");
    assert_eq!(sorted(snapshots), sorted(vec![own.clone(), moved]));
    assert!(packs.len() >= 4 && packs.iter().all(|scope| scope.host.is_some()));
    let (snapshots, packs) = opened_with_a_copy(&admin, &office, "the passphrase on office");
    assert_eq!(sorted(snapshots), sorted(vec![own, neighbours]));
    assert!(packs.len() >= 4 && packs.iter().all(|scope| scope.group.is_some()));
}

#[test]
fn a_folder_with_a_machines_key_is_purged_copied_mended_and_recovered() {
    let admin = Machine::with_vault();
    let laptop = enrolled(&admin, "laptop", "");
    write(laptop.path("source/secret"), noise(2, 3000));
    give_key(&admin, &laptop, "alice --host laptop").exits(0);
    write(admin.path("source/file"), noise(1, 100_000));
    laptop.backup();
    admin.run("purge secret --yes").exits(0);
    admin.run("copy --to replica --init").exits(0);
    admin.damage_contents();
    admin.run("repair --from replica").exits(0);
    assert!(admin.backup()["new_bytes"] == 100_000, "scopes share no chunks");
    admin.run("verify --deep").exits(0);

    fs::remove_file(admin.path("vault/catalog.sqlite")).unwrap();
    assert!(laptop.run_on_source("cat latest:@/file").exits(0).stdout_bytes == noise(1, 100_000));
    admin.run("recover").exits(0);
    assert_eq!(laptop.saved_files(), "file");
    laptop.run("ls latest --host first").exits(1).says("this key reads only");
}

#[test]
fn an_administrator_leaves_without_the_others_passphrases() {
    let (mut founder, mut bob) = (Machine::new(), Machine::new());
    let server = ServeProcess::start(&founder);
    let created = server.init(&founder, "").exits(0).json();
    write(founder.path("source/file"), "contents");
    let old = back_up(&founder);
    for line in ["group create desks", "host move admin --group desks"] {
        founder.run(&format!("{line} --vault vault")).exits(0);
    }
    write(bob.path("token"), founder.set("HOLDFAST_NEW_PASSWORD", "bob's").run("key add bob").exits(0).stdout);
    let login = format!("login --vault {} --token-file token", created["vault"].as_str().unwrap());
    bob.set("HOLDFAST_PASSWORD", "bob's").run(&login).exits(0);
    let listed = bob.run("key list -v").exits(0).says("admin").says("bob");
    assert_eq!(listed.stderr.matches("key derived from the passphrase").count(), 1);
    bob.run("key remove bob").exits(2).says("someone who stays");

    bob.run("key remove admin").exits(0).says("1 snapshot of 1 host").says("admin@admin").says("signing key");
    founder.run("host list").exits(12).says("revoked");
    bob.run(&format!("log --vault {}", founder.path("vault").display()))
        .exits(0)
        .says("signed the move of admin again");
    founder.run("host move admin --no-group --vault vault --old-keyring").exits(12).says("signature");
    let new = back_up(&founder);
    founder.run(&format!("ls {old} --vault vault")).exits(12).says("has been replaced");
    founder.run(&format!("ls {new} --vault vault --old-keyring")).exits(1).says("does not decrypt");
    bob.run("purge file --yes").exits(0);
    founder.set("HOLDFAST_PASSWORD", created["recovery_key"].as_str().unwrap()).run("ls latest --vault vault").exits(0);
}
