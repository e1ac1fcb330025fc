//! Timers and sweeps on the real server. `clock` has them on virtual time.

use serde_json::{Value, json};

use super::kit::*;
use crate::support::{Api, eventually, short::*, until};

const FAR: &str = "2099-01-01T00:00:00Z";

fn fire(api: &Api, name: &str) -> Value {
    api.post(&format!("timers/{name}/fire"), json!({})).expect(200)
}

#[test]
fn a_timer_submits_its_unit_at_each_tick_until_it_is_stopped_and_shows_the_last_result() {
    let mut server = serving("", &["probe"]);
    server
        .put("timers/t", json!({"every": "100ms", "unit": unit("", &["T"], "probe.shout", json!({"text": "a"}))}))
        .expect(200);
    until("it has fired twice", || server.items("units?status=done").len() >= 2);
    assert_eq!(server.post("timers/t/stop", json!({})).expect(200)["next_at"], Value::Null);
    server.drained();
    let fired = server.items("units").len();
    server.kill_and_restart();
    let timer = server.get("timers/t").expect(200);
    assert_eq!(
        (&timer["stopped"], &timer["last"]["status"], &timer["last"]["results"]),
        (&json!(true), &json!("done"), &json!(["A"]))
    );
    fire(&server, "t");
    assert_eq!(server.items("units").len(), fired + 1);
    server.post("timers/t/start", json!({})).expect(200);
    until("it fires again", || server.items("units").len() > fired + 1);
    server.delete("timers/t").expect(200);
    assert_eq!(server.items("timers").len(), 0);
}

#[test]
fn a_timer_sends_a_document_and_shows_why_it_could_not() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    save(&server, "p", &delivering("deliver", "OUT")).expect(200);
    server
        .put("timers/t", json!({"at": "2020-01-01T00:00:00Z", "unit": {"pipeline": "p", "document": "poll"}}))
        .expect(200);
    until("its instant has been made up for", || names(&out).len() == 1);
    server.drained();
    server.delete("pipelines/p").expect(200);
    assert_has(&fire(&server, "t")["last"]["error"].to_string(), "no pipeline `p`");
    assert_eq!(delivered(&out), ["poll"]);
}

#[test]
fn settings_that_could_never_work_are_refused() {
    let server = serving("", &["probe"]);
    let good = unit("", &[], "probe.shout", json!({"text": "a"}));
    for (timer, words) in [
        (json!({"unit": good}), "exactly one of"),
        (json!({"every": "1s", "at": FAR, "unit": good}), "exactly one of"),
        (json!({"every": "1s"}), "either a `unit`"),
        (json!({"every": "0s", "unit": good}), "at least"),
        (json!({"cron": "61 * * * *", "unit": good}), "is no expression"),
        (json!({"cron": "0 0 30 2 *", "unit": good}), "no time that is still to come"),
        (json!({"cron": "* * * * *", "time_zone": "Mars/Olympus", "unit": good}), "is no zone"),
        (json!({"every": "1s", "unit": with(good.clone(), "tid", "same")}), "a TID of its own"),
        (json!({"every": "1s", "unit": unit("", &[], "probe.shout", json!({}))}), "unit: probe.shout"),
        (json!({"every": "1s", "sweep": {"queues": "A"}}), "unknown field"),
    ] {
        let answer = server.put("timers/t", timer);
        assert_has(&answer.expect(400)["detail"].to_string(), words);
    }
}

#[test]
fn a_frequent_sweep_retries_what_failed_once_and_a_daily_one_retries_all() {
    let server = serving("", &["probe"]);
    server.put("timers/often", json!({"at": FAR, "sweep": {"queue": "ORDER_*", "max_failures": 1}})).expect(200);
    server.put("timers/daily", json!({"cron": "0 3 1 1 *", "time_zone": "Europe/Berlin", "sweep": {}})).expect(200);
    let failing = |queue: String| unit("", &[&queue], "probe.need", json!({"key": "mended"}));
    server
        .submit((0..300).map(|number| failing(format!("ORDER_{number}"))).chain([failing("OTHER".into())]))
        .expect(202);
    let all_have_failed = || until("all have failed", || server.get("usage").expect(200)["by_status"]["failed"] == 301);
    let sweep = |name: &str| {
        fire(&server, name);
        eventually("the sweep is through", || {
            Some(server.get(&format!("timers/{name}")).expect(200)["last"].take())
                .filter(|last| last["status"] == "done")
        })["retried"]
            .take()
    };
    all_have_failed();
    assert_eq!(sweep("often"), 300);
    all_have_failed();
    server.call("probe.put", json!({"table": "flags", "key": "mended", "value": "1"}));
    assert_eq!(sweep("often"), 0);
    assert_eq!(sweep("daily"), 301);
    server.drained();
    assert_eq!(server.items("log?action=retry&limit=1")[0]["reason"], "the timer daily");
}
