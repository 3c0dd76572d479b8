//! What a line in the SM's or the kernel's log means.

use std::fmt;

use ibmcast_core::Cause;
use ibmcast_core::Severity::{Advice, Noise, Outage, Warning};
use ibmcast_core::cause::words::{FREE_MLIDS, add_ipoib_flag, add_to_partitions, partition_header};
use ibmcast_proto::{ComponentMask, Mgid, Mtu, Rate};

use super::NodeFault;
use super::words::{group_and_partition, listed};
use ibmcast_core::status::Explanation;

const RUN_DOCTOR: &str = "run `ibmcast doctor` on that node";

/// The hexadecimal number after `ERR` in OpenSM's log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ErrCode(pub(crate) u16);

impl fmt::Display for ErrCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ERR {:04X}", self.0)
    }
}

/// What OpenSM says about a refusal beside its code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Detail {
    /// The fields that the request had.
    Mask(ComponentMask),
    /// ERR 1B30 to 1B36, with the request's value and the group's.
    Field(ErrCode, Option<(u32, u32)>),
    /// The port's rate, and the group's.
    Rate(Rate, Rate),
    /// The port's MTU, and the group's.
    Mtu(Mtu, Mtu),
}

/// One kind of log line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Logged {
    /// An error of OpenSM's.
    Sm(ErrCode, Option<Detail>),
    /// The kernel's `multicast join failed`, with its status.
    JoinFailed(i32),
    /// The kernel's warning at a switch to connected mode, with the limit if it names one.
    ConnectedMode(Option<u32>),
    /// The kernel's `too long to send`, with the largest IP packet that fits.
    TooLong(u32),
    /// The kernel's `P_Key ... is not found`.
    PKeyMissing(ibmcast_proto::PKey),
    /// ibdiagnet's `Suboptimal rate for group`, with the slowest member's rate and the group's.
    SuboptimalRate(Rate, Rate),
}

impl Logged {
    /// What it means for this group, if the line named one.
    pub(crate) fn explain(self, group: Option<Mgid>) -> Explanation {
        match self {
            Self::Sm(code, detail) => sm_error(code, detail, group),
            Self::JoinFailed(status) => join_failed(status, group),
            Self::ConnectedMode(limit) => {
                let limit = limit.map_or_else(|| "2044 bytes (4092 if the group's MTU is 4096)".into(), |limit| format!("{limit} bytes"));
                Advice.says("connected-mode", format!("in connected mode, multicast packets above {limit} are dropped; smaller ones and unicast are not affected"))
                    .fixed_by("`ibmcast doctor` on that node says whether any sender exceeds the limit")
            }
            Self::TooLong(limit) => Warning
                .says("multicast-too-long", format!("packets above {limit} bytes were dropped: multicast travels as datagrams, even in connected mode"))
                .fixed_by("send smaller packets, or run `echo datagram >/sys/class/net/IFACE/mode` on that node"),
            Self::PKeyMissing(pkey) => Cause::NotInPartition(pkey).explain(None),
            Self::SuboptimalRate(port, rate) => NodeFault::SuboptimalRate { pkey: None, port, group: rate }.explain(),
        }
    }
}

fn named(group: Option<Mgid>) -> String {
    group.map_or_else(|| "a group".into(), group_and_partition)
}

