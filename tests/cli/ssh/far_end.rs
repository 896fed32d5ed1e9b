//! What the far end does with requests that no command of ours would send.

use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use holdfast_protocol::api::{self, Call, ErrorCode, GetRun, Run, RunStatus, StartRun, Task};
use holdfast_protocol::{RunId, Token, VaultId, paths};
use holdfast_ssh::frame::{self, Frame};
use holdfast_ssh::{Reply, Request, greeting};
use holdfast_test_support::{Machine, Running, files_in, write};
use serde_json::Value;

struct FarEnd {
    process: Running,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    vault: VaultId,
}

impl FarEnd {
    fn start(machine: &Machine, access: &str) -> Self {
        let mut process = machine.command(["serve", "--ssh", access, "vault"]).stdin(Stdio::piped()).start();
        let (input, mut output) = (process.take_stdin(), BufReader::new(process.take_stdout()));
        greeting::read(&mut output, &mut |_| {}).unwrap().unwrap();
        let mut far = Self { process, input, output, vault: VaultId::default() };
        let folder = machine.path("vault").display().to_string();
        far.ask(&Request::Hello { version: greeting::VERSION, folder, heartbeat_ms: 0 }, b"").unwrap();
        far.vault = serde_json::from_slice(&far.ask(&Request::Open, b"").unwrap()).unwrap();
        far
    }

    fn send(&mut self, head: &Request, body: &[u8]) {
        self.input.write_all(&frame::encode(1, head, body).unwrap()).unwrap();
    }

    fn ask(&mut self, head: &Request, body: &[u8]) -> Result<Vec<u8>, ErrorCode> {
        self.send(head, body);
        loop {
            match frame::read(&mut self.output).unwrap() {
                Frame { head: Reply::Heartbeat, .. } => {}
                Frame { head: Reply::Done, body, .. } => return Ok(body),
                Frame { head: Reply::Failed(error), .. } => return Err(error.code),
            }
        }
    }

    fn call_as_owner<C: Call>(&mut self, call: &C) -> C::Reply {
        let head = Request::Call { vault: self.vault, name: C::NAME.to_owned(), token: None };
        serde_json::from_slice(&self.ask(&head, &serde_json::to_vec(call).unwrap()).unwrap()).unwrap()
    }

    fn hang_up(self) {
        drop(self.input);
        self.process.wait().exits(0);
    }
}

#[test]
fn a_key_with_a_forced_command_is_never_the_owner_and_a_bare_path_is_no_signed_url() {
    let machine = Machine::with_vault();
    let before = files_in(&machine.path("vault"));
    for access in ["write-only", "tokens"] {
        let mut far = FarEnd::start(&machine, access);
        let enrolment = fs::read(machine.path(format!("home/config/{}.json", far.vault))).unwrap();
        let own = Token::new(serde_json::from_slice::<Value>(&enrolment).unwrap()["token"].as_str().unwrap());
        let call = |vault, name: &str, token| Request::Call { vault, name: name.to_owned(), token };
        assert!(far.ask(&call(far.vault, api::GetVault::NAME, Some(own.clone())), b"{}").is_ok());
        let forbidden = [
            call(far.vault, api::GetKeyring::NAME, None),
            call(far.vault, api::GetKeyring::NAME, Some(own.clone())),
            call(VaultId::scratch(1), api::CreateScratchVault::NAME, Some(own)),
            Request::CheckNew { on_this_disk: true },
            Request::PrepareRecovery,
            Request::Repair { parity: Some(50) },
        ];
        for request in &forbidden {
            assert_eq!(far.ask(request, b"{}"), Err(ErrorCode::Forbidden));
        }
        for url in [paths::keyring(1), format!("/v1/objects/{}", paths::keyring(1)), paths::keyring(2)] {
            assert!(far.ask(&Request::Get { url: url.clone(), start: 0, end: 100 }, b"").is_err());
            assert!(far.ask(&Request::Put { url, length: 1 }, b"").is_err());
            far.send(&Request::Data, b"x");
        }
        let hello = Request::Hello { version: greeting::VERSION, folder: "/".to_owned(), heartbeat_ms: 0 };
        assert!(far.ask(&hello, b"").is_err());
        far.input.write_all(&[b'x'; 100]).unwrap();
        far.hang_up();
    }
    assert_eq!(files_in(&machine.path("vault")), before);
    machine.run("serve --ssh write-only").exits(2);
}

#[test]
fn a_run_outlives_its_connection_is_not_started_twice_and_fails_when_its_process_dies() {
    let machine = Machine::with_vault();
    let start = |number| StartRun { id: RunId([number; 16]), task: Task::Maintain { dry_run: false } };
    let mut far = FarEnd::start(&machine, "full");
    far.call_as_owner(&start(1));
    far.hang_up();

    let mut far = FarEnd::start(&machine, "full");
    assert_eq!(far.call_as_owner(&GetRun { id: start(1).id }).status, RunStatus::Completed);
    // This stands for a process that has the run under way.
    let lock_file = machine.path(format!("vault/.tmp/run-{}", start(2).id));
    write(&lock_file, "x");
    let lock = File::open(&lock_file).unwrap();
    lock.lock().unwrap();
    far.call_as_owner(&start(2));
    far.hang_up();

    let mut far = FarEnd::start(&machine, "full");
    assert_eq!(far.call_as_owner(&GetRun { id: start(2).id }).status, RunStatus::Running);
    lock.unlock().unwrap();
    let Run { status, report, .. } = far.call_as_owner(&GetRun { id: start(2).id });
    assert!(status == RunStatus::Failed && report.failures[0].contains("was stopped"), "{:?}", report.failures);
    assert!(!lock_file.exists());
    far.hang_up();
}
