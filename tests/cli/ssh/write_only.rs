//! Hosts whose keys have a forced command.

use holdfast_test_support::{Machine, Sshd, files_in, noise, write};

use super::owner;

const AWKWARD: &str = r#"it's a "vault" $(touch ran) \ 5%20"#;

fn with_forced_command(sshd: &Sshd, admin: &Machine, options: &[&str]) -> Machine {
    let host = sshd.stranger();
    sshd.authorize(&admin.command(["host", "ssh-key"]).arg(host.path("key.pub")).args(options).run().exits(0).stdout);
    host
}

#[test]
fn a_host_with_the_printed_line_adds_backups_and_nothing_else_even_with_an_admin_token() {
    let sshd = Sshd::start();
    let admin = owner(&sshd, AWKWARD, "");
    admin.run("host ssh-key key").exits(2).says("never the private one");
    let code = admin.run("host invite --uses 2").exits(0).stdout;
    let mut host = with_forced_command(&sshd, &admin, &[]);
    let enrolled = host.command(["enroll", "--host", "laptop"]).env("HOLDFAST_INVITATION", &code).run().exits(0);
    assert_eq!(enrolled.stderr, "");
    let unlimited = sshd.client();
    let by_whole_path = sshd.url("").replace("/~/", sshd.machine.path(AWKWARD).to_str().unwrap());
    let mut enrol = unlimited.command(["enroll", "--host", "desk", "--vault", &by_whole_path]);
    enrol.env("HOLDFAST_INVITATION", &code).run().exits(0).says("can delete the vault").says(&by_whole_path);

    write(host.path("source/file"), noise(5, 300_000));
    let at_once = [&host, &admin].map(|machine| machine.command(["backup", "source"]).start());
    at_once.into_iter().for_each(|backup| drop(backup.wait().exits(0)));
    assert_eq!((host.snapshot_count(), admin.snapshot_count()), (1, 2));
    host.restore("latest", "out").exits(12).says("only add backups");

    let token =
        admin.run("token create --name boss --role admin --json").exits(0).json()["token"].as_str().unwrap().to_owned();
    host.set("HOLDFAST_TOKEN", &token);
    let packs = files_in(&sshd.machine.path(AWKWARD).join("packs"));
    for line in ["restore latest --target out", "forget --now latest", "maintain", "repair", "recover"] {
        host.run(line).exits(12).says("full access");
    }
    host.run(&format!("init --vault {}", sshd.url("other"))).exits(12).says("reaches only the vault at");
    assert_eq!(files_in(&sshd.machine.path(AWKWARD).join("packs")), packs);
    assert!(!sshd.machine.path("other").exists() && !sshd.machine.path("ran").exists());

    let mut helper = with_forced_command(&sshd, &admin, &["--tokens"]);
    helper.set("HOLDFAST_VAULT", sshd.url(AWKWARD)).run("snapshots").exits(12);
    helper.set("HOLDFAST_TOKEN", &token).run("verify --deep").exits(0);

    admin.run("host revoke laptop").exits(0);
    host.run("backup source").exits(12);
}