fn sm_error(code: ErrCode, detail: Option<Detail>, group: Option<Mgid>) -> Explanation {
    let name = named(group);
    match code.0 {
        0x1b11 => missing_group(detail, group),
        0x1b10 => Advice
            .says("non-member-join", format!("joined {name} as a non-member, which cannot create it, and nobody listens; no traffic is lost"))
            .fixed_by(define_group(group)),
        0x1b12 => {
            let reason = match detail {
                Some(Detail::Rate(port, group)) => format!("the link runs at {port} and the group needs {group}"),
                Some(Detail::Mtu(port, group)) => format!("the port's MTU is {port} bytes and the group needs {group}"),
                _ => "the link is slower than the group or has a smaller MTU, or the join asked for another rate or MTU".into(),
            };
            Outage.says("join-refused", format!("cannot join {name}: {reason}")).fixed_by(format!("{RUN_DOCTOR}: it gives both figures and the line that changes the group's"))
        }
        0x1b14 => Outage
            .says("not-in-partition", format!("cannot join {name}: the port is not in the group's partition"))
            .fixed_by(format!("add the port to the partition in partitions.conf; for the line, {RUN_DOCTOR}")),
        0x1b19 => Outage.says("mlids-exhausted", "no MLID is left, so no group can be created and new receivers hear nothing").fixed_by(FREE_MLIDS),
        0x1b1b => no_broadcast_group(group),
        0x1b1a | 0x1b30..=0x1b36 => Outage
            .says("values-differ", format!("cannot join {name}: {}", mismatch(detail.unwrap_or(Detail::Field(code, None)))))
            .fixed_by("correct the group's mgid= line, which `ibmcast partitions check` finds, or stop the program that created it"),
        0x1b1c => Outage
            .says("differs-from-broadcast", format!("cannot create {name}, unlike its broadcast group: {}", mismatch(detail.unwrap_or(Detail::Field(code, None)))))
            .fixed_by("make the program use the broadcast group's values; after a change in partitions.conf, take the interface down and up"),
        0x1b26 => Outage
            .says("unrealizable", "a group was not created, since its rate or MTU is invalid or beyond the port's")
            .fixed_by("run `ibmcast partitions check` on partitions.conf"),
        0x1b01 | 0x1b24 | 0x1b28 => Warning
            .says("invalid-mgid", "a group was not created, since its MGID does not start with ff, has reserved flags, or is a link-local a01b one")
            .fixed_by("correct the MGID in the program or in partitions.conf"),
        0x1b25 => Noise.says("stale-leave", format!("left {name} without being a member, as is usual after an SM restart; harmless")),
        0x1b13 => Warning
            .says("proxy-join", format!("tried to change another port's membership of {name}"))
            .fixed_by("find the program on that node that joins in other ports' names"),
        0x1b18 | 0x1b20 => Warning
            .says("incomplete-request", "a join or leave lacked MGID, PortGID or JoinState")
            .fixed_by("correct the program that sent it; the kernel never does"),
        0x1b40 | 0x1b41 => Outage
            .says("wrong-subnet-prefix", "a port's GID has another subnet prefix than the SM's, so its joins and leaves are refused")
            .fixed_by("give every SM the same subnet_prefix in opensm.conf, and reload the node's driver"),
        0x1b02..=0x1b04 => Noise.says("unknown-requester", "a request came from a port that the SM had yet to discover; it will be repeated"),
        0x4c05 => Noise.says("ambiguous-query", "a Get matched several records; only the tool that asked is affected"),
        0x1a04 => Warning
            .says("wrong-sm-key", "a request with the wrong SM_Key was ignored")
            .fixed_by("give the tool the sa_key of opensm.conf, or none"),
        0x1b00..=0x1bff => Warning.says("other-multicast-error", format!("{code} is a failure in the SM's handling of groups that has no known cause on a node")),
        _ => Advice.says("other-sm-error", format!("{code} is not about multicast membership, and is only counted here")),
    }
}

fn mismatch(detail: Detail) -> String {
    let unknown =
        || "the join's Q_Key, P_Key, TClass, SL, FlowLabel or HopLimit is not the group's".into();
    let Detail::Field(code, values) = detail else {
        return unknown();
    };
    let field = match code.0 {
        0x1b30 => "Q_Key",
        0x1b31 => return "both the join's P_Key and the group's are limited ones".into(),
        0x1b32 => "P_Key",
        0x1b33 => "TClass",
        0x1b34 => "SL",
        0x1b35 => "FlowLabel",
        0x1b36 => "HopLimit",
        _ => return unknown(),
    };
    match values {
        Some((asked, has)) if field.ends_with("Key") => {
            format!("the join has {field} {asked:#x} and the group {has:#x}")
        }
        Some((asked, has)) => format!("the join has {field} {asked} and the group {has}"),
        None => format!("the join's {field} is not the group's"),
    }
}

fn no_broadcast_group(group: Option<Mgid>) -> Explanation {
    match group {
        Some(group) => Cause::NoBroadcastGroup(group.pkey()).explain(None),
        None => Outage
            .says(
                "no-broadcast-group",
                "a partition has no broadcast group, so IPoIB cannot work on it",
            )
            .fixed_by("give it the `ipoib` flag in partitions.conf"),
    }
}

