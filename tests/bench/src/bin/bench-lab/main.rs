//! Behaviour beside the kernel alone, in the lab. Host 1 runs the agent, and host 3 does not.

mod bursts;
mod fabric;
mod load;

fn main() {
    ibmcast_bench::run_chosen(&[
        ("bursts", bursts::first_bursts),
        ("latency", bursts::first_packets),
        ("refusals", load::refused_groups),
        ("periodic", load::slow_sender),
        ("pins", load::many_pins),
        ("restart", load::sm_restart),
        ("rejoins", load::late_rejoins),
        ("idle", load::idle),
        ("fabric", fabric::beside_the_diagnostics),
    ]);
}

const WITH_AGENT: usize = 1;
const LISTENER: usize = 2;
const ALONE: usize = 3;

/// A group that nothing has used, IPv4 and IPv6 in turn.
fn fresh_group() -> String {
    use std::sync::atomic::{AtomicU16, Ordering};
    static NEXT: AtomicU16 = AtomicU16::new(1);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    match number % 2 {
        0 => format!("239.200.{}.{}", number >> 8, number & 0xff),
        _ => format!("ff05::c8:{number:x}"),
    }
}

fn pins(groups: impl IntoIterator<Item = String>) -> String {
    groups
        .into_iter()
        .map(|group| format!("[[pin]]\ninterface = \"ib1\"\ngroup = \"{group}\"\n"))
        .collect()
}
