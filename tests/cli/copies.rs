//! Second copies.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use holdfast_protocol::{PackKind, paths};
use holdfast_test_support::{
    Fault, FaultyServer, Machine, OWNER, Output, Unchecked, assert_same, files_in, noise, write,
};
use serde_json::{Value, json};

fn save(machine: &Machine, name: &str, seed: u64, bytes: usize) -> String {
    write(machine.path("source").join(name), noise(seed, bytes));
    machine.backup()["snapshot"].as_str().unwrap().to_owned()
}

/// Runs `copy` with no passphrase to be had.
fn copy(machine: &Machine, options: &str) -> Unchecked {
    machine.command(format!("copy --json {options}").split_whitespace()).env_remove("HOLDFAST_PASSWORD").run()
}

fn counts(ran: &Output) -> Value {
    let summary = ran.json();
    json!([summary["copied"], summary["present"], summary["dropped"], summary["missed"]])
}

fn names(machine: &Machine, vault: &str) -> Vec<Value> {
    let listed = machine.run(&format!("snapshots --json --vault {vault}")).exits(0).json();
    listed.as_array().unwrap().iter().map(|row| json!([row["id"], row["time"], row["host"]])).collect()
}

/// On a machine that has never seen either vault.
#[track_caller]
fn assert_restores(machine: &Machine, vault: &str, snapshot: &str) {
    let (other, snap) = (Machine::new(), format!("{snapshot}:{}", machine.path("source").display()));
    other.run(&format!("restore {snap} --target out --vault {}", machine.path(vault).display())).exits(0);
    assert_same(&machine.path("source"), &other.path("out"));
}

fn data_packs(vault: &Path) -> Vec<PathBuf> {
    let is_data = |file: &PathBuf| {
        let path = file.strip_prefix(vault).unwrap().to_str().unwrap();
        paths::parse_pack(path).unwrap().0.kind() == Some(PackKind::Data)
    };
    files_in(&vault.join("packs")).into_iter().filter(is_data).collect()
}

fn flip(pack: &Path) -> Vec<u8> {
    let sound = fs::read(pack).unwrap();
    fs::write(pack, [&sound[..100], &[!sound[100]], &sound[101..]].concat()).unwrap();
    sound
}

