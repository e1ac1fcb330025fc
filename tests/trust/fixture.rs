//! Stores and backups that earlier versions wrote, which every later version must open whole. Each folder of
//! `fixtures/` has a store as a crash left it, perhaps a backup of it, and what the API answered then.
//!
//! When a version adds a kind of record, add it to [`fill`] and keep a new fixture beside the old ones:
//! `TIDEGATE_NEW_FIXTURE=name cargo xtask test -- trust::fixture`.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::Stdio,
};

use redb::{CompactionMode, Database, TableDefinition};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tidegate::store::{Partition, RedbStore};

use super::{cli, cli_fails, on_redb, read_files, run, stop};
use crate::support::{Answer, Server, repository, short::*, until};

const FILES: [&str; 2] = ["journal.redb", "tables.redb"];
const LISTINGS: &str = "units?limit=1000 tables/accounts modules/ledger settings locks registrations/LOCKED senders \
    destinations timers pipelines/orders tenants/acme log?after=0&limit=1000 queues/inbound queues/outbound";

fn posting(tid: &str, queues: &[&str]) -> Value {
    unit(tid, queues, "ledger.post", json!({"account": "a", "amount": 1}))
}

/// Makes one of each kind of record, and leaves nothing that would run, expire or connect by itself.
fn fill(server: &Server) {
    let order = |path: &str| server.post(path, json!({"reason": "for the fixture"})).expect(200);
    server.upload("ledger");
    server.upload_bytes("plain", component("", "i32.const 1")).expect(200);
    server.upload_bytes("broken", component("", "unreachable")).expect(200);
    server.patch("modules/ledger", json!({"env": {"PLANT": "1000"}, "secrets": {"KEY": "none"}})).expect(200);
    tenant(server, "acme", json!({"weight": 2, "hosts": ["example.com"]}));

    server.patch("settings", json!({"history": "1ms"})).expect(200);
    run(server, [posting("remembered", &[])]);
    until("its history has expired", || server.items("units?status=done").is_empty());
    let settings = json!({"history": "876000h", "alert": {"function": "plain.run"}, "alert_after": "876000h"});
    server.patch("settings", settings).expect(200);
    server.post("bulk/units/confirm", json!({"older_than": "1h"})).expect(200);

    let token = holder(server, json!({"principal": "link", "role": "caller"})).token;
    server.put("destinations/SELF", json!({"url": server.url, "token": token})).expect(200);
    let outbound = |unit: Value| with(unit, "destinations", json!(["SELF"]));
    run(server, [outbound(posting("sent", &["OUT"]))]);
    server.submit([outbound(unit("refused", &["OUT"], "broken.run", json!({})))]).expect(202);
    server.settled("refused");
    run(server, [with(outbound(posting("forwarded", &[])), "inbound_queues", json!(["IN"]))]);
    order("destinations/SELF/deregister");
    order("units/refused/discard");
    let others = [
        ("WEB", json!({"kind": "http", "url": server.url, "headers": {"x-key": "none"}})),
        ("FILES", json!({"kind": "file", "path": "/srv/outbox"})),
        (
            "MAIL",
            json!({"kind": "mail", "url": server.url.replace("http", "smtp"), "from": "a@example.com", "to": "b@example.com"}),
        ),
        ("PULL", json!({"kind": "pull"})),
    ];
    for (name, settings) in others {
        server.put(&format!("destinations/{name}"), with(settings, "registered", false)).expect(200);
    }

    let toml = "[[step]]\nname = 'hand-over'\ndestination = 'PULL'\n";
    server.put("pipelines/orders", json!({"toml": toml, "files": {"notes.txt": "kept"}})).expect(200);
    server.post("pipelines/orders/documents", json!({"order": 1})).expect(202);
    server
        .put("timers/once", json!({"at": "2200-01-01T00:00:00Z", "unit": {"calls": [{"function": "plain.run"}]}}))
        .expect(200);
    server.put("timers/sweep", json!({"cron": "0 3 * * *", "time_zone": "Europe/Berlin", "sweep": {}})).expect(200);
    order("timers/sweep/stop");
    order("timers/once/fire");

    server.put("registrations/LOCKED", json!({"attempts": 3})).expect(200);
    order("queues/inbound/LOCKED/lock");
    let large = unit("large", &[], "ledger.post", json!({"account": "x".repeat(600), "amount": 1}));
    let traced = server.json(Method::POST, "units?wait=100s", &json!({"units": [large]}));
    Answer::of(traced.header("traceparent", "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01")).expect(200);
    run(server, [with(posting("replied", &[]), "reply_to", json!({"function": "plain.run"}))]);
    let waiting = [
        posting("locked", &["LOCKED"]),
        with(posting("held", &["HELD", "LOCKED"]), "hold", true),
        with(posting("later", &["LATER"]), "not_before", "2200-01-01T00:00:00Z"),
        unit("failed", &["FAILED"], "broken.run", json!({})),
    ];
    server.submit(waiting).expect(202);
    until("the alert is out", || server.get("log?text=alert").text.contains("failed"));
    server.post("system/checkpoint", json!({})).expect(200);
    // This one is only in the journal.
    server.post("units/held/edit", json!({"calls": posting("", &[])["calls"]})).expect(200);
    let is_busy = |unit: &Value| {
        unit["status"] == "running" || (unit["status"] == "queued" && unit["calls"][0]["function"] == "plain.run")
    };
    until("all that can run has", || !server.items("units?limit=1000").iter().any(is_busy));
}

