//! Guards against a document that is lost, doubled or overtaken when the server dies between or inside steps.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::kit::*;
use crate::support::{Answer, Api, eventually, short::*, until};

const KEYS: u64 = 20;
const EACH: u64 = 500;

/// The document is a unit, which the third step enqueues: it counts itself, and whether it came in order.
fn send_all(api: &Api, key: u64) {
    for n in 1..=EACH {
        let document = unit("", &[&format!("K{key}")], "probe.record", json!({"list": format!("K{key}"), "n": n}));
        let send = || Answer::try_from(posting(api, "p", &format!("{key}-{n}"), "", document.to_string()));
        eventually("it is stored", || send().filter(|answer| matches!(answer.status, 200 | 202)));
    }
}

#[test]
fn ten_thousand_documents_pass_four_steps_once_and_in_order_through_kills() {
    let mut server = serving("checkpoint_after = \"2 MiB\"", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let toml = "order_by = \"json:/queues/0\"\n".to_owned()
        + &calling("text", "probe.echo-string")
        + &calling("bytes", "probe.echo-bytes")
        + &step("count", "function = \"probe.enqueue\"\npass_on = \"input\"")
        + &delivering("deliver", "OUT");
    save(&server, "p", &toml).expect(200);
    let api = Api::clone(&server);
    let passed = |api: &Api| steps(api, "p").iter().map(|step| step["passed"].as_u64().unwrap()).sum::<u64>();
    std::thread::scope(|scope| {
        for key in 0..KEYS {
            let api = &api;
            scope.spawn(move || send_all(api, key));
        }
        let mut moments = Vec::from_iter((0..12).map(|_| fastrand::u64(..4 * KEYS * EACH)));
        moments.sort();
        println!("killed after so many steps: {moments:?}");
        for moment in moments {
            until("the next kill is due", || passed(&api) >= moment);
            server.kill_and_restart();
        }
    });
    server.drained();

    assert_eq!(of_steps(&server, "p", "passed"), json!([10_000, 10_000, 10_000, 10_000]));
    let mut arrivals = BTreeMap::<String, Vec<u64>>::new();
    for document in delivered(&out) {
        let args = serde_json::from_str::<Value>(&document).unwrap()["calls"][0]["args"].take();
        arrivals.entry(args["list"].as_str().unwrap().into()).or_default().push(args["n"].as_u64().unwrap());
    }
    assert_eq!(arrivals.len() as u64, KEYS);
    for (key, numbers) in arrivals {
        assert_eq!(numbers, Vec::from_iter(1..=EACH), "{key}");
        assert_eq!(row(&server, "counters", &key), json!({"last": EACH, "count": EACH, "disorder": 0}));
    }
}
