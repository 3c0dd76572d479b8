//! What OpenSM's ERR codes mean.

use std::fmt;

use ibmcast_core::Severity::{Advice, Noise, Outage, Warning};
use ibmcast_core::cause::fixes::{ASK_DOCTOR, Activation, CHECK_FILE, FREE_MLIDS, rewrite_file};
use ibmcast_core::cause::words::partition_name;
use ibmcast_core::status::Explanation;
use ibmcast_core::{Cause, GroupName};
use ibmcast_proto::{ComponentMask, Mgid, Mlid, Mtu, PKey, Rate, well_known_name};

use super::NodeFault;
use super::words::{listed, named};

/// The hexadecimal number after `ERR` in OpenSM's log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ErrCode(pub(crate) u16);

impl fmt::Display for ErrCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ERR {:04X}", self.0)
    }
}

/// What OpenSM says about an error beside its code.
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
    /// The MLID that could not be routed.
    Mlid(Mlid),
    /// The P_Key that did not reach a port.
    PKey(PKey),
}

impl ErrCode {
    pub(crate) const NON_MEMBER_JOIN: Self = Self(0x1b10);
    pub(crate) const MISSING_GROUP: Self = Self(0x1b11);
    pub(crate) const PORT_FALLS_SHORT: Self = Self(0x1b12);
    pub(crate) const NO_MLID: Self = Self(0x1b19);
    pub(crate) const VALUES_DIFFER: Self = Self(0x1b1a);
    /// Not one of OpenSM's: another SM's refusal that has no counterpart.
    pub(crate) const OTHER: Self = Self(0x1bff);

    /// Whether the SM failed to build a group's tree, or to write it to the switches.
    pub(crate) fn is_about_routing(self) -> bool {
        self.0 >> 8 == 0x0a
    }

    /// Whether the SM failed to write a port's P_Key table.
    pub(crate) fn is_about_pkeys(self) -> bool {
        matches!(self.0, 0x0502 | 0x0503 | 0x0505 | 0x0506 | 0x0508 | 0x0509 | 0x0512 | 0x5703)
    }

    pub(super) fn explain(self, detail: Option<Detail>, group: Option<Mgid>) -> Explanation {
        let name = named(group);
        let mismatch = || mismatch(detail.unwrap_or(Detail::Field(self, None)));
        match self.0 {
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
                Outage.says("join-refused", format!("cannot join {name}: {reason}")).fixed_by(ASK_DOCTOR)
            }
            0x1b14 => Outage.says("not-in-partition", format!("cannot join {name}: the port is not in the group's partition")).fixed_by(ASK_DOCTOR),
            0x1b19 => Outage.says("mlids-exhausted", "no MLID is left, so no group can be created and new receivers hear nothing").fixed_by(FREE_MLIDS),
            0x1b1b => no_broadcast_group(group),
            0x1b1a | 0x1b30..=0x1b36 => Outage.says("values-differ", format!("cannot join {name}: {}", mismatch())).fixed_by(ASK_DOCTOR),
            0x1b1c => Outage.says("differs-from-broadcast", format!("cannot create {name}, unlike its broadcast group: {}; a program, or an interface that was up before partitions.conf changed, has other values", mismatch())),
            0x1b26 => Outage.says("unrealizable", "a group was not created, since its rate or MTU is invalid or beyond the port's").fixed_by(CHECK_FILE),
            0x1b01 | 0x1b24 | 0x1b28 => Warning.says("invalid-mgid", "a group that a program or partitions.conf names was not created, since its MGID does not start with ff, has reserved flags, or is a link-local a01b one"),
            0x1b25 => Noise.says("stale-leave", format!("left {name} without being a member, as is usual after an SM restart; harmless")),
            0x1b13 => Warning.says("proxy-join", format!("a program tried to change another port's membership of {name}")),
            0x1b18 | 0x1b20 => Warning.says("incomplete-request", "a program's join or leave lacked MGID, PortGID or JoinState; the kernel's never do"),
            0x1b40 | 0x1b41 => Outage.says("wrong-subnet-prefix", "a port's GID has another subnet prefix than the SM's, so its joins and leaves are refused; most likely two SMs differ in subnet_prefix"),
            0x1b02..=0x1b04 => Noise.says("unknown-requester", "a request came from a port that the SM had yet to discover; it will be repeated"),
            0x4c05 => Noise.says("ambiguous-query", "a Get matched several records; only the tool that asked is affected"),
            0x1a04 => Warning.says("wrong-sm-key", "a tool's request was ignored, since its SM_Key is not the sa_key of opensm.conf"),
            0x1b00..=0x1bff => Warning.says("other-multicast-error", format!("{self} is a failure in the SM's handling of groups that has no known cause on a node")),
            _ if self.is_about_routing() => {
                let mlid = match detail {
                    Some(Detail::Mlid(mlid)) => format!("MLID {mlid}"),
                    _ => "a group".into(),
                };
                Outage.says("mlid-unrouted", format!("the SM could not route {mlid}, so members have joined and may hear nothing; a link that failed during the sweep is the usual reason, and `ibmcast ping` shows who is cut off"))
            }
            _ if self.is_about_pkeys() => {
                let pkey = match detail {
                    Some(Detail::PKey(pkey)) => format!("P_Key {pkey}"),
                    _ => "a P_Key".into(),
                };
                let reason = if self.0 == 0x0512 { ", since its table is full" } else { "" };
                Outage.says("pkey-not-delivered", format!("{pkey} did not reach the port{reason}, so it is not in that partition and cannot join its groups"))
            }
            _ => Advice.says("other-sm-error", format!("{self} is none of the multicast errors that are known here, and is only counted")),
        }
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
    match group.map(Mgid::pkey) {
        Some(pkey) if pkey.base() == PKey(0) => NodeFault::PKeyUnset.explain(),
        Some(pkey) => Cause::NoBroadcastGroup(pkey).explain(None),
        None => Outage
            .says(
                "no-broadcast-group",
                "a partition has no broadcast group, so IPoIB cannot work on it",
            )
            .fixed_by(ASK_DOCTOR),
    }
}

