//! Values as people paste them.

use ibmcast_diag::cause::catalogue::examples;
use ibmcast_diag::value::{Decoded, decode, groups_in};

/// One fact of each meaning.
fn each(decoded: Option<Decoded>, fact: &str) -> Vec<String> {
    let meanings = decoded.into_iter().flat_map(|all| [all.first].into_iter().chain(all.also));
    let facts = meanings.flat_map(|meaning| meaning.facts);
    facts.filter(|(name, _)| *name == fact).map(|(_, text)| text).collect()
}

#[test]
fn values_are_decoded() {
    for (value, fact, expected) in [
        ("ff12:401b:ffff::101", "use", "NTP"),
        ("MGID FF12:401B:8001:0000:0000:0000:FFFF:FFFF,", "partition", "partition 0x0001"),
        ("00:ff:ff:ff:ff:12:60:1b:ff:ff:00:00:00:00:00:00:00:00:00:16", "address", "ff02::16"),
        ("239.1.2.3", "mgid", "ff12:401b:ffff::f01:203"),
        ("ff05::1:3", "mgid", "ff12:601b:ffff::1:3"),
        ("(comp_mask 0x10083)", "creates", "lacks Q_Key, TClass, FlowLabel and SL"),
        ("0x00000000000130c7", "creates", "yes"),
        ("0x1b3f7", "sender", "ibacm"),
        ("ERR 1B11:", "value", "ERR 1B11"),
        ("0x1b12", "value", "ERR 1B12"),
        ("status -110", "value", "-110"),
        ("0x8002", "broadcast", "ff12:401b:8002::ffff:ffff"),
        ("0x7fff", "membership", "limited"),
        ("0x8000", "partition", "unset"),
        ("Mlid....................0xC010", "row", "16 of"),
        ("ff:12:40:1b:ff:ff:00:00:00:00:00:00:00:00:01:01", "use", "NTP"),
        ("0x0600", "meaning", "too few fields"),
    ] {
        let facts = decode(value).unwrap_or_else(|| panic!("{value}")).first.facts;
        assert!(
            facts.iter().any(|(name, text)| *name == fact && text.contains(expected)),
            "{value}: {facts:?}"
        );
    }
    for value in ["", "10.0.0.1", "fe80::1", "opensm.log", "22", "0xffffffffff"] {
        assert!(decode(value).is_none(), "{value}");
    }
}

#[test]
fn a_number_has_each_meaning_that_it_could_have_unless_it_is_labelled() {
    for (value, kinds) in [
        ("0x8002", &["P_Key"][..]),
        ("8002", &["P_Key"]),
        ("0x7fff", &["P_Key"]),
        ("0xffff", &["P_Key"]),
        ("0xc000", &["MLID", "P_Key"]),
        ("0xb1b", &["Q_Key", "P_Key"]),
        ("0x00000b1b", &["Q_Key"]),
        ("0x0200", &["SA status", "P_Key"]),
        ("0x1b11", &["OpenSM error", "P_Key"]),
        ("3113", &["OpenSM error"]),
        ("0x10083", &["component mask"]),
        ("mask 0x8002", &["component mask"]),
        ("P_Key 0xc000", &["P_Key"]),
    ] {
        assert_eq!(each(decode(value), "kind"), kinds, "{value}");
    }
}

#[test]
fn groups_are_found_in_other_tools_output() {
    let broadcast = ["ff12:401b:8002::ffff:ffff"];
    for (text, groups) in [
        (
            "4: ib0.8002@ib0: <BROADCAST,MULTICAST,UP> mtu 2044\n    link/infiniband 80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:12:34 brd 00:ff:ff:ff:ff:12:40:1b:80:02:00:00:00:00:00:00:ff:ff:ff:ff",
            &broadcast[..],
        ),
        ("0xff12401b80020000 : 0x00000000ffffffff", &broadcast),
        ("0xff12401b80020000:00000000ffffffff", &broadcast),
        (
            "\tinet6 ff02::1\n\tlink  00:ff:ff:ff:ff:12:60:1b:ff:ff:00:00:00:00:00:00:00:00:00:01",
            &["ff12:601b:ffff::1"],
        ),
        (
            "MCMemberRecord group dump:\n\t\tMGID....................ff12:401b:ffff::1\n\t\tMlid....................0xC001\nMCMemberRecord group dump:\n\t\tMGID....................ff12:1234::7\n",
            &["ff12:401b:ffff::1", "ff12:1234::7"],
        ),
        ("link/ether 52:54:00:12:34:56 brd ff:ff:ff:ff:ff:ff", &[]),
    ] {
        assert_eq!(each(groups_in(text), "mgid"), groups, "{text}");
    }
}

#[test]
fn every_code_of_the_product_is_taken() {
    for (source, example) in examples() {
        let from = each(decode(&format!("[{}]", example.code)), "from");
        assert!(from.iter().any(|from| from == source.commands()), "{}", example.code);
    }
}
