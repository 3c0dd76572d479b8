use ibmcast_settings::{InterfaceSettings, Policy};

use crate::{assert_refused, ib0, parse, rule};

fn policy(settings: &InterfaceSettings, address: &str) -> Option<Policy> {
    settings.rule_for(address.parse().unwrap())
}

#[test]
fn the_first_rule_that_matches_wins() {
    let settings = ib0(&[
        rule("239.0.0.0/8", "ib1", "create"),
        rule("239.1.2.3 ff05::/16", "*", "create"),
        rule("239.1.0.0/16", "ib?", "drop"),
        rule("0.0.0.0/0", "ib0", "join-existing"),
    ]
    .concat());
    assert_eq!(policy(&settings, "239.1.2.3"), Some(Policy::Create));
    assert_eq!(policy(&settings, "239.1.2.4"), Some(Policy::Drop));
    assert_eq!(policy(&settings, "239.2.0.0"), Some(Policy::JoinExisting));
    assert_eq!(policy(&settings, "ff05::101"), Some(Policy::Create));
    assert_eq!(policy(&settings, "ff02::101"), None);
    assert_eq!(policy(&settings, "255.255.255.255"), None);
}

#[test]
fn a_drop_in_overrides_a_rule_and_the_hidden_one_gets_a_note() {
    let settings = parse(&[&rule("224.0.1.1", "*", "drop"), &rule("224.0.1.0/24", "*", "create")]);
    assert_eq!(policy(&settings.for_interface("ib0", None), "224.0.1.1"), Some(Policy::Create));
    assert_eq!(settings.notes(), ["1.toml:1: this rule is never reached: 2.toml:1 is tried first"]);
}

#[test]
fn a_bonds_rule_applies_to_its_slaves() {
    let settings = parse(&[&rule("::/0", "bond0", "drop")]);
    let on = |bond| {
        policy(&settings.for_interface("ib0", bond), "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")
    };
    assert_eq!((on(Some("bond0")), on(None)), (Some(Policy::Drop), None));
}

#[test]
fn a_rule_that_can_never_match_is_an_error() {
    let halves = rule("239.0.0.0/9", "*", "drop") + &rule("239.128.0.0/9", "ib*", "drop");
    for interface in ["ib0", "ib*", "ib1*"] {
        let text = halves.clone() + &rule("239.0.0.0/8", interface, "create");
        assert_refused(
            &text,
            9,
            "never match: earlier rules take all its groups, starting with 1.toml:1",
        );
    }
    assert_eq!(parse(&[&(halves + &rule("239.0.0.0/8", "*", "create"))]).notes(), [""; 0]);
    assert_refused(&rule("ff02::1:ff00:0/104", "*", "drop"), 1, "neighbour discovery");
    assert_refused("[[rule]]\ngroups = []", 2, "never match");
}

#[test]
fn groups_are_multicast_addresses_or_prefixes() {
    for (groups, advice) in [
        ("10.0.0.1", "no multicast group"),
        ("fe80::/10", "no multicast group"),
        ("239.1.2.3/8", "write \"239.0.0.0/8\", or \"239.1.2.3\""),
        ("239.0.0.0/33", "address or prefix"),
        ("224.0.1.1,224.0.1.2", "a string of its own"),
        ("ff12:401b:ffff::101", "write \"224.0.1.1\""),
    ] {
        assert_refused(&rule(groups, "*", "drop"), 2, advice);
    }
    assert_refused("[[rule]]\ngroups = [\n'224.0.1.1',\n'ntp',\n]", 4, "\"ntp\"");
}

#[test]
fn settings_compare_equal_unless_a_decision_changes() {
    let before = ib0(&rule("239.0.0.0/8", "*", "drop"));
    assert_eq!(before, ib0(&("\n".to_owned() + &rule("239.0.0.0/8", "ib0", "drop"))));
    assert_ne!(before, ib0(&rule("239.0.0.0/9", "*", "drop")));
}