fn answers(server: &Server) -> Map<String, Value> {
    let tids = server.items("units?limit=1000").into_iter().map(|unit| unit["tid"].as_str().unwrap().to_owned());
    let units = tids.chain(["remembered".into()]).map(|tid| format!("units/{tid}"));
    let paths = LISTINGS.split_whitespace().map(String::from).chain(units);
    paths.map(|path| (path.clone(), server.get(&path).expect(200))).collect()
}

fn make(fixture: &Path) {
    let mut server = on_redb(&[]);
    fill(&server);
    server.kill_and_restart();
    fs::create_dir(fixture).unwrap();
    let lines = answers(&server).into_iter().map(|(path, answer)| format!("{}\n", json!([path, answer])));
    fs::write(fixture.join("answers.jsonl"), String::from_iter(lines)).unwrap();
    printed(server.cli().arg("backup").arg(fixture.join("backup")));
    server.kill();
    for file in FILES {
        fs::copy(server.data().join("store").join(file), fixture.join(file)).unwrap();
        Database::open(fixture.join(file)).unwrap().compact(CompactionMode::Maximum).unwrap();
    }
}

/// A later version may say more, and its log goes on. Cursors are not kept.
#[track_caller]
fn assert_holds(found: &Value, kept: &Value, place: &str) {
    match (found, kept) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields.iter().filter(|(name, _)| *name != "next") {
                assert_holds(&found[name], field, &format!("{place}.{name}"));
            }
        }
        (Value::Array(found), Value::Array(kept)) if found.len() == kept.len() || place.starts_with("log") => kept
            .iter()
            .enumerate()
            .for_each(|(index, kept)| assert_holds(&found[index], kept, &format!("{place}[{index}]"))),
        _ => assert_eq!(found, kept, "{place}"),
    }
}

fn assert_serves(server: &mut Server, fixture: &Path) {
    for line in fs::read_to_string(fixture.join("answers.jsonl")).unwrap().lines() {
        let (path, kept): (String, Value) = serde_json::from_str(line).unwrap();
        assert_holds(&server.get(&path).expect(200), &kept, &path);
    }
    let balance = row(server, "accounts", "a")["balance"].as_i64().unwrap();
    for tid in ["remembered", "locked"] {
        let queues: &[&str] = if tid == "locked" { &["LOCKED"] } else { &[] };
        assert_eq!(server.submit([posting(tid, queues)]).body["units"][0]["duplicate"], true);
    }
    server.post("queues/inbound/LOCKED/unlock", json!({})).expect(200);
    assert_eq!(server.post("units/held/release?wait=100s", json!({})).expect(200)["results"][0], balance + 2);
    stop(server);
    assert_has(&cli(server, "check"), "The store is sound");
}

