//! A vault with locks of seconds, its administrator's machine, and the emulator's other services.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::deployed::{Deployed, EMULATOR, send};
use crate::support::{Machine, Ran, noise, write};

pub const FILE_BYTES: usize = 200_000;

pub struct Estate {
    pub vault: Deployed,
    pub admin: Machine,
}

impl Estate {
    pub fn new() -> Self {
        let admin = Machine::new();
        let init = with_aws(&admin, &format!("init --stack {} --host admin --lock 10s --json", EMULATOR.name));
        Self { vault: Deployed(init.exits(0).json()["id"].as_str().unwrap().parse().unwrap()), admin }
    }

    pub fn json(&self, line: &str) -> Value {
        self.admin.run(&format!("{line} --json")).exits(0).json()
    }

    pub fn ids(&self, line: &str) -> Vec<String> {
        self.json(line).as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
    }

    pub fn enrol(&self, name: &str) -> Machine {
        let (machine, invitation) = (Machine::new(), self.json(&format!("host invite --name {name}")));
        machine.run(&format!("enroll {}", invitation["code"].as_str().unwrap())).exits(0);
        machine
    }
}

/// Runs a command line with the emulator's dummy credentials, which [`EMULATOR`] has checked.
pub fn with_aws(machine: &Machine, line: &str) -> Ran {
    std::sync::LazyLock::force(&EMULATOR);
    let variables = std::env::vars().filter(|(name, _)| name.starts_with("AWS_"));
    Ran::of(machine.command(line.split_whitespace()).envs(variables))
}

/// Backs up one file that follows from `seed`, and returns the snapshot's id.
pub fn save(host: &Machine, seed: u64) -> String {
    write(host.path("source/file"), noise(seed, FILE_BYTES));
    host.backup()["snapshot"].as_str().unwrap().to_owned()
}

/// Checks that `run`, given a command line, restores what [`save`] saved.
#[track_caller]
pub fn assert_restores(host: &Machine, id: &str, seed: u64, run: impl Fn(&str) -> Ran) {
    let target = tempfile::tempdir().unwrap();
    run(&format!("restore {id}:{} --target {}", host.path("source").display(), target.path().display())).exits(0);
    assert!(std::fs::read(target.path().join("file")).unwrap() == noise(seed, FILE_BYTES), "snapshot {id} differs");
}

#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(600), "this never happened: {what}");
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Calls a service that the product has no client for. The emulator routes by the credential's scope.
pub fn call_service(service: &str, headers: &[(&str, &str)], body: &str) -> String {
    let scope = format!("AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/{service}/aws4_request, Signature=0");
    let headers = headers.iter().copied().chain([("authorization", &*scope)]);
    let headers: Vec<_> = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let (status, reply) = send("POST", &std::env::var("AWS_ENDPOINT_URL").unwrap(), &headers, body.as_bytes());
    let reply = String::from_utf8(reply).unwrap();
    assert_eq!(status, 200, "{reply}");
    reply
}
