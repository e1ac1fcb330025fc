//! Changing and deleting a pipeline that has documents under way.

use serde_json::json;

use super::kit::*;
use crate::support::{short::*, until};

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
