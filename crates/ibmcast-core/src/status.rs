//! A snapshot of the daemon. Its JSON form is what `status --json` prints.

use std::net::IpAddr;
use std::time::Duration;

use ibmcast_proto::{Gid, GroupAttributes, JoinState, Lid, Mgid, Mlid, PKey};
use serde::{Deserialize, Serialize};

pub use crate::cause::Explanation;
use crate::settings::Mode;
use crate::{Cause, GroupName, Uid};

/// Everything that the daemon knows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// What `wait` would wait for. Empty once the gates are attached and the pins held.
    pub waiting_for: Vec<String>,
    /// The adapter ports in use.
    pub ports: Vec<PortStatus>,
    /// The IPoIB interfaces.
    pub interfaces: Vec<InterfaceStatus>,
    /// Interfaces whose adapter cannot be used, and which are left to the kernel.
    pub unmanaged: Vec<Unmanaged>,
    /// Packets that the gate dropped because their sender had flooded the way to the daemon.
    pub flood_drops: u64,
    /// Packets that the gate diverted and the tap device had no room for.
    #[serde(default)]
    pub tap_drops: u64,
    /// What is wrong with the settings.
    #[serde(default)]
    pub problems: Vec<Explanation>,
}

/// An interface that is left to the kernel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unmanaged {
    /// Its name.
    pub name: String,
    /// Why.
    pub problem: Explanation,
}

/// One adapter port.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortStatus {
    /// Adapter and port number.
    pub name: String,
    /// The port's GID.
    pub gid: Gid,
    /// The subnet manager's LID.
    pub sm_lid: Lid,
    /// The size of the switch's multicast table, once known.
    pub mlid_capacity: Option<u16>,
    /// Whether the SM has SendOnlyFullMember, once known.
    pub sendonly_supported: Option<bool>,
    /// Joins, leaves and questions since the start.
    pub requests: u64,
    /// What became of the joins and questions among them.
    pub results: RequestResults,
    /// How long holds took to stand.
    pub join_latency: Latencies,
    /// How long after the SA's answer the switches were written, when that was last seen.
    #[serde(default)]
    pub switch_microseconds: Option<u64>,
    /// Requests that wait for their turn.
    pub backlog: usize,
    /// Times that the SA has forgotten the port.
    pub resets: u64,
    /// Its memberships at the last audit that no interface here accounts for, if the SA lists them.
    pub unaccounted_groups: Option<usize>,
    /// The first of those.
    #[serde(default)]
    pub unaccounted: Vec<Mgid>,
    /// What is wrong.
    pub problems: Vec<Explanation>,
}

/// Requests to the SA, by result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestResults {
    /// Granted or answered.
    pub succeeded: u64,
    /// Answered with "no such record", which is no fault.
    pub not_found: u64,
    /// Refused.
    pub refused: u64,
    /// Not answered in time.
    pub unanswered: u64,
}

/// A histogram of times.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latencies {
    /// How many fell at or below each of [`Self::BOUNDS`] and above the one before; then the rest.
    pub counts: [u64; Latencies::BOUNDS.len() + 1],
    /// Their sum.
    pub total_microseconds: u64,
}

impl Latencies {
    /// The upper bounds of the buckets.
    pub const BOUNDS: [Duration; 5] = [
        Duration::from_millis(1),
        Duration::from_millis(10),
        Duration::from_millis(100),
        Duration::from_secs(1),
        Duration::from_secs(4),
    ];

    pub(crate) fn record(&mut self, time: Duration) {
        self.counts[Self::BOUNDS.partition_point(|bound| *bound < time)] += 1;
        let microseconds = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        self.total_microseconds = self.total_microseconds.saturating_add(microseconds);
    }
}

/// One IPoIB interface.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InterfaceStatus {
    /// Its name.
    pub name: String,
    /// The bond that it is a slave of.
    pub bond: Option<String>,
    /// Its port's name.
    pub port: String,
    /// Its partition.
    pub pkey: PKey,
    /// The mode in force.
    pub mode: Mode,
    /// It is up and has carrier.
    pub carrier: bool,
    /// The policy for destinations that no rule matches.
    pub create_sendonly_mcast_groups: bool,
    /// Groups that count against `max_created_groups`.
    pub created_groups: usize,
    /// The setting.
    pub max_created_groups: u32,
    /// Groups that it receives, or tries to.
    #[serde(default)]
    pub received_groups: usize,
    /// How many of the fabric's MLIDs were in use when a sender here last created a group.
    pub mlids_in_use: Option<u16>,
    /// How many may be in use before senders stop creating, by `mlid_reserve`.
    pub mlid_limit: Option<u16>,
    /// The broadcast group's values, which every group takes.
    pub attributes: Option<GroupAttributes>,
    /// Totals since the interface was found.
    #[serde(flatten)]
    pub counts: InterfaceCounts,
    /// What is wrong.
    pub problems: Vec<Explanation>,
    /// One entry for each destination sent to, and for each other group received or pinned.
    pub groups: Vec<GroupStatus>,
}

