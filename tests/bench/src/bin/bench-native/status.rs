//! `status` and `metrics` on a small and a large node. The real core builds the snapshot and the real
//! command reads it; a stand-in carries it over the socket, since a daemon would need an adapter.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::net::UnixListener;

use ::ibmcast::ControlResponse;
use ibmcast_bench::*;
use ibmcast_core::Agent;
use ibmcast_core::status::{FlowDetails, Status};

use crate::node::holding;

/// The snapshot, and the longest time that one step of building it took.
fn snapshot(agent: &Agent) -> (Status, f64) {
    let (mut draft, mut done, mut longest) = (agent.begin_status(), false, 0.0_f64);
    while !done {
        longest = longest
            .max(time(|| done = agent.extend_status(&mut draft, |_, _| FlowDetails::default())));
    }
    (draft.status, longest)
}

fn serve_once(listener: &UnixListener, agent: &Agent) {
    let (stream, _) = listener.accept().expect("a client");
    BufReader::new(&stream).read_line(&mut String::new()).expect("a request");
    let (mut status, _) = snapshot(agent);
    let groups = std::mem::take(&mut status.interfaces[0].groups);
    let mut out = BufWriter::new(stream);
    let groups = groups.into_iter().map(|group| ControlResponse::Group(0, group));
    for line in
        [ControlResponse::Status(status)].into_iter().chain(groups).chain([ControlResponse::End])
    {
        serde_json::to_writer(&mut out, &line).expect("writing");
        writeln!(out).expect("writing");
    }
}

pub(crate) fn at_size() {
    heading("Reports: milliseconds at 10,000 groups", "at 10 groups");
    let directory = tempfile::tempdir().expect("a directory");
    let socket = directory.path().join("socket");
    let listener = UnixListener::bind(&socket).expect("a socket");
    let agents = [10, 10_000].map(|groups| holding(groups).0.agent);
    for arguments in [&["status"][..], &["status", "--json"], &["metrics"]] {
        let [small, large] = agents.each_ref().map(|agent| {
            Samples::of(9, |_| {
                std::thread::scope(|scope| {
                    scope.spawn(|| serve_once(&listener, agent));
                    crate::run(crate::ibmcast().arg("--socket").arg(&socket).args(arguments))
                })
            })
        });
        compare(&arguments.join(" "), &small, &large);
    }
    let [small, large] = agents.each_ref().map(|agent| Samples::of(9, |_| snapshot(agent).1));
    compare("the longest that a packet waits for one", &small, &large);
}
