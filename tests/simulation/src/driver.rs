//! The IPoIB driver: it joins for receivers and senders, queues 64 packets, and forgets idle groups.

use std::time::Duration;

use ibmcast_core::{Destination, InterfaceEvent};
use ibmcast_proto::{Mgid, Mlid};

use crate::count::Owner;
use crate::node::broadcast;
use crate::sm::{FULL, SENDONLY};
use crate::world::{LOCAL, REMOTE, World};

const QUEUE: usize = 64;
const REAP_INTERVAL: Duration = Duration::from_secs(30);
const IDLE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);

/// A packet's number, and the flow that it leads if it does.
pub(crate) type Frame = (usize, Option<Destination>);

#[derive(Debug, Default)]
pub(crate) struct Membership {
    sendonly: bool,
    joining: bool,
    failures: u32,
    mlid: Option<Mlid>,
    queue: Vec<Frame>,
    last_packet: Duration,
}

impl World {
    pub(crate) fn has_broadcast(&self) -> bool {
        self.driver.get(&broadcast()).is_some_and(|group| group.mlid.is_some())
    }

    fn is_wanted(&self, mgid: Mgid) -> bool {
        self.up
            && (mgid == broadcast()
                || self.receivers.contains(&mgid)
                || self.listed.contains(&mgid))
    }

    pub(crate) fn driver_send(&mut self, mgid: Mgid, frame: Frame) {
        if !self.has_broadcast() {
            return self.driver_done_with(frame);
        }
        let group = self
            .driver
            .entry(mgid)
            .or_insert_with(|| Membership { sendonly: true, ..Membership::default() });
        group.last_packet = self.now;
        match group.mlid {
            Some(mlid) => self.transmit(mgid, mlid, frame),
            None if group.queue.len() < QUEUE => {
                group.queue.push(frame);
                if group.failures == 0 {
                    self.driver_join(mgid);
                }
            }
            None => self.driver_done_with(frame),
        }
    }

    fn transmit(&mut self, mgid: Mgid, mlid: Mlid, frame: Frame) {
        let programmed = self.programmed_at.get(&mgid).is_none_or(|at| *at <= self.now);
        let both = [LOCAL, REMOTE].iter().all(|port| self.sm.join_state(*port, mgid) != 0);
        match self.sm.mlid(mgid) {
            Some(current) if current != mlid => self.ledger.excuse(frame.0),
            _ if programmed && both => self.ledger.note_delivered(frame.0),
            _ => {}
        }
        self.driver_done_with(frame);
    }

    fn driver_done_with(&mut self, (_, lead): Frame) {
        if let Some(destination) = lead {
            self.tell_later(InterfaceEvent::LeadTaken(destination));
        }
    }

    fn driver_join(&mut self, mgid: Mgid) {
        let possible = mgid == broadcast() || self.has_broadcast();
        if let Some(group) = self
            .driver
            .get_mut(&mgid)
            .filter(|group| possible && !group.joining && group.mlid.is_none())
        {
            group.joining = true;
            let bits = if group.sendonly { SENDONLY } else { FULL };
            self.count_join(Owner::Driver, mgid, bits);
        }
    }

    pub(crate) fn driver_joined(&mut self, mgid: Mgid, mlid: Option<Mlid>) {
        let Some(group) = self.driver.get_mut(&mgid) else {
            return;
        };
        (group.joining, group.mlid) = (false, mlid);
        group.failures = if mlid.is_some() { 0 } else { group.failures + 1 };
        if mlid.is_none() && !(group.sendonly && group.failures > 1) {
            self.after(RETRY, move |world| world.driver_join(mgid));
        } else {
            group.failures = 0;
            for frame in std::mem::take(&mut group.queue) {
                match mlid {
                    Some(mlid) => self.transmit(mgid, mlid, frame),
                    None => self.driver_done_with(frame),
                }
            }
        }
        if mgid == broadcast() && mlid.is_some() {
            self.set_carrier(true);
        }
        self.driver_follow_list();
    }

    /// Joins and leaves as the list of receivers says. A leave waits for its own join to end.
    pub(crate) fn driver_follow_list(&mut self) {
        let stale = |(mgid, group): &(&Mgid, &Membership)| {
            !group.joining && group.sendonly == self.is_wanted(**mgid)
        };
        for mgid in self.driver.iter().filter(stale).map(|(mgid, _)| *mgid).collect::<Vec<_>>() {
            self.driver_leave(mgid);
        }
        let wanted = self.receivers.iter().chain(&self.listed).copied().chain([broadcast()]);
        for mgid in wanted.filter(|mgid| self.is_wanted(*mgid)).collect::<Vec<_>>() {
            if self.driver.entry(mgid).or_default().failures == 0 {
                self.driver_join(mgid);
            }
        }
    }

    fn driver_leave(&mut self, mgid: Mgid) {
        self.count_leave(Owner::Driver, mgid);
        for frame in self.driver.remove(&mgid).into_iter().flat_map(|group| group.queue) {
            self.driver_done_with(frame);
        }
    }

    pub(crate) fn driver_flush(&mut self) {
        for (mgid, joining) in
            self.driver.iter().map(|(mgid, group)| (*mgid, group.joining)).collect::<Vec<_>>()
        {
            if joining {
                self.ledger.note_unanswered(mgid);
            }
            self.driver_leave(mgid);
        }
    }

    pub(crate) fn driver_reap(&mut self) {
        let idle = |(_, group): &(&Mgid, &Membership)| {
            group.sendonly && !group.joining && group.last_packet + IDLE < self.now
        };
        for mgid in self.driver.iter().filter(idle).map(|(mgid, _)| *mgid).collect::<Vec<_>>() {
            self.driver_leave(mgid);
        }
        self.after(REAP_INTERVAL, World::driver_reap);
    }
}
