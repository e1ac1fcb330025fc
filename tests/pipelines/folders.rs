//! A watched folder: each file is taken once, never half-written, and not lost in a crash.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    path::PathBuf,
};

use serde_json::json;

use super::kit::*;
use crate::support::{Server, short::*, until};

/// A pipeline from the folder `in` to the folder `OUT`.
fn watching(server: &Server, settings: &str) -> (PathBuf, PathBuf) {
    let (inbox, out) = (server.folder.path().join("in"), folder_destination(server, "OUT"));
    fs::create_dir(&inbox).unwrap();
    let toml =
        format!("{settings}\nwatch = {{ path = {}, settle = \"0s\" }}\n{}", json!(inbox), delivering("deliver", "OUT"));
    save(server, "p", &toml).expect(200);
    (inbox, out)
}

#[test]
fn a_file_that_is_still_open_or_has_a_temporary_name_is_left() {
    let server = Server::start();
    let (inbox, out) = watching(&server, "");
    let mut open = File::create(inbox.join("slow.txt")).unwrap();
    open.write_all(b"first half, ").unwrap();
    ["upload.part", "upload.TMP", ".hidden"].into_iter().for_each(|name| fs::write(inbox.join(name), name).unwrap());
    symlink(server.data().join("admin.token"), inbox.join("link.txt")).unwrap();
    fs::write(inbox.join("später 東京.txt"), "whole").unwrap();
    until("the finished one has arrived", || !names(&out).is_empty());

    open.write_all(b"second half").unwrap();
    drop(open);
    until("both have gone", || {
        names(&out).len() == 2 && fs::read_dir(inbox.join(".taken-by-default.p")).unwrap().count() == 0
    });
    assert_eq!(delivered(&out), ["whole", "first half, second half"]);
    assert_eq!(names(&inbox), ["link.txt", "upload.TMP", "upload.part"]);
}

#[test]
fn a_file_that_cannot_enter_is_set_aside_with_the_cause() {
    let server = Server::start();
    let (inbox, out) = watching(&server, "order_by = \"json:/id\"");
    fs::write(inbox.join("bad.json"), "{}").unwrap();
    fs::write(inbox.join("good.json"), r#"{"id": 1}"#).unwrap();
    let rejected = inbox.join("rejected");
    until("both are dealt with", || names(&out).len() == 1 && rejected.exists() && names(&rejected).len() == 2);
    let [file, note] = &delivered(&rejected)[..] else { panic!() };
    assert_eq!(file, "{}");
    assert_has(note, "has no json:/id");
    assert_has(&server.items("log?level=error")[0]["message"].to_string(), "bad.json");
}

#[test]
fn a_missing_folder_is_shown_and_watched_again_once_it_is_back() {
    let server = Server::start();
    let (inbox, out) = watching(&server, "");
    let error = || server.get("pipelines/p").expect(200)["watch"]["error"].take();
    fs::remove_dir(&inbox).unwrap();
    until("it is missed", || error().is_string());
    fs::create_dir(&inbox).unwrap();
    fs::write(inbox.join("a"), "a").unwrap();
    until("it is back", || error().is_null() && names(&out).len() == 1);
}

#[test]
fn every_file_arrives_once_and_in_order_through_kills() {
    let mut server = Server::start();
    let (inbox, out) = watching(&server, "");
    let texts = Vec::from_iter((0..1200).map(|number| format!("{number:04}")));
    for batch in texts.chunks(200) {
        for text in batch {
            fs::write(inbox.join("next.tmp"), text).unwrap();
            fs::rename(inbox.join("next.tmp"), inbox.join(text)).unwrap();
        }
        let claimed = inbox.join(".taken-by-default.p");
        let left = fastrand::usize(..200);
        until("some are taken", || names(&inbox).is_empty() && claimed.exists() && names(&claimed).len() <= left);
        server.kill_and_restart();
    }
    until("all are taken", || names(&inbox.join(".taken-by-default.p")).is_empty());
    server.drained();
    assert_eq!(delivered(&out), texts);
}

#[test]
fn a_file_that_was_stored_but_not_deleted_is_not_taken_again() {
    let mut server = Server::start();
    let (inbox, out) = watching(&server, "");
    fs::write(inbox.join("a.txt"), "once").unwrap();
    let claimed = inbox.join(".taken-by-default.p");
    until("it has gone", || names(&out).len() == 1 && names(&claimed).is_empty());
    let tid = server.items("units")[0]["tid"].take();
    server.kill();
    fs::write(claimed.join(format!("{}.a.txt", tid.as_str().unwrap())), "once").unwrap();
    server.start_again();
    until("it has gone again", || names(&claimed).is_empty());
    server.drained();
    assert_eq!(delivered(&out), ["once"]);
}

#[test]
fn an_owner_watches_only_a_granted_folder_and_only_while_it_is_granted() {
    let server = Server::start();
    let [granted, secret] = ["granted", "secret"].map(|name| server.folder.path().join(name));
    [&granted, &secret].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    symlink(&secret, granted.join("way-out")).unwrap();
    let owner = tenant(&server, "acme", json!({}));
    owner.upload("probe");
    printed(server.cli().args(["tenant", "grant", "acme"]).arg(&granted));
    let watch = |path: &PathBuf| {
        save(&owner, "p", &format!("watch = {{ path = {} }}\n{}", json!(path), calling("a", "probe.shout")))
    };
    watch(&secret).refused(403, "folder_not_granted", "secret");
    watch(&granted.join("way-out")).refused(403, "folder_not_granted", "way-out");
    watch(&granted.join("../secret")).refused(400, "bad_request", "..");
    watch(&granted).expect(200);

    printed(server.cli().args(["tenant", "ungrant", "acme"]).arg(&granted));
    until("the grant is missed", || {
        owner.get("pipelines/p").expect(200)["watch"]["error"].to_string().contains("not granted")
    });
}

#[test]
fn files_that_a_full_quota_keeps_out_stay_in_sight_and_in_order() {
    let server = Server::start();
    let (inbox, out) = watching(&server, "");
    act(&server, "p", "deliver", "stop").expect(200);
    server.patch("tenants/default", json!({"max_backlog": 2, "suspended": true})).expect(200);
    ["a", "b", "c", "d"].into_iter().for_each(|name| fs::write(inbox.join(name), name).unwrap());
    server.patch("tenants/default", json!({"suspended": false})).expect(200);
    let error = || server.get("pipelines/p").expect(200)["watch"]["error"].to_string();
    until("the quota is named", || error().contains("max_backlog"));
    assert_eq!(names(&inbox), ["c", "d"]);
    act(&server, "p", "deliver", "start").expect(200);
    until("all have arrived", || names(&out).len() == 4);
    assert_eq!(delivered(&out), ["a", "b", "c", "d"]);
}
