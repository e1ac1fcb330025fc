//! What a node asks of PostgreSQL: TLS, durable commits, a format that it knows, and bytes that are as it wrote them.

use std::fs;

use rcgen::{CertificateParams, KeyPair};
use serde_json::json;

use super::kit::{CALM, Cluster, postgres};
use crate::{
    serving::authority,
    support::{Server, short::*, tidegate, until},
};

fn refusal(store: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    complaint(tidegate().current_dir(&folder).args(["serve", "--listen", "127.0.0.1:0", "--store", store]))
}

#[test]
fn tls_to_postgresql_verifies_the_certificate_and_the_name() {
    let (mut postgres, files) = (postgres(""), tempfile::tempdir().unwrap());
    let (ca, key) = (authority(), KeyPair::generate().unwrap());
    let [trusted, other] = [("trusted", ca.pem()), ("other", authority().pem())].map(|(name, pem)| {
        fs::write(files.path().join(name), pem).unwrap();
        format!("{}?sslrootcert={}", postgres.url(), files.path().join(name).display())
    });
    assert_has(&refusal(&trusted), "does not support TLS");

    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
    postgres.write("data/server.crt", &certificate.pem()).unwrap();
    postgres.write("data/server.key", &key.serialize_pem()).unwrap();
    postgres.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n").unwrap();
    postgres.start_again("ssl = on").unwrap();
    assert_has(&refusal(&postgres.url()), "no encryption");
    assert_has(&refusal(&format!("{other}&sslmode=require")), "invalid peer certificate");
    assert_has(&refusal(&format!("{}?sslmode=require", postgres.url())), "certificate");
    assert_has(&refusal(&trusted.replace("127.0.0.1", "localhost")), "not valid for name");
    let server = Server::on(Some(format!("{trusted}&sslmode=verify-full")), CALM, None);
    tenant(&server, "acme", json!({})).get("usage").expect(200);
}

#[test]
fn a_database_whose_commits_are_not_durable_is_refused_untouched() {
    let mut postgres = postgres("");
    for setting in ["fsync", "synchronous_commit", "full_page_writes"] {
        postgres.start_again(&format!("{setting} = off")).unwrap();
        assert_has(&refusal(&postgres.url()), &format!("`{setting}` is off"));
    }
    postgres.write("data/standby.signal", "").unwrap();
    postgres.start_again("").unwrap();
    assert_has(&refusal(&postgres.url()), "is a standby");
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'tidegate'"), "0");
}

#[test]
fn a_running_node_stops_serving_while_fsync_is_off() {
    let cluster = Cluster::start(1, CALM);
    for (setting, status) in [("off", 503), ("on", 200)] {
        cluster.postgres.sql(&format!("ALTER SYSTEM SET fsync = {setting}"));
        cluster.postgres.sql("SELECT pg_reload_conf()");
        until("the node notices", || cluster.nodes[0].get("../healthz").status == status);
    }
    assert_has(&cluster.nodes[0].log(), "`fsync` is off");
    cluster.nodes[0].get("usage").expect(200);
}

#[test]
fn a_store_of_a_newer_release_is_refused_untouched() {
    let mut cluster = Cluster::start(1, CALM);
    assert!(cluster.nodes[0].terminate().success());
    let state = "SELECT (TABLE format), (SELECT last_value FROM epochs), (SELECT last_value FROM nodes_id_seq)";
    let before = cluster.postgres.sql(&format!("UPDATE format SET version = 999; {state}"));
    assert_has(&refusal(&cluster.postgres.url()), "the store has format 999");
    assert_eq!(cluster.postgres.sql(state), before);
}

#[test]
fn a_role_that_owns_only_its_schema_is_enough_and_its_password_is_never_shown() {
    let postgres = postgres("");
    postgres.sql("CREATE ROLE plain LOGIN PASSWORD 'hush@hush'; CREATE SCHEMA own AUTHORIZATION plain");
    let url = |password| format!("postgres://plain:{password}@127.0.0.1:{}/postgres?schema=own", postgres.port);
    let server = Server::on(Some(url("hush%40hush")), CALM, None);
    fs::write(server.folder.path().join("bad.toml"), format!("store = \"{}\n", url("hush"))).unwrap();
    for (output, words) in [
        (refusal(&url("hush")), "password authentication failed"),
        (refusal(&url("hush@hush")), "as %40"),
        (complaint(server.cli().args(["serve", "--config", "bad.toml"])), "line 1"),
        (printed(server.cli().args(["serve", "--help"])), "TIDEGATE_STORE"),
        (server.get("cluster").text + &server.get("system").text, "postgresql"),
        (server.log(), "took over"),
    ] {
        assert!(output.contains(words) && !output.contains("hush"), "{output}");
    }
}

#[test]
fn a_value_that_has_changed_in_the_database_is_refused_and_can_be_replaced() {
    let mut cluster = Cluster::start(1, CALM);
    let node = &mut cluster.nodes[0];
    node.upload("probe");
    let rows = [("small", "the small one".into()), ("large", "large".repeat(20_000)), ("sound", "sound".into())];
    for (key, value) in &rows {
        node.call("probe.put", json!({"table": "t", "key": key, "value": value.to_uppercase()}));
    }
    assert!(node.terminate().success());
    // The last such text in the page is the row's. One before it would be the unit's argument.
    cluster.postgres.sql(
        "UPDATE pages SET page = decode(regexp_replace(encode(page, 'escape'), '(.*)THE SMALL', '\\1THE OTHER'), 'escape')
         WHERE position('t\\000small' IN page) > 0;
         UPDATE large_values SET value = overlay(value PLACING 'X' FROM 7) WHERE position('large' IN key) > 0",
    );
    node.start_again();
    assert_eq!(node.get("tables/t/sound").text, "SOUND");
    for key in ["small", "large"] {
        node.get(&format!("tables/t/{key}")).refused(503, "damaged", "wrong checksum");
        node.call("probe.put", json!({"table": "t", "key": key, "value": "new"}));
        node.post("system/checkpoint", json!({})).expect(200);
        assert_eq!(node.get(&format!("tables/t/{key}")).text, "new");
    }
}

#[test]
fn a_tenant_whose_pages_are_damaged_takes_no_other_down() {
    let mut cluster = Cluster::start(1, CALM);
    let node = &mut cluster.nodes[0];
    let token = tenant(node, "unlucky", json!({})).token;
    assert!(node.terminate().success());
    cluster.postgres.sql("UPDATE pages SET page = overlay(page PLACING 'X' FROM 20) WHERE partition = 2");
    node.start_again();
    node.with_token(&token).get("usage").expect(503);
    assert_has(&node.log(), "lost or unreadable");
    node.get("usage").expect(200);
}
