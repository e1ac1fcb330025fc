//! Backup and restore are the way from redb to PostgreSQL and back.

use serde_json::json;

use super::{cli, cli_fails, mark, on_redb, restore, run, stop, trail};
use crate::{
    cluster::kit::{CALM, Cluster},
    support::short::*,
};

#[test]
fn a_system_moves_from_redb_to_a_cluster_and_back() {
    let mut single = on_redb(&["probe"]);
    let acme = tenant(&single, "acme", json!({}));
    acme.upload("probe");
    for api in [&*single, &acme] {
        run(api, [mark("1")]);
        api.submit([with(mark("2"), "hold", true)]).expect(202);
    }
    let file = single.folder.path().join("backup").display().to_string();
    cli(&single, &format!("backup {file}"));

    let mut cluster = Cluster::start(1, CALM);
    let first = &mut cluster.nodes[0];
    let line = format!("restore {file} --replace --data elsewhere");
    assert_has(&cli_fails(first, &line), "TIDEGATE_STORE");
    let store = first.cli().get_envs().find(|(name, _)| *name == "TIDEGATE_STORE").unwrap().1.unwrap().to_owned();
    assert_has(
        &complaint(first.cli().env_remove("TIDEGATE_STORE").args(line.split(' ')).arg("--store").arg(store)),
        "node",
    );
    restore(first, &format!("{file} --replace"));
    cluster.add_node();
    cluster.spread(&[1, 1]);
    for (name, token) in [("default", &single.token), ("acme", &acme.token)] {
        cli(&cluster.nodes[0], &format!("tenant resume {name}"));
        let api = cluster.nodes[1].with_token(token);
        api.post("units/2/release", json!({})).expect(200);
        run(&api, [mark("1"), mark("3")]);
    }
    // Each node has one of the tenants, and either copies both.
    assert_has(&cli(&cluster.nodes[0], "check"), "The store is sound");
    cli(&cluster.nodes[0], &format!("backup {file}"));

    stop(&mut single);
    std::fs::remove_dir_all(single.data()).unwrap();
    cli(&single, &format!("restore {file}"));
    single.start_again();
    for (name, api) in [("default", &*single), ("acme", &acme)] {
        cli(&single, &format!("tenant resume {name}"));
        run(api, [mark("3"), mark("4")]);
        assert_eq!(trail(api), json!(["1", "2", "3", "4"]));
    }
}
