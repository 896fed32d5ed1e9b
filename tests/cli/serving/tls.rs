//! The server's own pinned authority, and the user's certificate.

use holdfast_test_support::{Machine, ServeProcess, assert_same, noise, write};

use super::{assert_restores, enrol};

#[test]
fn invitations_and_tickets_carry_the_pin_and_no_other_key_passes_for_it() {
    let (server, admin, outsider) = (Machine::new(), Machine::new(), Machine::new());
    let served = ServeProcess::with(&server, "vault --listen 127.0.0.1:0 --name 127.0.0.1");
    let url = served.init(&admin, "").exits(0).json()["vault"].as_str().unwrap().to_owned();
    let (host, again) = (enrol(&admin), format!("vault --listen {} --name 127.0.0.1", served.address()));
    write(host.path("source/file"), noise(1, 200_000));
    host.backup();
    let ticket = admin.run(&format!("share latest:{} --json", host.path("source").display())).exits(0).json();
    outsider.run(&format!("download {} --target got", ticket["ticket"].as_str().unwrap())).exits(0);
    assert_same(&host.path("source/file"), &outsider.path("got/file"));

    let (origin, rest) = url.split_once("/pin/").unwrap();
    for wrong in [format!("{origin}{}", &rest[64..]), format!("{origin}/pin/{}", &rest[1..])] {
        host.run(&format!("snapshots --vault {wrong}")).exits(1).says("cannot trust");
    }
    host.run(&format!("snapshots --vault {}", url.replace("https:", "http:"))).exits(1).says("speaks only TLS");
    // Other programs can be given the authority.
    let connect = format!("openssl s_client -connect {} -verify_ip 127.0.0.1 -verify_return_error", served.address());
    server.sh(&format!("{connect} -x509_strict -CAfile state/authority.pem </dev/null")).exits(0);

    drop(served);
    let stranger = Machine::new();
    let impostor = ServeProcess::with(&stranger, &again);
    host.run("backup source").exits(1).says("cannot trust");
    drop(impostor);
    let _served = ServeProcess::with(&server, &again);
    assert_restores(&admin, &host);
}

#[test]
fn the_users_certificate_is_served_as_an_editor_may_have_saved_it_and_as_it_is_renewed() {
    let (server, mut admin) = (Machine::new(), Machine::new());
    let script = r"new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=company -keyout company.key -out company.pem
        $new -subj /CN=vault -keyout key -out cert -CA company.pem -CAkey company.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        for file in key cert; do { printf '\357\273\277'; sed 's/^/ /; s/$/\r/' $file; } > $file.pem; done";
    server.sh(script).exits(0);
    let line = "serve vault --listen 127.0.0.1:0 --tls-cert cert.pem --tls-key company.key";
    server.command(line.split(' ')).run().exits(1).says("is not the key of");
    let served = ServeProcess::with(&server, "vault --listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem");
    assert_eq!(served.url, format!("https://{}", served.address()));
    served.init(&admin, "").exits(1).says("cannot trust");
    admin.set("SSL_CERT_FILE", server.path("company.pem"));
    served.init(&admin, "").exits(0);
    admin.sh("echo >source/file; holdfast backup source").exits(0);

    server.sh("cp company.key key.pem").exits(0);
    admin.run("snapshots").exits(0);
    server.sh(&format!("cp company.pem earlier.pem; {script}")).exits(0);
    admin.run("snapshots").exits(0);
    admin.set("SSL_CERT_FILE", server.path("earlier.pem")).run("snapshots").exits(1).says("cannot trust");
}
