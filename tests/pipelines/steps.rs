//! What a step does with a document, and what an operator sees and can do.

use serde_json::{Value, json};

use super::kit::*;
use crate::support::{Server, eventually, short::*, until};

#[test]
fn a_document_passes_each_step_once_and_leaves_a_trail() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let toml = calling("shout", "probe.shout") + &calling("note", "probe.log") + &delivering("deliver", "OUT");
    save(&server, "p", &toml).expect(200);

    let receipt = pass(&server, "p", "first", "grüße").expect(200);
    assert_eq!(
        receipt,
        json!({"tid": "first", "status": "done", "duplicate": false, "documents": [{"tid": "first", "duplicate": false}]})
    );
    assert_eq!(pass(&server, "p", "first", "grüße").expect(200)["duplicate"], true);
    pass(&server, "p", "first", "other").refused(422, "tid_reused", "other content");
    assert_eq!(delivered(&out), ["GRÜSSE"]);

    let trail = server.get("pipelines/p/documents/first").expect(200);
    let stops = Vec::from_iter(
        trail["steps"].as_array().unwrap().iter().map(|stop| json!([stop["step"], stop["unit"]["status"]])),
    );
    assert_eq!(json!(stops), json!([["shout", "done"], ["note", "done"], ["deliver", "delivered"]]));
    let last = trail["steps"][2]["unit"]["tid"].as_str().unwrap();
    assert_eq!(server.get(&format!("pipelines/p/documents/{last}")).expect(200), trail);
    assert_eq!(
        (of_steps(&server, "p", "passed"), of_steps(&server, "p", "depth")),
        (json!([1, 1, 1]), json!([0, 0, 0]))
    );

    server.post(&format!("units/{last}/resend?wait=100s"), json!({})).expect(200);
    assert_eq!(delivered(&out), ["GRÜSSE", "GRÜSSE"]);
}

#[test]
fn a_list_splits_a_document_in_order_and_an_empty_one_or_none_drops_it() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    save(&server, "split", &(calling("split", "probe.echo-list") + &delivering("deliver", "OUT"))).expect(200);
    save(&server, "filter", &(calling("filter", "probe.echo-option") + &delivering("deliver", "OUT"))).expect(200);
    for (name, document) in [("split", "[3, 1, 2]"), ("split", "[]"), ("filter", "null"), ("filter", "\u{feff}7\r\n")] {
        assert_eq!(pass(&server, name, "", document).expect(200)["status"], "done");
    }
    assert_eq!(delivered(&out), ["3", "1", "2", "7"]);
}

#[test]
fn the_document_is_the_first_argument_and_args_gives_the_others() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let toml = step("store", "function = \"probe.put\"\nargs = { key = \"k\", value = \"\\\"v\\\"\" }")
        + &step("count", "function = \"probe.length\"\npass_on = \"input\"")
        + &calling("bytes", "probe.echo-bytes")
        + &delivering("deliver", "OUT");
    save(&server, "p", &toml).expect(200);
    pass(&server, "p", "", "things").expect(200);
    assert_eq!((row(&server, "things", "k"), delivered(&out)), (json!("v"), vec!["things".into()]));
}

