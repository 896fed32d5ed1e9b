//! `holdfast doctor` on folders and on a server over one. Its modules have buckets and a stack, as mocks on loopback.

mod buckets;
mod loopback;
mod mock_bucket;
mod stack;

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, mpsc};

use holdfast_test_support::{Command, Machine, Output, ServeProcess, files_in, noise, write};
use rustix::process::Signal;
use serde_json::Value;

use self::loopback::{Answer, serve};

/// The names of the checks that have this status, with spaces between them.
fn checks(output: &Output, status: &str) -> String {
    let findings = output.json_lines().into_iter().filter(|line| line["status"] == status);
    Vec::from_iter(findings.map(|line| line["check"].as_str().unwrap().to_owned())).join(" ")
}

fn doctor_of(served: &ServeProcess, admin: &Machine) -> Command {
    let mut command = admin.command(["doctor", "--json", "--vault", &served.url]);
    command.env("HOLDFAST_TOKEN", &served.secret);
    command
}

fn scratch_folders(machine: &Machine) -> Vec<PathBuf> {
    let paths = fs::read_dir(machine.path("vault")).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains(".holdfast-doctor-")).collect()
}

#[test]
fn a_folder_that_is_not_there_yet_is_tried_and_left_as_it_was() {
    let machine = Machine::new();
    let output = machine.run("doctor --vault disk/vault --json").exits(0).says("does not exist");
    assert!(checks(&output, "warning").starts_with("scratch-vault"));
    assert_eq!(checks(&output, "skipped"), "credentials clock extend-lock shorten-lock delete-locked renew alerts");
    let passed = "signed-put store-clock conditional-put backup restore verify maintain recover";
    assert!(checks(&output, "passed").starts_with(passed) && checks(&output, "passed").ends_with("clean-up"));
    assert!(!machine.path("disk").exists() && !machine.path("home").exists());
    machine.run("doctor").exits(10).says("--stack NAME");
    machine.run("doctor --vault s3://bucket").exits(2).says("holdfast serve");
}

#[test]
fn a_vault_in_the_folder_is_not_touched() {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), noise(1, 10_000));
    machine.backup();
    let contents =
        || Vec::from_iter(files_in(&machine.path("vault")).into_iter().map(|file| (fs::read(&file).unwrap(), file)));
    let before = contents();
    machine.run("doctor").exits(0).says("0 failed, 0 not run");
    assert!(contents() == before && scratch_folders(&machine).is_empty());
}

#[test]
fn a_folder_that_cannot_be_written_fails_and_passes_nothing() {
    let machine = Machine::new();
    write(machine.path("file"), "");
    let output = machine.run("doctor --vault file/vault --json").exits(1);
    assert_eq!((checks(&output, "failed"), checks(&output, "passed")), ("scratch-vault".to_owned(), String::new()));
    assert!(checks(&output, "not_run").contains("backup restore verify maintain recover"));
}

#[test]
fn a_server_is_examined_only_by_its_owner_and_fails_while_its_alerts_go_nowhere() {
    let (server, admin) = (Machine::new(), Machine::new());
    let served = ServeProcess::start(&server);
    let guessed = doctor_of(&served, &admin).env("HOLDFAST_TOKEN", "not the owner's secret").run().exits(1);
    assert_eq!((checks(&guessed, "failed"), checks(&guessed, "passed")), ("credentials".to_owned(), String::new()));

    let output = doctor_of(&served, &admin).run().exits(1).says("alerts.toml");
    assert_eq!((checks(&output, "failed"), checks(&output, "not_run")), ("alerts".to_owned(), String::new()));
    assert!(!server.path("vault").exists() && !format!("{output:?}").contains(&served.secret));
    assert!(!served.lines().iter().any(|line| line["type"] == "run"), "{}", served.log());
    served.init(&admin, "").exits(0);
}

#[test]
fn a_webhook_is_tried_and_neither_ctrl_c_nor_a_kill_leaves_the_scratch_vault_for_good() {
    let (mut server, admin) = (Machine::with_vault(), Machine::new());
    let ((post, posts), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    let answers = Mutex::new(answers);
    let webhook = serve(move |_, body| {
        post.send(serde_json::from_slice::<Value>(&body).unwrap()).unwrap();
        Answer::new(answers.lock().unwrap().recv().unwrap(), "")
    });
    server.set("HOLDFAST_WEBHOOK", format!("{webhook}/hush"));
    let served = ServeProcess::start(&server);

    answer.send(404).unwrap();
    let output = doctor_of(&served, &admin).run().exits(1).says("the webhook: it answered HTTP 404");
    assert!(checks(&output, "failed") == "alerts" && !format!("{output:?}").contains("hush"));
    assert!(posts.recv().unwrap()["text"].as_str().unwrap().contains("a test"));

    // The webhook holds its answer back, so the doctor is stopped while its vault exists.
    let waiting = || doctor_of(&served, &admin).start().until(|| posts.try_recv().is_ok());
    let doctor = waiting();
    assert_eq!(scratch_folders(&server).len(), 1);
    assert!(checks(&doctor.end_with(Signal::INT).exits(130), "passed").ends_with("clean-up"));
    assert!(scratch_folders(&server).is_empty());
    answer.send(200).unwrap();

    waiting().kill();
    drop(served);
    server.run("verify").exits(0);
    server.sh("touch -d '2 hours ago' vault/.holdfast-doctor-*").exits(0);
    let mut served = ServeProcess::start(&server);
    holdfast_test_support::stack::eventually("the server erased it", || scratch_folders(&server).is_empty());
    served.assert_running();
}
