//! What there is to say about each kind of value.

use std::net::IpAddr;

use ibmcast_core::cause::words::partition_name;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{ComponentMask, Mgid, Mlid, PKey, QKey, SaStatus, well_known_name};

use super::Meaning;
use crate::cause::Logged;
use crate::cause::catalogue::Source;
use crate::cause::words::listed;

const UNSET: &str = "none: the P_Key is unset, as on a virtual function that has no partition yet";

fn meaning(kind: &str, facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Meaning {
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Meaning { facts: [("kind", kind.to_owned())].into_iter().chain(known).collect(), cause: None }
}

pub(super) fn of_mgid(mgid: Mgid) -> Meaning {
    let address = mgid.likely_address();
    let usage = match address {
        _ if mgid.is_broadcast() => Some("the broadcast group, without which IPoIB has no carrier"),
        Some(address) => well_known_name(address),
        None => Some("not IP: an RDMA program's own group"),
    };
    let partition = mgid.is_ipoib().then(|| match mgid.pkey() {
        PKey(0) => "that of its definition in partitions.conf".into(),
        PKey(0x8000) => UNSET.into(),
        pkey if pkey.is_full() => partition_name(pkey),
        pkey => format!(
            "{}, but with no full-member bit, so OpenSM will not create it",
            partition_name(pkey)
        ),
    });
    let facts = [
        ("mgid", Some(mgid.to_string())),
        ("address", address.map(|address| address.to_string())),
        ("use", usage.map(Into::into)),
        ("pkey", mgid.is_ipoib().then(|| mgid.pkey().to_string())),
        ("partition", partition),
        ("scope", Some(mgid.scope().to_string())),
        (
            "note",
            address
                .filter(IpAddr::is_ipv6)
                .map(|_| "the MGID drops an IPv6 group's first 48 bits, so ff02 is a guess".into()),
        ),
    ];
    meaning("MGID", facts)
}

pub(super) fn of_address(address: IpAddr) -> Meaning {
    let mgid = Mgid::for_address(address, Mgid::broadcast_of(PKey(0xffff)));
    let facts = [
        ("address", Some(address.to_string())),
        ("use", well_known_name(address).map(Into::into)),
        ("mgid", Some(mgid.to_string())),
        ("note", Some("that is on the default partition; on another, its P_Key with the top bit set replaces ffff".into())),
    ];
    meaning("group address", facts)
}

pub(super) fn of_mask(mask: ComponentMask) -> Meaning {
    let lacks = mask.lacks_to_create();
    let creates = match lacks.is_empty() {
        true => "yes".into(),
        false => format!("no: it lacks {}, so a missing group gives ERR 1B11", listed(&lacks)),
    };
    let facts = [
        ("mask", Some(mask.to_string())),
        ("fields", Some(mask.fields().join(", "))),
        ("creates", Some(creates)),
        ("sender", mask.usual_sender().map(Into::into)),
    ];
    meaning("component mask", facts)
}

pub(super) fn of_sa_status(status: SaStatus) -> Meaning {
    meaning("SA status", [("meaning", Some(status.to_string()))])
}

pub(super) fn of_error(kind: &str, value: String, logged: Logged) -> Meaning {
    Meaning { cause: Some(logged.explain(None)), ..meaning(kind, [("value", Some(value))]) }
}

pub(super) fn of_pkey(pkey: PKey) -> Meaning {
    let is_set = pkey.base() != PKey(0);
    let membership = if pkey.is_full() { "full" } else { "limited: it reaches only full members" };
    let facts = [
        ("pkey", Some(pkey.to_string())),
        ("partition", Some(if is_set { partition_name(pkey) } else { UNSET.into() })),
        ("membership", is_set.then(|| membership.into())),
        ("broadcast", is_set.then(|| Mgid::broadcast_of(pkey).to_string())),
    ];
    meaning("P_Key", facts)
}

pub(super) fn of_mlid(mlid: Mlid) -> Meaning {
    let usage = match mlid.index() {
        0 => "the first, which usually goes to the default partition's broadcast group",
        _ => "the SM assigns it; `ibmcast status` shows which of a node's groups has it",
    };
    let facts = [
        ("mlid", Some(mlid.to_string())),
        ("row", Some(format!("{} of the switches' multicast table", mlid.index()))),
        ("use", Some(usage.into())),
    ];
    meaning("MLID", facts)
}

/// What uses this Q_Key, if anything is known to.
pub(super) fn qkey_use(qkey: QKey) -> Option<&'static str> {
    match qkey.0 {
        0xb1b => Some("IPoIB's, unless partitions.conf gives another"),
        0x0123_4567 => Some("rdma_cm's, in the UDP port space"),
        0x8001_0000 => Some("that of management datagrams"),
        _ => None,
    }
}

pub(super) fn of_qkey(qkey: QKey) -> Meaning {
    meaning("Q_Key", [("qkey", Some(qkey.to_string())), ("use", qkey_use(qkey).map(Into::into))])
}

pub(super) fn of_code(source: Source, example: Explanation) -> Meaning {
    let facts = [
        ("code", Some(example.code.clone())),
        ("from", Some(source.commands().into())),
        (
            "note",
            Some("this is an example; that command gives your values, and the fix for them".into()),
        ),
    ];
    Meaning { cause: Some(example), ..meaning("finding", facts) }
}
