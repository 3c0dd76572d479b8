//! The IPoIB driver: it joins for receivers and senders, queues 64 packets, and forgets idle groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibmcast_core::{Destination, IfIndex, InterfaceEvent, Link};
use ibmcast_proto::{Mgid, Mlid};

use crate::count::Owner;
use crate::daemon::Input;
use crate::gate::Socket;
use crate::gate::frame::{framed, number_of};
use crate::node::{broadcast, link};
use crate::sm::{FULL, SENDONLY};
use crate::world::{LOCAL, REMOTE, World};

const QUEUE: usize = 64;
const REAP_INTERVAL: Duration = Duration::from_secs(30);
const IDLE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) mgid: Mgid,
    pub(crate) packet: Vec<u8>,
    pub(crate) socket: Socket,
    pub(crate) tc_index: u32,
    /// The flow that it leads, if it does.
    pub(crate) leads: Option<Destination>,
}

#[derive(Debug, Default)]
struct Membership {
    sendonly: bool,
    joining: bool,
    failures: u32,
    mlid: Option<Mlid>,
    queue: Vec<Frame>,
    last_packet: Duration,
}

/// One interface.
#[derive(Debug)]
pub(crate) struct Netdev {
    pub(crate) link: Link,
    pub(crate) receivers: BTreeSet<Mgid>,
    /// What the daemon has added to them.
    pub(crate) listed: BTreeSet<Mgid>,
    groups: BTreeMap<Mgid, Membership>,
}

impl Netdev {
    fn wants(&self, mgid: Mgid) -> bool {
        let named = self.receivers.contains(&mgid) || self.listed.contains(&mgid);
        self.link.up && (mgid == self.link.broadcast || named)
    }

    fn has_broadcast(&self) -> bool {
        self.groups.get(&self.link.broadcast).is_some_and(|group| group.mlid.is_some())
    }

    pub(crate) fn queued(&self, mgid: Mgid) -> usize {
        self.groups.get(&mgid).map_or(0, |group| group.queue.len())
    }

    fn groups_where(&self, chosen: impl Fn(Mgid, &Membership) -> bool) -> Vec<Mgid> {
        self.groups
            .iter()
            .filter(|(mgid, group)| chosen(**mgid, group))
            .map(|each| *each.0)
            .collect()
    }
}

impl World {
    pub(crate) fn netdev(&mut self, index: IfIndex) -> &mut Netdev {
        self.netdevs.get_mut(&index).expect("the interface exists")
    }

    pub(crate) fn indexes(&self) -> Vec<IfIndex> {
        self.netdevs.keys().copied().collect()
    }

    pub(crate) fn add_netdev(&mut self, index: IfIndex) {
        self.netdevs.entry(index).or_insert_with(|| Netdev {
            link: Link { carrier: false, ..link(index) },
            receivers: BTreeSet::new(),
            listed: BTreeSet::new(),
            groups: BTreeMap::new(),
        });
        self.post(Input::Links);
        self.driver_follow_list(index);
    }

    pub(crate) fn has_broadcast(&self, index: IfIndex) -> bool {
        self.netdevs.get(&index).is_some_and(Netdev::has_broadcast)
    }

    /// A frame comes to the interface's hook: from its socket, or again after waiting for a join.
    /// True if it gets past the gate, other than as one of a burst's first.
    pub(crate) fn transmit(&mut self, index: IfIndex, mut frame: Frame) -> bool {
        let (now, bytes) = (self.instant(), framed(frame.mgid, &frame.packet));
        if let Some(daemon) = &self.daemon {
            let judgement = daemon.gate.judge(index, frame.socket, &mut frame.tc_index, bytes, now);
            if !judgement.notes.is_empty() {
                self.woken_daemon().expect("a daemon").tap.extend(judgement.notes);
            }
            if !judgement.passed {
                return false;
            }
        }
        let went_ahead = frame.tc_index != 0;
        self.driver_send(index, frame);
        !went_ahead
    }

    fn driver_send(&mut self, index: IfIndex, frame: Frame) {
        self.ledger.note_past_the_gate(number_of(&frame.packet));
        let Some(netdev) = self.netdevs.get_mut(&index).filter(|netdev| netdev.has_broadcast())
        else {
            return self.driver_done_with(index, &frame);
        };
        let mgid = frame.mgid;
        let fresh = || Membership { sendonly: true, ..Membership::default() };
        let group = netdev.groups.entry(mgid).or_insert_with(fresh);
        group.last_packet = self.now;
        match group.mlid {
            Some(mlid) => {
                self.cross_fabric(mlid, &frame);
                self.driver_done_with(index, &frame);
            }
            None if group.queue.len() < QUEUE => {
                group.queue.push(frame);
                if group.failures == 0 {
                    self.driver_join(index, mgid);
                }
            }
            None => self.driver_done_with(index, &frame),
        }
    }