/// A stopped server with the fixture's store.
fn with_store_of(fixture: &Path) -> Server {
    let mut server = on_redb(&[]);
    server.kill();
    let store = server.data().join("store");
    fs::remove_file(store.join("tables.sums")).unwrap();
    FILES.iter().for_each(|file| _ = fs::copy(fixture.join(file), store.join(file)).unwrap());
    server
}

/// Returns the kinds of record that it lacks.
fn open_whole(fixture: &Path) -> BTreeSet<String> {
    println!("{}", fixture.display());
    let mut server = with_store_of(fixture);
    assert_has(&cli(&server, "check"), "The store is sound");
    let (store, _) = RedbStore::inspect(&server.data().join("store")).unwrap();
    let findings = tidegate::engine::restore::check(&Partition::recover(store, 1).unwrap()).unwrap();

    // The way back in for an admin whose token is lost.
    let mut serve = server.cli();
    serve.args(["serve", "--listen", "127.0.0.1:0"]).env("TIDEGATE_ADMIN_TOKEN", &server.token);
    let mut first = serve.stdout(Stdio::piped()).spawn().unwrap();
    let greeting = BufReader::new(first.stdout.take().unwrap()).lines().next();
    first.kill().and_then(|()| first.wait()).unwrap();
    assert_has(&greeting.unwrap().unwrap(), "is listening");
    server.start_again();
    assert_serves(&mut server, fixture);

    if fixture.join("backup").exists() {
        let mut server = Server::start();
        stop(&mut server);
        printed(server.cli().args(["restore", "--replace"]).arg(fixture.join("backup")));
        server.start_again();
        ["default", "acme"].iter().for_each(|tenant| _ = cli(&server, &format!("tenant resume {tenant}")));
        assert_serves(&mut server, fixture);
    }
    findings.kinds_absent().into_iter().collect()
}

fn fixtures() -> PathBuf {
    repository().join("tests/trust/fixtures")
}

#[test]
fn every_kept_store_and_backup_opens_whole_and_together_they_have_every_kind_of_record() {
    if let Some(name) = std::env::var_os("TIDEGATE_NEW_FIXTURE") {
        make(&fixtures().join(name));
    }
    let lacks = fs::read_dir(fixtures()).unwrap().map(|fixture| open_whole(&fixture.unwrap().path()));
    let in_none = lacks.reduce(|one, other| &one & &other).unwrap();
    assert!(in_none.is_empty(), "no fixture has a record of the kinds {in_none:?}: keep a new one");
}

#[test]
fn a_fixture_that_is_made_now_has_every_kind_of_record() {
    let scratch = tempfile::tempdir().unwrap();
    make(&scratch.path().join("now"));
    assert_eq!(open_whole(&scratch.path().join("now")), BTreeSet::new());
}

#[test]
fn a_store_from_a_newer_version_is_refused_with_its_bytes_untouched() {
    let mut server = on_redb(&[]);
    cli(&server, "backup backup");
    server.kill();
    let store = server.data().join("store");
    for path in FILES.map(|file| store.join(file)) {
        let database = Database::open(&path).unwrap();
        let write = database.begin_write().unwrap();
        write.open_table(TableDefinition::<&str, u128>::new("identity")).unwrap().insert("format", 1000).unwrap();
        write.commit().unwrap();
        // As a crash leaves it, so that even opening it would repair it.
        let crashed = fs::read(&path).unwrap();
        drop(database);
        fs::write(path, crashed).unwrap();
    }
    let before = read_files(&store);
    for line in ["serve --listen 127.0.0.1:0", "check", "restore backup --replace"] {
        assert_has(&cli_fails(&server, line), "has format 1000");
        assert!(before == read_files(&store), "`{line}` has changed it");
    }
}
