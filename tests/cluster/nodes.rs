//! Several nodes as one system: where tenants go, and that it does not matter which node is asked.

use std::fs;

use rcgen::{CertificateParams, KeyPair};
use reqwest::Method;
use serde_json::json;

use super::kit::{CALM, Cluster, postgres, tenants};
use crate::{
    serving::authority,
    support::{Answer, Api, Server, short::*, until},
};

#[test]
fn tenants_spread_over_joining_nodes_and_any_node_serves_any_of_them() {
    let mut cluster = Cluster::start(1, CALM);
    let names = ["a", "b", "c", "d", "e"];
    let tokens = names.map(|name| tenant(&cluster.nodes[0], name, json!({})).token);
    for (name, token) in names.iter().zip(&tokens) {
        cluster.nodes[0].with_token(token).put(&format!("registrations/{name}"), json!({})).expect(200);
    }
    cluster.add_node();
    cluster.spread(&[3, 3]);
    cluster.add_node();
    let view = cluster.spread(&[2, 2, 2]);
    assert_eq!((&view["store"], &view["unassigned"]), (&json!("postgresql"), &json!([])));
    for (name, token) in names.iter().zip(&tokens) {
        for api in cluster.at_each(token) {
            api.get(&format!("registrations/{name}")).expect(200);
            api.get("registrations/other").expect(404);
        }
    }

    let shown_in_metrics = |api: &Api| {
        let text = api.get("../metrics").text;
        Vec::from_iter(names.into_iter().chain(["default"]).filter(|name| text.contains(&format!("tenant=\"{name}\""))))
    };
    for node in &cluster.nodes {
        let listed = view["nodes"].as_array().unwrap().iter().find(|listed| listed["url"] == node.url).unwrap();
        let mut shown = shown_in_metrics(node);
        shown.sort_unstable();
        assert_eq!(shown, tenants(listed));
        assert_eq!(shown_in_metrics(&node.with_token(&tokens[0])), ["a"]);
    }

    let last = &cluster.nodes[2];
    assert!(!last.data().join("admin.token").exists() && !last.data().join("store").exists());
    let shown = printed(last.cli().args(["cluster", "--token", &last.token]));
    for node in view["nodes"].as_array().unwrap() {
        let line = shown.lines().find(|line| line.contains(node["url"].as_str().unwrap())).unwrap();
        assert!(line.contains("active") && line.ends_with(&tenants(node).join(", ")), "{shown}");
    }
    last.with_token(&tokens[0]).get("cluster").expect(403);
}

#[test]
fn a_lone_server_on_redb_shows_itself_as_the_only_node() {
    let server = Server::on_redb("");
    let view = server.get("cluster").expect(200);
    assert_eq!((&view["store"], &view["nodes"][0]["url"]), (&json!("redb"), &json!(server.url)));
    assert_eq!(tenants(&view["nodes"][0]), ["default"]);
}

#[test]
fn tenants_and_tokens_hold_on_every_node_as_soon_as_one_has_answered() {
    let cluster = Cluster::start(3, CALM);
    for round in 0..6 {
        let [first, second, third] = [0, 1, 2].map(|offset| &cluster.nodes[(round + offset) % 3]);
        let name = format!("t{round}");
        let owner = second.with_token(&tenant(first, &name, json!({})).token);
        let made = owner.post("tokens", json!({"principal": "p", "role": "viewer"})).expect(201);
        let viewers = cluster.at_each(made["token"].as_str().unwrap());
        let all_get = |status| viewers.iter().for_each(|viewer| drop(viewer.get("usage").expect(status)));
        all_get(200);
        for (suspended, status) in [(true, 403), (false, 200)] {
            third.patch(&format!("tenants/{name}"), json!({"suspended": suspended})).expect(200);
            all_get(status);
        }
        third.with_token(&owner.token).delete(&format!("tokens/{}", made["id"].as_str().unwrap())).expect(200);
        all_get(401);
    }
    let admin = cluster.nodes[1].post("tokens", json!({"principal": "p", "role": "admin"})).expect(201);
    let admins = cluster.at_each(admin["token"].as_str().unwrap());
    admins.iter().for_each(|admin| assert_eq!(admin.items("tenants").len(), 7));
    cluster.nodes[2].delete(&format!("tokens/{}", admin["id"].as_str().unwrap())).expect(200);
    admins.iter().for_each(|admin| drop(admin.get("cluster").expect(401)));
}