#[test]
fn a_document_that_fails_blocks_only_its_own_key_until_it_is_edited() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let toml =
        "order_by = \"json:/0\"\n".to_owned() + &calling("check", "probe.echo-tuple") + &delivering("deliver", "OUT");
    save(&server, "p", &toml).expect(200);
    pass(&server, "p", "bad", r#"["a/*", -1, true]"#).refused(424, "unit_failed", "`bad` has failed");
    post(&server, "p", "behind", r#"["a/*", 2, true]"#).expect(202);
    pass(&server, "p", "", r#"["b", 3, true]"#).expect(200);
    post(&server, "p", "", "[]").refused(400, "bad_arguments", "has no json:/0");
    post(&server, "p", "", "").refused(400, "bad_arguments", "empty");

    let check = &steps(&server, "p")[0];
    assert_eq!((&check["status"], &check["depth"], &check["failed"]), (&json!("failed"), &json!(2), &json!(1)));
    assert_eq!(check["last_error"]["tid"], "bad");
    assert_has(check["last_error"]["message"].as_str().unwrap(), "args.value[1]");
    assert_eq!(server.get("pipelines/p/documents/bad").expect(200)["status"], "failed");

    server
        .post("units/bad/edit", json!({"calls": [{"function": "probe.echo-tuple", "args": ["a/*", 1, true]}]}))
        .expect(200);
    server.post("units/bad/retry", json!({})).expect(200);
    server.drained();
    assert_eq!(delivered(&out), [r#"["b",3,true]"#, r#"["a/*",1,true]"#, r#"["a/*",2,true]"#]);
}

#[test]
fn long_keys_that_differ_only_at_their_ends_keep_queues_of_their_own() {
    let server = serving("", &["probe"]);
    save(&server, "p", &("order_by = \"xml:/a/@id\"\n".to_owned() + &calling("only", "probe.shout"))).expect(200);
    act(&server, "p", "only", "stop").expect(200);
    for end in ["1", "2", "1"] {
        post(&server, "p", "", format!("<a id=\"{}{end}\"/>", "ü".repeat(500))).expect(202);
    }
    let mut depths =
        Vec::from_iter(server.items("queues/inbound").iter().map(|queue| queue["depth"].as_u64().unwrap()));
    depths.sort();
    assert_eq!(depths, [1, 2]);
}

const JUDGED: &str = r#"commit_if = { path = "xml://MESSAGE/NO", one_of = [4, "5"], message = "xml://MESSAGE/TEXT" }"#;

fn reply(number: u32) -> String {
    format!("<R><MESSAGE><NO>{number}</NO><TEXT>Auftrag gesperrt</TEXT></MESSAGE></R>")
}

#[test]
fn a_reply_that_commit_if_rejects_backs_the_function_out_as_a_retry() {
    let server = serving("", &["probe"]);
    save(&server, "p", &step("judge", &format!("function = \"probe.echo-string\"\n{JUDGED}"))).expect(200);
    pass(&server, "p", "", reply(4)).expect(200);
    pass(&server, "p", "", reply(5)).expect(200);
    post(&server, "p", "no", reply(9)).expect(202);
    until("it has backed out", || status(&server, "units/no") == "retrying");
    assert_has(steps(&server, "p")[0]["last_error"]["message"].as_str().unwrap(), "Auftrag gesperrt");

    let writes = step("write", &format!("function = \"probe.put\"\nargs = {{ key = \"k\", value = \"1\" }}\n{JUDGED}"));
    save(&server, "writes", &writes).expect(200);
    post(&server, "writes", "w", "table").expect(202);
    until("it has backed out", || status(&server, "units/w") == "retrying");
    server.get("tables/table/k").expect(404);
}

#[test]
fn a_destinations_reply_is_judged_and_becomes_the_next_document() {
    let server = Server::start();
    let out = folder_destination(&server, "OUT");
    server.put("destinations/CRM", json!({"kind": "pull", "pause": "1ms"})).expect(200);
    save(&server, "p", &(step("ask", &format!("destination = \"CRM\"\n{JUDGED}")) + &delivering("keep", "OUT")))
        .expect(200);
    post(&server, "p", "t", "question").expect(202);
    for (number, outcome) in [(9, "retrying"), (4, "delivered")] {
        let lease = server.post("destinations/CRM/fetch?wait=100s", json!({})).expect(200)["items"][0]["lease"].take();
        let unit = server.post("destinations/CRM/commit", json!({"lease": lease, "result": reply(number)})).expect(200);
        assert_eq!(unit["status"], outcome);
    }
    server.drained();
    server.post("units/t/resend", json!({})).expect(200);
    let lease = server.post("destinations/CRM/fetch?wait=100s", json!({})).expect(200)["items"][0]["lease"].take();
    server.post("destinations/CRM/commit", json!({"lease": lease, "result": reply(5)})).expect(200);
    server.drained();
    assert_eq!(delivered(&out), [reply(4)]);
}

#[test]
fn a_step_can_run_on_another_system() {
    let (source, target) = (Server::start(), serving("", &["probe"]));
    let out = folder_destination(&source, "OUT");
    source.put("destinations/FAR", json!({"url": target.url, "token": target.token})).expect(200);
    save(&source, "p", &delivering("far", "FAR")).refused(400, "bad_request", "needs the `function`");
    save(
        &source,
        "p",
        &(step("far", "destination = \"FAR\"\nfunction = \"probe.shout\"") + &delivering("keep", "OUT")),
    )
    .expect(200);
    ["a", "b", "c"].into_iter().for_each(|text| drop(post(&source, "p", "", text).expect(202)));
    source.drained();
    assert_eq!(delivered(&out), ["A", "B", "C"]);
}

#[test]
fn a_stopped_step_holds_its_documents_through_a_restart_and_steps_the_oldest() {
    let mut server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let toml =
        "order_by = \"json:/0\"\n".to_owned() + &calling("pass", "probe.echo-string") + &delivering("deliver", "OUT");
    save(&server, "p", &toml).expect(200);
    act(&server, "p", "deliver", "step").refused(409, "wrong_state", "not stopped");
    act(&server, "p", "deliver", "stop").expect(200);
    let documents = [r#"["z",1]"#, r#"["a",2]"#, r#"["z",3]"#, r#"["m",4]"#];
    for (index, document) in documents.into_iter().enumerate() {
        post(&server, "p", "", document).expect(202);
        until("it waits", || of_steps(&server, "p", "depth") == json!([0, index + 1]));
    }
    server.kill_and_restart();
    assert_eq!(of_steps(&server, "p", "status"), json!(["ready", "stopped"]));
    for (query, left) in [("step", 3), ("step?count=2", 1)] {
        act(&server, "p", "deliver", query).expect(200);
        until("they have passed", || of_steps(&server, "p", "depth") == json!([0, left]));
        assert_eq!(delivered(&out), documents[..4 - left]);
    }
    act(&server, "p", "deliver", "start").expect(200);
    server.drained();
    assert_eq!(delivered(&out), documents);
    assert_eq!(server.items("log?action=stop").len(), 1);
}

#[test]
fn a_child_pipeline_hands_its_output_back_to_the_parents_next_step() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    save(&server, "child", &(calling("split", "probe.echo-list") + &calling("text", "probe.shout"))).expect(200);
    save(&server, "middle", &step("only", "pipeline = \"child\"")).expect(200);
    save(&server, "parent", &(step("inner", "pipeline = \"middle\"") + &delivering("deliver", "OUT"))).expect(200);
    act(&server, "child", "text", "stop").expect(200);
    post(&server, "parent", "t", "[1, 2]").expect(202);
    let inner =
        eventually("both parts wait", || Some(steps(&server, "parent").remove(0)).filter(|inner| inner["depth"] == 2));
    assert_eq!((&inner["status"], &inner["steps"][0]["steps"][1]["depth"]), (&json!("stopped"), &json!(2)));
    server.delete("pipelines/parent").refused(409, "in_use", "2 documents under way");

    act(&server, "child", "text", "start").expect(200);
    pass(&server, "child", "", "[9]").expect(200);
    server.drained();
    assert_eq!(delivered(&out), ["1", "2"]);
    let trail = server.get("pipelines/parent/documents/t").expect(200);
    let names: Value = trail["steps"].as_array().unwrap().iter().map(|stop| stop["step"].clone()).collect();
    assert_eq!(names, json!(["inner", "only", "split", "text", "deliver", "text", "deliver"]));

    save(&server, "child", &step("loop", "pipeline = \"parent\"")).refused(
        400,
        "bad_request",
        "line 3: the pipeline `child` would contain itself",
    );
    server.delete("pipelines/child").refused(409, "in_use", "is a step of the pipeline `middle`");
}

#[test]
fn a_guest_sends_a_document_only_if_it_commits() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    save(&server, "p", &delivering("deliver", "OUT")).expect(200);
    let enqueue = |document: Value| json!({"unit": json!({"pipeline": "p", "document": document}).to_string()});
    fails(&server, "probe.enqueue-then-fail", enqueue(json!("never")), "failed after");
    fails(&server, "probe.enqueue", json!({"unit": r#"{"pipeline": "nope", "document": 1}"#}), "no pipeline `nope`");
    server.call("probe.enqueue", enqueue(json!("text")));
    server.call("probe.enqueue", enqueue(json!({"a": 1})));
    until("both have arrived", || names(&out).len() == 2);
    assert_eq!(delivered(&out), ["text", r#"{"a":1}"#]);
}

#[test]
fn a_limited_token_reaches_only_the_pipelines_that_it_names() {
    let server = serving("", &["probe"]);
    ["mine", "other"]
        .into_iter()
        .for_each(|name| drop(save(&server, name, &calling("only", "probe.shout")).expect(200)));
    let partner = holder(&server, json!({"principal": "partner", "role": "caller", "pipelines": ["mine"]}));
    let narrow = holder(&server, json!({"principal": "narrow", "role": "caller", "functions": ["probe.*"]}));
    pass(&partner, "mine", "t", "x").expect(200);
    partner.get("pipelines/mine/documents/t").expect(200);
    narrow.get("pipelines/mine/documents/t").expect(404);
    post(&partner, "other", "", "x").refused(403, "forbidden", "`other`");
    post(&narrow, "mine", "", "x").refused(403, "forbidden", "`mine`");
    partner.post("call/probe.shout", json!({"text": "x"})).refused(403, "forbidden", "probe.shout");
}
