//! Changing and deleting a pipeline that has documents under way.

use serde_json::json;

use super::kit::*;
use crate::support::{Server, short::*, until};

#[test]
fn documents_under_way_go_on_by_the_pipeline_as_it_is_now() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let deliver = delivering("deliver", "OUT");
    save(&server, "p", &(calling("gone", "probe.log") + &calling("work", "probe.fail") + &deliver)).expect(200);
    let failed = pass(&server, "p", "", "one").refused(424, "unit_failed", "one")["units"][0]["tid"].take();
    post(&server, "p", "", "two").expect(202);
    until("both wait", || of_steps(&server, "p", "depth") == json!([0, 2, 0]));

    save(&server, "p", &(calling("work", "probe.echo-string") + &calling("new", "probe.shout") + &deliver)).expect(200);
    post(&server, "p", "", "three").expect(202);
    server.post(&format!("units/{}/retry", failed.as_str().unwrap()), json!({})).expect(200);
    server.drained();
    assert_eq!(delivered(&out), ["ONE", "TWO", "THREE"]);
}

#[test]
fn a_change_that_would_strand_or_reorder_a_document_is_refused() {
    let server = serving("", &["probe"]);
    folder_destination(&server, "OUT");
    let (first, second) = (calling("first", "probe.shout"), delivering("second", "OUT"));
    save(&server, "p", &(first.clone() + &second)).expect(200);
    act(&server, "p", "first", "stop").expect(200);
    post(&server, "p", "t", "{}").expect(202);
    server.post("units/t/park", json!({})).expect(200);
    for (toml, words) in [
        (second.clone(), "`first` holds 1 document"),
        (delivering("first", "OUT") + &second, "same destination"),
        (second.clone() + &first, "order of the steps"),
        ("order_by = \"json:/id\"\n".to_owned() + &first + &second, "`order_by`"),
    ] {
        save(&server, "p", &toml).refused(409, "in_use", words);
    }
    server.delete("pipelines/p").refused(409, "in_use", "1 document under way");
    server.delete("destinations/OUT").refused(409, "in_use", "the pipeline `p`");

    server.post("units/t/discard", json!({"reason": "a test"})).expect(200);
    server.delete("pipelines/p").expect(200);
    post(&server, "p", "", "x").refused(404, "not_found", "no pipeline `p`");
    save(&server, "p", &first).expect(200);
    assert_eq!((of_steps(&server, "p", "status"), of_steps(&server, "p", "passed")), (json!(["ready"]), json!([0])));
}

#[test]
fn a_retry_calls_the_function_that_a_step_to_another_system_names_now() {
    let (source, target) = (Server::start(), serving("", &["probe"]));
    source.put("destinations/FAR", json!({"url": target.url, "token": target.token})).expect(200);
    let far =
        |function: &str| save(&source, "p", &step("far", &format!("destination = \"FAR\"\nfunction = \"{function}\"")));
    far("probe.shuot").expect(200);
    pass(&source, "p", "t", "a").refused(424, "unit_failed", "shuot");
    far("probe.shout").expect(200);
    assert_eq!(source.post("units/t/retry?wait=100s", json!({})).expect(200)["results"], json!(["A"]));
}

#[test]
fn an_operator_replaces_a_document_with_a_file_or_with_text() {
    let server = Server::start();
    let out = folder_destination(&server, "OUT");
    save(&server, "p", &delivering("deliver", "OUT")).expect(200);
    act(&server, "p", "deliver", "stop").expect(200);
    ["one", "two"].into_iter().for_each(|tid| drop(post(&server, "p", tid, "<old/>").expect(202)));
    std::fs::write(server.folder.path().join("new.xml"), "<new/>\n").unwrap();
    printed(server.cli().args(["unit", "edit", "one", "--raw", "@new.xml"]));
    printed(server.cli().args(["unit", "edit", "two", "\"<text/>\""]));
    act(&server, "p", "deliver", "start").expect(200);
    server.drained();
    assert_eq!(delivered(&out), ["<new/>\n", "<text/>"]);
}

#[test]
fn a_guest_that_sends_a_document_runs_again_if_its_pipeline_is_saved_meanwhile() {
    let server = serving("", &["probe"]);
    save(&server, "p", &calling("old", "probe.log")).expect(200);
    let send = json!({"unit": json!({"pipeline": "p", "document": "x"}).to_string()});
    let calls = json!([{"function": "probe.busy", "args": {"rounds": 600_000_000}}, {"function": "probe.enqueue", "args": send}]);
    server.submit([json!({"tid": "t", "calls": calls})]).expect(202);
    until("it has begun", || status(&server, "units/t") != "queued");
    save(&server, "p", &(calling("old", "probe.log") + &calling("new", "probe.log"))).expect(200);
    assert_eq!(server.settled("t")["status"], "done");
}

#[test]
fn a_repeat_is_not_called_done_once_the_way_to_its_later_steps_has_expired() {
    let server = serving("", &["probe"]);
    save(&server, "p", &(calling("first", "probe.shout") + &calling("second", "probe.fail"))).expect(200);
    pass(&server, "p", "t", "x").expect(424);
    server.patch("settings", json!({"history": "1ms"})).expect(200);
    until("the first step has expired", || server.items("units?status=done").is_empty());
    let receipt = pass(&server, "p", "t", "x").expect(202);
    assert_eq!((&receipt["status"], &receipt["duplicate"]), (&json!(null), &json!(true)));
}
