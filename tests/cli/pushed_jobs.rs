//! Groups, and jobs that are pushed to hosts. A stand-in takes the place of the system's scheduler.

use std::fs;

use holdfast_test_support::{Machine, ServeProcess, Unchecked, fleet::give_credentials, write};
use serde_json::{Value, json};

const HOME_JOB: &str = "[jobs.home]\nsources = ['~/private-papers']\nevery = '4h'\n";

/// With a folder vault, which it opens with the recovery key, so that no command waits for Argon2.
fn administrator() -> Machine {
    let mut admin = Machine::new();
    let created = admin.run("init --vault vault --host desk --json").exits(0).json();
    admin.set("HOLDFAST_PASSWORD", created["recovery_key"].as_str().unwrap());
    admin
}

/// A machine with no passphrase, and a file in its user's `private-papers`.
fn machine_for(admin: &Machine, invitation: &str) -> Machine {
    let code = admin.run(&format!("host invite {invitation}")).exits(0).stdout.trim().to_owned();
    let mut machine = Machine::new();
    machine.sh("mkdir bin && ln -s /bin/true bin/systemctl").exits(0);
    write(machine.path("user/private-papers/file"), "text");
    let (user, path) = (machine.path("user"), format!("{}:/usr/bin:/bin", machine.path("bin").display()));
    machine.set("HOME", user).set("PATH", path).set("HOLDFAST_PASSWORD", "").set("HOLDFAST_INVITATION", code);
    machine
}

fn push(admin: &Machine, to: &str, text: &str) -> Unchecked {
    write(admin.path("jobs.toml"), text);
    admin.run(&format!("job push jobs.toml {to}"))
}

fn schedules(machine: &Machine) -> Value {
    let all = machine.run("schedule show --json").exits(0).json();
    all.as_array().unwrap().iter().map(|it| json!([it["name"], it["every_seconds"]])).collect()
}

fn row(admin: &Machine, command: &str, host: &str) -> Value {
    let all = admin.run(&format!("{command} --json")).exits(0).json();
    all.as_array().unwrap().iter().find(|row| row["host"] == host).unwrap().clone()
}

#[test]
fn one_command_enrols_a_machine_which_then_follows_its_groups_jobs() {
    let (server, mut admin) = (Machine::new(), Machine::new());
    let served = ServeProcess::start(&server);
    let created = served.init(&admin, "").exits(0).json();
    give_credentials(&mut admin, &served.secret, &created);
    admin.run("group create laptops").exits(0);
    push(&admin, "--group laptops", HOME_JOB).exits(0).says("Pushed version 1").says("added: home");
    push(&admin, "--group laptops", HOME_JOB).exits(0).says("already, as version 1");
    server.sh("grep -r private-papers vault").exits(1);

    let laptop = machine_for(&admin, "--group laptops");
    write(laptop.path("home/config/jobs.toml"), "[jobs.home]\nsources = ['~']\nevery = '2d'");
    laptop.run("enroll --host laptop").exits(0).says("Pushed jobs: home");
    assert_eq!(laptop.run("enroll --json").exits(0).json()["changed"], false);
    laptop.run("schedule install --job home").exits(0);
    let [fetching, local] = [json!(["fetch-jobs", 3600]), json!(["home", 2 * 86_400])];
    assert_eq!(schedules(&laptop), json!([fetching, local, ["pushed-home", 4 * 3600]]));
    laptop.run("schedule run pushed-home --now").exits(0).says("Saved snapshot");
    admin.run("job list --check").exits(0);

    let changed = format!("{}[jobs.etc]\nsources = ['~']\n", HOME_JOB.replace("4h", "6h"));
    push(&admin, "--group laptops", &changed).exits(0).says("added: etc").says("changed: home");
    admin.run("job list --check").exits(5).says("version 1, not 2");
    laptop.run("schedule run fetch-jobs --now").exits(0);
    assert_eq!(schedules(&laptop), json!([fetching, local, ["pushed-etc", 86_400], ["pushed-home", 6 * 3600]]));
    assert_eq!(row(&admin, "job list", "laptop")["group_jobs"], json!({"pushed": 2, "running": 2}));
    assert_eq!(admin.run("job show --group laptops").exits(0).stdout, changed);

    admin.run("job remove --group laptops").exits(0).says("removed: etc, home");
    laptop.run("job fetch").exits(0);
    assert_eq!(schedules(&laptop), json!([fetching, local]));
    assert!(!admin.run("status --json").exits(0).stdout.contains("pushed-"));
    laptop.run("job unsubscribe").exits(0);
    assert_eq!(schedules(&laptop), json!([local]));
    assert_eq!(row(&admin, "job list", "laptop")["problem"], "unsubscribed");
}

