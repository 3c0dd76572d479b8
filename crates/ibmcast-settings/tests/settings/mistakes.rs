use ibmcast_settings::{Override, Settings, SourceFile};

use crate::{assert_refused, try_parse};

#[test]
fn a_misspelt_key_gets_the_nearest_right_one() {
    assert_refused(
        "\r\ncreate_sendonly_mcast_group = 0\r\n",
        2,
        "did you mean create_sendonly_mcast_groups?",
    );
    assert_refused("[interface.ib0]\nQ_Key = 1", 2, "did you mean qkey?");
    assert_refused("FlowLabel = 1", 1, "did you mean flow_label?");
    assert_refused("[[rule]]\ngroup = '224.0.1.1'", 2, "did you mean groups?");
    assert_refused("[[rules]]\naction = 'drop'", 1, "did you mean [[rule]]?");
    assert_refused("[[pin]]\nxyz = 1", 2, "the keys here are group, interface, join, qkey");
}

#[test]
fn a_value_out_of_range_gets_the_range() {
    for (line, advice) in [
        ("sl = 16", "from 0 to 15"),
        ("qkey = -1", "from 0 to 4294967295"),
        ("mtu = 5", "is 4096"),
        ("rate = 7", "\"40Gb/s\""),
        ("create_sendonly_mcast_groups = 2", "write 1 or 0"),
        ("mode = 'on'", "\"enforce\", \"permissive\", \"observe\", \"off\""),
        ("mlid_reserve = 50", "with its sign"),
        ("mlid_reserve = '101%'", "\"100%\""),
        ("recheck_interval = '0s'", "from \"100ms\""),
        ("recheck_interval = 5", "with its unit"),
        ("sendonly_idle_timeout = '500000000000y'", "to \"30days\""),
        ("audit_interval = 0", "or \"off\""),
        ("sl = [3]", "one value"),
        ("sl =", "no value"),
    ] {
        assert_refused(line, 1, advice);
    }
}

#[test]
fn habits_from_other_formats_get_the_line_to_write() {
    for (line, advice) in [
        (
            "options ib_ipoib send_queue_size=128 create_sendonly_mcast_groups=N",
            "write create_sendonly_mcast_groups = 0",
        ),
        ("options ib_ipoib send_queue_size=128", "/etc/modprobe.d"),
        ("ib_ipoib.create_sendonly_mcast_groups=0", "without the module's name"),
        ("mode = observe # for now", "write mode = \"observe\""),
        ("mlid_reserve = 25%", "write mlid_reserve = \"25%\""),
        ("create_broadcast_group = Y", "write create_broadcast_group = 1"),
        ("qkey = 0X0B1B", "write qkey = \"0xb1b\""),
        ("sl: 3", "write sl = 3"),
        ("groups = [224.0.1.1, ff05::/16]", "write groups = [\"224.0.1.1\", \"ff05::/16\"]"),
        ("mode = “off”", "straight"),
        ("; comment", "with #"),
    ] {
        assert_refused(&format!("# Site settings\n{line}\n"), 2, advice);
    }
}

#[test]
fn a_misshapen_section_gets_the_header_to_write() {
    assert_refused("[interface.ib0.8001]\nsl = 3", 1, "[interface.\"ib0.8001\"]");
    assert_refused("[interface.ib1*]\nsl = 3", 1, "[interface.\"ib1*\"]");
    assert_refused("[interface ib0]", 1, "[interface.\"ib0\"]");
    assert_refused("[ib0]\nsl = 3", 1, "[interface.\"ib0\"]");
    assert_refused("[interface]\nsl = 3", 2, "[interface.\"ib0\"]");
    assert_refused("[rule]\naction = 'drop'", 1, "[[rule]]");
    assert_refused("[[interface.ib0.pin]]", 1, "[[pin]], with interface = \"ib0\"");
    assert_refused("[[rule]]\nmode = 'off'", 2, "above the first section");
    assert_refused("[[rule]]\ngroups = '224.0.1.1'", 1, "action = ");
    assert_refused("sl = 1\nsl = 2", 2, "repeats");
}

#[test]
fn a_name_that_no_interface_can_have_is_an_error() {
    for name in ["", "ib0,ib1", "ib0 ib1", "ib{0,1}", "ib[0", "a-name-that-is-too-long"] {
        assert_refused(&format!("[interface.'{name}']"), 1, "interface cannot be");
    }
}

#[test]
fn a_mistake_names_its_own_file() {
    let error = try_parse(&["sl = 1", "\nsl = 16"], &[]).unwrap_err();
    assert!(error.to_string().starts_with("2.toml:2: "), "{error}");
}

#[test]
fn a_bad_override_is_explained() {
    for (text, advice) in [
        ("mode", "[IFACE:]KEY=VALUE"),
        ("ib0:mod=off", "did you mean mode?"),
        (":mode=off", "interface cannot be"),
        ("sl=\u{1b}[2J", "\"\\u{1b}[2J\""),
    ] {
        let message = text.parse::<Override>().unwrap_err();
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn messages_are_short_and_have_no_control_characters() {
    let long = "x".repeat(10_000);
    for text in [
        "\u{1b}[2J",
        "\"\\u001b[2J\" = 1",
        "mode = \"\\u009b\\u202e\\n\"",
        &long,
        &format!("mode = '{long}'"),
    ] {
        let file = SourceFile { name: "\u{7}.toml".into(), text: text.into() };
        let message = Settings::parse(&[file], &[]).unwrap_err().to_string();
        assert!(message.len() < 300, "{message}");
        assert!(message.chars().all(|c| c == ' ' || c.is_ascii_graphic()), "{message:?}");
    }
}
