//! Mail, the webhook and the heartbeat, from a folder vault and from a server.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use holdfast_test_support::{Machine, ServeProcess, files_in, noise, write};

/// Takes one connection at a time on loopback. What `talk` returns is received before the client has its answer.
fn listen(talk: impl Fn(&mut BufReader<TcpStream>, &dyn Fn(String)) + Send + 'static) -> (String, Receiver<String>) {
    let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            talk(&mut BufReader::new(stream), &|text| drop(sender.send(text)));
        }
    });
    (address, received)
}

fn lines_until(stream: &mut BufReader<TcpStream>, last: &str) -> Vec<String> {
    stream.lines().map_while(Result::ok).take_while(|line| line != last).collect()
}

fn web_server() -> (String, Receiver<String>) {
    listen(|stream, receive| {
        let head = lines_until(stream, "");
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        stream.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
        receive(body);
        stream.get_mut().write_all(b"HTTP/1.1 204 -\r\nconnection: close\r\n\r\n").unwrap();
    })
}

fn mail_server(refuses_login: Arc<AtomicBool>) -> (String, Receiver<String>) {
    listen(move |stream, receive| {
        let mut reply = "220 ready".to_owned();
        while write!(stream.get_mut(), "{reply}\r\n").is_ok() {
            let Some(Ok(line)) = stream.lines().next() else { return };
            reply = match line.split(' ').next().unwrap() {
                "EHLO" => "250-hello\r\n250 AUTH PLAIN".to_owned(),
                "AUTH" if refuses_login.load(Ordering::SeqCst) => "535 s3cret is wrong".to_owned(),
                "AUTH" => "235 welcome".to_owned(),
                "DATA" => {
                    stream.get_mut().write_all(b"354 go on\r\n").unwrap();
                    receive(lines_until(stream, ".").join("\n").replace("=\n", ""));
                    "250 taken".to_owned()
                }
                _ => "250 ok".to_owned(),
            };
        }
    })
}

struct Listeners {
    mails: Receiver<String>,
    posts: Receiver<String>,
    pings: Receiver<String>,
    refuses_login: Arc<AtomicBool>,
}

impl Listeners {
    /// Saves the machine's alerts file as Notepad would.
    fn for_machine(machine: &Machine) -> Self {
        let refuses_login = Arc::new(AtomicBool::new(false));
        let ((smtp, mails), (hook, posts), (beat, pings)) =
            (mail_server(refuses_login.clone()), web_server(), web_server());
        let file = format!(
            "\u{feff}mail-to = 'ops@example.com'\r\nmail-server = '{smtp}'\r\nmail-user = 'me'\r\n\
             mail-password = 's3cret'\r\n\r\nwebhook = 'http://{hook}/s3cret'\r\nheartbeat = 'http://{beat}/s3cret'\r\n"
        );
        write(machine.path("home/config/alerts.toml"), file);
        Self { mails, posts, pings, refuses_login }
    }

    /// Asserts that each channel has had one message, with these words, and that the heartbeat was silent.
    fn heard(&self, words: &str) {
        for channel in [&self.mails, &self.posts] {
            let messages = Vec::from_iter(channel.try_iter());
            assert!(messages.len() == 1 && messages[0].contains(words), "{messages:?}");
        }
        assert_eq!(self.pings.try_iter().count(), 0);
    }

    /// How many mails, posts and pings have come since the last look.
    fn counts(&self) -> [usize; 3] {
        [&self.mails, &self.posts, &self.pings].map(|received| received.try_iter().count())
    }
}

fn remove_largest_pack(machine: &Machine) {
    let pack = files_in(&machine.path("vault/packs")).into_iter().max_by_key(|pack| pack.metadata().unwrap().len());
    fs::remove_file(pack.unwrap()).unwrap();
}

