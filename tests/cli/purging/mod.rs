//! `purge`, `maintain --deep`, and the frames that `repair` mends.

mod leftovers;

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use holdfast_engine::frame::Chunks;
use holdfast_engine::keys::Keyring;
use holdfast_engine::tree::Root;
use holdfast_protocol::envelope::Record;
use holdfast_protocol::pack::Footer;
use holdfast_protocol::records::{SealedKeyring, Snapshot};
use holdfast_protocol::{Digest, FrameRef, paths};
use holdfast_test_support::{FaultyServer, KILLED, Machine, PASSPHRASE, files_in, noise, write};
use memchr::memmem;
use rustix::process::Signal;
use serde_json::{Value, json};

const NAME: &str = "wilhelmina";

/// Every file in the vault's folder as it is, and all that the keyring opens in it, whatever its name.
fn everything(machine: &Machine) -> (Keyring, Vec<(String, Vec<u8>)>) {
    let vault = machine.path("vault");
    let sealed = SealedKeyring::from_bytes(&fs::read(vault.join(paths::keyring(1))).unwrap()).unwrap();
    let (keyring, mut all) = (Keyring::open(&sealed, PASSPHRASE).unwrap(), Vec::new());
    for file in files_in(&vault) {
        let (path, bytes) = (file.strip_prefix(&vault).unwrap().to_str().unwrap().to_owned(), fs::read(&file).unwrap());
        if paths::parse_pack(&path).is_some() || Footer::from_tail(&bytes).is_ok() {
            let footer = Footer::from_tail(&bytes).unwrap();
            let pack = footer.pack;
            for (frame, key) in footer.frames.iter().filter_map(|frame| Some((frame, usize::from(frame.key?)))) {
                let key = keyring
                    .open_pack_key(pack, &footer.keys[key])
                    .unwrap()
                    .frame(FrameRef { pack, frame: frame.number });
                let chunks =
                    Chunks::open(key, bytes[frame.offset as usize..frame.range().end as usize].to_vec()).unwrap();
                all.push((path.clone(), Vec::from_iter(chunks.iter()).concat()));
            }
        } else if path.starts_with(paths::SNAPSHOTS) {
            // A wrong checksum hides nothing.
            let body = &bytes[..bytes.len() - Digest::LEN];
            let record = Snapshot::from_bytes(&[body, &Digest::of(body).0].concat()).unwrap();
            let root = Root::open(&keyring.read_keys(), &record).unwrap();
            all.extend(root.paths.into_iter().map(|source| (path.clone(), source.0)));
        }
        all.push((path, bytes));
    }
    (keyring, all)
}

/// Where the name is, or any part of a secret, or the id of a secret that is one chunk.
fn traces(machine: &Machine, secrets: &[Vec<u8>]) -> Vec<String> {
    let (keyring, all) = everything(machine);
    let mut needles = vec![NAME.as_bytes().to_vec()];
    for secret in secrets {
        needles.extend(secret.chunks(1024).map(|part| part[..24].to_vec()));
        needles.push(keyring.dedup().chunk_id(secret).0.to_vec());
    }
    let has_one = |bytes: &[u8]| needles.iter().any(|needle| memmem::find(bytes, needle).is_some());
    all.into_iter().filter(|(_, bytes)| has_one(bytes)).map(|(path, _)| path).collect()
}

fn with_lock(lock: &str) -> Machine {
    let machine = Machine::new();
    machine.run(&format!("init --vault vault --host first --chunk-size 4K --pack-size 64K --lock {lock}")).exits(0);
    (0..6).for_each(|n| write(machine.path(format!("source/{}{n}", ["a", "z"][n % 2])), noise(n as u64, 3000)));
    machine
}

fn listed(machine: &Machine, flag: &str, field: &str) -> Vec<Value> {
    let all = machine.run(&format!("snapshots --json {flag}")).exits(0).json();
    all.as_array().unwrap().iter().map(|snapshot| snapshot[field].clone()).collect()
}

