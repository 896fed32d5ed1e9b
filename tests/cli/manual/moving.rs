//! The move from restic as its page has it, with the real restic, a real `sshd` and a real S3 server.

use std::fs;

use holdfast_test_support::{Machine, S3Server, Sshd, conda_program, noise, write};

use super::walkthrough::{DESK, Reader};

const PAGE: &str = "coming-from-restic-or-borg";
const FILE_BYTES: usize = 200 << 10;

/// A machine with two snapshots in the repository that the page names.
fn with_restic() -> Reader {
    let mut reader = Reader::new(&[DESK]);
    let desk = reader.machine(DESK);
    std::os::unix::fs::symlink(conda_program("restic"), desk.path("bin/restic")).unwrap();
    let repository = desk.path("mnt/old/restic");
    desk.set("RESTIC_REPOSITORY", repository).set("RESTIC_PASSWORD", "the old password");
    reader.sh(DESK, "restic init").exits(0);
    for day in [1, 2] {
        write(reader.home(DESK, &format!("Documents/{day}.odt")), noise(day, FILE_BYTES));
        reader
            .sh(DESK, &format!("restic backup --host desk --time '2024-03-0{day} 12:00:00' /home/me/Documents"))
            .exits(0);
    }
    reader
}

/// The page's `nas` leads to this server, and nowhere else.
fn let_in(reader: &mut Reader, sshd: &Sshd, client: &Machine) {
    let url = sshd.url("");
    let port = url.split([':', '/']).nth(4).unwrap();
    let config = client.path("ssh_config");
    write(&config, fs::read_to_string(&config).unwrap() + &format!("HostName 127.0.0.1\nPort {port}\n"));
    let command = format!("'{}' -F {}", conda_program("ssh").display(), config.display());
    reader.machine(DESK).set("HOLDFAST_SSH_COMMAND", command);
}

#[track_caller]
fn assert_little_is_stored(reader: &mut Reader) {
    reader.run_through("holdfast backup");
    let listed = reader.sh(DESK, "holdfast snapshots --json").exits(0).json();
    assert_eq!((listed.as_array().unwrap().len(), &listed[2]["new_bytes"]), (3, &0.into()));
}

#[test]
fn the_move_to_a_nas_and_to_a_bucket_works_as_written() {
    let (mut reader, sshd) = (with_restic(), Sshd::start());
    let client = sshd.client();
    let_in(&mut reader, &sshd, &client);
    reader.follow(PAGE, |reader| {
        reader.save_script(DESK, "compare.sh");
        reader.run_through("ssh://");
        reader.skip_through("s3://");
        assert_little_is_stored(reader);
    });

    // The same machine starts afresh. The steps that do not depend on the store have been tried.
    let server = S3Server::garage();
    server.create_bucket("backups");
    server.admit(reader.machine(DESK));
    reader.sh(DESK, "rm -r .config/holdfast .cache/holdfast").exits(0);
    reader.follow(PAGE, |reader| {
        reader.skip_through("ssh://");
        reader.run_through("holdfast verify");
        reader.skip_through("compare.sh");
        assert_little_is_stored(reader);
        reader.skip_through("holdfast forget");
    });
}