fn maintain_until(machine: &Machine, vault: &str, total: &str) {
    let started = Instant::now();
    while machine.run(&format!("maintain --json --vault {vault}")).exits(0).json()["totals"][total] == 0 {
        assert!(started.elapsed() < Duration::from_secs(120), "no {total}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

fn lose_catalog(machine: &Machine, vault: &str) {
    fs::remove_file(machine.path(vault).join("catalog.sqlite")).unwrap();
    machine.run(&format!("recover --vault {vault}")).exits(0);
}

#[test]
fn two_disks_take_turns_at_one_path_and_each_restores_by_itself() {
    let machine = Machine::with_vault();
    let swap = |away: &str, back: &str| {
        fs::rename(machine.path("usb"), machine.path(away)).unwrap();
        drop(fs::rename(machine.path(back), machine.path("usb")));
    };
    machine.run("policy set --keep-yearly 10y").exits(0);
    save(&machine, "a", 1, 300_000);
    assert!(!copy(&machine, "--to usb").exits(10).says("mounted").says("--init").stderr.contains("holdfast init"));
    assert_eq!(counts(&copy(&machine, "--to usb --init").exits(0)), json!([1, 0, 0, 0]));
    swap("first", "second");
    save(&machine, "b", 2, 20_000);
    assert_eq!(counts(&copy(&machine, "--to usb --init").exits(0)), json!([2, 0, 0, 0]));
    swap("second", "first");
    let behind = copy(&machine, "--to usb --init").exits(0);
    assert_eq!(counts(&behind), json!([1, 1, 0, 0]));
    assert!((20_000..50_000).contains(&behind.json()["stored_bytes"].as_u64().unwrap()), "{behind:?}");
    assert_eq!(copy(&machine, "--to usb").exits(0).json()["fetched_bytes"], 0);

    let expected = names(&machine, "vault");
    fs::remove_dir_all(machine.path("vault")).unwrap();
    lose_catalog(&machine, "second");
    for disk in ["usb", "second"] {
        assert_eq!(names(&machine, disk), expected);
        assert_restores(&machine, disk, "latest");
    }
    assert_ne!(machine.run("policy --vault usb --json").exits(0).json()["policy"]["yearly"], 0);
    machine.run("verify --deep --vault usb").exits(0);
    // It can take the source's place.
    assert_eq!(machine.run("backup source --vault usb --host first --json").exits(0).json()["new_bytes"], 0);
}

#[test]
fn only_another_vault_with_the_same_keys_is_a_replica() {
    let machine = Machine::with_vault();
    let ids = [save(&machine, "a", 1, 100), save(&machine, "b", 2, 100)];
    let stranger = Machine::with_vault();
    copy(&machine, "--to vault").exits(1).says("both vault");
    copy(&machine, &format!("--init --to {}", stranger.path("vault").display())).exits(1).says("other keys");
    copy(&machine, "--init --to source").exits(1).says("an empty or a new folder");
    copy(&machine, "--to replica --lock 1d").exits(2);
    copy(&machine, "--init --to replica 000000000000").exits(1).says("no snapshot");
    assert_eq!(counts(&copy(&machine, "--init --to replica --host other").exits(0)), json!([0, 0, 0, 0]));
    copy(&machine, &format!("--to replica {:.8}", ids[0])).exits(0);
    assert_eq!(names(&machine, "replica"), names(&machine, "vault")[..1]);
}

#[test]
fn what_the_replica_let_go_stays_away_and_its_frames_come_back_when_needed() {
    let machine = Machine::new();
    machine.run("init --vault vault --host first --lock 1s --pack-size 2M").exits(0);
    write(machine.path("source/a"), noise(1, 1_300_000));
    let first = save(&machine, "b", 2, 300_000);
    fs::remove_file(machine.path("source/a")).unwrap();
    machine.backup();
    copy(&machine, "--init --to replica").exits(0);
    machine.run(&format!("forget {first} --vault replica")).exits(0);
    assert_eq!(counts(&copy(&machine, "--to replica").exits(0)), json!([0, 1, 1, 0]));
    copy(&machine, &format!("--to replica {first}")).exits(3).says("let it go");
    maintain_until(&machine, "replica", "packs_compacted");
    lose_catalog(&machine, "replica");
    assert_eq!(counts(&copy(&machine, "--to replica").exits(0)), json!([0, 1, 1, 0]));

    // The source still has the file, so the backup refers to the frames that the replica has compacted away.
    write(machine.path("source/a"), noise(1, 1_300_000));
    assert_eq!(machine.backup()["new_bytes"], 0);
    assert_eq!(counts(&copy(&machine, "--to replica").exits(0)), json!([1, 1, 1, 0]));
    assert_restores(&machine, "replica", "latest");
    lose_catalog(&machine, "replica");
    machine.run("verify --deep --vault replica").exits(0);
}

#[test]
fn damage_is_never_copied_and_a_copy_mends_what_it_needs() {
    let machine = Machine::with_vault();
    let hurt = save(&machine, "a", 1, 200_000);
    let pack = data_packs(&machine.path("vault")).remove(0);
    let sound = flip(&pack);
    fs::rename(machine.path("source/a"), machine.path("a")).unwrap();
    save(&machine, "b", 2, 200_000);
    let partial = copy(&machine, "--init --to replica").exits(3).says(&hurt).says("holdfast verify");
    assert_eq!(counts(&partial), json!([1, 0, 0, 1]));
    assert_restores(&machine, "replica", "latest");
    fs::write(pack, sound).unwrap();
    assert_eq!(counts(&copy(&machine, "--to replica").exits(0)), json!([1, 1, 0, 0]));

    let packs = data_packs(&machine.path("replica"));
    flip(&packs[0]);
    machine.run("verify --vault replica").exits(4);
    // This loss is yet to be noticed.
    fs::remove_file(&packs[1]).unwrap();
    fs::rename(machine.path("a"), machine.path("source/a")).unwrap();
    assert_eq!(machine.backup()["new_bytes"], 0);
    assert_eq!(counts(&copy(&machine, "--to replica").exits(0)), json!([1, 2, 0, 0]));
    machine.run("verify --deep --vault replica").exits(0);
}

#[test]
fn a_copy_between_servers_takes_a_token_for_each_and_resumes_when_killed() {
    let mut machine = Machine::with_vault();
    copy(&machine, "--init --to replica").exits(0);
    save(&machine, "a", 1, 3_000_000);
    let token = |role: &str, vault: &str| {
        let made = machine.run(&format!("token create --role {role} --name nas --vault {vault} --json"));
        made.exits(0).json()["token"].as_str().unwrap().to_owned()
    };
    let (reader, writer) = (token("restore", "vault"), token("copy", "replica"));
    let (_source, replica) = (FaultyServer::of(&mut machine), FaultyServer::start(&machine.path("replica"), None));
    let to = format!("--to {}", replica.url);
    copy(&machine, &to).exits(12).says("HOLDFAST_TO_TOKEN");
    assert!(replica.take_requests().is_empty(), "the source's token, {OWNER}, is not for the replica");
    machine.set("HOLDFAST_TOKEN", reader).set("HOLDFAST_TO_TOKEN", &writer);

    let (mut puts, (stalled, is_stalled)) = (0, std::sync::mpsc::channel());
    replica.inject_faults(move |request| {
        puts += u32::from(request.method == "PUT");
        (puts > 40 && request.method == "PUT" && stalled.send(()).is_ok()).then_some(Fault::Stall)
    });
    let mut requests = Vec::new();
    let running = machine.command(format!("copy {to}").split_whitespace()).start().until(|| {
        requests.extend(replica.take_requests());
        requests.iter().any(|request| request.call() == Some("checkpoint-copy")) && is_stalled.try_recv().is_ok()
    });
    running.kill();
    assert!(names(&machine, "replica").is_empty());

    let mut turn = 0;
    replica.inject_faults(move |_| {
        turn += 1;
        (turn % 9 == 0).then_some(Fault::LostReply)
    });
    let resumed = copy(&machine, &to).exits(0).json();
    assert!(resumed["copied"] == 1 && resumed["fetched_bytes"].as_u64().unwrap() < 2_000_000, "{resumed}");
    replica.stop_faults();
    machine.set("HOLDFAST_TOKEN", writer);
    machine.run(&format!("forget latest --vault {}", replica.url)).exits(12);
    lose_catalog(&machine, "replica");
    assert_restores(&machine, "replica", "latest");
}

#[test]
fn a_replica_follows_a_new_key_and_passphrase_and_never_loses_a_key_of_its_own() {
    let mut machine = Machine::with_vault();
    save(&machine, "a", 1, 100);
    copy(&machine, "--init --to replica").exits(0);
    machine.run("key rotate").exits(0);
    machine.set("HOLDFAST_NEW_PASSWORD", "another passphrase").run("key passwd").exits(0);
    machine.set("HOLDFAST_PASSWORD", "another passphrase");
    save(&machine, "b", 2, 100);
    copy(&machine, "--to replica").exits(0);
    lose_catalog(&machine, "replica");
    machine.run("verify --deep --vault replica").exits(0).says("2 snapshots");
    Machine::new().run(&format!("key test --vault {}", machine.path("replica").display())).exits(12);

    for command in ["rotate", "passwd"] {
        machine.run(&format!("key {command} --vault replica")).exits(2).says("run this on the source");
    }
    machine.run("key rotate --vault replica --leave-source").exits(0);
    copy(&machine, "--to replica").exits(0).says("a keyring of its own");
    machine.run("key rotate").exits(0);
    copy(&machine, "--to replica").exits(1).says("each rotated");
}

fn held(machine: &Machine, vault: &str) -> Value {
    let listed = machine.run(&format!("snapshots --json --vault {vault}")).exits(0).json();
    listed.as_array().unwrap().iter().map(|row| row["held"].clone()).collect()
}

#[test]
fn holds_reach_the_replica_and_only_its_administrator_ends_them() {
    let machine = Machine::with_vault();
    let [early, trashed, own] = [1, 2, 3].map(|seed| save(&machine, "a", seed, 100));
    copy(&machine, "--init --to replica").exits(0);
    machine.run(&format!("forget {trashed} --vault replica")).exits(0);
    machine.run(&format!("hold {own} --vault replica")).exits(0);
    let new = save(&machine, "a", 4, 100);
    let all = format!("{early} {trashed} {own} {new}");
    machine.run(&format!("hold {all}")).exits(0);
    copy(&machine, "--to replica latest").exits(0);
    lose_catalog(&machine, "replica");
    assert_eq!(held(&machine, "replica"), json!([true, true, true, true]));

    machine.run(&format!("hold --release {early} {trashed} {own}")).exits(0);
    copy(&machine, "--to replica").exits(0).says("holds 2 snapshots that the source has released");
    assert_eq!(held(&machine, "replica"), json!([true, true, true, true]));
    copy(&machine, "--to replica --release-holds").exits(0);
    assert_eq!(held(&machine, "replica"), json!([false, false, true, true]));

    machine.run("host revoke first").exits(0);
    copy(&machine, "--to replica").exits(0);
    assert_eq!(held(&machine, "replica"), json!([true, true, true, true]));
}

#[test]
fn a_hosts_longer_policy_comes_with_its_first_snapshot() {
    let machine = Machine::with_vault();
    machine.run("policy set --host first --keep-yearly 3650d --keep-daily 1d").exits(0);
    save(&machine, "a", 1, 100);
    copy(&machine, "--init --to replica").exits(0);
    let policy = |options: &str| machine.run(&format!("policy show --json {options}")).exits(0).json()["policy"].take();
    let copied = policy("--host first --vault replica");
    assert_eq!((&copied["yearly"], &copied["daily"]), (&policy("--host first")["yearly"], &policy("")["daily"]));
}

#[test]
fn no_replica_is_made_in_the_empty_mount_point_of_its_disk() {
    let machine = Machine::with_vault();
    save(&machine, "a", 1, 100);
    let with_a_new_disk = "mkdir -p usb; mount -t tmpfs disk usb; holdfast copy --init --to usb/vault";
    for _ in 0..2 {
        machine.sh_with_mounts(with_a_new_disk).exits(0).says("Copied 1 snapshot");
        copy(&machine, "--init --to ./usb/vault/").exits(10).says("none is mounted").says("--on-this-disk");
        assert_eq!(fs::read_dir(machine.path("usb")).unwrap().count(), 0);
    }
    copy(&machine, "--init --to usb/vault --on-this-disk").exits(0);
}
