//! The simulation's gate does what the table says. The lab holds the kernel's to the same table.

use std::time::{Duration, Instant};

use ibmcast_core::GateMode;
use ibmcast_net::{GateMaps, Note};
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

    fn enforcing() -> Self {
        let mut native = Self::new();
        native.maps().set_mode(INDEX, GateMode::Enforcing).unwrap();
        native.maps().set_idle(Duration::from_secs(30));
        native.maps().note_progress(None).unwrap();
        native
    }

    fn send(&self, user: u32, tc_index: &mut u32) -> Judgement {
        let frame = framed(mgid(1), &packet(destination(1), 92, 0));
        self.gate.judge(INDEX, Socket::of(user), tc_index, frame, self.now)
    }

    fn is_diverted(&self, user: u32, group: u32) -> bool {
        let frame = framed(mgid(group), &packet(destination(group), 92, 0));
        !self.gate.judge(INDEX, Socket::of(user), &mut 0, frame, self.now).notes.is_empty()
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
        self.gate.judge(INDEX, Socket::of(0), &mut 0, frame, self.now)
    }
}

#[test]
fn every_case_holds() {
    play_all(Native::new);
}

/// The kernel's test runner has no way to name a user.
#[test]
fn no_user_spends_the_room_of_another_or_of_the_kernel() {
    let native = Native::enforcing();
    while native.is_diverted(107, 1) {}

    assert!(native.is_diverted(0, SOLICITED));
    assert!((108..3000).all(|user| native.is_diverted(user, 1)));
}

/// Nor can it show a packet a second time, as the driver does with those that it had queued.
#[test]
fn a_members_burst_passes_once_the_driver_has_emptied_its_queue_and_not_while_it_does() {
    for (returned, passes) in [(1, false), (2, true)] {
        let mut native = Native::enforcing();
        native.maps().vouch(INDEX, mgid(1), Some(Duration::from_secs(5))).unwrap();
        let mut queue = [0, 0];
        assert!(queue.iter_mut().all(|mark| native.send(0, mark).passed));

        assert!(queue[..returned].iter_mut().all(|mark| native.send(0, mark).passed));

        assert!((0..100).all(|_| native.send(0, &mut 0).passed == passes));
    }
}

#[test]
fn a_new_sender_is_told_once_the_last_has_stopped() {
    let mut native = Native::enforcing();
    native.maps().vouch(INDEX, mgid(1), Some(Duration::ZERO)).unwrap();
    let mut changes = |users: &[u32]| {
        let seconds = users.iter().cycle().take(10).map(|user| {
            native.now += Duration::from_millis(700);
            native.send(*user, &mut 0).notes
        });
        seconds.flatten().filter(|note| matches!(note, Note::Sender(..))).count()
    };

    assert_eq!([changes(&[1]), changes(&[1, 2]), changes(&[2])], [0, 0, 1]);
}

#[test]
fn the_rest_of_a_replayed_datagram_is_refused_once_if_64_other_fragments_came_between() {
    for (between, goes) in [(63, true), (64, false)] {
        let mut native = Native::enforcing();
        native.maps().vouch(INDEX, mgid(2), Some(Duration::ZERO)).unwrap();
        native.send(0, &mut 0);
        let passes = |socket, group, offset| {
            let mut frame = framed(mgid(group), &packet(destination(group), 92, 0));
            (frame[30], frame[31]) = (0x20, offset);
            native.gate.judge(INDEX, socket, &mut 0, frame, native.now).passed
        };

        assert!(passes(Socket::REPLAY, 1, 0));
        assert!((0..between).all(|_| passes(Socket::of(0), 2, 0)));

        assert_eq!(passes(Socket::REPLAY, 1, 1), goes);
        assert_eq!(native.gate.maps.was_interrupted(INDEX, destination(1)), !goes);
        assert!(passes(Socket::REPLAY, 1, 1));
    }
}
