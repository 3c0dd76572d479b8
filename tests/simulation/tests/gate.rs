//! The simulation's gate does what the table says. The lab holds the kernel's to the same table.

use std::time::{Duration, Instant};

use ibmcast_core::GateMode;
use ibmcast_net::GateMaps;
use ibmcast_simulation::gate::cases::{Runner, play_all};
use ibmcast_simulation::gate::frame::{framed, packet};
use ibmcast_simulation::gate::{Judgement, NativeGate, Socket};
use ibmcast_simulation::node::{INDEX, SOLICITED, destination, mgid};

struct Native {
    gate: NativeGate,
    now: Instant,
}

impl Native {
    fn new() -> Self {
        let now = Instant::now();
        Self { gate: NativeGate::load(now), now }
    }

    fn is_diverted(&self, user: u32, group: u32) -> bool {
        let frame = framed(mgid(group), &packet(destination(group), 92, 0));
        !self.gate.judge(INDEX, Socket::of(user), frame, self.now).notes.is_empty()
    }
}

impl Runner for Native {
    fn maps(&mut self) -> &mut GateMaps {
        &mut self.gate.maps
    }

    fn wait(&mut self, time: Duration) -> Instant {
        self.now += time;
        self.now
    }

    fn judge(&mut self, frame: Vec<u8>) -> Judgement {
        self.gate.judge(INDEX, Socket::of(0), frame, self.now)
    }
}

#[test]
fn every_case_holds() {
    play_all(Native::new);
}

/// The kernel's test runner has no way to name a user.
#[test]
fn no_user_spends_the_room_of_another_or_of_the_kernel() {
    let mut native = Native::new();
    native.maps().set_mode(INDEX, GateMode::Enforcing).unwrap();
    while native.is_diverted(107, 1) {}

    assert!(native.is_diverted(0, SOLICITED));
    assert!((108..3000).all(|user| native.is_diverted(user, 1)));
}