#[test]
fn a_tenant_of_another_node_takes_and_gives_large_bodies_and_is_erased_when_deleted() {
    let cluster = Cluster::start(2, CALM);
    let token = cluster.tenant("far");
    cluster.spread(&[1, 1]);
    let near = &cluster.nodes[1 - cluster.owner("far")];
    let (api, value) = (near.with_token(&token), "0123456789".repeat(900_000));
    api.call("probe.put", json!({"table": "t", "key": "k", "value": value}));
    let checkpoint = near.json(Method::POST, "system/checkpoint", &json!({})).header("tidegate-tenant", "far");
    Answer::of(checkpoint).expect(200);
    assert!(api.get("tables/t/k").text == value);

    let rows = "SELECT count(*) FROM (SELECT partition FROM pages UNION ALL SELECT partition FROM journal
                UNION ALL SELECT partition FROM large_values) all_rows WHERE partition = 2";
    assert_ne!(cluster.postgres.sql(rows), "0");
    near.delete("tenants/far").expect(200);
    assert_has(&near.get("log?audit=true").text, "deleted the tenant far");
    until("it is erased", || cluster.postgres.sql(rows) == "0");
    cluster.at_each(&token).iter().for_each(|api| drop(api.get("usage").expect(401)));
    tenant(near, "far", json!({})).get("tables/t/k").expect(404);
}

#[test]
fn nodes_reach_each_other_over_tls_with_a_private_ca() {
    let (postgres, ca, key, files) =
        (postgres(""), authority(), KeyPair::generate().unwrap(), tempfile::tempdir().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
    let mut config = String::from(CALM);
    for (name, pem) in [("cluster_ca", ca.pem()), ("tls_cert", certificate.pem()), ("tls_key", key.serialize_pem())] {
        fs::write(files.path().join(name), pem).unwrap();
        config += &format!("{name} = {:?}\n", files.path().join(name));
    }
    let owner = Server::on(Some(postgres.url()), &config, None);
    let other = Server::on(Some(postgres.url()), &config, Some(&owner.token));
    let mut list = other.cli();
    list.args(["registration", "list", "--token", &owner.token, "--ca"]).arg(files.path().join("cluster_ca"));
    assert_has(&printed(&mut list), "*");
    assert!(!other.log().contains("took over"));
}

#[test]
fn a_node_that_others_could_not_reach_safely_or_that_names_another_system_is_refused() {
    let cluster = Cluster::start(1, CALM);
    let serve = |args: &[&str]| {
        complaint(cluster.nodes[0].cli().args(["serve", "--data", "second", "--listen", "127.0.0.1:0"]).args(args))
    };
    assert_has(&serve(&["--advertise", "http://node.invalid:7420"]), "in the clear");
    assert_has(&serve(&["--advertise", "http://0.0.0.0:7420", "--behind-proxy"]), "give --advertise");
    assert_has(&serve(&["--advertise", "node:7420"]), "takes a URL");
    assert_has(&serve(&["--name", "OTHER"]), "give every node the same `name`");
    assert_has(&serve(&["--lease", "10ms"]), "`lease` must be");
    cluster.spread(&[1]);
}

#[test]
fn a_backlog_that_is_only_in_postgresql_costs_no_round_trip_for_each_unit() {
    const UNITS: usize = 4000;
    let mut cluster = Cluster::start(1, CALM);
    let (node, proxy) = (&mut cluster.nodes[0], &cluster.proxies[0]);
    node.upload("probe");
    node.post("queues/inbound/*/lock", json!({})).expect(200);
    let units = || {
        let posting = |n: usize| {
            let (queue, tid) = (format!("Q{}", n % 20), format!("{:032x}", fastrand::u128(..)));
            unit(&tid, &[&queue], "probe.record", json!({"list": queue, "n": n / 20 + 1}))
        };
        (0..UNITS).map(posting)
    };
    node.submit(units()).expect(202);
    assert!(node.terminate().success());
    node.start_again();

    let before = proxy.reads();
    node.submit(units().map(|unit| with(unit, "queues", json!(["LATER"]))).map(|unit| with(unit, "hold", true)))
        .expect(202);
    let for_new_tids = proxy.reads() - before;
    node.post("queues/inbound/*/unlock", json!({})).expect(200);
    until("the backlog has run", || node.get("usage").expect(200)["backlog"] == UNITS);
    let for_the_backlog = proxy.reads() - before - for_new_tids;
    assert_eq!(row(node, "counters", "Q7"), json!({"last": UNITS / 20, "count": UNITS / 20, "disorder": 0}));
    println!("{for_new_tids} reads for new TIDs, {for_the_backlog} for the backlog");
    assert!((1..UNITS / 100).contains(&for_new_tids), "{for_new_tids}");
    assert!((1..UNITS / 20).contains(&for_the_backlog), "{for_the_backlog}");
}
