//! What the gate does, as a table. The lab plays it through the kernel's test runner, and the
//! simulation's own tests through [`NativeGate`](super::NativeGate).

use std::time::{Duration, Instant};

use ibmcast_core::GateMode::{self, Absent, Enforcing, Observing};
use ibmcast_core::{GateRule, GateTerms, Sequence, Uid};
use ibmcast_net::{GateMaps, Note, Progress};

use super::Judgement;
use super::frame::{framed, packet};
use crate::node::{INDEX, IPV6, SOLICITED, destination, mgid};
use Fate::*;
use Line::*;

/// A gate to play a case on.
pub trait Runner {
    /// The daemon's side of it.
    fn maps(&mut self) -> &mut GateMaps;
    /// Lets time pass, and gives the time then.
    fn wait(&mut self, time: Duration) -> Instant;
    /// Runs the gate on a frame of interface [`INDEX`].
    fn judge(&mut self, frame: Vec<u8>) -> Judgement;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Passed,
    Dropped,
    /// Diverted, as the first packet after a quiet time.
    First,
    Diverted,
    /// Passed, with a copy to the daemon.
    Observed,
    /// Passed, with word that the daemon is taken for hung.
    Nudged,
    /// Passed, with word that the receivers may have changed.
    Reported,
}

#[derive(Debug, Clone, Copy)]
enum Line {
    Mode(GateMode),
    /// The lines that follow are about this group.
    Group(u32),
    /// The packets that follow are IGMP reports.
    Igmp,
    /// The frames that follow are spoilt in this way.
    Spoil(fn(&mut Vec<u8>)),
    /// So many packets come, and each has this fate.
    Send(u32, Fate),
    Milliseconds(u64),
    /// The daemon has replayed so many packets in all.
    Open(u32),
    /// Likewise, and the driver has just left the group.
    Rejoining(u32),
    /// For so many milliseconds.
    Close(u64),
    Rearm,
    Forget,
    /// The port is a member, and the driver may need so many milliseconds to join.
    Vouch(u64),
    /// These groups go straight to the driver.
    Bypass(&'static [u32]),
    /// Milliseconds of delay, the weight to keep, and the credit.
    Terms(u64, u32, Option<u32>),
    /// The daemon keeps this weight of some other user's packets.
    OthersKeep(usize),
    /// Whether the daemon takes the sender, or some other user, for a sprayer.
    Sprays(bool),
    /// The daemon reads from the tap, and leaves some there.
    Read,
    /// The daemon empties the tap.
    Drain,
    /// The packets that the gate has counted as dropped: for this flow, and for floods.
    Counted(u64, u64),
}

/// What one user may have on the way, if there is no other.
const BUDGET: u32 = 16_000;

#[rustfmt::skip]
const CASES: &[(&str, &[Line])] = &[
    ("no mode, no gate", &[Mode(Absent), Send(3, Passed)]),
    ("a new flow is diverted", &[Send(1, First), Send(3, Diverted), Group(IPV6), Send(1, First), Send(3, Diverted)]),
    ("a solicitation is diverted", &[Group(SOLICITED), Send(1, First), Drain, Open(1), Send(1, Passed)]),
    ("what is not IP multicast passes", &[Spoil(|frame| frame[20] = 0x77), Send(1, Passed), Spoil(|frame| frame[40] = 10), Send(1, Passed)]),
    ("a link address of another group passes", &[Spoil(|frame| frame[19] ^= 1), Send(1, Passed), Group(IPV6), Send(1, Passed)]),
    ("a packet cut short passes", &[Group(IPV6), Spoil(|frame| frame.truncate(60)), Send(1, Passed)]),
    ("it opens only behind the last replay", &[Send(1, First), Send(2, Diverted), Open(2), Send(1, Diverted), Open(3), Send(1, Diverted), Open(5), Send(3, Passed)]),
    ("it arms itself after 30 s of quiet", &[Send(1, First), Drain, Open(1), Milliseconds(29_000), Send(1, Passed), Milliseconds(29_000), Send(1, Passed), Milliseconds(30_100), Send(1, First)]),
    ("or after a pause, where a member's driver has left", &[Send(1, First), Drain, Open(1), Send(1, Passed), Milliseconds(10), Rejoining(1), Vouch(5000), Milliseconds(300), Send(48, Passed), Send(1, First), Drain, Open(2), Milliseconds(300), Send(100, Passed)]),
    ("but not under a dense flow", &[Send(1, First), Drain, Open(1), Send(1, Passed), Milliseconds(10), Rejoining(1), Vouch(5000), Milliseconds(245), Send(100, Passed), Milliseconds(300), Send(100, Passed)]),
    ("nor in another group", &[Send(1, First), Drain, Open(1), Send(1, Passed), Milliseconds(10), Rejoining(1), Milliseconds(300), Send(100, Passed)]),
    ("a new rule reaches an open flow within its lease", &[Send(1, First), Drain, Open(1), Send(1, Passed), Close(5000), Send(1, Passed), Milliseconds(260), Send(2, Dropped), Counted(2, 0)]),
    ("a closed gate asks again when its time is up", &[Send(1, First), Drain, Close(500), Milliseconds(400), Send(3, Dropped), Milliseconds(110), Send(1, First), Counted(3, 0)]),
    ("without its rule a flow is diverted again", &[Send(1, First), Drain, Close(500), Rearm, Send(1, Diverted), Forget, Send(1, First)]),
    ("observing reports a flow once", &[Mode(Observing), Close(500), Send(1, Observed), Send(3, Passed), Milliseconds(30_100), Send(1, Observed)]),
    ("an observed flow runs on under its rule", &[Mode(Observing), Send(1, Observed), Open(0), Mode(Enforcing), Milliseconds(300), Send(1, Passed)]),
    ("every report is told", &[Igmp, Send(1, First), Drain, Open(1), Send(2, Reported)]),
    ("a hung daemon is bypassed, nudged, and taken back", &[Send(1, First), Milliseconds(900), Send(1, Diverted), Milliseconds(200), Send(1, Nudged), Send(2, Passed), Milliseconds(1100), Send(1, Nudged), Read, Send(1, Diverted)]),
    ("a sprayer waits longer for that", &[Sprays(true), Send(1, First), Milliseconds(9000), Send(1, Diverted), Milliseconds(1100), Send(1, Nudged)]),
    ("and only while it is one", &[Sprays(true), Sprays(false), Send(1, First), Milliseconds(1100), Send(1, Nudged)]),
    ("a quiet daemon is not hung", &[Send(1, First), Drain, Milliseconds(5000), Send(1, Diverted)]),
    ("a flood is dropped until the tap is empty", &[Send(1, First), Send(BUDGET - 1, Diverted), Send(2, Dropped), Read, Send(1, Dropped), Drain, Send(1, Diverted), Counted(0, 3)]),
    ("a flood leaves room for the kernel's own packets", &[Send(1, First), Send(BUDGET - 1, Diverted), Group(SOLICITED), Send(1, First)]),
    ("what the daemon keeps takes room too", &[OthersKeep(31_936), Drain, Send(1, First), Send(31, Diverted), Send(1, Dropped)]),
    ("an open flow passes at its user's weight", &[Terms(1000, 100, None), Send(1, First), Open(0), Send(99, Diverted), Send(2, Passed)]),
    ("an open flow passes when it has waited", &[Terms(100, 100, None), Send(1, First), Open(0), Drain, Milliseconds(80), Send(1, Diverted), Drain, Milliseconds(30), Send(2, Passed)]),
    ("and sooner with a large backlog", &[Terms(1000, 100, None), Send(1, First), Open(0), Milliseconds(260), Send(24, Diverted), Send(1, Passed)]),
    ("but not in the middle of a datagram", &[Terms(1000, 2, None), Send(1, First), Open(0), Spoil(|frame| frame[31] = 1), Send(5, Diverted), Spoil(|_| ()), Send(1, Passed)]),
    ("an undecided flow does not", &[Terms(100, 100, None), Send(1, First), Send(200, Diverted), Milliseconds(200), Send(1, Diverted)]),
    ("unless there is credit", &[Terms(1000, 100, Some(1)), Send(1, First), Send(99, Diverted), Send(1, Observed), Send(2, Passed)]),
    ("a spray outruns its credit", &[Terms(0, 100, Some(2)), Send(1, Observed), Group(2), Send(1, Observed), Group(3), Send(1, First), Drain, Group(4), Send(1, Observed)]),
    ("a flow that passes on credit is told until it has a rule", &[Terms(0, 100, Some(1)), Send(1, Observed), Drain, Milliseconds(260), Send(1, Observed), Drain, Open(0), Milliseconds(260), Send(1, Passed)]),
    ("and is diverted when the credit ends", &[Terms(0, 100, Some(1)), Send(1, Observed), Drain, Terms(0, 100, None), Milliseconds(260), Send(1, First)]),
    ("credit does not open a closed gate", &[Terms(0, 100, Some(1)), Close(5000), Send(3, Dropped)]),
    ("a member's lone packets pass at any interval", &[Vouch(20), Send(1, Observed), Open(0), Milliseconds(30), Send(100, Passed), Milliseconds(64_000), Send(1, Passed)]),
    ("of a member's burst, what the driver's queue may not take is diverted", &[Vouch(5000), Send(1, Observed), Send(47, Passed), Send(1, First), Send(2, Diverted), Open(3), Send(100, Passed)]),
    ("a bypass is for its groups alone", &[Bypass(&[1, 255, 258, IPV6]), Send(1, Observed), Group(255), Send(1, Observed), Group(258), Send(1, Observed), Group(IPV6), Send(1, Observed), Group(2), Send(1, First), Group(9), Send(1, First), Group(257), Send(1, First)]),
    ("and takes the place of the last", &[Bypass(&[1, 258]), Bypass(&[2]), Send(1, First), Group(258), Send(1, First), Group(2), Send(1, Observed), Bypass(&[3]), Bypass(&[]), Group(3), Send(1, First)]),
    ("a driver that has joined takes it all", &[Vouch(0), Send(1, Observed), Send(100, Passed)]),
];

fn fate(mut judgement: Judgement) -> Fate {
    // The kernel's test runner makes a new socket for each packet.
    judgement.notes.retain(|note| !matches!(note, Note::Sender(..)));
    match (judgement.passed, &judgement.notes[..]) {
        (true, []) => Passed,
        (true, [Note::Passed(..)]) => Observed,
        (true, [Note::Stalled]) => Nudged,
        (true, [Note::Report(..)]) => Reported,
        (false, []) => Dropped,
        (false, [.., Note::Diverted(_, _, packet)]) if packet.first.is_some() => First,
        (false, [.., Note::Diverted(..)]) => Diverted,
        _ => panic!("{judgement:?}"),
    }
}

fn play(name: &str, lines: &[Line], mut gate: impl Runner) {
    let (mut group, mut igmp) = (1, false);
    let mut spoil: fn(&mut Vec<u8>) = |_| ();
    gate.maps().set_idle(Duration::from_secs(30));
    for (position, &line) in [Mode(Enforcing), Drain].iter().chain(lines).enumerate() {
        let mut flow = destination(group);
        flow.control |= igmp;
        let now = gate.wait(Duration::ZERO);
        let rule = |gate: &mut GateMaps, rule| gate.set_rule(INDEX, flow, rule).unwrap();
        match line {
            Mode(mode) => gate.maps().set_mode(INDEX, mode).unwrap(),
            Group(number) => group = number,
            Igmp => igmp = true,
            Spoil(how) => spoil = how,
            Send(count, expected) => {
                let mut frame = framed(mgid(group), &packet(flow, 92, 0));
                spoil(&mut frame);
                for number in 1..=count {
                    let got = fate(gate.judge(frame.clone()));
                    assert_eq!(got, expected, "{name}: line {position}, packet {number}");
                }
            }
            Milliseconds(count) => _ = gate.wait(Duration::from_millis(count)),
            Open(count) => rule(gate.maps(), Some(GateRule::Open { replayed: Sequence(count) })),
            Rejoining(count) => rule(
                gate.maps(),
                Some(GateRule::Rejoining { replayed: Sequence(count), since: now }),
            ),
            Close(count) => {
                let until = now + Duration::from_millis(count);
                rule(gate.maps(), Some(GateRule::Closed { until }));
            }
            Rearm => rule(gate.maps(), None),
            Forget => gate.maps().forget(INDEX, flow).unwrap(),
            Vouch(time) => {
                gate.maps().vouch(INDEX, mgid(group), Some(Duration::from_millis(time))).unwrap()
            }
            Bypass(groups) => {
                let groups: Vec<_> = groups.iter().copied().map(mgid).collect();
                gate.maps().bypass(INDEX, &groups).unwrap();
            }
            Terms(delay, keep, credit) => {
                let terms = GateTerms { delay: Duration::from_millis(delay), keep, credit };
                gate.maps().set_terms(INDEX, terms).unwrap();
            }
            OthersKeep(weight) => gate.maps().set_kept([(Uid(7), weight)].into_iter()).unwrap(),
            Sprays(it) => {
                gate.maps().set_sprayers([Uid(if it { 0 } else { 7 })].into_iter()).unwrap()
            }
            Read => gate.maps().note_progress(Some(Progress::Read)).unwrap(),
            Drain => gate.maps().note_progress(Some(Progress::Emptied)).unwrap(),
            Counted(refused, floods) => {
                let counted = (gate.maps().read(INDEX, flow).dropped, gate.maps().flood_drops());
                assert_eq!(counted, (refused, floods), "{name}: line {position}");
            }
        }
    }
}

/// Plays each case on a fresh gate, and panics at the first line that does not hold.
pub fn play_all<R: Runner>(mut fresh: impl FnMut() -> R) {
    for (name, lines) in CASES {
        play(name, lines, fresh());
    }
}
