//! An interface: its P_Key, its broadcast group, its MTU and its settings.

use ibmcast_core::Cause;
use ibmcast_core::cause::words::partition_name;
use ibmcast_proto::{GroupRecord, IPOIB_HEADER, PKey, Request};

use super::{ExaminedInterface, ExaminedPort, NO_ANSWER, Report, Scope, members};
use crate::cause::NodeFault;

/// Each step rests on the one before, so only the first that fails is reported.
pub(super) fn check(
    interface: &ExaminedInterface,
    port: &ExaminedPort,
    scope: Scope<'_>,
    report: &mut Report,
) {
    let link = &interface.link;
    let pkey = link.broadcast.pkey();
    if !link.up {
        return report.add(&link.name, NodeFault::InterfaceDown(link.name.clone()).explain());
    }
    if pkey.base() == PKey(0) {
        return report.add(&link.name, NodeFault::PKeyUnset.explain());
    }
    if !port.pkeys.is_empty() && !port.pkeys.iter().any(|own| own.full() == pkey.full()) {
        // Every node has this fault when OpenSM has rejected partitions.conf.
        let fault = NodeFault::NotInPartition { pkey, port: link.port };
        return report.add_doubtful(&link.name, fault.explain());
    }
    let no_carrier = || NodeFault::NoCarrier(link.name.clone()).explain();
    let question =
        if scope.local { interface.local_question() } else { Request::Group(link.broadcast) };
    let answer =
        port.answers.as_ref().and_then(|answers| Some((answers, answers.record(question)?)));
    let (answers, broadcast) = match answer {
        Some((answers, Some(broadcast))) => (answers, broadcast),
        Some((_, None)) if question == Request::Membership(link.broadcast) => {
            // Every node has this one after an SM has restarted without telling them.
            let fault =
                NodeFault::MembershipLost { interface: link.name.clone(), group: link.broadcast };
            return report.add_doubtful(&link.name, fault.explain());
        }
        Some((_, None)) => {
            return report.add_of_fabric(
                "partition",
                &link.name,
                Cause::NoBroadcastGroup(pkey).explain(None),
            );
        }
        None => {
            // With no SA to be heard, that is the reason for a lack of carrier.
            let sa_is_gone =
                port.answers.as_ref().is_some_and(|answers| answers.silence().is_some());
            if !link.carrier && !sa_is_gone {
                report.add_doubtful(&link.name, no_carrier());
            }
            return ["partition", "members"]
                .into_iter()
                .for_each(|check| report.skip(check, NO_ANSWER));
        }
    };
    let shortfalls = port.shortfalls(broadcast);
    shortfalls.iter().for_each(|shortfall| report.add(&link.name, shortfall.explain()));
    if !shortfalls.is_empty() {
        return;
    }
    if !link.carrier {
        return report.add(&link.name, no_carrier());
    }
    let values = broadcast.attributes;
    let summary =
        format!("{}, MTU {}, Q_Key {}, SL {}", values.rate, values.mtu, values.qkey, values.sl);
    report.pass("partition", format!("P_Key {pkey} has its broadcast group: {summary}"));
    check_limits(interface, port, broadcast, report);
    if scope.local {
        return members::check_locally(interface, report);
    }
    members::check(interface, port, answers, broadcast, scope, report);

    if let Some(port) =
        port.rate.filter(|rate| *rate > values.rate && values.rate.megabits_per_second().is_some())
    {
        report.add(
            &partition_name(pkey),
            NodeFault::SuboptimalRate { port, group: values.rate }.explain(),
        );
    }
    let differences = interface.settings.attributes.differences(&values);
    if !differences.is_empty() {
        report.add(&link.name, Cause::ValuesInherited(pkey, differences).explain(None));
    }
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