fn id(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Removes a folder from the source, and leaves the source's own time as it was.
fn remove(machine: &Machine, folder: &str) {
    let modified = fs::metadata(machine.path("source")).unwrap().modified().unwrap();
    fs::remove_dir_all(machine.path("source").join(folder)).unwrap();
    fs::File::open(machine.path("source")).unwrap().set_modified(modified).unwrap();
}

fn expunge(machine: &Machine, snapshot: &Value) {
    machine.run(&format!("forget {}", id(snapshot))).exits(0);
    std::thread::sleep(Duration::from_millis(1100));
    assert_eq!(machine.run("maintain --json").exits(0).json()["totals"]["snapshots_expunged"], 1);
}

#[test]
fn nothing_is_left_of_a_purged_folder_in_any_object() {
    let (mut machine, secrets) = (with_lock("1h"), [noise(100, 900), noise(101, 40_000), noise(102, 900)]);
    // So many entries make a tree of several nodes, of which some go, some change and some stay.
    for n in 0..900 {
        write(machine.path(format!("source/{}/{n:0>100}", ["many", NAME, "zoo"][n % 3])), "");
    }
    write(machine.path(format!("source/{NAME}/letter")), &secrets[0]);
    write(machine.path(format!("source/{NAME}/scan")), &secrets[1]);
    let first = machine.backup()["snapshot"].clone();
    write(machine.path(format!("source/{NAME}/letter")), &secrets[2]);
    machine.backup();
    machine.run(&format!("backup source/{NAME}")).exits(0);
    machine.run(&format!("forget {}", id(&first))).exits(0);
    let _server = FaultyServer::of(&mut machine);
    machine.run(&format!("share {}", id(&first))).exits(0);
    let times = [listed(&machine, "", "time"), listed(&machine, "--trash", "time")];
    let found = traces(&machine, &secrets);
    assert!(["packs/", "snapshots/", "catalog"].iter().all(|kind| found.iter().any(|path| path.starts_with(kind))));

    let purged = machine.run(&format!("purge --yes --json {NAME}/")).exits(0).json();
    assert_eq!((&purged["complete"], purged["replaced"].as_array().unwrap().len()), (&json!(true), 3));
    assert_eq!(traces(&machine, &secrets), [""; 0]);
    assert!(!machine.path("vault/tickets").exists() || files_in(&machine.path("vault/tickets")).is_empty());
    assert_eq!([listed(&machine, "", "time"), listed(&machine, "--trash", "time")], times);
    machine.run("verify --deep").exits(0);
    assert!(!machine.run("log").exits(0).says("purged paths from").says("completed purge").stdout.contains(NAME));
    machine.run(&format!("purge {NAME}/")).exits(0).says("completed earlier");

    // The host's cache still has the files, and their places.
    let kept = listed(&machine, "", "id").remove(0);
    assert!(machine.backup()["new_bytes"].as_u64().unwrap() < 45_000, "the neighbours were stored again");
    machine.assert_restores("latest");
    remove(&machine, NAME);
    machine.assert_restores(id(&kept));
}

#[test]
fn a_dry_run_tells_all_a_purge_asks_first_and_a_hold_stands() {
    let (machine, secret) = (with_lock("1h"), [noise(100, 900)]);
    write(machine.path(format!("source/{NAME}/letter")), &secret[0]);
    write(machine.path(format!("source/{NAME}/leaflet")), "for everyone");
    write(machine.path("source/leaflet"), "for everyone");
    let held = machine.backup()["snapshot"].clone();
    machine.backup();
    machine.run(&format!("hold {}", id(&held))).exits(0);
    let before = (files_in(&machine.path("vault")), listed(&machine, "", "id"));

    let lines = machine.run(&format!("purge --dry-run --json -i {}", NAME.to_uppercase())).exits(0).json_lines();
    let of = |kind| Vec::from_iter(lines.iter().filter(|line| line["type"] == kind).map(|line| id(&line["path"])));
    assert_eq!((of("goes").len(), of("survives")), (3, vec![machine.path("source/leaflet").to_str().unwrap()]));
    assert!(lines.last().is_some_and(|summary| summary["held"] == json!([held]) && summary["deletable"].is_string()));
    machine.run(&format!("purge {NAME}")).exits(1).says("cannot be undone").says("nothing was purged");
    machine.run("purge --yes wilhelm").exits(1).says("--force");
    machine.run("purge --yes /").exits(2);
    assert_eq!((files_in(&machine.path("vault")), listed(&machine, "", "id")), before);

    let mut asking = machine.command(["purge", NAME]).stdin(Stdio::piped()).start();
    asking.take_stdin().write_all(b"Yes\r\n").unwrap();
    asking.wait().exits(3).says("is held").says("not finished").says("survive");
    machine.assert_restores(id(&held));
    machine.run(&format!("hold --release {}", id(&held))).exits(0);
    machine.run(&format!("purge -y {NAME}")).exits(0).says("is complete");

    fs::remove_file(machine.path("vault/catalog.sqlite")).unwrap();
    machine.run("recover").exits(0);
    assert_eq!(traces(&machine, &secret), [""; 0]);
    remove(&machine, NAME);
    listed(&machine, "", "id").iter().for_each(|snapshot| machine.assert_restores(id(snapshot)));
}

#[test]
fn what_an_expired_snapshot_left_in_a_shared_frame_goes_too() {
    let (machine, secret) = (with_lock("1s"), [noise(100, 900)]);
    write(machine.path(format!("source/{NAME}/letter")), &secret[0]);
    let first = machine.backup()["snapshot"].clone();
    remove(&machine, NAME);
    machine.backup();
    expunge(&machine, &first);
    assert!(!traces(&machine, &secret).is_empty());
    machine.run(&format!("purge --yes --force {NAME}")).exits(0);
    assert_eq!(traces(&machine, &secret), [""; 0]);
    machine.assert_restores("latest");
}

#[test]
fn a_killed_purge_harms_nothing_and_is_resumed() {
    let secret = [noise(100, 900)];
    let prepare = || {
        let machine = with_lock("1h");
        write(machine.path(format!("source/{NAME}/letter")), &secret[0]);
        machine.backup();
        machine.backup();
        remove(&machine, NAME);
        machine
    };
    let (machine, line) = (prepare(), format!("purge --yes {NAME}"));
    let started = Instant::now();
    machine.run(&line).exits(0);
    let (whole_run, machine) = (started.elapsed(), prepare());
    for eighths in 2..8 {
        let running = machine.command(line.split(' ')).start();
        std::thread::sleep(whole_run * eighths / 12);
        running.end_with(Signal::KILL).exits_any_of(&[0, KILLED]);
        assert_eq!(listed(&machine, "", "id").len(), 2);
    }
    machine.run(&line).exits(0);
    assert_eq!(traces(&machine, &secret), [""; 0]);
    machine.assert_restores("latest");
    machine.run("verify --deep").exits(0);
}

#[test]
fn deep_maintenance_frees_the_dead_chunks_of_live_frames() {
    let machine = with_lock("1s");
    let fill = |n: u64| write(machine.path(format!("source/files/{n:03}")), noise(n + 10, 3000));
    (0..100).for_each(fill);
    let first = machine.backup()["snapshot"].clone();
    (0..100)
        .filter(|n| n % 4 != 0)
        .for_each(|n| fs::remove_file(machine.path(format!("source/files/{n:03}"))).unwrap());
    machine.backup();
    expunge(&machine, &first);
    machine.run("maintain").exits(0);
    let stored =
        || files_in(&machine.path("vault/packs")).iter().map(|pack| pack.metadata().unwrap().len()).sum::<u64>();
    let before = stored();
    let estimate = machine.run("maintain --deep --dry-run --json").exits(0).json()["deep"]["bytes"].as_u64().unwrap();
    assert!((200_000..280_000).contains(&estimate) && stored() == before, "{estimate} for 225,000 dead bytes");
    machine.run("status").exits(0).says("status --deep");
    assert_eq!(machine.run("status --deep --json").exits(0).json()["deep"]["bytes"], estimate);
    let keyless = |line: &str| machine.command(line.split(' ')).env_remove("HOLDFAST_PASSWORD").run().exits(0);
    keyless("status").says("would free about").says("as of");
    assert_eq!(keyless("status --json").json()["deep_estimate"]["bytes"], estimate);
    machine.run("maintain --deep").exits(0).says("Emptied");
    assert_eq!(keyless("status --json").json()["deep_estimate"]["bytes"], 0);
    assert!(before - stored() > 190_000, "{before} bytes became {}", stored());
    machine.assert_restores("latest");
    (0..100).for_each(fill);
    machine.backup();
    machine.assert_restores("latest");
    machine.run("verify --deep").exits(0);
}

#[test]
fn repair_mends_a_pack_from_a_copy_of_the_vault_or_from_a_later_backup() {
    let machine = with_lock("1h");
    let first = machine.backup()["snapshot"].clone();
    for file in files_in(&machine.path("vault")) {
        let name = file.strip_prefix(machine.path("vault")).unwrap();
        write(machine.path("replica").join(name), fs::read(&file).unwrap());
    }
    let data_pack = || {
        let is_data = |pack: &std::path::PathBuf| pack.file_name().unwrap().to_str().unwrap()[24..26] == *"00";
        files_in(&machine.path("vault/packs")).into_iter().find(is_data).unwrap()
    };
    fs::remove_file(data_pack()).unwrap();
    machine.run("repair").exits(4).says("in no replica");
    assert!(machine.run("repair --from replica --json").exits(0).json()["mended_frames"].as_u64() > Some(0));
    machine.assert_restores(id(&first));

    let mut bytes = fs::read(data_pack()).unwrap();
    bytes[100] ^= 1;
    fs::write(data_pack(), bytes).unwrap();
    machine.run("repair").exits(4);
    machine.backup();
    machine.run("repair").exits(0).says("Mended 1 frame");
    machine.assert_restores(id(&first));
    machine.run("verify --deep").exits(0);
}

#[test]
fn a_copy_never_undoes_a_purge_and_says_what_the_replica_still_holds() {
    let (machine, secret) = (with_lock("1h"), [noise(100, 900)]);
    let holds_it =
        |vault: &str| machine.run(&format!("find --json --vault {vault} {NAME}")).exits(0).stdout.contains(NAME);
    write(machine.path(format!("source/{NAME}/letter")), &secret[0]);
    machine.backup();
    machine.run("copy --init --to disk").exits(0);
    machine.run(&format!("purge --yes --vault disk {NAME}")).exits(2).says("--from");
    machine.run(&format!("purge --yes --vault disk --from vault {NAME}")).exits(1).says("there first");
    machine.run(&format!("purge --yes {NAME}")).exits(0);
    machine.run("copy --vault disk --to vault").exits(1).says("could undo");
    remove(&machine, NAME);
    machine.backup();
    machine.run("copy --to disk").exits(0).says("may still hold").says("Copied 1 snapshot");
    assert!(holds_it("disk") && !holds_it("vault"));

    machine.run(&format!("purge --yes --vault disk --from vault {NAME}")).exits(0);
    machine.backup();
    for copy in ["copy --to disk", "copy --init --no-schedule --to fresh"] {
        assert_eq!(machine.run(copy).exits(0).stderr, "");
    }
    // The helpers look at the folder called `vault`.
    for replica in ["disk", "fresh"] {
        fs::remove_dir_all(machine.path("vault")).unwrap();
        fs::rename(machine.path(replica), machine.path("vault")).unwrap();
        machine.run("default vault").exits(0);
        assert_eq!(traces(&machine, &secret), [""; 0]);
        assert_eq!(machine.run("verify --deep --json").exits(0).json()["totals"]["snapshots"], 3);
    }
}

#[test]
fn a_purge_in_a_folder_does_not_wait_for_a_pack_that_it_had_compacted() {
    let machine = Machine::new();
    machine.run("init --vault vault --host first --pack-size 2M").exits(0);
    write(machine.path(format!("source/{NAME}/scan")), noise(100, 1_500_000));
    write(machine.path("source/zoo"), noise(1, 100_000));
    machine.backup();
    machine.run(&format!("purge --yes {NAME}")).exits(0);
    assert_eq!(traces(&machine, &[noise(100, 1_500_000)[750_000..751_024].to_vec()]), [""; 0]);
    remove(&machine, NAME);
    machine.assert_restores("latest");
}

#[test]
fn a_replica_is_not_purged_while_its_source_has_the_paths_again() {
    let machine = with_lock("1h");
    write(machine.path(format!("source/{NAME}/letter")), "private");
    machine.backup();
    machine.run(&format!("purge --yes {NAME}")).exits(0);
    machine.backup();
    machine.run("copy --init --to disk").exits(0);
    machine.run(&format!("purge --yes --vault disk --from vault {NAME}")).exits(1).says("there first");
}
