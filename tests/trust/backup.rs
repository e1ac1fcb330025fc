//! A backup is one moment of a running system, and a restore gives all of it or nothing.

use std::{
    fs,
    io::Read,
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
};

use reqwest::Method;
use serde_json::json;

use super::{cli, cli_fails, mark, on_redb, read_files, restore, run, spoil, stop, trail};
use crate::support::{Api, Server, short::*, until};

fn path_of(server: &Server, file: &str) -> String {
    server.folder.path().join(file).display().to_string()
}

#[test]
fn a_backup_under_load_holds_all_that_was_acknowledged_and_no_half_of_a_unit() {
    let server = serving("checkpoint_after = \"32KiB\"", &["probe", "ledger"]);
    server.call("ledger.post", json!({"account": "a0", "amount": 1000}));
    let numbered = |n: u64| {
        let [from, to] = [n % 3, (n + 1) % 3].map(|account| format!("a{account}"));
        json!({"tid": n.to_string(), "queues": ["Q"], "calls": [
            {"function": "probe.record", "args": {"list": "Q", "n": n}},
            {"function": "ledger.transfer", "args": {"from": from, "to": to, "amount": 7}},
        ]})
    };
    let (api, acknowledged, is_over) = (Api::clone(&server), AtomicU64::new(0), AtomicBool::new(false));
    let least = thread::scope(|scope| {
        scope.spawn(|| {
            for first in (1..).step_by(10).take_while(|_| !is_over.load(Relaxed)) {
                assert!(api.submit((first..first + 10).map(numbered)).status < 300);
                acknowledged.store(first + 9, Relaxed);
            }
        });
        let least = [1, 2, 3].map(|round| {
            let goal = acknowledged.load(Relaxed) + 100;
            until("more is acknowledged", || acknowledged.load(Relaxed) >= goal);
            let least = acknowledged.load(Relaxed);
            (least, server.cli().args(["backup", &format!("{round}.backup")]).output().unwrap())
        });
        is_over.store(true, Relaxed);
        least
    });
    let mut copy = Server::start();
    for (round, (least, output)) in (1..).zip(least) {
        assert!(output.status.success(), "{output:?}");
        restore(&mut copy, &format!("{} --replace", path_of(&server, &format!("{round}.backup"))));
        cli(&copy, "tenant resume default");
        copy.drained();
        let counter = row(&copy, "counters", "Q");
        let count = counter["count"].as_u64().unwrap();
        assert!(count >= least && count.is_multiple_of(10), "{count} of at least {least}");
        assert_eq!(counter, json!({"last": count, "count": count, "disorder": 0}));
        let balances = copy.items("tables/accounts").into_iter().map(|row| row["value"]["balance"].as_i64().unwrap());
        assert_eq!(balances.sum::<i64>(), 1000);
        assert_eq!(copy.submit([numbered(least)]).expect(200)["units"][0]["duplicate"], true);
    }
}

