//! IP's groups against the driver's list, and that list and the pins against the SA's records.

use std::collections::BTreeMap;

use ibmcast_core::Cause;
use ibmcast_proto::{ChosenAttributes, GroupRecord, Mgid, Request};

use super::{Answers, ExaminedInterface, ExaminedPort, InterfaceReport, Report, Scope};
use crate::cause::NodeFault;

pub(super) fn check(
    interface: &ExaminedInterface,
    port: &ExaminedPort,
    answers: &Answers,
    broadcast: &GroupRecord,
    scope: Scope<'_>,
    report: &mut Report,
) {
    let mut faults = check_ip(interface, report);
    let mut unanswered = false;
    for group in [broadcast.mgid].into_iter().chain(interface.received()) {
        match answers.record(Request::Membership(group)) {
            Some(None) => {
                faults += 1;
                explain_absence(group, interface, answers, broadcast, report);
            }
            Some(Some(_)) => {}
            None => {
                let table = answers.table(Request::Memberships).unwrap_or_default();
                unanswered |= !table.iter().any(|record| record.mgid == group);
            }
        }
    }
    if unanswered {
        report.skip("members", "the SA has not told of every group");
    } else if faults == 0 {
        report.pass(
            "members",
            "IP, the driver and the SA agree; `ibmcast fabric check` asks the switches".into(),
        );
    }
    check_pins(interface, answers, report);
    report.interfaces.push(figures(interface, port, answers, broadcast, scope));
}

pub(super) fn check_locally(interface: &ExaminedInterface, report: &mut Report) {
    if check_ip(interface, report) == 0 {
        report.pass(
            "members",
            "IP and the driver agree, and the port is in the broadcast group".into(),
        );
    }
}

/// Returns the number of faults.
fn check_ip(interface: &ExaminedInterface, report: &mut Report) -> usize {
    let mut faults = 0;
    let (name, broadcast) = (&interface.link.name, interface.link.broadcast);
    for &address in &interface.ip_groups {
        let expected = Mgid::for_address(address, broadcast);
        if interface.listed.contains(&expected) {
            continue;
        }
        let cause = match interface
            .listed
            .iter()
            .find(|listed| listed.with_pkey(broadcast.pkey()) == expected)
        {
            Some(&group) => {
                NodeFault::StalePKey { interface: name.clone(), group, pkey: broadcast.pkey() }
            }
            None => NodeFault::NotListed(address),
        };
        report.add(name, cause.explain());
        faults += 1;
    }
    faults
}

/// The kernel says only -22, if anything; the group's record tells the causes apart.
fn explain_absence(
    group: Mgid,
    interface: &ExaminedInterface,
    answers: &Answers,
    broadcast: &GroupRecord,
    report: &mut Report,
) {
    let name = &interface.link.name;
    let record = answers.record(Request::Group(group)).flatten();
    let differences = record
        .map(|record| ChosenAttributes::from(broadcast.attributes).differences(&record.attributes));
    match differences {
        Some(differences) if !differences.is_empty() => {
            report.add_about(name, group, Cause::Unjoinable(differences).explain(None))
        }
        None if answers.may_be_full() => {
            report.add_about(name, group, Cause::CreationRefused.explain(None))
        }
        _ => {
            report.add(name, NodeFault::MembershipLost { interface: name.clone(), group }.explain())
        }
    }
}

fn check_pins(interface: &ExaminedInterface, answers: &Answers, report: &mut Report) {
    let link = &interface.link;
    for group in interface.pinned().filter(|_| interface.settings.mode.acts()) {
        if group.is_foreign_to(link.broadcast) {
            report.add_about(&link.name, group, Cause::PinElsewhere(link.broadcast).explain(None));
        } else if answers.record(Request::Membership(group)) == Some(None) {
            report.add(&link.name, NodeFault::PinNotHeld(group).explain());
        }
    }
}

fn figures(
    interface: &ExaminedInterface,
    port: &ExaminedPort,
    answers: &Answers,
    broadcast: &GroupRecord,
    scope: Scope<'_>,
) -> InterfaceReport {
    let (settings, inherited) = (&interface.settings, broadcast.attributes);
    let mut groups: BTreeMap<_, _> = [broadcast.mgid]
        .into_iter()
        .chain(interface.received())
        .map(|group| (group, inherited))
        .collect();
    let receivers = groups.len();
    let memberships = answers.table(Request::Memberships).unwrap_or_default();
    let counts = |record: &&GroupRecord| {
        record.pkey.full() == broadcast.pkey.full() && (record.mgid.is_ipoib() || !scope.public)
    };
    for record in memberships.iter().filter(counts) {
        groups.entry(record.mgid).or_insert(if record.mgid.is_ipoib() {
            inherited
        } else {
            record.attributes
        });
    }
    let senders = groups.len() - receivers;
    for (pin, group) in settings
        .pins
        .iter()
        .zip(interface.pinned())
        .filter(|(_, group)| !group.is_foreign_to(broadcast.mgid))
    {
        let chosen = if group.is_ipoib() {
            ChosenAttributes::default()
        } else {
            pin.attributes.or(settings.attributes)
        };
        groups.entry(group).or_insert(chosen.over(inherited));
    }
    // The rest may be other jobs' RDMA groups, whose MGID and Q_Key are all that it takes to join.
    if scope.public {
        groups.retain(|mgid, _| *mgid == broadcast.mgid || interface.listed.contains(mgid));
    }
    InterfaceReport {
        name: interface.link.name.clone(),
        port: port.name(),
        broadcast: broadcast.mgid,
        attributes: inherited,
        mlids_in_use: answers.mlids_in_use(),
        mlid_capacity: answers.capacity(),
        receivers,
        senders,
        groups,
    }
}
