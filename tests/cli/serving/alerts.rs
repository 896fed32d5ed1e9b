//! What the server tells a webhook of its runs and alerts, and its metrics.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use holdfast_test_support::{Machine, ServeProcess, files_in, noise, write};
use serde_json::{Value, json};

/// A webhook's URL, and the bodies that it takes.
fn webhook() -> (String, Receiver<Value>) {
    let (listener, (sender, bodies)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}/hush", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length =
                head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).max();
            let body = serde_json::from_reader((&mut stream).take(length.unwrap())).unwrap();
            stream.get_mut().write_all(b"HTTP/1.1 204 -\r\nconnection: close\r\n\r\n").unwrap();
            let _ = sender.send(body);
        }
    });
    (url, bodies)
}

#[test]
fn damage_reaches_the_webhook_once_however_often_it_is_found() {
    let (mut server, (url, bodies)) = (Machine::with_vault(), webhook());
    write(server.path("source/file"), noise(1, 100_000));
    server.backup();
    server.set("HOLDFAST_WEBHOOK", url);
    let mut served = ServeProcess::with(&server, "vault --listen 127.0.0.1:0 --verify-every 1s");
    served.await_line(|line| line["task"] == "verify" && line["damaged"] == false);

    let pack = files_in(&server.path("vault/packs")).into_iter().max_by_key(|pack| pack.metadata().unwrap().len());
    fs::remove_file(pack.unwrap()).unwrap();
    let mut posts = std::iter::repeat_with(|| bodies.recv_timeout(Duration::from_secs(300)).unwrap());
    let told = posts.find(|body| !body["run"].is_null()).unwrap();
    assert!(told["text"].as_str().unwrap().contains("DAMAGE") && told["run"]["task"] == "verify", "{told}");
    while served.lines().iter().filter(|line| line["damaged"] == true).count() < 3 {
        served.assert_running();
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(bodies.try_iter().all(|body| body["run"].is_null()) && !served.log().contains("hush"));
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
    let served = ServeProcess::with(&machine, "vault --listen 127.0.0.1:0 --watch-every 1s --webhook-file hook");

    let [first, _, (line, body)] = [500, 302, 204].map(|status| answer(&listener, status));
    assert_eq!((&*line, &body), ("POST /s3cret HTTP/1.1", &first.1));
    assert_eq!((&body["alerts"][0]["host"], &body["alerts"][0]["kind"]), (&json!("<!channel>"), &json!("incomplete")));
    assert!(body["text"].as_str().unwrap().contains("&lt;!channel&gt; finished its last backup incomplete"));
    assert!((0..1000).any(|_| machine.run("alerts --json").exits(0).json()[0]["delivered"].is_string()));
    assert!(served.log().contains("webhook: it answered HTTP 302") && !served.log().contains("s3cret"));
    assert_eq!(served.lines().iter().filter(|line| line["type"] == "alerts").count(), 1);

    let request = ureq::get(format!("{}/metrics", served.greeting["vaults"][0].as_str().unwrap()));
    let request = request.header("authorization", format!("Bearer {}", served.secret));
    let mut reply = request.config().proxy(None).build().call().unwrap();
    assert!(reply.headers()["content-type"].to_str().unwrap().starts_with("text/plain; version=0.0.4"));
    assert!(reply.body_mut().read_to_string().unwrap().contains(r#"host="<!channel>",kind="incomplete"} 1"#));
}
