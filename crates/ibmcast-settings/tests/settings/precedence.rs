use ibmcast_settings::{InterfaceSettings, Mode, Settings, Unmatched};

use crate::{ib0, parse, pin, rule, try_parse};

fn cap(settings: &Settings, name: &str, bond: Option<&str>) -> u32 {
    settings.for_interface(name, bond).max_created_groups
}

#[test]
fn no_file_means_the_defaults() {
    let defaults = Settings::default().for_interface("ib0", None);
    assert_eq!(defaults, InterfaceSettings::default());
    assert_eq!(defaults, ib0(""));
    assert_eq!(defaults.mlid_reserve.rest_of(1024), 512);
}

#[test]
fn a_name_beats_the_last_glob_which_beats_the_global_value() {
    let settings = parse(&["max_created_groups = 1
        [interface.ib10]
        max_created_groups = 4
        [interface.'ib1*']
        max_created_groups = 2
        mode = 'observe'
        [interface.'ib*.8001']
        max_created_groups = 3"]);
    for (name, expected) in [("ib0", 1), ("ib1", 2), ("ib1.8001", 3), ("ib10", 4), ("ib10.8002", 2)]
    {
        assert_eq!(cap(&settings, name, None), expected, "{name}");
    }
    assert_eq!(settings.for_interface("ib10", None).mode, Mode::Observe);
}

#[test]
fn a_drop_in_replaces_only_its_own_keys_at_its_own_level() {
    let settings = parse(&[
        "max_created_groups = 1\nsl = 3\n[interface.ib1]\nmax_created_groups = 2\nmode = 'off'",
        "max_created_groups = 3\n[interface.ib1]\nsl = 'inherit'",
    ]);
    assert_eq!((cap(&settings, "ib0", None), cap(&settings, "ib1", None)), (3, 2));
    let ib1 = settings.for_interface("ib1", None);
    assert_eq!((ib1.mode, ib1.attributes.sl), (Mode::Off, None));
}

#[test]
fn the_command_line_beats_every_file() {
    let overrides =
        ["ib1:max_created_groups=4", "ib[12]:max_created_groups='3'", "max_created_groups = 2"];
    let settings = try_parse(&["[interface.ib0]\nmax_created_groups = 1"], &overrides).unwrap();
    assert_eq!(["ib0", "ib2", "ib1"].map(|name| cap(&settings, name, None)), [2, 3, 4]);
}

#[test]
fn a_slave_answers_to_its_bond_unless_its_own_name_is_as_strong() {
    let settings = parse(&["[interface]
        ib0.max_created_groups = 1
        bond0.max_created_groups = 2
        'ib*'.max_created_groups = 3
        'bond*'.max_created_groups = 4"]);
    assert_eq!(cap(&settings, "ib0", Some("bond0")), 1);
    assert_eq!(cap(&settings, "ib1", Some("bond0")), 2);
    assert_eq!(cap(&settings, "ib1", Some("bond1")), 3);
    assert_eq!(cap(&settings, "fabric0", Some("bond1")), 4);
}

#[test]
fn an_attribute_gets_a_note_unless_something_can_be_created_with_it() {
    let notes = |text| parse(&[text]).notes();
    let [note] = &notes("rate = '40G'")[..] else { panic!("one note is due") };
    assert!(note.starts_with("1.toml:1: rate = \"40Gb/s\" can only be compared"), "{note}");
    assert!(note.contains("rate=7 in partitions.conf"), "{note}");
    assert_eq!(notes("[interface]\nib0.sl = 3\nib1.create_broadcast_group = 1").len(), 1);
    for text in [
        "sl = 'inherit'",
        "sl = 3\n[interface.ib1]\ncreate_broadcast_group = 1",
        "create_broadcast_group = 1\n[interface.ib1]\nsl = 3",
        "sl = 3\n[[pin]]\ngroup = 'ff12:1234::1'\ninterface = 'ib0'",
    ] {
        assert_eq!(notes(text), [""; 0], "{text}");
    }
}

#[test]
fn what_matches_no_interface_is_named_with_its_line() {
    let text = "[interface.bond0]\nsl = 1\n[interface.'ib*']\nsl = 2\n[interface.ib0]\nsl = 3\nmode = 'off'\n";
    let settings =
        parse(&[text, &(rule("239.1.1.1", "ib7", "drop") + &pin("239.1.1.2", "opa*", ""))]);
    let unmatched = settings.unmatched([("ib1", Some("bond0"))].into_iter(), []);
    let places = unmatched.iter().map(|each| match each {
        Unmatched::Section(name, at) => format!("section {name} at {at}"),
        Unmatched::Pin(name, at) => format!("pin {name} at {}", at.as_ref().unwrap()),
    });
    let expected = ["section ib0 at 1.toml:6", "section ib7 at 2.toml:1", "pin opa* at 2.toml:5"];
    assert_eq!(places.collect::<Vec<_>>(), expected);
    assert_eq!(settings.unmatched([].into_iter(), []), []);
}
