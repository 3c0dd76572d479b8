//! What `partitions suggest` makes of a file. The lab gives such files to the real OpenSM.

use ibmcast_core::cause::fixes::Activation;
use ibmcast_diag::partitions::{Changes, Members, NewMember, Refusal, parse_flags, suggest};
use ibmcast_proto::{GroupAttributes, Mgid, PKey};

const DEFAULT: &str = "Default=0x7fff, ipoib : ALL=full ;\n";

fn changed(file: &str, changes: &Changes) -> (String, Activation) {
    let new = suggest(file.as_bytes(), changes).unwrap();
    let again = suggest(&new.file, &Changes { members: Vec::new(), ..changes.clone() }).unwrap();
    assert_eq!(again.file, new.file, "asking twice changed more");
    (String::from_utf8(new.file).unwrap(), new.activation)
}

fn group(mgid: &str) -> Changes {
    Changes { ip_groups: [mgid.parse().unwrap()].into(), ..Changes::default() }
}

fn ipoib(pkey: u16, flags: &[&str]) -> Changes {
    let chosen = parse_flags(flags.iter().copied()).unwrap();
    Changes { broadcasts: vec![(PKey(pkey), chosen)], ..Changes::default() }
}

#[test]
fn a_site_with_no_file_keeps_what_opensm_did_by_itself() {
    let (file, activation) = changed("# nothing yet", &group("ff12:401b:ffff::101"));
    assert!(
        file.starts_with(DEFAULT) && file.contains("# nothing yet\nDefault=0x7fff :\n"),
        "{file}"
    );
    assert_eq!(activation, Activation::Reread);
}

#[test]
fn a_group_gets_its_broadcast_groups_values() {
    let old = "Default=0x7fff, ipoib, rate=7, TClass=8 : ALL=full";
    let added = "\n    NONE ;\nDefault=0x7fff, rate=7 :\n    mgid=ff12:401b:ffff::101, scope=2, TClass=8  # 224.0.1.1 (NTP)\n    NONE ;\n";
    assert_eq!(changed(old, &group("ff12:401b:ffff::101")).0, format!("{old}{added}"));
}

#[test]
fn ipoib_is_added_to_the_header_and_the_members_stay() {
    let old = format!("{DEFAULT}closed=0x5 : 0x11=full, 0x12 ; # two hosts\n");
    assert_eq!(changed(&old, &ipoib(5, &[])).0, old.replace("0x5 :", "0x5, ipoib :"));
}

#[test]
fn other_flags_take_the_ip_groups_along_and_leave_the_rest() {
    let old = "Default=0x7fff, ipoib, rate=7 : ALL=full,\n mgid=ff12:401b::1, rate=7\n mgid=ff02:401b::1, sl=0\n mgid=ff12::5, Q_Key=0x5\n NONE ;\n";
    let (file, activation) = changed(old, &ipoib(0x7fff, &["rate=6"]));
    let groups = ibmcast_diag::partitions::check(file.as_bytes(), false);
    let rates: Vec<_> = groups
        .groups
        .iter()
        .map(|group| (group.mgid.is_ipoib(), group.attributes.rate.code()))
        .collect();
    assert_eq!(
        (rates, activation),
        (vec![(true, 6), (true, 6), (false, 7), (true, 6)], Activation::Restart)
    );
    assert_eq!(groups.findings, [], "{file}");
}

#[test]
fn an_added_definition_keeps_the_partitions_sl_and_the_ports_first_pkey() {
    let old = format!("{DEFAULT}a=0x5, ipoib, indx0, sl=3 : 0x11 ;\n");
    let member = |guid| Changes {
        members: vec![NewMember { pkey: PKey(0x8005), port: Members::OneHost(guid), full: true }],
        ..Changes::default()
    };
    assert!(
        changed(&old, &member(0x11))
            .0
            .ends_with("p0005=0x0005, indx0, sl=3 : 0x0000000000000011=full ;\n")
    );
    assert!(
        changed(&old, &member(0x12))
            .0
            .ends_with("p0005=0x0005, sl=3 : 0x0000000000000012=full ;\n")
    );

    let reset = old + "a=0x5 : 0x13 ;\n";
    let (file, _) = changed(&reset, &group("ff12:401b:8005::101"));
    assert!(
        file.contains("p0005=0x0005, sl=3 :\n") && file.ends_with("p0005=0x0005 : NONE ;\n"),
        "{file}"
    );
}

#[test]
fn what_cannot_be_done_safely_is_refused() {
    let in_force = [(Mgid::broadcast_of(PKey(0x7fff)), GroupAttributes::IPOIB_DEFAULT)].into();
    let own_sl = "Default=0x7fff : ALL=full,\n mgid=ff12:401b::ffff:ffff, sl=2\n NONE ;\n";
    for (file, changes, refusal) in [
        ("a=1 : node17 ;", group("ff12:401b:ffff::101"), Refusal::Rejected),
        (DEFAULT, ipoib(5, &[]), Refusal::NoPartition(PKey(5))),
        ("a=5 : ALL ;", group("ff12:401b:8005::101"), Refusal::NoBroadcastGroup(PKey(0x8005))),
        (
            "Default=0x7fff, ipoib, mtu=5 : ALL=full ;",
            Changes { in_force, ..Changes::default() },
            Refusal::NotInForce(PKey(0xffff), "mtu is 2048, not 4096".into()),
        ),
        (own_sl, ipoib(0x7fff, &["sl=1"]), Refusal::SideEffects),
    ] {
        assert_eq!(suggest(file.as_bytes(), &changes).unwrap_err(), refusal, "{file}");
    }
    assert!(parse_flags(["mtu=4096"].into_iter()).unwrap_err().contains("5 is 4096"));
}
