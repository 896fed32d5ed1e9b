//! The commands of docs/guide, as they stand there: on one machine with a folder vault, and on a fleet with a server.

use std::fs;

use holdfast_test_support::{Command, assert_same, files_in, noise, prose, write};
use serde_json::Value;

use super::walkthrough::{DESK, LAPTOP, Reader};

const SERVER: &str = "server";
const FILES: u64 = 24;
const FILE_BYTES: usize = 80 << 10;
const BUDGET: &str = "Documents/budget.txt";
const FIGURES: &str = "Rent 900\nFood 350\n";

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn fill(reader: &Reader, machine: &str, make: fn(u64, usize) -> Vec<u8>, seed: u64) {
    for file in 0..FILES {
        write(reader.home(machine, &format!("Documents/reports/{file}.odt")), make(seed + file, FILE_BYTES));
    }
}

fn ask(reader: &Reader, command: &str) -> Value {
    reader.sh(DESK, &format!("holdfast {command} --json 2>/dev/null")).exits(0).json()
}

/// The id of the last snapshot in the list.
fn newest(reader: &Reader) -> String {
    text(&ask(reader, "snapshots").as_array().unwrap().last().unwrap()["id"])
}

#[test]
fn the_guide_to_one_machine_works_as_written() {
    let mut reader = Reader::new(&[DESK]);
    fill(&reader, DESK, prose, 0);
    write(reader.home(DESK, BUDGET), FIGURES);
    for file in ["site/index.html", "site/build.tmp", "site/node_modules/left-pad/index.js"] {
        write(reader.home(DESK, file), prose(99, 2000));
    }
    reader.follow("aws", |_| {});
    reader.follow("start", |reader| {
        reader.run_through("holdfast restore");
        assert_same(&reader.home(DESK, "Documents"), &reader.home(DESK, "restored"));
    });
    reader.fill_in("OLD_SNAPSHOT", newest(&reader));
    reader.follow("backing-up", |_| {});
    reader.follow("jobs-and-schedules", |reader| reader.save_jobs(DESK));
    reader.follow("restoring", |reader| {
        reader.run_through("--overwrite always");
        assert_eq!(fs::read_to_string(reader.home(DESK, BUDGET)).unwrap(), FIGURES);
    });
    reader.follow("retention", |_| {});
    reader.follow("verifying-and-copies", |reader| {
        reader.run_up_to("# exits 4");
        let packs = files_in(&reader.machine(DESK).path("mnt/usb/vault/packs"));
        let largest = packs.iter().max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
        let sound = fs::read(largest).unwrap();
        let mut rotten = sound.clone();
        rotten[sound.len() / 2] ^= 1;
        fs::remove_file(largest).unwrap();
        write(largest, rotten);
        reader.run_through("holdfast repair");
        assert!(fs::read(largest).unwrap() == sound);

        reader.run_up_to("holdfast recover");
        reader.sh(DESK, "rm /mnt/usb/vault/catalog.sqlite*").exits(0);
    });
}

