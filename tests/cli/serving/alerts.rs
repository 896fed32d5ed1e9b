//! What the server tells a webhook of its runs.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Machine, Served, files_in, noise, write};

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
    let mut served = Served::with(&server, "vault --listen 127.0.0.1:0 --verify-every 1s");
    served.await_line(|line| line["task"] == "verify" && line["damaged"] == false);

    let pack = files_in(&server.path("vault/packs")).into_iter().max_by_key(|pack| pack.metadata().unwrap().len());
    fs::remove_file(pack.unwrap()).unwrap();
    let told = bodies.recv_timeout(Duration::from_secs(300)).unwrap();
    assert!(told["text"].as_str().unwrap().contains("DAMAGE") && told["run"]["task"] == "verify", "{told}");
    while served.lines().iter().filter(|line| line["damaged"] == true).count() < 3 {
        assert!(served.process.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(bodies.try_recv().is_err() && !served.log().contains("hush"));
}
