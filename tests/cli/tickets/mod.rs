//! `share`, `download` and `ticket`, on a folder and at a URL.

mod exposure;
mod lifetime;

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, symlink};

use holdfast_control::{Caller, Control, Options};
use holdfast_local::Folder;
use holdfast_protocol::api::{Call, ReadLog};
use holdfast_protocol::log::Event;
use holdfast_test_support::{Fault, FaultyServer, Machine, Unchecked, assert_same, files_in, noise, write};
use serde_json::Value;

/// A vault in which `source/shared` has frames of its own, and frames in common with the files on either side.
fn backed_up() -> Machine {
    let machine = Machine::with_vault();
    // Less than a frame, wherever the cuts fall.
    write(machine.path("source/before-Qx7"), noise(1, 10_000));
    write(machine.path("source/shared/large"), noise(2, 300_000));
    write(machine.path("source/shared/more/small"), noise(3, 900));
    write(machine.path("source/shared-Zk9/beside-Jw4"), noise(4, 90_000));
    machine.backup();
    machine
}

fn try_share(machine: &Machine, path: &str, options: &str) -> Unchecked {
    machine.run(&format!("share latest:{} --json {options}", machine.path(path).display()))
}

fn share(machine: &Machine, path: &str, options: &str) -> (String, Value) {
    let json = try_share(machine, path, options).exits(0).json();
    (json["ticket"].as_str().unwrap().to_owned(), json)
}

fn download(stranger: &Machine, ticket: &str) -> Unchecked {
    stranger.command(["download", ticket, "--target", "got", "--json"]).env_remove("HOLDFAST_PASSWORD").run()
}

#[track_caller]
fn assert_downloads(machine: &Machine, ticket: &str) {
    let stranger = Machine::new();
    download(&stranger, ticket).exits(0);
    assert_same(&machine.path("source/shared"), &stranger.path("got"));
}

/// Calls the machine's folder vault as its owner.
fn as_owner<C: Call>(machine: &Machine, call: &C) -> C::Reply {
    let folder = Folder::open(&machine.path("vault")).unwrap();
    let control = Control::new(folder.ports(), Options { min_compaction_bytes: 0, ..Options::default() });
    let reply = control.call(folder.vault(), C::NAME, Caller::Owner, &serde_json::to_vec(call).unwrap());
    serde_json::from_slice(&reply.unwrap()).unwrap()
}

fn ticket_log(machine: &Machine) -> Vec<&'static str> {
    let name = |event| match event {
        Event::TicketIssued { .. } => Some("issued"),
        Event::TicketUsed { .. } => Some("used"),
        Event::TicketRevoked { .. } => Some("revoked"),
        _ => None,
    };
    as_owner(machine, &ReadLog::default()).entries.into_iter().filter_map(|entry| name(entry.event)).collect()
}

#[test]
fn a_stranger_downloads_a_folder_or_one_file() {
    let machine = backed_up();
    let shared = machine.path("source/shared");
    symlink("large", shared.join("link")).unwrap();
    fs::hard_link(shared.join("more/small"), shared.join("twin")).unwrap();
    fs::hard_link(machine.path("source/before-Qx7"), shared.join("linked-outside")).unwrap();
    write(shared.join("empty"), "");
    File::create(shared.join("sparse")).unwrap().write_all_at(b"end", 3 << 20).unwrap();
    machine.backup();

    let (ticket, json) = share(&machine, "source/shared", "");
    assert!(json["stored_bytes"].as_u64().unwrap() < 100_000, "whole frames are not copied: {json}");
    let stranger = Machine::new();
    download(&stranger, &ticket).exits(0);
    assert_same(&shared, &stranger.path("got"));
    assert_eq!(stranger.path("got/twin").metadata().unwrap().nlink(), 2);

    let (stranger, (ticket, _)) = (Machine::new(), share(&machine, "source/shared/more/small", ""));
    download(&stranger, &ticket).exits(0);
    assert_eq!(files_in(&stranger.path("got")), [stranger.path("got/small")]);
    assert_same(&shared.join("more/small"), &stranger.path("got/small"));
}

#[test]
fn a_download_leaves_what_the_target_has_unless_told_otherwise() {
    let machine = backed_up();
    machine.sh("cd source/shared; mkdir new; echo same >same; echo theirs >twin; chmod 777 . more").exits(0);
    machine.backup();
    write(machine.path("ticket"), share(&machine, "source/shared", "").0);
    let script = "mkdir -m 750 own own/more; echo mine >own/large; touch -d @1000 own/large
        echo mine >own/twin; touch -r source/shared/twin own/twin; install -m 600 source/shared/same own
        exits 3 holdfast download --target own <ticket
        echo $(cd own; cat large twin; stat -c %a . more same); cmp own/more/small source/shared/more/small
        holdfast download --target own --overwrite always -q <ticket; diff -r source/shared own
        echo then $(stat -c %a own own/more)
        : >own/large; touch -r source/shared/large own/large
        holdfast download --target own -q <ticket; diff -r source/shared own";
    let ran = machine.sh(script).exits(0).says("mine mine 750 750 600\nthen 750 750\n");
    ran.says("/large: kept").says("/twin: kept").says("--overwrite always");
    assert_same(&machine.path("source/shared/new"), &machine.path("own/new"));
}

