//! Carrying what the gate and netlink say to the core.

use std::sync::Arc;

use ibmcast_core::{Destination, IfIndex, InterfaceEvent, Packet, Uid};
use ibmcast_net::Note;

use super::{Daemon, network};
use crate::report::Attribution;

impl Daemon<'_> {
    pub(super) async fn on_network(&mut self, input: network::Input) {
        match input {
            network::Input::Notes { notes, more } => {
                self.on_notes(notes);
                if more {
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
                Note::Diverted(index, destination, packet) => {
                    self.attribute(index, destination, &packet);
                    self.tell_about(index, InterfaceEvent::Diverted(destination, packet));
                }
                Note::Observed(index, destination, packet) => {
                    self.attribute(index, destination, &packet);
                    self.tell_about(index, InterfaceEvent::Observed(destination, packet.sender));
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

    /// Notes who started a flow.
    fn attribute(&mut self, index: IfIndex, destination: Destination, packet: &Packet) {
        if packet.first && packet.sender != Uid::KERNEL {
            let cgroup = self.network.gate.maps.read(index, destination).cgroup;
            let attribution = Arc::new(Attribution::new(packet, cgroup));
            self.reporter.identify(Arc::clone(&attribution));
            self.senders.insert((index, destination), attribution);
        }
    }
}
