//! What the kinds share: checks of their settings, secrets, grants and the command line.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::{deliver, delivering_to, endpoint::Endpoint, file::names, mail, parcel, set, sit_out_outage};
use crate::{
    qrfc::kit::{Document, Watch},
    support::{
        Server,
        short::{assert_has, complaint, printed, tenant},
    },
};

#[test]
fn a_bad_setting_or_unit_is_refused_by_name() {
    let (server, nobody) = (Server::start(), Endpoint::down("http"));
    let http = |settings| json!({"kind": "http", "url": nobody.url}).with(settings);
    let file = |settings| json!({"kind": "file", "path": server.folder.path()}).with(settings);
    let mail = |settings| mail::to(&nobody).with(json!({"url": nobody.url.replace("http", "smtp")})).with(settings);
    for (settings, words) in [
        (json!({"kind": "ftp"}), "ftp"),
        (json!({"kind": "http"}), "`url`"),
        (json!({"kind": "pull", "url": nobody.url}), "`kind` is `pull`"),
        (http(json!({"url": nobody.url.replace("//", "//ann:pw@")})), "credentials go in"),
        (http(json!({"method": "a b"})), "`method`"),
        (http(json!({"method": "trace"})), "TRACE"),
        (http(json!({"headers": {"X": "a\r\nY: b"}})), "value of a header"),
        (http(json!({"headers": {"Idempotency-Key": "a"}})), "set by Tidegate"),
        (http(json!({"commit_on": [42]})), "`commit_on`"),
        (http(json!({"ca": "none"})), "no PEM certificate"),
        (file(json!({"commit_on": [402]})), "of the kind `http`"),
        (file(json!({"path": "out"})), "absolute"),
        (file(json!({"path": server.folder.path().join("../x")})), "`..`"),
        (file(json!({"extension": "/x"})), "`extension`"),
        (file(json!({"encoding": "klingon"})), "klingon"),
        (mail(json!({"url": nobody.url})), "smtp://"),
        (mail(json!({"to": []})), "`to`"),
        (mail(json!({"to": "a@example.com\r\nBcc: b@example.com"})), "no mail address"),
        (mail(json!({"subject": "a\r\nBcc: b@example.com"})), "`subject`"),
        (mail(json!({"username": "ann"})), "`password`"),
    ] {
        server.put("destinations/T", settings).refused(400, "bad_request", words);
    }
    assert_eq!(server.items("destinations"), [Value::Null; 0]);

    set(&server, json!({"kind": "pull"}));
    let call = json!({"function": "note"});
    for fields in [json!({"calls": [call, call]}), json!({"inbound_queues": ["Q"]})] {
        server.submit([parcel("1", json!({})).with(fields)]).refused(400, "bad_request", "exactly one call");
    }
    server.commit([parcel("1", json!({}))]);
    server.put("destinations/T", file(json!({}))).refused(409, "in_use", "`kind`");
}

#[test]
fn secrets_are_never_shown_and_stay_only_with_their_address() {
    let endpoint = Endpoint::up("http");
    let public = json!({"kind": "http", "url": endpoint.url});
    let secrets = json!({"token": "hush-token", "headers": {"X-Key": "hush-key"}});
    let mut server = delivering_to(public.clone().with(secrets.clone()));
    let sent = |server: &Server, tid: &str| {
        deliver(server, parcel(tid, json!({})));
        json!(["authorization", "x-key"].map(|name| endpoint.last()["headers"][name].clone()))
    };
    set(&server, public).has(json!({"has_token": true, "header_names": ["X-Key"]}));
    server.kill_and_restart();
    assert_eq!(sent(&server, "kept"), json!(["Bearer hush-token", "hush-key"]));

    let relay = Endpoint::down("smtp");
    let login = mail::to(&relay).with(json!({"username": "ann"}));
    server.put("destinations/M", login.clone().with(json!({"password": "hush-password"}))).expect(200);
    server.put("destinations/M", login).expect(200).has(json!({"has_password": true}));
    let shown = ["destinations", "destinations/T", "destinations/M", "log", "units/kept"].map(|path| server.show(path));
    assert!(!format!("{shown:?}{}", server.log()).contains("hush"), "{shown:?}");
    let moved = json!({"url": relay.url.replace("smtp", "smtps")});
    server.patch("destinations/M", moved).refused(400, "bad_request", "`password`");

    server.patch("destinations/T", json!({"token": null})).expect(200);
    assert_eq!(sent(&server, "taken away"), json!([null, "hush-key"]));
    server.patch("destinations/T", secrets).expect(200);
    server.patch("destinations/T", json!({"url": format!("{}/other", endpoint.url)})).expect(200);
    assert_eq!(sent(&server, "moved"), json!([null, null]));
}

