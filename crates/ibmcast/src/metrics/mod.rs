//! A status as Prometheus metrics. No label names a group or a sender, so users cannot add series.

mod exposition;
mod http;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_core::status::{Explanation, GroupState, InterfaceStatus, PortStatus, Status};

use exposition::{Description, Exposition};
pub(crate) use http::serve;

/// Each is reported even at zero, so that its series has no gaps.
const STATES: [GroupState; 7] = [
    GroupState::Pending,
    GroupState::Open,
    GroupState::Closed,
    GroupState::Member,
    GroupState::Idle,
    GroupState::Observed,
    GroupState::Failed,
];
const DROPPED: Description = (
    "packets_dropped_total",
    "Packets dropped: refused by a closed gate, lost to an overflow of the daemon's queues, or part of a flood.",
);

/// The text for a daemon's status, or for a daemon that did not answer.
pub(crate) fn render(status: Option<&Status>) -> prometheus::Result<String> {
    let mut metrics = Exposition::default();
    let up = ("up", "Whether the daemon answered.");
    metrics.gauge(up, &[], status.is_some());
    if let Some(status) = status {
        add_node(&mut metrics, status);
    }
    metrics.into_text()
}

fn add_node(metrics: &mut Exposition, status: &Status) {
    let ready = ("ready", "Whether the gates are attached and the pins held.");
    metrics.gauge(ready, &[], status.waiting_for.is_empty());
    metrics.counter(DROPPED, &[("reason", "flood")], status.flood_drops);
    metrics.counter(DROPPED, &[("reason", "tap-full")], status.tap_drops);
    add_problems(metrics, "settings", &status.problems);
    for port in &status.ports {
        add_port(metrics, port);
        add_problems(metrics, &port.name, &port.problems);
    }
    for interface in &status.interfaces {
        add_groups(metrics, interface);
        add_limits(metrics, interface);
        add_counts(metrics, interface);
        add_problems(metrics, &interface.name, &interface.problems);
    }
    for interface in &status.unmanaged {
        let problems = std::slice::from_ref(&interface.problem);
        add_problems(metrics, &interface.name, problems);
    }
}

fn add_problems(metrics: &mut Exposition, place: &str, problems: &[Explanation]) {
    let about = ("problem", "A present problem of an interface, a port or the settings.");
    // Prometheus rejects a series that is given twice.
    let distinct: BTreeSet<_> = problems
        .iter()
        .map(|problem| (problem.code.as_str(), problem.severity.to_string()))
        .collect();
    for (code, severity) in distinct {
        let labels = [("place", place), ("code", code), ("severity", &severity)];
        metrics.gauge(about, &labels, 1);
    }
}

fn add_port(metrics: &mut Exposition, port: &PortStatus) {
    let label = ("port", port.name.as_str());
    let about =
        ("sa_requests_total", "Joins and questions to the subnet administrator, by result.");
    for (result, count) in [
        ("succeeded", port.results.succeeded),
        ("not_found", port.results.not_found),
        ("refused", port.results.refused),
        ("unanswered", port.results.unanswered),
    ] {
        metrics.counter(about, &[label, ("result", result)], count);
    }
    let about = ("sa_backlog", "Requests that wait for their turn.");
    metrics.gauge(about, &[label], port.backlog as f64);
    let about = ("join_latency_seconds", "How long joins took.");
    metrics.histogram(about, &[label], &port.join_latency);
    let about = (
        "sm_changes_total",
        "Times that the port had to join anew, as after a change or restart of the subnet manager.",
    );
    metrics.counter(about, &[label], port.resets);
    if let Some(groups) = port.unaccounted_groups {
        let about = (
            "unaccounted_groups",
            "Memberships at the last audit that no interface here accounts for.",
        );
        metrics.gauge(about, &[label], groups as f64);
    }
    if let Some(capacity) = port.mlid_capacity {
        let about = ("mlid_capacity", "The size of the switch's multicast table.");
        metrics.gauge(about, &[label], capacity);
    }
}

fn add_groups(metrics: &mut Exposition, interface: &InterfaceStatus) {
    let label = ("interface", interface.name.as_str());
    let about = ("interface_info", "An interface's port, partition and mode.");
    let (pkey, mode) = (interface.pkey.to_string(), interface.mode.to_string());
    let port = ("port", interface.port.as_str());
    metrics.gauge(about, &[label, port, ("pkey", &pkey), ("mode", &mode)], 1);
    let about = ("carrier", "Whether the interface is up and has carrier.");
    metrics.gauge(about, &[label], interface.carrier);

    let mut counts = BTreeMap::from(STATES.map(|state| (state.to_string(), 0_u32)));
    for group in &interface.groups {
        *counts.entry(group.state.to_string()).or_default() += 1;
    }
    for (state, count) in counts {
        let about = ("groups", "Groups, by state.");
        metrics.gauge(about, &[label, ("state", &state)], count);
    }
}

fn add_limits(metrics: &mut Exposition, interface: &InterfaceStatus) {
    let levels = [
        (
            "created_groups",
            "Groups that count against max_created_groups.",
            Some(interface.created_groups as f64),
        ),
        (
            "created_groups_limit",
            "The setting max_created_groups.",
            Some(interface.max_created_groups.into()),
        ),
        (
            "received_groups",
            "Groups that it receives, or tries to.",
            Some(interface.received_groups as f64),
        ),
        (
            "mlids_in_use",
            "The fabric's MLIDs in use when a sender here last created a group.",
            interface.mlids_in_use.map(f64::from),
        ),
        (
            "mlids_limit",
            "MLIDs in use at which senders stop creating, by mlid_reserve.",
            interface.mlid_limit.map(f64::from),
        ),
    ];
    for (name, help, level) in levels {
        if let Some(level) = level {
            metrics.gauge((name, help), &[("interface", &interface.name)], level);
        }
    }
}

fn add_counts(metrics: &mut Exposition, interface: &InterfaceStatus) {
    let label = ("interface", interface.name.as_str());
    let packets = interface.counts.packets;
    let about = ("packets_kept_total", "Packets kept while a group was joined.");
    metrics.counter(about, &[label], packets.kept);
    let about = ("packets_replayed_total", "Kept packets that were then sent.");
    metrics.counter(about, &[label], packets.replayed);
    metrics.counter(DROPPED, &[label, ("reason", "refused")], packets.refused);
    metrics.counter(DROPPED, &[label, ("reason", "overflow")], packets.overflowed);
    metrics.counter(DROPPED, &[label, ("reason", "send-failed")], packets.failed);
    let about = (
        "repairs_total",
        "Memberships that the subnet administrator had lost and that were set again.",
    );
    metrics.counter(about, &[label], interface.counts.repairs);
}
