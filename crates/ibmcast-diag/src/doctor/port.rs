//! A port: its link, its errors, its SM, and the MLIDs of its fabric.

use ibmcast_core::Cause;
use ibmcast_core::cause::NodeCause;
use ibmcast_core::limits::OMNI_PATH_DELAY;
use ibmcast_proto::{GroupRecord, Reply, Request};

use super::{Answers, ExaminedInterface, ExaminedPort, LinkState, NO_ANSWER, Report, Scope};
use crate::cause::NodeFault;

impl ExaminedPort {
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.adapter, self.number)
    }

    /// Why the SA refuses to let this port into the group, if its link is the reason.
    pub(super) fn shortfalls(&self, record: &GroupRecord) -> Vec<NodeCause> {
        NodeCause::shortfalls(record.mgid, &record.attributes, self.rate, self.mtu)
    }
}

/// False if the port is so far down that its interfaces' faults would only repeat that.
pub(super) fn check(port: &ExaminedPort, scope: Scope<'_>, report: &mut Report) -> bool {
    let place = port.name();
    let matters = |(name, count): &(&str, u64)| {
        ExaminedPort::ERROR_COUNTERS.iter().any(|(known, least)| known == name && count >= least)
    };
    let counters: Vec<_> = port.counters.iter().copied().filter(matters).collect();
    let sound = counters.is_empty();
    if !sound {
        report.add(&place, NodeFault::PortErrors(counters).explain());
    }
    match port.state {
        LinkState::Down => report.add(&place, NodeFault::LinkDown.explain()),
        LinkState::Waiting => report.add_of_fabric("port", &place, NodeFault::NoSm.explain()),
        LinkState::Active => {}
    }
    if port.state != LinkState::Active {
        return false;
    }
    if sound {
        let rate = port.rate.map(|rate| format!(", {rate}")).unwrap_or_default();
        let mtu = port.mtu.map(|mtu| format!(", MTU {mtu}")).unwrap_or_default();
        let errors = if port.counters.is_empty() { "" } else { "; no errors to speak of" };
        report.pass("port", format!("active{rate}{mtu}{errors}"));
    }
    if port.counters.is_empty() {
        report.skip("errors", "the port's error counters cannot be read here");
    }
    check_sm(port, scope, report);
    true
}

fn check_sm(port: &ExaminedPort, scope: Scope<'_>, report: &mut Report) {
    let Some(answers) = &port.answers else {
        return report.skip("sm", "the SA was not asked");
    };
    if let Some(silence) = answers.silence() {
        return report.add_of_fabric("sm", &port.name(), silence);
    }
    match answers.0.get(&Request::Capabilities) {
        _ if scope.local => report.pass("sm", "answers".into()),
        Some(Reply::Capabilities { send_only_full_member: true, .. }) => {
            report.pass("sm", "answers, and has sendonly membership".into());
        }
        Some(Reply::Capabilities { .. }) => {
            report.add(&port.name(), Cause::NoSendonlyJoins.explain(None))
        }
        _ => report.skip("sm", "it answers, but does not say what it supports"),
    }
}

pub(super) fn check_mlids(
    port: &ExaminedPort,
    interfaces: &[&ExaminedInterface],
    report: &mut Report,
) {
    let Some(answers) = port.answers.as_ref().filter(|answers| answers.silence().is_none()) else {
        return report.skip("mlids", NO_ANSWER);
    };
    if let Some(Reply::Capabilities { omni_path: true, .. }) = answers.0.get(&Request::Capabilities)
    {
        report.add(&port.name(), Cause::OmniPath.explain(None));
        if interfaces.iter().any(|it| it.settings.max_packet_delay.0 < OMNI_PATH_DELAY) {
            report.add(&port.name(), Cause::SwitchesTooLate.explain(None));
        }
    }
    let Some((used, capacity)) = answers.mlids_in_use().zip(answers.capacity()) else {
        return report.skip("mlids", "this SA does not list its groups or its switches");
    };
    let place = port.name();
    let own = || report.interfaces.iter().filter(|interface| interface.port == place);
    let (receivers, senders) =
        (own().map(|own| own.receivers).sum(), own().map(|own| own.senders).sum());
    let Some(reserve) = interfaces.iter().map(|interface| interface.settings.mlid_reserve).max()
    else {
        return;
    };
    let limit = reserve.rest_of(capacity);
    if answers.is_full() {
        report.add(&place, NodeFault::MlidsExhausted { capacity, receivers, senders }.explain());
    } else if used >= limit.into() && limit > 0 {
        report.add(
            &place,
            NodeFault::MlidsLow { used, capacity, reserve, receivers, senders }.explain(),
        );
    } else {
        report.pass(
            "mlids",
            format!("fewer than {} of {capacity} in use", if limit > 0 { limit } else { capacity }),
        );
    }
}

impl Answers {
    /// The SA does not show the groups of other partitions, which may have the last tenth.
    pub(super) fn may_be_full(&self) -> bool {
        let counts = self.mlids_in_use().zip(self.capacity());
        counts.is_some_and(|(used, capacity)| used * 10 >= usize::from(capacity) * 9)
    }

    fn is_full(&self) -> bool {
        self.mlids_in_use()
            .zip(self.capacity())
            .is_some_and(|(used, capacity)| used >= capacity.into())
    }
}
