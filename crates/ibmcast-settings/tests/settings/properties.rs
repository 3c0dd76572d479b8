use std::net::Ipv4Addr;

use ibmcast_settings::Policy;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::{parse, rule, try_parse};

const SAMPLE: &str = include_str!("../../../../config/examples/storage-partition.toml");

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0x1b11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_printable_place(
        damage in vec((0..SAMPLE.len(), any::<char>()), 1..4),
    ) {
        let mut characters: Vec<_> = SAMPLE.chars().collect();
        for (at, character) in damage {
            characters[at] = character;
        }
        let messages = match try_parse(&[&String::from_iter(characters)], &[]) {
            Ok(settings) => settings.notes(),
            Err(error) => vec![error.to_string()],
        };
        for message in messages {
            prop_assert!(message.starts_with("1.toml:") && !message.contains(char::is_control));
        }
    }

    #[test]
    fn rules_decide_as_if_tried_one_by_one(
        rules in vec((any::<u8>(), 0..=8_u32, select(&[Policy::Create, Policy::JoinExisting, Policy::Drop][..])), 1..20),
    ) {
        let network = |host: u8, host_bits: u32| u32::from(host) >> host_bits << host_bits;
        // One file to a rule, since a file may not hide its own rules.
        let files: Vec<_> = rules.iter().rev().map(|&(host, bits, action)| {
            rule(&format!("239.0.0.{}/{}", network(host, bits), 32 - bits), "*", &action.to_string())
        }).collect();
        let settings = parse(&files.iter().map(String::as_str).collect::<Vec<_>>());
        let settings = settings.for_interface("ib0", None);
        for probe in 0..=u8::MAX {
            let first = rules.iter().find(|&&(host, bits, _)| network(host, bits) == network(probe, bits));
            let decided = settings.rule_for(Ipv4Addr::new(239, 0, 0, probe).into());
            prop_assert_eq!(decided, first.map(|rule| rule.2));
        }
    }
}