fn missing_group(detail: Option<Detail>, group: Option<Mgid>) -> Explanation {
    if group.is_some_and(Mgid::is_broadcast) {
        return no_broadcast_group(group);
    }
    let lacks = match detail {
        Some(Detail::Mask(mask)) if !mask.lacks_to_create().is_empty() => {
            format!("lacked {} (mask {mask})", listed(&mask.lacks_to_create()))
        }
        _ => "lacked one of Q_Key, TClass, FlowLabel and SL".into(),
    };
    let story = format!(
        "sent to {}, where nobody listens; the join {lacks}, so it could not create the group",
        named(group)
    );
    let address = group.and_then(Mgid::likely_address);
    let explanation = match address.and_then(ibmcast_proto::well_known_name) {
        Some("IGMP" | "MLD" | "all routers") => Noise.says("no-router", format!("{story}. These are membership reports or router solicitations on a fabric with no router: harmless")),
        Some("neighbour discovery") => {
            return Noise.says("no-neighbour", format!("{story}. No host has the solicited IPv6 address: harmless"));
        }
        _ if group.is_some_and(|group| !group.is_ipoib()) => Warning.says("missing-rdma-group", format!("an RDMA program expects {} to exist; its join {lacks}, so it could not create the group", named(group))),
        _ if group.is_none() => Advice.says("sender-cannot-create", format!("{story}. That is an outage for a broadcast group (::ffff:ffff), noise for ::16 and ::2, and otherwise only a load on the SM")),
        _ => Advice.says("sender-cannot-create", format!("{story}. No receiver misses anything, but each try costs the SM a request and a log line")),
    };
    let stop = "or stop the sender, which `ibmcast status` on its node names";
    explanation.fixed_by(format!("{}\n{stop}", define_group(group)))
}

/// The two ways to make a group exist for good.
fn define_group(group: Option<Mgid>) -> String {
    let Some(mgid) = group else {
        return "pin the group on any one node, or give it an mgid= line in partitions.conf".into();
    };
    let pin = format!(
        "on any one node run `ibmcast pin add IFACE {}`, or keep it as a [[pin]]",
        mgid.ipv4_address().map_or_else(|| mgid.to_string(), |address| address.to_string())
    );
    if !mgid.is_ipoib() {
        return format!(
            "{pin}\nor add `mgid={mgid}`, with the program's Q_Key, to its partition in partitions.conf"
        );
    }
    // Without a flag after the MGID, OpenSM would read on past the end of the line.
    let line = format!("{} : mgid={mgid}, scope={} ;", partition_header(mgid.pkey()), mgid.scope());
    format!(
        "{pin}\nor {}; repeat any flags that the partition has before the colon, and TClass after the MGID",
        add_to_partitions(line)
    )
}

fn join_failed(status: i32, group: Option<Mgid>) -> Explanation {
    let name = named(group);
    match (status, group) {
        (-22, Some(group)) if group.is_broadcast() => Outage
            .says("broadcast-join-refused", format!("the SA refused the join of {name}, so the interface has no carrier: the group is missing, or the link is too slow for it"))
            .fixed_by(format!("{RUN_DOCTOR} to learn which; if it is missing, {}", add_ipoib_flag(group.pkey()))),
        (-22, _) => Outage
            .says("kernel-join-refused", format!("the SA refused the join of {name}; the kernel gives -22 for every refusal, such as a missing group, no MLID left, or values that differ"))
            .fixed_by(format!("{RUN_DOCTOR}, or `ibmcast explain` on the SM's log")),
        (-110, _) => Warning
            .says("sa-silent", format!("the SA did not answer the join of {name}; the kernel tries again"))
            .fixed_by("if it lasts, check `sminfo` and the load on the SM's host"),
        (-11, _) => Warning
            .says("no-sm-known", format!("no SM was known at the join of {name}; the kernel tries again"))
            .fixed_by("if it lasts, check `ibstat` and `sminfo`"),
        (-102 | -4, _) => Noise.says("join-interrupted", format!("a port event or a new SM interrupted the join of {name}; the kernel joins again")),
        _ => Warning.says("join-failed", format!("the join of {name} failed on the node itself, with error {status}")).fixed_by(RUN_DOCTOR),
    }
}
