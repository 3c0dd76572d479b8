//! The default file, the examples and the reference stay true.

use ibmcast_proto::Sl;
use ibmcast_settings::{InterfaceSettings, Join, Mode, Policy, Settings};

use crate::{ib0, parse};

const DEFAULT_FILE: &str = include_str!("../../../../config/ibmcast.toml");
const REFERENCE: &str = include_str!("../../../../docs/settings.md");

fn defaults() -> Vec<String> {
    let values = Settings::default().describe().values;
    values.iter().map(|value| format!("{} = {}", value.key, value.value)).collect()
}

fn without_notes(text: &str) -> Settings {
    let settings = parse(&[text]);
    assert_eq!(settings.notes(), [""; 0]);
    settings
}

#[test]
fn the_default_file_shows_every_default_and_changes_nothing() {
    let commented = DEFAULT_FILE.lines().filter_map(|line| line.strip_prefix('#'));
    let shown: Vec<_> = commented.filter(|line| line.starts_with(char::is_alphabetic)).collect();
    assert_eq!(shown, defaults());
    assert_eq!(ib0(DEFAULT_FILE), InterfaceSettings::default());
    assert_eq!(ib0(&shown.join("\n")), InterfaceSettings::default());
}

#[test]
fn the_default_files_sections_work_once_uncommented() {
    let description = without_notes(&DEFAULT_FILE.replace("#   ", "")).describe();
    let counts = [description.per_interface.len(), description.rules.len(), description.pins.len()];
    assert_eq!(counts, [1; 3]);
}

#[test]
fn the_reference_lists_every_setting_with_its_default() {
    let rows = REFERENCE
        .lines()
        .skip_while(|line| !line.starts_with("| Setting |"))
        .skip(2)
        .take_while(|line| !line.is_empty());
    let listed = rows.map(|row| {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        format!("{} = {}", cells[1], cells[2])
    });
    assert_eq!(listed.collect::<Vec<_>>(), defaults());
}

#[test]
fn the_references_examples_load() {
    let blocks = REFERENCE.split("```").filter_map(|block| block.strip_prefix("toml"));
    assert_eq!(blocks.map(without_notes).count(), 3);
}

#[test]
fn a_compute_node_creates_only_what_is_listed() {
    let settings = without_notes(include_str!("../../../../config/examples/compute-node.toml"));
    let ib0 = settings.for_interface("ib0", None);
    assert!(!ib0.create_sendonly_mcast_groups);
    let policies =
        ["224.0.1.1", "ff02::fb", "239.1.2.3"].map(|group| ib0.rule_for(group.parse().unwrap()));
    assert_eq!(policies, [Some(Policy::Create), Some(Policy::Drop), None]);
}

#[test]
fn a_management_node_pins_on_one_port() {
    let settings = without_notes(include_str!("../../../../config/examples/end-1b11-flood.toml"));
    let seen = ["ib0", "ib1"]
        .map(|name| settings.for_interface(name, None))
        .map(|port| (port.mode, port.pins.len()));
    assert_eq!(seen, [(Mode::Enforce, 2), (Mode::Off, 0)]);
}

#[test]
fn a_storage_partition_leaves_its_parent_alone() {
    let settings =
        without_notes(include_str!("../../../../config/examples/storage-partition.toml"));
    let child = settings.for_interface("ib0.8002", None);
    assert!(child.create_broadcast_group);
    assert_eq!(child.attributes.sl, Sl::new(3));
    let pins: Vec<_> = child.pins.iter().map(|pin| (pin.join, pin.attributes.sl)).collect();
    assert_eq!(pins, [(Join::Full, None), (Join::Sendonly, Sl::new(4))]);
    assert_eq!(settings.for_interface("ib0", None), InterfaceSettings::default());
}
