use ibmcast_proto::Gid;

use super::*;
use crate::IfIndex;
use crate::fixtures::*;
use crate::settings::Join;

fn link(index: u32, port: u8, name: &str) -> Link {
    Link {
        index: IfIndex(index),
        name: name.into(),
        bond: None,
        port: Gid::from_octets([port; 16]),
        broadcast: broadcast(),
        up: true,
        carrier: true,
        umcast: false,
        egress: Default::default(),
    }
}

fn pins(names: &[&str]) -> BTreeSet<RuntimePin> {
    let group = "239.1.2.3".parse().unwrap();
    let pin =
        |name: &&str| RuntimePin { interface: (*name).into(), group, join: Join::Full, tag: None };
    names.iter().map(pin).collect()
}

/// The renames that pins on `names` undergo in the last of these states of the node.
fn renames(names: &[&str], states: &[&[Link]]) -> Vec<String> {
    let mut terms = PinTerms::default();
    let last = states.iter().map(|links| terms.follow(&pins(names), links)).last().unwrap();
    last.iter().map(|(old, new)| format!("{old}>{new}")).collect()
}

#[test]
fn pins_follow_two_interfaces_that_swap_their_names() {
    let before = [link(1, 1, "ib0"), link(2, 2, "ib1")];
    let after = [link(1, 1, "ib1"), link(2, 2, "ib0")];
    assert_eq!(renames(&["ib0", "ib1"], &[&before, &after]), ["ib0>ib1", "ib1>ib0"]);
}

#[test]
fn pins_do_not_follow_another_port_that_has_their_name_for_a_moment() {
    let states: [&[Link]; 4] =
        [&[link(1, 1, "ib0")], &[], &[link(5, 2, "ib0")], &[link(5, 2, "ibp2")]];
    assert_eq!(renames(&["ib0"], &states), [""; 0]);
    let states: [&[Link]; 3] = [&[link(1, 1, "ib0")], &[link(5, 1, "ib0")], &[link(5, 1, "ibp1")]];
    assert_eq!(renames(&["ib0"], &states), ["ib0>ibp1"]);
}

#[test]
fn pins_of_a_bond_follow_the_bond_and_not_its_slave() {
    let slave = |name, bond: &str| [Link { bond: Some(bond.into()), ..link(1, 1, name) }];
    assert_eq!(renames(&["bond0"], &[&slave("ib0", "bond0"), &slave("ibp0", "bond0")]), [""; 0]);
    assert_eq!(
        renames(&["bond0"], &[&slave("ib0", "bond0"), &slave("ib0", "data")]),
        ["bond0>data"]
    );
}

#[test]
fn an_end_follows_its_pin_and_the_last_word_on_it_counts() {
    let mut terms = PinTerms::default();
    terms.follow(&pins(&["ib0"]), &[link(1, 1, "ib0")]);
    for end in [9, 5] {
        terms.set_end(&pins(&["ib0"]), Some(millis(end)));
    }
    terms.follow(&pins(&["ib0"]), &[link(1, 1, "ibp0")]);
    let ends: Vec<_> = terms.ends().map(|(pin, end)| (pin.interface.as_str(), end)).collect();
    assert_eq!(ends, [("ibp0", millis(5))]);
    terms.set_end(&pins(&["ibp0"]), None);
    assert_eq!(terms.ends().count(), 0);
}