#[test]
fn a_folder_vault_tells_every_channel_of_every_kind_of_problem() {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), noise(1, 100_000));
    assert!(machine.run("status").exits(0).stdout.contains("go nowhere"));
    machine.run("alerts test").exits(1).says("alerts.toml");

    let listeners = Listeners::for_machine(&machine);
    machine.run("alerts test").exits(0);
    assert_eq!(listeners.counts(), [1, 1, 1]);
    machine.backup();
    assert_eq!(listeners.counts(), [0, 0, 1]);
    assert!(machine.run("status").exits(0).stdout.contains("go to the mail and the webhook"));

    fs::rename(machine.path("vault"), machine.path("unplugged")).unwrap();
    machine.run("maintain").exits(10);
    listeners.heard("cannot check the vault");
    machine.run("alerts send").exits(1);
    assert_eq!(listeners.counts(), [0, 0, 0]);
    fs::rename(machine.path("unplugged"), machine.path("vault")).unwrap();

    remove_largest_pack(&machine);
    machine.run("verify").exits(4);
    listeners.heard("damaged");
    machine.run("alerts send").exits(0);
    assert_eq!(listeners.counts(), [0, 0, 0]);
}

#[test]
fn a_channel_that_fails_is_a_problem_that_the_others_hear_of_and_it_catches_up() {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), "text");
    machine.run("alerts set --incomplete 1").exits(0);
    let listeners = Listeners::for_machine(&machine);
    listeners.refuses_login.store(true, Ordering::SeqCst);

    let ran = machine.run("backup source absent").exits(3).says("535");
    assert!(!ran.stderr.contains("s3cret"));
    assert_eq!(listeners.counts(), [0, 1, 0]);
    assert!(machine.run("status --check").exits(5).stdout.contains("cannot be sent to the mail"));
    machine.run("alerts send").exits(1);
    assert!(listeners.posts.try_recv().unwrap().contains("cannot be sent to the mail"));
    assert!(machine.run("alerts test").exits(1).stdout.contains("The mail FAILED"));

    listeners.refuses_login.store(false, Ordering::SeqCst);
    machine.run("alerts send").exits(0);
    let mails = Vec::from_iter(listeners.mails.try_iter());
    assert!(mails.len() == 1 && mails[0].contains("incomplete"), "{mails:?}");
    assert!(!machine.run("status --check").exits(5).stdout.contains("cannot be sent"));

    write(machine.path("home/config/alerts.toml"), "web-hook = 'mistyped'");
    machine.run("backup source").exits(0).says("is no key");
    machine.run("status --check").exits(5).says("alerts file");
    fs::remove_file(machine.path("home/config/alerts.toml")).unwrap();
    machine.run("alerts send").exits(1).says("nowhere");
    assert!(!machine.run("status").exits(0).stdout.contains("alerts file"));
}

#[test]
fn a_server_pings_while_all_is_well_and_mails_damage() {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), noise(1, 100_000));
    machine.backup();
    let tokens = ["admin", "monitor"].map(|role| {
        write(machine.path(role), machine.run(&format!("token create --role {role} --name {role}")).exits(0).stdout);
        role
    });
    let listeners = Listeners::for_machine(&machine);
    let served = ServeProcess::with(&machine, "vault --listen 127.0.0.1:0 --watch-every 1s --verify-every 1s");
    let patience = Duration::from_secs(300);
    listeners.pings.recv_timeout(patience).unwrap();

    let url = served.greeting["vaults"][0].as_str().unwrap();
    for (token, code) in tokens.into_iter().zip([0, 12]) {
        machine.run(&format!("alerts test --vault {url} --token-file {token}")).exits(code);
    }
    assert_eq!(listeners.counts()[..2], [1, 1]);

    remove_largest_pack(&machine);
    assert!(listeners.mails.recv_timeout(patience).unwrap().contains("damaged"));
    assert!(!served.log().contains("s3cret"));
}

#[test]
fn a_folder_whose_name_is_not_utf8_is_checked_like_any_other() {
    let machine = Machine::with_vault();
    let listeners = Listeners::for_machine(&machine);
    let name = OsStr::from_bytes(b"vault\xff");
    fs::rename(machine.path("vault"), machine.path(name)).unwrap();
    machine.command(["alerts", "send", "--vault"]).arg(name).run().exits(0);
    assert_eq!(listeners.counts(), [0, 0, 1]);
}