/// Whether only a router would listen to the group, which every host sends to.
pub(super) fn is_for_routers(group: Mgid) -> bool {
    matches!(group.likely_address().and_then(well_known_name), Some("IGMP" | "MLD" | "all routers"))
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
    let failure = format!("the join {lacks}, so it could not create the group");
    let story = format!("sent to {}, where nobody listens; {failure}", named(group));
    match group {
        Some(group) if is_for_routers(group) => Noise.says("no-router", format!("{story}. These are membership reports or router solicitations on a fabric with no router: harmless")),
        Some(group) if group.is_solicited_node() => {
            return Noise.says("no-neighbour", format!("{story}. No host has the solicited IPv6 address: harmless"));
        }
        Some(group) if !group.is_ipoib() => Warning.says("missing-rdma-group", format!("an RDMA program expects {group} to exist; {failure}")),
        Some(_) => Advice.says("sender-cannot-create", format!("{story}. No receiver misses anything, but each try costs the SM a request and a log line")),
        None => Advice.says("sender-cannot-create", format!("{story}. That is an outage for a broadcast group (::ffff:ffff), noise for ::16 and ::2, and otherwise only a load on the SM")),
    }
    .fixed_by(define_group(group))
}

/// The ways to make a group exist for good. The pin comes first, since it touches no file of the SM's.
fn define_group(group: Option<Mgid>) -> String {
    let pin = |group: String, place: String| {
        format!(
            "on any one node run `ibmcast pin add IFACE {group}`, with IFACE on {place}; a [[pin]] in its settings also outlasts a reboot"
        )
    };
    let Some(mgid) = group else {
        return pin("GROUP".into(), "the group's partition".into());
    };
    if !mgid.is_ipoib() {
        return pin(GroupName::Mgid(mgid).to_string(), "the program's partition".into());
    }
    // An address would be taken on any interface, and an MGID only on the right one.
    let address = mgid.ipv4_address().filter(|_| mgid.pkey() == PKey(0xffff));
    let name = address.map_or_else(|| mgid.to_string(), |address| address.to_string());
    format!(
        "{}\nor {}",
        pin(name, partition_name(mgid.pkey())),
        rewrite_file(format!("--group {mgid}"), Activation::Reread)
    )
}
