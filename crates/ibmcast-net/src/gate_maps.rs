//! What the daemon and the gate tell each other.

use ibmcast_core::limits::GATE_IDLE;
use ibmcast_core::{Destination, GateMode, GateReading, GateRule, IfIndex, Vouched};

use crate::clock::Clock;
use crate::error::Error;
use crate::layout::{self, daemon, flow, flow_key, group_key, rule, watchdog};
use crate::table::{Table, Tables};

/// The gate's maps.
pub struct GateMaps {
    flows: Box<dyn Table<flow_key, flow>>,
    rules: Box<dyn Table<flow_key, rule>>,
    vouched: Box<dyn Table<group_key, u32>>,
    modes: Box<dyn Table<u32, u32>>,
    own_sockets: Box<dyn Table<u64, u32>>,
    daemon_map: Box<dyn Table<u32, daemon>>,
    watchdog: Box<dyn Table<u32, watchdog>>,
    daemon: daemon,
    clock: Clock,
}

impl GateMaps {
    /// Takes the maps of a gate that is to divert to the tap device with that index.
    pub fn new(tables: &mut impl Tables, clock: Clock, tap: IfIndex) -> Result<Self, Error> {
        let mut maps = Self {
            flows: tables.hash("flows")?,
            rules: tables.hash("rules")?,
            vouched: tables.hash("vouched")?,
            modes: tables.hash("modes")?,
            own_sockets: tables.hash("own_sockets")?,
            daemon_map: tables.array("daemon")?,
            watchdog: tables.array("watchdog")?,
            daemon: daemon { idle: GATE_IDLE.as_nanos() as u64, ..daemon::default() },
            clock,
        };
        maps.divert_to(tap)?;
        Ok(maps)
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
        self.daemon_map.set(0, Some(self.daemon))
    }

    /// Has the gate pass every packet of the socket with this cookie.
    pub fn admit_replays_from(&mut self, cookie: u64) -> Result<(), Error> {
        self.own_sockets.set(cookie, Some(layout::SOCKET_REPLAY))
    }

    pub(crate) fn expect_test_from(&mut self, cookie: u64) -> Result<(), Error> {
        self.own_sockets.set(cookie, Some(layout::SOCKET_TEST))
    }

    pub(crate) fn has_seen_test_from(&self, cookie: u64) -> bool {
        self.own_sockets.get(cookie) == Some(layout::SOCKET_TEST_SEEN)
    }

    /// Sets what the gate does on an interface.
    pub fn set_mode(&mut self, index: IfIndex, mode: GateMode) -> Result<(), Error> {
        let mode = match mode {
            GateMode::Absent => None,
            GateMode::Observing => Some(layout::MODE_OBSERVING),
            GateMode::Enforcing => Some(layout::MODE_ENFORCING),
        };
        self.modes.set(index.0, mode)
    }

    /// Sets or removes the rule for one destination.
    pub fn set_rule(
        &mut self,
        index: IfIndex,
        destination: Destination,
        wanted: Option<GateRule>,
    ) -> Result<(), Error> {
        let entry = wanted.map(|wanted| match wanted {
            GateRule::Open { replayed } => {
                rule { state: layout::RULE_OPEN, replayed: replayed.0, closed_until: 0 }
            }
            GateRule::Closed { until } => {
                let closed_until = self.clock.nanos(until);
                rule { state: layout::RULE_CLOSED, replayed: 0, closed_until }
            }
        });
        self.rules.set(flow_key::new(index, destination), entry)
    }

    /// Sets whether something may pass undecided when the way to the daemon is full.
    pub fn vouch(&mut self, index: IfIndex, what: Vouched, allowed: bool) -> Result<(), Error> {
        self.vouched.set(group_key::new(index, what), allowed.then_some(0))
    }

    /// Removes the rule for one destination and what the gate has counted for it.
    pub fn forget(&mut self, index: IfIndex, destination: Destination) -> Result<(), Error> {
        self.set_rule(index, destination, None)?;
        self.flows.set(flow_key::new(index, destination), None)
    }

    /// What the gate has seen of one destination.
    pub fn read(&self, index: IfIndex, destination: Destination) -> GateReading {
        let flow = self.flows.get(flow_key::new(index, destination));
        flow.map_or_else(GateReading::default, |flow| GateReading {
            last_packet: Some(self.clock.instant(flow.last_packet)),
            dropped: flow.dropped,
            cgroup: flow.cgroup,
        })
    }

    /// Every destination that the gate keeps count of.
    pub fn destinations(&self) -> Vec<(IfIndex, Destination)> {
        self.flows.keys().into_iter().map(|key| (IfIndex(key.ifindex), key.destination())).collect()
    }

    /// Packets dropped because their sender had used up its room in the tap.
    pub fn flood_drops(&self) -> u64 {
        self.watchdog.get(0).map_or(0, |watchdog| watchdog.flood_drops)
    }
}
