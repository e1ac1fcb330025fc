//! Three nodes under load, at the default lease, while a node, the database or a connection between them fails.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    sync::atomic::Ordering::SeqCst,
    time::Instant,
};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::Value;

use super::{
    kit::{CALM, Cluster},
    load::{Load, Producer},
    proxy::Mishap,
};
use crate::support::{Answer, Api, Server, eventually, until};

fn has_code(folder: PathBuf) -> bool {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|file| file.path().extension().is_some_and(|end| end == "cwasm"))
}

/// With the index of the node that has the tenant `a`. Checkpoints are frequent, so that faults meet them too.
fn three_nodes() -> (Cluster, Load, usize) {
    let cluster = Cluster::start(3, "checkpoint_after = \"32KiB\"");
    let load = Load::new(&cluster, &["a", "b"]);
    cluster.spread(&[1, 1, 1]);
    let compiled =
        |node: &Server| ["2", "3"].map(|tenant| node.data().join("cache").join(tenant)).into_iter().all(has_code);
    until("every node has compiled both tenants' modules", || cluster.nodes.iter().all(compiled));
    let owner = cluster.owner("a");
    (cluster, load, owner)
}

#[test]
fn the_tenants_of_a_killed_node_go_on_elsewhere() {
    let (mut cluster, load, owner) = three_nodes();
    load.during(Producer::insist, || {
        cluster.nodes[owner].kill();
        load.is_served_again_in_time(Instant::now());
        cluster.nodes[owner].start_again();
        cluster.spread(&[1, 1, 1]);
    });
}

/// A read that waits in the frozen node's socket is the first thing that it sees, and must not get its old state.
fn thaw_and_read(cluster: &Cluster, load: &Load, frozen: usize) {
    load.goes_on(3);
    let (Producer { apis, queue, acknowledged, .. }, node) = (&load.producers[0], &cluster.nodes[frozen]);
    let (has_run, mut answer) = (acknowledged.load(SeqCst), String::new());
    let mut socket = TcpStream::connect(node.url.trim_start_matches("http://")).unwrap();
    let headers = format!("authorization: Bearer {}\r\nconnection: close\r\n\r\n", apis[0].token);
    write!(socket, "GET /v1/tables/counters/{queue} HTTP/1.1\r\n{headers}").unwrap();
    node.signal(Signal::CONT);
    socket.read_to_string(&mut answer).unwrap();
    let body: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert!(body["status"] == 503 || body["count"].as_u64().unwrap() >= has_run, "{has_run} have run: {answer}");
    cluster.spread(&[1, 1, 1]);
}

#[test]
fn a_node_that_is_frozen_past_its_lease_serves_nothing_stale_when_it_thaws() {
    let (cluster, load, owner) = three_nodes();
    load.during(Producer::insist, || {
        cluster.nodes[owner].signal(Signal::STOP);
        load.is_served_again_in_time(Instant::now());
        thaw_and_read(&cluster, &load, owner);
    });
}

#[test]
fn a_node_that_is_frozen_inside_a_transaction_holds_up_no_other() {
    let (cluster, load, owner) = three_nodes();
    let open = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tidegate journal'
                AND backend_xid IS NOT NULL AND wait_event = 'ClientRead' AND xact_start < now() - interval '0.5s'";
    load.during(Producer::insist, || {
        cluster.proxies[owner].spoil_next_commit(Mishap::Stall);
        cluster.nodes[owner].signal(Signal::STOP);
        let fault = Instant::now();
        until("its transaction is seen to be open", || cluster.postgres.sql(open) == "1");
        load.is_served_again_in_time(fault);
        thaw_and_read(&cluster, &load, owner);
    });
}

#[test]
fn the_nodes_come_back_by_themselves_after_a_crash_of_postgresql() {
    let (mut cluster, load, _) = three_nodes();
    load.during(Producer::insist, || {
        cluster.postgres.start_again("").unwrap();
        load.is_served_again_in_time(Instant::now());
        cluster.spread(&[1, 1, 1]);
    });
}

#[test]
fn a_connection_that_is_cut_during_a_commit_loses_and_repeats_nothing() {
    let (cluster, load, _) = three_nodes();
    load.during(Producer::insist, || {
        for mishap in [Mishap::CutAfter, Mishap::CutBefore] {
            cluster.proxies[cluster.owner("a")].spoil_next_commit(mishap);
            load.is_served_again_in_time(Instant::now());
            cluster.spread(&[1, 1, 1]);
        }
    });
}

#[test]
fn a_rolling_restart_fails_no_request() {
    let mut cluster = Cluster::start(3, CALM);
    let load = Load::new(&cluster, &["a", "b"]);
    // As a load balancer does. Each unit is sent once.
    let to_a_healthy_node = |producer: &Producer, n: u64| {
        let mut nodes = producer.apis.iter().cycle().skip(n as usize % 3);
        let is_healthy = |api: &&Api| {
            Answer::try_from(api.request(Method::GET, "../healthz")).is_some_and(|answer| answer.status == 200)
        };
        let api = eventually("a node is healthy", || nodes.next().filter(is_healthy));
        let answer = Answer::of(producer.request(api, n));
        assert!([200, 202].contains(&answer.status), "{answer:?}");
    };
    load.during(to_a_healthy_node, || {
        for index in 0..3 {
            assert!(cluster.nodes[index].terminate().success());
            assert!(cluster.nodes[index].log().contains("handed over the tenant"));
            load.goes_on(5);
            cluster.nodes[index].start_again();
            cluster.spread(&[1, 1, 1]);
        }
    });
}
