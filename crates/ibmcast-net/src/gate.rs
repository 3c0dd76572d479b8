//! The loaded gate and its maps. One copy serves every interface.

use std::os::fd::AsFd;

use aya::Ebpf;
use aya::maps::{Array, HashMap, Map, MapData, MapError, ProgramArray};
use aya::programs::SchedClassifier;
use ibmcast_core::{Destination, GateMode, GateReading, GateRule, IfIndex, Link, Vouched};

use crate::clock::Clock;
use crate::error::{Error, Step};
use crate::layout::{self, Daemon, Flow, FlowKey, GroupKey, Rule, Watchdog};
use crate::packet_socket::PacketSocket;
use crate::programs::{Loader, program, take_map};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/gate.o"));

/// The name of the program on the interfaces, as `tc filter show` prints it.
const FILTER_NAME: &str = "ibmcast";
const LOAD: &str = "load the eBPF gate";
const UPDATE: &str = "update the gate";

/// A dying process's descriptors are released from the highest down, and some take long. Above
/// them all, the one that keeps the gate alive goes first.
const ALIVE_DESCRIPTOR: i32 = 1000;

/// An IGMP packet with no message, to 224.0.0.1: harmless if an unknown driver sends it out.
const TEST_PACKET: [u8; 20] =
    [0x45, 0, 0, 20, 0, 0, 0, 0, 1, 2, 0xd9, 0xe7, 0, 0, 0, 0, 224, 0, 0, 1];

/// The gate. Dropping it opens it on every interface.
pub struct Gate {
    _alive: ProgramArray<MapData>,
    programs: Ebpf,
    flows: HashMap<MapData, FlowKey, Flow>,
    rules: HashMap<MapData, FlowKey, Rule>,
    vouched: HashMap<MapData, GroupKey, u32>,
    modes: HashMap<MapData, u32, u32>,
    own_sockets: HashMap<MapData, u64, u32>,
    daemon_map: Array<MapData, Daemon>,
    watchdog: Array<MapData, Watchdog>,
    daemon: Daemon,
    test_socket: PacketSocket,
    clock: Clock,
}

fn classifier<'a>(programs: &'a mut Ebpf, name: &str) -> Result<&'a mut SchedClassifier, Error> {
    program(programs, name)
}

impl Gate {
    /// Loads the gate, which diverts to the tap device with that index.
    pub fn load(loader: &mut Loader, tap: IfIndex) -> Result<Self, Error> {
        let mut programs = loader.load(OBJECT, LOAD)?;
        classifier(&mut programs, FILTER_NAME)?.load().step(LOAD)?;
        let gate_name = match classifier(&mut programs, "ibmcast_gate")?.load() {
            Ok(()) => "ibmcast_gate",
            Err(_) => classifier(&mut programs, "ibmcast_gate_4")?
                .load()
                .map(|()| "ibmcast_gate_4")
                .step(LOAD)?,
        };

        let Some(Map::ProgramArray(alive)) = programs.take_map("alive") else {
            return Err(Error::new(LOAD, "no map alive"));
        };
        let alive = match rustix::io::fcntl_dupfd_cloexec(alive.fd().as_fd(), ALIVE_DESCRIPTOR) {
            Ok(high) => MapData::from_fd(high).step(LOAD)?,
            Err(_) => alive,
        };
        let mut alive = ProgramArray::try_from(Map::ProgramArray(alive)).step(LOAD)?;
        alive.set(0, classifier(&mut programs, gate_name)?.fd().step(LOAD)?, 0).step(LOAD)?;

        let mut gate = Self {
            _alive: alive,
            flows: take_map(&mut programs, "flows")?,
            rules: take_map(&mut programs, "rules")?,
            vouched: take_map(&mut programs, "vouched")?,
            modes: take_map(&mut programs, "modes")?,
            own_sockets: take_map(&mut programs, "own_sockets")?,
            daemon_map: take_map(&mut programs, "daemon")?,
            watchdog: take_map(&mut programs, "watchdog")?,
            programs,
            daemon: Daemon::default(),
            test_socket: PacketSocket::open()?,
            clock: Clock::new(),
        };
        gate.divert_to(tap)?;
        Ok(gate)
    }

    pub(crate) fn filter_program(&mut self) -> Result<&mut SchedClassifier, Error> {
        classifier(&mut self.programs, FILTER_NAME)
    }

    /// Points the gate at a new tap device.
    pub fn divert_to(&mut self, tap: IfIndex) -> Result<(), Error> {
        self.daemon.tap = tap.0;
        self.note_progress(true)
    }

