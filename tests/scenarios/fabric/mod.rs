//! `ibmcast fabric`, on hosts that have no daemon.

mod asking;
mod check;
mod groups;

use ibmcast_lab::*;
use serde_json::Value;

use crate::doctor_support::{ibmcast, json};
use crate::support::items;

/// The option that gives OpenSM's own default key, which the command never tries by itself.
fn key() -> String {
    std::fs::write("/run/lab/key", "0x1\n").unwrap();
    "--sa-key-file /run/lab/key".into()
}

/// All hosts see all adapters here, so each names its own.
fn fabric(host: Host, arguments: &str) -> Output {
    let output = ibmcast(host, &format!("fabric {arguments} --port simib{}", host.index()));
    if !arguments.contains("--json") {
        print!("$ ibmcast fabric {arguments}\n{}{}", output.stdout, output.stderr);
    }
    output
}

fn report(host: Host, arguments: &str) -> Value {
    json(&fabric(host, &format!("{arguments} --json")))
}

/// A report's line for the group with this address or MGID.
#[track_caller]
fn line(report: &Value, group: &str) -> Value {
    let found =
        items(&report["groups"]).iter().find(|it| it["address"] == group || it["mgid"] == group);
    found.unwrap_or_else(|| panic!("no {group} in {report:#}")).clone()
}

fn codes(report: &Value) -> Vec<&str> {
    items(&report["findings"]).iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// Joins in an adapter's name, which lasts, unlike a sender's membership.
#[track_caller]
fn join(lab: &Lab, adapter: usize, group: &str, state: u8) {
    assert_eq!(lab.sa.join(adapter, mgid(group), state, mask::KERNEL), status::OK);
}

/// Lets IGMP, MLD and router solicitation join their groups, which then stay for a minute.
fn settle() {
    sleep(secs(3));
}
