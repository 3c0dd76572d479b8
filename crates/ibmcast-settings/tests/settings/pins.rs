use ibmcast_proto::{ChosenAttributes, QKey, Sl};
use ibmcast_settings::GroupName;
use ibmcast_settings::Join;

use crate::{assert_refused, ib0, parse, pin, rule};

#[test]
fn every_spelling_of_a_group_gives_its_mgid() {
    let broadcast = "ff12:401b:8001::ffff:ffff".parse().unwrap();
    for (text, is_address, mgid) in [
        ("224.0.1.1", true, "ff12:401b:8001::101"),
        ("ff12:401b::101", false, "ff12:401b:8001::101"),
        ("ff12:401b:1::101", false, "ff12:401b:8001::101"),
        ("FF12:401B:8001:0000:0000:0000:0000:0101", false, "ff12:401b:8001::101"),
        ("ff12:401b:7fff::101", false, "ff12:401b:ffff::101"),
        ("ff05::101", true, "ff12:601b:8001::101"),
        ("ff3e:30:2001:db8::1", true, "ff12:601b:8001:db8::1"),
        ("ff12:1234::1", false, "ff12:1234::1"),
        ("mgid=ff12::1", false, "ff12::1"),
    ] {
        let group: GroupName = text.parse().unwrap();
        assert_eq!(matches!(group, GroupName::Address(_)), is_address, "{text}");
        assert_eq!(group.mgid(broadcast).to_string(), mgid);
        let json = serde_json::to_string(&group).unwrap();
        assert_eq!(serde_json::from_str::<GroupName>(&json).unwrap(), group);
    }
}

#[test]
fn a_pin_is_sendonly_and_has_only_its_own_attributes() {
    let text = "tclass = 1\n".to_owned() + &pin("ff12:1234::1", "ib*", "qkey = 0x11\nsl = 3");
    let [pin] = &ib0(&text).pins[..] else { panic!("one pin is due") };
    assert_eq!(pin.join, Join::Sendonly);
    assert_eq!(
        pin.attributes,
        ChosenAttributes { qkey: Some(QKey(0x11)), sl: Sl::new(3), ..Default::default() }
    );
}

#[test]
fn the_strongest_pin_of_a_group_wins() {
    let settings = parse(&[
        &(pin("239.1.1.1", "ib0", "")
            + &pin("239.1.1.1", "bond0", "")
            + &pin("239.1.1.1", "ib*", "")),
        &pin("239.1.1.1", "bond0", "join = 'full'"),
    ]);
    let joins = |name, bond| -> Vec<_> {
        settings.for_interface(name, bond).pins.iter().map(|pin| pin.join).collect()
    };
    assert_eq!(joins("ib0", Some("bond0")), [Join::Sendonly]);
    assert_eq!(joins("ib1", Some("bond0")), [Join::Full]);
    assert_eq!(joins("eth0", None), []);
    assert!(settings.pinned_interfaces().eq(["bond0", "ib0"]));
}

#[test]
fn what_cannot_be_pinned() {
    assert_refused(&pin("10.1.2.3", "ib0", ""), 2, "no multicast group");
    assert_refused(&pin("239.0.0.0/8", "ib0", ""), 2, "one multicast address");
    assert_refused(&pin("ff12:401b::ffff:ffff", "ib0", ""), 2, "create_broadcast_group = 1");
    assert_refused("[[pin]]\ngroup = '239.1.1.1'", 1, "interface = \"ib0\"");
    let twice = pin("239.1.1.1", "ib0", "join = 'full'") + &pin("239.1.1.1", "ib0", "");
    assert_refused(&twice, 5, "already pinned on ib0 with other values, at 1.toml:1");
}

#[test]
fn a_pin_that_a_rule_drops_is_an_error() {
    for (group, pinned_on, dropped_on) in [
        ("239.1.1.1", "ib0", "*"),
        ("239.1.1.1", "ib*", "ib1"),
        ("239.1.1.1", "ib*", "ib1*"),
        ("ff12:401b::f01:101", "ib0", "ib0"),
    ] {
        let text = pin(group, pinned_on, "") + &rule("239.0.0.0/8", dropped_on, "drop");
        assert_refused(&text, 1, "the rule at 1.toml:5 drops it");
    }
    let spared = [
        pin("239.1.1.1", "ib0", ""),
        rule("239.1.1.1", "ib0", "create"),
        rule("239.0.0.0/8", "*", "drop"),
    ];
    assert_eq!(ib0(&spared.concat()).pins.len(), 1);
}

#[test]
fn a_pin_that_may_disappoint_gets_a_note() {
    for (group, extra, expected) in [
        ("239.1.1.1", "sl = 3", "can only be compared"),
        ("ff12::1", "sl = 3", "write \"mgid=ff12::1\""),
        ("ff12:a01b::1", "", "not create it"),
    ] {
        let notes = parse(&[&pin(group, "ib0", extra)]).notes();
        assert!(notes.len() == 1 && notes[0].contains(expected), "{notes:?}");
    }
}
