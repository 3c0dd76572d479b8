//! Carrying what the gate and netlink say to the core.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use ibmcast_core::{Destination, IfIndex, InterfaceEvent, Packet, Sequence, Uid};
use ibmcast_net::{Note, Progress};

use super::diversion::Inheritance;
use super::{Daemon, network};
use crate::report::Attribution;

impl Daemon<'_> {
    pub(super) async fn on_network(&mut self, input: network::Input) {
        match input {
            network::Input::Notes(notes, progress) => {
                self.on_notes(notes);
                self.inform_gate(Some(progress));
                if progress == Progress::Read {
                    // Without this, a flood would keep every other descriptor from being polled.
                    tokio::task::yield_now().await;
                }
            }
            network::Input::ReceiversChanged => self.read_receivers(),
            network::Input::Notifications(heard) => self.on_notifications(&heard).await,
        }
    }

    fn on_notes(&mut self, notes: Vec<Note>) {
        if notes.iter().any(|note| matches!(note, Note::Report(..))) {
            self.read_receivers();
        }
        for note in notes {
            match note {
                Note::Diverted(index, destination, mut packet) => {
                    packet.first = packet.first.map(|_| self.on_first(index, destination, &packet));
                    self.tell_about(index, InterfaceEvent::Diverted(destination, packet));
                }
                Note::Passed(index, destination, packet) => {
                    if !self.senders.contains_key(&(index, destination)) {
                        self.on_first(index, destination, &packet);
                    }
                    self.tell_about(index, InterfaceEvent::Passed(destination, packet.sender));
                }
                Note::Sender(index, destination, packet) => {
                    let cgroup = self.network.gate.maps.read(index, destination).cgroup;
                    if self.attribute(index, destination, &packet, cgroup) {
                        self.tell_about(index, InterfaceEvent::NewSender(destination));
                    }
                }
                Note::Report(index, left) => {
                    for address in left {
                        self.tell_about(index, InterfaceEvent::ReceiverLeft(address));
                    }
                }
                Note::Stalled => self
                    .reporter
                    .warn("the daemon was held up, so the gate let packets go to the kernel"),
                Note::Stray => {}
            }
        }
    }

    /// Has the packets that a killed daemon left decided as any others are.
    pub(super) async fn inherit(&mut self, left: Inheritance) {
        let mut left = ManuallyDrop::into_inner(left);
        left.retain(|note| matches!(note, Note::Diverted(..)));
        if left.is_empty() {
            return;
        }
        self.reporter.info(format!("taking over {} packets from the last daemon", left.len()));
        let mut later = HashMap::new();
        for note in left.iter_mut().rev() {
            if let Note::Diverted(index, destination, packet) = note {
                // They come ahead of all that the new gate counts, from 1.
                let later: &mut u32 = later.entry((*index, *destination)).or_default();
                packet.sequence = Sequence(later.wrapping_neg());
                *later += 1;
            }
        }
        // A flow of an interface that has not yet begun to act would go unjudged.
        self.perform_actions().await;
        self.on_notes(left);
        self.perform_actions().await;
    }

    pub(super) fn inform_gate(&mut self, progress: Option<Progress>) {
        // If this fails, the gate takes the daemon for hung and opens, which is the safe side.
        let _ = self.network.gate.maps.follow(&self.agent, progress);
    }

    /// Notes who sends a flow unless that is known, and gives how long its first packet has waited.
    fn on_first(&mut self, index: IfIndex, destination: Destination, packet: &Packet) -> Duration {
        let reading = self.network.gate.maps.read(index, destination);
        if !self.senders.contains_key(&(index, destination)) {
            self.attribute(index, destination, packet, reading.cgroup);
        }
        reading.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Notes who sends a flow. True if that is another user or job than before.
    fn attribute(
        &mut self,
        index: IfIndex,
        destination: Destination,
        packet: &Packet,
        cgroup: u64,
    ) -> bool {
        if packet.sender == Uid::KERNEL {
            return false;
        }
        let attribution = Arc::new(Attribution::new(packet, cgroup));
        self.reporter.identify(Arc::clone(&attribution));
        let old = self.senders.insert((index, destination), Arc::clone(&attribution));
        old.is_none_or(|old| !old.is_same_job(&attribution))
    }
}