#[test]
fn a_manifest_of_many_stretches_is_whole() {
    let machine = Machine::with_vault();
    // Repeated contents make many chunks of little data.
    let contents = noise(1, 40_000).repeat(100);
    write(machine.path("source/shared/0"), contents);
    (1..45).for_each(|n| {
        fs::hard_link(machine.path("source/shared/0"), machine.path(format!("source/shared/{n}"))).unwrap()
    });
    write(machine.path("source/shared/last"), noise(2, 50_000));
    write(machine.path("source/unshared"), noise(3, 100));
    machine.backup();
    assert_downloads(&machine, &share(&machine, "source/shared", "").0);
}

#[test]
fn a_ticket_survives_mail_but_not_a_typo() {
    let (machine, stranger) = (backed_up(), Machine::new());
    let (ticket, _) = share(&machine, "source/shared/more", "");
    let lines: Vec<_> = ticket.as_bytes().chunks(30).map(|line| String::from_utf8_lossy(line).to_uppercase()).collect();
    write(stranger.path("mail"), format!("\u{feff}\r\n> {}\r\n", lines.join("\r\n> ")));
    let mail = File::open(stranger.path("mail")).unwrap();
    stranger.command(["download", "--target", "a"]).stdin(mail).run().exits(0);
    stranger.run(&format!("download {} --target b", lines.join(" "))).exits(0);
    ["a", "b"].iter().for_each(|target| assert_same(&machine.path("source/shared/more"), &stranger.path(target)));

    let ran = download(&stranger, &ticket[..ticket.len() - 3]).exits(1).says("mistyped or cut short");
    assert!(!ran.stderr.contains(&ticket[8..40]) && !stranger.path("got").exists());

    fs::rename(machine.path("vault"), stranger.path("mounted")).unwrap();
    download(&stranger, &ticket).exits(10);
    stranger.run(&format!("download {ticket} --target c --vault mounted")).exits(0);
}

#[test]
fn what_cannot_be_shared_makes_no_ticket() {
    let machine = backed_up();
    try_share(&machine, "source/shared", "--expires 15d").exits(2).says("14 days");
    try_share(&machine, "source/shar", "").exits(1).says("has no");
    let packs = files_in(&machine.path("vault/packs"));
    let largest = packs.iter().max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
    File::options().write(true).open(largest).unwrap().write_all_at(&[0; 64], 30_000).unwrap();
    try_share(&machine, "source", "").exits(1).says("no ticket was made").says("does not decrypt");
    assert!(!ticket_log(&machine).contains(&"issued"));
    assert_eq!(machine.run("ticket list --json").exits(0).stdout.trim(), "[]");
    fs::remove_file(machine.path("vault/catalog.sqlite")).unwrap();
    try_share(&machine, "source/shared/more", "").exits(1).says("recover");
}

#[test]
fn a_download_goes_on_where_it_stopped_and_checks_what_it_gets() {
    let (mut machine, stranger) = (backed_up(), Machine::new());
    let server = FaultyServer::of(&mut machine);
    let (ticket, _) = share(&machine, "source/shared", "");
    let mut first = 0..1;
    server.inject_faults(move |request| {
        (request.path.contains("/packs/") && first.next().is_some()).then_some(Fault::Stall)
    });
    let written = || {
        fs::read_dir(stranger.path("got"))
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|file| file.metadata())
            .any(|file| file.blocks() * 512 > 150_000)
    };
    stranger.command(["download", &ticket, "--target", "got"]).start().until(written).kill();
    assert!(!stranger.path("got/large").exists());
    let mut expired = 0..3;
    server
        .inject_faults(move |request| (request.call().is_none() && expired.next().is_some()).then_some(Fault::Expired));
    let resumed = download(&stranger, &ticket).exits(0).json();
    assert_same(&machine.path("source/shared"), &stranger.path("got"));
    assert!(resumed["fetched_bytes"].as_u64().unwrap() < 300_000, "{resumed}");

    let copies = files_in(&machine.path("vault/tickets")).remove(0);
    File::options().write(true).open(copies).unwrap().write_all_at(&[0; 64], 100).unwrap();
    let stranger = Machine::new();
    download(&stranger, &ticket).exits(3).says("does not decrypt");
    assert!(!stranger.path("got/large").exists());
}
