//! Who may do what: every route against every kind of token, and the limits of a caller's.

use std::{fs, os::unix::fs::PermissionsExt};

use reqwest::Method;
use serde_json::json;

use crate::support::{Answer, Api, Server, short::*};

/// Written apart from the server's own table. The first line that fits counts; `*` ends a prefix.
const WHO_MAY: &[(&str, &str, &str)] = &[
    ("GET", "/v1/units /v1/units/{tid} /v1/pipelines/{name}/documents/{tid}", "caller viewer operator owner"),
    ("POST", "/v1/call/{function} /v1/units /v1/exchange", "caller operator owner"),
    ("POST", "/v1/units/{tid}/confirm /v1/bulk/units/confirm", "caller operator owner"),
    ("GET", "/v1/tenants/{tenant} /v1/tenants/{tenant}/usage", "viewer operator owner"),
    ("GET POST PATCH DELETE", "/v1/tenants* /v1/system*", ""),
    ("GET POST", "/v1/cluster* /v1/backup* /v1/restore*", ""),
    ("GET", "/v1/whoami /v1/openapi.json", "caller viewer operator owner"),
    ("GET", "/v1/overview* /metrics /v1/pipelines* /v1/timers*", "viewer operator owner"),
    ("POST", "/v1/pipelines/{name}/documents", "caller operator owner"),
    ("PUT DELETE", "/v1/pipelines/{name} /v1/timers/{name}", "owner"),
    ("POST", "/v1/pipelines/* /v1/timers/*", "operator owner"),
    ("GET POST DELETE", "/v1/tokens*", "owner"),
    ("GET", "/v1/units/{tid}/remote /v1/queues/* /v1/locks /v1/registrations*", "viewer operator owner"),
    ("GET", "/v1/modules* /v1/tables* /v1/log /v1/settings /v1/usage", "viewer operator owner"),
    ("GET", "/v1/destinations* /v1/senders", "viewer operator owner"),
    ("PUT PATCH DELETE", "/v1/modules/{name} /v1/destinations/{name} /v1/settings", "owner"),
    ("POST", "/v1/units/{tid}/* /v1/bulk/* /v1/queues/* /v1/destinations/* /v1/senders/*", "operator owner"),
    ("PUT PATCH DELETE POST", "/v1/registrations/*", "operator owner"),
];

fn who_may(method: &Method, path: &str) -> &'static str {
    let fits = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == path, |stem| path.starts_with(stem));
    let line =
        WHO_MAY.iter().find(|(methods, paths, _)| methods.contains(method.as_str()) && paths.split(' ').any(fits));
    line.unwrap_or_else(|| panic!("nothing says who may {method} {path}")).2
}

#[test]
fn every_route_lets_in_exactly_the_roles_that_may() {
    let server = Server::start();
    let (owner, stranger) = (tenant(&server, "acme", json!({})), tenant(&server, "other", json!({})));
    let holders = ["caller", "viewer", "operator", "owner"]
        .map(|role| (role, holder(&owner, json!({"principal": role, "role": role}))));
    let made = owner.post("tokens", json!({"principal": "gone", "role": "owner"})).expect(201);
    let revoked = owner.with_token(made["token"].as_str().unwrap());
    revoked.get("usage").expect(200);
    owner.delete(&format!("tokens/{}", made["id"].as_str().unwrap())).expect(200);
    let anonymous = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();

    let routes = tidegate::api::routes();
    assert!(routes.len() > 80);
    for route in routes {
        let (method, path) = (&route.method, &route.path);
        let fill = |part| match part {
            "{tenant}" => "acme",
            _ if part.starts_with('{') => "1",
            _ => part,
        };
        let filled = Vec::from_iter(path.split('/').map(fill)).join("/");
        let request = || anonymous.request(method.clone(), format!("{}{filled}?nothing", server.url));
        // A parameter that no route takes is refused after the role is checked, and before anything is changed.
        let ask = |api: &Api| Answer::of(request().bearer_auth(&api.token).header("tidegate-tenant", "acme"));
        let allowed = who_may(method, path);
        for (role, api) in &holders {
            let (status, code) = if allowed.contains(role) { (400, "bad_request") } else { (403, "forbidden") };
            let answer = ask(api);
            assert_eq!((answer.status, &answer.body["code"]), (status, &json!(code)), "{role}: {method} {path}");
        }
        ask(&server).refused(400, "bad_request", "unknown query parameter");
        ask(&stranger).refused(403, "forbidden", "");
        ask(&revoked).refused(401, "unauthorized", "revoked");
        Answer::of(request()).refused(401, "unauthorized", "Bearer");
    }
    stranger.get("tenants/acme/usage").refused(403, "forbidden", "`other` alone");
    stranger.get("tenants/absent").refused(403, "forbidden", "`other` alone");
    Answer::of(anonymous.get(format!("{}/healthz", server.url))).expect(200);
}

