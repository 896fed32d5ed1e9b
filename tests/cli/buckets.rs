//! Vaults that are written straight to real S3 servers.

use std::fs;

use holdfast_test_support::{Machine, S3Server, Unchecked, assert_same, files_in, holdfast_binary, noise, write};

const VAULT: &str = "--vault s3://bucket/my/vault";
const SMALL: &str = "--chunk-size 4K --pack-size 64K --no-schedule";

/// Runs a command in a shell that has the server's variables. The machine's other commands have none.
fn with_variables(s3: &S3Server, machine: &Machine, line: &str) -> Unchecked {
    machine.command(line.split_whitespace()).envs(s3.variables()).run()
}

/// If its login is not used, it reaches only a closed port on loopback.
fn new_machine() -> Machine {
    let mut machine = Machine::new();
    machine.set("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    machine
}

fn first_machine(s3: &S3Server, says: &str) -> Machine {
    let laptop = new_machine();
    with_variables(s3, &laptop, &format!("init {VAULT} --host laptop {SMALL}")).exits(0).says(says);
    write(laptop.path("source/a"), noise(1, 150_000));
    laptop.backup();
    laptop
}

fn delete(s3: &S3Server, prefix: &str) {
    let keys = s3.keys("bucket", prefix);
    assert!(!keys.is_empty());
    for key in keys {
        assert_eq!(s3.request("DELETE", &format!("bucket/{key}"), &[]).0, 204);
    }
}

#[test]
fn two_machines_share_a_store_that_has_no_conditions_versions_or_locks() {
    let s3 = S3Server::garage();
    s3.create_bucket("bucket");
    let laptop = first_machine(&s3, "whoever holds its credentials can delete every backup");
    let first = laptop.run("snapshots --json").exits(0).json()[0]["id"].as_str().unwrap().to_owned();

    let desktop = new_machine();
    with_variables(&s3, &desktop, &format!("login {VAULT}")).exits(0);
    write(desktop.path("source/a"), noise(1, 150_000));
    assert_eq!(desktop.run("backup source --host desktop --json").exits(0).json()["new_bytes"], 0);

    write(laptop.path("source/a"), noise(2, 150_000));
    write(desktop.path("source/a"), noise(3, 150_000));
    let at_once = [(&laptop, "backup source"), (&desktop, "backup source"), (&desktop, "maintain")];
    for running in at_once.map(|(machine, line)| machine.command(line.split(' ')).start()) {
        running.wait().exits(0);
    }

    // The desktop frees what the laptop's chunk index still names.
    let second = desktop.run("snapshots --host desktop --json").exits(0).json()[0]["id"].as_str().unwrap().to_owned();
    desktop.run(&format!("forget --now {first} {second}")).exits(0);
    write(laptop.path("source/b"), noise(1, 150_000));
    assert_eq!(laptop.backup()["new_bytes"], 150_000);

    for file in files_in(&desktop.path("home/cache")) {
        fs::write(file, "damaged").unwrap();
    }
    write(desktop.path("source/a"), noise(2, 150_000));
    assert_eq!(desktop.backup()["new_bytes"], 0);
    desktop.run("verify --deep").exits(0);
    assert!(s3.keys("bucket", "my/vault/catalog/").len() < 100, "old entries are deleted");

    let mut reader = Machine::new();
    s3.admit_reader(&mut reader, "bucket");
    let latest = format!("latest:{}", laptop.path("source").display());
    reader.run(&format!("restore {latest} --host laptop --target restored {VAULT}")).exits(0);
    assert_same(&laptop.path("source"), &reader.path("restored"));
    reader.run(&format!("verify --quick {VAULT}")).exits(0);
    reader.run(&format!("forget latest --host laptop {VAULT}")).exits(1).says("read-only");
}

#[test]
fn a_lost_catalog_is_read_around_and_recovered_and_other_peoples_prefixes_are_left_alone() {
    let s3 = S3Server::garage();
    s3.create_bucket("bucket");
    let laptop = first_machine(&s3, "no Object Lock");
    delete(&s3, "my/vault/catalog/");
    laptop.run("backup source").exits(1).says("holdfast recover");
    assert_eq!(laptop.snapshot_count(), 1);
    laptop.run("recover").exits(0).says("Recovered 1 snapshot");
    assert_eq!(laptop.backup()["new_bytes"], 0);

    with_variables(&s3, &laptop, "copy --init --to s3://bucket/replica --no-schedule").exits(0);
    laptop.run("verify --vault s3://bucket/replica --quick").exits(0);

    // A stack's or a server's vault stays read-only even if it has a journal, and a copy elsewhere needs a recovery.
    let stack = "vaults/0123456789abcdef";
    for (key, to) in s3.keys("bucket", "replica/").iter().flat_map(|key| [(key, stack), (key, "moved")]) {
        let source = format!("x-amz-copy-source: /bucket/{key}");
        assert_eq!(
            s3.request("PUT", &format!("bucket/{}", key.replacen("replica", to, 1)), &["--header", &source]).0,
            200
        );
    }
    s3.request("PUT", "bucket/restic/config", &["--data-binary", "not ours"]);
    let before = s3.keys("bucket", "");
    let run = |line: &str, prefix: &str| with_variables(&s3, &laptop, &format!("{line} --vault s3://bucket/{prefix}"));
    run("snapshots", stack).exits(0);
    run("maintain", stack).exits(1).says("read-only");
    run("recover", stack).exits(2).says("--stack");
    run("maintain", "moved").exits(1).says("s3://bucket/replica");
    run("init", "vaults").exits(1).says("another prefix");
    run("init", "my/vault").exits(1).says("prefix of its own");
    run("init", "restic").exits(1).says("prefix of its own");
    run("recover", "restic").exits(1).says("config");
    assert_eq!(s3.keys("bucket", ""), before);
}

fn keeps_snapshots_locked(s3: &S3Server) {
    s3.create_bucket_with_object_lock("bucket");
    let laptop = first_machine(s3, "the bucket has Object Lock");
    let pack = &s3.keys("bucket", "my/vault/packs/")[0];
    let (_, retention) = s3.request("GET", &format!("bucket/{pack}?retention="), &[]);
    assert!(retention.contains("COMPLIANCE"), "{retention}");
    let mut ahead = laptop.tool("faketime");
    ahead.args(["-f", "+3650d"]).arg(holdfast_binary()).args(["maintain", "--retry-for", "0s"]).run().exits(1);
    assert_eq!(s3.request("GET", &format!("bucket/{pack}?retention="), &[]).1, retention);
    laptop.run("maintain").exits(0).says("every snapshot is protected until");

    // Without a version, a deletion only adds a marker.
    delete(s3, "my/vault/packs/");
    fs::remove_dir_all(laptop.path("home/cache")).unwrap();
    assert_eq!(laptop.backup()["new_bytes"], 0);
    laptop.run("verify --quick").exits(0);
    laptop.assert_restores("latest");
}

#[test]
fn minio_keeps_snapshots_locked() {
    keeps_snapshots_locked(&S3Server::minio());
}

#[test]
fn seaweedfs_keeps_snapshots_locked() {
    keeps_snapshots_locked(&S3Server::seaweedfs());
}
