//! Which vault a command goes to: the default, and addresses that are no vault's.

use std::fs;

use holdfast_test_support::{Machine, write};

#[track_caller]
fn assert_default(machine: &Machine, folder: &str) {
    assert_eq!(machine.run("default").exits(0).stdout, format!("{}\n", machine.path(folder).display()));
}

/// Makes a vault in `folder` as another machine would.
fn init_as_stranger(machine: &Machine, folder: &str) {
    machine.sh(&format!("HOLDFAST_HOME=stranger holdfast init --host stranger --vault {folder}")).exits(0);
}

#[test]
fn only_the_default_command_moves_the_default_to_another_vault() {
    let machine = Machine::with_vault();
    write(machine.path("source/a"), "text");
    write(machine.path("jobs.toml"), "[jobs.both]\nsources = ['source']\nvaults = ['vault', 'second']");
    for folder in ["once", "second", "invited"] {
        init_as_stranger(&machine, folder);
    }
    for (script, says_so) in [
        ("holdfast backup --vault once source", false),
        ("holdfast backup --jobs-file jobs.toml --job both", false),
        ("holdfast copy --init --to replica; holdfast backup --vault replica --host other source", false),
        ("holdfast backup --init --vault new source", true),
        ("holdfast host invite --vault invited | holdfast enroll", true),
    ] {
        assert_eq!(machine.sh(script).exits(0).stderr.contains("the default vault is still"), says_so, "{script}");
        assert_default(&machine, "vault");
    }
    machine.backup();
    assert_eq!(machine.snapshot_count(), 2);

    machine.run("default absent").exits(10);
    machine.run("default --vault once").exits(0).says("only `holdfast default VAULT` changes it");
    assert_default(&machine, "vault");
    machine.run("default once").exits(0);
    assert_default(&machine, "once");
    assert_eq!(machine.snapshot_count(), 1);
}

#[test]
fn a_first_backup_sets_no_default() {
    let machine = Machine::new();
    write(machine.path("source/a"), "text");
    init_as_stranger(&machine, "theirs");
    machine.run("backup --vault theirs source").exits(0);
    machine.run("default").exits(10).says("no default vault");
}

#[test]
fn another_vault_at_the_default_path_is_refused_until_it_is_chosen() {
    // The first release recorded only the path.
    for has_ids in [true, false] {
        let machine = Machine::with_vault();
        write(machine.path("source/a"), "text");
        if !has_ids {
            let file = machine.path("home/config/default.json");
            let mut stored: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            stored.as_object_mut().unwrap().remove("ids").unwrap();
            write(file, stored.to_string());
        }
        machine.backup();
        machine.sh("mv vault mine").exits(0);
        init_as_stranger(&machine, "vault");
        for line in ["backup source", "backup --init source", "snapshots", "maintain", "repair", "recover", "default"] {
            machine.run(line).exits(10).says("now holds another vault");
        }
        machine.run("default vault").exits(0);
        assert_eq!(machine.snapshot_count(), 0);
        if has_ids {
            machine.sh("mv vault theirs; mv mine vault").exits(0);
            assert_eq!(machine.snapshot_count(), 1);
        }
    }
}

#[test]
fn another_tools_address_is_never_taken_for_a_folder() {
    let machine = Machine::with_vault();
    write(machine.path("source/a"), "text");
    let names = || fs::read_dir(machine.path("")).unwrap().count();
    write(machine.path("jobs.toml"), "[jobs.away]\nsources = ['source']\nvaults = ['vault', 'nas:/backups']");
    let before = names();
    let addresses = [
        "sftp:nas:/backups",
        "b2:bucket:path",
        "rest:http://me:hunter2@127.0.0.1/",
        "s3:127.0.0.1/bucket",
        "me@nas:path",
        "nas:/path",
        "n:/path",
        "[::1]:path",
        "sftp://127.0.0.1/backups",
        r"\\nas\share",
    ];
    for address in addresses {
        for command in ["init --vault", "backup source --init --vault", "copy --init --to", "default"] {
            let ran = machine.run(&format!("{command} {address}")).exits(2).says("put ./ before it");
            assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
        }
    }
    for command in ["repair --from", "purge /nothing --from", "serve --listen 127.0.0.1:0"] {
        machine.run(&format!("{command} nas:/backups")).exits(2).says("put ./ before it");
    }
    machine.sh("HOLDFAST_VAULT=nas:/backups holdfast init").exits(2).says("put ./ before it");
    machine.run("backup --jobs-file jobs.toml --job away").exits(2).says("jobs.toml, line 1").says("put ./ before it");
    assert_eq!((names(), machine.snapshot_count()), (before, 0));

    for folder in ["./nas:/backups", "disk/10:30", r"C:\vault"] {
        machine.run(&format!("copy --init --to {folder}")).exits(0);
        assert!(machine.path(folder).join("catalog.sqlite").is_file());
    }
}
