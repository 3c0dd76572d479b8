//! A real daemon's metrics, judged by promtool and scraped by Prometheus.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use ibmcast_lab::*;
use serde_json::Value;

use crate::node::*;
use crate::support::*;

const ENDPOINT: &str = "127.0.0.1:9711";
const PROMETHEUS: &str = "127.0.0.1:9090";

/// The value of a query with one result.
fn query(expression: &str) -> Option<f64> {
    let answer =
        try_run(&format!("wget -qO- 'http://{PROMETHEUS}/api/v1/query?query={expression}'"));
    let answer: Value = serde_json::from_str(&answer.stdout).ok()?;
    answer["data"]["result"][0]["value"][1].as_str()?.parse().ok()
}

#[track_caller]
fn await_value(expression: &str, value: f64) {
    eventually(secs(30), &format!("{expression} is {value}"), || {
        sleep(secs(1));
        query(expression) == Some(value)
    });
}

fn start_prometheus() -> Process {
    let settings = format!(
        "global: {{scrape_interval: 2s, evaluation_interval: 5s}}\n\
         rule_files: [/usr/share/ibmcast/alerts.yml]\n\
         scrape_configs: [{{job_name: ibmcast, static_configs: [{{targets: ['{ENDPOINT}']}}]}}]\n"
    );
    fs::write("/run/lab/prometheus.yml", settings).unwrap();
    Process::spawn(Command::new("prometheus").args([
        "--config.file=/run/lab/prometheus.yml",
        "--storage.tsdb.path=/run/lab/prometheus",
        "--log.level=error",
        &format!("--web.listen-address={PROMETHEUS}"),
    ]))
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn prometheus_scrapes_what_the_daemon_did() {
    let node = Node::new(&DPKG);
    write_settings(&rule(NTP, "drop"));
    start_daemon();
    assert!(TcpStream::connect(ENDPOINT).is_err());
    run("systemctl start ibmcast-metrics");
    let prometheus = start_prometheus();
    await_value("ibmcast_ready", 1.0);

    let _silent_client = TcpStream::connect(ENDPOINT).unwrap();
    node.assert_holds_a_burst(GROUP);
    node.lab.host(1).send(NTP).burst(7);
    await_value(r#"ibmcast_packets_dropped_total{reason="refused"}"#, 7.0);
    let kept = entry_in(&status(), GROUP)["packets"]["kept"].as_f64().unwrap();
    assert!(kept > 64.0 && query("ibmcast_packets_replayed_total") >= Some(kept));
    assert!(query("ibmcast_join_latency_seconds_sum") >= Some(0.05));
    assert_eq!(query("ibmcast_mlids_limit"), Some(512.0));

    ibmcast("metrics --output /tmp/ibmcast.prom");
    run("promtool check metrics </tmp/ibmcast.prom");
    assert_eq!(run("stat -c %a /tmp/ibmcast.prom"), "644");

    assert_eq!(query("ibmcast_sm_changes_total"), Some(0.0));
    node.lab.sm.restart();
    await_value("ibmcast_sm_changes_total", 1.0);

    run("systemctl stop ibmcast");
    await_value(r#"ALERTS{alertname="IbmcastDown"}"#, 1.0);
    drop(prometheus);
}
