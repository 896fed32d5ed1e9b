//! `drill`: what it restores, what it records, and that it leaves nothing behind.

use std::fs;

use holdfast_test_support::{Machine, ServeProcess, Unchecked, files_in, noise, write};
use rustix::process::Signal;
use serde_json::{Value, json};

/// The recovery key opens the keyring without the passphrase's slow stretching.
fn machine() -> Machine {
    let mut machine = Machine::new();
    let init = machine.run("init --vault vault --host first --chunk-size 4K --pack-size 400K --json").exits(0).json();
    machine.set("HOLDFAST_PASSWORD", init["recovery_key"].as_str().unwrap());
    fs::create_dir(machine.path("scratch")).unwrap();
    machine
}

fn checked(machine: &Machine, options: &str, check: &str) -> Unchecked {
    machine.command(["drill", "--scratch", "scratch", "--check", check]).args(options.split_whitespace()).run()
}

fn left_behind(machine: &Machine) -> usize {
    ["scratch", "home/cache/drills"].map(|folder| fs::read_dir(machine.path(folder)).unwrap().count()).iter().sum()
}

#[test]
fn each_series_is_sampled_within_the_budget_and_one_with_nothing_is_no_success() {
    let machine = machine();
    machine.run("drill").exits(1).says("no snapshot to drill");
    fs::create_dir(machine.path("void")).unwrap();
    machine.run("backup void --name void").exits_any_of(&[0, 3]);
    machine.run("drill").exits(3).says("Not drilled: first, job void");
    assert_eq!(machine.run("status --json").exits(0).json()["drill"], Value::Null);

    (0..40).for_each(|seed| write(machine.path(format!("source/{seed}")), noise(seed, 2000)));
    write(machine.path("db/dump"), noise(99, 300_000));
    machine.backup();
    machine.run("backup db --name db").exits(0);
    let lines = machine.run("drill --budget 60K --scratch scratch --json").exits(3).json_lines();
    let found = |line: &Value| json!([line["job"], line["outcome"], line["part"], line["files"] != 0]);
    let expected = [
        json!(["void", "empty", false, false]),
        json!([null, "passed", false, true]),
        json!(["db", "passed", true, false]),
    ];
    assert_eq!(Vec::from_iter(lines[..3].iter().map(found)), expected);
    assert_eq!((&lines[3]["bytes"], left_behind(&machine)), (&json!(60 << 10), 0));
    let status = machine.run("status --check --drilled-within 1d --json").exits(0).json();
    assert_eq!(
        (&status["drill"]["kind"], &status["hosts"][0]["jobs"][0]["drill"]["outcome"]),
        (&json!("sample"), &json!("passed"))
    );

    checked(&machine, "--job db --budget 60K", "true").exits(3).says("the check needs all of");
    machine.run("status --check").exits(5).says("does not fit the budget");
    checked(&machine, "--job db", "cmp db/dump").exits(0);
    machine.run("drill --job db --scratch unplugged").exits(1).says("cannot use unplugged");
    machine.run("status --check").exits(5).says("scratch space");
    machine.run("drill --job bd").exits(1).says("no job called bd");

    machine.damage_contents();
    machine.run("drill --scratch scratch").exits(4).says("FAILED: first, job db").says("1 of 3 passed");
    machine
        .run("status --check")
        .exits(5)
        .says("A drill failed for the job \"db\" of first (some of its data is damaged");
    machine.run("status --prometheus").exits(0).says("holdfast_failed_drills");
    assert_eq!(left_behind(&machine), 0);
}

