//! `status`, the thresholds of alerts, and the webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Machine, Served, files_in, noise, write};

fn status(machine: &Machine) -> Value {
    machine.run("status --json").exits(0).json()
}

#[test]
fn status_shows_backups_space_runs_and_drills() {
    let machine = Machine::with_vault();
    machine.run("status").exits(0).says("no backup yet").says("All is well");
    ["a", "b"].iter().for_each(|name| write(machine.path("source").join(name), noise(1, 100_000)));
    let good = (machine.backup(), machine.backup()).1;
    let found = status(&machine);
    assert_eq!((&found["logical_bytes"], &found["hosts"][0]["last_good"]["id"]), (&json!(400_000), &good["snapshot"]));
    assert!((100_000..150_000).contains(&found["stored_bytes"].as_u64().unwrap()), "{found}");
    let strict = "status --check --maintained-within 1d --verified-within 1d --drilled-within 1d";
    machine.run(strict).exits(5).says("no maintenance for 1 day").says("no verification").says("no restore drill");

    machine.run("maintain").exits(0);
    let packs = files_in(&machine.path("vault/packs"));
    assert_eq!(status(&machine)["stored_bytes"], packs.iter().map(|pack| pack.metadata().unwrap().len()).sum::<u64>());
    for no_drill in
        ["verify", "verify --deep --sample 50%", "restore latest --target x", "restore latest --target x --verify"]
    {
        machine.run(no_drill).exits(0);
    }
    assert_eq!(status(&machine)["drill"], Value::Null);
    for (line, kind) in [("restore latest --target y --verify", "restore"), ("verify --deep", "deep_verify")] {
        machine.run(line).exits(0);
        assert_eq!(status(&machine)["drill"]["kind"], kind);
    }
    machine.run(strict).exits(0).says("All is well");
    machine
        .run("status --prometheus")
        .exits(0)
        .says("# TYPE holdfast_problems gauge\n")
        .says("host=\"first\"} 200000\n");

    packs.iter().for_each(|pack| write(pack, "damaged"));
    machine.run("verify").exits(4);
    machine.run("status --check").exits(5).says("damaged");
}

#[test]
fn thresholds_are_set_for_the_vault_or_a_host_and_mistakes_are_refused() {
    let machine = Machine::with_vault();
    machine.run("alerts rules").exits(0).says("default").says("3 days").says("25%");
    machine.run("alerts set --incomplete 2 --rewrite 40").exits(0).says("2 backups").says("40%");
    for (flags, advice) in
        [("--overdue 3", "period"), ("--rewrite 0.5", "whole"), ("--rewrite 0%", "off"), ("", "give a")]
    {
        machine.run(&format!("alerts set {flags}")).exits(2).says(advice);
    }
    machine.run("alerts set --host frist --overdue 1d").exits(1).says("frist");

    machine.run("backup source absent").exits(3);
    machine.run("status --check").exits(0);
    machine.run("backup source absent").exits(3);
    machine.run("status --check").exits(5).says("first finished 2 backups in a row incomplete");
    machine.run("alerts set --host first --incomplete OFF --overdue 1s").exits(0).says("own").says("40%");
    std::thread::sleep(Duration::from_millis(1100));
    let found = machine.run("status --check --json").exits(5).json();
    assert_eq!(found["problems"], json!([{"host": "first", "kind": "overdue", "message": "first is overdue"}]));
    machine.run("alerts reset --host first").exits(0).says("follows the vault");
    machine.run("alerts").exits(0).says("incomplete");
    machine.run("log").exits(0).says("reset the thresholds of first");
}

/// Answers one request, and returns its first line and its body.
fn answer(listener: &TcpListener, status: u16) -> (String, Value) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head = Vec::from_iter(stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap()];
    stream.read_exact(&mut body).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    (head[0].clone(), serde_json::from_slice(&body).unwrap())
}

#[test]
fn a_server_tries_its_webhook_until_it_answers_never_shows_its_url_and_has_metrics() {
    let (machine, listener) = (Machine::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    for url in ["s3cret", "http://example.invalid/s3cret", "ftp://127.0.0.1/s3cret", "https://a b/s3cret"] {
        write(machine.path("hook"), url);
        let ran = machine.run("serve vault --listen 127.0.0.1:0 --webhook-file hook").exits(2).says("https://");
        assert!(!ran.stderr.contains("s3cret"));
    }
    machine.run("init --vault vault --host <!channel>").exits(0);
    machine.run("alerts set --incomplete 1").exits(0);
    machine.run("backup source absent").exits(3);
    write(machine.path("hook"), format!("\u{feff}\r\n http://{}/s3cret \r\n", listener.local_addr().unwrap()));
    let served = Served::with(&machine, "vault --listen 127.0.0.1:0 --watch-every 1s --webhook-file hook");

    let [first, _, (line, body)] = [500, 302, 204].map(|status| answer(&listener, status));
    assert_eq!((&*line, &body), ("POST /s3cret HTTP/1.1", &first.1));
    assert_eq!((&body["alerts"][0]["host"], &body["alerts"][0]["kind"]), (&json!("<!channel>"), &json!("incomplete")));
    assert!(body["text"].as_str().unwrap().contains("&lt;!channel&gt; finished its last backup incomplete"));
    assert!((0..1000).any(|_| machine.run("alerts --json").json()[0]["delivered"].is_string()));
    assert!(served.log().contains("webhook: it answered HTTP 302") && !served.log().contains("s3cret"));
    assert_eq!(served.lines().iter().filter(|line| line["type"] == "alerts").count(), 1);

    let request = ureq::get(format!("{}/metrics", served.greeting["vaults"][0].as_str().unwrap()));
    let request = request.header("authorization", format!("Bearer {}", served.secret));
    let mut reply = request.config().proxy(None).build().call().unwrap();
    assert!(reply.headers()["content-type"].to_str().unwrap().starts_with("text/plain; version=0.0.4"));
    assert!(reply.body_mut().read_to_string().unwrap().contains(r#"host="<!channel>",kind="incomplete"} 1"#));
}
