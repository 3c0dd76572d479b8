//! What the daemon and the gate tell each other.

use std::collections::BTreeMap;
use std::time::Duration;

use ibmcast_core::limits::JOIN_AT_THE_SA;
use ibmcast_core::{Agent, Destination, GateMode, GateReading, GateRule, GateTerms, IfIndex, Uid};
use ibmcast_proto::Mgid;

use crate::clock::Clock;
use crate::error::Error;
use crate::layout::{self, bypass, daemon, flow, flow_key, group_key, interface, rule, totals};
use crate::table::{Table, Tables};

/// Kept weights are told in such steps, so that a lone packet costs no update.
const WEIGHT_STEP: usize = 64;
const NO_CREDIT: i32 = -1;

/// How far the daemon has got with the tap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It has read some packets, and left others.
    Read,
    /// It has read them all.
    Emptied,
}

/// The gate's maps.
pub struct GateMaps {
    flows: Box<dyn Table<flow_key, flow>>,
    rules: Box<dyn Table<flow_key, rule>>,
    members: Box<dyn Table<group_key, u32>>,
    bypasses: Box<dyn Table<group_key, bypass>>,
    /// The keys that are in `bypasses`.
    bypassed: BTreeMap<IfIndex, Vec<[u8; 16]>>,
    own_sockets: Box<dyn Table<u64, u32>>,
    totals: Box<dyn Table<u32, totals>>,
    interfaces: Written<interface>,
    kept: Written<u32>,
    sprayers: Written<u32>,
    daemon_map: Written<daemon>,
    daemon: daemon,
    progress: Progress,
    clock: Clock,
}

/// A map that only the daemon writes, and only where it changes.
struct Written<V> {
    table: Box<dyn Table<u32, V>>,
    values: BTreeMap<u32, V>,
}

impl<V: Copy + PartialEq> Written<V> {
    fn new(table: Box<dyn Table<u32, V>>) -> Self {
        Self { table, values: BTreeMap::new() }
    }

    fn set(&mut self, key: u32, value: Option<V>) -> Result<(), Error> {
        if self.values.get(&key) != value.as_ref() {
            self.table.set(key, value)?;
            match value {
                Some(value) => self.values.insert(key, value),
                None => self.values.remove(&key),
            };
        }
        Ok(())
    }

    fn replace(&mut self, wanted: BTreeMap<u32, V>) -> Result<(), Error> {
        let gone: Vec<_> =
            self.values.keys().filter(|key| !wanted.contains_key(key)).copied().collect();
        gone.into_iter().try_for_each(|key| self.set(key, None))?;
        wanted.into_iter().try_for_each(|(key, value)| self.set(key, Some(value)))
    }
}

impl GateMaps {
    /// Takes the maps of a gate that is to divert to the tap device with that index.
    pub fn new(tables: &mut impl Tables, clock: Clock, tap: IfIndex) -> Result<Self, Error> {
        let mut maps = Self {
            flows: tables.hash("flows")?,
            rules: tables.hash("rules")?,
            members: tables.hash("members")?,
            bypasses: tables.hash("bypasses")?,
            bypassed: BTreeMap::new(),
            own_sockets: tables.hash("own_sockets")?,
            totals: tables.array("totals")?,
            interfaces: Written::new(tables.hash("interfaces")?),
            kept: Written::new(tables.hash("kept")?),
            sprayers: Written::new(tables.hash("sprayers")?),
            daemon_map: Written::new(tables.array("daemon")?),
            daemon: daemon::default(),
            progress: Progress::Emptied,
            clock,
        };
        maps.divert_to(tap)?;
        Ok(maps)
    }

    /// Points the gate at a new tap device.
    pub fn divert_to(&mut self, tap: IfIndex) -> Result<(), Error> {
        self.daemon.tap = tap.0;
        self.note_progress(Some(Progress::Emptied))
    }

    /// Tells the gate how the core stands, and that the daemon has read from the tap, if it has.
    pub fn follow(&mut self, agent: &Agent, progress: Option<Progress>) -> Result<(), Error> {
        self.progress = progress.unwrap_or(self.progress);
        self.set_idle(agent.gate_idle());
        for (index, terms) in agent.gate_terms() {
            self.set_terms(index, terms)?;
        }
        self.set_kept(agent.kept())?;
        self.set_sprayers(agent.sprayers())?;
        self.note_progress(progress)
    }

    /// Shows the gate that the daemon is alive, and what else has changed of the daemon as a whole.
    pub fn note_progress(&mut self, progress: Option<Progress>) -> Result<(), Error> {
        let daemon = &mut self.daemon;
        daemon.reads = daemon.reads.wrapping_add(progress.is_some().into());
        daemon.drains = daemon.drains.wrapping_add((progress == Some(Progress::Emptied)).into());
        self.daemon_map.set(0, Some(self.daemon))
    }

    /// Sets how long a flow may be quiet, from the next [`note_progress`](Self::note_progress) on.
    pub fn set_idle(&mut self, idle: Duration) {
        self.daemon.idle = idle.as_nanos() as u64;
    }

