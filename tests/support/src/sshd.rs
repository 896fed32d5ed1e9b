//! A real `sshd` on loopback, with keys, a config and an account of its own.
//!
//! This listens, and starts `sshd` for each connection as inetd would. So it can count connections, and break them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::command::Command;
use crate::files::write;
use crate::machine::{Machine, holdfast_binary};
use crate::s3_server::conda_program;

const USER: &str = "backup";
/// Root's `sshd` would need a user and a folder of the system's, so it runs in a namespace where root has this id.
const ID_FOR_ROOT: u32 = 1000;

/// What goes wrong with a connection.
#[derive(Clone, Copy)]
pub enum Break {
    Cut,
    /// It stays open, and nothing more gets through.
    Silence,
}

#[derive(Default)]
struct Network {
    connections: AtomicUsize,
    /// How the next connection breaks, and after how many bytes in both directions.
    next_break: Mutex<Option<(Break, usize)>>,
}

pub struct Sshd {
    /// Its folder is the account's home, and its `bin` has `holdfast`.
    pub machine: Machine,
    port: u16,
    network: Arc<Network>,
}

fn make_key(machine: &Machine, name: &str) -> String {
    machine
        .tool(conda_program("ssh-keygen"))
        .args(["-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", name])
        .run()
        .exits(0);
    fs::read_to_string(machine.path(format!("{name}.pub"))).unwrap()
}

/// Writes the files of an `sshd` that knows only this machine's account, and returns the command that starts one.
fn configure(machine: &Machine) -> Vec<String> {
    let home = machine.path("").display().to_string();
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let (uid, gid) = if user.is_root() { (ID_FOR_ROOT, ID_FOR_ROOT) } else { (user.as_raw(), group.as_raw()) };
    write(machine.path("passwd"), format!("{USER}:x:{uid}:{gid}::{home}:/bin/sh\n"));
    write(machine.path("group"), format!("{USER}:x:{gid}:\n"));
    make_key(machine, "host-key");
    let config = format!(
        "HostKey {home}host-key\nStrictModes no\nAuthenticationMethods publickey\n\
         SetEnv PATH={home}bin:/usr/bin:/bin HOLDFAST_HOME={home}home AWS_EC2_METADATA_DISABLED=true\n"
    );
    write(machine.path("sshd_config"), config);
    write(machine.path(".ssh/authorized_keys"), "");
    fs::create_dir(machine.path("bin")).unwrap();
    std::os::unix::fs::symlink(holdfast_binary(), machine.path("bin/holdfast")).unwrap();
    let unshare = format!("unshare --map-user={uid} --map-group={gid} ");
    let line = format!(
        "{}env LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD={home}passwd NSS_WRAPPER_GROUP={home}group",
        if user.is_root() { &unshare } else { "" }
    );
    let sshd = conda_program("sshd").display().to_string();
    let options = [sshd, "-i".to_owned(), format!("-f{home}sshd_config"), format!("-E{home}sshd.log")];
    line.split(' ').map(str::to_owned).chain(options).collect()
}

/// Copies until either side ends. `passed` counts the bytes of both directions.
fn relay(mut from: impl Read, mut to: impl Write, passed: &AtomicUsize, fault: Option<(Break, usize)>) {
    let mut buffer = vec![0; 32 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let before = passed.fetch_add(length, SeqCst);
        match fault.filter(|&(_, after)| before > after) {
            Some((Break::Silence, _)) => {}
            None if to.write_all(&buffer[..length]).is_ok() => {}
            _ => return,
        }
    }
}

fn serve(client: TcpStream, words: &[String], fault: Option<(Break, usize)>) {
    client.set_nodelay(true).unwrap();
    let (server, its_own) = UnixStream::pair().unwrap();
    let [input, output] = [its_own.try_clone().unwrap(), its_own].map(OwnedFd::from);
    let sshd = Command::new(&words[0]).args(&words[1..]).stdin(input).stdout(output).start();
    let passed = AtomicUsize::new(0);
    let hang_up = || drop((client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both)));
    thread::scope(|scope| {
        scope.spawn(|| {
            relay(&client, &server, &passed, fault);
            hang_up();
        });
        relay(&server, &client, &passed, fault);
        hang_up();
    });
    // It says 255 for nearly every way in which a client can leave.
    sshd.wait().exits_any_of(&[0, 255]);
}

impl Sshd {
    pub fn start() -> Self {
        let machine = Machine::new();
        let words = configure(&machine);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let network = Arc::<Network>::default();
        let shared = Arc::clone(&network);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                shared.connections.fetch_add(1, SeqCst);
                let (words, fault) = (words.clone(), shared.next_break.lock().unwrap().take());
                thread::spawn(move || serve(client, &words, fault));
            }
        });
        Self { machine, port, network }
    }

    /// The address of a folder in the account's home.
    pub fn url(&self, folder: &str) -> String {
        format!("ssh://{USER}@127.0.0.1:{}/~/{folder}", self.port)
    }

    /// A machine whose key has full access to the account.
    pub fn client(&self) -> Machine {
        let machine = self.stranger();
        self.authorize(&fs::read_to_string(machine.path("key.pub")).unwrap());
        machine
    }

    /// A machine that knows this host, and whose `key.pub` is not authorized yet. Its `ssh` reads none of the user's files.
    pub fn stranger(&self) -> Machine {
        let mut machine = Machine::new();
        make_key(&machine, "key");
        let host_key = fs::read_to_string(self.machine.path("host-key.pub")).unwrap();
        write(machine.path("known_hosts"), format!("[127.0.0.1]:{} {host_key}", self.port));
        let folder = machine.path("").display().to_string();
        let config = format!(
            "IdentityFile {folder}key\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}known_hosts\n\
             GlobalKnownHostsFile none\nStrictHostKeyChecking yes\n"
        );
        write(machine.path("ssh_config"), config);
        machine.set("HOLDFAST_SSH_COMMAND", format!("'{}' -F {folder}ssh_config", conda_program("ssh").display()));
        machine
    }

    /// Adds a line to the account's `authorized_keys`.
    pub fn authorize(&self, line: &str) {
        let mut file = File::options().append(true).open(self.machine.path(".ssh/authorized_keys")).unwrap();
        writeln!(file, "{}", line.trim_end()).unwrap();
    }

    /// How many there have been since this was last asked.
    pub fn take_connections(&self) -> usize {
        self.network.connections.swap(0, SeqCst)
    }

    /// Breaks the next connection, once it has carried so many bytes.
    pub fn break_next(&self, how: Break, after_bytes: usize) {
        *self.network.next_break.lock().unwrap() = Some((how, after_bytes));
    }
}
