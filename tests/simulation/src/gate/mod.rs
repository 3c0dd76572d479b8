//! The real gate, compiled for this processor and run on a clock of our own.

pub mod cases;
pub mod frame;
mod helpers;
mod maps;

use std::time::{Duration, Instant};

use ibmcast_core::{IfIndex, Uid};
use ibmcast_net::{Clock, GateMaps, Note};

use helpers::Call;
use maps::Maps;

const PASS: i32 = -1;
const REFUSE: i32 = 2;
const REDIRECT: i32 = 7;
const TAP: IfIndex = IfIndex(99);
/// The gate's clock at the start. A real one is never near zero.
const UPTIME: Duration = Duration::from_secs(1000);

/// A sending socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Socket {
    cookie: u64,
    owner: Uid,
}

impl Socket {
    /// The daemon's own.
    pub const REPLAY: Self = Self { cookie: 1, owner: Uid(0) };

    /// One of this user's.
    pub fn of(owner: u32) -> Self {
        Self { cookie: 2 + u64::from(owner), owner: Uid(owner) }
    }
}

/// What the gate did with a packet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    /// It went on to the driver.
    pub passed: bool,
    /// What the daemon will read from the tap.
    pub notes: Vec<Note>,
}

impl Judgement {
    /// From the notes that were `copied` to the tap, the program's `verdict`, and the frame after it.
    pub fn new(copied: Vec<Note>, verdict: i32, frame: &[u8]) -> Self {
        assert!([PASS, REFUSE, REDIRECT].contains(&verdict), "the gate's verdict is {verdict}");
        let diverted = Note::from(frame);
        assert!(verdict == REDIRECT || diverted == Note::Stray, "a note was sent to the driver");
        let mut notes = copied;
        notes.extend((diverted != Note::Stray).then_some(diverted));
        Self { passed: verdict == PASS, notes }
    }
}

/// A freshly loaded gate.
pub struct NativeGate {
    /// The daemon's side of it.
    pub maps: GateMaps,
    tables: Maps,
    start: Instant,
}

impl NativeGate {
    /// No packet comes before `start`.
    pub fn load(start: Instant) -> Self {
        let mut tables = Maps::default();
        let clock = Clock { instant: start, since_boot: UPTIME };
        let mut maps = GateMaps::new(&mut tables, clock, TAP).expect("the maps");
        maps.admit_replays_from(Socket::REPLAY.cookie).expect("the maps");
        Self { maps, tables, start }
    }

    /// Runs the gate on one frame, whose `tc_index` it may change.
    pub fn judge(
        &self,
        index: IfIndex,
        socket: Socket,
        tc_index: &mut u32,
        frame: Vec<u8>,
        now: Instant,
    ) -> Judgement {
        let now = UPTIME + (now - self.start);
        let call = Call { maps: self.tables.clone(), now, socket, frame, copies: Vec::new() };
        let (verdict, call) = helpers::run(index, tc_index, call);
        let copied = call.copies.iter().map(|copy| Note::from(&copy[..]));
        Judgement::new(copied.collect(), verdict, &call.frame)
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.tables.named(b"rules").is_empty()
    }
}
