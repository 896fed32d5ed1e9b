//! What `status` says of each job, and what a snapshot says of the paths that it lacks.

use std::fs;

use holdfast_test_support::{KILLED, Machine, files_in, write};
use serde_json::{Value, json};

fn with_jobs(jobs: &str) -> Machine {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), "text");
    set_jobs(&machine, jobs);
    machine
}

/// `HERE` stands for the machine's folder.
fn set_jobs(machine: &Machine, jobs: &str) {
    let jobs = format!("[jobs.etc]\nsources = ['HERE/source']\n{jobs}");
    write(machine.path("home/config/jobs.toml"), jobs.replace("HERE", machine.path("").to_str().unwrap()));
}

/// Each job's name, state and cause.
fn jobs(machine: &Machine) -> Vec<String> {
    let status = machine.run("status --json").exits(0).json();
    let line = |job: &Value| {
        Vec::from_iter(["job", "state", "cause"].into_iter().filter_map(|field| job[field].as_str())).join(" ")
    };
    status["hosts"][0]["jobs"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_kind_of_failure_shows_beside_a_job_that_works() {
    let machine = with_jobs("");
    machine.run("backup --job etc").exits(0);
    for (job, cause) in [
        ("sources = ['HERE/source']\nbefore-hook = 'false'", "before_hook"),
        ("sources = ['HERE/absent']", "source"),
        ("command = ['false']", "command"),
        ("command = ['no-such-program']", "command"),
        ("sources = ['HERE/source']\nafter-hook = 'false'", "after_hook"),
        ("sauces = []", "invalid_job"),
    ] {
        set_jobs(&machine, &format!("[jobs.db]\n{job}"));
        machine.run("backup --job db").exits_any_of(&[1, 2]);
        assert_eq!(jobs(&machine), [format!("db failing {cause}"), "etc ok".to_owned()]);
    }
    machine.run("status --check").exits(5).says("first has a job \"db\" that failed");
    machine.run("status --prometheus").exits(0).says("backup_job=\"db\",kind=\"failing\"} 1\n");
    machine.run("status").exits(0).says("FAILING").says("its definition is missing");

    machine.run("alerts unwatch first bd").exits(1).says("it watches db, etc");
    machine.run("alerts unwatch first db").exits(0);
    machine.run("backup --job mistyped").exits(2);
    machine.run("backup absent").exits(1);
    machine.run("status --check").exits(0).says("All is well");
    machine.run("log").exits(0).says("stopped watching the job db of first");
}

#[test]
fn a_run_that_was_killed_or_found_no_vault_is_reported_with_the_next_backup() {
    let machine = with_jobs("[jobs.db]\nsources = ['HERE/source']\nbefore-hook = 'kill -9 $PPID'");
    machine.run("backup --job db").exits(KILLED);
    fs::rename(machine.path("vault"), machine.path("unplugged")).unwrap();
    machine.run("backup --job etc").exits(10);
    fs::rename(machine.path("unplugged"), machine.path("vault")).unwrap();
    assert!(jobs(&machine).is_empty());
    machine.backup();
    assert_eq!(jobs(&machine), ["db failing killed", "etc failing unreachable"]);
    let kept = files_in(&machine.path("home/config/reports"));
    assert!(kept.iter().all(|file| file.file_name().unwrap().to_str().unwrap().starts_with("job-")), "{kept:?}");
}

#[test]
fn a_job_whose_hooks_mount_the_vault_is_heard_and_jobs_of_one_name_stay_apart() {
    let hooks = "before-hook = 'mv HERE/away HERE/vault'\nafter-hook = 'mv HERE/vault HERE/away'";
    let machine = with_jobs(hooks);
    fs::rename(machine.path("vault"), machine.path("away")).unwrap();
    assert!(!machine.run("backup --job etc").exits(0).stderr.contains("warning"));
    fs::rename(machine.path("away"), machine.path("vault")).unwrap();
    assert_eq!(jobs(&machine), ["etc ok"]);

    write(machine.path("other.toml"), "[jobs.etc]\nsources = ['absent']");
    machine.run("backup --job etc --jobs-file other.toml").exits(1);
    machine.run("backup source --name cron").exits(0);
    assert_eq!(jobs(&machine), ["cron ok", "etc ok", "etc@2 failing source"]);
}

#[test]
fn a_schedule_is_watched_from_its_installation_until_its_removal() {
    let mut machine = with_jobs("");
    // The only systemctl on the path does nothing.
    machine.sh("install -D /bin/true bin/systemctl; ln -s \"$(command -v faketime)\" bin").exits(0);
    let bin = machine.path("bin");
    machine.set("PATH", bin);
    let check_after = |machine: &Machine, hours: &str| {
        machine
            .tool("faketime")
            .args(["-f", hours])
            .arg(holdfast_test_support::holdfast_binary())
            .args(["status", "--check"])
            .run()
    };
    machine.run("schedule install --job etc --every 1h --jitter 0s --on-mains --unit-folder units").exits(0);
    machine.run("alerts set --late 2h").exits(0).says("late by 2 hours");
    assert_eq!(jobs(&machine), ["etc never_run"]);
    check_after(&machine, "+3h").exits(5).says("\"etc\" that has never run");
    machine.run("schedule run etc").exits(0);
    check_after(&machine, "+150m").exits(0);
    check_after(&machine, "+4h").exits(5).says("\"etc\" that is overdue");

    fs::remove_file(machine.path("home/config/jobs.toml")).unwrap();
    machine.run("schedule remove etc").exits(0);
    check_after(&machine, "+4h").exits(0);
    assert!(jobs(&machine).is_empty());
}

#[test]
fn missed_paths_are_sealed_in_the_snapshot_until_they_are_purged() {
    let machine = with_jobs("");
    machine.sh("ln -s private-target dangling").exits(0);
    machine.run("backup source private-name dangling").exits(3).says("private-target");
    let holds_a_name = |file| fs::read(file).unwrap().windows(8).any(|bytes| bytes == b"private-");
    assert!(!files_in(&machine.path("vault")).iter().any(holds_a_name));
    let missed = machine.run("ls --missed latest --json").exits(0).json_lines();
    let link =
        json!({"type": "missed", "path": machine.path("dangling"), "cause": "it is a link that cannot be followed"});
    assert_eq!((missed.len(), &missed[0], &missed[1]["path"]), (2, &link, &json!(machine.path("private-name"))));

    // The path that goes is neither in the tree nor a source, so only the list has it.
    machine.sh("tar -cf a.tar -C source file; tar -rf a.tar -P --transform 's,^,../secret-,' -C source file").exits(0);
    machine.run("backup --from-tar a.tar").exits(3);
    machine.run("ls --missed latest").exits(0).says("secret-file");
    machine.run("purge secret-file --yes").exits_any_of(&[0, 3]);
    let after = machine.run("ls --missed latest").exits(0).says("missed 1 path, and the snapshot names 0");
    assert_eq!(after.stdout, "");
}
