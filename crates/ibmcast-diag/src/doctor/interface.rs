//! An interface: its P_Key, its broadcast group, its MTU and its settings.

use ibmcast_core::Cause;
use ibmcast_core::cause::words::partition_name;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{GroupRecord, IPOIB_HEADER, PKey, Request};

use super::{ExaminedInterface, ExaminedPort, Report, members};
use crate::cause::NodeFault;

/// Each step rests on the one before, so only the first that fails is reported.
pub(super) fn check(interface: &ExaminedInterface, port: &ExaminedPort, report: &mut Report) {
    let link = &interface.link;
    if let Some(fault) = partition_fault(interface, port) {
        return report.add(&link.name, fault);
    }
    let pkey = link.broadcast.pkey();
    let answer = port
        .answers
        .as_ref()
        .and_then(|answers| Some((answers, answers.record(Request::Group(link.broadcast))?)));
    let (answers, broadcast) = match answer {
        Some((answers, Some(broadcast))) => (answers, broadcast),
        Some((_, None)) => {
            return report.add(&link.name, Cause::NoBroadcastGroup(pkey).explain(None));
        }
        None if link.carrier => return,
        None => {
            return report.add(&link.name, NodeFault::NoCarrier(link.name.clone()).explain());
        }
    };
    let shortfalls = port.shortfalls(broadcast);
    shortfalls.iter().for_each(|shortfall| report.add(&link.name, shortfall.explain()));
    if !shortfalls.is_empty() {
        return;
    }
    if !link.carrier {
        return report.add(&link.name, NodeFault::NoCarrier(link.name.clone()).explain());
    }
    let values = broadcast.attributes;
    let summary =
        format!("{}, MTU {}, Q_Key {}, SL {}", values.rate, values.mtu, values.qkey, values.sl);
    report.pass("partition", format!("P_Key {pkey} has its broadcast group: {summary}"));
    check_limits(interface, port, broadcast, report);
    members::check(interface, port, answers, broadcast, report);

    let differences = interface.settings.attributes.differences(&values);
    if !differences.is_empty() {
        report.add(&link.name, Cause::ValuesInherited(pkey, differences).explain(None));
    }
}

fn partition_fault(interface: &ExaminedInterface, port: &ExaminedPort) -> Option<Explanation> {
    let (link, pkey) = (&interface.link, interface.link.broadcast.pkey());
    let cause = if !link.up {
        NodeFault::InterfaceDown(link.name.clone())
    } else if pkey.base() == PKey(0) {
        NodeFault::PKeyUnset(link.name.clone())
    } else if !port.pkeys.is_empty() && !port.pkeys.iter().any(|own| own.full() == pkey.full()) {
        NodeFault::NotInPartition { pkey, port: link.port }
    } else {
        return None;
    };
    Some(cause.explain())
}

/// What works, but less well than it could.
fn check_limits(
    interface: &ExaminedInterface,
    port: &ExaminedPort,
    broadcast: &GroupRecord,
    report: &mut Report,
) {
    let (link, pkey, group) = (&interface.link, broadcast.mgid.pkey(), broadcast.attributes);
    if port.pkeys.contains(&pkey.base()) && !port.pkeys.contains(&pkey.full()) {
        report.add(&link.name, NodeFault::LimitedMember { pkey, port: link.port }.explain());
    }
    if let Some(rate) =
        port.rate.filter(|rate| *rate > group.rate && group.rate.megabits_per_second().is_some())
    {
        report.add(
            &partition_name(pkey),
            NodeFault::SuboptimalRate { pkey: Some(pkey), port: rate, group: group.rate }.explain(),
        );
    }
    // Only in connected mode does the driver allow an MTU above the group's.
    let limit = group.mtu.bytes().map(|bytes| u32::from(bytes - IPOIB_HEADER));
    if let Some(limit) = limit.filter(|limit| interface.mtu > *limit) {
        let ExaminedInterface { mtu, failed_sends, .. } = *interface;
        report.add(
            &link.name,
            NodeFault::ConnectedMode { interface: link.name.clone(), mtu, limit, failed_sends }
                .explain(),
        );
    }
}
