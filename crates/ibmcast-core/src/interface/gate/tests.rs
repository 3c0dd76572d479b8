use super::*;
use crate::fixtures::*;
use GateMode::{Absent, Enforcing, Observing};
use Output::{Report, Set};

fn steer(gate: &mut GateState, wanted: GateMode, keeps_packets: bool, now: Instant) -> Vec<Output> {
    gate.handle_situation(Situation { wanted, carrier: true, keeps_packets }, now);
    drain(|| gate.poll_output())
}

fn enforcing() -> (GateState, Instant) {
    let (mut gate, now) = (GateState::default(), Instant::now());
    assert_eq!(steer(&mut gate, Enforcing, false, now), [Set(Observing)]);
    assert!(gate.acts() && gate.poll_timeout() == Some(now + LEARNING));
    assert_eq!(steer(&mut gate, Enforcing, false, now + LEARNING), [Set(Enforcing)]);
    (gate, now + LEARNING)
}

#[test]
fn with_no_carrier_there_is_nothing_to_learn() {
    let mut gate = GateState::default();
    let situation = Situation { wanted: Enforcing, carrier: false, keeps_packets: false };
    gate.handle_situation(situation, Instant::now());
    assert_eq!(drain(|| gate.poll_output()), [Set(Enforcing)]);
}

#[test]
fn it_stays_for_kept_packets_but_not_for_long() {
    for (keeps_packets, later) in [(false, millis(1)), (true, HANDOVER)] {
        let (mut gate, now) = enforcing();
        assert_eq!(steer(&mut gate, Absent, true, now), []);
        assert_eq!(steer(&mut gate, Absent, keeps_packets, now + later), [Set(Absent)]);
        assert!(!gate.acts());
    }
}

#[test]
fn being_looked_at_early_does_not_lose_its_deadline() {
    let (mut gate, now) = (GateState::default(), Instant::now());
    steer(&mut gate, Enforcing, true, now);
    assert_eq!(steer(&mut gate, Enforcing, false, now + millis(100)), []);
    assert_eq!(gate.poll_timeout(), Some(now + LEARNING));
}

#[test]
fn a_fault_is_tried_again_and_reported_once() {
    let ((mut gate, now), fault) = (enforcing(), Cause::NoGate("no room".into()));
    gate.handle_failure(fault.clone(), now);
    assert_eq!(steer(&mut gate, Enforcing, false, now), [Report(fault.clone()), Set(Absent)]);

    let later = gate.poll_timeout().unwrap();
    assert_eq!(steer(&mut gate, Enforcing, false, later), [Set(Observing)]);
    gate.handle_failure(fault.clone(), later);
    assert_eq!((drain(|| gate.poll_output()), gate.fault()), (vec![Set(Absent)], Some(&fault)));
}
