//! The loaded gate. One copy serves every interface.

use std::os::fd::AsFd;

use aya::Ebpf;
use aya::maps::{Map, MapData, ProgramArray};
use aya::programs::SchedClassifier;
use ibmcast_core::{IfIndex, Link};

use crate::clock::Clock;
use crate::error::{Error, Step};
use crate::gate_maps::GateMaps;
use crate::packet_socket::PacketSocket;
use crate::programs::{self, program};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/gate.o"));

/// The name of the program on the interfaces, as `tc filter show` prints it.
const FILTER_NAME: &str = "ibmcast";
const GATE_NAME: &str = "ibmcast_gate";
const LOAD: &str = "load the eBPF gate";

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
    /// What the daemon and the gate tell each other.
    pub maps: GateMaps,
    test_socket: PacketSocket,
}

fn classifier<'a>(programs: &'a mut Ebpf, name: &str) -> Result<&'a mut SchedClassifier, Error> {
    program(programs, name)
}

impl Gate {
    /// Loads the gate, which diverts to the tap device with that index.
    pub fn load(tap: IfIndex) -> Result<Self, Error> {
        let mut programs = programs::load(OBJECT, LOAD)?;
        classifier(&mut programs, FILTER_NAME)?.load().step(LOAD)?;
        classifier(&mut programs, GATE_NAME)?.load().step(LOAD)?;

        let Some(Map::ProgramArray(alive)) = programs.take_map("alive") else {
            return Err(Error::new(LOAD, "no map alive"));
        };
        let alive = match rustix::io::fcntl_dupfd_cloexec(alive.fd().as_fd(), ALIVE_DESCRIPTOR) {
            Ok(high) => MapData::from_fd(high).step(LOAD)?,
            Err(_) => alive,
        };
        let mut alive = ProgramArray::try_from(Map::ProgramArray(alive)).step(LOAD)?;
        alive.set(0, classifier(&mut programs, GATE_NAME)?.fd().step(LOAD)?, 0).step(LOAD)?;

        let maps = GateMaps::new(&mut programs, Clock::monotonic(), tap)?;
        Ok(Self { _alive: alive, programs, maps, test_socket: PacketSocket::open()? })
    }

    /// The program that is attached to interfaces.
    pub fn filter_program(&mut self) -> Result<&mut SchedClassifier, Error> {
        classifier(&mut self.programs, FILTER_NAME)
    }

    /// Sends a test packet, to see that the gate gets this driver's packets and can read them.
    /// An interface that is down cannot be tested, and passes.
    pub fn test(&mut self, link: &Link) -> Result<(), Error> {
        const TEST: &str = "use the gate";
        let cookie = self.test_socket.cookie;
        self.maps.expect_test_from(cookie)?;
        let all_hosts = ibmcast_proto::Mgid::for_address([224, 0, 0, 1].into(), link.broadcast);
        let sent = self.test_socket.send(link.index, all_hosts, &TEST_PACKET);
        let absent = |code| code == libc::ENETDOWN || code == libc::ENXIO;
        if self.maps.has_seen_test_from(cookie)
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
}
