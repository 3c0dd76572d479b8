//! Findings that the lab cannot provoke.

use std::collections::BTreeSet;

use ibmcast_core::settings::InterfaceSettings;
use ibmcast_core::{IfIndex, Link, Severity};
use ibmcast_diag::doctor::{
    Answers, Examination, ExaminedInterface, ExaminedPort, LinkState, Scope, diagnose,
};
use ibmcast_proto::{GroupAttributes, GroupRecord, Mgid, Mlid, PKey, Reply, Request};

fn healthy(name: &str) -> ExaminedPort {
    let pkey = PKey(0xffff);
    let broadcast = Mgid::broadcast_of(pkey);
    let record = GroupRecord {
        mgid: broadcast,
        mlid: Mlid::new(0xc000).unwrap(),
        pkey,
        attributes: GroupAttributes::IPOIB_DEFAULT,
    };
    let link = Link {
        index: IfIndex(1),
        name: name.into(),
        bond: None,
        port: "fe80::1".parse().unwrap(),
        broadcast,
        up: true,
        carrier: true,
        umcast: false,
        egress: Default::default(),
    };
    let interface = ExaminedInterface {
        link,
        mtu: 2044,
        failed_sends: 0,
        ip_groups: BTreeSet::new(),
        listed: BTreeSet::new(),
        settings: InterfaceSettings::default(),
    };
    ExaminedPort {
        adapter: format!("{name}-adapter"),
        number: 1,
        software: Vec::new(),
        state: LinkState::Active,
        rate: None,
        mtu: None,
        pkeys: vec![pkey],
        counters: Vec::new(),
        answers: Some(Answers([(Request::Group(broadcast), Reply::Group(record))].into())),
        interfaces: vec![interface],
    }
}

fn findings(
    only: Option<&str>,
    change: impl FnOnce(&mut ExaminedPort, &mut ExaminedPort),
) -> Vec<(String, Severity)> {
    let (mut first, mut second) = (healthy("ib0"), healthy("ib1"));
    change(&mut first, &mut second);
    let report = diagnose(
        &Examination { ports: vec![first, second], ..Examination::default() },
        Scope { only, ..Scope::default() },
    )
    .unwrap();
    report
        .findings
        .into_iter()
        .map(|finding| (finding.explanation.code, finding.explanation.severity))
        .collect()
}

fn unplug(port: &mut ExaminedPort) {
    port.state = LinkState::Down;
    port.interfaces[0].link.carrier = false;
}

#[test]
fn an_unused_port_matters_only_when_it_is_asked_about() {
    let unused = |_: &mut ExaminedPort, second: &mut ExaminedPort| {
        unplug(second);
        second.interfaces[0].link.up = false;
    };
    assert_eq!(findings(None, unused), []);
    assert_eq!(findings(Some("ib1"), unused), [("link-down".into(), Severity::Outage)]);
}

#[test]
fn a_bond_with_one_working_slave_has_no_outage() {
    let found = findings(Some("bond0"), |first, second| {
        unplug(second);
        for port in [first, second] {
            port.interfaces[0].link.bond = Some("bond0".into());
        }
    });
    assert_eq!(found, [("link-down".into(), Severity::Warning)]);
}

#[test]
fn rare_faults_of_an_interface_are_outages() {
    let outage = |code: &str| [(code.to_owned(), Severity::Outage)];
    assert_eq!(
        findings(None, |port, _| port.interfaces[0].link.broadcast = Mgid::broadcast_of(PKey(0))),
        outage("pkey-unset")
    );
    assert_eq!(
        findings(None, |port, _| port.interfaces[0].link.carrier = false),
        outage("no-carrier")
    );
    assert_eq!(
        findings(None, |port, _| port.interfaces[0].ip_groups = [[239, 1, 2, 3].into()].into()),
        outage("not-listed")
    );
}

#[test]
fn a_check_that_could_not_be_made_is_not_passed() {
    let checks = |change: fn(&mut ExaminedPort)| {
        let mut port = healthy("ib0");
        change(&mut port);
        let examination = Examination { ports: vec![port], ..Examination::default() };
        let report = diagnose(&examination, Scope::default()).unwrap();
        [report.passed, report.skipped]
            .map(|checks| checks.into_iter().map(|each| each.check).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(checks(|_| {}), ["software port partition", "errors sm members mlids"]);
    assert_eq!(
        checks(|port| port.answers = None),
        ["software port", "errors sm partition members mlids"]
    );
}

#[test]
fn a_local_examination_of_many_interfaces_asks_three_questions_and_first_about_the_dead() {
    let mut ports: Vec<_> = ["ib0", "ib1", "ib2", "ib3", "ib4"].map(healthy).into();
    ports[4].interfaces[0].link.carrier = false;
    let examination = Examination { ports, ..Examination::default() };
    let asked: Vec<_> =
        examination.local_questions(Scope::default()).iter().map(Vec::len).collect();
    assert_eq!(asked, [1, 1, 0, 0, 1]);
}