#[test]
fn a_restored_tenant_says_why_it_stands_still_and_can_be_prepared_before_it_is_resumed() {
    let mut server = Server::on_redb("name = 'plant'");
    server.upload("probe");
    let acme = tenant(&server, "acme", json!({"max_backlog": 77}));
    acme.upload("probe");
    run(&acme, [mark("done")]);
    acme.post("queues/inbound/Q/lock", json!({})).expect(200);
    acme.submit([mark("unwanted"), mark("waiting")]).expect(202);
    assert_has(&cli(&server, "backup all"), "acme");
    assert_eq!(fs::metadata(path_of(&server, "all")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&cli(&server, "check all"), "The backup is whole");

    // The machine is lost.
    server.kill();
    fs::remove_dir_all(server.data()).unwrap();
    let why = "restored from a backup of `plant`";
    assert_has(&cli(&server, "restore all"), why);
    server.start_again();

    acme.get("usage").refused(403, "tenant_suspended", why);
    assert_eq!(server.get("tenants/acme").expect(200)["max_backlog"], 77, "the old admin token still works");
    assert_has(&cli(&server, "tenant show acme"), why);
    assert_has(&cli(&server, "--tenant acme log"), why);
    cli(&server, "--tenant acme queue unlock Q");
    cli(&server, "tenant resume default");
    server.call("probe.shout", json!({"text": "any unit that could run has now had the chance"}));
    cli(&server, "--tenant acme unit discard unwanted --reason done-by-hand");
    assert!(!cli(&server, "tenant resume acme").contains(why));
    acme.drained();
    assert_eq!(trail(&acme), json!(["done", "waiting"]));
}

#[test]
fn one_tenant_is_put_back_only_when_asked_and_the_others_and_its_revocations_stay() {
    let mut server = serving("", &["probe"]);
    let acme = tenant(&server, "acme", json!({}));
    let leaver = acme.post("tokens", json!({"principal": "leaver", "role": "owner"})).expect(201);
    acme.upload("probe");
    [&acme, &*server].into_iter().for_each(|api| run(api, [mark("1")]));
    cli(&server, "backup all");
    assert!(!cli(&server, "backup one --tenant acme").contains("default"));
    assert_has(&cli_fails(&server, "backup one --tenant nobody"), "no tenant `nobody`");
    [&acme, &*server].into_iter().for_each(|api| run(api, [mark("2")]));
    acme.delete(&format!("tokens/{}", leaver["id"].as_str().unwrap())).expect(200);

    cli_fails(&server, "restore one --replace");
    stop(&mut server);
    assert_has(&cli_fails(&server, "restore one"), "--replace");
    assert_has(&cli_fails(&server, "restore one --tenant default --replace"), "no tenant `default`");
    server.start_again();
    assert_eq!(trail(&acme), json!(["1", "2"]));

    restore(&mut server, "all --tenant acme --replace");
    run(&server, [mark("3")]);
    cli(&server, "tenant resume acme");
    assert_eq!([trail(&acme), trail(&server)], [json!(["1"]), json!(["1", "2", "3"])]);
    acme.with_token(leaver["token"].as_str().unwrap()).get("usage").expect(401);

    let mut other = Server::start();
    let resident = tenant(&other, "resident", json!({}));
    restore(&mut other, &path_of(&server, "one"));
    cli(&other, "tenant resume acme");
    assert_eq!(trail(&other.with_token(&acme.token)), json!(["1"]));
    resident.get("usage").expect(200);
    other.with_token(&server.token).get("usage").expect(401);
}

#[test]
fn a_backup_that_is_cut_or_changed_anywhere_is_refused_before_a_store_is_made() {
    let server = Server::start();
    tenant(&server, "acme", json!({}));
    cli(&server, "backup whole");
    let whole = fs::read(path_of(&server, "whole")).unwrap();
    let verify = |bytes: &[u8]| tidegate::node::backup::verify(bytes).map(|summary| summary.tenants.len()).ok();
    assert_eq!(verify(&whole), Some(2));
    let changed = |place: usize| [&whole[..place], &[whole[place] ^ (1 << (place % 8))], &whole[place + 1..]].concat();
    for place in 0..whole.len() {
        assert_eq!([verify(&whole[..place]), verify(&changed(place))], [None; 2], "at byte {place}");
    }
    let bad = [
        (whole[..whole.len() - 25].to_vec(), "cut short"),
        (changed(whole.len() / 2), "damaged between bytes"),
        (whole.repeat(2), "goes on after its end"),
        (b"name = 'plant'".into(), "no backup"),
    ];
    for (bytes, words) in bad {
        fs::write(path_of(&server, "bad"), bytes).unwrap();
        assert_has(&cli_fails(&server, "restore bad --data new"), words);
        assert_has(&cli_fails(&server, "check bad"), words);
    }
    assert!(!server.folder.path().join("new").exists());
    assert_has(&cli_fails(&server, "backup bad"), "no backup file");
}

#[test]
fn a_restore_that_breaks_off_leaves_the_store_as_it_was() {
    use tidegate::node::{
        Offline,
        backup::{Plan, restore, verify},
    };
    let mut server = Server::on_redb("");
    let tenants = [Api::clone(&server), tenant(&server, "last", json!({}))];
    for api in &tenants {
        api.upload("probe");
        run(api, [mark("1")]);
    }
    cli(&server, "backup all");
    tenants.iter().for_each(|api| run(api, [mark("2")]));
    stop(&mut server);
    let whole = fs::read(path_of(&server, "all")).unwrap();
    let plan = Plan::new(&verify(&whole[..]).unwrap(), None, true).unwrap();
    let offline = Offline::open(&tidegate::node::Config { data: server.data(), ..Default::default() }).unwrap();
    assert!(restore(&offline.store, &plan, &whole[..whole.len() - 1]).is_err());
    drop(offline);
    server.start_again();
    tenants.iter().for_each(|api| assert_eq!(trail(api), json!(["1", "2"])));
    assert_eq!(tenant(&server, "next", json!({})).items("units").len(), 0);
}

#[test]
fn a_backup_that_meets_damage_says_so_and_leaves_the_older_one() {
    let mut server = on_redb(&["probe"]);
    fs::create_dir(path_of(&server, "backups")).unwrap();
    server.call("probe.put", json!({"table": "t", "key": "k", "value": "pay 100"}));
    cli(&server, "backup backups/nightly");
    let before = read_files(&server.folder.path().join("backups"));
    stop(&mut server);
    spoil(&server, "pay 100");
    server.start_again();
    assert_has(&cli_fails(&server, "backup backups/nightly"), "the tenant `default`: the store is damaged");
    assert!(before == read_files(&server.folder.path().join("backups")));
    assert!(server.request(Method::GET, "backup").send().unwrap().bytes().is_err(), "nor does curl take it as whole");
}

#[test]
fn a_client_that_reads_slowly_holds_up_no_unit_and_gets_the_moment_at_which_it_asked() {
    let server = serving("checkpoint_after = \"1MiB\"", &["probe"]);
    let put = |key: u32, letter: &str| {
        let args = json!({"table": "t", "key": key.to_string(), "value": letter.repeat(1 << 20)});
        unit("", &["Q"], "probe.put", args)
    };
    (0..12).for_each(|key| run(&server, [put(key, "<")]));
    let mut answer = server.request(Method::GET, "backup").send().unwrap();
    let mut bytes = vec![0; 100];
    answer.read_exact(&mut bytes).unwrap();
    (0..12).for_each(|key| run(&server, [put(key, ">")]));
    server.post("system/checkpoint", json!({})).expect(200);
    answer.read_to_end(&mut bytes).unwrap();
    tidegate::node::backup::verify(&bytes[..]).unwrap();
    let holds = |letter: &str| memchr::memmem::find_iter(&bytes, &letter.repeat(1 << 20)).count();
    assert_eq!([holds("<"), holds(">")], [24, 0], "each value is in its row and in its unit's history");
}
