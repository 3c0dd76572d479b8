//! `status` and `metrics` on a small and a large node. The real core builds the snapshot and the real
//! command reads it; a stand-in carries it over the socket, since a daemon would need an adapter.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::net::UnixListener;

use ibmcast_bench::*;
use ibmcast_core::status::{FlowDetails, Status};

use crate::node::{Node, holding};

/// The snapshot, and the longest time that one step of building it took.
fn snapshot(node: &Node) -> (Status, f64) {
    let (mut draft, mut done, mut longest) = (node.agent.begin_status(), false, 0.0_f64);
    while !done {
        longest = longest.max(time(|| {
            done = node.agent.extend_status(&mut draft, |_, _| FlowDetails::default())
        }));
    }
    (draft.status, longest)
}

fn serve_once(listener: &UnixListener, node: &Node) {
    let (stream, _) = listener.accept().expect("a client");
    BufReader::new(&stream).read_line(&mut String::new()).expect("a request");
    let (mut status, _) = snapshot(node);
    let groups = std::mem::take(&mut status.interfaces[0].groups);
    let mut out = BufWriter::new(stream);
    let mut line =
        |key: &str, value: String| writeln!(out, "{{\"{key}\":{value}}}").expect("writing");
    line("status", serde_json::to_string(&status).expect("JSON"));
    for group in &groups {
        line("group", serde_json::to_string(&(0, group)).expect("JSON"));
    }
    line("end", "null".into());
}

pub(crate) fn at_size() {
    heading("Reports: milliseconds at 10,000 groups", "at 10 groups");
    let directory = tempfile::tempdir().expect("a directory");
    let socket = directory.path().join("socket");
    let listener = UnixListener::bind(&socket).expect("a socket");
    let nodes = [10, 10_000].map(|groups| holding(groups).0);
    for arguments in [&["status"][..], &["status", "--json"], &["metrics"]] {
        let [small, large] = nodes.each_ref().map(|node| {
            Samples::of(9, |_| {
                std::thread::scope(|scope| {
                    scope.spawn(|| serve_once(&listener, node));
                    crate::run(crate::ibmcast().arg("--socket").arg(&socket).args(arguments))
                })
            })
        });
        compare(&arguments.join(" "), &small, &large);
    }
    let [small, large] = nodes.each_ref().map(|node| Samples::of(9, |_| snapshot(node).1));
    compare("the longest that a packet waits for one", &small, &large);
}
