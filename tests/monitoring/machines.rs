//! Metrics and their sample rules, the log as JSON, and completions.

use serde_json::json;

use super::*;
use crate::support::{Api, Server, repository, until};

fn metrics(api: &Api) -> String {
    let response = api.request(reqwest::Method::GET, "../metrics").send().unwrap();
    assert_has(response.headers()["content-type"].to_str().unwrap(), "application/openmetrics-text");
    response.text().unwrap()
}

fn value(metrics: &str, series: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn the_admin_scrapes_every_tenant_and_others_their_own() {
    let server = serving("", &["probe"]);
    let acme = tenant(&server, "acme", json!({"max_backlog": 50}));
    server.submit([fine("", &["SECRET"]), failing("secret", &["SECRET"], "no"), fine("", &["SECRET"])]).expect(202);
    server.settled("secret");
    let all = metrics(&server);
    for (series, expected) in [
        (r#"tidegate_units_submitted_total{tenant="default"}"#, 3.0),
        (r#"tidegate_units_finished_total{tenant="default",status="done"}"#, 1.0),
        (r#"tidegate_attempts_backed_out_total{tenant="default"}"#, 1.0),
        (r#"tidegate_attempt_duration_seconds_count{tenant="default"}"#, 2.0),
        (r#"tidegate_units{tenant="default",status="failed"}"#, 1.0),
        (r#"tidegate_units{tenant="acme",status="failed"}"#, 0.0),
        (r#"tidegate_quota_limit{tenant="acme",quota="max_backlog"}"#, 50.0),
        ("tidegate_store_up", 1.0),
    ] {
        assert_eq!(value(&all, series), Some(expected), "{series} in {all}");
    }
    assert!(value(&all, "process_resident_memory_bytes") > Some(1e6) && all.ends_with("# EOF\n"));
    assert!(!all.to_lowercase().contains("secret"), "{all}");
    let own = metrics(&acme);
    assert!(own.lines().all(|line| line.starts_with('#') || line.contains(r#"tenant="acme""#)), "{own}");
    assert_eq!(value(&own, r#"tidegate_units_submitted_total{tenant="acme"}"#), Some(0.0));
}

#[test]
fn each_metric_that_the_sample_rules_and_the_manual_name_is_served() {
    let server = Server::start();
    tenant(&server, "acme", json!({}));
    add_refusing_destination(&server, "ERP");
    server.submit([with(fine("", &[]), "destinations", json!(["ERP"]))]).expect(202);
    let up = r#"tidegate_destination_up{tenant="default",destination="ERP"}"#;
    until("the destination is down", || value(&metrics(&server), up) == Some(0.0));
    let served = metrics(&server);
    for file in ["deploy/alerts.yml", "docs/monitoring.md"] {
        let text = std::fs::read_to_string(repository().join(file)).unwrap();
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let names: Vec<_> =
            words.filter(|word| word.starts_with("tidegate_") || word.starts_with("process_")).collect();
        assert!(names.len() > 8);
        for name in names {
            assert!(served.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "{file} names {name}");
        }
    }
}

#[test]
fn the_log_can_be_one_json_object_to_a_line() {
    let mut server = Server::with_config("log_format = 'json'");
    server.terminate();
    let entries: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let last = entries.last().unwrap();
    assert_eq!([&last["level"], &last["message"]], ["INFO", "stopped"]);
    last["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[test]
fn bash_completes_commands_and_flags() {
    let server = Server::start();
    let complete = |words: &str| {
        let script = format!(
            r#"source <(tidegate completions bash)
            COMP_WORDS=(tidegate {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _tidegate tidegate "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        );
        printed(&mut shell_beside(&server, &std::env::var("PATH").unwrap(), &script))
    };
    assert_eq!(complete("que"), "queue\n");
    assert_eq!(complete("queue lock --dra"), "--drain\n");
    assert_eq!(complete("queue list --sort d"), "depth\n");
    assert_has(&printed(server.cli().args(["completions", "zsh"])), "#compdef tidegate");
}
