//! Inviting, limiting and shutting out hosts and tokens, and the log of it all.

use std::fs;
use std::time::Duration;

use holdfast_test_support::{FaultyServer, Machine, OWNER, noise, write};
use serde_json::{Value, json};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn served() -> (Machine, FaultyServer) {
    let mut admin = Machine::with_vault();
    let server = FaultyServer::of(&mut admin);
    (admin, server)
}

fn invite(admin: &Machine, options: &str) -> String {
    admin.run(&format!("host invite {options}")).exits(0).stdout.trim().to_owned()
}

/// A machine that has no passphrase.
fn enrolled(code: &str, name: &str) -> Machine {
    let mut machine = Machine::new();
    machine.set("HOLDFAST_PASSWORD", "").set("HOLDFAST_INVITATION", code);
    machine.run(&format!("enroll --host {name}")).exits(0);
    machine
}

fn column(admin: &Machine, command: &str, field: &str) -> Value {
    let listed = admin.run(&format!("{command} --json")).exits(0).json();
    listed.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn one_code_enrols_many_machines_until_it_is_used_revoked_or_expired() {
    let (admin, server) = served();
    let [code, leaked, stale] =
        ["--uses 3", "--uses 9", "--uses 9 --expires 1h"].map(|options| invite(&admin, options));
    let (first, second, third) = (enrolled(&code, "web"), Machine::new(), Machine::new());
    assert_eq!(first.run("enroll --json").exits(0).json()["changed"], false);
    write(second.path("code"), format!("\u{feff}{}\r\n{}\r\n", &code[..60], &code[60..]));
    second.run("enroll --host web --code-file code").exits(0).says("Enrolled as web-2");
    write(third.path("code"), &code);
    third.command(["enroll", "--host", "db"]).stdin(fs::File::open(third.path("code")).unwrap()).run().exits(0);
    assert_eq!(column(&admin, "host list", "name"), json!(["db", "first", "web", "web-2"]));

    let id = column(&admin, "host invitations", "id")[1].as_str().unwrap()[..8].to_owned();
    admin.run(&format!("host uninvite {id}")).exits(0);
    server.advance(DAY / 12);
    for (code, cause) in [(code, "used up"), (leaked, "revoked"), (stale, "expired")] {
        Machine::new().run(&format!("enroll {code}")).exits(12).says(cause);
    }
    assert_eq!(column(&admin, "host invitations", "state"), json!(["used", "revoked", "expired"]));
    admin.run("host invite --uses 2 --name web").exits(2);
}

#[test]
fn a_stolen_host_is_shut_out_and_its_uploads_wait_for_a_deep_verify() {
    let admin = Machine::with_vault();
    let code = invite(&admin, "--uses 5");
    let laptop = enrolled(&code, "laptop");
    invite(&admin, "--uses 2");
    write(laptop.path("source/a"), noise(1, 40_000));
    write(laptop.path("source/b"), noise(2, 40_000));
    let snapshot = laptop.backup()["snapshot"].as_str().unwrap().to_owned();

    admin.run("host revoke lapto").exits(1).says("host list");
    admin.run("host revoke laptop").exits(0).says("Quarantined").says("is closed now").says("host uninvite");
    fs::remove_file(admin.path("vault/catalog.sqlite")).unwrap();
    admin.run("recover").exits(0);
    laptop.run("backup source").exits(12).says("laptop has been revoked");
    laptop.run("enroll").exits(12).says("--replace");
    laptop.run("enroll --replace").exits(12).says("invitation has been revoked");
    assert_eq!(column(&admin, "host list", "state"), json!(["active", "revoked"]));
    admin.run("policy preview").exits(0).says("its host was revoked");

    write(admin.path("source/a"), noise(1, 40_000));
    assert_eq!(admin.backup()["new_bytes"], 40_000);
    admin.run("verify").exits(0);
    admin.run("verify --deep").exits(0).says("that revoked hosts uploaded");
    write(admin.path("source/b"), noise(2, 40_000));
    assert_eq!(admin.backup()["new_bytes"], 0);
    admin.run(&format!("restore {snapshot} --target out")).exits(0);

    laptop.run(&format!("enroll --replace {}", invite(&admin, "--name laptop"))).exits(0);
    assert_eq!(laptop.backup()["host"], "laptop");
    admin.run("host list").exits(0).says("active, frozen up to");
    admin.run("policy preview").exits(0).says("its host was revoked");
    admin.run("host unfreeze laptop").exits(0);
    assert!(!admin.run("policy preview").exits(0).stdout.contains("revoked"));

    let replacement = enrolled(&invite(&admin, "--name laptop"), "other");
    write(replacement.path("source/a"), "new");
    assert_eq!(replacement.backup()["host"], "laptop");
    laptop.run("backup source").exits(12).says("enrolled again");
}

/// Saves `text` as `/data/file`, and returns the host that it was saved as.
fn save(machine: &Machine, text: &str) -> String {
    write(machine.path("source/file"), text);
    machine.run("backup source --as /data --host first --json").exits(0).json()["host"].as_str().unwrap().to_owned()
}

fn clone_of(original: &Machine) -> Machine {
    let clone = Machine::new();
    clone.sh(&format!("cp -a {} home", original.path("home").display())).exits(0);
    clone
}

#[test]
fn clones_of_one_image_become_two_hosts_and_a_dead_one_is_missed() {
    let (mut original, server) = served();
    save(&original, "base");
    let mut clone = clone_of(&original);
    clone.set("HOLDFAST_VAULT", &server.url).set("HOLDFAST_TOKEN", OWNER).set("HOLDFAST_MACHINE", "copy");
    assert_eq!(save(&original, "one"), "first");
    write(clone.path("source/file"), "two");
    clone.run("backup source --as /data").exits(0).says("as clones do").says("the host first-copy from now on");
    assert_eq!(save(&clone, "two"), "first-copy");
    for (machine, own) in [(&original, "one"), (&clone, "two")] {
        assert_eq!(machine.run("cat latest:/data/file").exits(0).stdout, own);
    }
    original.run("host list").exits(0).says("a clone of first");
    original.run("log").exits(0).says("enrolled first-copy as a clone of first");

    server.advance(DAY * 9);
    assert_eq!(save(original.set("HOLDFAST_MACHINE", "renamed"), "three"), "first");
    original.run("maintain").exits(0);
    assert_eq!(clone.run("cat latest:/data/file").exits(0).stdout, "two");
    original.run("status --check").exits(5).says("first-copy");
    original.run("host revoke first").exits(0).says("clones of one enrolment: first-copy");
    clone.run("backup source").exits(12).says("revoked");
}

#[test]
fn a_machine_that_is_renamed_restored_or_busy_is_no_clone_but_its_twin_is() {
    let mut machine = Machine::with_vault();
    for name in ["home", "office", "5f3a9c"] {
        assert_eq!(save(machine.set("HOLDFAST_MACHINE", name), name), "first");
    }
    machine.sh("cp -a home saved").exits(0);
    let at_once = "for n in 1 2 3 4; do holdfast backup source --as /$n & all=\"$all $!\"; done; for one in $all; do wait $one; done";
    machine.sh(at_once).exits(0);
    machine.sh("mv home twin; mv saved home").exits(0);
    assert_eq!([save(&machine, "restored"), save(&machine, "again")], ["first", "first"]);
    assert_eq!(column(&machine, "host list", "name"), json!(["first"]));

    assert_eq!(machine.run("cat latest:/data/file").exits(0).stdout, "again");

    let twin = machine.path("twin");
    machine.set("HOLDFAST_HOME", twin).run("cat latest:/data/file").exits(2).says("another machine");
    assert_eq!(machine.run("cat latest:/data/file --host first").exits(0).stdout, "again");
    assert_eq!(save(&machine, "twin"), "first-5f3a9c");
    assert_eq!(machine.run("cat latest:/data/file").exits(0).stdout, "twin");
}

#[test]
fn a_retired_hosts_snapshots_stay_for_the_period_and_then_go() {
    let (admin, server) = served();
    admin.sh("echo >source/file").exits(0);
    (0..3).for_each(|_| drop(admin.backup()));
    admin.run("host retire first --keep 6m").exits(2).says("months");
    admin.run("host retire first --keep 1y").exits(0);
    admin.run("backup source").exits(12).says("retired");
    for (days, left) in [(364, 3), (2, 0)] {
        server.advance(DAY * days);
        admin.run("maintain").exits(0);
        assert_eq!(admin.snapshot_count(), left);
    }
}

#[test]
fn a_backup_larger_than_the_quota_finishes_over_several_days() {
    let (admin, server) = served();
    admin.run("host quota --upload 0").exits(2).says("off");
    admin.run("host quota --upload 400KiB --snapshots 1").exits(0).says("400.00 KiB and 1 snapshot");
    write(admin.path("source/file"), noise(1, 700_000));
    admin.run("backup source").exits(1).says("first has reached its daily upload quota").says("host quota");
    let finishes = |_| {
        server.advance(DAY);
        admin.run("backup source").exits_any_of(&[0, 1]).code == 0
    };
    assert!((0..3).any(finishes));
    admin.assert_restores("latest");

    server.advance(DAY);
    admin.backup();
    admin.run("backup source").exits(1).says("snapshot quota of 1");
    let own = admin.run("host quota first --snapshots off --json").exits(0).json();
    assert_eq!(own["quota"], json!({"upload_bytes": 400 << 10, "snapshots": null}));
    admin.backup();
    assert_eq!(admin.run("host quota first --reset --json").exits(0).json()["used"]["snapshots"], 2);
    admin.run("backup source").exits(1);
}

#[test]
fn a_revoked_token_stays_revoked_and_the_log_tells_without_secrets() {
    let (admin, server) = served();
    let mut desk = Machine::new();
    let token = admin.run("token create --role monitor --name desk").exits(0).stdout;
    desk.set("HOLDFAST_VAULT", &server.url).set("HOLDFAST_TOKEN", token.trim());
    admin.run("token create --role admin --name desk").exits(1).says("already");
    desk.run("host list").exits(0).says("first");
    for line in ["log", "token list", "token revoke desk", "host revoke first", "host quota --reset", "key test"] {
        desk.run(line).exits(12);
    }
    assert!(!admin.run(&format!("token revoke {token}")).exits(1).stderr.contains(token.trim()));
    admin.run("token revoke desk").exits(0);
    admin.run("recover").exits(0);
    desk.run("snapshots").exits(12).says("revoked");
    assert!(column(&admin, "token list", "revoked")[0].is_string());

    invite(&admin, "--uses 2");
    let entries = admin.run("log --json").exits(0).json_lines();
    let events = Vec::from_iter(entries.iter().map(|entry| entry["event"].as_str().unwrap()));
    assert_eq!(events, ["created", "quota_set", "host_added", "token_added", "tokens_revoked", "invited"]);
    let fields =
        |at: usize| std::collections::BTreeSet::from_iter(entries[at].as_object().unwrap().keys().map(String::as_str));
    assert_eq!(fields(3), ["by", "event", "name", "role", "time"].into());
    assert_eq!(fields(5), ["by", "event", "expires", "invitation", "name", "time", "uses"].into());
    admin.run("log").exits(0).says("owner: revoked the token desk");
    for filter in ["--by desk", "--since 2999-01-01"] {
        assert_eq!(admin.run(&format!("log {filter}")).exits(0).stdout, "");
    }
}

#[test]
fn a_machine_that_adds_itself_under_an_actors_name_is_told_to_choose_another() {
    let mut machine = Machine::with_vault();
    let home = machine.path("second-home");
    machine.set("HOLDFAST_HOME", home);
    machine.run("init --vault other --host ingest").exits(2).says("with --host");
    machine.run("backup --vault vault --host ingest source").exits(2).says("with --host");
    machine.sh("echo >source/file; holdfast backup --vault vault --host second source").exits(0);
}
