//! The node's applications.

use std::time::Duration;

use ibmcast_core::IfIndex;

use crate::driver::Frame;
use crate::gate::Socket;
use crate::gate::frame::packet;
use crate::node::{destination, mgid_on};
use crate::world::World;

pub(crate) const SPRAYER: u32 = 1001;
/// A socket's default send buffer.
const SEND_BUFFER: usize = 100_000;
const BLOCKED: Duration = Duration::from_micros(500);

/// A program that sends `count` datagrams, one per `gap`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sender {
    pub(crate) index: IfIndex,
    pub(crate) user: u32,
    pub(crate) group: u32,
    /// Each datagram goes to the next group.
    pub(crate) sprays: bool,
    pub(crate) size: usize,
    pub(crate) count: u32,
    pub(crate) gap: Duration,
    /// It sends more than the daemon keeps.
    pub(crate) floods: bool,
}

impl World {
    pub(crate) fn run_sender(&mut self, mut sender: Sender) {
        let mgid = mgid_on(sender.index, sender.group);
        let Some(netdev) = self.netdevs.get(&sender.index).filter(|_| sender.count > 0) else {
            return;
        };
        if netdev.queued(mgid) * sender.size > SEND_BUFFER {
            return self.after(BLOCKED, move |world| world.run_sender(sender));
        }
        let number = self.note_sent(&sender);
        let packet = packet(destination(sender.group), sender.size, number);
        let frame =
            Frame { mgid, packet, socket: Socket::of(sender.user), tc_index: 0, leads: None };
        let unread = |world: &World| world.daemon.as_ref().map_or(0, |daemon| daemon.tap.len());
        let before = unread(self);
        let passed = self.transmit(sender.index, frame);
        self.note_fate(&sender, passed, unread(self) > before);

        sender.count -= 1;
        sender.group += u32::from(sender.sprays);
        self.after(sender.gap, move |world| world.run_sender(sender));
    }
}