    fn cross_fabric(&mut self, mlid: Mlid, frame: &Frame) {
        let (mgid, number) = (frame.mgid, number_of(&frame.packet));
        let programmed = self.programmed_at.get(&mgid).is_none_or(|at| *at <= self.now);
        let both = [LOCAL, REMOTE].iter().all(|port| self.sm.join_state(*port, mgid) != 0);
        // Where the daemon cannot join first, the switch is as late as it is for the kernel alone.
        let by_driver = self.is_hidden_by_holds(mgid) || self.ledger.may_overtake(number);
        match self.sm.mlid(mgid) {
            Some(current) if current != mlid => self.ledger.excuse(number),
            _ if programmed && both => self.ledger.note_delivered(number),
            _ if both && by_driver => self.ledger.excuse(number),
            _ => {}
        }
    }

    /// Whether an interface in the group's partition has `umcast`.
    pub(crate) fn is_hidden_by_holds(&self, mgid: Mgid) -> bool {
        let mut links = self.netdevs.values().map(|netdev| &netdev.link);
        links.any(|link| link.umcast && link.broadcast.pkey() == mgid.pkey())
    }

    fn driver_done_with(&mut self, index: IfIndex, frame: &Frame) {
        if let Some(destination) = frame.leads {
            self.post_about(index, InterfaceEvent::LeadTaken(destination));
        }
    }

    fn driver_join(&mut self, index: IfIndex, mgid: Mgid) {
        let possible = self.port_active && (mgid.is_broadcast() || self.has_broadcast(index));
        let group = self.netdevs.get_mut(&index).and_then(|netdev| netdev.groups.get_mut(&mgid));
        if let Some(group) =
            group.filter(|group| possible && !group.joining && group.mlid.is_none())
        {
            group.joining = true;
            let bits = if group.sendonly { SENDONLY } else { FULL };
            self.count_join(Owner::Driver(index), mgid, bits);
        }
    }

    pub(crate) fn driver_joined(&mut self, index: IfIndex, mgid: Mgid, mlid: Option<Mlid>) {
        let Some(group) = self.netdev(index).groups.get_mut(&mgid) else {
            return;
        };
        (group.joining, group.mlid) = (false, mlid);
        group.failures = if mlid.is_some() { 0 } else { group.failures + 1 };
        if mlid.is_none() && !(group.sendonly && group.failures > 1) {
            self.after(RETRY, move |world| world.driver_join(index, mgid));
        } else {
            group.failures = 0;
            for frame in std::mem::take(&mut group.queue) {
                match mlid {
                    Some(_) => _ = self.transmit(index, frame),
                    None => self.driver_done_with(index, &frame),
                }
            }
        }
        if mgid.is_broadcast() && mlid.is_some() && !self.netdev(index).link.carrier {
            self.netdev(index).link.carrier = true;
            self.post(Input::Links);
        }
        self.driver_follow_list(index);
    }

    /// Joins and leaves as the list of receivers says. A leave waits for its own join to end.
    pub(crate) fn driver_follow_list(&mut self, index: IfIndex) {
        let Some(netdev) = self.netdevs.get(&index) else {
            return;
        };
        let stale = netdev
            .groups_where(|mgid, group| !group.joining && group.sendonly == netdev.wants(mgid));
        let wanted = netdev.receivers.iter().chain(&netdev.listed).copied();
        let wanted: Vec<_> =
            wanted.chain([broadcast(index)]).filter(|mgid| netdev.wants(*mgid)).collect();
        stale.into_iter().for_each(|mgid| self.driver_leave(index, mgid));
        for mgid in wanted {
            if self.netdev(index).groups.entry(mgid).or_default().failures == 0 {
                self.driver_join(index, mgid);
            }
        }
    }

    fn driver_leave(&mut self, index: IfIndex, mgid: Mgid) {
        self.count_leave(Owner::Driver(index), mgid);
        let group = self.netdev(index).groups.remove(&mgid);
        for frame in group.into_iter().flat_map(|group| group.queue) {
            self.driver_done_with(index, &frame);
        }
    }

    pub(crate) fn driver_flush(&mut self, index: IfIndex) {
        for mgid in self.netdev(index).groups_where(|_, group| group.joining) {
            self.ledger.note_unanswered(mgid);
        }
        for mgid in self.netdev(index).groups_where(|_, _| true) {
            self.driver_leave(index, mgid);
        }
    }

    pub(crate) fn driver_reap(&mut self) {
        let now = self.now;
        let idle = |_, group: &Membership| {
            group.sendonly && !group.joining && group.last_packet + IDLE < now
        };
        for index in self.indexes() {
            for mgid in self.netdev(index).groups_where(idle) {
                self.driver_leave(index, mgid);
            }
        }
        self.after(REAP_INTERVAL, World::driver_reap);
    }
}
