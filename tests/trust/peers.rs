//! A restore at either end of a link stops it until an operator has looked, and then the gap is closed with nothing
//! run twice or out of order.

use serde_json::{Value, json};

use super::{cli, mark, restore, run, trail};
use crate::support::{Server, eventually, short::*, until};

fn pair() -> (Server, Server) {
    let (source, target) = (Server::with_config("name = 'source'"), serving("name = 'target'", &["probe"]));
    let token = holder(&target, json!({"principal": "link", "role": "caller"})).token;
    let link = json!({"url": target.url, "token": token, "pause": "10ms", "max_pause": "100ms"});
    source.put("destinations/T", link).expect(200);
    (source, target)
}

fn outbound(tid: &str) -> Value {
    with(mark(tid), "destinations", json!(["T"]))
}

fn link_says(source: &Server, words: &str) {
    until(words, || source.get("destinations/T").expect(200)["error"].to_string().contains(words));
}

#[test]
fn a_restored_target_gets_what_it_lost_by_resend_once_and_in_order() {
    let (source, mut target) = pair();
    run(&source, [outbound("1")]);
    cli(&target, "backup target");
    run(&source, [outbound("2"), outbound("3")]);
    restore(&mut target, "target --replace");
    source.submit([outbound("4")]).expect(202);
    link_says(&source, "suspended");
    cli(&target, "tenant resume default");
    link_says(&source, "has been restored from a backup");
    assert_eq!(trail(&target), json!(["1"]));

    cli(&source, "unit park --destination T --status queued --force");
    cli(&source, "unit resend --destination T");
    cli(&source, "unit requeue --destination T --status parked --force");
    cli(&source, "destination accept T");
    source.drained();
    assert_eq!(trail(&target), json!(["1", "2", "3", "4"]));
}

#[test]
fn a_restored_source_is_refused_until_it_is_accepted_and_then_repeats_nothing() {
    let (mut source, target) = pair();
    run(&source, [outbound("1")]);
    source.submit([with(outbound("2"), "hold", true)]).expect(202);
    cli(&source, "backup source");
    cli(&source, "unit release 2");
    run(&source, [outbound("3")]);
    restore(&mut source, "source --replace");
    source.get("units/3").expect(404);

    // Its callers send again what it has forgotten, and then go on.
    cli(&source, "unit release 2");
    cli(&source, "unit resend 1");
    source.submit([outbound("3"), outbound("4")]).expect(202);
    assert_eq!(target.items("senders")[0]["stopped"], false, "it sends nothing while it is suspended");
    cli(&source, "tenant resume default");
    link_says(&source, "must accept");
    let sender =
        eventually("the target names it", || target.items("senders").pop().filter(|one| one["stopped"] == true));
    assert_eq!(trail(&target), json!(["1", "2", "3"]));
    cli(&target, &format!("sender accept {}", sender["number"]));
    source.drained();
    assert_eq!(trail(&target), json!(["1", "2", "3", "4"]));
}