#[test]
fn a_caller_sees_and_confirms_only_its_own_units() {
    let server = serving("", &["ledger"]);
    let [ann, bob] = ["ann", "bob"].map(|name| holder(&server, json!({"principal": name, "role": "caller"})));
    ann.submit([unit("anns", &["Q"], "ledger.balance", json!({"account": "a"}))]).expect(202);
    assert_eq!(ann.settled("anns")["principal"], "ann");
    bob.get("units/anns").expect(404);
    bob.post("units/anns/confirm", json!({})).expect(404);
    assert_eq!([ann.items("units").len(), bob.items("units").len(), bob.items("units?status=done").len()], [1, 0, 0]);
    ann.post("units/anns/confirm", json!({})).expect(200);
}

#[test]
fn a_callers_token_can_be_limited() {
    let server = serving("", &["ledger"]);
    let rights = json!({
        "principal": "shop", "role": "caller", "functions": ["ledger.bal*"], "queues": ["SHOP_*"], "destinations": [],
        "deny_hold": true, "deny_not_before": true,
    });
    let shop = holder(&server, rights.clone());
    let call = |target| shop.post(&format!("call/{target}"), json!({"account": "a"}));
    call("LEDGER.Balance?queue=SHOP_1&wait=100s").expect(200);
    for (target, words) in [
        ("Ledger.POST", "`ledger.post`"),
        ("ledger.balance?reply_to=ledger.post", "`ledger.post`"),
        ("ledger.balance?queue=SHOP_1&queue=BANK", "`BANK`"),
        ("ledger.balance?destination=ERP", "`ERP`"),
        ("ledger.balance?hold=true", "`hold`"),
        ("ledger.balance?delay=1h", "`not_before`"),
    ] {
        call(target).refused(403, "forbidden", words);
    }
    server.post("tokens", with(rights, "role", "operator")).refused(400, "bad_request", "only a caller's");
}

#[test]
fn an_owner_cannot_make_or_revoke_what_is_beyond_it() {
    let server = Server::start();
    let (owner, other) =
        (holder(&server, json!({"principal": "o", "role": "owner"})), tenant(&server, "other", json!({})));
    owner.post("tokens", json!({"principal": "me", "role": "admin"})).refused(403, "forbidden", "only an admin");
    owner.delete("tokens/admin").refused(403, "forbidden", "only an admin");
    owner.delete(&format!("tokens/{}", other.items("tokens")[0]["id"].as_str().unwrap())).expect(404);
    server.delete("tokens/admin").refused(409, "wrong_state", "the last admin's token");
}

#[test]
fn tokens_are_stored_hashed_and_a_revocation_survives_a_crash() {
    let mut server = Server::on_redb("");
    let [kept, gone] = [(); 2].map(|()| server.post("tokens", json!({"principal": "p", "role": "viewer"})).expect(201));
    server.delete(&format!("tokens/{}", gone["id"].as_str().unwrap())).expect(200);
    server.kill_and_restart();
    let secret = kept["token"].as_str().unwrap();
    server.with_token(secret).get("usage").expect(200);
    server.with_token(gone["token"].as_str().unwrap()).get("usage").expect(401);
    assert!(![server.get("tokens").text, server.get("log").text, server.log()].concat().contains(secret));
    let stored =
        fs::read_dir(server.data().join("store")).unwrap().flat_map(|file| fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&Vec::from_iter(stored)).into_owned();
    assert!(
        stored.contains(kept["id"].as_str().unwrap()) && !stored.contains(secret) && !stored.contains(&server.token)
    );
    let mode = |name| fs::metadata(server.data().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("admin.token"), mode("cache")], [0o600, 0o700]);
}
