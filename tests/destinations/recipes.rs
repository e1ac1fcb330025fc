//! The files that `docs/recipes.md` shows, run as they are, with a crash between each two of their steps.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::fs::symlink,
    process::Command,
};

use serde_json::{Value, json};

use super::endpoint::{Endpoint, Running, tool};
use crate::{
    qrfc::kit::{Document, Watch, column},
    support::{Answer, Server, eventually, guest, repository, short::*},
};

fn manual() -> String {
    fs::read_to_string(repository().join("docs/recipes.md")).unwrap()
}

/// A server on which the manual's commands have been run.
fn set_up() -> Server {
    let server = Server::with_config("limits.compile_time = '10m'");
    printed(&mut shell_beside(&server, &std::env::var("PATH").unwrap(), &shell_blocks(&manual()).concat()));
    server
}

#[test]
fn each_piece_of_code_in_the_manual_is_from_the_file_that_is_linked_before_it() {
    let (manual, mut pieces) = (manual(), 0);
    for (start, fence) in ["```python\n", "```js\n", "```wit\n"].iter().flat_map(|fence| manual.match_indices(fence)) {
        let code = manual[start + fence.len()..].split_once("```").unwrap().0;
        let path = manual[..start].rsplit_once("](../").unwrap().1.split_once(')').unwrap().0;
        assert!(fs::read_to_string(repository().join(path)).unwrap().contains(code), "{path} lacks:\n{code}");
        pieces += 1;
    }
    assert!(pieces >= 6, "each of the three parts is shown in both languages");
}

fn a_card_is_charged_once_and_the_answer_is_booked(module: &str) {
    let (mut server, mut service) = (set_up(), Endpoint::down("http"));
    let local =
        json!({"url": format!("{}/charges", service.url), "pause": "10ms", "max_pause": "50ms", "timeout": "1h"});
    server.patch("destinations/PAYMENTS", local).expect(200);
    server.upload_bytes("checkout", guest(module)).expect(200);
    let pay = |server: &Server, order: &str, card: &str| {
        server.call("checkout.pay", json!({"order": order, "card": card, "cents": 500}))
    };
    assert_eq!(
        [pay(&server, "1", "slow"), pay(&server, "1", "slow"), pay(&server, "2", "expired")],
        [true, false, true]
    );
    server.reaches("destinations/PAYMENTS", json!({"status": "waiting_for_connection"}));
    service.start();
    // The service has made the charge, and its answer never comes.
    let is_slow = |request: &Value| request["body"].as_str().unwrap().contains("slow");
    let charge = eventually("the card is charged", || service.arrivals().into_iter().find(is_slow));
    server.kill_and_restart();
    server.reaches(
        "tables/orders/1",
        json!({"state": "paid", "charge": format!("charge-{}", charge["key"].as_str().unwrap())}),
    );
    server.reaches("tables/orders/2", json!({"state": "declined", "reason": "the card has expired"}));

    assert_eq!([pay(&server, "1", "good"), pay(&server, "2", "good")], [false, true]);
    server.reaches("tables/orders/2", json!({"state": "paid"}));
    let requests = Vec::from_iter(service.arrivals().into_iter().filter(is_slow));
    assert_eq!(column(&requests, "key"), json!([charge["key"], charge["key"]]));
    for order in ["1", "2"] {
        let receipt = server.post("destinations/RECEIPTS/fetch?wait=100s", json!({})).expect(200)["items"][0].take();
        let body = base64::Engine::decode(&super::BASE64, receipt["body"].as_str().unwrap()).unwrap();
        serde_json::from_slice::<Value>(&body).unwrap().has(json!({"order": order}));
        server.post("destinations/RECEIPTS/commit", json!({"lease": receipt["lease"]})).expect(200);
    }
    server.drained();
}

#[test]
fn python_charges_a_card_once() {
    a_card_is_charged_once_and_the_answer_is_booked("checkout-python");
}

#[test]
fn javascript_charges_a_card_once() {
    a_card_is_charged_once_and_the_answer_is_booked("checkout-js");
}

/// When a program gets `kill -9`, measured by one of its requests.
#[derive(Clone, Copy, PartialEq)]
enum Crash {
    BeforeItArrives,
    BeforeTheAnswer,
}

/// The programs of one language, in a folder of their own.
struct Programs {
    server: Server,
    folder: tempfile::TempDir,
    language: &'static str,
}

impl Programs {
    fn new(language: &'static str) -> Self {
        let (server, folder) = (set_up(), tempfile::tempdir().unwrap());
        server.patch("destinations/WAREHOUSE", json!({"pause": "10ms", "max_pause": "10ms"})).expect(200);
        for file in fs::read_dir(repository().join("recipes").join(language)).unwrap().map(Result::unwrap) {
            if file.path().is_file() {
                fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
            }
        }
        symlink(tool("node_modules"), folder.path().join("node_modules")).unwrap();
        Self { server, folder, language }
    }

