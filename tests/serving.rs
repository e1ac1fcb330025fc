//! Starting the server, TLS, and connections that are slow or idle.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
    time::Duration,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use crate::support::{Api, Server, guest_path, short::*, until};

fn connect(server: &Server, first_bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(100))).unwrap();
    stream.write_all(first_bytes.as_bytes()).unwrap();
    stream
}

fn until_closed(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

pub fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "a private CA");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn a_private_ca_serves_for_the_cli_and_for_a_destination() {
    let (ca, key, files) = (authority(), KeyPair::generate().unwrap(), tempfile::tempdir().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
    let [ca_file, cert_file, key_file] = [("ca", ca.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())]
        .map(|(name, pem)| {
            fs::write(files.path().join(name), format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
            files.path().join(name)
        });
    let target = Server::with_config(&format!("tls_cert = {cert_file:?}\ntls_key = {key_file:?}"));
    assert!(target.url.starts_with("https://"));
    let untrusting = complaint(target.cli().args(["module", "list"]));
    assert!(untrusting.contains("certificate") && untrusting.contains("--ca"), "{untrusting}");
    printed(target.cli().args(["module", "upload", "ledger"]).arg(guest_path("ledger")).arg("--ca").arg(ca_file));

    let source = Server::start();
    source
        .put("destinations/T", json!({"url": target.url, "token": target.token, "ca": authority().pem()}))
        .expect(200);
    source.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "certificate");
    source.patch("destinations/T", json!({"ca": ca.pem(), "token": target.token})).expect(200);
    let delivered =
        source.post("call/ledger.post?destination=T&wait=100s", json!({"account": "a", "amount": 3})).expect(200);
    assert_eq!(delivered["results"], json!([3]));
}

#[test]
fn a_tenants_destination_needs_a_grant_unless_the_admin_made_it() {
    let (server, target) = (Server::start(), Server::start());
    let acme = tenant(&server, "acme", json!({}));
    let destination = json!({"url": target.url, "token": target.token});
    acme.put("destinations/T", destination.clone()).refused(403, "host_not_granted", "has not granted");
    server.patch("tenants/acme", json!({"hosts": [target.url.trim_start_matches("http://")]})).expect(200);
    assert!(!acme.put("destinations/T", destination.clone()).expect(200).to_string().contains(&target.token));
    acme.put("destinations/T", json!({"url": target.url, "attempts": 3})).expect(200);
    acme.post("destinations/T/test", json!({})).expect(200);
    server.patch("tenants/acme", json!({"hosts": []})).expect(200);
    acme.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "has not granted");

    server.put("destinations/T", destination).expect(200);
    let owner = holder(&server, json!({"principal": "o", "role": "owner"}));
    owner.post("destinations/T/test", json!({})).expect(200);
    owner.patch("destinations/T", json!({"url": server.url})).refused(403, "host_not_granted", "has not granted");
    for url in [&server.url, &target.url] {
        server.patch("destinations/T", json!({"url": url})).expect(200);
    }
    server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "token");
}

#[test]
fn a_start_that_would_be_unsafe_or_mistaken_is_refused() {
    let server = Server::start();
    let serve = |config: &str, args: &[&str]| {
        fs::write(server.folder.path().join("second.toml"), format!("listen = \"127.0.0.1:0\"\n{config}")).unwrap();
        complaint(server.cli().args(["serve", "--config", "second.toml"]).args(args))
    };
    assert_has(&serve("", &["--listen", "0.0.0.0:0"]), "needs TLS");
    // It gets past the address, as far as the folder that is in use.
    assert_has(&serve("", &["--listen", "0.0.0.0:0", "--behind-proxy"]), "another Tidegate is using");
    assert_has(&serve("wrokers = 2", &[]), "unknown field `wrokers`");
    assert_has(&serve("[limits]\nunit_memory = \"5GiB\"", &[]), "`unit_memory`");
    assert_has(&serve("", &["--tls-cert", "second.toml"]), "both a certificate and a key");
    assert_has(&serve("", &["--tls-cert", "second.toml", "--tls-key", "second.toml"]), "no PEM certificate");
    printed(server.cli().args(["module", "list"]));
}

#[test]
fn an_admin_token_from_the_environment_replaces_the_first() {
    let mut first = Server::start();
    first.kill();
    let mut command = first.cli();
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--data"])
        .arg(first.data())
        .env("TIDEGATE_ADMIN_TOKEN", "chosen");
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let greeting = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let status = |token| Api::new(greeting.rsplit(' ').next().unwrap(), token).get("tenants").status;
    let statuses = [status("chosen"), status(&first.token)];
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(statuses, [200, 401]);
    assert!(!first.data().join("admin.token").exists());
}

#[test]
fn connections_that_send_nothing_or_too_slowly_are_closed() {
    let server = Server::with_config("request_timeout = \"1s\"");
    let head = format!("POST /v1/units HTTP/1.1\r\nauthorization: Bearer {}\r\n", server.token);
    let [idle, half_a_head, half_a_body] =
        ["", &head, &format!("{head}content-length: 100\r\n\r\n{{")].map(|bytes| connect(&server, bytes));
    assert_eq!([until_closed(idle), until_closed(half_a_head)], ["", ""]);
    assert_has(&until_closed(half_a_body), "`request_timeout`");
}

#[test]
fn idle_connections_and_a_waiting_tenant_leave_room_for_others() {
    let server = Server::with_config("max_connections = 16\nrequest_timeout = \"1h\"");
    let greedy = tenant(&server, "greedy", json!({}));
    let stalled =
        format!("POST /v1/units HTTP/1.1\r\nauthorization: Bearer {}\r\ncontent-length: 9\r\n\r\n", greedy.token);
    let mut open = Vec::new();
    until("it has its share", || {
        open.push(connect(&server, &stalled));
        Api::new(&server.url, &greedy.token).get("usage").text.contains("`max_connections`")
    });
    open.extend((0..50).flat_map(|_| [connect(&server, &stalled), connect(&server, "")]));
    Api::new(&server.url, &server.token).get("usage").expect(200);
}

#[test]
fn a_token_may_come_as_the_password_of_basic_authentication() {
    let server = Server::start();
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let status = |user: &str, password: &str| {
        let request = client.get(format!("{}/v1/usage", server.url)).basic_auth(user, Some(password));
        request.send().unwrap().status().as_u16()
    };
    assert_eq!([status("SAP", &server.token), status("", &server.token), status(&server.token, "")], [200, 200, 401]);
}
