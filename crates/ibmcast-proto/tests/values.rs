//! Identifiers and attributes, as Linux derives them and as people write them.

use ibmcast_proto::*;

fn mgid(text: &str) -> Mgid {
    text.parse().unwrap()
}

#[test]
fn addresses_map_as_in_linux() {
    let broadcast = mgid("ff15:401b:8001::ffff:ffff");
    for (address, expected) in [
        ("224.0.1.1", "ff15:401b:8001::101"),
        ("239.255.255.250", "ff15:401b:8001::fff:fffa"),
        ("255.255.255.255", "ff15:401b:8001::ffff:ffff"),
        ("ff02::1:ff10:5", "ff15:601b:8001::1:ff10:5"),
        ("ff3e:1:2:3:4:5:6:7", "ff15:601b:8001:3:4:5:6:7"),
    ] {
        let mapped = Mgid::for_address(address.parse().unwrap(), broadcast);
        assert_eq!(mapped.to_string(), expected);
        assert!(mapped.is_ipoib());
        assert_eq!(mapped.is_broadcast(), address == "255.255.255.255");
        assert_eq!(mapped.is_solicited_node(), address == "ff02::1:ff10:5");
    }
    assert_eq!(broadcast.ipv4_address(), None);
    assert!(!mgid("ff12:a01b:ffff::ffff:ffff").is_broadcast());
}

#[test]
fn link_addresses_are_twenty_bytes() {
    let ntp = mgid("ff12:401b:ffff::101");
    let address = ntp.link_address();
    assert_eq!(address[..6], [0x00, 0xff, 0xff, 0xff, 0xff, 0x12]);
    assert_eq!(Mgid::from_link_address(&address), Some(ntp));
    assert_eq!(Mgid::from_link_address(&address[..6]), None);
    assert_eq!(Mgid::from_link_address(&[0xfe; 20]), None);
    assert_eq!(Gid::from_link_address(&[0xfe; 21]), None);
}

#[test]
fn numbers_are_decimal_or_hexadecimal_and_never_octal() {
    for text in ["2843", "0xb1b", "0X00000B1B", " 0xB1B "] {
        assert_eq!(text.parse(), Ok(QKey(0xb1b)));
    }
    for text in ["", "b1b", "-1", "010", "0x100000000", "1.5"] {
        assert!(text.parse::<QKey>().is_err(), "{text}");
    }
    assert!("16".parse::<Sl>().is_err());
    assert!("0x100000".parse::<FlowLabel>().is_err());
    assert_eq!(Mlid::new(0xbfff), None);
    assert_eq!(Mlid::new(0xffff), None);
    assert_eq!(Mlid::new(0xc266).map(Mlid::index), Some(614));
}

#[test]
fn rates_need_a_unit_and_order_by_speed() {
    for text in ["40Gb/s", "40 Gb/sec", "40gbps", "40G", "40.0 Gbit/s"] {
        assert_eq!(text.parse(), Ok(Rate::from_code(7)));
    }
    assert_eq!(Rate::from_code(2).to_string(), "2.5Gb/s");
    assert!(Rate::from_code(5) < Rate::from_code(3));
    let advice = |text: &str| text.parse::<Rate>().unwrap_err().to_string();
    assert!(advice("7").contains("\"40Gb/s\""));
    assert!(advice("10").contains("\"10Gb/s\", or \"120Gb/s\""));
    assert!(advice("41Gb/s").contains("40, 50, 56"));
}

#[test]
fn an_mtu_is_in_bytes() {
    assert_eq!("4096".parse(), Ok(Mtu::from_code(5)));
    assert_eq!("2K".parse(), Ok(Mtu::from_code(4)));
    let advice = |text: &str| text.parse::<Mtu>().unwrap_err().to_string();
    assert!(advice("5").ends_with("is 4096"));
    assert!(advice("2044").starts_with("write 2048"));
    assert!(advice("1500").starts_with("write 256"));
}

#[test]
fn differences_are_spelt_as_partitions_conf_wants() {
    let weaker = ChosenAttributes {
        sl: Sl::new(1),
        tclass: Some(TClass(0)),
        hop_limit: Some(HopLimit(2)),
        ..Default::default()
    };
    let chosen = ChosenAttributes {
        qkey: Some(QKey(0x1234)),
        sl: Sl::new(3),
        rate: "40Gb/s".parse().ok(),
        ..Default::default()
    }
    .or(weaker);
    let base = GroupAttributes::IPOIB_DEFAULT;
    let differences = chosen.differences(&base);
    let seen: Vec<_> = differences
        .iter()
        .map(|d| (d.setting, &*d.configured, &*d.actual, d.partitions_flag.as_deref()))
        .collect();
    assert_eq!(
        seen,
        [
            ("qkey", "0x1234", "0xb1b", Some("Q_Key=0x1234")),
            ("sl", "3", "0", Some("sl=3")),
            ("rate", "40Gb/s", "10Gb/s", Some("rate=7")),
            ("hop_limit", "2", "0", None),
        ]
    );
    assert_eq!(chosen.differences(&chosen.over(base)), []);
}

#[test]
fn common_groups_and_refusals_have_names() {
    let name = |address: &str| well_known_name(address.parse().unwrap());
    assert_eq!(name("224.0.1.1"), Some("NTP"));
    assert_eq!(name("ff02::fb"), Some("mDNS"));
    assert_eq!(name("239.1.2.3"), None);
    assert_eq!(SaStatus::NO_RECORDS.to_string(), "no such record (status 0x0300)");
    assert!(SaStatus(1).is_busy() && !SaStatus::NO_RESOURCES.is_busy());
}