    fn command(&self, line: &[&str]) -> Command {
        let (program, extension) =
            if self.language == "js" { ("node".into(), "js") } else { (tool("bin/python"), "py") };
        let mut command = Command::new(program);
        command.arg(format!("{}.{extension}", line[0])).args(&line[1..]).current_dir(&self.folder);
        command.env("TIDEGATE_URL", &self.server.url).env("TIDEGATE_TOKEN", &self.server.token);
        command.env("no_proxy", "127.0.0.1");
        command
    }

    /// Runs a program through a proxy until it makes a request whose path has `word`. Returns the last answer.
    fn crash(&self, line: &[&str], word: &str, crash: Crash) -> Value {
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        proxy.set_nonblocking(true).unwrap();
        let url = format!("http://{}", proxy.local_addr().unwrap());
        let (mut program, mut last) =
            (Running(self.command(line).env("TIDEGATE_URL", url).spawn().unwrap()), json!({}));
        loop {
            let (stream, _) = eventually("the program makes a request", || {
                assert_eq!(program.0.try_wait().unwrap(), None);
                proxy.accept().ok()
            });
            stream.set_nonblocking(false).unwrap();
            let mut reader = BufReader::new(&stream);
            let head = Vec::from_iter((&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap()];
            reader.read_exact(&mut body).unwrap();
            let path = head[0].split(' ').nth(1).unwrap().strip_prefix("/v1/").unwrap();
            if !(path.contains(word) && crash == Crash::BeforeItArrives) {
                let Answer { status, body, text } = self.server.post(path, serde_json::from_slice(&body).unwrap());
                last = body;
                if !path.contains(word) {
                    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", text.len());
                    write!(&stream, "{head}\r\n\r\n{text}").unwrap();
                    continue;
                }
            }
            drop(program);
            return last;
        }
    }

    /// The rows, as another client of SQLite reads them.
    fn sql(&self, database: &str, statement: &str) -> Value {
        let script = "import json, sqlite3, sys
print(json.dumps(sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]).fetchall()))";
        let mut python = Command::new(tool("bin/python"));
        serde_json::from_str(&printed(python.args(["-c", script, database, statement]).current_dir(&self.folder)))
            .unwrap()
    }

    /// Saves waiting for the lease of a consumer that has crashed.
    fn end_lease(&self, fetched: &Value) {
        let end = json!({"lease": fetched["items"][0]["lease"], "by": "1ms"});
        self.server.post("destinations/WAREHOUSE/extend", end).expect(200);
    }
}

fn each_order_is_shipped_once_whatever_crashes(language: &'static str) {
    const REFUSE: &str = "BEGIN SELECT RAISE(ABORT, 'the disk is full'); END";
    let mut programs = Programs::new(language);
    let order = |programs: &Programs, item| programs.command(&["shop", "order", item, "2"]);
    printed(&mut order(&programs, "bolt"));
    programs.sql("shop.db", &format!("CREATE TRIGGER full BEFORE INSERT ON outbox {REFUSE}"));
    assert_has(&complaint(&mut order(&programs, "never ordered")), "the disk is full");
    programs.sql("shop.db", "DROP TRIGGER full");
    printed(&mut order(&programs, "l'écrou"));
    programs.crash(&["shop", "relay"], "units", Crash::BeforeItArrives);
    programs.crash(&["shop", "relay"], "units", Crash::BeforeTheAnswer);
    printed(&mut order(&programs, "rivet"));
    programs.server.kill_and_restart();
    printed(&mut programs.command(&["shop", "relay"]));
    assert_eq!(programs.sql("shop.db", "SELECT * FROM outbox"), json!([]));
    assert_eq!(programs.server.items("units").len(), 3);

    programs.end_lease(&programs.crash(&["warehouse"], "fetch", Crash::BeforeTheAnswer));
    programs.sql("warehouse.db", &format!("CREATE TRIGGER full BEFORE INSERT ON shipments {REFUSE}"));
    let backed_out = programs.crash(&["warehouse"], "back-out", Crash::BeforeTheAnswer);
    assert_has(backed_out["error"].as_str().unwrap(), "the disk is full");
    programs.sql("warehouse.db", "DROP TRIGGER full");
    programs.end_lease(&programs.crash(&["warehouse"], "commit", Crash::BeforeItArrives));
    programs.crash(&["warehouse"], "commit", Crash::BeforeTheAnswer);
    programs.crash(&["warehouse"], "commit", Crash::BeforeItArrives);
    programs.server.kill_and_restart();
    let _consumer = Running(programs.command(&["warehouse"]).spawn().unwrap());
    programs.server.drained();

    let expected = json!([[1, "bolt", 2], [2, "l'écrou", 2], [3, "rivet", 2]]);
    assert_eq!(programs.sql("shop.db", "SELECT * FROM orders"), expected);
    assert_eq!(programs.sql("warehouse.db", "SELECT * FROM shipments ORDER BY rowid"), expected);
}

#[test]
fn python_ships_each_order_once() {
    each_order_is_shipped_once_whatever_crashes("python");
}

#[test]
fn javascript_ships_each_order_once() {
    each_order_is_shipped_once_whatever_crashes("js");
}
