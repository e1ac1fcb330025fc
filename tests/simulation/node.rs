//! Some rules live in the node's threads, which no seed can drive: answer and deliver only what is durable, and trim
//! the journal only after the fold. Here the real node runs on a slow simulated disk, and whenever anything leaves it,
//! the synced part of that disk must already hold what it showed.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tidegate::{
    api::Server,
    engine::{self, Engine},
    model::{Time, limits::Limits, tenant::Terms, view::Detail},
    node::{Config, Node},
    store::Partition,
};

use super::disk::Disk;
use crate::support::{Api, short::*, until};

const TOKEN: &str = "a-token-for-the-node-on-a-simulated-disk";
/// The partition of the first tenant.
const TENANT: u64 = 1;
const ROUNDS: usize = 30;

struct Rig {
    disk: Disk,
    api: Api,
    node: Arc<Node>,
    runtime: tokio::runtime::Runtime,
    _folder: tempfile::TempDir,
}

impl Rig {
    /// With a destination `peer`, which is not registered yet and leads to the listener.
    fn start() -> (Self, TcpListener) {
        let (disk, folder) = (Disk::formatted(), tempfile::tempdir().unwrap());
        let config = Config { data: folder.path().into(), listen: "127.0.0.1:0".into(), ..Config::default() };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = runtime.block_on(Server::bind(&config)).unwrap();
        let api = Api::new(&server.url().unwrap(), TOKEN);
        let node = runtime.block_on(Node::start_on(disk.open_store().ok(), config, Some(TOKEN.into()))).unwrap();
        runtime.spawn(server.serve(node.clone(), std::future::pending()));
        let peer = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", peer.local_addr().unwrap());
        api.put("destinations/peer", json!({"url": url, "registered": false})).expect(200);
        disk.slow_down(Duration::from_millis(10));
        (Self { disk, api, node, runtime, _folder: folder }, peer)
    }

    fn submit(&self, tid: &str) {
        self.api.submit([with(unit(tid, &[], "any.function", json!({})), "destinations", json!(["peer"]))]).expect(202);
    }

    /// The unit as it would be if the power went now.
    #[track_caller]
    fn after_power_loss(&self, tid: &str) -> Value {
        let db = Partition::recover(self.disk.synced_part().open_store().unwrap(), TENANT).unwrap();
        let (system, tenant) = ("recovered".parse().unwrap(), "default".parse().unwrap());
        let (limits, terms) = (Arc::new(Limits::default()), Arc::new(Terms::unlimited()));
        let mut engine = Engine::open(db, engine::Config { system, tenant, limits, terms }, Time(0), 0).unwrap();
        let found = engine.look_up(&tid.parse().unwrap(), None);
        let found = found.unwrap_or_else(|_| panic!("{tid} was shown, and a power loss would take it"));
        json!(engine.show(vec![found], Detail::Summary).unwrap()[0])
    }
}

/// Reads one request of the exchange, lets `look` see it, and answers that its units are done.
fn answer_as_peer(peer: &TcpListener, mut look: impl FnMut(&str)) {
    let mut connection = BufReader::new(peer.accept().unwrap().0);
    let head = Vec::from_iter(connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let request: Value = serde_json::from_reader(connection.by_ref().take(length.parse().unwrap())).unwrap();
    let mut done = |parcel: &Value| {
        look(parcel["tid"].as_str().unwrap());
        json!({"done": {"tid": parcel["tid"], "results": null}})
    };
    let batches = request["batches"].as_array().unwrap().iter();
    let batches =
        Value::from_iter(batches.map(|batch| Value::from_iter(batch.as_array().unwrap().iter().map(&mut done))));
    let id = "0".repeat(32);
    let receiver = json!({"system": "peer", "tenant": "default", "id": id, "incarnation": id});
    let body = json!({"receiver": receiver, "batches": batches}).to_string();
    let answer = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    connection.get_mut().write_all(answer.as_bytes()).unwrap();
}

#[test]
fn the_node_answers_and_lists_only_what_is_synced() {
    let (rig, _peer) = Rig::start();
    for tid in (0..ROUNDS).map(|round| format!("t{round}")) {
        thread::scope(|scope| {
            scope.spawn(|| {
                rig.submit(&tid);
                rig.after_power_loss(&tid);
            });
            until("the unit is listed", || rig.api.items("units").iter().any(|unit| unit["tid"] == *tid));
            rig.after_power_loss(&tid);
        });
        rig.api.post(&format!("units/{tid}/park"), json!({})).expect(200);
        assert_eq!(rig.after_power_loss(&tid)["status"], "parked");
    }
}

#[test]
fn the_node_delivers_only_what_is_synced_as_in_doubt() {
    let (rig, peer) = Rig::start();
    rig.api.post("destinations/peer/register", json!({})).expect(200);
    thread::scope(|scope| {
        scope.spawn(|| (0..ROUNDS).for_each(|round| rig.submit(&format!("t{round}"))));
        let mut arrived = 0;
        while arrived < ROUNDS {
            answer_as_peer(&peer, |tid| {
                assert_eq!(rig.after_power_loss(tid)["deliveries"][0]["in_doubt"], true, "{tid} has left early");
                arrived += 1;
            });
        }
    });
}

#[test]
fn the_node_loses_nothing_at_any_point_of_a_checkpoint() {
    let ((rig, _peer), is_over) = (Rig::start(), AtomicBool::new(false));
    let looks = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                rig.runtime.block_on(rig.node.checkpoint()).unwrap();
                thread::sleep(Duration::from_millis(1));
            }
        });
        let look = scope.spawn(|| {
            for round in (0..).take_while(|round| *round < ROUNDS || rig.node.checkpoints_finished() < 10) {
                rig.submit(&format!("t{round}"));
                rig.after_power_loss(&format!("t{round}"));
                rig.after_power_loss(&format!("t{}", round / 2));
            }
        });
        let looks = look.join();
        is_over.store(true, Relaxed);
        looks
    });
    looks.unwrap();
}
