//! Real S3 servers in the background, on loopback, with dummy credentials.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::command::{Command, Running};
use crate::machine::Machine;

/// These have the form that Garage insists on.
const KEY_ID: &str = "GK000000000000000000000001";
const READER_KEY_ID: &str = "GK000000000000000000000002";
const SECRET: &str = "00000000000000000000000000000000000000000000000000000000000000aa";
const REGION: &str = "us-east-1";

/// A program that `scripts/test` installs from conda-forge, or else the one of that name on the path.
pub fn conda_program(name: &str) -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let tools = variable("HOLDFAST_TOOLS").or_else(|| Some(cache?.join("holdfast-dev")));
    tools.map(|tools| tools.join("conda/bin").join(name)).filter(|path| path.exists()).unwrap_or_else(|| name.into())
}

/// Dropping it kills the server, and fails the test if the server had ended by itself.
pub struct S3Server {
    /// `http://127.0.0.1:PORT`
    pub endpoint: String,
    process: Option<Running>,
    /// Where it keeps its data and its log.
    machine: Machine,
}

impl S3Server {
    /// It has versions, Object Lock and conditional writes.
    pub fn minio() -> Self {
        let machine = Machine::new();
        let [port] = free_ports();
        let mut command = machine.tool(conda_program("minio"));
        command.args(["server", "data", "--certs-dir", "certs", "--address", &format!("127.0.0.1:{port}")]);
        command.envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", SECRET)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CALLHOME_ENABLE", "off")]);
        Self::start(machine, &mut command, port).when_ready()
    }

    /// It has no versions and no locks, and ignores the condition on a write.
    pub fn garage() -> Self {
        let machine = Machine::new();
        let [port, rpc] = free_ports();
        let config = format!(
            "metadata_dir = 'meta'\ndata_dir = 'data'\ndb_engine = 'sqlite'\nreplication_factor = 1\n\
             rpc_bind_addr = '127.0.0.1:{rpc}'\nrpc_public_addr = '127.0.0.1:{rpc}'\nrpc_secret = '{SECRET}'\n\
             [s3_api]\ns3_region = '{REGION}'\napi_bind_addr = '127.0.0.1:{port}'\n"
        );
        fs::write(machine.path("garage.toml"), config).unwrap();
        let mut command = garage(&machine, "server");
        let mut server = Self::start(machine, &mut command, port);
        server.wait_until(|server| server.log().contains("S3 API server listening"));
        let run = |line: &str| garage(&server.machine, line).run().exits(0).stdout;
        let node = run("node id --quiet");
        run(&format!("layout assign --zone here --capacity 1G {}", &node[..16]));
        run("layout apply --version 1");
        run(&format!("key import --yes -n owner {KEY_ID} {SECRET}"));
        run("key allow --create-bucket owner");
        server.when_ready()
    }

    /// It has versions, Object Lock and conditional writes, and takes some seconds to start.
    pub fn seaweedfs() -> Self {
        let machine = Machine::new();
        let ports: [u16; 8] = free_ports();
        let parts = ["s3", "master", "volume", "filer"].into_iter();
        let names = parts.flat_map(|part| [format!("{part}.port"), format!("{part}.port.grpc")]);
        let flags = "server -dir=source -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=127.0.0.1 \
                     -s3.port.iceberg=0 -master.telemetry=false -volume.max=200 -master.volumeSizeLimitMB=64";
        let mut command = machine.tool(conda_program("weed"));
        command.args(flags.split(' ')).args(names.zip(ports).map(|(name, port)| format!("-{name}={port}")));
        command.envs([("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
        Self::start(machine, &mut command, ports[0]).when_ready()
    }

    fn start(machine: Machine, command: &mut Command, port: u16) -> Self {
        let log = File::create(machine.path("log")).unwrap();
        let process = command.env("HOME", machine.path("")).stdout(log.try_clone().unwrap()).stderr(log).start();
        Self { endpoint: format!("http://127.0.0.1:{port}"), process: Some(process), machine }
    }

    fn when_ready(mut self) -> Self {
        self.wait_until(|server| server.request("GET", "", &[]).0 == 200);
        self
    }

    fn wait_until(&mut self, is_ready: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !is_ready(self) {
            assert!(!self.process.as_mut().unwrap().has_ended(), "the S3 server ended: {}", self.log());
            assert!(started.elapsed() < Duration::from_secs(300), "the S3 server did not start: {}", self.log());
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.machine.path("log")).unwrap()
    }

    pub fn create_bucket(&self, name: &str) {
        let (status, reply) = self.request("PUT", name, &[]);
        assert_eq!(status, 200, "{reply}");
    }

    pub fn create_bucket_with_object_lock(&self, name: &str) {
        let (status, reply) = self.request("PUT", name, &["--header", "x-amz-bucket-object-lock-enabled: true"]);
        assert_eq!(status, 200, "{reply}");
    }

    /// The variables with which an AWS client reaches this server.
    pub fn variables(&self) -> [(&'static str, &str); 5] {
        [
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_REGION", REGION),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
    }

    /// Sets [`Self::variables`] for all of the machine's later commands.
    pub fn admit(&self, machine: &mut Machine) {
        for (name, value) in self.variables() {
            machine.set(name, value);
        }
    }

    /// Like [`Self::admit`], with a key that can only read `bucket`. It works once, and only on Garage.
    pub fn admit_reader(&self, machine: &mut Machine, bucket: &str) {
        garage(&self.machine, &format!("key import --yes -n reader {READER_KEY_ID} {SECRET}")).run().exits(0);
        // A bucket's name is known only to the key that created it.
        let buckets = garage(&self.machine, "bucket list").run().exits(0).stdout;
        let listed =
            buckets.lines().find(|line| line.split_whitespace().any(|word| word.ends_with(&format!(":{bucket}"))));
        let id = listed.and_then(|line| line.split_whitespace().next()).expect(&buckets);
        garage(&self.machine, &format!("bucket alias {id} {bucket}")).run().exits(0);
        garage(&self.machine, &format!("bucket allow --read --key reader {bucket}")).run().exits(0);
        self.admit(machine);
        machine.set("AWS_ACCESS_KEY_ID", READER_KEY_ID);
    }

    /// Makes a signed request for `BUCKET/KEY?QUERY`, with further options for curl. Returns the status, which is 0 if
    /// nothing answered, and the body.
    pub fn request(&self, method: &str, path: &str, options: &[&str]) -> (u16, String) {
        // A server that is not listening yet makes curl fail, which the status tells.
        let mut curl = self.machine.tool("sh");
        curl.args(["-c", r#"curl "$@" || true"#, "curl", "--disable", "--silent", "--request", method]);
        curl.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3"), "--user", &format!("{KEY_ID}:{SECRET}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--write-out", "%{http_code}"]);
        let output = curl.args(options).arg(format!("{}/{path}", self.endpoint)).run().exits(0);
        assert!(output.stdout.len() >= 3, "cannot run curl: {}", output.stderr);
        let (body, status) = output.stdout.split_at(output.stdout.len() - 3);
        (status.parse().unwrap(), body.to_owned())
    }

    /// The first thousand keys in the bucket that start with `prefix`.
    pub fn keys(&self, bucket: &str, prefix: &str) -> Vec<String> {
        let query = format!("{bucket}?list-type=2&prefix={}", prefix.replace('/', "%2F"));
        let (status, reply) = self.request("GET", &query, &[]);
        assert_eq!(status, 200, "{reply}");
        reply.split("<Key>").skip(1).map(|rest| rest.split_once("</Key>").unwrap().0.to_owned()).collect()
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            process.kill();
        }
    }
}

fn garage(machine: &Machine, line: &str) -> Command {
    let mut command = machine.tool(conda_program("garage"));
    command.args(["--config", "garage.toml"]).args(line.split(' '));
    command
}

/// The servers cannot be asked to choose their own ports and tell.
fn free_ports<const N: usize>() -> [u16; N] {
    let listeners: [TcpListener; N] = std::array::from_fn(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}