#[test]
fn a_check_gets_each_name_as_text_and_no_secret_and_its_failure_stands() {
    let machine = machine();
    let names = ["$(touch pwned)", "--version", "a'; touch pwned; '\n.dump"];
    names.iter().for_each(|name| write(machine.path("source").join(name), *name));
    machine.run("backup source --name db").exits(0);
    let same = r#"sh -c 'test -z "$HOLDFAST_PASSWORD" && cmp "$0" "source/${0##*/}" && echo >>calls'"#;
    checked(&machine, "--job db", same).exits(0).says("restored 3 files");
    checked(&machine, "--job db --include *.dump", same).exits(0).says("restored 1 file");
    assert_eq!(fs::read_to_string(machine.path("calls")).unwrap().len(), 4);
    assert!(!machine.path("pwned").exists());
    checked(&machine, "--job db --check-folder", "diff -r source").exits(0);
    checked(&machine, "--job db --include *.sql", "true").exits(3).says("matches --include");

    checked(&machine, "", "true").exits(2).says("add --job or --host");
    checked(&machine, "--job db", "cat | wc").exits(2).says("no shell");
    checked(&machine, "--job db", "no-such-program").exits(4).says("cannot be run");
    checked(&machine, "--job db --check-timeout 1s", "sh -c 'sleep 600'").exits(4).says("was stopped after 1 second");
    checked(&machine, "--job db", "sh -c 'echo not an archive >&2; exit 7'").exits(4).says("not an archive");
    machine.run("drill").exits(0);
    machine.run("status --check").exits(5).says("the check command failed");
    checked(&machine, "--job db", "true").exits(0);
    machine.run("status --check").exits(0);
    assert_eq!(left_behind(&machine), 0);
}

#[test]
fn the_files_go_after_ctrl_c_and_by_the_next_drill_after_a_kill() {
    let machine = machine();
    write(machine.path("source/file"), "text");
    machine.run("backup source --name db").exits(0);
    let waiting = || {
        let _ = fs::remove_file(machine.path("pid"));
        let check = "sh -c 'echo $$ >pid.new; mv pid.new pid; while test -e pid; do sleep 0.05; done'";
        let mut command = machine.command(["drill", "--job", "db", "--scratch", "scratch", "--check", check]);
        command.start().until(|| machine.path("pid").exists())
    };
    waiting().end_with(Signal::INT).exits(130);
    machine.assert_ends("pid");
    assert_eq!(left_behind(&machine), 0);
    assert_eq!(machine.run("status --check --json").exits(0).json()["hosts"][0]["jobs"][0]["drill"], Value::Null);

    let running = waiting();
    let restored = files_in(&machine.path("scratch"));
    assert!(restored.iter().any(|path| path.ends_with("source/file")), "{restored:?}");
    machine.sh("stat -c %a scratch/*").exits(0).says("700");
    machine.run("drill").exits(0);
    running.kill();
    fs::rename(machine.path("pid"), machine.path("orphan")).unwrap();
    machine.assert_ends("orphan");
    assert_eq!(files_in(&machine.path("scratch")), restored);
    machine.run("drill").exits(0);
    assert_eq!(left_behind(&machine), 0);
}

#[test]
fn a_limited_key_drills_what_it_reads_through_a_server_and_a_monitor_reports_it() {
    let mut admin = Machine::new();
    let server = ServeProcess::start(&admin);
    server.init(&admin, "").exits(0);
    write(admin.path("source/file"), "the administrator's");
    admin.run("backup source --name home").exits(0);
    let host = Machine::new();
    write(host.path("code"), admin.run("host invite").exits(0).stdout);
    host.run("enroll --code-file code --host db").exits(0);
    host.run("drill").exits(12);
    write(admin.path("request"), host.run("key request").exits(0).stdout);
    admin.run("key add dba --host db --request-file request").exits(0);
    write(host.path("source/dump"), "the database");
    host.run("backup source --name dump").exits(0);

    host.run("drill").exits(0).says("db, job dump").says("1 of 1 passed");
    host.run("drill --job home").exits(1);
    host.run("drill --job dump --check false").exits(4);
    write(admin.path("token"), admin.run("token create --role monitor --name auditor").exits(0).stdout);
    admin.set("HOLDFAST_PASSWORD", "");
    admin.run("status --check --token-file token").exits(5).says("the job \"dump\" of db");
    let report = admin.run("report --json --host db --token-file token").exits(0).json();
    let drill = &report["hosts"][0]["jobs"][0]["last_drill"];
    assert_eq!((&drill["cause"], &report["access"][0]["action"]), (&json!("check"), &json!("drill")));
    assert!(drill["by"].as_str().unwrap().contains("dba"), "{drill}");
}
