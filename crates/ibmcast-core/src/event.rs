//! What the outside world tells the core.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ibmcast_proto::{Gid, Mgid, Mlid, Reply, Request};

use crate::{Destination, GateReading, IfIndex, Link, Packet, PortState, Uid};

/// Something that happened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// An interface appeared or changed. Its port has been announced first.
    Link(Link),
    /// An interface is gone.
    LinkRemoved(IfIndex),
    /// A port appeared or changed.
    Port {
        /// Which.
        port: Gid,
        /// How it is now.
        state: PortState,
        /// The SA has forgotten the port's memberships, and the kernel has voided its holds.
        reset: bool,
    },
    /// A port is gone. Its interfaces have been removed first.
    PortRemoved(Gid),
    /// The kernel's `gc_interval` for neighbours, by which the driver forgets idle groups.
    GcInterval(Duration),
    /// Whether the driver may join its senders as full members, as it does before Linux 5.12 when it
    /// has looked at the SM's abilities too soon.
    SendersMayBeFull(bool),
    /// The SA answered an [`Action::Ask`](crate::Action::Ask), perhaps long ago.
    Reply(Gid, Request, Reply),
    /// Something happened on one interface.
    Interface(IfIndex, InterfaceEvent),
}

/// Something that happened on one interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InterfaceEvent {
    /// The gate could not be attached or does not work on this driver, and is gone.
    GateFailed(String),
    /// What made the gate fail has ended, so it need not wait for its next try.
    GatePossible,
    /// The gate diverted a packet.
    Diverted(Destination, Packet),
    /// The gate passed a packet of a flow that has no open rule.
    Passed(Destination, Uid),
    /// Another user or job sends the flow now.
    NewSender(Destination),
    /// The driver no longer has a flow's leading packet in its queue.
    LeadTaken(Destination),
    /// The device had no room for the packet just replayed.
    Congested(Destination, Packet),
    /// The gate refused the fragment just replayed, since receivers have given up on its datagram.
    Interrupted(Destination, Packet),
    /// The kernel would not take the packet just replayed, as when the interface is down.
    ReplayFailed(Destination),
    /// The answer to [`InterfaceAction::ReadGate`](crate::InterfaceAction::ReadGate).
    GateRead(Destination, GateReading),
    /// Every group that the driver is to receive, other than those that only we have listed.
    Receivers(BTreeSet<Mgid>),
    /// A receiver left, perhaps too soon after it came to have been seen.
    ReceiverLeft(IpAddr),
    /// The answer to [`InterfaceAction::BindHolds`](crate::InterfaceAction::BindHolds).
    HoldsBound(Result<(), String>),
    /// The kernel has voided the interface's holds.
    HoldsVoided,
    /// A hold stands, with the MLID that the kernel uses, or it has failed and been let go.
    Hold(Mgid, Result<Mlid, HoldError>),
}

impl InterfaceEvent {
    /// The one flow that it is about.
    pub(crate) fn destination(&self) -> Option<Destination> {
        use InterfaceEvent::*;
        match *self {
            Diverted(to, _) | Passed(to, _) | Congested(to, _) | GateRead(to, _) => Some(to),
            LeadTaken(to) | ReplayFailed(to) | NewSender(to) | Interrupted(to, _) => Some(to),
            _ => None,
        }
    }
}

/// Why a hold does not stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldError {
    /// The SA said no. The kernel does not pass on its reason.
    Refused,
    /// No answer came, so the SA may or may not have made the record.
    Unanswered,
    /// The kernel will not send a sendonly join, since it takes the SM to have none.
    Unsupported,
    /// The port was reset or the driver has left the broadcast group: no hold is any good.
    Voided,
}