#[test]
fn the_guide_to_groups_works_as_written() {
    let mut reader = Reader::new(&[DESK, LAPTOP]);
    let recovery_key = text(&ask(&reader, "init --vault /srv/vault --host desk")["recovery_key"]);
    reader.machine(DESK).set("HOLDFAST_PASSWORD", recovery_key);
    reader.machine(LAPTOP).set("HOLDFAST_PASSWORD", "");
    write(reader.home(LAPTOP, BUDGET), FIGURES);
    reader.follow("groups", |reader| {
        reader.save_jobs(DESK);
        reader.sh(DESK, "mv .config/holdfast/jobs.toml laptops.toml").exits(0);
        reader.run_up_to("holdfast enroll");
        reader.hand_over("code.txt", DESK, LAPTOP);
        reader.run_through("holdfast backup");
        reader.sh(DESK, r#"sed -i 's/tmp"/&, "*.iso"/' laptops.toml"#).exits(0);
        reader.run_through("holdfast job fetch");
        reader.sh(LAPTOP, "holdfast job show").exits(0).says("*.iso");
    });
}

#[track_caller]
fn back_up_laptop(reader: &Reader, exit_code: i32) {
    reader.sh(LAPTOP, "holdfast backup --job home").exits(exit_code);
}

/// Returns the recovery key.
fn set_up_server(reader: &mut Reader) -> String {
    reader.run_through("holdfast serve");
    fs::copy(reader.machine(SERVER).path("srv/holdfast/owner-secret"), reader.home(DESK, "owner-secret")).unwrap();
    let created = reader.run_through("holdfast init");
    created.split_whitespace().find(|word| word.split('-').count() == 13).unwrap().to_owned()
}

fn enrol_laptop(reader: &mut Reader) {
    reader.run_up_to("holdfast enroll");
    reader.hand_over("code.txt", DESK, LAPTOP);
    reader.save_jobs(LAPTOP);
    write(reader.home(LAPTOP, BUDGET), FIGURES);
    fill(reader, LAPTOP, prose, 0);
}

fn deleted_file(reader: &mut Reader) {
    reader.fill_in("SNAPSHOT", newest(reader));
    fs::remove_file(reader.home(LAPTOP, BUDGET)).unwrap();
    back_up_laptop(reader, 0);
    assert!(reader.run_through("holdfast find").contains("budget.txt"));
    reader.run_through("holdfast share");
    reader.hand_over("ticket.txt", DESK, LAPTOP);
    reader.run_through("holdfast download");
    for copy in [reader.home(DESK, "budget.txt"), reader.home(LAPTOP, BUDGET)] {
        assert_eq!(fs::read_to_string(copy).unwrap(), FIGURES);
    }
    back_up_laptop(reader, 0);
}

fn ransomware(reader: &mut Reader) {
    reader.sh(LAPTOP, "cp -a Documents sound").exits(0);
    fill(reader, LAPTOP, noise, 100);
    back_up_laptop(reader, 0);
    let alert = ask(reader, "alerts")[0].take();
    reader.fill_in("BASELINE", text(&alert["baseline"]));
    reader.fill_in("SNAPSHOT", text(&alert["snapshot"]));
    reader.run_through("--target rescued");
    Command::new("diff").arg("-r").args([reader.home(LAPTOP, "sound"), reader.home(DESK, "rescued")]).run().exits(0);
    back_up_laptop(reader, 12);

    reader.run_through("holdfast host invite");
    reader.hand_over("code.txt", DESK, LAPTOP);
    reader.run_through("holdfast enroll");
    fill(reader, LAPTOP, prose, 0);
    back_up_laptop(reader, 0);
    reader.run_through("holdfast alerts release");
}

fn stolen_laptop(reader: &mut Reader) {
    reader.fill_in("INVITATION", text(&ask(reader, "host invite --uses 5")["id"]));
    reader.run_through("--target for-the-new-laptop");
    assert_same(&reader.home(LAPTOP, "Documents"), &reader.home(DESK, "for-the-new-laptop"));
    back_up_laptop(reader, 12);
}

fn lost_passphrase(reader: &mut Reader, recovery_key: &str) {
    reader.run_up_to("holdfast key reset");
    reader.machine(DESK).set("HOLDFAST_PASSWORD", recovery_key).set("HOLDFAST_NEW_PASSWORD", "a third long passphrase");
    reader.run_through("holdfast key reset");
    reader.machine(DESK).set("HOLDFAST_PASSWORD", "a third long passphrase");
    reader.sh(DESK, "holdfast key test").exits(0);
}

#[test]
fn the_guide_to_a_fleet_works_as_written() {
    let mut reader = Reader::new(&[SERVER, DESK, LAPTOP]);
    for machine in [SERVER, LAPTOP] {
        reader.machine(machine).set("HOLDFAST_PASSWORD", "");
    }
    let mut recovery_key = String::new();
    reader.follow("own-server", |reader| recovery_key = set_up_server(reader));
    reader.follow("hosts-and-keys", |reader| {
        enrol_laptop(reader);
        reader.machine(DESK).set("HOLDFAST_NEW_PASSWORD", "the passphrase of bob");
        reader.run_through("holdfast key add bob");
        reader.machine(LAPTOP).set("HOLDFAST_PASSWORD", "the passphrase of alice");
        reader.run_through("holdfast key request");
        reader.hand_over("request.txt", LAPTOP, DESK);
        assert_eq!(reader.run_through("holdfast cat"), FIGURES);
        reader.machine(LAPTOP).set("HOLDFAST_PASSWORD", "");
        reader.machine(DESK).set("HOLDFAST_NEW_PASSWORD", "a second long passphrase");
        reader.run_through("holdfast key passwd");
        reader.machine(DESK).set("HOLDFAST_PASSWORD", "a second long passphrase");
    });
    reader.follow("monitoring", |_| {});
    reader.follow("incidents", |reader| {
        deleted_file(reader);
        ransomware(reader);
        stolen_laptop(reader);
        lost_passphrase(reader, &recovery_key);
    });
    reader.follow("upgrading", |_| {});
}
