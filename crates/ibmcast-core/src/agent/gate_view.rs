//! What the gate is told beforehand, so that it needs no help from a daemon that has no processor.

use std::time::Duration;

use super::Agent;
use crate::interface::Interface;
use crate::limits::{KEEP, KEEP_WHEN_SHAPED};
use crate::settings::Mode;
use crate::{Egress, GateTerms, IfIndex, Uid};

/// So many flows in vain are a spray. A starved daemon knows of no more than its first list brought.
const SPRAY: usize = 128;

impl Agent {
    /// The terms of each interface.
    pub fn gate_terms(&self) -> impl Iterator<Item = (IfIndex, GateTerms)> {
        self.interfaces.iter().map(|(index, interface)| {
            let keep = if interface.link.egress == Egress::Plain { KEEP } else { KEEP_WHEN_SHAPED };
            (
                *index,
                GateTerms { delay: interface.max_delay(), keep, credit: self.credit(interface) },
            )
        })
    }

    fn credit(&self, interface: &Interface) -> Option<u32> {
        let port = &self.ports[&interface.link.port];
        match interface.settings.mode {
            Mode::Permissive => Some(u32::MAX),
            _ if !interface.settings.creates_every_group() => None,
            _ => port.admission.credit(port.limits(interface), self.shared.undecided_flows.total()),
        }
    }

    /// The weight of the packets that are kept for each user.
    pub fn kept(&self) -> impl Iterator<Item = (Uid, usize)> {
        self.shared.kept.users()
    }

    /// The users who are known to send to many groups in vain.
    pub fn sprayers(&self) -> impl Iterator<Item = Uid> {
        let users = self.shared.vain_flows.users();
        users.filter(|(_, flows)| *flows >= SPRAY).map(|(user, _)| user)
    }

    /// How long a flow may be quiet before the gate takes its next packet for a first one.
    pub fn gate_idle(&self) -> Duration {
        self.shared.driver_idle.gate()
    }
}
