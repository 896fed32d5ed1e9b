//! The console's guards and calls. `tests/console` drives its page.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{ChildStdin, ChildStdout, Stdio};

use holdfast_test_support::{Machine, Running, S3Server, ServeProcess, noise, write};
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{Request, Response};

struct Console {
    /// `None` only while it is dropped.
    process: Option<Running>,
    keyboard: ChildStdin,
    links: BufReader<ChildStdout>,
    origin: String,
    key: String,
}

impl Console {
    /// Returns it signed in, with the code that was used for that.
    fn start(machine: &Machine) -> (Self, String) {
        let mut command = machine.command(["console", "--json", "--retry-for", "1s"]);
        let mut process = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).start();
        let (keyboard, links) = (process.take_stdin(), BufReader::new(process.take_stdout()));
        let mut console = Self { process: Some(process), keyboard, links, origin: String::new(), key: String::new() };
        let code = console.read_link();
        console.key = parsed(console.post("sign-in", &code, &json!({})))["key"].as_str().unwrap().to_owned();
        (console, code)
    }

    fn read_link(&mut self) -> String {
        let mut line = String::new();
        self.links.read_line(&mut line).unwrap();
        let link: Value = serde_json::from_str(&line).unwrap();
        let (origin, code) = link["url"].as_str().unwrap().split_once("/#").unwrap();
        self.origin = origin.to_owned();
        code.to_owned()
    }

    fn press_enter(&mut self) -> String {
        writeln!(self.keyboard).unwrap();
        self.read_link()
    }

    fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response<Body> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        if method == "GET" { agent.run(request.body(()).unwrap()) } else { agent.run(request.body(body).unwrap()) }
            .unwrap()
    }

    fn get(&self, path: &str) -> Response<Body> {
        self.send("GET", path, &[], "")
    }

    fn post(&self, name: &str, secret: &str, body: &Value) -> Response<Body> {
        let headers = [("origin", &self.origin[..]), ("authorization", &format!("Bearer {secret}"))];
        self.send("POST", &format!("/api/{name}"), &headers, &body.to_string())
    }

    #[track_caller]
    fn call(&self, name: &str, body: &Value) -> Value {
        parsed(self.post(name, &self.key, body))
    }

    fn wait_for(&mut self, happened: impl Fn(&Self) -> bool) {
        self.process = self.process.take().map(|process| process.until(|| happened(self)));
    }

    /// A path below `source`, in the newest snapshot.
    fn place(&self, below: &str) -> Value {
        let host = self.call("fleet", &json!({}))["hosts"][0]["host"]["id"].clone();
        let snapshots = self.call("host", &json!({"host": host}));
        let newest = snapshots.as_array().unwrap().last().unwrap();
        json!({"host": host, "snapshot": newest["id"], "path": format!("{}/{below}", newest["top"].as_str().unwrap())})
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.process.take().unwrap().kill();
    }
}

