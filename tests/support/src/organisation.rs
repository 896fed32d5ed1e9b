//! An organisation's working life, wherever the vault is: two groups, pushed jobs, and people who come and go.

use std::{fs, thread};

use serde_json::Value;

use crate::files::write;
use crate::machine::Machine;

const LAPTOP_JOBS: &str = "[jobs.papers]\nsources = ['~/papers']\n";
const SERVER_JOBS: &str = "[jobs.papers]\nsources = ['~/papers']\n[jobs.db]\ncommand = ['cat', 'papers/diary']\n";

fn push(admin: &Machine, group: &str, jobs: &str) {
    write(admin.path("jobs.toml"), jobs);
    admin.run(&format!("job push jobs.toml --group {group}")).exits(0);
}

/// Machines that each enrol with one command. They have no passphrase, and a stand-in for the system's scheduler.
fn enrol(admin: &Machine, group: &str, count: usize, options: &str) -> Vec<Machine> {
    let code = admin.run(&format!("host invite --group {group} --uses {count}")).exits(0).stdout;
    let machine = |number| {
        let mut machine = Machine::new();
        let name = format!("{group}-{number}");
        machine.sh("mkdir bin && ln -s /bin/true bin/systemctl").exits(0);
        write(machine.path("user/papers/diary"), format!("the diary of {name}"));
        write(machine.path("user/papers/draft.tmp"), "a draft");
        write(machine.path("code"), &code);
        let (home, path) = (machine.path("user"), format!("{}:/usr/bin:/bin", machine.path("bin").display()));
        machine.set("HOME", home).set("PATH", path).set("HOLDFAST_PASSWORD", "");
        machine.run(&format!("enroll --code-file code --host {name} {options}")).exits(0).says("Pushed jobs");
        machine
    };
    (0..count).map(machine).collect()
}

/// Has every machine run a schedule at once, as its scheduler would.
fn run_on_all(machines: &[Machine], schedule: &str, code: i32) {
    thread::scope(|scope| {
        for machine in machines {
            scope.spawn(move || machine.run(&format!("schedule run {schedule} --now")).exits(code));
        }
    });
}

/// The names of the jobs that are in that state, one for each host that has such a job.
fn jobs_in(admin: &Machine, state: &str) -> Vec<String> {
    let status = admin.run("status --json").exits(0).json();
    let jobs = status["hosts"].as_array().unwrap().iter().flat_map(|host| host["jobs"].as_array().unwrap());
    jobs.filter(|job| job["state"] == state).map(|job| job["job"].as_str().unwrap().to_owned()).collect()
}

fn newest_snapshot(admin: &Machine, host: &str) -> Value {
    admin.run(&format!("snapshots --host {host} --json")).exits(0).json().as_array().unwrap().last().unwrap().clone()
}

/// `founder` has just created the vault, of which `created` is the summary, and is logged in to it.
pub fn run(founder: &mut Machine, created: &Value, laptop_count: usize, server_count: usize) {
    let mut admin = Machine::new();
    let token = founder.set("HOLDFAST_NEW_PASSWORD", "the second's").run("key add second").exits(0).stdout;
    write(admin.path("token"), token);
    let login = format!("login --vault {} --token-file token", created["vault"].as_str().unwrap());
    admin.set("HOLDFAST_PASSWORD", "the second's").run(&login).exits(0);

    // Jobs are pushed.
    for (group, jobs) in [("laptops", LAPTOP_JOBS), ("servers", SERVER_JOBS)] {
        founder.run(&format!("group create {group}")).exits(0);
        push(founder, group, jobs);
    }
    let mut laptops = enrol(founder, "laptops", laptop_count, "");
    let servers = enrol(founder, "servers", server_count, "--allow-commands");
    let job_count = laptop_count + 2 * server_count;
    assert_eq!(jobs_in(&admin, "never_run").len(), job_count);
    run_on_all(&laptops, "pushed-papers", 0);
    run_on_all(&servers, "pushed-papers", 0);
    run_on_all(&servers, "pushed-db", 0);
    assert_eq!(jobs_in(&admin, "ok").len(), job_count);

    // One is broken, and the servers' other job does not hide it.
    push(founder, "servers", &SERVER_JOBS.replace("papers/diary", "no-such-file"));
    admin.run("job list --check").exits(5).says("behind");
    run_on_all(&servers, "fetch-jobs", 0);
    run_on_all(&servers, "pushed-db", 1);
    run_on_all(&servers, "pushed-papers", 0);
    assert_eq!(jobs_in(&admin, "failing"), vec!["pushed-db"; server_count]);
    admin.run("status --check").exits(5).says("pushed-db");

    // The founder leaves. Whoever stays mends that job, and changes the other group's.
    let latecomer = Machine::new();
    write(latecomer.path("code"), founder.run("host invite").exits(0).stdout);
    admin.run("key remove admin").exits(0).says("signing key").says("1 open invitation");
    latecomer.run("enroll --code-file code").exits(12);
    founder.run("job push jobs.toml --group laptops").exits(12);
    push(&admin, "servers", SERVER_JOBS);
    push(&admin, "laptops", &format!("{LAPTOP_JOBS}exclude = ['*.tmp']\n"));
    let request = laptops[0].set("HOLDFAST_PASSWORD", "the user's").run("key request").exits(0).stdout;
    write(admin.path("request"), request);
    admin.run("key add user --host laptops-0 --request-file request").exits(0);
    run_on_all(&servers, "fetch-jobs", 0);
    run_on_all(&servers, "pushed-db", 0);
    run_on_all(&laptops, "fetch-jobs", 0);
    run_on_all(&laptops, "pushed-papers", 0);
    admin.run("job list --check").exits(0);
    admin.run("status --check").exits(0);
    assert_eq!(jobs_in(&admin, "ok").len(), job_count);

    // A user restores their own file, and cannot read a neighbour's.
    let (own, neighbour) = (&laptops[0], &laptops[1]);
    own.run(&format!("restore latest:{} --target back", own.path("user/papers").display())).exits(0);
    assert_eq!(fs::read_to_string(own.path("back/diary")).unwrap(), "the diary of laptops-0");
    assert!(!own.path("back/draft.tmp").exists());
    let snapshot = newest_snapshot(&admin, "laptops-1");
    let cat = format!("cat {}:{}", snapshot["id"].as_str().unwrap(), neighbour.path("user/papers/diary").display());
    assert_eq!(admin.run(&cat).exits(0).stdout, "the diary of laptops-1");
    assert!(own.run(&cat).exits(1).says("this key reads only").stdout.is_empty());
}
