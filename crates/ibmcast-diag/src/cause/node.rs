//! What `doctor` finds on a node, beyond the causes that the daemon knows too.

use std::net::IpAddr;

use ibmcast_core::Cause;
use ibmcast_core::Severity::{Advice, Outage, Warning};
use ibmcast_core::cause::fixes::{Activation, FREE_MLIDS, RESTART_SM, START_SM, rewrite_file};
use ibmcast_core::cause::words::group_name;
use ibmcast_core::settings::Percent;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{Gid, Mgid, PKey, Rate};

use super::words::quoted;

/// A fault of this node or of its view of the fabric. [`NodeFault::explain`] says what each means.
#[expect(missing_docs)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeFault {
    // Software
    NoAdapter,
    NoInterface,
    ModuleMissing(&'static str),
    DeviceMissing { path: String, reason: String },
    DeviceForRootOnly(String),
    NotRoot,
    LibraryMissing(&'static str),
    ProviderMissing(String),
    AdapterUnusable(String),
    // The port
    LinkDown,
    NoSm,
    SaSilent,
    PortErrors(Vec<(&'static str, u64)>),
    // The partition
    InterfaceDown(String),
    PKeyUnset,
    NotInPartition { pkey: PKey, port: Gid },
    LimitedMember { pkey: PKey, port: Gid },
    SuboptimalRate { port: Rate, group: Rate },
    NoCarrier(String),
    ConnectedMode { interface: String, mtu: u32, limit: u32, failed_sends: u64 },
    // Memberships
    StalePKey { interface: String, group: Mgid, pkey: PKey },
    NotListed(IpAddr),
    MembershipLost { interface: String, group: Mgid },
    MlidsLow { used: usize, capacity: u16, reserve: Percent, receivers: usize, senders: usize },
    MlidsExhausted { capacity: u16, receivers: usize, senders: usize },
    // The daemon and its settings
    DaemonHung,
    DaemonStopped,
    SettingsInvalid(String),
    PinNotHeld(Mgid),
}

fn rejoin(interface: &str) -> String {
    format!("`ip link set {0} down && ip link set {0} up`", quoted(interface))
}

fn add_full_member(pkey: PKey, port: Gid) -> String {
    rewrite_file(format!("--member {},{:#018x}", pkey.base(), port.guid()), Activation::Reread)
}

pub(super) fn datagram_mode(interface: &str) -> String {
    let mode = format!("/sys/class/net/{}/mode", quoted(interface));
    format!(
        "for larger packets to go in fragments, `echo datagram >{mode}`, which lowers unicast's MTU too"
    )
}

impl NodeFault {
    /// The cause's stable code, and the cause and its fix in words.
    pub fn explain(&self) -> Explanation {
        match self {
            Self::NoAdapter => Outage
                .says("no-infiniband", "this node has no InfiniBand adapter, or its driver is not loaded")
                .fixed_by("load the adapter's driver, such as mlx5_ib or hfi1"),
            Self::NoInterface => Outage
                .says("no-interface", "there is no IPoIB interface in this network namespace; a port whose link layer is Ethernet gets none"),
            Self::ModuleMissing(module) => {
                let (severity, effect) = match *module {
                    "ib_ipoib" => (Outage, "there is no IPoIB interface"),
                    "ib_uverbs" => (Outage, "no program can open the adapter"),
                    "ib_umad" => (Warning, "the SA cannot be asked"),
                    _ => (Warning, "rdma_cm programs and the daemon cannot work"),
                };
                severity.says("module-missing", format!("the {module} module is not loaded, so {effect}")).fixed_by(format!("`modprobe {module}`"))
            }
            Self::DeviceMissing { path, reason } => (if path.contains("uverbs") { Outage } else { Warning })
                .says("device-missing", format!("cannot open {path}: {reason}"))
                .fixed_by("have udev make the file again, or give the container /dev/infiniband"),
            Self::DeviceForRootOnly(path) => Warning
                .says("device-permissions", format!("{path} is not open to every user, so their RDMA programs, such as MPI, may fail"))
                .fixed_by(format!("`chmod 666 {path}`, and install rdma-core's udev rules to keep it so")),
            Self::NotRoot => Warning
                .says("not-root", "the SA was not asked: that takes root, or a daemon to ask for you")
                .fixed_by("run it as root, or start the daemon"),
            Self::LibraryMissing(library) => Warning.says("library-missing", format!("cannot load {library}")).fixed_by("install rdma-core's libraries"),
            Self::ProviderMissing(adapter) => Outage
                .says("provider-missing", format!("libibverbs has no provider for {adapter}, so no program can open it"))
                .fixed_by("install the providers: ibverbs-providers on Debian, libibverbs on RHEL, or the vendor's package"),
            Self::AdapterUnusable(reason) => Outage.says("adapter-unusable", format!("{reason}; the kernel's log has the driver's complaint")),
            Self::LinkDown => Outage.says("link-down", "the port has no link").fixed_by("check the cable and the switch's port"),
            Self::NoSm => Outage
                .says("no-sm", "the link is up, but no subnet manager has activated the port")
                .fixed_by(START_SM),
            Self::SaSilent => Outage
                .says("sa-silent", "the SA does not answer: running traffic goes on, but no join or path lookup succeeds")
                .fixed_by(RESTART_SM),
            Self::PortErrors(counters) => {
                let counters: Vec<_> = counters.iter().map(|(name, count)| format!("{name} {count}")).collect();
                Warning
                    .says("port-errors", format!("the port has counted errors, which hurt unicast and multicast alike: {}", counters.join(", ")))
                    .fixed_by("reset the port's counters; if errors come back, reseat or replace the cable")
            }
            Self::InterfaceDown(interface) => Outage.says("interface-down", "the interface is down").fixed_by(format!("`ip link set {} up`", quoted(interface))),
            Self::PKeyUnset => Outage.says("pkey-unset", "the interface's P_Key is unset (0 or 0x8000), as on a virtual function that has yet to be given a partition, so it can join no group"),
            Self::NotInPartition { pkey, port } => Cause::NotInPartition(*pkey).explain(None).fixed_by(format!("if it belongs there, {}", add_full_member(*pkey, *port))),
            Self::LimitedMember { pkey, port } => Advice
                .says("limited-member", format!("the port is a limited member of partition {pkey}, and reaches only its full members"))
                .fixed_by(format!("if that is not meant, {}", add_full_member(*pkey, *port))),
            // Raising the rate cuts off any port that is slower, and one node cannot know of those.
            Self::SuboptimalRate { port, group } => Advice.says("suboptimal-rate", format!("multicast is limited to {group} on a link of {port}; unicast and MPI are not affected")),
            Self::NoCarrier(interface) => Outage
                .says("no-carrier", "the interface has no carrier: the driver has not joined the broadcast group")
                .fixed_by(format!("if its next try, within 16 s, does not help: {}", rejoin(interface))),
            Self::ConnectedMode { interface, mtu, limit, failed_sends } => {
                let limit = format!("in connected mode the MTU is {mtu}, but multicast packets above {limit} bytes are dropped");
                match failed_sends {
                    0 => Advice.says("connected-mode", format!("{limit}; no sender has exceeded that")),
                    _ => Warning.says("multicast-too-long", format!("{limit}, and {failed_sends} sends have failed")),
                }
                .fixed_by(datagram_mode(interface))
            }
            Self::StalePKey { interface, group, pkey } => Outage
                .says("stale-pkey", format!("the link-layer address of {} has P_Key {}, not the interface's {pkey}, so the driver does not join it", group_name(*group), group.pkey()))
                .fixed_by(rejoin(interface)),
            Self::NotListed(address) => Outage.says("not-listed", format!("IP has joined {address}, but the driver's list lacks it; the kernel builds that list when the interface comes up")),
            Self::MembershipLost { interface, group } => Outage
                .says("membership-lost", format!("this node receives {}, but the SA does not have it as a member, so nothing arrives; the daemon repairs this at its next audit, and if it comes back, the SM's log has the reason", group_name(*group)))
                .fixed_by(rejoin(interface)),
            Self::MlidsLow { used, capacity, reserve, receivers, senders } => Warning
                .says("mlids-low", format!("{used} of {capacity} MLIDs are in use, which reaches the last {reserve} that mlid_reserve leaves to receivers; this node receives {receivers} and only sends to {senders}"))
                .fixed_by(FREE_MLIDS),
            Self::MlidsExhausted { capacity, receivers, senders } => Outage
                .says("mlids-exhausted", format!("all {capacity} MLIDs are in use, so no group can be created; this node receives {receivers} and only sends to {senders}"))
                .fixed_by(FREE_MLIDS),
            Self::PinNotHeld(group) => Warning
                .says("pin-not-held", format!("the settings pin {}, but the port is not a member", group_name(*group)))
                .fixed_by("start the daemon, or if it runs, `ibmcast reload`"),
            Self::DaemonHung => Outage
                .says("daemon-hung", "the daemon runs and does not answer, so no policy is enforced and nothing is pinned or repaired")
                .fixed_by("kill the daemon and start it again, as a restart of ibmcast.service does"),
            Self::DaemonStopped => Outage
                .says("daemon-stopped", "ibmcast.service is enabled and no daemon runs, so no policy is enforced and no pin is held")
                .fixed_by("start ibmcast.service; its journal says why it stopped"),
            Self::SettingsInvalid(reason) => Warning
                .says("settings-invalid", format!("the daemon can neither start with these settings nor reload them: {reason}"))
                .fixed_by("correct the file"),
        }
    }
}