/// An interface's totals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InterfaceCounts {
    /// Packets that did not go straight to the driver.
    pub packets: PacketCounts,
    /// Memberships that the SA had lost and that were set again.
    pub repairs: u64,
}

/// Packets that did not go straight to the driver.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PacketCounts {
    /// Kept by the daemon for a while.
    pub kept: u64,
    /// Kept and then handed to the driver.
    pub replayed: u64,
    /// Dropped because the gate was closed.
    pub refused: u64,
    /// Dropped for lack of room.
    pub overflowed: u64,
    /// Kept, and then refused by the kernel.
    #[serde(default)]
    pub failed: u64,
}

impl PacketCounts {
    /// The kernel has refused the packet just replayed.
    pub(crate) fn note_failure(&mut self) {
        (self.replayed, self.failed) = (self.replayed.saturating_sub(1), self.failed + 1);
    }
}

/// One group on one interface.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupStatus {
    /// The IP group, where it is known.
    pub address: Option<IpAddr>,
    /// The InfiniBand group.
    pub mgid: Mgid,
    /// The MLID that the kernel uses, where it is known.
    pub mlid: Option<Mlid>,
    /// Why the group is listed.
    pub roles: Vec<Role>,
    /// The membership that the daemon itself holds.
    pub held: Option<JoinState>,
    /// Where the group stands.
    pub state: GroupState,
    /// The reason for that.
    pub why: Option<Explanation>,
    /// Who started sending.
    pub sender: Option<Sender>,
    /// One process of each job that receives it.
    #[serde(default)]
    pub receivers: Vec<Sender>,
    /// Its packets that did not go straight to the driver.
    pub packets: PacketCounts,
}

impl GroupStatus {
    /// A group that nothing sends to, with no roles yet.
    pub(crate) fn new(
        name: GroupName,
        mgid: Mgid,
        member: bool,
        fault: Option<&Cause>,
        mode: Mode,
    ) -> Self {
        let state = match mode {
            _ if fault.is_some() => GroupState::Failed,
            _ if member => GroupState::Member,
            Mode::Enforce | Mode::Permissive => GroupState::Pending,
            Mode::Observe | Mode::Off => GroupState::Observed,
        };
        let (address, why) = (name.address(), fault.map(|fault| fault.explain(Some(name))));
        let (mlid, roles, held, sender, receivers, packets) = Default::default();
        Self { address, mgid, mlid, roles, held, state, why, sender, receivers, packets }
    }
}

/// What an interface has to do with a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Something sends to it.
    Sender,
    /// Something receives it.
    Receiver,
    /// It is pinned.
    Pin,
}

/// Where a group stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GroupState {
    /// A question or a join is on its way, or waits for the SA.
    Pending,
    /// Packets sent to it go out.
    Open,
    /// Packets sent to it are dropped.
    Closed,
    /// The port is a member for a receiver or a pin, and nothing sends to it.
    Member,
    /// Its sender has gone quiet, and the driver is about to leave.
    Idle,
    /// The daemon only watches.
    Observed,
    /// The membership does not work.
    Failed,
}

/// The owner of a socket: who sends a flow, or receives a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    /// The socket's owner; none for the kernel's own packets.
    pub uid: Option<Uid>,
    /// That user's name.
    pub user: Option<String>,
    /// The systemd unit or batch job, as its cgroup.
    pub cgroup: Option<String>,
    /// The process, if it still had the socket when it was looked for.
    pub pid: Option<u32>,
    /// That process's name.
    pub process: Option<String>,
    /// The time since its last packet.
    pub idle_seconds: Option<u64>,
}

impl From<Uid> for Sender {
    fn from(uid: Uid) -> Self {
        let uid = (uid != Uid::KERNEL && uid != Uid::SOLICITATIONS).then_some(uid);
        Self { uid, user: None, cgroup: None, pid: None, process: None, idle_seconds: None }
    }
}

/// What the daemon's edge knows of a flow.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FlowDetails {
    /// Packets that the gate dropped.
    pub dropped: u64,
    /// Who sent, if that has been looked up.
    pub sender: Option<Sender>,
}