#[test]
fn a_job_with_a_hook_fails_until_the_host_consents() {
    let admin = administrator();
    let mail = machine_for(&admin, "--name mail");
    mail.run("enroll").exits(0).says("Next: holdfast backup");
    let hooked = format!("{HOME_JOB}before-hook = 'touch ran'\n");
    push(&admin, "--host mail", &hooked).exits(0).says("no jobs are fetched by mail").says("--allow-commands");
    mail.run("job fetch").exits(2).says("job subscribe");

    mail.run("job subscribe --no-schedule").exits(3).says("has before-hook");
    admin.run("status --check").exits(5).says("pushed-home").says("has not consented");
    assert_eq!(row(&admin, "job list", "mail")["problem"], "no_consent");
    mail.run("backup --job home").exits(1).says("--allow-commands");
    assert!(!mail.path("user/ran").exists());

    mail.run("job subscribe --allow-commands").exits(0);
    mail.run("backup --job home").exits(0);
    assert!(mail.path("user/ran").exists());
    assert_eq!(schedules(&mail), json!([]));
    admin.run("job list --check").exits(0);
}

#[test]
fn a_move_changes_a_hosts_jobs_and_keeps_its_snapshots_in_a_replica_too() {
    let admin = administrator();
    for line in ["group create servers", "group create laptops", "policy set --group servers --keep-yearly 10y"] {
        admin.run(line).exits(0);
    }
    push(&admin, "--group servers", &HOME_JOB.replace("home", "db")).exits(0);
    let host = machine_for(&admin, "--group servers");
    host.run("enroll --host box").exits(0);
    host.run("backup --job db").exits(0);
    admin.run("copy --init --to replica").exits(0);
    admin.run("policy --vault replica --host box").exits(0).says("10 years");

    admin.run("group remove servers").exits(1).says("such as box");
    admin.run("host move box --group laptops").exits(0).says("policy of its own").says("stops running the jobs");
    push(&admin, "--group laptops", HOME_JOB).exits(0);
    admin.run("group remove servers").exits(0);
    fs::remove_file(admin.path("vault/catalog.sqlite")).unwrap();
    admin.run("recover").exits(0);
    admin.run("policy --host box").exits(0).says("10 years");
    assert_eq!(host.run("job fetch --json").exits(0).json()["jobs"], json!(["home"]));
    assert_eq!(admin.run("group list --json").exits(0).json()[0]["hosts"], json!(["box"]));
}

#[test]
fn a_vault_that_was_put_back_cannot_bring_back_earlier_jobs_and_takes_new_ones() {
    let admin = administrator();
    admin.run("group create laptops").exits(0);
    push(&admin, "--group laptops", &HOME_JOB.replace("home", "first")).exits(0);
    let laptop = machine_for(&admin, "--group laptops");
    laptop.run("enroll --host laptop --no-schedule").exits(0);
    admin.sh("cp -a vault older").exits(0);
    push(&admin, "--group laptops", HOME_JOB).exits(0);
    laptop.run("job fetch").exits(0);
    admin.sh("rm -rf vault && mv older vault").exits(0);
    laptop.run("job fetch").exits(3).says("is older").says("Pushed jobs: home");
    push(&admin, "--group laptops", &HOME_JOB.replace("home", "third")).exits(0);
    laptop.run("job fetch").exits(0).says("Pushed jobs: third");
}

#[test]
fn a_file_that_no_host_could_run_is_refused_with_its_line() {
    let machine = Machine::new();
    let mistakes = [
        ("sources = ['Documents']", "start it with / or ~/"),
        ("sources = ['/a']\nexclude = ['./build']", "start it with / or ~/"),
        ("sources = ['/a']\nevery = '5m'", "every must be from 15 minutes"),
        ("sources = ['/a']\non = 'sunday'", "on needs at"),
        ("sources = ['/a']\nschedule = 'daily'", "unknown field"),
        ("", "nothing to back up"),
    ];
    for (keys, message) in mistakes {
        push(&machine, "--group any", &format!("[jobs.a]\n{keys}")).exits(2).says("jobs.toml, line ").says(message);
    }
    push(&machine, "--group any", "# nothing").exits(2).says("job remove");
    push(&machine, "", HOME_JOB).exits(2).says("--group");
}
