//! The two ready pipelines, started with one command, and the IDocs that pass through them.

use std::fs;

use reqwest::Method;
use serde_json::json;

use super::kit::*;
use crate::support::{Answer, Server, short::*, until};

fn new(server: &Server, args: &[&str]) -> String {
    printed(server.cli().args(["pipeline", "new"]).args(args));
    let sample = if args[0] == "inbound" { "sample.xml" } else { "sample.txt" };
    fs::read_to_string(server.folder.path().join(args[1]).join(sample)).unwrap()
}

/// The sample IDoc under another number.
fn numbered(idoc: &str, number: u32) -> String {
    idoc.replace("0000000000004711", &format!("{number:016}")).replace("4711      C1000", &format!("{number:<10}C1000"))
}

#[test]
fn what_the_inbound_pipeline_writes_the_outbound_one_reads() {
    let server = Server::start();
    let (order, idoc) = (new(&server, &["inbound", "orders"]), new(&server, &["outbound", "exports"]));
    let folder = server.folder.path();
    fs::write(folder.join("orders/in/order.xml"), order).unwrap();
    until("the flat file is there", || names(&folder.join("orders/out")).len() == 1);
    let flat = delivered(&folder.join("orders/out")).remove(0);
    let data = |idoc: &str| Vec::from_iter(idoc.lines().skip(1).map(|line| line[63..].to_owned()));
    assert_eq!((&flat[..8], flat[162..172].trim(), data(&flat)), ("EDI_DC40", "TIDEGATE", data(&idoc)));

    pass(&server, "exports", "", flat).expect(200);
    let xml = delivered(&folder.join("exports/out")).remove(0);
    assert_has(&xml, "<Customer>C1000</Customer>");
    assert_has(&xml, ">Mutter für M8</Item>");
    assert_has(&xml, "plant=\"1000\"");
    assert_has(&complaint(server.cli().args(["pipeline", "new", "inbound", "orders"])), "exists already");
}

#[test]
fn a_resent_idoc_is_known_by_its_sender_and_number_however_it_is_saved() {
    let server = Server::start();
    let idoc = new(&server, &["outbound", "p"]);
    let both = pass(&server, "p", "", numbered(&idoc, 1) + &numbered(&idoc, 2)).expect(200);
    assert_eq!(both["documents"].as_array().unwrap().len(), 2);

    let later = numbered(&idoc, 2).replace("20270102080000", "20270103090000");
    let windows = format!("\u{feff}\r\n{}\r\n", (later + &numbered(&idoc, 3)).replace('\n', "  \r\n"));
    let receipt = pass(&server, "p", "another key", windows).expect(200);
    assert_eq!(receipt["documents"][0], json!({"tid": both["documents"][1]["tid"], "duplicate": true}));
    assert_eq!(receipt["documents"][1]["duplicate"], false);
    pass(&server, "p", "", numbered(&idoc, 1).replace("ERPCLNT100", "ERPCLNT200")).expect(200);
    pass(&server, "p", "", numbered(&idoc, 1).replace("EUR", "USD")).refused(422, "tid_reused", "other content");

    let arrived = delivered(&server.folder.path().join("p/out"));
    assert_eq!(arrived.len(), 4);
    [1, 2, 3, 1].iter().zip(&arrived).for_each(|(number, xml)| assert_has(xml, &format!("number=\"{number}\"")));
}

#[test]
fn saps_http_port_posts_idoc_xml_with_a_user_and_a_password() {
    let server = Server::start();
    let idoc = new(&server, &["outbound", "p"]);
    let xml = Answer::of(server.request(Method::POST, "call/idoc.to-xml?wait=100s").body(idoc.clone())).expect(200)["results"][0].take();
    let sap = holder(&server, json!({"principal": "sap", "role": "caller", "pipelines": ["p"]}));
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for is_repeat in [false, true] {
        let request =
            client.post(format!("{}/v1/pipelines/p/documents", server.url)).basic_auth("sap", Some(&sap.token));
        let answer =
            Answer::of(request.header("content-type", "application/x-sap.idoc").body(xml.as_str().unwrap().to_owned()));
        assert_eq!(answer.body["duplicate"], is_repeat, "{}", answer.text);
    }
    assert_eq!(pass(&server, "p", "", xml.as_str().unwrap()).expect(200)["duplicate"], true);
    assert_eq!(delivered(&server.folder.path().join("p/out")).len(), 1);
}

#[test]
fn the_outbound_pipeline_judges_a_functions_reply() {
    let server = serving("", &["probe"]);
    assert_has(
        &complaint(server.cli().args(["pipeline", "new", "outbound", "p", "--function", "probe.nothing"])),
        "no function",
    );
    let idoc = new(&server, &["outbound", "p", "--function", "probe.echo-string"]);
    post(&server, "p", "", idoc).expect(202);
    until("the reply is rejected", || steps(&server, "p")[2]["status"] == "retrying");
    assert_has(&printed(server.cli().args(["pipeline", "show", "p"])), "xml://MESSAGE/NO is missing");
}
