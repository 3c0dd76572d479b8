//! What `doctor` finds on a node, beyond the causes that the daemon knows too.

use std::net::IpAddr;

use ibmcast_core::Cause;
use ibmcast_core::Severity::{Advice, Outage, Warning};
use ibmcast_core::cause::words::{
    FREE_MLIDS, add_to_partitions, change_flags, group_name, partition_header,
};
use ibmcast_core::settings::Percent;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{Gid, Mgid, PKey, Rate};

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
    PortErrors { counters: Vec<(&'static str, u64)>, adapter: String, port: u8 },
    // The partition
    InterfaceDown(String),
    PKeyUnset(String),
    NotInPartition { pkey: PKey, port: Gid },
    LimitedMember { pkey: PKey, port: Gid },
    SuboptimalRate { pkey: Option<PKey>, port: Rate, group: Rate },
    NoCarrier(String),
    ConnectedMode { interface: String, mtu: u32, limit: u32, failed_sends: u64 },
    // Memberships
    StalePKey { interface: String, group: Mgid, pkey: PKey },
    NotListed { interface: String, address: IpAddr },
    MembershipLost { interface: String, group: Mgid },
    MlidsLow { used: usize, capacity: u16, reserve: Percent, receivers: usize, senders: usize },
    MlidsExhausted { capacity: u16, receivers: usize, senders: usize },
    // Settings
    PinNotHeld(Mgid),
    PinWithoutInterface(String),
}

/// An interface's name can hold anything but a slash, a colon and white space.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "IFACE".into(), Into::into)
}

fn rejoin(interface: &str) -> String {
    format!("`ip link set {0} down && ip link set {0} up`", quoted(interface))
}

fn add_full_member(pkey: PKey, port: Gid) -> String {
    add_to_partitions(format!("{} : {:#018x}=full ;", partition_header(pkey), port.guid()))
}