    /// Sets the weight of each user's kept packets.
    ///
    /// Until the tap has been emptied the gate still counts what has been read from it, and would
    /// count that twice.
    pub fn set_kept(&mut self, kept: impl Iterator<Item = (Uid, usize)>) -> Result<(), Error> {
        if self.progress == Progress::Read {
            return Ok(());
        }
        let rounded = |weight: usize| (weight - weight % WEIGHT_STEP) as u32;
        let (mut users, mut total) = (BTreeMap::new(), 0);
        for (user, weight) in kept {
            total += weight;
            if weight >= WEIGHT_STEP {
                users.insert(user.0, rounded(weight));
            }
        }
        self.daemon.kept = rounded(total);
        self.kept.replace(users)
    }

    /// Sets the users for whom a stall of the daemon is not so soon taken for a hang.
    pub fn set_sprayers(&mut self, users: impl Iterator<Item = Uid>) -> Result<(), Error> {
        self.sprayers.replace(users.map(|user| (user.0, 1)).collect())
    }

    /// Sets the terms of an interface that has a mode. Its credit likewise shrinks only once the tap
    /// has been emptied, unless it ends.
    pub fn set_terms(&mut self, index: IfIndex, terms: GateTerms) -> Result<(), Error> {
        let Some(&old) = self.interfaces.values.get(&index.0) else {
            return Ok(());
        };
        let credit = match terms.credit.map(|credit| i32::try_from(credit).unwrap_or(i32::MAX)) {
            Some(credit) if self.progress == Progress::Read => credit.max(old.credit),
            credit => credit.unwrap_or(NO_CREDIT),
        };
        let (delay, keep) = (terms.delay.as_nanos() as u64, terms.keep);
        self.interfaces.set(index.0, Some(interface { delay, keep, credit, ..old }))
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
        // Until it has terms, nothing overflows but the tap.
        let fresh = interface {
            delay: u64::MAX / 2,
            keep: u32::MAX,
            credit: NO_CREDIT,
            ..interface::default()
        };
        let old = self.interfaces.values.get(&index.0).copied().unwrap_or(fresh);
        self.interfaces.set(index.0, mode.map(|mode| interface { mode, ..old }))
    }

    /// Sets or removes the rule for one destination.
    pub fn set_rule(
        &mut self,
        index: IfIndex,
        destination: Destination,
        wanted: Option<GateRule>,
    ) -> Result<(), Error> {
        let open = rule { state: layout::RULE_OPEN, replayed: 0, closed_until: 0, driver_left: 0 };
        let entry = wanted.map(|wanted| match wanted {
            GateRule::Open { replayed } => rule { replayed: replayed.0, ..open },
            GateRule::Rejoining { replayed, since } => {
                rule { replayed: replayed.0, driver_left: self.clock.nanos(since), ..open }
            }
            GateRule::Closed { until } => {
                rule { state: layout::RULE_CLOSED, closed_until: self.clock.nanos(until), ..open }
            }
        });
        self.rules.set(flow_key::new(index, destination), entry)
    }

    /// Sets that the port is in a group, and how long the driver may need to join it.
    pub fn vouch(
        &mut self,
        index: IfIndex,
        mgid: Mgid,
        join: Option<Duration>,
    ) -> Result<(), Error> {
        let key = group_key { ifindex: index.0, mgid: mgid.octets() };
        self.members.set(key, join.map(|time| time.as_millis() as u32))
    }

    /// Sets which groups of an interface go straight to the driver, in place of those set before.
    ///
    /// A publisher's groups are mostly neighbours, so thousands take a few system calls.
    pub fn bypass(&mut self, index: IfIndex, groups: &[Mgid]) -> Result<(), Error> {
        let empty = bypass { groups: [0; 32], join_ms: JOIN_AT_THE_SA.as_millis() as u32 };
        let mut blocks = BTreeMap::new();
        for mut first in groups.iter().map(|mgid| mgid.octets()) {
            let last = std::mem::take(&mut first[15]);
            blocks.entry(first).or_insert(empty).groups[usize::from(last / 8)] |= 1 << (last % 8);
        }
        let key = |mgid| group_key { ifindex: index.0, mgid };
        let before = self.bypassed.insert(index, blocks.keys().copied().collect());
        for gone in before.into_iter().flatten().filter(|first| !blocks.contains_key(first)) {
            self.bypasses.set(key(gone), None)?;
        }
        blocks.into_iter().try_for_each(|(first, block)| self.bypasses.set(key(first), Some(block)))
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
            since: Some(self.clock.instant(flow.since)),
            dropped: flow.dropped,
            sender_seen: Some(self.clock.instant(flow.sender_seen)),
            cgroup: flow.cgroup,
        })
    }

    /// Whether the gate has refused the flow's last replay, as the rest of an interrupted datagram.
    pub fn was_interrupted(&self, index: IfIndex, destination: Destination) -> bool {
        self.flows.get(flow_key::new(index, destination)).is_some_and(|flow| flow.interrupted != 0)
    }

    /// Every destination that the gate keeps count of.
    pub fn destinations(&self) -> Vec<(IfIndex, Destination)> {
        self.flows.keys().into_iter().map(|key| (IfIndex(key.ifindex), key.destination())).collect()
    }

    /// Packets dropped because their sender had used up its room in the tap.
    pub fn flood_drops(&self) -> u64 {
        self.totals.get(0).map_or(0, |totals| totals.flood_drops)
    }
}
