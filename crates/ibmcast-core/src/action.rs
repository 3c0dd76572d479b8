//! What the core asks the outside world to do.

use std::time::Duration;

use ibmcast_proto::{Gid, JoinState, Mgid, Request};

use crate::{Destination, GateMode, GateRule, IfIndex, Notice, Packet};

/// Something to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Send a request to the SA through umad, once. The core does its own retrying.
    Ask(Gid, Request),
    /// Read the interfaces and their memberships again, since some changes are not announced.
    Resynchronise,
    /// Store [`Agent::saved`](crate::Agent::saved) for the next daemon.
    Save,
    /// Tell the administrator.
    Report(Notice),
    /// Do something on one interface.
    Interface(IfIndex, InterfaceAction),
}

/// Something to do on one interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InterfaceAction {
    /// Attach, switch or remove the gate.
    SetGateMode(GateMode),
    /// Set the gate's rule for a destination, or remove it.
    SetGate(Destination, Option<GateRule>),
    /// Remove the gate's rule for a destination and what it has counted.
    ForgetGate(Destination),
    /// Report what the gate has seen of a destination.
    ReadGate(Destination),
    /// Tell the gate that the port is in a group, and how long the driver may need to join it; or
    /// take that back.
    Vouch(Mgid, Option<Duration>),
    /// Tell the gate which groups exist and go straight to the driver, in place of those told before.
    Bypass(Vec<Mgid>),
    /// Hand a packet to the driver.
    Replay {
        /// Its flow.
        destination: Destination,
        /// Its link-layer destination.
        mgid: Mgid,
        /// The packet.
        packet: Packet,
        /// Report when the driver has sent it, which shows that the driver has joined.
        lead: bool,
    },
    /// Get ready to take holds, provided that the driver has joined the broadcast group.
    BindHolds,
    /// Let go of every hold at once.
    UnbindHolds,
    /// Join through rdma_cm, which the kernel counts together with the driver's own joins.
    Hold(Mgid, JoinState),
    /// Let go of a hold.
    Release(Mgid),
    /// Add a group to those that the driver receives.
    List(Mgid),
    /// Take back a [`List`](Self::List).
    Unlist(Mgid),
}
