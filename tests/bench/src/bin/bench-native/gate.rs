//! The gate's cost for one packet, by the kernel's test runner. Nothing is attached anywhere.

use std::process::Command;

use aya::programs::{SchedClassifier, TestRun, TestRunOptions};
use ibmcast_bench::*;
use ibmcast_core::{Destination, GateMode, IfIndex};
use ibmcast_net::Gate;
use ibmcast_simulation::node::{address, mgid};

const REPEAT: u32 = 2_000_000;
/// The test runner's packets are on the loopback interface.
const LOOPBACK: IfIndex = IfIndex(1);

fn nanoseconds(program: &SchedClassifier, frame: &[u8], repeat: u32) -> f64 {
    let options = TestRunOptions { data_in: Some(frame), repeat, ..TestRunOptions::default() };
    time(|| _ = program.test_run(options).expect("a test run")) * 1e6 / f64::from(repeat)
}

fn empty_program() -> aya::Ebpf {
    let directory = tempfile::tempdir().expect("a directory");
    let (source, object) = (directory.path().join("empty.c"), directory.path().join("empty.o"));
    std::fs::write(
        &source,
        "__attribute__((section(\"classifier\"))) int empty(void *skb) { return -1; }",
    )
    .expect("writing");
    crate::run(
        Command::new("clang").args(["-target", "bpf", "-O2", "-c", "-o"]).arg(&object).arg(&source),
    );
    aya::Ebpf::load_file(object).expect("the empty program")
}

fn frame(link_address: [u8; 20], destination: [u8; 4]) -> Vec<u8> {
    let mut frame = [
        &link_address[..],
        &[8, 0, 0, 0, 0x45, 0, 0, 92, 0, 0, 0, 0, 1, 17, 0, 0, 10, 0, 0, 1],
        &destination,
    ]
    .concat();
    frame.resize(116, 0);
    frame
}

pub(crate) fn per_packet() {
    heading("Gate: nanoseconds for one packet", "an empty tc program");
    let mut gate = match Gate::load(IfIndex(0)) {
        Ok(gate) => gate,
        Err(error) => return println!("  NOT MEASURED: {error}"),
    };
    // An observing gate opens a flow at its first packet, after which the way is the same.
    gate.maps.set_mode(LOOPBACK, GateMode::Observing).expect("setting the mode");
    gate.maps.set_idle(std::time::Duration::from_secs(30));
    gate.maps.note_progress(None).expect("setting the idle time");
    let mut empty = empty_program();
    let empty: &mut SchedClassifier =
        empty.program_mut("empty").expect("its program").try_into().expect("a classifier");
    empty.load().expect("loading");

    let multicast = frame(mgid(1).link_address(), [239, 1, 0, 1]);
    for (label, frame) in
        [("unicast", &frame([0x80; 20], [10, 0, 0, 2])), ("an open group", &multicast)]
    {
        let (mut baseline, mut gated) = (Samples::default(), Samples::default());
        for _ in 0..9 {
            baseline.0.push(nanoseconds(empty, frame, REPEAT));
            gated.0.push(nanoseconds(gate.filter_program().expect("the gate"), frame, REPEAT));
        }
        compare(label, &baseline, &gated);
    }
    let last_packet = |gate: &Gate| {
        gate.maps
            .read(LOOPBACK, Destination { address: address(1), control: false })
            .last_packet
            .expect("an open flow")
    };
    let (started, mut stamps) = (std::time::Instant::now(), vec![last_packet(&gate)]);
    while started.elapsed().as_secs() < 1 {
        nanoseconds(gate.filter_program().expect("the gate"), &multicast, 1000);
        stamps.push(last_packet(&gate));
    }
    stamps.dedup();
    figure("writes to an open flow's entry in a second", stamps.len() - 1);
}