#[test]
fn an_owner_reaches_a_host_only_while_it_is_granted() {
    let (server, web, relay) = (Server::start(), Endpoint::up("http"), Endpoint::up("smtp"));
    let owner = tenant(&server, "acme", json!({}));
    let grant = |hosts: Value| server.patch("tenants/acme", json!({"hosts": hosts})).expect(200);
    for (endpoint, settings) in [(&web, json!({"kind": "http", "url": web.url})), (&relay, mail::to(&relay))] {
        owner.put("destinations/T", settings.clone()).refused(403, "host_not_granted", &endpoint.address());
        grant(json!([endpoint.address()]));
        set(&owner, settings);
        deliver(&owner, parcel(&format!("before {}", endpoint.url), json!({})));
        grant(json!([]));
        owner.commit([parcel(&format!("after {}", endpoint.url), json!({}))]);
        sit_out_outage(&owner, "not granted");
        owner.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "not granted");
        assert_eq!(endpoint.arrivals().len(), 1);
        grant(json!([endpoint.address()]));
        owner.drained();
        assert_eq!(endpoint.arrivals().len(), 2);
    }
}

#[test]
fn an_owner_writes_only_below_a_granted_folder_wherever_links_lead() {
    let (server, scratch) = (Server::start(), tempfile::tempdir().unwrap());
    let [granted, inside, outside] = ["acme", "acme/out", "acme-other"].map(|name| scratch.path().join(name));
    [&granted, &inside, &outside].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let owner = tenant(&server, "acme", json!({"folders": [granted]}));
    let (link, at) = (granted.join("link"), |path| json!({"kind": "file", "path": path}));
    symlink(&outside, &link).unwrap();
    for path in [&outside, &link, &outside.join("missing")] {
        owner.put("destinations/T", at(path.clone())).refused(403, "folder_not_granted", "acme");
    }
    let lead_to = |folder| fs::remove_file(&link).and_then(|()| symlink(folder, &link)).unwrap();
    lead_to(&inside);
    set(&owner, at(link.clone()));
    deliver(&owner, parcel("1", json!({})));
    lead_to(&outside);
    owner.commit([parcel("2", json!({}))]);
    sit_out_outage(&owner, "not granted");
    lead_to(&inside);
    owner.drained();
    assert_eq!((names(&inside).len(), names(&outside).len()), (2, 0));

    // What the admin sets needs no grant, until the owner moves it.
    let by_admin = server.json(reqwest::Method::PUT, "destinations/T", &at(outside.clone()));
    crate::support::Answer::of(by_admin.header("tidegate-tenant", "acme")).expect(200);
    owner.patch("destinations/T", json!({"extension": "dat"})).expect(200);
    deliver(&owner, parcel("3", json!({}))).has(json!({"status": "delivered"}));
    owner.patch("destinations/T", json!({"path": scratch.path()})).refused(403, "folder_not_granted", "folder");
}

#[test]
fn the_command_line_sets_tests_and_uses_each_kind() {
    let (server, web, mut relay) = (Server::start(), Endpoint::up("http"), Endpoint::up("smtp"));
    let folder = tempfile::tempdir().unwrap();
    let run = |args: &[&str]| printed(server.cli().args(args));
    fs::write(server.folder.path().join("token"), "\u{feff}sesame\r\n").unwrap();
    let (url, path) = (format!("url={}/private", web.url), format!("path={}", folder.path().display()));
    let mail = format!("url={}", relay.url);
    let kinds: [(&str, &[&str], &str); 4] = [
        ("http", &[&url, "token=@token", r#"headers={"X-Key": "1"}"#, "commit_on=[402]"], "OPTIONS with 200"),
        ("file", &[&path, "extension=001"], "can be written to"),
        ("mail", &[&mail, "from=a@example.com", "to=b@example.com", "subject=2027", "attachment=1"], "mail.test"),
        ("pull", &[], "consumer"),
    ];
    for (kind, settings, finding) in kinds {
        assert_has(&run(&[&["destination", "set", kind, &format!("kind={kind}")], settings].concat()), kind);
        assert_has(&run(&["destination", "test", kind]), finding);
        run(&["call", "note", "<a/>", "--raw", "--destination", kind, "--tid", kind, "--wait", "0"]);
    }
    ["http", "file", "mail"].iter().for_each(|tid| drop(server.becomes(tid, "delivered")));
    web.last().has(json!({"body": "<a/>", "headers": {"x-key": "1", "content-type": "application/xml"}}));
    relay.last().has(json!({"headers": {"subject": "2027"}}));
    assert!(names(folder.path())[0].ends_with("-file.001"));
    assert_has(&run(&["destination", "list"]), &web.url);
    relay.stop();
    assert_has(&complaint(server.cli().args(["destination", "test", "mail"])), "refused");
}
