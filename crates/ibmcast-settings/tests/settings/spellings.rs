use crate::ib0;

#[test]
fn spellings_of_one_value_mean_the_same() {
    let spellings: &[(&str, &[&str])] = &[
        ("create_sendonly_mcast_groups", &["0", "false", "'0'", "'N'", "'no'", "'Off'"]),
        ("create_broadcast_group", &["1", "true", "'Y'", "'TRUE'"]),
        ("mode", &["'observe'", "' Observe '"]),
        ("mlid_reserve", &["'25%'", "'25 %'"]),
        ("mlid_reserve", &["'0%'", "0"]),
        ("max_created_groups", &["2000", "2_000", "+2000", "0x7D0", "'2000'"]),
        ("recheck_interval", &["'90s'", "'1m 30s'", "'90 seconds'", "'1.5m'", "'1M30S'"]),
        ("audit_interval", &["'off'", "'OFF'"]),
        ("qkey", &["2843", "0xb1b", "0x00000B1B", "'0XB1B'", "'2843'"]),
        ("mtu", &["4096", "'4096'", "'4K'"]),
        ("rate", &["'40Gb/s'", "'40 Gb/sec'", "'40G'"]),
    ];
    for (key, values) in spellings {
        let read = |value| ib0(&format!("{key} = {value}"));
        assert_ne!(read(values[0]), ib0(""), "{key}");
        for value in *values {
            assert_eq!(read(value), read(values[0]), "{key} = {value}");
        }
    }
}

#[test]
fn layouts_of_one_file_mean_the_same() {
    let plain = "[interface.ib0]\nsl = 3\n[[rule]]\ngroups = ['ff05::fb']\naction = 'drop'\n";
    for text in [
        &format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        "interface.ib0.sl = 3\nrule = [{ action = 'Drop', groups = 'FF05:0::00FB/128' }]",
    ] {
        assert_eq!(ib0(text), ib0(plain), "{text}");
    }
}