impl NodeFault {
    /// The cause's stable code, and the cause and its fix in words.
    pub fn explain(&self) -> Explanation {
        match self {
            Self::NoAdapter => Outage
                .says("no-infiniband", "this node has no InfiniBand adapter, or its driver is not loaded")
                .fixed_by("find the adapter with `lspci -k`, and load its driver, such as mlx5_ib or hfi1"),
            Self::NoInterface => Outage
                .says("no-interface", "there is no IPoIB interface in this network namespace")
                .fixed_by("check with `ibstat` that a port's link layer is InfiniBand, not Ethernet"),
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
                .fixed_by("`udevadm trigger --action=add` makes the file; a container must be given /dev/infiniband"),
            Self::DeviceForRootOnly(path) => Warning
                .says("device-permissions", format!("{path} is not open to every user, so their RDMA programs, such as MPI, may fail"))
                .fixed_by(format!("`chmod 666 {path}`, and install rdma-core's udev rules to keep it so")),
            Self::NotRoot => Warning
                .says("not-root", "the SA was not asked: that takes root, or a daemon to ask for you")
                .fixed_by("`sudo ibmcast doctor`, or start the daemon"),
            Self::LibraryMissing(library) => Warning.says("library-missing", format!("cannot load {library}")).fixed_by("install rdma-core's libraries"),
            Self::ProviderMissing(adapter) => Outage
                .says("provider-missing", format!("libibverbs has no provider for {adapter}, so no program can open it"))
                .fixed_by("`apt install ibverbs-providers`, `dnf install libibverbs`, or the vendor's package"),
            Self::AdapterUnusable(reason) => Outage.says("adapter-unusable", reason).fixed_by("see `dmesg` for the driver's complaint"),
            Self::LinkDown => Outage.says("link-down", "the port has no link").fixed_by("check the cable and the switch's port; `ibstat` shows the state"),
            Self::NoSm => Outage
                .says("no-sm", "the link is up, but no subnet manager has activated the port")
                .fixed_by("`systemctl start opensm` on the SM's host"),
            Self::SaSilent => Outage
                .says("sa-silent", "the SA does not answer: running traffic goes on, but no join or path lookup succeeds")
                .fixed_by("find the SM with `sminfo`, and run `systemctl restart opensm` on its host"),
            Self::PortErrors { counters, adapter, port } => {
                let counters: Vec<_> = counters.iter().map(|(name, count)| format!("{name} {count}")).collect();
                Warning
                    .says("port-errors", format!("the port has counted errors, which hurt unicast and multicast alike: {}", counters.join(", ")))
                    .fixed_by(format!("clear them with `perfquery -R -C {} -P {port}`; if they come back, reseat or replace the cable", quoted(adapter)))
            }
            Self::InterfaceDown(interface) => Outage.says("interface-down", "the interface is down").fixed_by(format!("`ip link set {} up`", quoted(interface))),
            Self::PKeyUnset(interface) => Outage
                .says("pkey-unset", "the interface's P_Key is still 0, so it belongs to no partition")
                .fixed_by(format!("put the port in a partition in partitions.conf, then {}", rejoin(interface))),
            Self::NotInPartition { pkey, port } => Cause::NotInPartition(*pkey).explain(None).fixed_by(add_full_member(*pkey, *port)),
            Self::LimitedMember { pkey, port } => Advice
                .says("limited-member", format!("the port is a limited member of partition {pkey}, and reaches only its full members"))
                .fixed_by(format!("if that is not meant, {}", add_full_member(*pkey, *port))),
            Self::SuboptimalRate { pkey, port, group } => {
                let flag = format!("rate={}", port.code());
                let change = pkey.map_or_else(|| format!("give the partition `{flag}` in partitions.conf"), |pkey| change_flags(pkey, &flag));
                Advice
                    .says("suboptimal-rate", format!("multicast is limited to {group} on a link of {port}; unicast and MPI are not affected"))
                    .fixed_by(format!("if no port is slower, {change}"))
            }
            Self::NoCarrier(interface) => Outage
                .says("no-carrier", "the interface has no carrier: the driver has not joined the broadcast group")
                .fixed_by(format!("wait 16 s for its next try, or {}", rejoin(interface))),
            Self::ConnectedMode { interface, mtu, limit, failed_sends } => {
                let limit = format!("in connected mode the MTU is {mtu}, but multicast packets above {limit} bytes are dropped");
                match failed_sends {
                    0 => Advice.says("connected-mode", format!("{limit}; no sender has exceeded that")),
                    _ => Warning.says("multicast-too-long", format!("{limit}, and {failed_sends} sends have failed")),
                }
                .fixed_by(format!("`echo datagram >/sys/class/net/{}/mode`, or keep multicast packets within the limit", quoted(interface)))
            }
            Self::StalePKey { interface, group, pkey } => Outage
                .says("stale-pkey", format!("the link-layer address of {} has P_Key {}, not the interface's {pkey}, so the driver does not join it", group_name(*group), group.pkey()))
                .fixed_by(rejoin(interface)),
            Self::NotListed { interface, address } => Outage
                .says("not-listed", format!("IP has joined {address}, but the driver's list lacks it"))
                .fixed_by(rejoin(interface)),
            Self::MembershipLost { interface, group } => Outage
                .says("membership-lost", format!("this node receives {}, but the SA does not have it as a member, so nothing arrives", group_name(*group)))
                .fixed_by(format!("{}; the daemon repairs this by itself at its next audit\nif it comes back the SM refuses the join: run `ibmcast explain` on its log", rejoin(interface))),
            Self::MlidsLow { used, capacity, reserve, receivers, senders } => Warning
                .says("mlids-low", format!("{used} of {capacity} MLIDs are in use, which reaches the last {reserve} that mlid_reserve leaves to receivers; this node receives {receivers} and only sends to {senders}"))
                .fixed_by(FREE_MLIDS),
            Self::MlidsExhausted { capacity, receivers, senders } => Outage
                .says("mlids-exhausted", format!("all {capacity} MLIDs are in use, so no group can be created; this node receives {receivers} and only sends to {senders}"))
                .fixed_by(FREE_MLIDS),
            Self::PinNotHeld(group) => Warning
                .says("pin-not-held", format!("the settings pin {}, but the port is not a member", group_name(*group)))
                .fixed_by("`systemctl reload-or-restart ibmcast`"),
            Self::PinWithoutInterface(name) => Warning
                .says("pin-without-interface", format!("a [[pin]] names {name}, which is not an IPoIB interface here"))
                .fixed_by("correct the pin's interface; `ibmcast config show` gives its file and line"),
        }
    }
}