#[track_caller]
fn parsed(mut response: Response<Body>) -> Value {
    let text = response.body_mut().read_to_string().unwrap();
    assert_eq!(response.status(), 200, "{text}");
    serde_json::from_str(&text).unwrap()
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

#[test]
fn only_its_own_signed_in_page_gets_answers() {
    let machine = Machine::with_vault();
    let (mut console, used) = Console::start(&machine);
    assert!(console.origin.starts_with("http://127.0.0.1:"));
    let status = |console: &Console, name, secret: &str| console.post(name, secret, &json!({})).status();
    for secret in ["", "hf_00", &used] {
        assert_eq!([status(&console, "sign-in", secret), status(&console, "fleet", secret)], [401, 401]);
    }
    let (older, newest) = (console.press_enter(), console.press_enter());
    assert_eq!(status(&console, "fleet", &newest), 401);
    assert_eq!([&older, &newest, &newest].map(|code| status(&console, "sign-in", code)), [401, 200, 401]);

    let (port, bearer) = (console.origin.rsplit(':').next().unwrap(), format!("Bearer {}", console.key));
    let fleet = |headers: &[(&str, &str)]| {
        console.send("POST", "/api/fleet", &[headers, &[("authorization", &bearer)]].concat(), "{}").status()
    };
    let named = |host: &str| fleet(&[("host", host), ("origin", &format!("http://{host}"))]);
    assert_eq!(
        [named(&format!("localhost:{port}")), named(&format!("other.test:{port}")), named("127.0.0.1:1")],
        [200, 403, 403]
    );
    assert_eq!(fleet(&[]), 403);
    for origin in ["null", "http://127.0.0.1:1", "http://other.test", &format!("{}.other.test", console.origin)] {
        assert_eq!(fleet(&[("origin", origin)]), 403, "{origin}");
        assert_eq!(console.send("GET", "/", &[("origin", origin)], "").status(), 403, "{origin}");
    }
    assert_eq!(console.send("GET", "/", &[("host", "other.test")], "").status(), 403);
    assert_eq!(console.send("GET", "/api/fleet", &[("authorization", &bearer)], "").status(), 405);

    for (path, status) in [("/", 200), ("/main.js", 200), ("/../mod.rs", 404), ("/types.d.ts", 404)] {
        let response = console.get(path);
        let header = |name: &str| response.headers().get(name).map(|value| value.to_str().unwrap());
        assert_eq!(response.status(), status, "{path}");
        let policy = header("content-security-policy").unwrap();
        assert!(
            policy.contains("default-src 'none'")
                && policy.contains("frame-ancestors 'none'")
                && !policy.contains("unsafe")
        );
        assert_eq!(
            ["referrer-policy", "cache-control", "set-cookie"].map(header),
            [Some("no-referrer"), Some("no-store"), None]
        );
    }
}

#[test]
fn it_says_why_it_cannot_start() {
    let mut machine = Machine::with_vault();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    machine.run(&format!("console --port {}", taken.local_addr().unwrap().port())).exits(1).says("cannot listen");
    assert_eq!(machine.set("HOLDFAST_PASSWORD", "wrong").run("console").exits(12).stdout, "");
}

#[test]
fn it_shows_nothing_more_of_a_snapshot_that_a_purge_has_replaced() {
    let machine = Machine::with_vault();
    write(machine.path("source/private/letter"), "private");
    write(machine.path("source/public"), "public");
    machine.backup();
    let (console, _) = Console::start(&machine);
    let purged = console.place("private");
    std::fs::remove_dir_all(machine.path("source/private")).unwrap();
    machine.backup();
    let kept = console.place("private/letter");
    let versions = || console.call("versions", &kept)["versions"].as_array().unwrap().len();
    assert_eq!((&console.call("folder", &purged)["total"], versions()), (&json!(1), 1));
    console.call("share", &with(purged.clone(), json!({"lifetime": 60})));
    let subject = || console.call("tickets", &json!({}))[0]["subject"].clone();
    assert_eq!(subject()["paths"], json!([purged["path"]]));
    machine.run("purge --yes private/").exits(0);
    assert_eq!(subject(), Value::Null);
    assert_eq!(console.post("folder", &console.key, &purged).status(), 404);
    assert_eq!(versions(), 0);
}

#[test]
fn a_download_is_an_attachment_that_works_once() {
    let machine = Machine::with_vault();
    let (name, contents) = (OsStr::from_bytes(b"<b>\"a\";\r\n\xff\xe2\x80\xae.html"), "<script>alert(1)</script>");
    write(machine.path("source").join(name), contents);
    machine.tool("mkfifo").arg("source/fifo").run().exits(0);
    machine.backup();
    let (console, _) = Console::start(&machine);
    let top = console.place("");
    let entry = console.call("folder", &top)["entries"][0].clone();
    assert_eq!(entry["name"], r#"<b>"a";\r\n\xff\u{202e}.html"#);

    let pass = console.call("download", &with(top.clone(), json!({"path": entry["path"]})));
    let mut response = console.get(pass["url"].as_str().unwrap());
    let headers = response.headers();
    assert_eq!(headers["content-disposition"], "attachment; filename*=UTF-8''%3Cb%3E%22a%22%3B____.html");
    assert_eq!([&headers["content-type"], &headers["x-content-type-options"]], ["application/octet-stream", "nosniff"]);
    assert!(headers["content-security-policy"].to_str().unwrap().contains("sandbox"));
    assert_eq!(response.body_mut().read_to_string().unwrap(), contents);
    assert_eq!(console.get(pass["url"].as_str().unwrap()).status(), 404);
    assert_eq!(console.get(&format!("/download/{}", console.key)).status(), 404);

    let pass = console.call("download", &with(top.clone(), json!({"archive": "zip"})));
    console.get(pass["url"].as_str().unwrap()).body_mut().read_to_vec().unwrap();
    let outcome = console.call("download-outcome", &pass);
    let missed = &outcome["remarks"]["missed"];
    assert!(missed["count"] == 1 && missed["first"].to_string().contains("fifo"), "{outcome}");

    for (change, status) in [
        (json!({}), 400),
        (json!({"path": "/a/%2E%2E/b"}), 400),
        (json!({"path": "/absent"}), 404),
        (json!({"snapshot": "0".repeat(32)}), 404),
    ] {
        assert_eq!(console.post("download", &console.key, &with(top.clone(), change)).status(), status);
    }
}

#[test]
fn damage_cuts_a_download_short_and_is_named() {
    let machine = Machine::with_vault();
    write(machine.path("source/long"), noise(1, 1 << 20));
    machine.backup();
    machine.damage_contents();
    let (console, _) = Console::start(&machine);
    for archive in [json!(null), json!("tar")] {
        let pass = console.call("download", &with(console.place("long"), json!({"archive": archive})));
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let fetched = agent.get(format!("{}{}", console.origin, pass["url"].as_str().unwrap())).call();
        assert!(fetched.and_then(|mut response| response.body_mut().read_to_vec()).is_err());
        let outcome = console.call("download-outcome", &pass);
        assert!(outcome["state"] == "failed" && outcome["error"].to_string().contains("source/long"), "{outcome}");
    }
    let mut refused = console.post("share", &console.key, &with(console.place("long"), json!({"lifetime": 60})));
    assert!(refused.body_mut().read_to_string().unwrap().contains("no ticket was made"));
    let started =
        console.call("start-restore", &with(console.place("long"), json!({"folder": machine.path("target")})));
    let mut restore = console.call("restore", &started);
    while restore["state"] == "running" {
        restore = console.call("restore", &started);
    }
    assert!(restore["state"] == "incomplete" && restore["remarks"].to_string().contains("source/long"), "{restore}");
}

#[test]
fn folders_are_sorted_filtered_and_paged_and_a_search_has_an_end() {
    let machine = Machine::with_vault();
    (1..=520).for_each(|number| write(machine.path(format!("source/file{number}")), "x".repeat(number % 100)));
    write(machine.path("source/zoo/Cafe\u{301}"), "");
    machine.backup();
    let (console, _) = Console::start(&machine);
    let top = console.place("");
    let names = |view: Value| {
        let page = console.call("folder", &with(top.clone(), view));
        Vec::from_iter(
            page["entries"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(names(json!({}))[..3], ["zoo", "file1", "file2"]);
    assert_eq!(names(json!({"page": 2})).len(), 121);
    assert_eq!(names(json!({"around": "file399"}))[199], "file399");
    assert_eq!(names(json!({"sort": "size", "descending": true}))[..3], ["zoo", "file499", "file399"]);
    assert_eq!(names(json!({"filter": " LE52"})), ["file52", "file520"]);
    assert!(names(json!({"page": u64::MAX})).is_empty());

    let search = |text: &str| {
        let lines = console.post("search", &console.key, &json!({"text": text})).body_mut().read_to_string().unwrap();
        let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        (lines.iter().filter(|line| line["type"] == "found").count(), lines.last().unwrap()["more"].as_bool().unwrap())
    };
    assert_eq!(
        ["FILE", "file?", "CAFÉ", "zoo/c", "absent"].map(search),
        [(500, true), (9, false), (1, false), (1, false), (0, false)]
    );
    assert_eq!(search("*[z-a]"), (0, false));
    assert_eq!(console.post("search", &console.key, &json!({"text": " "})).status(), 400);
}

#[test]
fn it_reads_a_served_vault_and_says_when_that_is_out_of_reach() {
    let (server, machine) = (Machine::new(), Machine::new());
    let served = ServeProcess::start(&server);
    served.init(&machine, "").exits(0);
    write(machine.path("source/file"), "contents");
    machine.backup();
    let (console, _) = Console::start(&machine);
    let pass = console.call("download", &console.place("file"));
    assert_eq!(console.get(pass["url"].as_str().unwrap()).body_mut().read_to_string().unwrap(), "contents");
    assert_eq!(console.call("share", &with(console.place("file"), json!({"lifetime": 60})))["bytes"], 8);
    drop(served);
    let mut failed = console.post("fleet", &console.key, &json!({}));
    assert_eq!(failed.status(), 502);
    assert!(failed.body_mut().read_to_string().unwrap().contains("gave up"));
}

#[test]
fn it_follows_a_bucket_without_writing_to_it_and_through_the_loss_of_its_catalog() {
    let s3 = S3Server::garage();
    s3.create_bucket("bucket");
    let mut machine = Machine::new();
    s3.admit(&mut machine);
    machine.run("init --vault s3://bucket/vault --host laptop --no-schedule").exits(0);
    let (mut console, _) = Console::start(&machine);
    let snapshots = |console: &Console| {
        let reply = console.post("fleet", &console.key, &json!({}));
        (reply.status() == 200).then(|| parsed(reply)["totals"]["snapshots"].as_u64().unwrap())
    };
    assert_eq!(snapshots(&console), Some(0));
    write(machine.path("source/a"), "text");
    machine.backup();
    let journal = s3.keys("bucket", "vault/catalog/");
    console.wait_for(|console| snapshots(console) == Some(1));
    assert_eq!(s3.keys("bucket", "vault/catalog/"), journal);

    for key in journal {
        assert_eq!(s3.request("DELETE", &format!("bucket/{key}"), &[]).0, 204);
    }
    console.wait_for(|console| snapshots(console).is_none());
    machine.run("recover").exits(0);
    assert_eq!(snapshots(&console), Some(1));
}
