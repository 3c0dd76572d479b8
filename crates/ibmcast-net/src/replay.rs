//! Sending kept packets to the driver, and seeing when it has sent the one that leads a flow.
//!
//! A packet stays charged to its socket while it waits in the driver's queue for a join. So a socket
//! with nothing unsent shows that the driver has joined, whether or not it had to.

use ibmcast_core::{Destination, IfIndex, Packet};
use ibmcast_proto::Mgid;

use crate::Gate;
use crate::error::{Error, Step};
use crate::packet_socket::PacketSocket;

/// With several, a packet that the driver is stuck on does not hold up other flows.
const LEAD_SOCKETS: usize = 8;
/// The kernel doubles it. That much leaves a usual qdisc's 1000 packets mostly to the senders.
const SEND_BUFFER: i32 = 384 << 10;

/// What became of a replayed packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replayed {
    /// The kernel has it.
    Done,
    /// The kernel refused it for good: the interface is down, say.
    Failed,
    /// There was no room; it may be tried again.
    Congested,
}

#[derive(Debug)]
struct LeadSocket {
    socket: PacketSocket,
    flows: Vec<(IfIndex, Destination)>,
}

/// The sockets that replay.
#[derive(Debug)]
pub struct Replayer {
    bulk: PacketSocket,
    leads: Vec<LeadSocket>,
    /// The lead socket last used, which is the least likely to be stuck.
    latest: usize,
}

impl Replayer {
    /// Opens the sockets and has the gate pass their packets.
    pub fn open(gate: &mut Gate) -> Result<Self, Error> {
        let mut open = || {
            let socket = PacketSocket::open()?;
            socket.force_send_buffer(SEND_BUFFER).step("enlarge a packet socket")?;
            gate.maps.admit_replays_from(socket.cookie)?;
            Ok(socket)
        };
        let bulk = open()?;
        let leads =
            (0..LEAD_SOCKETS).map(|_| Ok(LeadSocket { socket: open()?, flows: Vec::new() }));
        Ok(Self { bulk, leads: leads.collect::<Result<_, Error>>()?, latest: 0 })
    }

    /// Sends one packet. If it is the `lead` of that flow, [`taken`](Self::taken) will report it.
    pub fn send(
        &mut self,
        index: IfIndex,
        mgid: Mgid,
        packet: &Packet,
        lead: Option<Destination>,
    ) -> Replayed {
        let socket = if lead.is_some() {
            let idle = self.leads.iter().position(|lead| lead.flows.is_empty());
            self.latest = idle.unwrap_or(self.latest);
            &mut self.leads[self.latest].socket
        } else {
            &mut self.bulk
        };
        let sent = socket
            .impersonate(packet.mark, packet.priority)
            .and_then(|()| socket.send(index, mgid, &packet.bytes));
        match sent.map_err(|error| error.raw_os_error()) {
            Err(Some(libc::ENOBUFS | libc::EAGAIN)) => return Replayed::Congested,
            Err(_) => return Replayed::Failed,
            Ok(()) => {}
        }
        self.leads[self.latest].flows.extend(lead.map(|destination| (index, destination)));
        Replayed::Done
    }

    /// The flows whose leading packet has left the driver's queue since the last call.
    pub fn taken(&mut self) -> Vec<(IfIndex, Destination)> {
        let waiting = self.leads.iter_mut().filter(|lead| !lead.flows.is_empty());
        let done = waiting.filter(|lead| !lead.socket.has_unsent());
        done.flat_map(|lead| std::mem::take(&mut lead.flows)).collect()
    }

    /// Whether [`taken`](Self::taken) has more to report. The kernel gives no signal to wait on.
    pub fn is_waiting(&self) -> bool {
        self.leads.iter().any(|lead| !lead.flows.is_empty())
    }
}