    /// Shows the gate that the daemon is alive: it has read from the tap, and `emptied` it or not.
    pub fn note_progress(&mut self, emptied: bool) -> Result<(), Error> {
        self.daemon.reads = self.daemon.reads.wrapping_add(1);
        self.daemon.drains = self.daemon.drains.wrapping_add(emptied.into());
        self.daemon_map.set(0, self.daemon, 0).step(UPDATE)
    }

    pub(crate) fn admit_replays_from(&mut self, socket: &PacketSocket) -> Result<(), Error> {
        self.own_sockets.insert(socket.cookie, layout::SOCKET_REPLAY, 0).step(UPDATE)
    }

    /// Sends a test packet, to see that the gate gets this driver's packets and can read them.
    /// An interface that is down cannot be tested, and passes.
    pub fn test(&mut self, link: &Link) -> Result<(), Error> {
        const TEST: &str = "use the gate";
        let cookie = self.test_socket.cookie;
        self.own_sockets.insert(cookie, layout::SOCKET_TEST, 0).step(UPDATE)?;
        let all_hosts = ibmcast_proto::Mgid::for_address([224, 0, 0, 1].into(), link.broadcast);
        let sent = self.test_socket.send(link.index, all_hosts, &TEST_PACKET);
        let absent = |code| code == libc::ENETDOWN || code == libc::ENXIO;
        if self.own_sockets.get(&cookie, 0).step(TEST)? == layout::SOCKET_TEST_SEEN
            || sent.is_err_and(|error| error.raw_os_error().is_some_and(absent))
        {
            return Ok(());
        }
        Err(Error::new(
            TEST,
            "it did not recognise a test packet; the driver's link header is not IPoIB's, \
             or another tc filter takes or changes packets first",
        ))
    }

    /// Sets what the gate does on an interface.
    pub fn set_mode(&mut self, index: IfIndex, mode: GateMode) -> Result<(), Error> {
        match mode {
            GateMode::Absent => ignore_missing(self.modes.remove(&index.0)),
            GateMode::Observing => self.modes.insert(index.0, layout::MODE_OBSERVING, 0),
            GateMode::Enforcing => self.modes.insert(index.0, layout::MODE_ENFORCING, 0),
        }
        .step(UPDATE)
    }

    /// Sets or removes the rule for one destination.
    pub fn set_rule(
        &mut self,
        index: IfIndex,
        destination: Destination,
        rule: Option<GateRule>,
    ) -> Result<(), Error> {
        let key = FlowKey::new(index, destination);
        let rule = match rule {
            None => return ignore_missing(self.rules.remove(&key)).step(UPDATE),
            Some(GateRule::Open { replayed }) => {
                Rule { state: layout::RULE_OPEN, replayed: replayed.0, closed_until: 0 }
            }
            Some(GateRule::Closed { until }) => Rule {
                state: layout::RULE_CLOSED,
                replayed: 0,
                closed_until: self.clock.nanos(until),
            },
        };
        self.rules.insert(key, rule, 0).step(UPDATE)
    }

    /// Sets whether something may pass undecided when the way to the daemon is full.
    pub fn vouch(&mut self, index: IfIndex, what: Vouched, allowed: bool) -> Result<(), Error> {
        let key = GroupKey::new(index, what);
        match allowed {
            true => self.vouched.insert(key, 0, 0),
            false => ignore_missing(self.vouched.remove(&key)),
        }
        .step(UPDATE)
    }

    /// Removes the rule for one destination and what the gate has counted for it.
    pub fn forget(&mut self, index: IfIndex, destination: Destination) -> Result<(), Error> {
        self.set_rule(index, destination, None)?;
        ignore_missing(self.flows.remove(&FlowKey::new(index, destination))).step(UPDATE)
    }

    /// What the gate has seen of one destination.
    pub fn read(&self, index: IfIndex, destination: Destination) -> GateReading {
        let flow = self.flows.get(&FlowKey::new(index, destination), 0);
        flow.map_or_else(
            |_| GateReading::default(),
            |flow| GateReading {
                last_packet: Some(self.clock.instant(flow.last_packet)),
                dropped: flow.dropped,
                cgroup: flow.cgroup,
            },
        )
    }

    /// Every destination that the gate keeps count of.
    pub fn destinations(&self) -> Vec<(IfIndex, Destination)> {
        let keys = self.flows.keys().map_while(Result::ok);
        keys.map(|key| (IfIndex(key.ifindex), key.destination())).collect()
    }

    /// Packets dropped because their sender had used up its room in the tap.
    pub fn flood_drops(&self) -> u64 {
        self.watchdog.get(&0, 0).map_or(0, |watchdog| watchdog.flood_drops)
    }
}

fn ignore_missing(outcome: Result<(), MapError>) -> Result<(), MapError> {
    match outcome {
        Err(MapError::SyscallError(error))
            if error.io_error.raw_os_error() == Some(libc::ENOENT) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
